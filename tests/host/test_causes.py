"""What a verdict says beyond the thread and the function, and where it must blame nobody."""

import re

import pytest

import generated
from planted import SLOW
from support import Snapshot, limited_cgroup, needs

pytestmark = pytest.mark.alone


def stall_in(lookback, script):
    """The script runs its program as `$run PROGRAM`. Returns the stall, and the program's words."""
    done = lookback.shell(f"run='lookback run --dir out {SLOW} --'\n{script}")
    stalls = Snapshot(min(lookback.work.glob("out/*.lbk")), lookback.build).stalls()
    (stall,) = [stall for stall in stalls if stall["triggered"]]
    print(stall["verdict"], stall["advice"])
    return stall, done.stdout.split()


def names(stall):
    return [step["comm"] for step in stall["chain"]]


@pytest.mark.slow
def test_generated_stalls_lead_to_their_culprits_and_never_to_a_bystander(lookback):
    """An answer that comes between two timeouts wakes nobody. The benchmark has the exact rate."""
    daemon = lookback.daemon(*generated.OPTIONS)
    answers = [generated.answer(seed, daemon.runtime, daemon.dir) for seed in range(36)]
    assert not [str(each) for each in answers if each.blames_bystander]
    missed = [str(each) for each in answers if not each.is_right]
    assert len(missed) <= 1, missed


@pytest.mark.parametrize("manner", ["", "computes"])
def test_a_reader_that_comes_late_and_leaves_last_is_not_blamed(lookback, manner):
    stall, _ = stall_in(lookback, f"$run locking late-reader {manner}")
    cause = stall["cause"]
    assert (cause["kind"], cause["function"], names(stall)) == ("lock", "write_table", ["victim"])
    assert "a read-write lock, but for whom is not known" in stall["verdict"]


@pytest.mark.parametrize(
    "scenario, lock", [("writer", "a read-write lock"), ("held-file lock", "a file lock")]
)
def test_a_lock_that_is_never_released_names_its_holder(lookback, scenario, lock):
    stall, _ = stall_in(lookback, f"STALL_MS=1600 $run locking {scenario}")
    assert stall["open"] and names(stall) == ["victim", "culprit"]
    assert (stall["chain"][0]["waiting_for"], stall["cause"]["function"]) == (lock, "guilty_sleep")


def test_the_lock_on_a_memory_map_is_named_with_its_holder(lookback):
    stall, _ = stall_in(lookback, "$run locking mappings")
    assert stall["chain"][0]["waiting_for"] == "its memory's mmap_lock"
    assert (stall["cause"]["comm"], stall["cause"]["function"]) == ("culprit", "guilty_protect")


@pytest.mark.parametrize("has_rival", [False, True])
def test_polling_with_sched_yield_is_called_that(lookback, has_rival):
    if has_rival:
        lookback.start("taskset", "-c", 0, "timeout", 60, "sh", "-c", "while :; do :; done")
    stall, _ = stall_in(lookback, "$run locking yielding")
    assert "was polling with sched_yield, in guilty_polling" in stall["verdict"]


def test_sqlites_retries_are_a_wait_for_its_lock(lookback):
    stall, _ = stall_in(lookback, "$run locking sqlite data.db")
    assert (stall["cause"]["kind"], stall["cause"]["function"]) == ("lock", "guilty_insert")
    assert "retrying a file lock of SQLite's" in stall["verdict"]


@pytest.mark.parametrize("splitter", ["client", "server"])
def test_nagle_and_a_delayed_ack_are_named_with_both_ends(lookback, splitter):
    stall, ports = stall_in(lookback, f"$run networked two-writes {splitter}")
    cause, (client, server) = stall["cause"], (f"127.0.0.1:{port}" for port in ports)
    assert (cause["kind"], cause["detail"]) == ("network", "Nagle's algorithm and a delayed ACK")
    assert (cause["connection"]["local"], cause["connection"]["peer"]) == (client, server)
    assert client in stall["verdict"] and server in stall["verdict"] and names(stall) == ["victim"]
    assert re.match(
        "set TCP_NODELAY "
        + ("on that socket of victim" if splitter == "client" else f"at {server}"),
        stall["advice"],
    )


