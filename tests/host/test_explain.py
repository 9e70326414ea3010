"""`explain`, on stalls whose cause is known by construction, and on real software."""

import json
import os
import re
import shutil
import time

import pytest

import lbk
from planted import ANYWHERE, SLOW
from support import ROOT, Snapshot, check_planted, functions, needs, wait_for

pytestmark = pytest.mark.alone


def record(lookback, *command, options=SLOW):
    """The snapshots of one run: those that were triggered, and the last."""
    done = lookback("run", *options.split(), "--", *command, status=None)
    found = [
        Snapshot(path, lookback.build) for path in sorted(lookback.work.glob("lookback.out/*.lbk"))
    ]
    found[0].run = done
    return found


@pytest.mark.parametrize("name", ANYWHERE)
def test_a_planted_stall_is_explained(lookback, name):
    def run(script, folder):
        lookback.shell(f"out={folder}\n{script}")
        return Snapshot(min(lookback.work.glob(f"{folder}/*.lbk")), lookback.build)

    snapshot = check_planted(ANYWHERE[name], run)
    stall = snapshot.stalls()[0]
    assert sum(stall["time"].values()) == stall["duration_ns"]
    assert (
        f"{stall['verdict']}\nNext: {stall['advice']}" in lookback("explain", snapshot.path).stdout
    )
    assert ("--all" in stall["verdict"]) == (name == "hog-outside")
    assert len(re.findall(r"\. |\.$", stall["verdict"])) == 2


def test_run_ends_with_each_verdict_once(lookback):
    triggered, _ = record(lookback, "planted", "mutex")
    said = triggered.run.stderr.splitlines()
    stall = triggered.stalls()[0]
    assert said[2:-1] == [f"lookback: {stall['verdict']}", f"lookback: next: {stall['advice']}"]
    assert said[-1].endswith(f"lookback explain {triggered.path}") and not triggered.run.stdout


def test_a_quiet_run_triggers_nothing_and_idling_is_no_stall(lookback):
    rules = " ".join(f"--slow {kind}=200ms" for kind in "span runq blocked lock reclaim".split())
    (last,) = record(lookback, "planted", "quiet", options=rules + " --on crash")
    assert last.info["trigger"] == "exit" and last.run.stderr.count("\n") == 1
    assert not last.stalls() and "No stall" in lookback("explain", last.path).stdout


def test_many_short_timers_blame_no_bystander(lookback):
    cause = record(lookback, "planted", "timer", "short")[0].stalls()[0]["cause"]
    assert (cause["kind"], cause["comm"]) == ("sleep", "victim")


def test_a_mutex_that_changes_hands_is_followed_through_both_holders(lookback):
    stall = record(lookback, "misleading", "handover")[0].stalls()[0]
    others = {(cause["kind"], cause["comm"]) for cause in stall["other_causes"]}
    assert (stall["cause"]["kind"], stall["cause"]["comm"]) == ("sleep", "culprit")
    assert ("sleep", "early") in others
    assert not others & {("lock", "victim"), ("running", "early")}


def test_many_small_shares_of_one_kind_outweigh_a_larger_one(lookback):
    stall = record(lookback, "misleading", "workers")[0].stalls()[0]
    cause = stall["cause"]
    assert (cause["kind"], cause["comm"], cause["function"]) == (
        "running",
        "culprit",
        "guilty_loop",
    )
    assert 4 * cause["duration_ns"] < cause["alike_ns"] and "that of 7 others" in stall["verdict"]
    assert stall["other_causes"][0]["kind"] == "sleep"


def test_many_short_page_faults_are_named_with_their_function(lookback):
    """The file lies beside the build, since the test's own folder may be in memory."""
    path = ROOT / f"build/cold-{os.getpid()}"
    stall = record(lookback, "env", "STALL_MS=900", "misleading", "cold", path)[0].stalls()[0]
    cause = stall["cause"]
    assert (cause["comm"], cause["function"]) == ("victim", "guilty_scan"), stall["verdict"]
    if cause["kind"] != "running":  # as it is on a disk that is about as quick as memory
        assert (cause["kind"], cause["detail"]) == ("io", "page faults on a mapped file")
        assert (
            cause["mapped_file"] == f"{path} (deleted)" and cause["mapped_file"] in stall["verdict"]
        )


def test_a_span_does_not_outlive_an_exec(lookback):
    (last,) = record(lookback, "misleading", "exec")
    assert not [stall for stall in last.stalls() if stall["kind"] == "span"]


def test_a_mistyped_span_is_pointed_out(lookback):
    (last,) = record(lookback, "planted", "storm", 1, options="--slow span:requets=1s")
    assert "did you mean request?" in last.run.stderr


