"""`lookback kmem` on made-up recordings, whose right totals a plain model knows."""

import json
import random
import struct

import pytest

import lbk
from support import Lookback

KMALLOC, CACHE_ALLOC, KFREE, CACHE_FREE, PAGE_ALLOC, PAGE_FREE = range(1, 7)
SLAB_FIELDS = "call_site ptr bytes_req bytes_alloc"
EVENTS = {
    KMALLOC: ("kmem:kmalloc", SLAB_FIELDS),
    CACHE_ALLOC: ("kmem:kmem_cache_alloc", SLAB_FIELDS),
    KFREE: ("kmem:kfree", "call_site ptr"),
    CACHE_FREE: ("kmem:kmem_cache_free", "call_site ptr name"),
    PAGE_ALLOC: ("kmem:mm_page_alloc", "pfn order"),
    PAGE_FREE: ("kmem:mm_page_free", "pfn order"),
}
LOST = None


def state_record(kind, body, *texts):
    body = struct.pack("<Q", 0) + body + b"".join(text.encode() + b"\0" for text in texts)
    body += bytes(-len(body) % 4)
    return struct.pack("<IHH", 15, kind, len(body) + 8) + body


def page(stream, cpu, time, events_before, lost, data):
    header = lbk.PAGE.pack(
        b"\x89LBKPAGE", 1, stream, 0, cpu, b"", 7, 1, time, b"", events_before, lost, len(data), 0
    )
    return (header + data).ljust(4096, b"\0")


def forge(path, events, kinds=EVENTS):
    """Each event is a CPU, and then a kind and its fields; or LOST, for one that the CPU lost."""
    records = b""
    for kind in kinds:
        name, fields = EVENTS[kind]
        records += state_record(17, struct.pack("<I", kind), name, "")
        for index, field in enumerate(fields.split()):
            shape = (7, 1, 1) if field == "name" else (2, 0, 8)
            facts = struct.pack("<QHHHBBB7x", 0, kind, 8 + 8 * index, 8, *shape)
            records += state_record(18, facts, field)
    summary = b"started_ns=1\0end_ns=%d\0scope=all\0" % (len(events) + 10)
    chunks = [
        lbk.Chunk(lbk.SUMMARY, 0, 0, 0, 0, 0, 0, b"", summary),
        lbk.Chunk(lbk.STATE, 1, 0, 0, 0, 0, 0, b"", page(1, 0, 0, 0, 0, records)),
    ]
    written, lost = [0, 0], [0, 0]
    for time, (cpu, kind, *values) in enumerate(events, 5):
        if kind is LOST:
            lost[cpu] += 1
            continue
        body = bytes(8) + b"".join(
            struct.pack("8s" if isinstance(value, bytes) else "<Q", value) for value in values
        )
        record = struct.pack("<IHH", 15, kind, len(body) + 8) + body
        raw = page(8, cpu, time, written[cpu], lost[cpu], record)
        chunks.append(lbk.Chunk(lbk.EVENTS, 8, 0, time, time, 1, cpu, b"", raw))
        written[cpu] += 1
    lbk.forge(path, chunks)


@pytest.fixture
def kmem(build, work):
    def add_up(events, *options, **more):
        forge(work / "made-up.lbk", events, **more)
        done = driver("kmem", "made-up.lbk", *options)
        return json.loads(done.stdout) if "--json" in options else done.stdout

    with Lookback(build, work) as driver:
        yield add_up


