"""BPF programs that are preempted, nested or skipped lose no event, and invent none."""

import json
from collections import defaultdict

import pytest

from support import Snapshot

pytestmark = pytest.mark.guest


SETUP = """
modprobe null_blk nr_devices=0
mount -t configfs none /sys/kernel/config
add_disk() {
    mkdir /sys/kernel/config/nullb/$1; cd /sys/kernel/config/nullb/$1
    echo $2 >irqmode; echo $3 >completion_nsec; echo 1 >power
}
add_disk inline 0 0; add_disk timed 2 1000000; add_disk stuck 2 3000000000
echo +memory >/sys/fs/cgroup/cgroup.subtree_control; mkdir /sys/fs/cgroup/empty
"""


@pytest.fixture(scope="module")
def guest(boot):
    with boot(cpus="1") as guest:
        guest.check(SETUP)
        yield guest


def run(guest, options, command):
    """Returns what the command printed, and the first snapshot."""
    folder = f"run-{guest.job_count}"
    output = guest.check(f"lookback run --slow none --dir /out/{folder} {options} -- {command}")
    return output, Snapshot(min(guest.out.glob(f"{folder}/*.lbk")))


def time_calls(guest, memory, rounds, burst):
    """Checks that each call is counted, and returns the snapshot and each thread's events."""
    output, snapshot = run(
        guest,
        f"--memory {memory} --span call=timed@$(command -v preempted)",
        f"preempted calls {rounds} {burst}",
    )
    calls, stream, profile = (
        int(output.split()[0]),
        snapshot.stream("spans"),
        snapshot.profile("span"),
    )
    assert (stream["events"] + stream["overwritten"], stream["lost"]) == (2 * calls, 0)
    assert (profile["count"], profile["missed"], profile["dropped"]) == (calls, 0, 0)
    (row,) = profile["rows"]
    assert (row["count"], row["total_ns"]) == (calls, profile["total_ns"])
    events, threads = snapshot.events("-e", "app:call"), defaultdict(list)
    assert len(events) == stream["events"]
    for event in events:
        threads[event["tid"]].append(event)
    for own in threads.values():
        # The ring may have lost the beginning of a thread's first call.
        own = own[len(own) % 2 :]
        for begin, end in zip(own[::2], own[1::2]):
            assert "duration_ns" not in begin["fields"]
            assert end["fields"]["duration_ns"] == end["time_ns"] - begin["time_ns"]
    return stream, threads


@pytest.mark.routinely_on("newest", "rt")
def test_every_call_of_threads_that_preempt_each_other_is_kept(guest):
    stream, threads = time_calls(guest, "256M", rounds=1000, burst=1)
    assert stream["overwritten"] == 0 and len(threads) == 4


@pytest.mark.routinely_on("newest")
def test_a_ring_that_wraps_while_a_writer_is_preempted_stays_whole(guest):
    # Its 8 pages hold under 800 calls.
    stream, _ = time_calls(guest, "256K", rounds=40, burst=800)
    assert stream["events"] > 400 and stream["overwritten"] > 0


def skip_an_end(guest, kind, workload):
    """Checks that nothing triggered, and returns the kind's profile."""
    _, snapshot = run(guest, f"--slow {kind}=1s", f"preempted {workload}")
    assert snapshot.info["reason"] == "command exited with status 0"
    return snapshot.profile(kind)


def skip_a_completion(guest):
    if "-rt-" in guest.kernel.release:
        pytest.skip("this kernel completes these requests in a thread, which interrupts nothing")
    return skip_an_end(guest, "io", "skip-io /dev/inline /dev/timed")


def check_that_a_stuck_request_triggers(guest):
    command = "dd if=/dev/stuck of=/dev/null count=1 bs=4k iflag=direct"
    stalls = run(guest, "--slow io=100ms", command)[1].stalls()
    assert [(stall["name"], stall["open"]) for stall in stalls if stall["triggered"]] == [
        ("stuck", True)
    ]


@pytest.mark.routinely_on("6.1-full")
def test_a_skipped_completion_is_no_stall_and_a_stuck_request_is_one(guest):
    assert skip_a_completion(guest)["missed"] >= 1
    check_that_a_stuck_request_triggers(guest)


def test_the_same_holds_where_lockdown_hides_the_requests(boot):
    with boot(cpus="1", append="lockdown=confidentiality") as guest:
        guest.check(SETUP)
        assert skip_a_completion(guest)["count"] >= 1
        check_that_a_stuck_request_triggers(guest)


@pytest.mark.routinely_on("newest")
def test_reclaim_whose_end_was_skipped_is_missed_and_no_stall(guest):
    if guest.kernel.release.startswith("6."):
        pytest.skip("this kernel never preempts a tracepoint's program")
    workload = "skip-reclaim /sys/fs/cgroup/empty/memory.reclaim"
    assert skip_an_end(guest, "reclaim", workload)["missed"] >= 1


@pytest.mark.routinely_on("6.12")
@pytest.mark.parametrize("spare_too", [False, True])
def test_a_wait_for_a_lock_whose_end_was_skipped_is_no_stall(stall_guest, spare_too):
    # Most locks end a wait with preemption off, so the module has the kernel skip the runs.
    script = f"""
        cd /sys/module/lookback_stall/parameters
        for name in lb_lock_end {"lb_lock_end_spare" if spare_too else ""}; do
            bpftool prog pin name $name /sys/fs/bpf/skipped
            echo -n /sys/fs/bpf/skipped >skip_program
            rm /sys/fs/bpf/skipped
        done
        echo 500 >mutex &
        until grep -q guilty_mutex /proc/$!/stack; do :; done
        echo 4000 >mutex
    """
    _, snapshot = run(stall_guest, "--slow lock=2s", f"sh -ec '{script}'")
    assert snapshot.info["reason"] == "command exited with status 0"
    profile = snapshot.profile("lock")
    assert profile["count"] == 0 and (spare_too or profile["missed"] >= 1)


@pytest.mark.routinely_on("6.1-full")
def test_an_exec_from_another_thread_frees_the_slot_of_its_old_id(guest):
    # A guest's ids are small, so a thread's slot is the one at its id, and begins with that.
    script = """
        for tid in $$ $OLD_TID; do
            bpftool -j map lookup name lb_slots key $((tid % 256)) $((tid / 256)) 0 0
        done
    """
    output, _ = run(guest, "", f"preempted exec sh -c '{script}'")
    new, old = (json.loads(line) for line in output.splitlines())
    assert new["value"][:4] == new["key"] and old["value"][:4] == ["0x00"] * 4


@pytest.mark.routinely_on("6.1-full")
def test_the_end_of_a_wait_for_a_queues_lock_never_takes_that_lock(guest):
    """The deadlock takes three real CPUs that contend, so this checks what rules it out."""
    output, _ = run(guest, "--slow lock=1s", "sh -c 'bpftool -j map; bpftool -j prog'")
    maps, programs = (json.loads(line) for line in output.splitlines())
    queues = {entry["id"] for entry in maps if entry["type"] == "ringbuf"}
    writers = defaultdict(set)
    for program in programs:
        for queue in queues.intersection(program.get("map_ids", [])):
            writers[queue].add(program["name"])
    assert [names for names in writers.values() if "lb_lock_end" in names] == [{"lb_lock_end"}]
