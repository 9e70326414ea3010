"""Inputs past docs/reference/limits.md, under caps that a reader without limits would hit."""

import functools
import gzip
import json
import random
import re
import struct

import pytest
import zstandard

import lbk
from fuzz.seeds import ID, perf_data, recording
from probing import Prober
from support import ROOT, Build, cannot_run

MIB = 1 << 20
ENTRY = b"#probe:f=f\np:probe/f _text+1\n"
SCHED, TRACE = 2, 8
SIGNATURE = b"lookback probes 1\0"
# Chunks repeat, and each is packed once.
packed = functools.cache(zstandard.compress)


@pytest.fixture
def capped(work):
    """Of the plain build, since the sanitizers need terabytes of address space."""
    if not Build("release").lookback.exists():
        cannot_run("build/release is not built; scripts/test builds it")
    with Prober(Build("release"), work) as driver:

        def run(*arguments, mib=64, status=1, files=1024):
            caps = ["prlimit", f"--as={mib * MIB}", f"--nofile={files}", "--cpu=10"]
            done = driver(*arguments, under=caps, status=status)
            return done.stderr if status else done.stdout + done.stderr

        run.compile = driver.compile
        yield run


def zeros(size, claimed=None):
    """A zstd frame of runs, 4 bytes for each 128 KiB. Without `claimed` it gives no size."""
    header = b"\0\x38" if claimed is None else b"\xc0\x38" + struct.pack("<Q", claimed)
    run, last = ((1 << 20 | 2 | is_last).to_bytes(3, "little") + b"\0" for is_last in (0, 1))
    return b"\x28\xb5\x2f\xfd" + header + run * ((size >> 17) - 1) + last


def first(kind, stream=None, name="stall.lbk"):
    return next(c for c in recording(name) if c.type == kind and stream in (None, c.stream))


def forge(path, chunks):
    lbk.forge(path, chunks, compress=packed)
    return path


def copies(folder, chunks, count):
    folder.mkdir()
    original = forge(folder / "0.lbk", chunks)
    for number in range(1, count):
        (folder / f"{number}.lbk").hardlink_to(original)
    return folder


