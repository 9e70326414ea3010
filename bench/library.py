"""What an application's event costs."""

import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from statistics import median
from typing import Callable, Iterator

from figures import Figure, interleave, ratio
from tracers import BUILD, ask, lookback

ROOT = BUILD.parent.parent
LIBRARY = BUILD / "src" / "lib"

# For each CPU in order: its number, its time alone, and its time beside the other.
Times = list[list[float]]


def build_emit(work: Path, *flags: str) -> None:
    subprocess.run(
        [
            "gcc",
            "-O2",
            "-D_GNU_SOURCE",
            "-Wall",
            "-Werror",
            *(f"-I{ROOT / name}" for name in ("include", "bench", "tests/workloads")),
            str(ROOT / "bench" / "emit.c"),
            f"-L{LIBRARY}",
            f"-Wl,-rpath,{LIBRARY}",
            "-llookback",
            *flags,
            "-o",
            str(work / "emit"),
        ],
        check=True,
    )


def emit(work: Path, what: str, threads: int = 1, mode: str = "on", *more: str) -> Times:
    runtime = os.readlink(work / "in-memory")
    environment = dict(os.environ, LOOKBACK=mode, LOOKBACK_RUNTIME_DIR=runtime)
    lines = subprocess.check_output(
        [work / "emit", what, str(threads), *more], env=environment
    ).splitlines()
    return sorted(list(map(float, line.split())) for line in lines)


def time_recorded(work: Path, contenders: dict[str, Callable[[], Times]]) -> dict[str, list[Times]]:
    """Runs calls of emit() in turn, under a recorder whose rings are in memory, as in /run."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as runtime:
        (work / "in-memory").symlink_to(runtime)
        with lookback(work, "--runtime-dir", runtime) as recorder:
            runs = interleave(41, contenders)
            info = ask("info", recorder.snapshot())
    (stream,) = (each for each in info["streams"] if each["name"] == "app")
    if stream["lost"] or not info["event_counts"]["app:event"]:
        raise RuntimeError("the events were not recorded")
    return runs


def against(ours: list[float], theirs: list[float]) -> str:
    return f"{median(ours):.1f} ns against {median(theirs):.1f}"


def library(work: Path) -> Iterator[Figure]:
    """an application's event"""
    build_emit(work)
    runs = time_recorded(
        work,
        {
            "one": partial(emit, work, "lookback"),
            "two": partial(emit, work, "lookback", 2),
            "apart": partial(emit, work, "lookback", 2, "on", "apart"),
            "off": partial(emit, work, "lookback", 1, "off"),
            "clock": partial(emit, work, "clock"),
        },
    )
    ns = {name: [run[0][1] for run in results] for name, results in runs.items()}
    yield Figure(
        "Time of an event, to a bare clock read's",
        *ratio(ns["one"], ns["clock"]),
        against(ns["one"], ns["clock"]),
        at_most=1.5,
    )
    for cpu in 0, 1:
        ns["alone"], ns["beside"] = ([run[cpu][column] for run in runs["two"]] for column in (1, 2))
        yield Figure(
            f"Two threads at once, to one alone, on CPU {cpu}",
            *ratio(ns["beside"], ns["alone"]),
            against(ns["beside"], ns["alone"]),
            at_most=1.1,
        )
    ns["threads"], ns["processes"] = (
        [run[0][2] + run[1][2] for run in runs[name]] for name in ("two", "apart")
    )
    yield Figure(
        "Two threads at once, to two processes",
        *ratio(ns["threads"], ns["processes"]),
        "what sharing a ring costs, without the machine's share",
    )
    yield Figure(
        "Switched off, ns",
        *ratio(ns["off"], [1.0] * len(ns["off"])),
        "with the loop around it",
        at_most=1,
    )
