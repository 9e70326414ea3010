"""Clients of a recorder that is stopped, stuck or merely slow."""

import os
import resource
import signal
import socket
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from stalls import stalled_opens
from support import PATIENCE, cannot_run, needs, wait_for

CLIENTS = ["status"], ["snapshot"], ["stop"], ["reload"], ["top", "--once"], ["top", "--reset"]


def state(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]


def start_clients(lookback, runtime, clients=CLIENTS):
    return [lookback.start("lookback", *words, "--runtime-dir", runtime) for words in clients]


def check_gave_up(clients, *phrases):
    for client in clients:
        out, errors = client.communicate(timeout=PATIENCE)
        assert (client.returncode, out) == (1, ""), errors
        assert all(phrase in errors for phrase in phrases), errors


def fill_backlog(path):
    """A connection stays in the queue after its client has closed it."""
    while True:
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK) as client:
            try:
                client.connect(str(path))
            except BlockingIOError:
                return


@pytest.mark.parametrize("backlog", ["free", "full"])
def test_clients_give_up_on_a_stopped_daemon_and_their_requests_lapse(lookback, backlog):
    daemon = lookback.daemon()
    daemon.process.send_signal(signal.SIGSTOP)
    wait_for(lambda: state(daemon.pid) == "T")
    if backlog == "full":
        fill_backlog(daemon.runtime / "control")
    clients = start_clients(lookback, daemon.runtime)
    check_gave_up(clients, "a signal has stopped it", f"kill -CONT {daemon.pid}")
    daemon.process.send_signal(signal.SIGCONT)
    snapshots = daemon.status()["snapshots"]
    assert snapshots["saved"] + snapshots["pending"] == 0 and daemon.snapshot().switches()


def freezers():
    """For each version of cgroups that is mounted: its root, its file, and how to set that."""
    top = Path("/sys/fs/cgroup")
    if (top / "freezer/tasks").exists():
        yield top / "freezer", "freezer.state", ("FROZEN", "THAWED")
    for root in top, top / "unified":
        if (root / "cgroup.controllers").exists():
            yield root, "cgroup.freeze", ("1", "0")


def vacate(group, root):
    """False if a worker of the daemon's began or ended meanwhile."""
    try:
        for member in (group / "cgroup.procs").read_text().split():
            (root / "cgroup.procs").write_text(member)
        group.rmdir()
    except OSError:
        return False
    return True


@contextmanager
def frozen(pid, root, control, values):
    group = root / f"lookback-test-{pid}"
    try:
        group.mkdir()
    except OSError as error:
        cannot_run(f"cannot make a cgroup: {error}")
    try:
        (group / "cgroup.procs").write_text(str(pid))
        (group / control).write_text(values[0])
        yield group / control
    finally:
        (group / control).write_text(values[1])
        wait_for(lambda: vacate(group, root), "the cgroup to empty")


def test_clients_name_a_frozen_cgroup(lookback):
    daemon = lookback.daemon()
    for freezer in list(freezers()) or cannot_run("no cgroup can be frozen"):
        with frozen(daemon.pid, *freezer) as control:
            clients = start_clients(lookback, daemon.runtime, CLIENTS[:1])
            check_gave_up(clients, "its cgroup is frozen", f">{control}")


def test_clients_name_a_debugger(lookback):
    needs("gdb")
    daemon = lookback.daemon()
    debugger = lookback.start("gdb", "-q", "-nx", "--readnever", "-p", daemon.pid)
    wait_for(lambda: state(daemon.pid) == "t")
    clients = start_clients(lookback, daemon.runtime, CLIENTS[:1])
    check_gave_up(clients, f"a debugger (pid {debugger.pid})")
    debugger.communicate("detach\nquit\n", timeout=PATIENCE)


@pytest.mark.lengthy
@pytest.mark.slow
def test_clients_give_up_on_a_stuck_recorder_but_not_on_a_slow_save_or_start(lookback):
    """Those that must go on waiting begin first, and so have waited longer."""
    saving = lookback.daemon()
    late, stuck = lookback.work / "late", lookback.work / "stuck"
    late.mkdir()
    stuck.mkdir()
    with ExitStack() as stack:
        next_saver = stack.enter_context(stalled_opens(saving.dir))
        next_starter = stack.enter_context(stalled_opens(late))
        patient = start_clients(lookback, saving.runtime, [["snapshot"]])
        next_saver()
        patient += start_clients(lookback, saving.runtime, [["stop"]])
        options = "--dir", late, "--runtime-dir", "starting", "--pid", os.getpid()
        starting = lookback.start("lookback", "daemon", *options)
        assert next_starter() == starting.pid
        patient += start_clients(lookback, "starting", [["status"]])

        listener = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
        listener.bind(str(stuck / "control"))
        listener.listen(2)
        check_gave_up(start_clients(lookback, stuck), "it is stuck", "kill -KILL")
        assert [client.poll() for client in patient] == [None] * 3
    for client in patient:
        out, errors = client.communicate(timeout=PATIENCE)
        assert client.returncode == 0 and out, errors


def test_a_daemon_with_no_descriptor_left_says_so_to_its_clients(lookback):
    daemon = lookback.daemon()
    # Once this is saved, no worker of the start is left to free a descriptor.
    daemon.snapshot()
    wait_for(lambda: not daemon.status()["snapshots"]["pending"])
    limits = resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE)
    used = set(map(int, os.listdir(f"/proc/{daemon.pid}/fd")))
    first_free = min(set(range(len(used) + 1)) - used)
    resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, (first_free, limits[1]))
    for _ in range(2):
        assert "Too many open files" in daemon.ask("snapshot", status=1).stderr
    resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, limits)
    assert daemon.snapshot().switches()
