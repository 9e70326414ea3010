"""Stalls in real, unmodified servers under steady traffic, with the shipped rules."""

import os
import signal
import time
from pathlib import Path

import pytest

import servers
from healthy import SHIPPED
from support import Snapshot, wait_for

pytestmark = [pytest.mark.alone, pytest.mark.slow]

STALL_SECONDS = 0.3


def asks(request):
    return lambda server: server.ask(request)


def stop_for_a_while(pids):
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    time.sleep(STALL_SECONDS)
    for pid in pids:
        os.kill(pid, signal.SIGCONT)


def stops(server):
    stop_for_a_while([server.process.pid])


def stops_workers(server):
    pid = server.process.pid
    stop_for_a_while(list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())))


def starves(server):
    """A real-time thread takes the only CPU that the server may use."""
    tids = list(map(int, os.listdir(f"/proc/{server.process.pid}/task")))
    for tid in tids:
        os.sched_setaffinity(tid, {1})
    hog = "for ((end = ${EPOCHREALTIME/.} + 300000; ${EPOCHREALTIME/.} < end;)); do :; done"
    os.spawnlp(os.P_WAIT, "taskset", "taskset", "-c", "1", "chrt", "-f", "1", "bash", "-c", hog)
    for tid in tids:
        os.sched_setaffinity(tid, {0, 1})


def runs_script(server):
    """Newer versions stop the time of day within a script, and have a clock for it instead."""
    of_day = "redis.call('time')[1] + redis.call('time')[2] / 1e6"
    now = f"(rawget(_G, 'os') and os.clock() or {of_day})"
    server.ask(f'EVAL "local last = {now} + {STALL_SECONDS} while {now} < last do end" 0')


LONG_QUERY = (
    "do $$ begin while clock_timestamp() < statement_timestamp() + '300 ms' loop end loop; end $$"
)
TABLE_LOCK = f"begin; lock table stock; {LONG_QUERY}; commit"

# For each server: what to do, and the kind of cause that is right.
PLANTED = {
    "redis": [(asks("DEBUG SLEEP 0.3"), "sleep"), (runs_script, "running")],
    "postgres": [
        (asks("select pg_sleep(0.3)"), "sleep"),
        (asks(LONG_QUERY), "running"),
        (asks(TABLE_LOCK), "running"),
    ],
    "memcached": [(stops, "stopped"), (starves, "preempted")],
    "nginx": [(asks("/upstream/sleep"), "sleep"), (stops_workers, "stopped")],
    "nginx_tls": [(asks("/upstream/compute"), "running"), (stops_workers, "stopped")],
    "node": [(asks("/compute"), "running"), (asks("/child"), "sleep"), (asks("/hash"), "running")],
    "java": [(asks("/sleep"), "sleep"), (asks("/lock"), "running"), (asks("/sleep"), "sleep")],
    "go": [(asks("/compute"), "running"), (asks("/lock"), "wait")],
    "python": [(asks("/sleep"), "sleep"), (asks("/lock"), "sleep"), (asks("/compute"), "running")],
}


def stalls_at(daemon, port, times):
    """Those of the snapshots that were triggered meanwhile."""
    found = []
    for snapshot in map(Snapshot, daemon.stored()):
        stalls = [s for s in snapshot.stalls() if times[0] - 2e7 <= s["start_ns"] <= times[1]]
        if any(stall["triggered"] for stall in stalls):
            found += [s for s in stalls if s["port"] == port and s["duration_ns"] >= 200e6]
    return found


def await_usual(daemon, server):
    """The service then has a usual time, and each client a run of quick answers."""

    def is_known():
        listed = daemon.top("request")["services"]
        return any(s["port"] == server.port and s["count"] >= before + 120 for s in listed)

    before = sum(s["count"] for s in daemon.top("request")["services"] if s["port"] == server.port)
    wait_for(is_known, "steady traffic")


@pytest.mark.parametrize("name", PLANTED)
def test_each_stall_is_caught_on_its_service(lookback, name):
    server = getattr(servers, name)(lookback)
    daemon = lookback.daemon(*SHIPPED, "--cooldown", "0")
    with servers.repeating(*[servers.steady(server)] * 3):
        for plant, cause in PLANTED[name]:
            await_usual(daemon, server)
            with servers.timed() as times:
                plant(server)
            stall = wait_for(
                lambda: stalls_at(daemon, server.port, times), f"a snapshot ({cause})"
            )[0]
            print(stall["verdict"])
            assert stall["kind"] == "request" and stall["name"] == server.name
            assert stall["cause"]["kind"] == cause, stall["verdict"]
            assert 0 < stall["usual_ns"] < stall["duration_ns"] / 4
            if stall["request"]["upstream"]:
                assert stall["request"]["upstream"] == f"127.0.0.1:{server.upstream.port}"
                assert stall["cause"]["pid"] == server.upstream.process.pid
