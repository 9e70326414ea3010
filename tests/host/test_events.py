"""-e, --filter and --on, on this machine's kernel. Recordings cover the test's own processes."""

import json
import os
import signal
from pathlib import Path

import pytest

import fields
from support import (
    COUNTED,
    MOUNTED,
    ROOT,
    TRACEFS,
    Snapshot,
    functions,
    offsets,
    user_frames,
    wait_for,
)


def instances(lookback):
    return set(lookback.execute(*MOUNTED, "ls", f"{TRACEFS}/instances").stdout.split())


def test_an_event_has_typed_fields_and_covers_the_scope_with_its_descendants(lookback):
    stranger = lookback.start("calls", "storm", 100, 0)
    snapshot = lookback.record("sh", "-c", "calls count 100; true", options=COUNTED)
    events = snapshot.events("-e", "sys_enter_lseek")
    assert stranger.poll() is None and offsets(snapshot) == list(range(100))
    assert events[7]["fields"] | {"__syscall_nr": 8} == dict(
        __syscall_nr=8, fd=9999, offset=7, whence=0
    )
    assert {(event["event"], event["comm"]) for event in events} == {(COUNTED[1], "calls")}
    assert snapshot.stream("ftrace")["events"] == snapshot.info["event_counts"][COUNTED[1]] == 100


def test_fields_agree_with_ftraces_own_text(lookback):
    script = ROOT / "tests/harness/scenarios/fields-beside-ftrace"
    lookback.execute("unshare", "--mount", script, "lookback.out", *fields.SAMPLE)
    events, compared = fields.check_fields(lookback.last_snapshot(), lookback.work / "lookback.out")
    assert len(events) >= 40 and len(compared) >= 120


def test_every_format_of_this_kernel_loads(lookback):
    # libtraceevent leaks two bytes when it gives up on one of these formats.
    lookback.env["ASAN_OPTIONS"] += ":detect_leaks=0"
    said = lookback.execute(*MOUNTED, "sh", "-ec", f"cd {TRACEFS}; {fields.LIST_FORMATS}").stdout
    assert fields.check_definitions(said) > 500


def test_names_stay_text_and_values_get_the_kernels_names(lookback):
    name = 'a"b\x1b[31m\n\udcff'
    os.symlink("/bin/true", lookback.work / name)
    snapshot = lookback.record(f"./{name}", options=["-e", "sched_process_exec,kmem:kmalloc"])
    (event,) = snapshot.events("-e", "sched_process_exec")
    assert event["fields"]["filename"] == './a"b\x1b[31m\n\ufffd'
    assert lookback("print", snapshot.path).stdout.replace("\n", "").isprintable()
    labels = [event["labels"] for event in snapshot.events("-e", "kmalloc")]
    assert any(
        each["call_site"].startswith("load_elf_") and each["gfp_flags"] == "GFP_KERNEL"
        for each in labels
    )


@pytest.mark.parametrize(
    "options, expected",
    [
        ("-e syscalls:sys_enter_lse?k --filter fd==9999&&offset<3", [0, 1, 2]),
        ("-e SysCalls:SYS_ENTER_LSEEK/Overwrite/ --filter fd==9999&&offset>7", [8, 9]),
        ("-e sys_enter_lseek,sys_enter_lseek/snapshot --filter fd==9999", list(range(10))),
        ("-e syscalls:sys_*_lseek -e sys_enter_lseek --filter offset==5", [5]),
    ],
)
def test_a_filter_binds_to_the_events_before_it_and_the_last_naming_decides(
    lookback, options, expected
):
    snapshot = lookback.record("calls", "count", 10, options=options.split())
    assert offsets(snapshot) == expected


def test_built_in_events_are_never_recorded_twice(lookback):
    snapshot = lookback.record("workload", "pingpong", 100, 0, options=["-e", "sched:*"])
    assert snapshot.events("-e", "sched_process_fork")
    assert not any(
        "prev_comm" in event["fields"] and "labels" in event for event in snapshot.events()
    )
    counts = snapshot.info["event_counts"]
    built_in = ["sched:sched_switch", "sched:sched_waking", "sched:sched_wakeup_new"]
    assert snapshot.stream("sched")["events"] == sum(
        counts.get(name, 0) for name in [*built_in, "latency:migration"]
    )


