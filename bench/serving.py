"""What timing requests costs, and whether it agrees with a client's own clock."""

import ctypes
import subprocess
import time
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from statistics import mean, median
from typing import Callable, ContextManager, Iterator

from figures import Figure, interleave, ratio
from throughput import (
    ROUNDS,
    commands_per_second,
    connect,
    free_port,
    loaded_redis,
    percent_lost,
    running,
)
from tracers import BUILD, CPU, ask, lookback

SHIPPED = ["--config", str(BUILD.parent.parent / "packaging" / "lookback.conf")]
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


@contextmanager
def empty_hooks(work: Path) -> Iterator[None]:
    source, built = Path(__file__).with_name("empty_socket_hooks.bpf.c"), work / "empty.o"
    if not built.exists():
        subprocess.run(["clang", "-target", "bpf", "-O2", "-c", source, "-o", built], check=True)
    libbpf = ctypes.CDLL("libbpf.so.1")

    def pointer_from(name: str, *arguments: object) -> ctypes.c_void_p:
        function = libbpf[name]
        function.restype = ctypes.c_void_p
        return ctypes.c_void_p(function(*arguments))

    with ExitStack() as undo:
        programs, program = pointer_from("bpf_object__open", bytes(built)), None
        undo.callback(libbpf.bpf_object__close, programs)
        if libbpf.bpf_object__load(programs):
            raise RuntimeError(f"the kernel refused {source.name}")
        while program := pointer_from("bpf_object__next_program", programs, program):
            if not (link := pointer_from("bpf_program__attach", program)):
                raise RuntimeError(f"a program of {source.name} could not be attached")
            undo.callback(libbpf.bpf_link__destroy, link)
        yield


def request_cost(work: Path) -> Iterator[Figure]:
    """time that timing adds to a request, and to other system calls"""
    counts = {"tcp": 300, "unix": 500, "syscalls": 20000}

    def under(*options: str) -> dict[str, float]:
        times = {}
        with lookback(work, "--keep", "1", *SHIPPED, *options):
            for mode, count in counts.items():
                with exchange(mode) as each_ns:
                    # The lower quartile of short windows, since the machine's noise only ever adds.
                    times[mode] = sorted(each_ns(count) for _ in range(WINDOWS))[WINDOWS // 4]
        return times

    def under_empty_hooks() -> dict[str, float]:
        with empty_hooks(work):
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


def shipped(work: Path) -> Iterator[Figure]:
    """throughput that redis-benchmark loses under the shipped configuration"""

    def under(tracer: Callable[[], ContextManager[object]]) -> float:
        with tracer():
            # The kernel frees the last recorder's programs and maps in the background.
            time.sleep(0.1)
            return commands_per_second(server)

    recording = partial(lookback, work, "--keep", "1", *SHIPPED)
    with loaded_redis(work) as (_, server):
        rates = interleave(
            ROUNDS, {"none": partial(under, nullcontext), "shipped": partial(under, recording)}
        )
    yield Figure(
        "Redis throughput lost as shipped, %",
        *percent_lost(rates["shipped"], rates["none"]),
        f"of {median(rates['none']):,.0f} GETs a second, from 50 clients",
        at_most=3,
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
