"""What earlier versions stored and compiled still works. The files are of fixtures/subject.c."""

import json
import lzma
import re
import shutil
import subprocess

import pytest

import lbk
from support import ROOT, Build, Lookback, Snapshot, functions, needs, needs_recording, offsets

FIXTURES = ROOT / "tests" / "fixtures"
ABI = FIXTURES / "abi"
VERSIONS = sorted(path.name for path in FIXTURES.glob("[0-9]*"))
LIBRARY = Build("release").folder / "src/lib/liblookback.so"
# Its other bits tell of changes.
ABIDIFF_FAILED = 3
MS = 1_000_000
TYPES = dict(int=-5, uint=2**64 - 1, bool=True, double=2.5, pointer="0x1234", string="text")
PROGRAM_EVENTS = [
    ("app:types", "event", None, TYPES | dict(float=0.25)),
    ("app:job", "async", "begin", dict(id=77)),
    *(("app:mark", "event", None, dict(offset=n, label="here")) for n in (1, 2, 3)),
    ("app:depth", "counter", None, dict(value=9)),
    ("app:job", "async", "end", dict(id=77)),
    ("app:request", "span", "begin", dict(id=1, path="/quick")),
    ("app:request", "span", "end", {}),
    ("app:request", "span", "begin", dict(id=2, path="/stalled")),
    ("app:request", "span", "end", {}),
]


@pytest.fixture(params=VERSIONS)
def stored(request):
    return FIXTURES / request.param


@pytest.fixture
def snapshot(stored, build):
    return Snapshot(stored / "stall.lbk", build)


@pytest.fixture
def run(build, work):
    with Lookback(build, work) as driver:
        yield driver


def program_events(snapshot, names="app:types,app:job,app:mark,app:depth,app:request"):
    events = snapshot.events("--event", names)
    return [(each["event"], each["kind"], each.get("phase"), each["fields"]) for each in events]


