"""`lookback recover` on memory images made of a real recorder's pages, and then spoiled."""

import gzip
import json
import os
import pty
import random
import struct
from pathlib import Path

import pytest

import lbk
from support import Lookback, Snapshot, counts, needs_recording, wait_for

PAGE = 4096
SCHED, APP, APP_CONTROL, APP_DEFINITIONS = 2, 4, 128, 129
DEFINITION_PAGES, PAGES_BEGUN = 32, 112
# Offsets in a page's header.
STREAM, RING_ID, SEQUENCE, BASE_TIME, NAME, EVENTS_BEFORE, COMMITTED = 10, 32, 40, 48, 56, 72, 88
COUNT = 2000


def field(page, offset, shape="<Q"):
    return struct.unpack_from(shape, page, offset)[0]


def with_field(page, offset, value, shape="<Q"):
    changed = bytearray(page)
    struct.pack_into(shape, changed, offset, value)
    return bytes(changed)


def pages_in(path):
    data = path.read_bytes()
    pages = (data[at : at + PAGE] for at in range(0, len(data), PAGE))
    return [page for page in pages if page.startswith(b"\x89LBKPAGE")]


def unsealed(page):
    return page[:NAME] + bytes(16) + page[NAME + 16 :]


@pytest.fixture(scope="module")
def memory(build, tmp_path_factory):
    """The pages of two recordings, as they lay in memory; the newer has a program."""
    needs_recording()
    recordings = []
    for count in 0, COUNT:
        with Lookback(build, tmp_path_factory.mktemp("memory")) as driver:
            daemon = driver.daemon("--persist", "kept", "--persist-interval", "50ms")
            driver.execute("workload", "pingpong", 5000, 0)
            driver.traced(daemon.runtime)[1](count)
            now = daemon.status()["time_ns"] + 3e8
            wait_for(lambda: (daemon.status()["persist"]["mirrored_ns"] or 0) > now)
            daemon.ask("stop", "--leave")
            files = [
                path for path in driver.work.glob("kept/*/*.pages") if not path.stem.endswith("-5")
            ]
            pages = [unsealed(page) for path in files for page in pages_in(path)]
            recordings.append(
                pages + [page for path in daemon.runtime.glob("rings/*") for page in pages_in(path)]
            )
    return recordings


@pytest.fixture
def recover(build, work):
    with Lookback(build, work) as driver:

        def run(image, status=0):
            source = work / f"image-{len(list(work.iterdir()))}"
            source.write_bytes(image if isinstance(image, bytes) else b"".join(image))
            done = driver("recover", "--json", "--dir", f"{source}.out", source, status=status)
            done.report = json.loads(done.stdout)
            done.snapshots = [Snapshot(each["path"], build) for each in done.report["snapshots"]]
            return done

        run.driver = driver
        yield run


def history(snapshot):
    return [
        (e["time_ns"], e["event"], e["tid"], e["comm"]) for e in snapshot.events("-e", "sched,app")
    ]


def busiest_ring(pages):
    ring = [page for page in pages if page[STREAM] == SCHED and field(page, 12, "<I") == 0]
    return sorted(ring, key=lambda page: field(page, SEQUENCE))


def cut_short(page):
    return with_field(page, COMMITTED, 12, "<I")[:108].ljust(PAGE, b"\0")


def test_order_junk_and_shorter_duplicates_change_nothing_and_recordings_stay_apart(
    recover, memory
):
    older, newer = (history(recover(pages).snapshots[0]) for pages in memory)
    chance = random.Random(1)
    pages = [*memory[0], *memory[1], *memory[1][::3], *map(cut_short, busiest_ring(memory[1]))]
    pages += [chance.randbytes(PAGE) for _ in range(50)] + [bytes(PAGE)] * 50
    chance.shuffle(pages)
    done = recover(pages)
    assert list(map(history, done.snapshots)) == [older, newer] and older != newer
    assert list(counts(done.snapshots[1]).values()) == [list(range(COUNT))]
    assert done.report["duplicate_pages"] and not any(
        each["bad_pages"] for each in done.report["snapshots"]
    )


def as_elf(segments):
    """Each segment begins 100 bytes before a page, at an offset that is aligned to nothing."""
    header = struct.pack(
        "<4s3B9xHHIQQQIHHH6x", b"\x7fELF", 2, 1, 1, 4, 62, 1, 0, 64, 0, 0, 64, 56, len(segments)
    )
    table, body = b"", b"x"
    for number, pages in enumerate(segments, 1):
        data = bytes(100) + b"".join(pages)
        offset = 64 + 56 * len(segments) + len(body)
        table += struct.pack(
            "<IIQQQQQQ", 1, 4, offset, 0, (number << 30) - 100, len(data), len(data), 0
        )
        body += data
    return header + table + body


