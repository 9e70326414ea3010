"""The benchmark's guard. No measure is run."""

import os
import subprocess
import sys

import pytest

from support import PATIENCE, ROOT


@pytest.mark.parametrize("command", [["scripts/bench"], [sys.executable, "bench/main.py"]])
def test_the_comparison_with_lttng_is_refused_outside_a_guest(command):
    if os.path.exists("/etc/lookback-guest"):
        pytest.skip("this machine is marked as a guest")
    done = subprocess.run(
        [*command, "cost", "lttng"],
        cwd=ROOT,
        env=dict(os.environ, PYTHONPATH="tests/harness"),
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert (done.returncode, done.stdout) == (1, "")
    assert len(done.stderr.splitlines()) == 1 and "only in a guest" in done.stderr
