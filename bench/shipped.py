"""What the shipped configuration costs real servers, and how much history it keeps of them."""

import select
import signal
import subprocess
import time
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, Callable, ContextManager, Iterator

from figures import Figure, interleave, ratio, rounds
from loaded_servers import SERVERS, saturated, started
from support import on_cpu
from throughput import percent_lost, running
from tracers import LOOKBACK, Lookback, ask, children, empty_hooks, perf, shipped_lookback

FULL_DETAIL_SECONDS = 7
DELAYS_SECONDS = 300


@contextmanager
def perf_with_stacks(work: Path, processes: list[int]) -> Iterator[None]:
    """It follows the server alone, where lookback records the whole machine's switches."""
    pids = ",".join(str(pid) for pid in processes if Path(f"/proc/{pid}").exists())
    options = ["--overwrite", "--call-graph", "dwarf", "-e", "cpu-clock/freq=99/", "-N", "-B"]
    with perf(work / "perf.data", *options, scope=("-p", pids)):
        yield


def servers(work: Path) -> Iterator[Figure]:
    """throughput that Redis, PostgreSQL and nginx lose"""
    for name in SERVERS:
        with saturated(name) as (server, rate):
            # Later ones, such as PostgreSQL's for vacuuming, may end while perf starts.
            processes = [server.process.pid, *children(server.process.pid)]

            def under(tracer: Callable[[], ContextManager[object]]) -> float:
                with tracer():
                    # The kernel frees the last recorder's programs and maps in the background.
                    time.sleep(0.1)
                    return rate()

            tracers: dict[str, Callable[[], ContextManager[object]]] = {
                "none": nullcontext,
                "ours": partial(shipped_lookback, work),
                "empty": partial(empty_hooks, work, "OF_SCHEDULER", "OF_SOCKETS"),
                "perf": partial(perf_with_stacks, work, processes),
            }
            rates = interleave(
                rounds(50, 16), {key: partial(under, each) for key, each in tracers.items()}
            )
        yield Figure(
            f"Throughput that {name} loses, %",
            *percent_lost(rates["ours"], rates["none"]),
            f"of {median(rates['none']):,.0f} requests a second",
            at_most=2,
        )
        yield Figure("  to empty programs", *percent_lost(rates["empty"], rates["none"]), "")
        yield Figure("  to perf with stacks", *percent_lost(rates["perf"], rates["none"]), "")


def tail_ns(client: Any, is_over: Callable[[], bool]) -> float:
    """The 99.9th percentile of one client's requests."""
    times = []
    while not is_over():
        for _ in range(50):
            start_ns = time.perf_counter_ns()
            client.ask(client.usual)
            times.append(time.perf_counter_ns() - start_ns)
    return sorted(times)[int(len(times) * 0.999)]


def tails_ns(client: Any, recorder: Lookback) -> tuple[float, float, float]:
    """While a snapshot is saved, and for as long again without. The last is that many seconds."""

    def for_seconds(seconds: float) -> float:
        end = time.monotonic() + seconds
        return tail_ns(client, lambda: time.monotonic() > end)

    def has_reported() -> bool:
        return bool(select.select([recorder.process.stdout], [], [], 0)[0])

    # The signal's own snapshot must be the next report.
    while has_reported():
        recorder.next_report()
    start = time.monotonic()
    recorder.process.send_signal(signal.SIGUSR2)
    saving = tail_ns(client, has_reported)
    seconds = time.monotonic() - start
    for_seconds(0.2)
    return saving, for_seconds(seconds), seconds


def tails(work: Path) -> Iterator[Figure]:
    """their 99.9th percentile while a snapshot is saved"""
    for name in SERVERS:
        with started(name) as server, shipped_lookback(work) as recorder:
            with on_cpu(1), server.connect() as client:
                full = time.monotonic() + rounds(15, 8)
                tail_ns(client, lambda: time.monotonic() > full)
                runs = [tails_ns(client, recorder) for _ in range(rounds(41, 11))]
        saving, without, seconds = zip(*runs)
        yield Figure(
            f"{name}'s 99.9th percentile, saving to not",
            *ratio(saving, without),
            f"{median(saving) / 1e3:.0f} us against {median(without) / 1e3:.0f}; "
            f"a snapshot takes {median(seconds):.2f} s",
            at_most=1.1,
        )


def bytes_per_event(stream: Any) -> float:
    return float(stream["ring_bytes"] / stream["events"])


def stream_of(snapshot: Path, name: str) -> Any:
    return next(each for each in ask("info", snapshot)["streams"] if each["name"] == name)


def server_density(work: Path) -> Iterator[Figure]:
    """ring bytes per scheduler event, on real servers"""
    for name in SERVERS:
        with saturated(name), shipped_lookback(work) as recorder:
            time.sleep(3)
            stream = stream_of(recorder.snapshot(), "sched")
        yield Figure(
            f"Ring bytes per scheduler event, under {name}",
            bytes_per_event(stream),
            None,
            f"of {stream['events']:,} events",
            at_most=7,
        )


def history(work: Path) -> Iterator[Figure]:
    """the history in default memory, of Redis with one client"""
    seconds = rounds(DELAYS_SECONDS + 10, 30)
    with started("Redis") as redis, shipped_lookback(work) as recorder:
        load = ["-p", str(redis.port), "-t", "get", "-c", "1", "-n", "2000000000", "-q"]
        with running("taskset", "-c", "1", "redis-benchmark", *load):
            for _ in range(seconds):
                redis.ask("DEBUG SLEEP 0.002")
                time.sleep(1)
            path = recorder.snapshot()
    info, sched, delays = ask("info", path), stream_of(path, "sched"), stream_of(path, "delays")
    full_seconds = min((info["end_ns"] - info["complete_from_ns"]) / 1e9, seconds)
    yield Figure(
        "Seconds of Redis in full detail",
        full_seconds,
        None,
        f"{sched['events']:,} scheduler events, of {bytes_per_event(sched):.1f} bytes",
        at_least=FULL_DETAIL_SECONDS,
    )
    command = [LOOKBACK, "print", "-e", "history:delay", path]
    lines = subprocess.check_output(list(map(str, command)), stderr=subprocess.DEVNULL, text=True)
    times = [float(line.split()[0]) for line in lines.splitlines() if "kind=request" in line]
    yield Figure(
        "Seconds of its requests over 1 ms",
        info["end_ns"] / 1e9 - times[0],
        None,
        f"of {seconds}; {delays['events']:,} delays of all kinds, "
        f"and {delays['overwritten']:,} overwritten",
        at_least=min(DELAYS_SECONDS, seconds - 2),
    )
