"""What the rings hold, judged by ftrace."""

import json

import pytest

import ftrace
from support import ROOT, Snapshot, chain_breaks

pytestmark = pytest.mark.alone

BESIDE_FTRACE = ["unshare", "--mount", ROOT / "tests/harness/scenarios/beside-ftrace", "out"]


def snapshots(lookback):
    return [Snapshot(path, lookback.build) for path in sorted(lookback.work.glob("out/*.lbk"))]


def test_ftrace_saw_the_same_events_in_the_same_order(lookback):
    lookback.execute(*BESIDE_FTRACE, "--", "taskset", "-c", 0, "sh", "-c", ftrace.SCRIPT)
    assert ftrace.check_agreement(snapshots(lookback)[0], lookback.work / "out/ftrace.txt") > 4000


def test_kept_overwritten_and_lost_add_up_in_a_tiny_ring(lookback):
    memory = 64 * len(json.loads(lookback.execute("lscpu", "-J", "-b", "-e").stdout)["cpus"])
    lookback.execute(
        *BESIDE_FTRACE,
        "--memory",
        f"{memory}K",
        "--",
        "sh",
        "-c",
        "lookback snapshot; workload pingpong 60000 0",
    )
    first, last = snapshots(lookback)
    assert last.stream("sched")["overwritten"] > 10 * last.stream("sched")["events"]

    def total(snapshot):
        return sum(snapshot.stream("sched")[key] for key in ("events", "overwritten", "lost"))

    theirs = ftrace.parse(lookback.work / "out/ftrace.txt")
    times = [event["time_ns"] for event in theirs + chain_breaks(theirs)]

    def happened_before(snapshot):
        """The rings are marked between a snapshot's last event and its end. Returns both bounds."""
        last_ns = snapshot.events("--event", "sched")[-1]["time_ns"]
        return (
            sum(time < last_ns - 20_000 for time in times),
            sum(time < snapshot.info["end_ns"] + 20_000 for time in times),
        )

    (start_least, start_most), (end_least, end_most) = happened_before(first), happened_before(last)
    # At a mark, each CPU may be held up between its two tracers.
    between = memory // 64
    counted = total(last) - total(first)
    assert end_least - start_most - between <= counted <= end_most - start_least + between
    assert (end_most - start_least) - (end_least - start_most) < 100


def test_history_is_complete_from_where_the_last_ring_begins(lookback):
    snapshot = lookback.record(
        "sh",
        "-c",
        "taskset -c 1 workload named quiet; " "workload pingpong 50000 0",
        options=["--memory", "1M"],
    )
    events, info = snapshot.events("--event", "sched"), snapshot.info
    assert info["start_ns"] <= events[0]["time_ns"] < info["complete_from_ns"]
    assert info["complete_from_ns"] == next(e["time_ns"] for e in events if e["cpu"] == 0)
    assert events[-1]["time_ns"] <= info["end_ns"]
    assert "had been overwritten" in lookback("print", snapshot.path).stderr


def test_a_scheduler_event_takes_at_most_7_bytes(lookback):
    stream = lookback.record("workload", "pingpong", 50000, 0).stream("sched")
    assert 4 < stream["ring_bytes"] / stream["events"] <= 7
