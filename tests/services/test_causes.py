"""The thread and the function that a verdict names, on real servers under other traffic."""

import time

import pytest

import servers
from healthy import SHIPPED
from support import Snapshot, wait_for

pytestmark = [pytest.mark.alone, pytest.mark.slow]


def stall_of(daemon, is_wanted):
    def look():
        stalls = (stall for path in daemon.stored() for stall in Snapshot(path).stalls())
        return next((stall for stall in stalls if not stall["open"] and is_wanted(stall)), None)

    stall = wait_for(look, "a snapshot with that stall")
    print(stall["verdict"], stall["advice"])
    return stall


@pytest.mark.parametrize(
    "taking, lock, function",
    [
        ("update stock set n = 2", "a row lock", "XactLockTableWait"),
        ("lock table stock in share mode", "a table lock", "LockRelationOid"),
    ],
)
def test_a_lock_that_is_held_past_deadlock_timeout_leads_to_its_holder(
    lookback, taking, lock, function
):
    server = servers.postgres(lookback)
    daemon = lookback.daemon(*SHIPPED, "--cooldown", "0")
    with servers.repeating(servers.steady(server)), server.connect() as holder:
        with server.connect() as waiter:
            waiter.ask("set deadlock_timeout = '400ms'")
            holder.ask(f"begin; {taking}")
            peer = "{}:{}".format(*waiter.socket.getsockname())
            waiter.send("update stock set n = 3")
            # The two requests are one stall, and the one that began first stands for it.
            time.sleep(0.2)
            holder.ask("select pg_sleep(0.5); commit")
            waiter.receive()
            stall = stall_of(daemon, lambda stall: stall["peer"] == peer)
    first, second = stall["chain"][:2]
    assert (first["waiting_for"], first["function"]) == (lock, function)
    assert first["pid"] != second["pid"] == stall["cause"]["pid"]
    assert stall["cause"]["duration_ns"] >= 450e6 and stall["cause"]["function"] == "pg_sleep"
    assert f"waited for {lock} held by the process postgres ({second['pid']})" in stall["verdict"]


def test_the_thread_that_keeps_the_gil_is_the_culprit(lookback):
    """Now and then the GIL is let go between two waits, and so nobody is woken."""
    server, causes = servers.python(lookback), []
    daemon = lookback.daemon("--slow", "request=80ms", "--cooldown", "0")
    with servers.repeating(servers.steady(server)):
        for _ in range(5):
            start_ns = time.monotonic_ns()
            server.ask("/hoard")
            stall = stall_of(daemon, lambda stall: stall["start_ns"] > start_ns)
            assert stall["cause"]["pid"] == stall["pid"] and stall["cause"]["function"]
            causes.append((stall["cause"]["kind"], stall["cause"]["tid"] != stall["tid"]))
    assert causes.count(("running", True)) >= 3
    assert set(causes) <= {("running", True), ("sleep", False)}