def holds(new, old):
    """Later versions may add keys."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def test_a_snapshot_gives_the_events_that_its_own_version_printed(stored, snapshot):
    printed = lzma.decompress((stored / "events.json.xz").read_bytes()).splitlines()
    events = snapshot.events()
    assert len(events) == len(printed) == snapshot.info["events"] > 300
    for new, old in zip(events, map(json.loads, printed)):
        assert holds(new, old), (new, old)
    assert not snapshot.info["lost"] and not snapshot.info["unreadable"]


def test_a_snapshot_has_what_the_program_did(snapshot):
    assert program_events(snapshot) == PROGRAM_EVENTS
    assert [each["fields"] for each in snapshot.events("--event", "probe:mark")] == [
        dict(offset=n, label="here") for n in (1, 2, 3)
    ]
    assert offsets(snapshot) == [1, 2, 3]
    assert "spin" in {functions(sample)[0] for sample in snapshot.samples("subject")}
    spans = {row["key"]: row["count"] for row in snapshot.profile("span")["rows"]}
    assert spans == dict(job=1, request=2, spinning=1)
    assert snapshot.profile("runq")["count"] > 0


def test_its_stall_is_explained(snapshot):
    stall = next(each for each in snapshot.stalls() if each["name"] == "request")
    assert stall["duration_ns"] > 390 * MS and stall["cause"]["kind"] == "sleep"
    assert {"hold_lock", "keep_house"} <= set(functions(stall["cause"]))


@pytest.mark.parametrize(
    "key, advice", [(b"", "record as root"), (b"unprivileged=0\0", "what kept them out")]
)
def test_a_notice_tells_of_missing_privileges_only_if_no_key_does(build, work, key, advice):
    *rest, summary = lbk.chunks(FIXTURES / "0.1.0/stall.lbk")[1:]
    raw = summary.raw.replace(b"sched.rings=2", b"sched.rings=0")
    raw += key + b"notice=no kernel events: lookback is not root; run it with sudo\0"
    lbk.forge(work / "plain.lbk", [summary._replace(raw=raw), *rest])
    assert advice in Snapshot(work / "plain.lbk", build).stalls()[0]["verdict"]


def test_a_ring_is_recovered(stored, run):
    (run.work / "program.ring").write_bytes(
        lzma.decompress((stored / "program.ring.xz").read_bytes())
    )
    recovered = Snapshot(run("recover", "--dir", "out", "program.ring").stdout.strip(), run.build)
    recovered.path = run.work / recovered.path
    assert program_events(recovered) == PROGRAM_EVENTS


def test_a_probe_archive_is_imported(stored, snapshot, run):
    build_id = snapshot.info["probes"][0]["build_id"]
    assert run("probe", "import", stored / "probes.lbp").stdout == f"{build_id} /opt/subject\n"
    lines = run("probe", "query", f"{build_id}:mark", f"{build_id}:mark%return").stdout
    place = re.search(r"/opt/subject:0x[0-9a-f]+", lines)[0]
    assert lines.splitlines() == [
        f"p:probe_subject/mark {place} offset=%di:s64 label=+0(%si):string",
        f"r:probe_subject/mark__return {place} retval=$retval:s64",
    ]


def test_a_configuration_means_the_same(stored, lookback):
    config = lookback.work / "lookback.conf"
    config.write_text((stored / "lookback.conf").read_text())
    status = lookback.daemon("--config", config).status()
    assert {rule["kind"]: rule["threshold_ns"] // MS for rule in status["rules"]} == dict(
        runq=100, blocked=500, io=250, lock=200, reclaim=200, irq=50, span=1000
    )
    # The keys that it only suggests are promises too.
    config.write_text(re.sub(r"^#(?=\w)", "", config.read_text(), flags=re.M))
    assert "is valid" in lookback("daemon", "--check", "--config", config).stdout


def test_a_program_of_the_first_header_works_with_this_library(work):
    needs_recording()
    with Lookback(Build("release"), work) as run:
        run.execute(
            "cc", ABI / "old_caller.c", LIBRARY, f"-Wl,-rpath,{LIBRARY.parent}", "-o", "old"
        )
        run.execute("env", "LOOKBACK=off", "./old")
        events = program_events(run.record("./old", options=["-F0"]), "app")
    assert events == [
        (
            "app:types",
            "event",
            None,
            dict(zip("abcdefg", [-5, 6, True, 2.5, "0x1234", "text", 2.5])),
        ),
        ("app:span", "span", "begin", dict(n=7)),
        ("app:span", "span", "end", {}),
        ("app:job", "async", "begin", dict(id=7)),
        ("app:job", "async", "end", dict(id=7)),
        ("app:depth", "counter", None, dict(value=7)),
    ]


def abi_changes(description, binary):
    """Additions are none."""
    needs("abidiff")
    done = subprocess.run(
        ["abidiff", "--no-added-syms", "--no-default-suppression", description, binary],
        capture_output=True,
        text=True,
    )
    assert not done.returncode & ABIDIFF_FAILED, done.stderr
    return done.stdout if done.returncode else ""


def compile_abi(tree, name, work):
    flags = {
        "layout": ["tests/fixtures/abi/layout.c"],
        "library": [
            *tree.glob("src/lib/*.c"),
            *("-D_GNU_SOURCE", "-Iinclude", "-Isrc/format", "-Isrc/arch/x86_64"),
            "-Wl,-soname,liblookback.so.1",
            "-Wl,--version-script=src/lib/lookback.map",
        ],
    }
    command = ["cc", "-g", "-shared", "-fPIC", *flags[name], "-o", work / f"{name}.so"]
    subprocess.run(command, cwd=tree, check=True)
    return work / f"{name}.so"


def test_the_abi_is_as_it_was(stored, work):
    assert abi_changes(stored / "library.abi", LIBRARY) == ""
    assert abi_changes(stored / "layout.abi", compile_abi(ROOT, "layout", work)) == ""


@pytest.mark.parametrize(
    "name, file, old, new, told",
    [
        (
            "library",
            "include/lookback.h",
            "uint32_t handle;",
            "uint32_t pad, handle;",
            "'uint32_t pad'",
        ),
        (
            "layout",
            "include/lookback.h",
            "LOOKBACK_INT_ = 1",
            "LOOKBACK_INT_ = 0",
            "kept_LOOKBACK_INT_",
        ),
        (
            "layout",
            "src/format/app_layout.h",
            "overwritten, lost;",
            "lost, overwritten;",
            "lost' offset",
        ),
    ],
)
def test_a_change_of_the_abi_is_noticed(work, name, file, old, new, told):
    for folder in "include", "src/arch", "src/lib", "src/format", "tests/fixtures/abi":
        shutil.copytree(ROOT / folder, work / folder)
    (work / file).write_text((work / file).read_text().replace(old, new))
    assert told in abi_changes(
        FIXTURES / VERSIONS[0] / f"{name}.abi", compile_abi(work, name, work)
    )