def test_each_segment_of_an_elf_dump_is_aligned_by_itself_and_a_cut_one_is_reported(
    recover, memory
):
    pages = memory[1]
    dump = as_elf([pages[::2], pages[1::2], [bytes(PAGE)] * 9])
    whole, cut = recover(dump), recover(dump[: -4 * PAGE])
    assert (
        history(whole.snapshots[0])
        == history(cut.snapshots[0])
        == history(recover(pages).snapshots[0])
    )
    assert cut.report["unreadable_bytes"] == 4 * PAGE and "cut short" in cut.stderr


DAMAGE = {
    "absent": lambda page: bytes(PAGE),
    "torn": lambda page: page[:2048] + bytes(2048),
    "length": lambda page: with_field(page, COMMITTED, 5000, "<I"),
    "sequence": lambda page: with_field(page, SEQUENCE, 1 << 40),
    "late": lambda page: with_field(page, BASE_TIME, 1 << 60),
    "early": lambda page: with_field(page, BASE_TIME, 1),
    "count": lambda page: with_field(page, EVENTS_BEFORE, 1 << 40),
    "id": lambda page: with_field(page, RING_ID, 1 << 40),
}


def test_two_rings_of_stacks_copies_on_one_cpu_are_no_damage(recover, memory):
    pages = memory[1]
    copies = [with_field(page, STREAM, 7, "B") for page in busiest_ring(pages)[:4]]
    copies += [with_field(page, SEQUENCE, field(page, SEQUENCE) + 50) for page in copies]
    assert recover(pages + copies).report["snapshots"][0]["bad_pages"] == 0


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_costs_only_its_page_and_is_reported(recover, memory, damage):
    pages = memory[1]
    before, hit, after = busiest_ring(pages)[4:7]
    lost = field(after, EVENTS_BEFORE) - field(hit, EVENTS_BEFORE)
    (whole,) = recover(pages).snapshots
    done = recover([DAMAGE[damage](page) if page is hit else page for page in pages])
    (snapshot,) = done.snapshots
    assert snapshot.info["events"] == whole.info["events"] - lost
    assert snapshot.info["lost"] == whole.info["lost"] + lost
    assert (
        set(history(snapshot)) < set(history(whole))
        and done.report["snapshots"][0]["bad_pages"] == 1
    )
    (gap,) = snapshot.events("-e", "lookback:lost")
    assert (gap["cpu"], gap["fields"]["events"], gap["fields"]["cause"]) == (0, lost, "lost")
    assert snapshot.info["complete_from_ns"] == field(after, BASE_TIME) > field(before, BASE_TIME)


def program_pages(pages):
    ring = (page for page in pages if page[STREAM] == APP)
    return sorted(ring, key=lambda page: field(page, EVENTS_BEFORE))


@pytest.mark.parametrize("damage", ["torn", "late", "early", "count"])
def test_a_programs_damaged_page_costs_only_itself(recover, memory, damage):
    ring = program_pages(memory[1])
    first, end = (field(page, EVENTS_BEFORE) for page in ring[2:4])
    done = recover([DAMAGE[damage](page) if page is ring[2] else page for page in memory[1]])
    (snapshot,) = done.snapshots
    assert list(counts(snapshot).values()) == [[*range(first), *range(end, COUNT)]]
    assert snapshot.stream("app")["lost"] == end - first and reach(done) == "last_event"


def reach(done):
    return next(s["reach"] for s in done.report["snapshots"][0]["streams"] if s["name"] == "app")


@pytest.mark.parametrize("damage", ["absent", "torn"])
def test_a_ring_without_its_end_is_not_called_complete(recover, memory, damage):
    last = program_pages(memory[1])[-1]
    spoiled = DAMAGE[damage](last)[:100].ljust(PAGE, b"\0")
    done = recover([spoiled if page is last else page for page in memory[1]])
    assert list(counts(done.snapshots[0]).values()) == [list(range(field(last, EVENTS_BEFORE)))]
    assert reach(done) == "last_intact_page"
    assert any("may have gone on" in notice for notice in done.snapshots[0].info["notices"])


def as_ring_file(pages):
    def of(stream):
        found = {field(page, SEQUENCE): page for page in pages if page[STREAM] == stream}
        return [found[sequence] for sequence in sorted(found)]

    definitions = b"".join(of(APP_DEFINITIONS)).ljust(DEFINITION_PAGES * PAGE, b"\0")
    return b"".join([*of(APP_CONTROL), definitions, *of(APP)])


@pytest.mark.parametrize("oddity", ["none", "no first page", "count", "hard link", "other boot"])
def test_a_folder_gives_every_ring_that_has_events(recover, memory, work, oddity):
    good = as_ring_file(memory[1])
    odd = good.replace(good[RING_ID:SEQUENCE], struct.pack("<Q", 77 << 16))
    odd = {
        "no first page": bytes(PAGE) + odd[PAGE:],
        "count": with_field(odd, PAGES_BEGUN, 1 << 16),
        "other boot": odd.replace(odd[16:32], b"\x22" * 16),
    }.get(oddity, odd)
    (work / "rings").mkdir()
    (work / "rings/0000000000000001.ring").write_bytes(good)
    (work / "rings/0000000000000002.ring").write_bytes(odd)
    if oddity == "hard link":
        os.link(work / "rings/0000000000000002.ring", work / "link")
    paths = recover.driver("recover", "rings").stdout.splitlines()
    found = sum(Snapshot(path).info["event_counts"]["app:count"] for path in paths)
    assert found == 2 * COUNT


