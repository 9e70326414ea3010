"""What recording costs a real server."""

import math
import random
import re
import socket
import statistics
import subprocess
import time
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Callable, ContextManager, Iterator

from figures import Figure, interleave, ratio
from tracers import BUILD, lookback

ROUNDS = 200
SPAN_ROUNDS = 21
WINDOWS = 10
WINDOW_SECONDS = 0.02


@contextmanager
def running(*command: str | Path) -> Iterator[int]:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            yield process.pid
        finally:
            process.terminate()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def connect(port: int) -> socket.socket:
    while True:
        try:
            return socket.create_connection(("127.0.0.1", port))
        except ConnectionRefusedError:
            time.sleep(0.05)


def per_second(read_count: Callable[[], float]) -> float:
    """The median of short windows."""
    counts = []
    for _ in range(WINDOWS + 1):
        counts.append((read_count(), time.perf_counter()))
        time.sleep(WINDOW_SECONDS)
    return statistics.median((b[0] - a[0]) / (b[1] - a[1]) for a, b in zip(counts, counts[1:]))


def commands_per_second(server: socket.socket) -> float:
    """By the server's own count."""

    def commands() -> int:
        server.sendall(b"INFO stats\r\n")
        return int(re.findall(rb"total_commands_processed:(\d+)", server.recv(65536))[0])

    return per_second(commands)


@contextmanager
def loaded_redis(work: Path, *load_options: str) -> Iterator[tuple[int, socket.socket]]:
    """Gives the server's pid, and a connection to it. It and its load have a CPU each."""
    port = free_port()
    address = ["--port", str(port), "--bind", "127.0.0.1"]
    load = ["-p", str(port), "-t", "get", "-c", "50", "-n", "2000000000", "-q", *load_options]
    with running(
        "taskset", "-c", "0", BUILD / "redis-server", *address, "--save", "", "--dir", work
    ) as pid, connect(port) as server, running("taskset", "-c", "1", "redis-benchmark", *load):
        yield pid, server


def percent_lost(traced: list[float], bare: list[float]) -> tuple[float, tuple[float, float]]:
    """From the middle half of the rounds' ratios, with an interval from resampling whole rounds."""

    def estimate(logs: list[float]) -> float:
        quarter = len(logs) // 4
        return 100 * (1 - math.exp(statistics.mean(sorted(logs)[quarter:-quarter])))

    logs = [math.log(ours / theirs) for ours, theirs in zip(traced, bare)]
    draw = random.Random(1)
    resampled = sorted(estimate(draw.choices(logs, k=len(logs))) for _ in range(2000))
    return estimate(logs), (resampled[50], resampled[-51])


def redis(work: Path) -> Iterator[Figure]:
    """throughput that redis-benchmark loses"""

    def recording(*options: str) -> ContextManager[object]:
        return lookback(work, "--keep", "1", *options)

    def under(tracer: Callable[[], ContextManager[object]]) -> float:
        with tracer():
            # The kernel frees the last recorder's programs and maps in the background.
            time.sleep(0.1)
            return commands_per_second(server)

    with loaded_redis(work) as (_, server):
        rates = interleave(
            ROUNDS,
            {
                "none": partial(under, nullcontext),
                "default": partial(under, recording),
                "persist": partial(
                    under,
                    partial(
                        recording, "--persist", str(work / "kept"), "--persist-interval", "100ms"
                    ),
                ),
                "softirq": partial(under, partial(recording, "--profile", "softirq")),
            },
        )
    for name, title, target in (
        ("default", "", 2),
        ("persist", ", mirror every 100 ms", None),
        ("softirq", " with softirq", None),
    ):
        yield Figure(
            f"Redis throughput lost{title}, %",
            *percent_lost(rates[name], rates["none"]),
            f"of {statistics.median(rates['none']):,.0f} GETs a second, from 50 clients",
            at_most=target,
        )


@contextmanager
def perf_probes(work: Path, pid: int) -> Iterator[None]:
    """perf only counts the calls and returns, which is the least that such probes can cost."""
    perf = ["perf", "--buildid-dir", str(work / "perf-cache")]
    binary = str((BUILD / "redis-server").resolve())
    probes = ["-a", "bench:call=processCommand", "-a", "bench:return=processCommand%return"]
    subprocess.run([*perf, "probe", "-q", "-x", binary, *probes], check=True)
    try:
        with running(*perf, "stat", "-o", work / "counts", "-e", "bench:*", "-p", str(pid)):
            time.sleep(1)
            yield
    finally:
        subprocess.run([*perf, "probe", "-q", "-d", "bench:*"], check=True)


def span(work: Path) -> Iterator[Figure]:
    """time that --span adds to each of Redis's commands"""

    def ns_per_command(tracer: Callable[[], ContextManager[object]]) -> float:
        with tracer():
            time.sleep(0.1)
            return 1e9 / commands_per_second(server)

    option = f"--span=command=processCommand@{BUILD / 'redis-server'}"
    # With pipelines the server is the limit, and so all that is added to it shows.
    with loaded_redis(work, "-P", "32") as (pid, server):
        times = interleave(
            SPAN_ROUNDS,
            {
                "none": partial(ns_per_command, nullcontext),
                "ours": partial(ns_per_command, partial(lookback, work, "--keep", "1", option)),
                "perf": partial(ns_per_command, partial(perf_probes, work, pid)),
            },
        )
    ours, theirs = (
        [traced - bare for traced, bare in zip(times[name], times["none"])]
        for name in ("ours", "perf")
    )
    yield Figure(
        "A timed call, to perf's entry and return probes",
        *ratio(ours, theirs),
        f"{statistics.median(ours):,.0f} ns against {statistics.median(theirs):,.0f},"
        f" on a command of {statistics.median(times['none']):,.0f}",
    )
