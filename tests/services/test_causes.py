"""The thread and the function that a verdict names, on real servers under other traffic."""

import os
import threading
import time

import pytest

import servers
from healthy import SHIPPED
from served_stalls import stall_from, stall_of
from support import Snapshot, functions, limited_cgroup

pytestmark = [pytest.mark.alone, pytest.mark.slow]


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


def test_postgres_locks_and_a_slow_query_with_the_shipped_cooldown(lookback):
    """The holder idles in its transaction, so the chain goes on to its client."""
    server = servers.postgres(lookback)
    locks = {
        "update stock set n = 2": "a row lock",
        "lock table stock in share mode": "a table lock",
    }
    with servers.repeating(servers.steady(server)), server.connect() as holder:
        for seconds, taking in [(seconds, taking) for seconds in (0.3, 3) for taking in locks]:
            daemon = lookback.daemon(*SHIPPED)
            with server.connect() as waiter:
                holder.ask(f"begin; {taking}")
                start_ns = time.monotonic_ns()
                waiter.send("update stock set n = 3")
                time.sleep(seconds)
                holder.ask("commit")
                waiter.receive()
                stall = stall_of(daemon, lambda stall: stall["start_ns"] >= start_ns)
            first, second, third = stall["chain"]
            assert (
                stall["duration_ns"] >= seconds * 0.99e9 and first["waiting_for"] == locks[taking]
            )
            assert first["pid"] != second["pid"] and second["process"] == "postgres"
            assert (third["tid"], stall["cause"]["kind"]) == (threading.get_native_id(), "sleep")
            daemon.stop()
        daemon, start_ns = lookback.daemon(*SHIPPED), time.monotonic_ns()
        holder.ask("select count(*) from generate_series(1, 2500) a, generate_series(1, 2500) b")
        stall = stall_of(daemon, lambda stall: stall["start_ns"] >= start_ns)
    assert stall["cause"]["kind"] == "running" and "standard_ExecutorRun" in functions(
        stall["cause"]
    )


def test_redis_keys_sleep_and_fork(lookback):
    """A fork takes 100 ms only with many gigabytes. This one takes a tenth of that, so it gets a
    tenth of the threshold and ten times the rate of samples: two stacks would settle nothing."""
    server = servers.redis(lookback)
    scaled_down = ["--slow", f"request:{server.port}=10ms", "--frequency", "999"]
    server.ask("CONFIG SET rdb-key-save-delay 1000000")
    server.ask("DEBUG POPULATE 1500000 key 1000")
    for command, kind, function, options in (
        ("KEYS *nothing*", "running", "keysCommand", []),
        ("DEBUG SLEEP 0.3", "sleep", "debugCommand", []),
        ("BGSAVE", "running", "redisFork", scaled_down),
    ):
        cause = stall_from(lookback, server, lambda: server.ask(command), *options)["cause"]
        assert cause["kind"] == kind and function in functions(cause)
    assert cause["detail"] == "copying its page tables for a fork"


def test_a_go_mutex_whose_holder_computes(lookback):
    server = servers.go(lookback)
    stall = stall_from(lookback, server, lambda: server.ask("/rebuild"))
    assert (stall["cause"]["kind"], stall["cause"]["function"]) == ("running", "main.compute")
    assert stall["victims"] >= 2


def test_a_client_is_led_through_a_busy_nginx_to_its_slow_upstream(lookback):
    server = servers.nginx(lookback)
    with servers.repeating(*[servers.steady(server, 0.005)] * 2):
        stall = stall_from(lookback, server, lambda: server.ask("/upstream/compute"))
    end_ns = stall["start_ns"] + stall["duration_ns"]
    own_wait = ["--tid", threading.get_native_id(), "--from", stall["start_ns"], "--to", end_ns]
    for each in stall, *Snapshot(stall["path"]).stalls(*own_wait):
        assert (each["cause"]["kind"], each["cause"]["pid"]) == (
            "running",
            server.upstream.process.pid,
        )
        assert each["cause"]["function"] and each["cause"]["duration_ns"] > 150e6


def test_a_cpu_quota_that_a_neighbour_spends(lookback):
    """The neighbour's own stall may come first, and must not start a cooldown."""
    server = servers.redis(lookback)
    with limited_cgroup(quota_us=20_000, period_us=300_000) as group:
        (group / "cgroup.procs").write_text(str(server.process.pid))
        # Each CPU is handed a part of the quota, and may have some left when another has none.
        os.sched_setaffinity(server.process.pid, {1})
        spin = f"taskset -pc 1 $$; echo $$ >{group}/cgroup.procs; while ((SECONDS < 2)); do :; done"
        stall = stall_from(lookback, server, lambda: lookback.shell(spin), "--cooldown", "0")
    cause, limit = stall["cause"], stall["cause"]["limit"]
    assert (cause["kind"], limit["cgroup"], limit["quota_ns"]) == ("throttled", group.name, 20e6)
    assert limit["spender"]["comm"] == "bash"