@pytest.mark.parametrize(
    "scenario, detail, advice",
    [
        ("corked", "TCP_CORK", "clear TCP_CORK"),
        ("unread", "a full receive window", "why 127.0.0.1:{} reads so slowly"),
    ],
)
def test_a_write_that_tcp_holds_back_is_named(lookback, scenario, detail, advice):
    stall, (_, port) = stall_in(lookback, f"$run networked {scenario}")
    cause = stall["cause"]
    assert (cause["kind"], cause["detail"], names(stall)) == ("network", detail, ["victim"])
    assert f"127.0.0.1:{port}" in stall["verdict"] and advice.format(port) in stall["advice"]


def test_a_silent_peer_is_named_by_its_address(lookback):
    stall, (_, port) = stall_in(lookback, "$run networked silent")
    assert (stall["cause"]["kind"], stall["cause"]["function"]) == ("network", "guilty_poll")
    assert f"(127.0.0.1:{port}; no retransmission was seen)" in stall["verdict"]


def test_a_dropped_packet_shows_as_a_retransmission(lookback):
    lookback.shell(f"lookback run --dir out {SLOW} -- networked full-queue")
    (stall,) = [each for each in Snapshot(lookback.work / "out").stalls() if each["triggered"]]
    assert (stall["cause"]["kind"], stall["cause"]["connection"]["retransmits"]) == ("network", 1)
    assert "TCP retransmitted 1 time)" in stall["verdict"] and "listen queue" in stall["advice"]


def test_a_name_server_that_does_not_answer(lookback):
    needs("busybox")
    (lookback.work / "resolv.conf").write_text(
        "nameserver 127.0.0.1\noptions timeout:1 attempts:1\n"
    )
    (lookback.work / "nsswitch.conf").write_text("hosts: dns\n")
    inside = "for file in *.conf; do mount --bind $file /etc/$file; done; busybox ip link set lo up"
    stall, _ = stall_in(lookback, f"$run unshare --mount --net sh -ec '{inside}; networked dns'")
    cause = stall["cause"]
    assert (cause["kind"], cause["detail"]) == ("network", "a DNS look-up")
    assert (cause["function"], cause["connection"]["peer"]) == ("guilty_look_up", "127.0.0.1:53")


def test_a_quota_is_named_with_its_cgroup_and_the_thread_that_spent_it(lookback):
    with limited_cgroup(quota_us=20_000, period_us=100_000) as group:
        stall, _ = stall_in(lookback, f"$run misleading spent {group}/cgroup.procs")
    cause, limit = stall["cause"], stall["cause"]["limit"]
    assert (cause["kind"], cause["comm"]) == ("throttled", "victim")
    assert (limit["quota_ns"], limit["period_ns"]) == (20e6, 100e6)
    assert (limit["spender"]["comm"], limit["spender"]["function"]) == ("culprit", "guilty_loop")
    assert re.search(r"\(lookback-test-\d+: 20 ms in every 100 ms\).*; culprit ", stall["verdict"])


def test_a_long_span_is_found_when_short_ones_have_overwritten_its_beginning(lookback):
    snapshot = lookback.record("env", "STALL_MS=1500", "misleading", "crowded", 0)
    stall = snapshot.stalls()[0]
    assert snapshot.stream("app")["complete_from_ns"] > stall["start_ns"]
    assert stall["duration_ns"] >= 1500e6 and not stall["open"] and "culprit" in names(stall)


@pytest.mark.slow
def test_a_long_stall_is_explained_whole_beside_a_crowd_short_spans_and_a_busy_stranger(lookback):
    lookback.start("workload", "pingpong", 10**9, 1)
    lookback.shell("STALL_MS=10000 lookback run --dir out -- misleading crowded 10000")
    snapshots = [Snapshot(path) for path in sorted(lookback.work.glob("out/*.lbk"))]
    triggers = [
        s for each in snapshots for s in each.stalls() if s["triggered"] and s["kind"] == "span"
    ]
    assert [stall["open"] for stall in triggers] == [True, False]
    stall, cause = triggers[1], triggers[1]["cause"]
    assert Snapshot(stall["path"]).info["complete_from_ns"] > stall["start_ns"] + 3e9
    assert (stall["missing_ns"], names(stall)) == (0, ["victim", "culprit"]), stall["verdict"]
    assert (cause["kind"], cause["function"]) == ("sleep", "guilty_sleep")
    assert cause["duration_ns"] >= 9.9e9
