"""What naming the code of busy services costs."""

import ctypes
import json
import os
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Iterator

from figures import Figure, ratio
from throughput import connect, free_port, loaded_redis, running
from tracers import BUILD, SHIPPED, ask, lookback

PROGRAMS = BUILD.parent.parent / "tests/services/programs"
ROUNDS = 7
ROUND_SECONDS = 2
WARMING_SECONDS = 8
OF_SAMPLES = ["lb_sample", "lookback-unwind"]
OF_ALL_STACKS = [*OF_SAMPLES, "lb_tick", "lookback-stacks"]


@contextmanager
def program_times_counted() -> Iterator[None]:
    """The kernel adds up each BPF program's time for as long as this descriptor is open."""
    fd = ctypes.CDLL("libbpf.so.1").bpf_enable_stats(0)
    if fd < 0:
        raise RuntimeError("the kernel does not count the time of BPF programs")
    try:
        yield
    finally:
        os.close(fd)


def cpu_ns(pid: int) -> int:
    threads = Path(f"/proc/{pid}/task").iterdir()
    return sum(int((each / "schedstat").read_text().split()[0]) for each in threads)


def times_ns(recorder_pid: int, pid: int) -> dict[str, int]:
    """Of each BPF program, of each worker, and of the service."""
    listed = json.loads(subprocess.check_output(["bpftool", "-j", "prog"]))
    times = {each.get("name"): each.get("run_time_ns", 0) for each in listed}
    for worker in Path(f"/proc/{recorder_pid}/task/{recorder_pid}/children").read_text().split():
        times[Path(f"/proc/{worker}/comm").read_text().strip()] = cpu_ns(int(worker))
    return times | {"service": cpu_ns(pid)}


def measure(work: Path, pid: int) -> list[dict[str, int]]:
    """The times at the start of each round, and at the end. The load is outside the scope."""
    with program_times_counted(), lookback(work, *SHIPPED, "--slow", "request=1h", pid=pid) as own:
        time.sleep(WARMING_SECONDS)
        marks = [times_ns(own.process.pid, pid)]
        for _ in range(ROUNDS):
            time.sleep(ROUND_SECONDS)
            marks.append(times_ns(own.process.pid, pid))
    return marks


def share(marks: list[dict[str, int]], parts: list[str]) -> tuple[float, tuple[float, float]]:
    rounds = list(zip(marks, marks[1:]))
    return ratio(
        [100.0 * sum(b[part] - a[part] for part in parts) for a, b in rounds],
        [float(b["service"] - a["service"]) for a, b in rounds],
    )


@contextmanager
def served(*command: str | Path) -> Iterator[tuple[int, str]]:
    port = free_port()
    with running("taskset", "-c", "0", *command, str(port)) as pid, connect(port):
        yield pid, f"http://127.0.0.1:{port}"


def runtimes(work: Path) -> Iterator[Figure]:
    """CPU time that stacks take beside busy services, and a snapshot of 2,000 Java threads"""
    subprocess.run(["javac", "-d", work, PROGRAMS / "Server.java"], check=True)
    commands: dict[str, list[str | Path]] = {
        "Python": ["/usr/bin/python3", PROGRAMS / "server.py"],
        "Node": ["node", PROGRAMS / "server.js"],
        "Java": ["java", "-cp", work, "Server"],
    }
    for name, command in commands.items():
        load = ["taskset", "-c", "1", "wrk", "-t1", "-c16", "-d1h"]
        with served(*command) as (pid, url), running(*load, f"{url}/fast"):
            marks = measure(work, pid)
        yield Figure(
            f"Stacks' CPU time, % of a busy {name} server's",
            *share(marks, OF_ALL_STACKS),
            "",
            at_most=1,
        )
    with loaded_redis(work, "-P", "32") as (pid, _):
        marks = measure(work, pid)
    yield Figure("The same for Redis", *share(marks, OF_ALL_STACKS), "")
    yield Figure("Of that, its samples'", *share(marks, OF_SAMPLES), "", at_most=0.3)
    with served(*commands["Java"]) as (_, url), lookback(work, *SHIPPED) as recorder:
        subprocess.run(["busybox", "wget", "-qO/dev/null", f"{url}/crowd"], check=True)
        times = []
        for _ in range(ROUNDS):
            start = time.perf_counter()
            ask("snapshot", "--runtime-dir", recorder.runtime)
            times.append(time.perf_counter() - start)
    detail = f"the slowest of {ROUNDS}; the median is {median(times):.2f}"
    yield Figure(
        "Seconds for a snapshot of 2,000 Java threads", max(times), None, detail, at_most=2
    )
