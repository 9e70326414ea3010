"""What readers make of a process that moves from one cgroup to another."""

import json
import sqlite3

import pytest

from located import state
from made_up_machine import MadeUpMachine, ns
from support import Lookback, Snapshot


def test_each_run_has_the_container_of_its_time(build, work):
    machine = MadeUpMachine(1000)
    machine.thread(7, "shop")
    machine.thread(8, "worker", 7)
    for id, path, time in (1, "/lxc.payload.first", 0), (2, "/lxc.payload.second", ns(500)):
        machine.tasks.append(state(31, "Q", id, texts=[path, ""]))
        machine.tasks.append(state(32, "Q2I", id, 7, 0, time=time))
    for start in 100, 700:
        machine.run(7, 0, start, start + 100)
        machine.run(8, 1, start, start + 100)
    with Lookback(build, work) as driver:
        driver("export", "-o", "out.db", machine.write(work / "in.lbk"))
    runs = sqlite3.connect(work / "out.db").execute(
        "SELECT tid, container_name FROM thread_states JOIN tasks USING (task) "
        "WHERE state = 'running' ORDER BY start_ns, tid"
    )
    assert list(runs) == [(7, "first"), (8, "first"), (7, "second"), (8, "second")]


@pytest.mark.parametrize("name, tids", [("first", {7, 8}), ("second", {7, 8, 9}), ("third", set())])
def test_readers_choose_the_processes_that_were_ever_in_a_container(build, work, name, tids):
    machine = MadeUpMachine(1000)
    for tid, pid in (7, 7), (8, 7), (9, 9), (10, 10):
        machine.thread(tid, "shop", pid)
        machine.run(tid, 0, tid * 50, tid * 50 + 10)
    for id, path in (1, "/lxc.payload.first"), (2, "/lxc.payload.second"):
        machine.tasks.append(state(31, "Q", id, texts=[path, ""]))
    for id, pid, time in (1, 7, 0), (2, 9, 0), (2, 7, ns(900)):
        machine.tasks.append(state(32, "Q2I", id, pid, 0, time=time))
    path = machine.write(work / "in.lbk")
    events = Snapshot(path, build).switches("--container", name)
    assert {event["tid"] for event in events} - {0} == tids
    with Lookback(build, work) as driver:
        driver("export", "--container", name, "-o", "out.db", path)
    runs = sqlite3.connect(work / "out.db").execute(
        "SELECT tid FROM thread_states JOIN tasks USING (task)"
    )
    assert {tid for (tid,) in runs} == tids


@pytest.mark.parametrize("operand", ["in.lbk", "."])
def test_a_containers_stall_is_found_behind_many_longer_ones_of_another(build, work, operand):
    machine = MadeUpMachine(3_000_000)
    for pid, name in (7, "loud"), (8, "quiet"):
        machine.thread(pid, "shop")
        machine.tasks.append(state(31, "Q", pid, texts=[f"/lxc.payload.{name}", ""]))
        machine.tasks.append(state(32, "Q2I", pid, pid, 0))
    for start in range(1000, 2_500_000, 100_000):
        machine.stall(7, start, start + 50_000)
    machine.stall(8, 2_600_000, 2_620_000)
    machine.write(work / "in.lbk")
    with Lookback(build, work) as driver:

        def victims(*options):
            found = json.loads(driver("explain", "--json", *options, operand).stdout)
            return [stall["pid"] for stall in found["stalls"]]

        assert victims() == victims("--container", "loud") == [7] * 20
        assert victims("--container", "quiet") == [8]
        said = driver("explain", "--container", "absent", operand).stdout
    assert said.startswith("No stall in absent;")
