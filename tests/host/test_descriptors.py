"""A shortage of file descriptors is reported as that, whatever runs into it."""

import json

import pytest

from support import COUNTED, Build

SHORTAGE = "Too many open files; raise lookback's limit of {} descriptors"


def limited(count):
    return "prlimit", f"--nofile={count}"


def sweep(attempt, step):
    """Raises the limit until `attempt` has nothing to complain of. Returns its complaints."""
    seen = []
    for count in range(4, 4096, step):
        complaints = attempt(count)
        assert all(SHORTAGE.format(count) in line for line in complaints), (count, complaints)
        if not complaints:
            return seen
        seen += complaints
    pytest.fail("no limit was enough")


@pytest.mark.slow
@pytest.mark.parametrize(
    "options, step",
    [
        ([], 61),
        pytest.param([], 7, marks=pytest.mark.lengthy),
        pytest.param(
            [*COUNTED, "-e", "syscalls:sys_enter_dup/stream/"], 7, marks=pytest.mark.lengthy
        ),
    ],
)
def test_run(lookback, options, step):
    def attempt(count):
        done = lookback("run", *options, "--", "true", under=limited(count), status=None)
        lines = done.stderr.splitlines()
        # What succeeds may also give verdicts on stalls.
        return lines if done.returncode else [line for line in lines if "warning:" in line]

    assert sweep(attempt, step)


@pytest.mark.lengthy
def test_doctor(lookback):
    def troubles(*under):
        done = lookback("doctor", "--json", under=under, status=None)
        checks = json.loads(done.stdout)["checks"] if done.stdout else []
        found = {check["detail"] for check in checks if check["status"] != "ok"}
        return found if checks else {done.stderr}

    usual = troubles()
    assert sweep(lambda count: troubles(*limited(count)) - usual, 9)


def test_commands_that_only_read(lookback):
    daemon = lookback.daemon()
    snapshot = daemon.snapshot().path
    lookback("probe", "cache", Build("release").tests / "calls")
    daemon.process.kill()
    daemon.process.wait()
    for words in (
        ["export", "-o", "page.html", snapshot],
        ["recover", daemon.runtime],
        ["probe", "query", "main"],
        ["stop", "--runtime-dir", daemon.runtime],
    ):

        def attempt(count):
            done = lookback(*words, under=limited(count), status=None)
            return done.stderr.splitlines() if done.returncode else []

        assert sweep(attempt, 1)


def test_a_low_soft_limit_is_no_obstacle(lookback):
    snapshot = lookback.record("true", under=limited("8:"))
    assert "warning" not in snapshot.run.stderr
    lookback("export", "-o", "page.html", snapshot.path, under=limited("5:"))
