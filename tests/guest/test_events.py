"""-e and `kmem` where they need a whole machine, on each of Debian's kernels."""

import re
import shutil

import pytest

import fields
from allocations import ACT, check_known, module_sites
from machine import Machine
from support import Snapshot, offsets

pytestmark = pytest.mark.guest
TRACEFS = "/sys/kernel/tracing"


@pytest.fixture
def machine(stall_guest):
    stall_guest.check(f"[ -e {TRACEFS}/events ] || mount -t tracefs tracefs {TRACEFS}")
    yield Machine(stall_guest)
    stall_guest.run("lookback stop; rmmod lookback_kmem")
    shutil.rmtree(stall_guest.out / "snapshots", ignore_errors=True)


@pytest.mark.routinely_on("6.12")
def test_fields_agree_with_ftraces_own_text(machine):
    events = " ".join(f"'{name}'" for name in fields.SAMPLE)
    machine(f"/src/tests/harness/scenarios/fields-beside-ftrace /out/snapshots {events}")
    folder = machine.out / "snapshots"
    events, compared = fields.check_fields(Snapshot(folder), folder)
    assert len(events) >= 40 and len(compared) >= 120


@pytest.mark.needs_module
def test_a_modules_known_allocations_and_leaks_come_out_exactly_also_once_it_is_gone(machine):
    machine(
        "start -F 0 -e 'kmem:*/stream/,initcall' -e kmem:mm_page_alloc/stream,stack/\n"
        f"insmod /out/lookback_kmem.ko; echo known >{ACT}; rmmod lookback_kmem\n"
        "modprobe dummy; lookback stop; rmmod dummy"
    )
    folder = Snapshot(machine.out / "snapshots")
    (report,) = folder.read("kmem")
    at_load = check_known(report)["leak_at_load"]
    assert (at_load["live"], at_load["live_requested_bytes"]) == (3, 9000)
    pages = module_sites(report["pages"])["take_pages"]
    assert (pages["allocations"], pages["live"], pages["live_bytes"]) == (3, 2, 5 * 4096)
    calls = {call["module"]: call for call in folder.read("top")[0]["initcalls"]}
    assert calls["lookback_kmem"]["function"] == "leak_at_load"
    assert calls["lookback_kmem"]["duration_ns"] >= 30e6 and calls["dummy"]["result"] == 0


def test_totals_agree_with_perf_kmem(machine):
    events = ",".join(
        f"kmem:{name}" for name in "kmalloc kfree kmem_cache_alloc kmem_cache_free".split()
    )
    said = machine(
        "coproc calls cue 0; read -r <&${COPROC[0]}; rm -f ask answer; mkfifo ask answer\n"
        f"start -F 0 --pid $COPROC_PID -e {events}\n"
        f"perf record -q -N -B -R -c 1 -p $COPROC_PID -e {events} --control fifo:ask,answer &\n"
        "echo ping >ask; read -r <answer\n"
        "for i in 1 2 3 4 5; do echo much >&${COPROC[1]}; read -r <&${COPROC[0]}; done\n"
        "await 'grep -q pipe /proc/$COPROC_PID/wchan'; echo stop >ask; wait $!; lookback stop\n"
        "LC_ALL=C perf kmem stat --slab --caller -l 0"
    )
    slab = Snapshot(machine.out / "snapshots").read("kmem")[0]["slab"]
    requested, granted, remote, allocations = (
        int(number)
        for number in re.search(
            r"requested: +(\d+)\s.*?allocated: +(\d+)\s.*CPU allocations: (\d+)/(\d+)", said, re.S
        ).groups()
    )
    assert (slab["requested_bytes"], slab["granted_bytes"]) == (requested, granted)
    assert slab["allocations"] == allocations > 100 and slab["remote_frees"] == remote


def test_calls_are_recorded_and_trigger_beside_somebody_elses_tracing(machine):
    theirs = f"{TRACEFS}/instances/theirs"
    state = (
        f"cd {TRACEFS}; cat kprobe_events {{.,{theirs}}}/{{set_event,current_tracer,tracing_on}}"
    )
    before = machine(
        f"mkdir {theirs}; echo 'p:lookback/theirs do_sys_openat2' >>{TRACEFS}/kprobe_events\n"
        f"echo vfs_write >{theirs}/set_ftrace_filter; echo function >{theirs}/current_tracer\n"
        + state
    )
    said = machine(
        "lookback run --slow none -e function:vfs_raed -- true 2>&1 || true\n"
        "lookback run --slow none --dir /out/snapshots -e 'function:*_sys_lseek,lookback:theirs' "
        "--on function:__x64_sys_ftruncate -- sh -c 'calls count 300; echo much | calls cue'\n"
        "start -e function:vfs_read; kill -STOP $!; "
        "kill -KILL $(cat /proc/$!/task/$!/children) $!\n"
        f"wait $! || true; ls {TRACEFS}/instances | grep -c lookback; lookback stop"
    )
    assert "did you mean vfs_read" in said and said.endswith("\n1\n")
    assert machine(state) == before and machine(f"ls {TRACEFS}/instances") == "theirs\n"
    machine(f"grep -q vfs_write {theirs}/trace; rmdir {theirs}; : >{TRACEFS}/kprobe_events")

    first, last = map(Snapshot, sorted(machine.out.glob("snapshots/*.lbk")))
    calls = last.events("-e", "function:__x64_sys_lseek")
    assert 300 <= len(calls) < 305 and {call["comm"] for call in calls} <= {"calls", "sh"}
    assert all(re.match("do_syscall_64|x64_sys_call", c["labels"]["parent_ip"]) for c in calls)
    assert last.events("-e", "lookback:theirs") and first.info["trigger"] == "event"
    assert len(first.events("-e", "function:__x64_sys_ftruncate")) == 1


def test_a_stream_follows_a_cgroup_and_a_cpu_that_comes_back(machine):
    cgroup, cpu = "/sys/fs/cgroup/streamed", "/sys/devices/system/cpu/cpu1/online"
    machine(
        f"mkdir {cgroup}; echo 0 >{cpu}; coproc calls cue; read -r <&${{COPROC[0]}}\n"
        "count() { echo $1 >&${COPROC[1]}; read -r <&${COPROC[0]}; }\n"
        "start --cgroup /streamed -e sys_enter_lseek/stream/ --filter fd==9999; count 10\n"
        f"echo $COPROC_PID >{cgroup}/cgroup.procs\n"
        f"await 'grep -qx $COPROC_PID {TRACEFS}/instances/*/set_event_pid'\n"
        f"count 20; calls count 5; echo 1 >{cpu}; taskset -p 2 $COPROC_PID; count 30\n"
        f"await 'lookback status | grep \"50 events in\"'; rm $(lookback stop)"
    )
    folder = Snapshot(machine.out / "snapshots")
    assert offsets(folder) == list(range(10, 60)) and folder.events()[-1]["cpu"] == 1


def test_every_format_loads_also_those_of_modules(machine):
    said = machine(
        "modprobe -a ext4 kvm sunrpc cfg80211 scsi_mod bridge\n"
        f"cd {TRACEFS}; ({fields.LIST_FORMATS}) >/tmp/formats; cat /tmp/formats"
    )
    assert fields.check_definitions(said) > 1500
    everything = "lookback run --slow none --dir /out/snapshots -e '*:*' -- true 2>&1"
    assert "warning" not in machine(everything)
    assert len(Snapshot(machine.out / "snapshots").info["event_counts"]) > 50
