"""What recording and saving cost."""

import os
import re
import time
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from statistics import median
from typing import Callable, ContextManager, Iterator

from figures import Figure, interleave, ratio, rounds
from tracers import (
    CPU,
    ask,
    check_holds,
    count_perf_events,
    empty_hooks,
    events_per_round_trip,
    ftrace,
    lookback,
    perf,
    pingpong,
    shipped_lookback,
)


def cost(work: Path) -> Iterator[Figure]:
    """time added to a pipe ping-pong on one CPU"""
    # The lower quartile of short windows, since the machine's noise only ever adds.
    return added_time(
        work, rounds(101, 21), lambda: sorted(pingpong(1500) for _ in range(12))[2], ""
    )


def mirror(work: Path) -> Iterator[Figure]:
    """the same with --persist on a disk"""
    # Each window spans a whole interval, so that no mirror falls between two.
    return added_time(
        work,
        21,
        lambda: min(pingpong(160_000) for _ in range(2)),
        " with --persist",
        "--persist",
        str(work / "kept"),
    )


def added_time(
    work: Path, count: int, measure: Callable[[], float], title: str, *options: str
) -> Iterator[Figure]:
    def under(tracer: Callable[[], ContextManager[object]]) -> float:
        with tracer():
            return measure()

    times = interleave(
        count,
        {
            "none": partial(under, nullcontext),
            "lookback": partial(under, lambda: shipped_lookback(work, *options)),
            "an empty program": partial(under, lambda: empty_hooks(work, "OF_SCHEDULER")),
            "ftrace": partial(under, ftrace),
            "perf": partial(under, lambda: perf(work / "perf.data", "--overwrite")),
        },
    )
    events = events_per_round_trip(work)
    added = {
        name: [(ns - bare) / events for ns, bare in zip(values, times["none"])]
        for name, values in times.items()
    }
    for peer, target in ("ftrace", 0.4), ("an empty program", 1.3), ("perf", 0.25):
        yield Figure(
            f"Time added per event{title}, to {peer}'s",
            *ratio(added["lookback"], added[peer]),
            f"{median(added['lookback']):.0f} ns against {median(added[peer]):.0f}; "
            f"a bare round trip takes {median(times['none']):.0f}",
            at_most=target,
        )


def density(work: Path) -> Iterator[Figure]:
    """ring bytes per scheduler event"""
    with shipped_lookback(work) as recorder, ftrace() as instance:
        pingpong(100_000)
        streams = ask("info", recorder.snapshot())["streams"]
        (instance / "tracing_on").write_text("0")
        stats = (instance / "per_cpu" / f"cpu{CPU}" / "stats").read_text()
    ours = next(stream for stream in streams if stream["name"] == "sched")
    theirs = dict(re.findall(r"^(entries|bytes): (\d+)", stats, re.MULTILINE))
    yield Figure(
        "Ring bytes per scheduler event",
        ours["ring_bytes"] / ours["events"],
        None,
        f"ftrace {int(theirs['bytes']) / int(theirs['entries']):.0f}",
        at_most=7,
    )


def saving(work: Path) -> Iterator[Figure]:
    """request to finished file"""
    per_round_trip = events_per_round_trip(work)

    def seconds(snapshot: Callable[[], Path], count: Callable[[Path], int], events: int) -> float:
        pingpong(int(events / per_round_trip))
        # Neither pays for what the other left unwritten.
        os.sync()
        time.sleep(0.2)
        start = time.perf_counter()
        path = snapshot()
        took = time.perf_counter() - start
        check_holds(count(path), events, path)
        return took

    def ours(events: int) -> float:
        with lookback(work) as recorder:
            return seconds(recorder.snapshot, lambda path: int(ask("info", path)["events"]), events)

    def theirs(events: int, buffer: str) -> float:
        with perf(
            work / "perf.data",
            "--overwrite",
            "--switch-output",
            "--switch-max-files",
            "2",
            "-z",
            "-m",
            buffer,
        ) as peer:
            return seconds(peer.snapshot, count_perf_events, events)

    # Both rings hold all of the events.
    for events, buffer in (50_000, "8M"), (400_000, "64M"):
        times = interleave(
            11, {"lookback": partial(ours, events), "perf": partial(theirs, events, buffer)}
        )
        yield Figure(
            f"Snapshot of {events:,} events, to perf's",
            *ratio(times["lookback"], times["perf"]),
            f"{median(times['lookback']) * 1e3:.0f} ms against "
            f"{median(times['perf']) * 1e3:.0f}",
            at_most=0.5,
        )
