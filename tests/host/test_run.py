"""`lookback run` wraps a command as env does."""

import json
import os
import pty
import signal
from pathlib import Path

import pytest

import lbk
from support import PATIENCE, cannot_run, functions, in_mount_namespace, needs, wait_for


@pytest.mark.parametrize(
    "script, status, reason",
    [
        ("exit 0", 0, "command exited with status 0"),
        ("exit 42", 42, "command exited with status 42"),
        ("kill -KILL $$", 137, "command died of SIGKILL"),
    ],
)
def test_it_exits_as_its_command_did(lookback, script, status, reason):
    info = lookback.record("sh", "-c", script, status=status).info
    assert (info["reason"], info["trigger"]) == (reason, "exit")


@pytest.mark.parametrize(
    "arguments, status, cause",
    [
        (["--", "no-such-command"], 127, "cannot run no-such-command: No such file"),
        (["--", "/etc/passwd"], 126, "Permission denied"),
        (["--memory", "lots", "--", "touch", "ran"], 125, "'lots' is not a size"),
        (["--memory", "65K", "--", "touch", "ran"], 125, "give at least"),
        (["--pid", "4194303", "--", "touch", "ran"], 125, "no process 4194303"),
        (["--cgroup", "no/such", "--", "touch", "ran"], 125, "no cgroup no/such"),
        (["--dir", "/proc/none", "--", "touch", "ran"], 125, "choose another with --dir"),
        ([], 125, "needs -- COMMAND"),
    ],
)
def test_its_own_failures_run_nothing_and_leave_nothing(lookback, arguments, status, cause):
    assert cause in lookback("run", *arguments, status=status).stderr
    assert not list(lookback.work.iterdir())


def test_the_command_gets_its_arguments_streams_signals_and_limits_untouched(lookback):
    probe = [
        "sh",
        "-c",
        'cat; echo "$@"; grep -E "Sig(Blk|Ign)" /proc/self/status; ulimit -n; ' "ls /proc/self/fd",
        "sh",
        "--json",
        "--help",
    ]
    limited = ["prlimit", "--nofile=500:"]
    plain = lookback.execute(*limited, *probe, input="typed\n").stdout
    assert lookback("run", *probe, input="typed\n", under=limited).stdout == plain


def test_the_command_finds_its_recorder_in_a_private_folder_that_goes_away(lookback):
    done = lookback("run", "sh", "-c", 'stat -c "%n %a" $LOOKBACK_RUNTIME_DIR; lookback snapshot')
    folder, mode, path = done.stdout.split()
    assert mode == "711" and not Path(folder).exists() and Path(path).exists()


def test_command_lines_and_the_environment_stay_out_of_the_snapshot(lookback):
    snapshot = lookback.record("env", "TOKEN=hunter2", "sh", "-c", "alpha 30; : hunter2")
    assert not any(b"hunter2" in chunk.raw for chunk in lbk.chunks(snapshot.path))
    assert snapshot.path.stat().st_mode & 0o777 == 0o600
    assert snapshot.path.parent.stat().st_mode & 0o777 == 0o700


def start_trapping(lookback, *options, **more):
    """The command prints each signal that it gets, and exits with 3 at the end of its input."""
    code = (
        "import signal, sys, os\n"
        "for s in 'HUP', 'INT', 'TERM', 'USR1', 'USR2':\n"
        "    say = lambda *_, s=s: os.write(1, s.encode() + b'\\n')\n"
        "    signal.signal(signal.Signals['SIG' + s], say)\n"
        "print('ready', flush=True); sys.stdin.read(); sys.exit(3)"
    )
    process = lookback.start(
        *more.pop("under", ()),
        "lookback",
        "run",
        *options,
        "--",
        "/usr/bin/python3",
        "-c",
        code,
        **more,
    )
    assert process.stdout.readline() == "ready\n"
    return process


def reasons(lookback):
    listed = json.loads(lookback("list", "--json", "lookback.out").stdout)
    return [entry["reason"] for entry in listed["snapshots"]]


def test_signals_go_on_to_the_command_except_the_one_for_snapshots(lookback):
    process = start_trapping(lookback)
    process.send_signal(signal.SIGUSR2)
    for name in "HUP", "USR1":
        process.send_signal(signal.Signals["SIG" + name])
        assert process.stdout.readline() == name + "\n"
    wait_for(lambda: reasons(lookback) == ["SIGUSR2"])
    assert process.communicate(timeout=PATIENCE)[0] == "" and process.returncode == 3


def test_sigterm_ends_the_command_with_one_snapshot(lookback):
    process, _ = lookback.on_cue("lookback", "run", "workload", "on-cue", 1)
    process.terminate()
    assert process.wait(PATIENCE) == 143 and reasons(lookback) == ["SIGTERM"]


@pytest.mark.parametrize("name", ["SIGRTMIN", "SIGABRT", "SIGPIPE", "SIGPWR"])
def test_any_other_signal_ends_the_command_and_not_the_recorder(lookback, name):
    process, _ = lookback.on_cue("prlimit", "--core=0", "lookback", "run", "workload", "on-cue", 1)
    process.send_signal(signal.Signals[name])
    assert (
        process.wait(PATIENCE) == 128 + signal.Signals[name] and "died of" in reasons(lookback)[0]
    )


def test_a_crash_while_shutting_down_is_in_the_reason(lookback):
    script = "trap 'kill -KILL $$' TERM; echo ready; while :; do sleep 0.01; done"
    process, _ = lookback.on_cue("lookback", "run", "sh", "-c", script)
    process.terminate()
    assert process.wait(PATIENCE) == 137 and reasons(lookback) == [
        "command died of SIGKILL after SIGTERM"
    ]