@pytest.mark.parametrize(
    "scenario, kind, name, cause",
    [
        ("hog", "runq", None, "preempted"),
        ("mutex", "lock", "a pthread mutex", "sleep"),
        ("file-lock lock", "lock", "a file lock", "sleep"),
    ],
)
def test_without_a_trigger_or_spans_the_worst_stall_is_found(lookback, scenario, kind, name, cause):
    command = ["env", "LOOKBACK=off", "STALL_MS=700", "planted", *scenario.split()]
    (last,) = record(lookback, *command, options="")
    stall = next(stall for stall in last.stalls() if stall["comm"] == "victim")
    assert (stall["kind"], stall["name"], stall["triggered"]) == (kind, name, False)
    assert 600e6 < stall["duration_ns"] and not stall["open"]
    assert (stall["cause"]["kind"], stall["cause"]["comm"]) == (cause, "culprit")
    assert stall["cause"]["function"].startswith("guilty_") and stall["verdict"] in last.run.stderr


def test_an_old_deadlock_is_found_without_a_trigger(lookback):
    daemon = lookback.daemon("--memory", "2M")
    lookback.start("env", "LOOKBACK=off", "planted", "deadlock")

    def deadlocks():
        lookback.execute("workload", "pingpong", 50000, 0)
        return [s for s in daemon.snapshot().stalls() if s["cause"]["kind"] == "deadlock"]

    wait_for(deadlocks)
    found = deadlocks()
    assert {stall["comm"] for stall in found} == {"victim", "culprit"}
    assert all(stall["open"] and stall["missing_ns"] for stall in found)


def test_a_mutex_in_a_pid_namespace_leads_to_its_owner(lookback):
    command = "unshare --pid --fork --kill-child timeout 2 planted deadlock".split()
    stall = record(lookback, *command)[0].stalls()[0]
    assert [step["comm"] for step in stall["chain"]] == ["victim", "culprit"]
    assert stall["cause"]["kind"] == "deadlock" and stall["tid"] == stall["pid"]


def test_any_interval_of_any_thread_can_be_explained(lookback):
    triggered = record(lookback, "planted", "chain", "unix")[0]
    span = triggered.stalls()[0]
    middle, start = span["chain"][1]["tid"], span["start_ns"] + 50_000_000
    (stall,) = triggered.stalls("--tid", middle, "--from", start, "--to", start + 100_000_000)
    assert (stall["kind"], stall["duration_ns"]) == ("interval", 100_000_000)
    assert [step["comm"] for step in stall["chain"]] == ["middle", "culprit"]
    assert stall["chain"][0]["waiting_for"] == "a Unix socket"
    assert span["chain"][0]["waiting_for"] == "a pipe"
    assert triggered.stalls("--tid", middle)[0]["cause"]["comm"] == "culprit"
    assert "knows no thread" in lookback("explain", "-t", 4194303, triggered.path, status=1).stderr


def test_nobody_is_blamed_for_lost_history_and_the_advice_would_have_done(lookback):
    script = "planted busy; workload pingpong 100000 1; lookback snapshot"

    def worst(memory):
        shutil.rmtree(lookback.work / "lookback.out", ignore_errors=True)
        # With a rule, the recorder would keep this stall's history apart.
        return record(lookback, "sh", "-c", script, options=f"--memory {memory}")[0].stalls()[0]

    stall = worst("1M")
    assert (stall["cause"]["kind"], stall["cause"]["stack"]) == ("unknown", None)
    assert stall["missing_ns"] == stall["time"]["unknown_ns"] == stall["duration_ns"]
    advice = re.search(r"too short to tell.* --memory (\d+M) would", stall["verdict"])[1]
    assert worst(advice)["cause"]["kind"] == "running"


def test_raw_stack_bytes_stay_out_of_the_snapshot(lookback):
    # The environment lies on the stack, just above the frames of main().
    secret = "SECRET=" + "hunter2-" * 16
    program = ROOT / "build/release/tests/planted"
    (snapshot,) = record(lookback, "env", "-i", secret, program, "busy", options="")
    (stall,) = snapshot.stalls("--tid", snapshot.samples("victim")[0]["tid"])
    assert "main" in functions(stall["cause"])
    assert not any(b"hunter2-" in chunk.raw for chunk in lbk.chunks(snapshot.path))


def test_without_root_a_slow_span_triggers_and_the_verdict_says_what_lacks(lookback):
    command, home = lookback.for_nobody()
    shutil.copy(ROOT / "build/release/tests/traced-static", home)
    done = lookback.execute(
        *command, "run", "--slow", "span:outer=10ms", "--", "./traced-static", "spans", input="\n"
    )
    assert re.search(r"The span outer .* took .* record as root", done.stderr)


