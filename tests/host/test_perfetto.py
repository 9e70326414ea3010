"""What Perfetto makes of threads' states, wakers and stalls. --thorough asks Perfetto itself."""

import json
import sqlite3

import pytest

import perfetto
from made_up_machine import MadeUpMachine, ns
from support import Lookback, Snapshot, needs, needs_recording
from trace_processor import ask

by_perfetto = pytest.mark.other_version
STATES = {"Running": "running", "R": "runnable", "R+": "runnable"}
# The first counts the states that are not known.
EXPECTED_ERRORS = {"task_state_invalid", "ftrace_cpu_has_data_loss"}


def exported(driver, source, *options, name="out.pftrace"):
    driver("export", "-o", name, *options, source)
    return driver.work / name


@pytest.fixture(scope="module")
def driver(build, tmp_path_factory):
    needs_recording()
    with Lookback(build, tmp_path_factory.mktemp("perfetto")) as driver:
        yield driver


@pytest.fixture(scope="module")
def stall(driver):
    options = ["--slow", "span:request=50ms", "--after", "1h"]
    return driver.record("sh", "-c", "sleep 0.05; planted mutex", options=options)


@pytest.fixture(scope="module")
def wrapped(driver):
    """Two snapshots, before each of which one CPU's ring has wrapped."""
    daemon = driver.daemon("--memory", "512K", scope=("--pid", driver.start("sleep", 600).pid))
    for _ in range(2):
        driver.shell("taskset -c 0 traced rally 60000; sleep 0.05")
        daemon.snapshot()
    daemon.stop()
    times = []
    for path in sorted(daemon.dir.glob("*.lbk")):
        info = Snapshot(path, driver.build).info
        sched = next(each for each in info["streams"] if each["name"] == "sched")
        assert sched["overwritten"]
        times.append((sched["complete_from_ns"], info["end_ns"]))
    assert times[0][1] < times[1][0]
    return daemon.dir, times


def test_no_switch_lies_where_some_cpu_lacks_its_own(driver, wrapped):
    needs("protoc")
    folder, times = wrapped
    bundles = [p.ftrace for p in perfetto.decode(exported(driver, folder)) if p.ftrace]
    switches = [e for bundle in bundles for e in bundle["event"] if e.switch]
    assert all(any(start - 1 <= e.time <= end for start, end in times) for e in switches)
    ended = [e for e in switches if e.switch.prev_state == perfetto.STATE_UNKNOWN]
    assert times[0][1] in {e.time for e in ended}


def test_a_stall_has_its_verdict_its_chain_and_its_waits_stack(driver, stall):
    needs("protoc")
    marks = [p.mark for p in perfetto.decode(exported(driver, stall.path)) if p.mark]
    notes = [(mark, {note.name: note.text for note in mark["note"]}) for mark in marks]
    (found,) = json.loads(driver("explain", "--json", stall.path).stdout)["stalls"]
    linked = [said for mark, said in notes if mark.flow == int(found["id"], 16)]
    assert linked[0]["verdict"] == found["verdict"] and len(linked) == 1 + len(found["chain"])
    stacks = [said["stack"] for mark, said in notes if mark.name == "sleep" and said]
    assert any("\nguilty_sleep (planted.h:" in stack for stack in stacks)


@pytest.fixture(scope="module")
def unwoken(driver):
    """Two threads sleep and run again. The first was woken just before, and the second never."""
    machine = MadeUpMachine(1000)
    for tid in 1, 2, 3:
        machine.thread(tid, f"thread-{tid}")
    machine.run(3, 2, 0, 1000)
    machine.wake(1, 95, 2, by=3)
    for start in 0, 500:
        machine.run(1, 0, start, start + 100)
        machine.run(2, 1, start, start + 100)
    return exported(driver, machine.write(driver.work / "unwoken.lbk"), name="unwoken.pftrace")


