"""Every event has the names of its time."""

import glob
import signal

from support import Snapshot, functions, spins, wait_for


def living_threads():
    return {int(path.rsplit("/", 1)[1]) for path in glob.glob("/proc/[0-9]*/task/*")}


def assert_all_are_named(events, tids):
    """Those threads, and all that were seen to start. A kernel may hide a stranger's fork."""
    tids = tids | {e["fields"]["pid"] for e in events if e["event"] == "sched:sched_wakeup_new"}
    known = [event for event in events if event["tid"] in tids]
    assert known and not [event for event in known if None in (event["comm"], event["pid"])]


def test_threads_keep_their_names_after_the_ring_has_wrapped_ten_times(lookback):
    earlier = living_threads()
    snapshot = lookback.record(
        "workload", "thread-pingpong", 200000, 0, options=["--memory", "512K", "-F", 2000]
    )
    stream = snapshot.stream("sched")
    assert stream["overwritten"] > 10 * stream["events"]
    events = snapshot.events()
    assert_all_are_named(events, earlier)
    pid = int(snapshot.run.stdout.split()[0])
    assert {
        (event["comm"], event["tid"] == pid)
        for event in events
        if event["pid"] == pid and event["time_ns"] >= snapshot.info["complete_from_ns"]
    } == {("ping", True), ("pong", False)}
    assert any(
        frame["function"] == "pong" or frame["function"] == "write"
        for sample in snapshot.samples("pong")
        for frame in sample["stack"]
    )


def test_a_renamed_task_has_each_name_in_its_time(lookback):
    snapshot = lookback.record("workload", "named", "first", "second", "third")
    pid = int(snapshot.info["scope"].split()[1])
    sleeps = [
        event["comm"]
        for event in snapshot.switches("--pid", pid)
        if event["tid"] == pid and event["fields"]["prev_state"] == "S"
    ]
    assert list(dict.fromkeys(sleeps))[-3:] == ["first", "second", "third"]


def test_two_programs_that_take_one_pid_are_two_tasks(lookback):
    tests = lookback.build.tests
    snapshot = lookback.record("workload", "same-pid", 100, tests / "alpha", tests / "bravo")
    pid = int(snapshot.run.stdout)
    for name in "alpha", "bravo":
        samples = snapshot.samples(name)
        assert {sample["pid"] for sample in samples} == {pid}
        assert spins(samples) == {f"spin_{name}"}


def test_tasks_that_ran_before_the_recorder_have_names_and_symbols(lookback):
    process, spin = lookback.on_cue()
    earlier = living_threads()
    daemon = lookback.daemon(scope=["--pid", process.pid])
    spin()
    snapshot = daemon.snapshot()
    assert spins(snapshot.samples("workload")) == {"spin_left"}
    assert_all_are_named(snapshot.events(), earlier)
    assert next(file for file in snapshot.info["files"] if "workload" in file["path"])["build_id"]


def test_control_characters_reach_no_terminal_and_break_no_json(lookback):
    names = [
        "\x1b[2J\x1b]0;x\x07",
        'a"b\\c\nd\re',
        "\udcff\udc9b\u009b\u202e",
        ") S (",
        "caf\u00e9",
    ]
    snapshot = lookback.record("workload", "named", *names)
    assert {event["comm"] for event in snapshot.switches()} >= {
        *names[:2],
        "\ufffd\ufffd\u009b\u202e",
        *names[3:],
    }
    text = lookback("print", snapshot.path).stdout
    assert text.replace("\n", "").isprintable()
    assert text.count(" sched:") == len(snapshot.events("--event", "sched:*"))
    assert "prev_comm=\\x1b[2J\\x1b]0;x\\x07 " in text and "prev_comm=caf\u00e9 " in text


def test_a_name_with_brackets_is_seeded_whole(lookback):
    (lookback.work / "a) b (c").symlink_to(lookback.build.tests / "workload")
    process, spin = lookback.on_cue("./a) b (c", "on-cue", 1)
    daemon = lookback.daemon()
    spin()
    assert {
        event["comm"] for event in daemon.snapshot().switches() if event["tid"] == process.pid
    } == {"a) b (c"}


def child_names(snapshot):
    """The names with which the children of `workload forks` left the CPU for good."""
    return [event for event in snapshot.switches() if event["fields"]["prev_state"] in ("Z", "X")]


def test_a_fork_storm_stays_within_the_state_budget_and_names_nothing_wrongly(lookback):
    process, spin = lookback.on_cue()
    daemon = lookback.daemon("--state-memory", "256K")
    lookback.execute("taskset", "-c", 0, "workload", "forks", 8000)
    spin()
    snapshot, state = daemon.snapshot(), daemon.status()["state"]
    assert state["used_bytes"] <= state["capacity_bytes"] == 256 * 1024 and state["gaps"] == 0
    resolved_from_ns = snapshot.info["state"]["resolved_from_ns"]
    deaths = child_names(snapshot)
    named = [event for event in deaths if (event["comm"] or "").startswith("child-")]
    assert len(deaths) >= 8000 and 200 < len(named) < 4000
    assert all(event["comm"] == f"child-{event['tid']}" for event in named)
    # A task's last switch comes a moment after the exit that dates it.
    assert all(event["comm"] for event in deaths if event["time_ns"] > resolved_from_ns + 10**8)
    assert spins(s for s in snapshot.samples() if s["pid"] == process.pid) == {"spin_left"}
    assert "raise --state-memory" in lookback("info", snapshot.path).stdout


def test_reports_lost_to_overload_are_counted_and_never_give_a_stale_name(lookback):
    daemon = lookback.daemon()
    daemon.process.send_signal(signal.SIGSTOP)
    flooder, spin = lookback.on_cue(
        "taskset", "-c", 0, "sh", "-c", "workload renames 100000; exec workload on-cue 100"
    )
    spin()
    daemon.process.send_signal(signal.SIGCONT)
    wait_for(lambda: daemon.status()["state"]["gaps"])

    def resolves_again():
        spin()
        snapshot = daemon.snapshot()
        return spins(snapshot.samples()) == {"spin_left"} and snapshot

    snapshot = wait_for(resolves_again)
    assert snapshot.info["state"]["lost"] > 50000
    names = [sample["comm"] for sample in snapshot.samples() if sample["pid"] == flooder.pid]
    assert list(dict.fromkeys(names))[-2:] == [None, "workload"]
    assert sum(name == "sh" for name in names) < 3


def test_unwinding_rules_that_name_a_huge_register_cost_the_recorder_little(lookback):
    source = 'int main(void) { __asm__(".cfi_undefined 100000000"); return sleep(60); }'
    lookback.execute("gcc", "-include", "unistd.h", "-xc", "-", "-o", "huge", input=source)
    lookback.env["ASAN_OPTIONS"] += ":allocator_may_return_null=1"
    script = "./huge & echo $!; sleep 0.5; lookback snapshot; kill $!"
    # Through a small process, since a child's peak begins at its parent's.
    timed = ["time", "-o", "peak", "-f", "%M"]
    pid, path = lookback("run", "--", "sh", "-c", script, under=timed).stdout.split()
    assert int((lookback.work / "peak").read_text()) * 1024 < 512 << 20
    (stall,) = Snapshot(lookback.work / path).stalls("--tid", pid)
    assert "main" in functions(stall["cause"])