@pytest.mark.parametrize(
    "options, cause",
    [
        (["-e", "kmem:kmaloc"], "did you mean kmem:kmalloc?"),
        (["-e", "kmen:*"], "did you mean kmem:*?"),
        (["-e", "sched:sched_swich"], "did you mean sched:sched_switch"),
        (["-e", "cylces"], "did you mean cycles"),
        (["--on", "panic"], "no event is called 'panic'"),
        (["-e", "kmalloc", "--filter", "node > 1 && size > 9"], "Field not found, at character 1"),
        (["-e", "kmalloc", "--filter", "(node > 1"], "Too many '(', at character 1: <HERE>(node"),
        (["-e", "kmem:*", "--filter", "bytes_req > 9"], "refuses the filter for kmem:"),
        (["-e", "sched_switch", "--filter", "prev_pid == 1"], "always recorded whole"),
        (["-e", "function:vfs_read:traceoff"], "names no functions"),
        (["-e", "kmalloc/period=5/"], "are for sources of samples"),
        (["--on", "app:miss"], "lookback_trigger()"),
        (["--boot"], "lack lookback.boot"),
    ],
)
def test_what_cannot_be_recorded_is_refused_with_the_cause_and_leaves_nothing(
    lookback, options, cause
):
    before = instances(lookback)
    assert cause in lookback("run", *options, "--", "touch", "ran", status=125).stderr
    assert not list(lookback.work.iterdir()) and instances(lookback) <= before


def test_without_root_an_event_is_refused_and_says_why(lookback):
    command, _ = lookback.for_nobody()
    done = lookback.execute(*command, "run", "-e", "kmem:kmalloc", "--", "true", status=125)
    assert "cannot record kmem:kmalloc" in done.stderr and "sudo" in done.stderr


def test_each_event_gets_its_own_stack(lookback):
    options = ["-e", f"{COUNTED[1]}/stack/", *COUNTED[2:], "-e", "timer:*/stack/,sys_exit_lseek"]
    snapshot = lookback.record("calls", "count", 3000, options=options)
    events = snapshot.events("-e", "sys_enter_lseek")
    assert len(events) == 3000 and all(e["stack"][0]["kernel"] for e in events)
    for event in events:
        names = functions(event)
        assert user_frames(event)[0]["function"] == "count_up" and "main" in names
        assert "do_syscall_64" in names and not any("timer" in str(name) for name in names)
    assert not any("stack" in event for event in snapshot.events("-e", "sys_exit_lseek"))


def traced_stream(daemon):
    return next(each for each in daemon.status()["streams"] if each["name"] == "ftrace")


def test_the_daemon_leaves_events_with_the_kernel_until_a_snapshot_which_consumes_nothing(lookback):
    process, count = lookback.on_cue("calls", "cue")
    daemon = lookback.daemon(*COUNTED, scope=("--pid", process.pid))
    drainer = daemon.worker("lookback-drain")
    wait_for(lambda: "poll" in Path(f"/proc/{drainer}/wchan").read_text())
    count(5000)
    reads = Path(f"/proc/{drainer}/io").read_text()
    assert "syscr: 0" in reads and traced_stream(daemon)["events"] == 5000
    assert offsets(daemon.snapshot()) == list(range(5000))
    count(10)
    os.kill(drainer, signal.SIGKILL)
    assert offsets(daemon.snapshot()) == offsets(daemon.snapshot()) == list(range(5010))


def test_kept_and_overwritten_add_up_and_a_snapshot_has_no_hole(lookback):
    process, count = lookback.on_cue("calls", "cue", 1)
    daemon = lookback.daemon(*COUNTED, "--memory", "512K", scope=("--pid", process.pid))
    total = 0
    for burst in 100, 20000, 300, 900, 7001:
        count(burst)
        total += burst
        held = traced_stream(daemon)
        snapshot = daemon.snapshot()
        stream = snapshot.stream("ftrace")
        assert offsets(snapshot) == list(range(stream["overwritten"], total)) != []
        assert held["events"] + held["overwritten"] == total and not stream["lost"]
    # In the folder, the three holes between the snapshots are marked.
    folder = Snapshot(daemon.dir, lookback.build)
    gaps = [event["fields"] for event in folder.events("-e", "lost") if event["cpu"] == 1]
    missing = sum(gap["events"] for gap in gaps if gap["stream"] == "ftrace")
    assert missing == total - len(offsets(folder)) == folder.stream("ftrace")["overwritten"] > 0
    assert {gap["cause"] for gap in gaps} == {"overwritten"}


