"""Whether costs grow with the number of CPUs or of threads."""

import json
import subprocess
import time
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from statistics import median
from typing import Callable, ContextManager, Iterator

from figures import Figure, interleave, ratio, rounds
from footprint import DESCRIBE, START_IN_GUEST, cpu_seconds, describe, megabytes
from guest import Guest
from tracers import CPU, WORKLOAD, empty_hooks, ftrace, shipped_lookback

THREADS = 10_000
GROWTH_MAX = 1.1


@contextmanager
def crowd(size: int) -> Iterator[Callable[[], float]]:
    """Gives the nanoseconds for one thread to wake the next, when each takes its turn."""
    command = [str(WORKLOAD), "crowd", str(size), str(CPU)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as own:

        def turn_ns() -> float:
            assert own.stdin and own.stdout
            print(THREADS // size, file=own.stdin, flush=True)
            return int(own.stdout.readline()) / THREADS

        assert own.stdout and own.stdout.readline() == "ready\n"
        yield lambda: sorted(turn_ns() for _ in range(5))[1]


def threads(work: Path) -> Iterator[Figure]:
    """time added among 10,000 threads, to that among 2"""

    def under(tracer: Callable[[], ContextManager[object]]) -> dict[str, float]:
        with tracer():
            times = {"alone": pair()}
            with crowd(THREADS) as everyone:
                return times | {"all": everyone(), "beside": pair()}

    tracers: dict[str, Callable[[], ContextManager[object]]] = {
        "none": nullcontext,
        "lookback": partial(shipped_lookback, work),
        "ftrace": ftrace,
        "empty": partial(empty_hooks, work, "OF_SCHEDULER"),
    }
    with crowd(2) as pair:
        times = interleave(
            rounds(41, 7), {name: partial(under, each) for name, each in tracers.items()}
        )

    def added(tracer: str, case: str) -> list[float]:
        return [ns[case] - bare[case] for ns, bare in zip(times[tracer], times["none"])]

    for case, title in ("beside", "beside 10,000 threads"), ("all", "when all 10,000 run"):
        details = [
            f"{tracer} {median(added(tracer, case)):.0f} ns a turn against "
            f"{median(added(tracer, 'alone')):.0f}"
            for tracer in ("lookback", "ftrace", "empty")
        ]
        yield Figure(
            f"Time added {title}, to 2",
            *ratio(added("lookback", case), added("lookback", "alone")),
            f"{'; '.join(details)}; a bare one takes "
            f"{median(bare[case] for bare in times['none']):.0f}",
            at_most=1.4 if case == "all" else GROWTH_MAX,
        )
    with shipped_lookback(work) as recorder:
        few = megabytes(describe(recorder.process.pid), recorder.status())
        with crowd(THREADS) as everyone:
            everyone()
            many = megabytes(describe(recorder.process.pid), recorder.status())
    yield Figure(
        "MB beside the rings with 10,000, to that with 2",
        many / few,
        None,
        f"{many:.1f} against {few:.1f}",
        at_most=GROWTH_MAX,
    )


def many_threads(work: Path) -> Iterator[Figure]:
    """what 10,000 sleeping threads add to the daemon's start, upkeep and snapshots"""

    def upkeep() -> list[float]:
        start = time.monotonic()
        with shipped_lookback(work) as recorder:
            start_seconds = time.monotonic() - start
            time.sleep(2)
            before = cpu_seconds(recorder.process.pid)
            time.sleep(5)
            percent = (cpu_seconds(recorder.process.pid) - before) / 5 * 100
            start = time.monotonic()
            recorder.snapshot()
            snapshot_seconds = time.monotonic() - start
            state_mib = recorder.status()["state"]["used_bytes"] / 2**20
        return [start_seconds, percent, snapshot_seconds, state_mib]

    def beside(size: int) -> list[float]:
        with crowd(size):
            return upkeep()

    runs = interleave(3, {"few": partial(beside, 2), "many": partial(beside, THREADS)})
    for index, title in enumerate(("Start, s", "Idle CPU, %", "Snapshot, s", "State, MiB")):
        few, many = (median(run[index] for run in runs[name]) for name in ("few", "many"))
        yield Figure(f"{title}, with 10,000 threads", many, None, f"{few:.3g} with 2")


def in_guest(work: Path, count: int) -> tuple[float, float]:
    """Instructions added to a round trip, and megabytes for each CPU, rings included."""
    trips = 2000
    pingpong = f"for i in $(seq 9); do workload pingpong {trips} {count - 1}; done"
    with Guest("6.12", work / f"guest-{count}", str(count), counts_instructions=True) as guest:
        bare = guest.check(pingpong)
        guest.check(START_IN_GUEST)
        traced = guest.check(pingpong)
        status = json.loads(guest.check("lookback status --json"))
        size = megabytes(guest.check(f"pid={status['pid']}; {DESCRIBE}"), status)
    before, after = (median(map(int, out.split()[1::2])) / trips for out in (bare, traced))
    return after - before, (size + status["capacity_bytes"] / 1e6) / count


def cpus(work: Path) -> Iterator[Figure]:
    """instructions added and memory in a guest with 16 CPUs, to those with 2"""
    few, many = in_guest(work, 2), in_guest(work, 16)
    for title, of_few, of_many in zip(("Instructions added", "MB for each CPU"), few, many):
        yield Figure(
            f"{title} with 16 CPUs, to 2",
            of_many / of_few,
            None,
            f"{of_many:.4g} against {of_few:.4g}",
            at_most=GROWTH_MAX,
        )
