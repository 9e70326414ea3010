"""Snapshots, status and the control socket."""

import json
import os
import re
import signal
import socket
import time
from pathlib import Path

import pytest

import servers
from stalls import stalled_opens, stalled_symbols
from support import PATIENCE, Snapshot, in_mount_namespace, needs, parent, wait_for

pytestmark = pytest.mark.records_with_sanitizers


def test_a_second_snapshot_has_the_same_history_and_no_gap(lookback):
    daemon = lookback.daemon("--memory", "64M")
    load = lookback.start("workload", "thread-pingpong", 10**9, 1)
    wait_for(lambda: daemon.status()["events"] > 1000)
    first, second = daemon.snapshot(), daemon.snapshot()
    load.kill()
    for cpu in 0, 1:
        early, late = (
            [event for event in snapshot.events("-e", "sched") if event["cpu"] == cpu]
            for snapshot in (first, second)
        )
        assert len(late) > len(early) and late[: len(early)] == early
        switches = [event["fields"] for event in late if "next_pid" in event["fields"]]
        # Of our own tasks only, since a sandbox's kernel may hide others from every tracer.
        ours = [
            (a, b) for a, b in zip(switches, switches[1:]) if a["next_comm"] in ("ping", "pong")
        ]
        assert all(a["next_pid"] == b["prev_pid"] for a, b in ours) and (
            cpu == 0 or len(ours) > 100
        )


def test_a_snapshot_holds_what_happened_just_before_the_request(lookback):
    daemon = lookback.daemon()
    for name in "one", "two", "three":
        lookback.shell(f"workload named {name}; kill -USR2 {daemon.pid}")
        snapshot = daemon.next_snapshot()
        assert any(
            event["comm"] == name and event["fields"]["prev_state"] in ("Z", "X", "S")
            for event in snapshot.switches("--from", "-5s")
        )
        assert (snapshot.info["reason"], snapshot.info["trigger"]) == ("SIGUSR2", "signal")


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_signal_takes_a_last_snapshot_and_leaves_nothing_behind(lookback, name):
    needs("bpftool")
    daemon = lookback.daemon()
    daemon.process.send_signal(signal.SIGSTOP)
    wait_for(lambda: ") T " in Path(f"/proc/{daemon.pid}/stat").read_text())
    ours = {
        pair
        for path in Path(f"/proc/{daemon.pid}/fdinfo").iterdir()
        for pair in re.findall(r"^(map|prog)_id:\s+(\d+)", path.read_text(), re.MULTILINE)
    }
    assert len(ours) > 5
    daemon.process.send_signal(signal.SIGCONT)
    daemon.process.send_signal(signal.Signals[name])
    assert daemon.next_snapshot().info["reason"] == name
    assert daemon.process.wait(PATIENCE) == 0 and not daemon.runtime.exists()
    for kind, number in ours:
        wait_for(
            lambda: lookback.execute("bpftool", kind, "show", "id", number, status=None).returncode
        )


def test_stop_returns_when_a_new_recorder_can_start(lookback):
    daemon = lookback.daemon()
    refused = lookback("daemon", "--runtime-dir", daemon.runtime, "--pid", os.getpid(), status=1)
    assert f"(pid {daemon.pid}) already uses" in refused.stderr
    stopped = json.loads(daemon.ask("stop", "--json").stdout)
    assert stopped == {"pid": daemon.pid, "path": str(daemon.stored()[0])}
    assert "no recorder is running" in daemon.ask("status", status=1).stderr
    assert lookback.daemon().snapshot().path.name.startswith("lookback-000002-")


def test_a_killed_recorder_does_not_keep_the_next_from_starting(lookback):
    first = lookback.daemon(runtime="a-folder-with-a-name-too-long-for-a-socket-" * 3)
    first.process.kill()
    first.process.wait()
    assert "no recorder is running" in first.ask("status", status=1).stderr
    second = lookback.daemon(runtime=first.runtime.name)
    assert second.status()["pid"] == second.pid


def test_stop_cleans_up_after_a_recorder_that_dies_with_the_request_unread(lookback):
    daemon = lookback.daemon()
    daemon.process.send_signal(signal.SIGSTOP)
    stop = lookback.start(lookback.build.lookback, "stop", "--runtime-dir", daemon.runtime)
    recvmsg = "47 "
    wait_for(lambda: Path(f"/proc/{stop.pid}/syscall").read_text().startswith(recvmsg))
    daemon.process.kill()
    assert "removed what a killed one had left" in stop.communicate(timeout=PATIENCE)[1]
    assert stop.returncode == 0 and not list(daemon.runtime.iterdir())


