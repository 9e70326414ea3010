"""A CPU's switch names a task that the one before it did not choose, so some are missing."""

import ctypes
import mmap
import os
import re
import struct
import time
from pathlib import Path

import pytest

import lbk
from support import PINS, Lookback, Snapshot, chain_breaks, on_cpu, wait_for

MS = 1_000_000
SWITCH, WAKING_BY_TASK = 2, 4
RUNNING, SLEEPING = 0, 1
FIRST, SECOND, THIRD, WAKER = 101, 102, 103, 104
SYS_BPF, BPF_OBJ_GET = 321, 7
# In struct ring_control.
SWITCHED_TO_OFFSET = 56
# Of struct task_slot, which begins with the tid.
SLOT_BYTES, STATE_OFFSET, SINCE_OFFSET, SLOT_RUNNABLE = 64, 4, 8, 1


def switch(ms, cpu, leaving, state, chosen):
    return ms, cpu, SWITCH, leaving | chosen << 22 | 121 << 44 | 121 << 52 | state << 60


def waking(ms, cpu, waker, woken):
    return ms, cpu, WAKING_BY_TASK, waker | woken << 22 | 121 << 44


def page(stream, cpu, time, events_before, data):
    header = lbk.PAGE.pack(
        b"\x89LBKPAGE", 1, stream, 0, cpu, b"", 7, 1, time, b"", events_before, 0, len(data), 0
    )
    return (header + data).ljust(4096, b"\0")


def thread_record(tid):
    return struct.pack("<IHHQ6I8s", 15, 1, 48, 0, tid, tid, 1, 1, 0, 0, b"t%d" % tid)


def forge(path, events):
    threads = b"".join(map(thread_record, (FIRST, SECOND, THIRD, WAKER)))
    summary = b"started_ns=1\0end_ns=%d\0scope=all\0" % (1000 * MS)
    chunks = [
        lbk.Chunk(lbk.SUMMARY, 0, 0, 0, 0, 0, 0, b"", summary),
        lbk.Chunk(lbk.STATE, 1, 0, 0, 0, 0, 0, b"", page(1, 0, 0, 0, threads)),
    ]
    written = [0, 0]
    for ms, cpu, tag, value in events:
        raw = page(2, cpu, ms * MS, written[cpu], struct.pack("<IQ", tag, value))
        chunks.append(lbk.Chunk(lbk.EVENTS, 2, 0, ms * MS, ms * MS, 1, cpu, b"", raw))
        written[cpu] += 1
    lbk.forge(path, chunks)
    return path


def time_of(snapshot, tid, from_ms, to_ms):
    (stall,) = snapshot.stalls("--tid", tid, "--from", from_ms / 1000, "--to", to_ms / 1000)
    return {name.removesuffix("_ns"): ns // MS for name, ns in stall["time"].items() if ns}


def test_a_thread_that_left_its_cpu_unseen_is_not_said_to_run_on(build, work):
    events = [switch(100, 0, 0, RUNNING, FIRST), switch(300, 0, SECOND, SLEEPING, 0)]
    snapshot = Snapshot(forge(work / "made-up.lbk", events), build)
    assert time_of(snapshot, FIRST, 100, 900) == {"unknown": 800}


@pytest.mark.parametrize("is_broken", [False, True])
def test_a_thread_that_may_have_run_unseen_is_not_said_to_wait(build, work, is_broken):
    events = [
        switch(50, 1, 0, RUNNING, WAKER),
        switch(100, 0, THIRD, SLEEPING, FIRST),
        waking(200, 1, WAKER, THIRD),
        waking(600, 1, WAKER, THIRD),
        switch(700, 0, SECOND if is_broken else FIRST, SLEEPING, THIRD),
    ]
    snapshot = Snapshot(forge(work / "made-up.lbk", events), build)
    assert time_of(snapshot, THIRD, 200, 700) == {"unknown" if is_broken else "runnable": 500}
    with Lookback(build, work) as driver:
        options = "-f", "folded", "--profile", "offcpu", "-o", "-"
        waits = driver("export", *options, snapshot.path).stdout
    assert ("[waiting for a CPU]" in waits) != is_broken and "[sleeping]" in waits


def map_pinned(pin):
    (path,) = PINS.glob(f"lookback-*/*/{pin}")
    name = ctypes.create_string_buffer(bytes(path))
    request = struct.pack("<QQ", ctypes.addressof(name), 0)
    fd = ctypes.CDLL(None).syscall(SYS_BPF, BPF_OBJ_GET, request, len(request))
    try:
        facts = dict(re.findall(r"(\w+):\s+(\d+)", Path(f"/proc/self/fdinfo/{fd}").read_text()))
        return mmap.mmap(fd, int(facts["value_size"]) * int(facts["max_entries"]))
    finally:
        os.close(fd)


def test_each_break_counts_as_one_loss(lookback):
    """No test can make the kernel skip a switch, so this falsifies CPU 0's note of the last."""
    daemon = lookback.daemon()
    with on_cpu(0), map_pinned("lb_sched_heads") as control:
        for _ in range(20):
            struct.pack_into("<Q", control, SWITCHED_TO_OFFSET, 1)
            wait_for(lambda: struct.unpack_from("<Q", control, SWITCHED_TO_OFFSET) != (1,))
    snapshot = daemon.snapshot()
    assert not snapshot.stream("sched")["overwritten"]
    others = len(chain_breaks(snapshot.switches())) + snapshot.info["skipped_runs"]["total"]
    assert 20 <= snapshot.stream("sched")["lost"] <= 20 + others
    assert daemon.status()["lost"] >= 20


def test_a_wait_for_a_cpu_whose_end_is_missing_is_timed_until_the_last_switch(lookback):
    """This falsifies what the recorder knows of this thread too: that it has the CPU."""
    daemon, tid = lookback.daemon("--slow", "runq=1s"), os.getpid()
    with on_cpu(0), map_pinned("lb_sched_heads") as control, map_pinned("lb_slots") as slots:
        time.sleep(0.001)
        tids = [slot[0] for slot in struct.iter_unpack(f"<I{SLOT_BYTES - 4}x", slots[:])]
        at = tids.index(tid) * SLOT_BYTES
        since_ns = time.monotonic_ns() - 2000 * MS
        # Nothing may take the CPU between the changes.
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(99))
        time.sleep(0.001)
        slots[at + STATE_OFFSET] = SLOT_RUNNABLE
        struct.pack_into("<Q", slots, at + SINCE_OFFSET, since_ns)
        struct.pack_into("<Q", control, SWITCHED_TO_OFFSET, 1)
        changed_ns = time.monotonic_ns()
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
        time.sleep(0.001)
    snapshot = daemon.next_snapshot()
    times = [switch["time_ns"] for switch in snapshot.switches() if switch["cpu"] == 0]
    end_ns = max(ns for ns in times if ns < changed_ns)
    (stall,) = [stall for stall in snapshot.stalls() if stall["triggered"]]
    assert (stall["kind"], stall["tid"]) == ("runq", tid)
    assert (stall["start_ns"], stall["duration_ns"]) == (since_ns, end_ns - since_ns)
