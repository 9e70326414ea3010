"""How fast `explain` is, and how often it is right."""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path
from statistics import median
from typing import Callable, Iterator

from figures import Figure, interleave, ratio, rounds
from generated import OPTIONS, answer
from guest import Guest
from guest_module import prepare_for_stalls
from planted import ANYWHERE, IN_GUESTS, Planted, judge
from reading import memory_for
from tracers import (
    LOOKBACK,
    WORKLOAD,
    ask,
    check_holds,
    count_perf_events,
    events_per_round_trip,
    lookback,
    perf,
    pingpong,
    timed,
)

RUNS = 20
SEEDS = 500


def explain(work: Path) -> Iterator[Figure]:
    """the speed of explain"""
    per_round_trip = events_per_round_trip(work)
    events, data = 3_000_000, work / "timehist.data"
    with lookback(work, *memory_for(events)) as recorder, perf(data, "-m", "256M"):
        pingpong(int(events / per_round_trip))
        environment = dict(os.environ, LOOKBACK_RUNTIME_DIR=str(recorder.runtime))
        subprocess.run([WORKLOAD.with_name("planted"), "mutex"], env=environment, check=True)
        path = recorder.snapshot()
    check_holds(ask("info", path)["events"], events, path)
    check_holds(count_perf_events(data), events, data)
    if not any(stall["cause"]["comm"] == "culprit" for stall in ask("explain", path)["stalls"]):
        raise RuntimeError("the planted stall was not explained")
    with subprocess.Popen([LOOKBACK, "print", path], stdout=subprocess.PIPE, text=True) as lines:
        player = next(
            line.split()[3].split("/")[1] for line in lines.stdout or [] if " ping " in line[:30]
        )
        lines.kill()
    runs = interleave(
        rounds(7, 1),
        {
            "stalls": lambda: timed(LOOKBACK, "explain", path),
            "whole": lambda: timed(LOOKBACK, "explain", "--tid", player, path),
            "perf": lambda: timed("perf", "sched", "timehist", "-i", data),
        },
    )
    seconds = {name: [run[0] for run in results] for name, results in runs.items()}
    for name, title in ("stalls", "explain"), ("whole", "explain --tid over all"):
        yield Figure(
            f"Time of {title}, to timehist's",
            *ratio(seconds[name], seconds["perf"]),
            f"{median(seconds[name]):.2f} s against {median(seconds['perf']):.2f}, "
            f"in {runs[name][0][1]:.0f} MB",
            at_most=0.25,
        )
    yield Figure(
        "MB for explain --tid over 3 million events", runs["whole"][0][1], None, "", at_most=64
    )


def repeat(name: str, planted: Planted, record: Callable[[str, str], Path]) -> Iterator[Figure]:
    answers = Counter(
        judge(planted, ask("explain", record(planted.script, f"{name}-{run}")))
        for run in range(RUNS)
    )
    detail = f"{answers['unknown']} unknown, {answers['wrong']} wrong"
    yield Figure(
        f"Right answers of {RUNS}: {name}",
        answers["right"],
        None,
        detail,
        at_least=RUNS if answers["wrong"] else RUNS - 1,
    )


def planted(work: Path) -> Iterator[Figure]:
    """how often each planted stall is explained rightly"""

    def here(script: str, folder: str) -> Path:
        path = f"{LOOKBACK.parent}:{WORKLOAD.parent}:{os.environ['PATH']}"
        subprocess.run(
            ["bash", "-euc", script],
            cwd=work,
            env={"PATH": path, "out": folder},
            capture_output=True,
            check=True,
        )
        return min(work.glob(f"{folder}/*.lbk"))

    def in_guest(script: str, folder: str) -> Path:
        guest.check(f"out=/out/{folder}\n{script}")
        return min(guest.out.glob(f"{folder}/*.lbk"))

    for name, stall in ANYWHERE.items():
        yield from repeat(name, stall, here)
    with Guest("6.1", work / "guest") as guest:
        prepare_for_stalls(guest)
        for name, stall in IN_GUESTS.items():
            yield from repeat(name, stall, in_guest)


def generated(work: Path) -> Iterator[Figure]:
    """how often a seeded chain of waits is explained rightly"""
    with lookback(work, *OPTIONS) as recorder:
        answers = [answer(seed, recorder.runtime, work / "snapshots") for seed in range(SEEDS)]
    for each in answers:
        if each.blames_bystander or not each.is_right:
            print(each, file=sys.stderr)
    right = sum(each.is_right for each in answers)
    yield Figure(f"Right answers of {SEEDS}", right, None, "", at_least=0.97 * SEEDS)
    blaming = sum(each.blames_bystander for each in answers)
    yield Figure("Answers that blame a bystander", blaming, None, "", at_most=0)
