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
from serving import SHIPPED
from throughput import connect, free_port, loaded_redis, running
from tracers import BUILD, ask, lookback

PROGRAMS = BUILD.parent.parent / "tests/services/programs"
ROUNDS = 7
ROUND_SECONDS = 2
WARMING_SECONDS = 8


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


def stack_costs_ns(recorder_pid: int) -> int:
    """The whole of the programs that copy stacks, and of the workers that read them."""
    listed = json.loads(subprocess.check_output(["bpftool", "-j", "prog"]))
    newest = {each.get("name"): each.get("run_time_ns", 0) for each in listed}
    workers = Path(f"/proc/{recorder_pid}/task/{recorder_pid}/children").read_text().split()
    return int(newest["lb_sample"] + newest["lb_tick"]) + sum(
        cpu_ns(int(pid))
        for pid in workers
        if Path(f"/proc/{pid}/comm").read_text() in ("lookback-unwind\n", "lookback-stacks\n")
    )


def costs(work: Path, pid: int) -> tuple[list[float], list[float]]:
    """For each round, those and the service's own CPU time."""
    with program_times_counted(), lookback(work, *SHIPPED, "--slow", "request=1h") as recorder:
        time.sleep(WARMING_SECONDS)
        marks = [(stack_costs_ns(recorder.process.pid), cpu_ns(pid))]
        for _ in range(ROUNDS):
            time.sleep(ROUND_SECONDS)
            marks.append((stack_costs_ns(recorder.process.pid), cpu_ns(pid)))
    rounds = list(zip(marks, marks[1:]))
    return [100.0 * (b[0] - a[0]) for a, b in rounds], [float(b[1] - a[1]) for a, b in rounds]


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
            spent = costs(work, pid)
        yield Figure(
            f"Stacks' CPU time, % of a busy {name} server's", *ratio(*spent), "", at_most=1
        )
    with loaded_redis(work, "-P", "32") as (pid, _):
        spent = costs(work, pid)
    yield Figure("The same for Redis, without frame pointers", *ratio(*spent), "", at_most=0.3)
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
