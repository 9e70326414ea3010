"""Kernels that preempt a tracepoint's BPF program skip its other runs on that CPU meanwhile."""

import json
import shutil
import struct

import pytest

from machine import Machine
from support import Snapshot

pytestmark = pytest.mark.guest
CHILDREN = 3000
# The kernel's own counts, for every program that is loaded.
PROGRAMS = "bpftool --json prog show"


@pytest.fixture(scope="session")
def single_cpu_guest(boot):
    with boot(cpus="1") as guest:
        yield guest


@pytest.fixture
def machine(single_cpu_guest):
    yield Machine(single_cpu_guest)
    single_cpu_guest.run("lookback stop")
    shutil.rmtree(single_cpu_guest.out / "snapshots", ignore_errors=True)


@pytest.mark.routinely_on("newest")
def test_no_child_leaves_the_scope_while_another_parent_is_preempted_in_its_fork(machine):
    machine(
        "lookback run --slow none --dir /out/snapshots --span child=in_child@$(command -v racing) "
        f"-- racing forks {CHILDREN}"
    )
    events = Snapshot(max(machine.out.glob("snapshots/*.lbk"))).events("-e", "app:child")
    assert len({event["pid"] for event in events if event["phase"] == "begin"}) == CHILDREN


def names_written(machine):
    """How many records the ring of names has had. Only a recovery would show them."""
    (control,) = json.loads(machine("bpftool --json map dump name lb_names_heads"))
    return struct.unpack_from("<Q", bytes(int(byte, 16) for byte in control["value"]), 8)[0]


@pytest.mark.routinely_on("newest")
def test_no_name_is_missed_while_another_task_is_preempted_in_its_renaming(machine):
    machine("start")
    before = names_written(machine)
    renames = int(machine("racing renames 2000"))
    # The rest are the starts and execs of the jobs' own few processes.
    assert 0 <= names_written(machine) - before - renames < 30


def check_skipped(skipped, least, most):
    """`least` and `most` are the kernel's lists from before and after the report."""
    counts = [sum(each.get("recursion_misses", 0) for each in ours) for ours in (least, most)]
    assert counts[0] <= skipped["total"] <= counts[1]
    assert skipped["total"] == sum(each["runs"] for each in skipped["programs"])


@pytest.mark.routinely_on("newest")
@pytest.mark.only_on("newest")
def test_skipped_runs_are_shown_as_the_kernel_counts_them_also_after_an_adoption(machine):
    start = "start --metrics /out/lookback.prom\n"
    machine(
        start + f"until {PROGRAMS} | grep -q 'lb_name_changed[^}}]*recursion_misses'; do\n"
        "racing renames 500; done"
    )
    for adopted in False, True:
        least, status, most = map(
            json.loads, machine(f"{PROGRAMS}; lookback status --json; {PROGRAMS}").splitlines()
        )
        check_skipped(status["skipped_runs"], least, most)
        assert status["adopted"] == adopted and status["skipped_runs"]["total"]
        assert "of lb_name_changed" in machine("lookback status")
        if not adopted:
            machine(f"kill -9 {status['pid']}; await '! lookback status 2>/dev/null'; {start}")
    snapshot = machine.snapshot()
    total = snapshot.info["skipped_runs"]["total"]
    assert total >= status["skipped_runs"]["total"]
    assert "of lb_name_changed" in machine(f"lookback info /out/snapshots/{snapshot.path.name}")
    metrics = (machine.out / "lookback.prom").read_text()
    metric = int(metrics.split("\nlookback_bpf_runs_skipped_total ")[1].split()[0])
    assert metric >= status["skipped_runs"]["total"]
