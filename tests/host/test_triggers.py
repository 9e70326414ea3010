"""What fires a snapshot, and what does not."""

import json
import os
import re
import shutil
import signal

import pytest

from support import AS_NOBODY, ROOT, Snapshot, children, functions, wait_for

pytestmark = pytest.mark.alone


def listed(lookback):
    return json.loads(lookback("list", "--json").stdout)["snapshots"]


def first_snapshot(lookback):
    return Snapshot(lookback.work / listed(lookback)[0]["path"], lookback.build)


@pytest.mark.parametrize(
    "rules, reason",
    [
        ("span:request=50ms", r"span request took [\d.]+ ms"),
        (" SPAN : request = 0.05 s", r"span request took"),
        ("span=50ms", r"span request took"),
        ("span=50ms span:request=1h", None),
        ("span:other=50ms", None),
        ("runq=200ms", r"runq of \w+ \(\d+\) took"),
        ("runq:victim=200ms", r"runq of \w+ \(\d+\) took"),
        ("runq=200ms runq:victim=1h", None),
        ("runq:somebody=200ms", None),
    ],
)
def test_a_rule_fires_for_its_kind_and_name_and_the_list_says_so(lookback, rules, reason):
    options = [f"--slow={rule}" for rule in ([rules] if rules[0] == " " else rules.split())]
    lookback("run", *options, "--", "planted", "hog")
    first = listed(lookback)[0]
    assert first["trigger"] == ("slow" if reason else "exit")
    assert (
        re.match(reason or "command", first["reason"])
        and first["reason"] in lookback("list").stdout
    )


def test_explain_applies_a_rule_whose_name_the_kernel_cuts(lookback):
    name = "a-name-of-more-than-15-bytes"
    shutil.copy(ROOT / "build/release/tests/alpha", lookback.work / name)
    turn = (
        f"./{name} 400 & until grep -q a-name /proc/$!/comm; do :; done; chrt -f 5 bravo 300; wait"
    )
    # The second turn falls in the cooldown, so only the rule can make it a stall.
    options = ["--slow", "runq=1h", "--slow", f"runq:{name}=100ms", "--cooldown", "1h"]
    last = lookback.record("taskset", "-c", "1", "sh", "-c", f"{turn}; {turn}", options=options)
    stalls = [stall for stall in last.stalls() if stall["kind"] == "runq"]
    assert {stall["comm"] for stall in stalls} == {name[:15]}
    assert len({stall["pid"] for stall in stalls}) == 2


def test_a_stall_outside_the_scope_fires_nothing(lookback):
    daemon = lookback.daemon(
        "--slow", "runq=100ms", "--on", "crash", scope=["--pid", lookback.on_cue()[0].pid]
    )
    lookback.execute("planted", "hog")
    lookback.execute("planted", "crash", "fault", status=-signal.SIGSEGV)
    assert daemon.status()["triggers"] == {"fired": 0, "suppressed": 0}


def test_a_wait_for_a_cpu_that_does_not_end_fires(lookback):
    # The rule names the hog's child, since whatever else was on that CPU waits too.
    daemon = lookback.daemon("--slow", "runq:sh=500ms")
    # The kernel gives other tasks a turn within a second, unless they are real-time too.
    hog = "chrt -f 5 alpha 1 & while :; do :; done"
    script = f"chrt -f 20 timeout 3 taskset -c 1 chrt -f 10 sh -c '{hog}'"
    lookback.shell(f"taskset -c 0 {script} || true")
    stall = next(s for s in daemon.next_snapshot().stalls() if s["triggered"])
    assert (stall["kind"], stall["open"], stall["cause"]["kind"]) == ("runq", True, "preempted")
    assert stall["cause"]["comm"] == "sh" and stall["cause"]["cpu"] == 1


def test_an_uninterruptible_wait_that_does_not_end_fires(lookback):
    daemon = lookback.daemon("--slow", "blocked:workload=100ms")
    lookback.start("workload", "vfork-forever")
    snapshot = daemon.next_snapshot()
    assert re.fullmatch(r"blocked of workload \(\d+\) has taken .* so far", snapshot.info["reason"])
    (stall,) = [stall for stall in snapshot.stalls() if stall["triggered"]]
    assert stall["open"] and {"kernel_clone", "clone"} <= set(functions(stall["cause"]))


def test_spans_that_do_not_end_fire_once_also_after_the_watchers_were_killed(lookback):
    daemon = lookback.daemon(
        "--slow", "span:inner=1s", "--slow", "span:flight=2s", "--cooldown", "0"
    )
    for name in "lookback-watch", "lookback-stacks":
        (worker,) = wait_for(lambda: children(daemon.pid, name))
        os.kill(worker, signal.SIGKILL)
        wait_for(lambda: worker not in children(daemon.pid, name))
    wait_for(lambda: children(daemon.pid, "lookback-watch"))
    lookback.traced(daemon.runtime, "spans")
    assert daemon.next_snapshot().info["reason"].startswith("span inner has taken")
    assert daemon.next_snapshot().info["reason"].startswith("span flight has taken")
    assert daemon.status()["triggers"] == {"fired": 2, "suppressed": 0}


@pytest.mark.slow
def test_a_deadlock_that_falls_due_in_a_cooldown_is_saved_only_once(lookback):
    command = "timeout 7 planted late-deadlock".split()
    lookback("run", "--slow", "span=50ms", "--cooldown", "4s", "--", *command, status=124)
    assert [entry["reason"].split()[2] for entry in listed(lookback)] == ["took", "has", "with"]