def test_cpp_names_are_demangled_and_can_be_timed(lookback):
    needs("g++")
    lookback.execute("g++", "-O2", ROOT / "tests/workloads/slow.cc", "-o", "slow")
    options = "--span lookup=shop::Cart::total@slow --slow span=50ms"
    cause = record(lookback, "./slow", options=options)[0].stalls()[0]["cause"]
    assert (cause["kind"], cause["function"]) == ("sleep", "shop::Cart::total(int) const")


@pytest.mark.parametrize(
    "command, kind, function",
    [
        ("debug sleep 0.3", "sleep", "debugCommand"),
        pytest.param("keys *", "running", "keysCommand", marks=pytest.mark.slow),
    ],
)
def test_debians_redis_is_caught_and_explained(lookback, command, kind, function):
    needs("redis-check-rdb", "redis-cli")
    shutil.copy(shutil.which("redis-check-rdb"), lookback.work / "redis-server")
    daemon = lookback.daemon(
        "--span",
        "command=processCommand@./redis-server",
        "--slow",
        "span:command=50ms",
        "--cooldown",
        "0",
    )
    lookback.start(
        "./redis-server",
        "--port",
        0,
        "--unixsocket",
        "socket",
        "--save",
        "",
        "--enable-debug-command",
        "yes",
    )
    ask = ["redis-cli", "-s", "socket"]
    wait_for(lambda: lookback.execute(*ask, "ping", status=None).stdout == "PONG\n")
    if kind == "running":
        lookback.execute(*ask, "debug", "populate", 1_000_000)
        daemon.next_snapshot()
    asked_ns = time.monotonic_ns()
    lookback.execute(*ask, *command.split())
    while not (found := [s for s in daemon.next_snapshot().stalls() if s["start_ns"] > asked_ns]):
        pass
    stall = found[0]
    assert (stall["name"], stall["comm"], stall["cause"]["kind"]) == (
        "command",
        "redis-server",
        kind,
    )
    assert {function, "processCommand"} <= set(functions(stall["cause"]))


def test_a_damaged_file_blames_nobody(lookback):
    triggered = record(lookback, "planted", "hog")[0]
    chunks = lbk.chunks(triggered.path)
    lbk.forge(lookback.work / "hurt.lbk", [c for c in chunks if (c.stream, c.writer) != (2, 0)])
    stall = json.loads(lookback("explain", "--json", "hurt.lbk").stdout)["stalls"][0]
    assert stall["cause"]["kind"] == "unknown" and "damaged" in stall["verdict"]
    cut = lookback.work / "cut" / triggered.path.name
    cut.parent.mkdir()
    cut.write_bytes(triggered.path.read_bytes()[:-100])
    for path, is_whole in (cut, False), (cut.parent, False), (triggered.path, True):
        found = json.loads(lookback("explain", "--json", path).stdout)
        assert (found["problem"] is None) == is_whole and found["notices"] == []


@pytest.mark.slow
def test_a_recording_cut_at_every_event_invents_nothing(lookback):
    triggered = record(lookback, "env", "STALL_MS=60", "planted", "chain", "unix")[0]
    whole = triggered.stalls()[0]
    start_ns, end_ns = whole["start_ns"], whole["start_ns"] + whole["duration_ns"]
    times = sorted({event["time_ns"] for event in triggered.events()})
    chunks, piece = lbk.chunks(triggered.path), Snapshot(
        lookback.work / "piece.lbk", lookback.build
    )
    involved = {"victim", "middle", "culprit"}
    for cut_ns in (time for time in times if start_ns <= time <= end_ns):
        for first_ns, last_ns in (times[0], cut_ns), (cut_ns, times[-1]):
            lbk.forge(piece.path, lbk.excerpt(chunks, first_ns, last_ns))
            for stall in piece.stalls():
                assert stall["start_ns"] + stall["duration_ns"] <= last_ns
                assert sum(stall["time"].values()) == stall["duration_ns"]
                # Any other kind's event holds its own duration, as the kernel measured it.
                if stall["kind"] == "span":
                    assert first_ns <= stall["start_ns"] and stall["open"] == (last_ns < end_ns)
                    assert {step["comm"] for step in stall["chain"]} <= involved
                    assert (
                        stall["cause"]["kind"] == ("wait" if stall["open"] else "running")
                        or last_ns > end_ns - 5e6
                    )
            if first_ns < last_ns:
                (part,) = piece.stalls("--tid", whole["tid"], "--from", times[0])
                assert part["time"]["unknown_ns"] >= part["missing_ns"] >= first_ns - times[0]
