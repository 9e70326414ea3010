"""Judges the verdicts on the seeded stalls of tests/workloads/generated.c."""

import json
import os
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BUILD = Path(__file__).resolve().parents[2] / "build/release"
PATIENCE_SECONDS = 120
OPTIONS = ["--slow", "span:request=50ms", "--cooldown", "0", "--keep", "4"]


@dataclass
class Answer:
    seed: int
    truth: Any
    stall: Any

    @property
    def is_right(self) -> bool:
        cause, truth = self.stall["cause"], self.truth
        wanted = truth["kind"], "culprit", truth["function"]
        return (cause["kind"], cause["comm"], cause["function"]) == wanted

    @property
    def blames_bystander(self) -> bool:
        return any(
            each["comm"] == "bystander" for each in [*self.stall["chain"], self.stall["cause"]]
        )

    def __str__(self) -> str:
        return f"seed {self.seed}, {self.truth}: {self.stall['verdict']}"


def answer(seed: int, runtime: Path, folder: Path) -> Answer:
    """Takes a daemon with OPTIONS, whose runtime folder and snapshots those are."""
    seen = set(folder.glob("*.lbk"))
    environment = dict(os.environ, LOOKBACK_RUNTIME_DIR=str(runtime))
    program = [str(BUILD / "tests/generated"), str(seed)]
    truth = json.loads(subprocess.check_output(program, env=environment, timeout=PATIENCE_SECONDS))
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (new := set(folder.glob("*.lbk")) - seen):
        assert time.monotonic() < deadline, f"seed {seed} took no snapshot"
        time.sleep(0.005)
    explained = subprocess.check_output([BUILD / "src/cli/lookback", "explain", "--json", max(new)])
    (stall,) = [stall for stall in json.loads(explained)["stalls"] if stall["triggered"]]
    assert stall["pid"] == truth["pid"]
    return Answer(seed, truth, stall)