def filled(chunk, size):
    """With copies of its first page."""
    return chunk._replace(raw=chunk.raw[:4096] * (size // 4096))


@pytest.mark.parametrize("command", ["print", "explain", "export -o out.html"])
def test_a_snapshot_that_is_a_decompression_bomb_is_refused_unread(capped, work, command):
    bomb = forge(work / "bomb.lbk", [filled(first(lbk.EVENTS, SCHED), MIB)] * 300)
    assert bomb.stat().st_size < MIB
    assert "would unpack to 300 MiB, over 512 times" in capped(*command.split(), bomb)


def test_a_chunk_that_holds_more_than_its_header_says_costs_only_itself(capped, work):
    liar = filled(first(lbk.EVENTS, SCHED), MIB)
    lbk.forge(
        work / "bomb.lbk",
        [first(lbk.SUMMARY), liar],
        compress=lambda raw: zeros(16 << 30) if raw is liar.raw else packed(raw),
    )
    assert "a chunk does not decompress" in capped("print", "bomb.lbk", status=0)


@pytest.mark.parametrize("kind, size", [(lbk.SUMMARY, 2), (lbk.EVENTS, 2), (lbk.STATE, 129)])
def test_a_chunk_past_its_size_is_damage_and_is_not_unpacked(capped, work, kind, size):
    chunks = [*recording("stall.lbk"), first(kind)._replace(raw=bytes(size * MIB))]
    lbk.forge(work / "large.lbk", chunks)
    assert "is damaged at byte" in capped("info", "large.lbk", status=0)


def test_an_index_larger_than_its_file_is_not_unpacked(capped, work):
    chunks = recording("stall.lbk")
    data = forge(
        work / "bomb.lbk", [*chunks, chunks[0]._replace(type=lbk.INDEX, raw=bytes(100 * MIB))]
    )
    whole = data.read_bytes()
    (own_index,) = struct.unpack_from("<Q", whole, len(whole) - 16)
    data.write_bytes(
        whole[:own_index] + struct.pack("<Q8s", whole.rindex(b"LBKC", 0, own_index), b"LBKINDEX")
    )
    assert "it does not end as a snapshot does" in capped("info", data, status=0)


def test_chunks_that_overlap_in_time_have_a_limit(capped, work):
    # The padding keeps the file within its ratio.
    padding = first(lbk.SUMMARY)._replace(type=99, raw=random.Random(1).randbytes(MIB))
    wide = forge(work / "wide.lbk", [padding, *[filled(first(lbk.EVENTS, SCHED), MIB)] * 400])
    assert "more than 256 MiB of the snapshot's chunks overlap" in capped("print", wide, mib=320)


def test_a_summary_has_a_limit_on_its_keys(capped, work):
    forge(work / "keys.lbk", [first(lbk.SUMMARY)._replace(raw=bytes(4097))])
    assert "more than 4096 keys" in capped("info", "keys.lbk")


@pytest.mark.parametrize("command", ["info", "list"])
def test_a_folder_has_a_limit_on_its_summaries(capped, work, command):
    summary = first(lbk.SUMMARY)
    long = summary._replace(raw=summary.raw.ljust(MIB, b"x"))
    folder = copies(work / "many", [long], 400)
    assert "more than 256 MiB of summaries" in capped(command, folder, mib=320)


def test_a_folders_files_that_are_open_together_have_a_limit_on_their_state(capped, work):
    unknown = lbk.pack(first(lbk.STATE), [(0, 15, (999, bytes(3980)))])
    chunks = [first(lbk.SUMMARY), *[filled(unknown, 8 * MIB)] * 8, first(lbk.EVENTS, SCHED)]
    assert "sched_switch" in capped("print", copies(work / "same", chunks, 20), mib=320, status=0)
    # A chunk that seems to lack events does not make the other files needless.
    folder = copies(work / "many", [*chunks[:-1], chunks[-1]._replace(events=1)], 20)
    assert "more than 512 MiB of names and symbols" in capped("print", folder, mib=1024)
    # It has only one open at a time, beside the newest.
    assert "The span request" in capped("explain", folder, mib=320, status=0)


def stall_with(**keys):
    """The chunks of a whole snapshot of one stall, with other values in its summary."""
    *rest, summary = lbk.chunks(ROOT / "tests/fixtures/0.1.0/stall.lbk")[1:]
    pairs = dict(pair.split("=", 1) for pair in summary.raw.decode().split("\0") if pair) | keys
    return [summary._replace(raw="".join(f"{k}={v}\0" for k, v in pairs.items()).encode()), *rest]


def test_a_folder_of_hundreds_is_explained_whole_with_few_descriptors(capped, work):
    def stalls(path):
        found = json.loads(capped("explain", "--json", path, status=0, files=64))["stalls"]
        return [stall | {"path": None} for stall in found]

    (recorded,) = stalls(ROOT / "tests/fixtures/0.1.0/stall.lbk")
    # Every file has that one in its events, and each of these is the trigger of two files.
    starts = [recorded["start_ns"] + 1 + number // 2 for number in range(600)]
    (work / "many").mkdir()
    for number, start_ns in enumerate(starts):
        keys = {"stall.name": "other", "stall.start_ns": start_ns}
        forge(work / f"many/{number}.lbk", stall_with(**keys))
    merged = stalls("many")
    assert sorted(stall["start_ns"] for stall in merged) == [recorded["start_ns"], *starts[::2]]
    assert all(stall in merged and stall["cause"]["stack"] for stall in stalls("many/0.lbk"))


def test_damage_in_an_older_file_of_a_folder_is_told(capped, work):
    path = forge(copies(work / "two", stall_with(), 1) / "older.lbk", stall_with(end_ns=1))
    data = bytearray(path.read_bytes())
    data[next(c for c in lbk.chunks(path) if c.type == lbk.STATE).offset + lbk.CHUNK.size] ^= 1
    path.write_bytes(data)
    said = capped("explain", "--json", "two", status=0)
    assert re.search(r'"problem":"two/older.lbk.*warning: two/older.lbk', said, re.DOTALL)


def test_an_allocation_of_any_order_costs_kmem_little(capped, work):
    def field(offset, name):
        return 0, 15, (18, struct.pack("<QQHHHBBB7x8s", 0, 0, 1, offset, 8, 2, 0, 8, name))

    event = 0, 15, (17, struct.pack("<QI20s", 0, 1, b"kmem:mm_page_alloc"))
    state = lbk.pack(first(lbk.STATE), [event, field(0, b"pfn"), field(8, b"order")])
    huge = [(time, 15, (1, struct.pack("<8xQQ", time << 32, 20))) for time in range(1, 21)]
    events = lbk.pack(first(lbk.EVENTS, TRACE, "events.lbk"), huge)
    said = capped("kmem", forge(work / "huge.lbk", [state, events]), status=0)
    assert "order-20" in said


@pytest.mark.parametrize(
    "claimed, cause",
    [(64 << 30, "more than the 256 MiB"), (MIB, "damaged"), (None, "not an archive")],
)
def test_an_archive_that_is_a_decompression_bomb_is_refused(capped, work, claimed, cause):
    (work / "bomb").write_bytes(zeros(64 << 30, claimed))
    assert cause in capped("probe", "import", "bomb")


def test_an_archive_without_an_end_is_refused(capped):
    assert "more than the 256 MiB" in capped("probe", "import", "/dev/zero", mib=512)


@pytest.mark.parametrize(
    "ids, path, cause",
    [
        (range(65537), b"/f", "more than 65536 builds"),
        (range(300), b"/f" * 2000, "more than 524,288 parts"),
        ([7, 7], b"/f", "the build 00000007 twice"),
    ],
    ids=["builds", "paths", "repeats"],
)
def test_an_archive_that_would_flood_the_store_writes_nothing(capped, work, ids, path, cause):
    builds = b"".join(b"%08x\0%s\0%s\0" % (id, path, ENTRY) for id in ids)
    (work / "flood").write_bytes(zstandard.compress(SIGNATURE + builds))
    assert cause in capped("probe", "import", "flood")
    assert not (work / ".debug").exists()


def test_a_cache_has_limits_on_its_size_and_on_what_a_name_stands_for(capped, work):
    stored = work / ".debug/[kernel.kallsyms]" / ID.decode() / "probes"
    stored.parent.mkdir(parents=True)
    stored.write_bytes(b"#probe:f=f " + b"-" * MIB + b"\n" + b"p:probe/f _text+1\n" * 1000000)
    assert "would take more than 512 MiB" in capped("probe", "list", ID.decode())
    with stored.open("r+") as file:
        file.truncate(257 * MIB)
    assert "has more than 256 MiB" in capped("probe", "list", ID.decode())


def test_perf_data_has_a_limit_on_its_builds(capped, work):
    records = b"".join(struct.pack("<IHHIQ16x", 0, 0, 36, 1, id) for id in range(65537))
    (work / "perf.data").write_bytes(perf_data(records, 4))
    assert "more than 65536 builds" in capped("probe", "archive", "-o", "out", "perf.data")


def test_a_module_that_unpacks_to_more_than_there_is_memory_is_refused(capped, work):
    (work / "bomb.ko.gz").write_bytes(gzip.compress(bytes(MIB)) * 4096)
    assert "unpacks to more than 1 GiB, or" in capped("probe", "cache", "bomb.ko.gz")


def test_a_mangled_name_that_doubles_at_each_step_stays_mangled(capped, work):
    digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    name = "_Z1f1aIiiE" + "".join(f"S_IS{digit}_S{digit}_E" for digit in digits)
    source = work / "long.c"
    source.write_text(f'void f(void) __asm__("{name}"); void f(void) {{}} int main(void) {{}}')
    program = capped.compile("long", "-g0", sources=[source])
    capped("probe", "cache", program, status=0)
    assert re.search(r":_Z1f1aIiiE", capped("probe", "list", program, status=0))


def test_a_type_that_holds_itself_twice_ends_the_search_for_a_member(capped, work):
    source, assembly = work / "nested.c", work / "nested.s"
    source.write_text(
        "struct outer { struct { int a; }; struct { int b; }; };"
        "int look(struct outer *it) { return it->a; } int main(void) {}"
    )
    text = capped.compile(assembly, "-S", "-dA", sources=[source]).read_text()
    outer = re.search(r'\((0x\w+)\) DW_TAG_structure_type\)\n.*"outer"', text)[1]
    text, count = re.subn(
        r"(_member\)\s+\.long\s+)0x\w+(?=\s+# DW_AT_type)", rf"\g<1>{outer}", text
    )
    assert count == 2
    assembly.write_text(text)
    program = capped.compile("nested", "-g0", sources=[assembly])
    assert "absent" in capped("probe", "cache", program, "look it->absent")


@pytest.mark.parametrize(
    "text, cause",
    [
        ("#" * (256 * 1024 + 1), "over the limit of 256 KiB"),
        ("\\\n" * 131000 + "slwo", ":1: unknown key"),
        ("event = a\n" * 4097, ":4097: event: at most 4096 events"),
        ("".join(f"slow = span:s{n}=1s\n" for n in range(33)), ":33: slow: at most 32"),
    ],
    ids=["size", "joined lines", "events", "rules"],
)
def test_a_configuration_past_its_limits_is_refused(capped, work, text, cause):
    (work / "conf").write_text(text)
    assert cause in capped("daemon", "--check", "--config", "conf", status=2)


@pytest.mark.parametrize(
    "arguments, cause",
    [
        (["print", "f", "-p", ",".join(map(str, range(65)))], "at most 64 ids"),
        (["print", "f", "-e", "a," * 33], "at most 32 names"),
        (["print", "f", "-e", "a" * 160], "at most 159 bytes"),
        (["daemon", "--check", *["--span=a=b@c"] * 17], "at most 16"),
        (["daemon", "--check", "-e", "a," * 4097], "at most 4096 events"),
        (["daemon", "--check", "-e", "a", "--filter", "x" * 4001], "1 to 4000 bytes"),
        (["daemon", "--check", "--memory", "9" * 100000], "too large"),
        (["daemon", "--check", "--config", "/dev/zero"], "not a regular file"),
        (["daemon", "--check", "--metrics=m", "--metrics-interval=9ms"], "not between 10 ms"),
        (["probe", "cache", "f", *["f"] * 1024, "extra"], "unexpected argument 'extra'"),
        (["probe", "cache", "f", "f " + " ".join(f"a{n}" for n in range(33))], "at most 32"),
    ],
    ids=lambda value: value if isinstance(value, str) else value[0],
)
def test_arguments_past_their_limits_are_wrong_usage(capped, arguments, cause):
    assert cause in capped(*arguments, status=2)
