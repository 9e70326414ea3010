"""Judges the verdicts on the seeded stalls of tests/workloads/generated.c."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from support import Build, Snapshot, wait_for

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
    program = Build("release").tests / "generated"
    truth = json.loads(subprocess.check_output([program, str(seed)], env=environment, timeout=60))
    path = wait_for(lambda: max(set(folder.glob("*.lbk")) - seen, default=None), "its snapshot")
    (stall,) = [stall for stall in Snapshot(path).stalls() if stall["triggered"]]
    assert stall["pid"] == truth["pid"]
    return Answer(seed, truth, stall)
