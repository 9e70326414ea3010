"""A short run of each fuzz target, with a fixed seed."""

import os
import subprocess
import tempfile

import pytest

from fuzz import seeds
from support import PATIENCE, Build, cannot_run

RUNS = {"snapshot": 400, "dump": 200, "cache": 400, "runtime": 200}
RUNS_OTHERWISE = 1000


@pytest.fixture
def fuzzer(request, work):
    program = Build("sanitized").tests / "fuzz" / "fuzzer"
    if "sanitized" not in request.config.getoption("builds"):
        pytest.skip("it is part of the sanitized build")
    if not program.exists():
        cannot_run(f"{program} is not built; scripts/test builds it")

    def run(target, *arguments):
        done = subprocess.run(
            [program, f"--target={target}", f"-artifact_prefix={work}/", *arguments],
            env=dict(os.environ, TMPDIR=scratch),
            capture_output=True,
            text=True,
            errors="replace",
            timeout=PATIENCE,
        )
        assert done.returncode == 0, done.stderr[-6000:]
        return done.stderr

    # On a disk, the thousands of small files take ten times as long.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        yield run


@pytest.mark.parametrize("target", seeds.TARGETS)
def test_a_seeded_run_finds_nothing(fuzzer, work, target):
    seeds.write(target, work / "seeds")
    runs = RUNS.get(target, RUNS_OTHERWISE)
    # Comparisons would bring in addresses and times, which differ from run to run.
    steady = ["-seed=1", "-use_cmp=0", "-use_memmem=0", "-reload=0", "-keep_seed=1"]
    said = fuzzer(target, *steady, f"-runs={runs}", f"-dict={seeds.HERE}/words", work / "seeds")
    assert f"Done {runs} runs" in said