def test_status_says_how_many_seconds_the_rings_hold_now(lookback):
    daemon = lookback.daemon("--memory", "1 mb")
    fresh = daemon.status()
    assert fresh["history_ns"] == fresh["uptime_ns"] and fresh["capacity_bytes"] <= 2**20
    lookback.execute("workload", "pingpong", 100000, 0)
    status, info = daemon.status(), daemon.snapshot().info
    assert status["overwritten"] > 0 and status["history_ns"] < status["uptime_ns"] / 2
    assert (
        info["complete_from_ns"] - 10**8
        < status["time_ns"] - status["history_ns"]
        <= info["complete_from_ns"]
    )
    assert re.search(r"^History +\d+\.\d seconds", daemon.ask("status").stdout, re.MULTILINE)


def test_another_user_is_refused_even_if_the_socket_is_opened_to_all(lookback):
    daemon = lookback.daemon()
    command, _ = lookback.for_nobody()
    for mode, cause in (0o600, "another user's"), (0o666, "only root and the recorder's own user"):
        assert mode != 0o600 or (daemon.runtime / "control").stat().st_mode & 0o777 == mode
        (daemon.runtime / "control").chmod(mode)
        for request in "snapshot", "stop", "status":
            assert (
                cause
                in lookback.execute(
                    *command, request, "--runtime-dir", daemon.runtime, status=1
                ).stderr
            )
    assert daemon.status()["snapshots"]["saved"] == 0


def test_a_runtime_folder_that_others_control_is_refused(lookback):
    _, home = lookback.for_nobody()
    assert (
        "belongs to another user"
        in lookback("run", "--runtime-dir", home, "true", status=125).stderr
    )


def test_silent_and_senseless_clients_hold_nothing_up(lookback):
    daemon = lookback.daemon()

    def connect():
        client = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        client.connect(str(daemon.runtime / "control"))
        return client

    before = len(os.listdir(f"/proc/{daemon.pid}/fd"))
    silent = [connect() for _ in range(200)]
    for request in b"\xff" * 100, b"command=dance\0", b"command=stop", b"x" * 100000:
        with connect() as client:
            client.send(request)
            assert client.recv(1000).startswith(b"error=")
    assert daemon.snapshot().info["events"]
    assert len(os.listdir(f"/proc/{daemon.pid}/fd")) < before + 70
    for client in silent:
        client.close()


def test_a_file_is_on_disk_before_it_has_a_name_and_its_name_before_we_say_so(lookback):
    needs("strace")
    lookback.env["ASAN_OPTIONS"] += ":detect_leaks=0"  # LeakSanitizer cannot work under strace.
    lookback.execute(
        "strace",
        "-f",
        "-y",
        "-o",
        "calls",
        "-e",
        "trace=fsync,linkat,write",
        "lookback",
        "run",
        "true",
    )
    steps = re.findall(
        r'(fsync)\(\d+<[^>]*lookback\.out(/?)|(linkat)\(|"lookback: (saved)',
        (lookback.work / "calls").read_text(),
    )
    assert ["".join(step) for step in steps[:5]] == ["fsync/", "linkat", "fsync/", "fsync", "saved"]


def test_a_disk_that_hangs_holds_up_neither_the_recorder_nor_the_history(lookback):
    daemon = lookback.daemon("--memory", "1M")
    lookback.execute("taskset", "-c", 0, "workload", "named", "before")
    with stalled_opens(daemon.dir) as next_opener:
        client = lookback.start("lookback", "snapshot", "--runtime-dir", daemon.runtime)
        next_opener()
        lookback.execute("workload", "pingpong", 50000, 0)
        status = daemon.status()
        assert status["overwritten"] > 0 and status["snapshots"]["pending"] == 1
        assert client.poll() is None
    assert client.wait(PATIENCE) == 0
    assert "before" in {event["comm"] for event in daemon.next_snapshot().switches()}


def test_a_storm_of_requests_behind_a_hung_disk_is_bounded(lookback):
    daemon = lookback.daemon()
    with stalled_opens(daemon.dir):
        for _ in range(30):
            daemon.process.send_signal(signal.SIGUSR2)
            daemon.status()
        assert daemon.status()["snapshots"]["pending"] == 5
    wait_for(lambda: daemon.status()["snapshots"]["saved"] == 5)
    assert len(daemon.stored()) == 5