def test_after_keeps_recording_and_the_end_of_a_run_cuts_it_short(lookback):
    script = "planted busy; workload named afterwards; sleep 1.5"
    for after, least_ns in ("1s", 1e9), ("1h", 1.5e9):
        shutil.rmtree(lookback.work / "lookback.out", ignore_errors=True)
        lookback("run", "--slow", "span=50ms", "--after", after, "--", "sh", "-c", script)
        snapshot = first_snapshot(lookback)
        stall = snapshot.stalls()[0]
        assert (
            stall["triggered"]
            and snapshot.info["end_ns"] - stall["start_ns"] - stall["duration_ns"] >= least_ns
        )
        assert "afterwards" in {event["comm"] for event in snapshot.switches()}


def copy_of(lookback, name):
    """Where other users can run it."""
    return shutil.copy(ROOT / "build/release/tests" / name, lookback.work)


@pytest.mark.parametrize("timed", [False, True], ids=["library", "probe"])
def test_of_a_storm_of_slow_spans_the_first_is_saved_and_all_are_counted(lookback, timed):
    program = "planted"
    options = (
        ["--span", f"nap=nap@{program}", "--slow", "span:nap=1us"]
        if timed
        else ["--slow", "span=1us"]
    )
    lookback("run", *options, "--cooldown", "1h", "--", program, "storm", 20000)
    triggered, *_, last = (
        Snapshot(lookback.work / entry["path"], lookback.build) for entry in listed(lookback)
    )
    name = "app:nap" if timed else "app:request"
    (stall,) = [stall for stall in triggered.stalls() if stall["triggered"]]
    # nap is called through a pointer and jumps away, so its end shows once its caller is known.
    missed = last.profile("span")["missed"]
    assert timed or not missed
    assert stall["start_ns"] == triggered.events("-e", name)[2 * missed]["time_ns"]
    assert last.info["triggers_suppressed"] == 19999 - missed


def test_one_users_crashes_hide_no_others(lookback):
    program = copy_of(lookback, "workload")
    daemon = lookback.daemon("--on", "crash", "--cooldown", "1h")
    for prefix in AS_NOBODY, AS_NOBODY, []:
        lookback.execute(
            *prefix, "sh", "-c", f"ulimit -c 0; exec {program} abort", status=-signal.SIGABRT
        )
    names = sorted(daemon.next_snapshot().path.name for _ in range(2))
    assert names[0].endswith("-uid65534.lbk") and names[1].endswith("Z.lbk")
    assert daemon.status()["triggers"] == {"fired": 2, "suppressed": 1}


@pytest.mark.parametrize(
    "how, number, function",
    [
        ("fault", signal.SIGSEGV, "guilty_fault"),
        ("abort", signal.SIGABRT, "abort"),
        ("handled", 0, None),
    ],
)
def test_a_crash_fires_and_is_explained_with_its_stack(lookback, how, number, function):
    script = f"ulimit -c 0; exec planted crash {how}"
    done = lookback(
        "run", "--on", "crash", "--", "sh", "-c", script, status=number and 128 + number
    )
    snapshot = first_snapshot(lookback)
    crashes = snapshot.read("explain")[0]["crashes"]
    assert (snapshot.info["trigger"], len(crashes)) == (("crash", 1) if number else ("exit", 0))
    for crash in crashes:
        assert (crash["signal"], crash["comm"]) == (number, "victim")
        assert {function, "main"} <= set(functions(crash)) and crash["verdict"] in done.stderr
        assert snapshot.events("-e", "task:crash")[0]["fields"] == {"signal": number}


@pytest.mark.parametrize("depth", [10, 70])
def test_a_timed_function_has_a_span_for_each_call_recursion_and_longjmp_included(lookback, depth):
    snapshot = lookback.record(
        "workload", "calls", depth, options=["--span", "call=descend@workload"]
    )
    events = snapshot.events("-e", "app:call")
    # Down and back; down and out by longjmp; and down and back once more.
    begins = [event["time_ns"] for event in events if event["phase"] == "begin"]
    first, left, last = (begins[at : at + depth] for at in range(0, 3 * depth, depth))
    ends = [(event["time_ns"], event["fields"]) for event in events if event["phase"] == "end"]
    timed = [(time, fields["duration_ns"]) for time, fields in ends if "duration_ns" in fields]
    assert [time - ns for time, ns in timed] == first[::-1] + last[::-1]
    assert min(ns for _, ns in timed) >= 10**6
    assert sorted(fields["begin_ns"] for _, fields in ends if "abandoned" in fields) == left
    assert {(event["comm"], event["kind"], event["pid"] == event["tid"]) for event in events} == {
        ("workload", "span", True)
    }
    profile = snapshot.profile("span")
    assert [(row["key"], row["count"]) for row in profile["rows"]] == [("call", 2 * depth)]
    assert profile["missed"] == 0


def test_a_timed_function_that_never_returns_fires(lookback):
    program = "planted"
    daemon = lookback.daemon("--span", f"lock=take_second@{program}", "--slow", "span=20ms")
    lookback.start("env", "LOOKBACK=off", program, "deadlock")
    stall = next(s for s in daemon.next_snapshot().stalls() if s["triggered"])
    assert (stall["name"], stall["open"], stall["cause"]["kind"]) == ("lock", True, "deadlock")


@pytest.mark.parametrize(
    "span, cause",
    [
        ("x=descent@workload", "did you mean descend"),
        ("x=no_such_thing_at_all@workload", "has no function"),
        ("x=main@./missing", "No such file"),
        ("x=main@/etc/passwd", "not an ELF"),
        ("x=memcpy@/lib/x86_64-linux-gnu/libc.so.6", "only chooses a function"),
    ],
)
def test_a_function_that_cannot_be_timed_is_refused_before_anything_runs(lookback, span, cause):
    assert cause in lookback("run", "--span", span, "--", "touch", "ran", status=125).stderr
    assert not list(lookback.work.iterdir())