def test_an_event_triggers_with_its_own_filter_and_is_in_the_snapshot(lookback):
    process, count = lookback.on_cue("calls", "cue")
    options = [*COUNTED, "--on", COUNTED[1], "--filter", "fd == 9999 && offset >= 500"]
    daemon = lookback.daemon(*options, "--cooldown", "1h", scope=("--pid", process.pid))
    count(500)
    assert daemon.status()["triggers"] == dict(fired=0, suppressed=0)
    count(1)
    snapshot = daemon.next_snapshot()
    assert snapshot.info["trigger"] == "event" and offsets(snapshot) == list(range(501))
    assert snapshot.info["reason"] == f"{COUNTED[1]} fired in calls ({process.pid})"
    count(100000)
    wait_for(lambda: daemon.status()["triggers"] == dict(fired=1, suppressed=100000))


def test_an_event_just_before_the_end_still_triggers_and_no_filter_keeps_it_out(lookback):
    options = [
        *COUNTED[:3],
        "fd==9999&&offset==1",
        "--on",
        COUNTED[1],
        "--filter",
        "fd==9999&&offset==4",
    ]
    lookback.record("calls", "count", 5, options=options)
    snapshots = [
        Snapshot(path, lookback.build) for path in lookback.work.glob("lookback.out/*.lbk")
    ]
    assert {each.info["trigger"]: offsets(each) for each in snapshots} == dict(
        event=[1, 4], exit=[1, 4]
    )


def test_samples_take_perfs_names_and_say_their_source(lookback):
    options = ["-e", "cycles", "-e", "page-faults/period=1/"]
    snapshot = lookback.record("alpha", 200, options=options)
    sources = {sample["fields"]["source"] for sample in snapshot.samples()}
    has_counters = not snapshot.info["notices"]
    assert sources == {"page-faults", "cycles" if has_counters else "cpu-clock"}
    assert has_counters or "from cpu-clock, not from cycles" in snapshot.run.stderr
    alone = lookback.record("alpha", 200, options=["-F", 0, "-e", "cpu-clock/freq=500/"])
    assert {sample["fields"]["period"] for sample in alone.samples()} == {2_000_000}


@pytest.fixture
def neighbours(lookback):
    """Other people's instances, one of them busy, with names much like ours."""
    names = [f"lookback-test-{os.getpid()}", f"lookback.{os.getpid()}"]
    lookback.execute(*MOUNTED, "env", "-C", f"{TRACEFS}/instances", "mkdir", *names)
    yield names
    lookback.execute(*MOUNTED, "env", "-C", f"{TRACEFS}/instances", "rmdir", *names)


@pytest.mark.parametrize("cleaner", ["stop", "next start", "its drainer"])
def test_what_a_killed_recorder_leaves_is_removed_and_nobody_elses(lookback, neighbours, cleaner):
    def settings():
        files = "tracing_on trace_clock trace_options buffer_size_kb set_event current_tracer"
        return lookback.execute(*MOUNTED, "env", "-C", TRACEFS, "cat", *files.split()).stdout

    untouched = settings()
    living = lookback.daemon(*COUNTED, runtime="living")
    before = instances(lookback)
    daemon = lookback.daemon(*COUNTED, "--on", "sys_enter_reboot")
    assert len(instances(lookback) - before) == 2 and settings() == untouched
    if cleaner != "its drainer":
        daemon.process.send_signal(signal.SIGSTOP)
        os.kill(daemon.worker("lookback-drain"), signal.SIGKILL)
    daemon.process.kill()
    daemon.process.wait()
    if cleaner == "stop":
        assert json.loads(daemon.ask("stop", "--json").stdout) == dict(pid=None, path=None)
        assert not list(daemon.runtime.iterdir())
    elif cleaner == "next start":
        lookback.record("true")
    else:
        wait_for(lambda: instances(lookback) == before)
    assert instances(lookback) == before > set(neighbours) and settings() == untouched
    living.stop()
    assert len(before - instances(lookback)) == 1