def test_a_later_signal_gives_up_on_a_hung_disk(lookback):
    daemon = lookback.daemon()
    with stalled_opens(daemon.dir) as next_opener:
        daemon.process.terminate()
        next_opener()

        def gives_up():
            daemon.process.terminate()
            time.sleep(0.1)
            return daemon.process.poll() is not None

        wait_for(gives_up)
    assert daemon.process.returncode == 1 and not daemon.runtime.exists()


def test_a_killed_writer_leaves_no_file_and_recording_goes_on(lookback):
    daemon = lookback.daemon()
    # The writer waits for the symbols with its file half written.
    with stalled_symbols(lookback, daemon) as next_reader:
        (older,) = map(Snapshot, daemon.stored())
        client = lookback.start("lookback", "snapshot", "--runtime-dir", daemon.runtime)
        writer = parent(next_reader())
        wait_for(lambda: "snapshots/#" in lookback.execute("ls", "-l", f"/proc/{writer}/fd").stdout)
        os.kill(writer, signal.SIGKILL)
        assert "was killed" in client.communicate(timeout=PATIENCE)[1] and client.returncode == 1
    assert list(daemon.dir.iterdir()) == [older.path] and older.info["problem"] is None
    assert daemon.snapshot().samples("program")
    assert daemon.status()["snapshots"]["failed"] == 1


def test_an_earlier_snapshot_that_fails_is_not_blamed_on_the_last(lookback):
    daemon = lookback.daemon()
    with stalled_opens(daemon.dir) as next_opener:
        daemon.process.send_signal(signal.SIGUSR2)
        earlier = next_opener()
        client = lookback.start("lookback", "stop", "--runtime-dir", daemon.runtime)
        next_opener()
        os.kill(earlier, signal.SIGKILL)
    assert client.wait(PATIENCE) == 0 and client.stdout.read() == f"{daemon.stored()[0]}\n"
    assert daemon.process.wait(PATIENCE) == 0


def test_a_full_disk_gives_a_clear_error_and_costs_no_older_file(lookback):
    under = in_mount_namespace("mkdir snapshots; mount -t tmpfs -o size=4M none snapshots")
    daemon = lookback.daemon("--keep", 1, under=under)
    disk = Path(f"/proc/{daemon.pid}/root{daemon.dir}")
    older = disk / daemon.snapshot().path.name
    contents = older.read_bytes()
    (disk / "ballast").write_bytes(bytes(4 * 2**20 - len(contents) - 16384))
    lookback.execute("workload", "pingpong", 50000, 0)
    assert "No space left on device" in daemon.ask("snapshot", status=1).stderr
    assert sorted(disk.iterdir()) == [disk / "ballast", older] and older.read_bytes() == contents
    assert "No space left" in daemon.ask("status").stdout
    (disk / "ballast").unlink()
    assert json.loads(daemon.ask("snapshot", "--json").stdout)["events"] > 100000


def test_a_folder_that_was_removed_is_made_again(lookback):
    daemon = lookback.daemon()
    daemon.dir.rmdir()
    assert daemon.snapshot().path.parent.stat().st_mode & 0o777 == 0o700


def test_a_delay_outlasts_the_schedulers_events(lookback):
    redis, daemon = servers.redis(lookback), lookback.daemon("--memory", f"{os.cpu_count()}M")
    with servers.timed() as times:
        redis.ask("DEBUG SLEEP 0.002")
    redis.process.terminate()
    redis.process.wait()
    lookback.execute("workload", "pingpong", 60_000, 0)
    snapshot = daemon.snapshot()
    assert snapshot.info["complete_from_ns"] > times[1]
    (delay,) = (
        each
        for each in snapshot.events("-e", "history:delay")
        if each["fields"]["kind"] == "request" and each["fields"]["start_ns"] > times[0]
    )
    assert (delay["pid"], delay["comm"]) == (redis.process.pid, "redis-server")
    assert 2e6 <= delay["fields"]["duration_ns"] <= times[1] - delay["fields"]["start_ns"]


def test_status_counts_the_kernels_memory_with_the_rings_and_the_state(lookback):
    def kernel_megabytes(name, *options):
        return lookback.daemon(*options, runtime=name).status()["kernel_bytes"] / 2**20

    least = kernel_megabytes("least", "--memory", "16M", "--state-memory", "1M")
    assert 17 < least < 17 + 12 + 2 * os.cpu_count()
    more = kernel_megabytes("more", "--memory", "48M", "--state-memory", "9M")
    assert more - least == pytest.approx(32 + 8, abs=2)