def test_rotation_spares_what_it_printed_and_the_crash_that_began_a_loop(recover, memory, work):
    def boot(number, shift_ns):
        ring = busiest_ring(memory[0])
        start_ns = field(ring[0], BASE_TIME)
        pages = [with_field(p, BASE_TIME, field(p, BASE_TIME) - start_ns + shift_ns) for p in ring]
        (work / "image").write_bytes(b"".join(pages).replace(ring[0][16:32], bytes([number]) * 16))
        return Path(recover.driver("recover", "--keep", 1, "image").stdout.strip())

    first, second, third = boot(1, 10**15), boot(2, 10**10), boot(3, 10**10)
    assert sorted(first.parent.iterdir()) == [first, third] and "early" in second.name
    (work / "late").write_bytes(b"".join(memory[1]))
    recover.driver("recover", "late")
    assert boot(1, 10**15) == first and first.exists()


def test_look_alikes_never_get_into_a_real_recording(recover, memory):
    """A program knows the boot's id and its own ring's, and can guess the rest."""
    pages = memory[1]
    forged = [with_field(page, RING_ID, 12345 << 16) for page in busiest_ring(pages)]
    for page in pages:
        if page[STREAM] in (APP, 128, 129):
            page = with_field(page, RING_ID, 999 << 16)
            forged.append(
                page[:96] + page[96:].replace(page[1184:1192], bytes(8))
                if page[STREAM] == 128
                else page
            )
    *others, real = recover(pages + forged).snapshots
    assert history(real) == history(recover(pages).snapshots[0]) and len(others) == 2
    assert all(other.info["hostname"] is None for other in others)


@pytest.mark.parametrize("seed", range(4))
def test_any_damage_gives_a_snapshot_that_reads(recover, memory, seed):
    chance = random.Random(seed)
    pages = list(map(bytearray, memory[1]))
    for _ in range(len(pages)):
        page = chance.choice(pages)
        at = chance.randrange(8, chance.choice([96, 200, PAGE]))
        page[at : at + 1] = chance.choice([b"\0", b"\xff", chance.randbytes(1)])
    done = recover(list(map(bytes, pages)))
    assert done.snapshots
    for snapshot in done.snapshots:
        for command in "info", "print", "top", "explain":
            assert recover.driver(command, snapshot.path, status=None).returncode in (0, 1)
    assert max(len(lbk.chunks(snapshot.path)) for snapshot in done.snapshots) > 4


@pytest.mark.parametrize(
    "image, cause",
    [
        (b"", "it is empty"),
        (bytes(10 * PAGE), "firmware has cleared the memory"),
        (gzip.compress(b"dump"), "gunzip"),
        (as_elf([[bytes(PAGE)]]), "no recorder was running"),
        (b"KDUMP   " + bytes(9000), "cannot read"),
        (b"makedumpfile" + bytes(5000), "holds no dump"),
        (b"LibvirtQemudSave", "--memory-only"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_source_with_no_pages_says_why_and_leaves_nothing(recover, work, image, cause):
    done = recover(image, status=1)
    assert cause in done.stderr and "image-0" in done.stderr and not list(work.glob("*.out"))


def test_what_is_no_source_gets_its_cause(recover, memory, work):
    os.mkfifo(work / "fifo")
    snapshot = recover(memory[0]).snapshots[0].path
    causes = {
        "fifo": "no file, folder or disk",
        "gone": "No such file",
        ".": "no ring",
        snapshot: "snapshot already",
    }
    for source, cause in causes.items():
        assert cause in recover.driver("recover", source, status=1).stderr


def test_the_source_is_only_read_and_a_second_run_adds_nothing(recover, memory, work):
    image = b"".join(memory[1])
    (work / "image").write_bytes(image)
    first, second = (recover.driver("recover", "image") for _ in range(2))
    assert first.stdout == second.stdout == f"{next(work.glob('lookback.out/*'))}\n"
    assert "to the last event; unverified" in first.stderr and "already saved" in second.stderr
    assert (work / "image").read_bytes() == image and "\r" not in first.stderr


@pytest.mark.slow
def test_a_long_scan_shows_progress_on_a_terminal(recover, work):
    with open(work / "image", "wb") as image:
        os.posix_fallocate(image.fileno(), 0, 2**24)
    ours, theirs = pty.openpty()
    slowed = ["strace", "-o/dev/null", "-e", "inject=pread64:delay_exit=10000"]
    environment = ["env", "ASAN_OPTIONS=detect_leaks=0"]
    recover.driver.start(
        *environment, *slowed, "lookback", "recover", "image", stderr=theirs
    ).wait()
    assert b" of 16 MiB\r" in os.read(ours, 65536)
