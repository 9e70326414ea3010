"""What the exports say of a process that moves from one cgroup to another."""

import sqlite3

from located import state
from made_up_machine import MadeUpMachine, ns
from support import Lookback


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