def test_runs_nest(lookback):
    lookback("run", "lookback", "run", "true")
    assert len(reasons(lookback)) == 2


def test_ctrl_c_reaches_the_command_once_and_saves_even_if_it_stays(lookback):
    keyboard, terminal = pty.openpty()
    process = start_trapping(lookback, stdin=terminal, under=["setsid", "--ctty"])
    os.write(keyboard, b"\x03")
    wait_for(lambda: reasons(lookback) == ["SIGINT"])
    os.write(keyboard, b"\x04")
    assert process.communicate(timeout=PATIENCE)[0] == "INT\n" and process.returncode == 3
    os.close(keyboard)
    os.close(terminal)


def test_stop_ends_the_recording_and_not_the_command(lookback):
    process = start_trapping(lookback, "--runtime-dir", "runtime")
    lookback("stop", "--runtime-dir", "runtime")
    assert reasons(lookback) == ["stopped"] and not (lookback.work / "runtime").exists()
    process.send_signal(signal.SIGHUP)
    assert process.stdout.readline() == "HUP\n"
    process.communicate(timeout=PATIENCE)
    assert process.returncode == 3 and reasons(lookback) == ["stopped"]


def test_a_last_snapshot_that_fails_is_a_failure(lookback):
    done = lookback("run", "sh", "-c", "rmdir lookback.out; touch lookback.out", status=125)
    assert "snapshot folder" in done.stderr


def test_clients_find_the_only_recorder_and_ask_which_of_two(lookback):
    if lookback("status", status=None).returncode == 0:
        cannot_run("root has a recorder running already")
    assert "no recorder of yours" in lookback("snapshot", status=1).stderr
    first = start_trapping(lookback)
    assert json.loads(lookback("status", "--json").stdout)["pid"] == first.pid
    second = start_trapping(lookback)
    message = lookback("stop", status=1).stderr
    assert all(f"(pid {process.pid})" in message for process in (first, second))
    for process in first, second:
        process.communicate(timeout=PATIENCE)


def test_redis_under_load_is_recorded_with_names_and_symbols(lookback):
    needs("redis-check-rdb", "redis-benchmark")
    socket = lookback.work / "redis.sock"
    process = lookback.start(
        "lookback",
        "run",
        "-F",
        499,
        "--",
        "redis-server",
        "--port",
        0,
        "--unixsocket",
        socket,
        "--save",
        "",
    )
    wait_for(socket.exists)
    lookback.execute("redis-benchmark", "-s", socket, "-t", "set,get", "-n", 50000, "-P", 4, "-q")
    lookback.execute("redis-cli", "-s", socket, "shutdown")
    assert process.wait(PATIENCE) == 0
    snapshot = lookback.last_snapshot()
    assert any(
        event["comm"] == "redis-benchmark" and event["fields"]["comm"] == "redis-server"
        for event in snapshot.events("--event", "sched_waking")
    )
    samples = snapshot.samples("redis-server")
    assert any(
        frame["function"] and "redis" in frame["binary"]
        for sample in samples
        for frame in sample["stack"]
        if frame["binary"]
    )
    assert any("do_syscall_64" in functions(sample) for sample in samples)


@pytest.mark.parametrize(
    "later",
    [
        "lookback run --slow none true",
        "lookback run --slow none --runtime-dir named true",
        "lookback daemon --dir out --runtime-dir named --pid $$ & "
        "until lookback stop --runtime-dir named; do sleep 0.05; done; wait",
        "lookback stop",
    ],
    ids=["run", "named run", "daemon", "stop"],
)
def test_what_a_killed_run_left_is_cleared_at_once_and_a_live_run_is_left_alone(lookback, later):
    script = f"""
        mkfifo started; exec 3<>started; list() {{ echo $(ls /dev/shm); }}
        start() {{
            lookback run --slow none sh -c 'traced count 5; echo $$ >started; exec sleep 1000' &
            read command <&3
        }}
        start; live=$! live_command=$command; list
        start; kill -KILL $! $command; wait $! || true; list
        ({later}) >/dev/null; list
        kill $live_command 2>/dev/null; wait $live || true
    """
    private = in_mount_namespace("mount -t tmpfs tmpfs /dev/shm")
    live, both, left = lookback.execute(*private, "bash", "-ec", script).stdout.splitlines()
    assert len(both.split()) == 2
    # Here `stop` finds the live one, and ends it.
    assert left == ("" if later == "lookback stop" else live)


def test_the_command_can_run_as_another_user(lookback):
    script = 'echo $(id -u) $(id -G) "$USER" "$HOME"; grep CapEff /proc/self/status'
    for user, wanted in ("nobody", "65534 65534 nobody /nonexistent"), ("54321", "54321 54321  /"):
        said = lookback("run", "--user", user, "--", "sh", "-c", script).stdout
        assert said == f"{wanted}\nCapEff:\t{0:016}\n"
    assert "no user nobdy" in lookback("run", "--user", "nobdy", "--", "true", status=125).stderr
    assert "is for the command" in lookback("daemon", "--user", "nobody", status=2).stderr


def test_a_container_that_nothing_is_called_gets_a_warning(lookback):
    snapshot = lookback.record("true", options=["--container", "no-such-container"])
    assert "no running container, pod or unit has that name" in snapshot.run.stderr
    assert snapshot.info["scope"] == "container no-such-container"