def random_history(seed):
    """Returns the events, and the true figures of each call site."""
    draw, events, live = random.Random(seed), [], {}
    keys = "allocations requested_bytes granted_bytes remote_frees peak_bytes live live_bytes"
    truth = {site: dict.fromkeys(keys.split(), 0) for site in (0x10, 0x20, 0x30)}
    for _ in range(600):
        cpu, address = draw.randrange(2), 4096 + 64 * draw.randrange(60)
        if address in live:
            site, granted, first_cpu = live.pop(address)
            events.append((cpu, KFREE, 1, address))
            change = dict(remote_frees=cpu != first_cpu, live=-1, live_bytes=-granted)
        else:
            site, requested = draw.choice(list(truth)), draw.randrange(1, 65)
            granted = 32 if requested <= 32 else 64
            live[address] = site, granted, cpu
            events.append((cpu, KMALLOC, site, address, requested, granted))
            change = dict(allocations=1, requested_bytes=requested, granted_bytes=granted)
            change |= dict(live=1, live_bytes=granted)
        for key, amount in change.items():
            truth[site][key] += amount
        truth[site]["peak_bytes"] = max(truth[site]["peak_bytes"], truth[site]["live_bytes"])
    return events, truth


@pytest.mark.parametrize("seed", range(3))
def test_totals_are_exact_and_after_a_loss_they_are_true_lower_bounds(kmem, seed):
    events, truth = random_history(seed)
    whole = kmem(events, "--json")
    assert set(whole["bounds"].values()) == {"exact"} and len(whole["slab"]["sites"]) == 3
    for row in whole["slab"]["sites"]:
        assert row | truth[int(row["address"], 16)] == row

    first = random.Random(seed).randrange(100, 400)
    holed = [
        (0, LOST) if event[0] == 0 and first <= at < first + 120 else event
        for at, event in enumerate(events)
    ]
    report = kmem(holed, "--json")
    assert set(report["bounds"].values()) == {"lower"}
    assert report["missing_events"] == holed.count((0, LOST))
    for row in report["slab"]["sites"]:
        assert all(row[key] <= true for key, true in truth[int(row["address"], 16)].items())
    assert report["slab"]["live"] and "only lower bounds" in kmem(holed)


def test_a_cache_is_named_by_its_frees_unless_they_disagree(kmem):
    events = [
        (0, CACHE_ALLOC, 0x10, 1000, 40, 48),
        (0, CACHE_ALLOC, 0x10, 2000, 40, 48),
        (0, CACHE_FREE, 1, 2000, b"inodes"),
        *((0, CACHE_ALLOC, 0x20, address, 90, 96) for address in (3000, 4000)),
        (0, CACHE_FREE, 1, 3000, b"one"),
        (0, CACHE_FREE, 1, 4000, b"other"),
    ]
    rows = {row["name"]: row for row in kmem(events, "--json")["slab"]["caches"]}
    assert set(rows) == {"inodes", None} and rows[None]["object_bytes"] == 96
    assert (rows["inodes"]["allocations"], rows["inodes"]["live"]) == (2, 1)


def test_failures_older_objects_and_frees_without_an_event_are_told_apart(kmem):
    events = [
        (0, KMALLOC, 0x10, 0, 9, 16),
        (0, KMALLOC, 0x10, 16, 0, 0),
        (0, KFREE, 1, 0),
        (0, KFREE, 1, 5000),
        (0, KMALLOC, 0x10, 1000, 9, 16),
        (0, KMALLOC, 0x10, 1000, 9, 16),
        (0, PAGE_ALLOC, 2**64 - 1, 9),
        (0, PAGE_ALLOC, 100, 2),
        (1, PAGE_FREE, 102, 1),
    ]
    report = kmem(events, "--json")
    slab = dict(allocations=2, failures=1, older_frees=1, unseen_frees=1, live=1, peak_bytes=16)
    pages = dict(allocations=1, failures=1, live=1, live_bytes=8192, peak_bytes=16384)
    assert report["slab"] | slab == report["slab"] and report["pages"] | pages == report["pages"]
    assert "<=1" in kmem(events)


def test_without_the_frees_it_says_that_live_is_an_upper_bound(kmem):
    report = kmem([(0, KMALLOC, 0x10, 1000, 9, 16)], "--json", kinds=[KMALLOC, CACHE_ALLOC])
    assert report["bounds"] == dict(allocations="exact", frees="lower", live="upper")
    assert report["pages"] is None


def test_a_recording_without_allocations_says_how_to_make_one(recorded):
    driver, path = recorded
    assert "record with -e 'kmem:*'" in driver("kmem", path, status=1).stderr