def test_a_wait_without_a_wake_up_is_corrected_at_its_start(unwoken):
    needs("protoc")
    events = [e for p in perfetto.decode(unwoken) if p.ftrace for e in p.ftrace["event"]]
    last = {e.switch.prev_pid: e.switch.prev_state for e in events if e.time == ns(100)}
    assert (last[1], last[2]) == (0, perfetto.STATE_UNKNOWN)


@by_perfetto
def test_perfetto_shows_no_wait_without_a_wake_up(unwoken):
    query = "SELECT tid, state FROM thread_state JOIN thread USING (utid) WHERE dur = 400000"
    assert sorted(ask(unwoken, f"{query} AND tid IN (1, 2)")) == [(1, "R"), (2, None)]


@by_perfetto
def test_perfetto_shows_no_state_that_is_not_known(driver, wrapped):
    folder, times = wrapped
    trace = exported(driver, folder)
    states = ask(trace, "SELECT ts, dur FROM thread_state WHERE state NOT IN ('X', 'Z')")
    assert len(states) > 1000
    for start, length in states:
        end = times[-1][1] if length < 0 else start + length
        assert any(first - 1 <= start and end <= last for first, last in times)
    errors = ask(trace, "SELECT name FROM stats WHERE value AND severity != 'info'")
    assert {name for (name,) in errors} <= EXPECTED_ERRORS


@by_perfetto
@pytest.mark.parametrize("is_filtered", [False, True])
def test_perfetto_agrees_on_states_and_wakers(driver, stall, is_filtered):
    (found,) = json.loads(driver("explain", "--json", stall.path).stdout)["stalls"]
    trace = exported(driver, stall.path, *["--pid", found["pid"]] * is_filtered)
    ours = sqlite3.connect(exported(driver, stall.path, name="out.db"))
    (since,) = ours.execute("SELECT end_ns - complete_ns FROM recording").fetchone()
    states = ask(
        trace,
        "SELECT tid, ts + dur / 2, state FROM thread_state JOIN thread USING (utid) "
        f"WHERE ts > {since} AND dur > 1000000 AND state IS NOT NULL",
    )
    compared = set()
    for tid, time, state in states:
        for (own,) in ours.execute(
            "SELECT state FROM thread_states JOIN tasks USING (task) "
            "WHERE tid = ? AND ? BETWEEN start_ns AND start_ns + duration_ns",
            (tid, time),
        ):
            assert STATES.get(state) == (own if own.startswith("runn") else None)
            compared.add((tid, own))
    assert (found["tid"], "sleeping") in compared
    wakeups = ask(
        trace,
        "SELECT ts, woken.tid, waker.tid, irq_context FROM thread_state JOIN thread woken "
        "USING (utid) JOIN thread waker ON waker.utid = waker_utid",
    )
    assert {by_interrupt for *_, by_interrupt in wakeups} == {0, 1}
    assert set(wakeups) <= set(
        ours.execute(
            "SELECT time_ns, woken.tid, ifnull(waker.tid, 0), context != 'task' FROM wakeups JOIN "
            "tasks woken USING (task) LEFT JOIN tasks waker ON waker.task = wakeups.waker"
        )
    )


@by_perfetto
def test_perfetto_follows_a_stalls_chain_and_names_its_process(driver, stall):
    (found,) = json.loads(driver("explain", "--json", stall.path).stdout)["stalls"]
    holder = found["chain"][-1]
    steps = ask(
        exported(driver, stall.path),
        "SELECT extract_arg(slice.arg_set_id, 'debug.step') FROM flow "
        "JOIN slice ON slice.id = slice_in",
    )
    assert steps == [(step,) for step in range(len(found["chain"]))]
    time = f"{(found['start_ns'] + 10**6) / 1e9:.9f}"
    assert holder["tid"] != holder["pid"]
    trace = exported(driver, stall.path, "--pid", holder["tid"], "--from", time)
    assert ask(trace, f"SELECT name FROM process WHERE pid = {holder['pid']}") == [("victim",)]
