"""What timing requests costs, and whether it agrees with a client's own clock."""

import subprocess
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import mean, median
from typing import Callable, Iterator

from figures import Figure, interleave, ratio
from throughput import connect, free_port, running
from tracers import BUILD, CPU, ask, empty_hooks, lookback, shipped_lookback

COST_ROUNDS = 41
WINDOWS = 16


@contextmanager
def exchange(mode: str) -> Iterator[Callable[[int], float]]:
    """Gives a function that times so many exchanges, and returns the nanoseconds of one."""
    command = [str(BUILD / "tests" / "exchange"), mode, str(CPU)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as own:

        def each_ns(count: int) -> float:
            assert own.stdin and own.stdout
            print(count, file=own.stdin, flush=True)
            return int(own.stdout.readline()) / count

        yield each_ns


def request_cost(work: Path) -> Iterator[Figure]:
    """time that timing adds to a request, and to other system calls"""
    counts = {"tcp": 300, "unix": 500, "syscalls": 20000}

    def under(*options: str) -> dict[str, float]:
        times = {}
        with shipped_lookback(work, *options):
            for mode, count in counts.items():
                with exchange(mode) as each_ns:
                    # The lower quartile of short windows, since the machine's noise only ever adds.
                    times[mode] = sorted(each_ns(count) for _ in range(WINDOWS))[WINDOWS // 4]
        return times

    def under_empty_hooks() -> dict[str, float]:
        with empty_hooks(work, "OF_SOCKETS"):
            return untimed()

    untimed = partial(under, "--no-profile", "request")
    contenders: dict[str, Callable[[], dict[str, float]]] = {
        "on": under,
        "off": untimed,
        "empty": under_empty_hooks,
    }
    times = interleave(COST_ROUNDS, contenders)
    for mode, title in ("tcp", "a request on TCP"), ("unix", "one on a Unix socket"):
        bare = [each[mode] for each in times["off"]]
        added, least = (
            [each[mode] - ns for each, ns in zip(times[name], bare)] for name in ("on", "empty")
        )
        yield Figure(
            f"Nanoseconds added to {title}",
            *ratio(added, [1] * len(added)),
            f"to {median(bare):,.0f}, with the client's side",
            at_most=250,
        )
        yield Figure(
            "The same, to empty programs at its tracepoints",
            *ratio(added, least),
            f"{median(added):,.0f} ns against {median(least):,.0f}",
        )
    ours, bare = ([each["syscalls"] for each in times[name]] for name in ("on", "off"))
    yield Figure(
        "Another system call, to one without timing",
        *ratio(ours, bare),
        f"{median(ours):.0f} ns against {median(bare):.0f}",
        at_most=1.02,
    )


def agreement(work: Path) -> Iterator[Figure]:
    """requests' times, beside those that their client measures"""
    port = free_port()
    options = ["--port", str(port), "--bind", "127.0.0.1", "--enable-debug-command", "yes"]

    def client_ns(command: str, count: int, rest_seconds: float = 0) -> float:
        def once() -> int:
            if rest_seconds:
                time.sleep(rest_seconds)
            start_ns = time.monotonic_ns()
            server.sendall(f"{command}\r\n".encode())
            server.recv(4096)
            return time.monotonic_ns() - start_ns

        return mean(once() for _ in range(count))

    with running(BUILD / "redis-server", *options, "--dir", work), connect(port) as server:
        for seconds, count in (0, 20000), (0.001, 1000), (0.02, 100):
            command = f"DEBUG SLEEP {seconds}" if seconds else "PING"
            with lookback(work) as recorder:
                theirs = client_ns(command, count)
                profiles = ask("top", "--kind", "request", "--runtime-dir", recorder.runtime)
            (service,) = (s for s in profiles["profiles"][0]["services"] if s["port"] == port)
            if service["count"] != count:
                raise RuntimeError(f"{service['count']} of {count} requests were counted")
            ours = service["total_ns"] / count
            # A PING's whole round trip, after as long a rest, since a rested CPU wakes slowly.
            loopback = client_ns("PING", count, seconds)
            yield Figure(
                f"{command}: the client's extra, to loopback",
                (theirs - ours) / loopback,
                None,
                f"{ours / 1e3:,.1f} us against {theirs / 1e3:,.1f}; loopback {loopback / 1e3:.1f}",
                at_least=0,
                at_most=1,
            )
