"""Stalls that need a whole machine: devices, memory limits, a kernel module, a paused CPU."""

import signal
import time

import pytest

from planted import ANYWHERE, IN_GUESTS, recording
from support import Snapshot, check_planted, functions, record_in

pytestmark = [pytest.mark.guest, pytest.mark.on_arm64]

PARAMETERS = "/sys/module/lookback_stall/parameters"
# Those whose way through the kernel differs between versions.
ALSO_HERE = ["throttled", "chain-tcp", "mutex", "file-lock", "deadlock"]


def run(guest, options, script):
    return record_in(
        guest, f"lookback run --slow none --dir $out {options} -- sh -c '{script}'", "run"
    )


def triggered(snapshot):
    return next(stall for stall in snapshot.stalls() if stall["triggered"])


def contend_for_mutex(ms):
    return f"""
        echo {ms} >{PARAMETERS}/mutex &
        until grep -q guilty_mutex /proc/$!/stack; do :; done
        echo 1 >{PARAMETERS}/mutex
    """


MARKS = {"irqoff": [pytest.mark.needs_module]}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=MARKS.get(name, [])) for name in [*IN_GUESTS, *ALSO_HERE]]
)
def test_a_planted_stall_is_explained(stall_guest, name):
    planted = (ANYWHERE | IN_GUESTS)[name]
    snapshot = check_planted(planted, lambda script, folder: record_in(stall_guest, script, folder))
    assert not snapshot.info["notices"]
    if name == "throttled":
        assert triggered(snapshot)["cause"]["limit"]["quota_ns"] == 20e6
    if name == "reclaim":
        row = snapshot.profile("reclaim")["rows"][0]
        assert row["key"] == "cgroup" and "try_to_free_mem_cgroup_pages" in functions(row)


@pytest.mark.routinely_on("6.12")
def test_a_slow_device_fires_by_name_and_has_its_row(stall_guest):
    snapshot = run(stall_guest, "--slow io:/dev/nullb0=100ms", "planted fsync /dev/nullb0")
    stall, (row,) = triggered(snapshot), snapshot.profile("io")["rows"]
    assert (stall["kind"], stall["name"], stall["cause"]["kind"]) == ("io", "nullb0", "io")
    assert row["key"] == "nullb0" and row["max_ns"] >= 300e6 and row["count"] >= 1


SLOW_DISK = """
mountpoint -q /sys/kernel/config || mount -t configfs none /sys/kernel/config
device=/sys/kernel/config/nullb/slow; mkdir $device
for pair in memory_backed=1 size=16 irqmode=2 completion_nsec=100000000 power=1; do
    echo ${pair#*=} >$device/${pair%=*}
done
disk=/dev/slow; [ -b $disk ] || disk=/dev/nullb$(cat $device/index)
group=/sys/fs/cgroup/small
"""


@pytest.mark.parametrize(
    "before, scenario, after, function, detail",
    [
        pytest.param(
            "modprobe -q crc32c_generic || true; modprobe ext4; mkfs.ext4 -q $disk\n"
            "mkdir /tmp/slow; mount $disk /tmp/slow",
            "fsync /tmp/slow/file",
            "umount /tmp/slow",
            "guilty_sync",
            "a commit of the file system's journal",
            marks=pytest.mark.routinely_on("6.12"),
        ),
        (
            "mkswap $disk; swapon -p 9 $disk",
            "swapped $group/cgroup.procs $group/memory.reclaim",
            "swapoff $disk",
            "guilty_touch",
            "page faults on swapped memory",
        ),
        (
            "echo 262144 >/proc/sys/vm/dirty_bytes",
            "write $disk",
            "echo 20 >/proc/sys/vm/dirty_ratio",
            "guilty_write",
            "dirty pages to be written back",
        ),
    ],
    ids=["journal", "swap", "dirty-pages"],
)
def test_a_wait_behind_a_slow_disk_has_its_name_and_blames_no_kernel_thread(
    stall_guest, before, scenario, after, function, detail
):
    cleanup = f"trap '{after}; rmdir $device' EXIT"
    script = recording(scenario, f"{SLOW_DISK}{cleanup}\n{before}")
    stall = triggered(record_in(stall_guest, script, "disk"))
    cause = stall["cause"]
    print(stall["verdict"], stall["advice"])
    assert (cause["kind"], cause["comm"], cause["function"]) == ("io", "victim", function)
    assert detail in stall["verdict"]


def test_a_request_that_does_not_end_fires(stall_guest):
    setup = (
        "modprobe -r null_blk; modprobe null_blk nr_devices=1 irqmode=2 gb=1 completion_nsec={}\n"
    )
    stall_guest.check(setup.format(2500_000_000))
    try:
        stall = triggered(
            run(
                stall_guest,
                "--slow io=50ms",
                "dd if=/dev/nullb0 of=/dev/null count=1 bs=4k iflag=direct",
            )
        )
    finally:
        stall_guest.check(setup.format(300_000_000))
    assert (stall["name"], stall["comm"], stall["open"]) == ("nullb0", "dd", True)


@pytest.mark.routinely_on("6.12")
@pytest.mark.needs_module
def test_a_kernel_lock_fires_by_its_caller_and_leads_to_its_holder(stall_guest):
    snapshot = run(stall_guest, "--slow lock:guilty_mutex=50ms", contend_for_mutex(600))
    stall, row = triggered(snapshot), snapshot.profile("lock")["rows"][0]
    assert (stall["kind"], stall["name"], row["function"]) == (
        "lock",
        "guilty_mutex",
        "guilty_mutex",
    )
    assert stall["chain"][0]["waiting_for"] == "a kernel lock" and len(stall["chain"]) == 2
    assert stall["cause"]["kind"] == "sleep" and "guilty_mutex" in functions(stall["cause"])


@pytest.mark.routinely_on("6.12")
@pytest.mark.needs_module
def test_a_kernel_lock_names_its_owner_while_the_wait_lasts(stall_guest):
    stall = triggered(run(stall_guest, "--slow lock=50ms", contend_for_mutex(4000)))
    assert stall["open"] and len(stall["chain"]) == 2
    assert stall["cause"]["kind"] == "sleep" and "guilty_mutex" in functions(stall["cause"])


@pytest.mark.needs_module
def test_a_long_soft_interrupt_fires_and_is_not_its_tasks_time(stall_guest):
    snapshot = run(stall_guest, "--slow softirq:tasklet=50ms", f"echo 300 >{PARAMETERS}/softirq")
    stall = triggered(snapshot)
    assert (stall["name"], stall["cause"]["kind"]) == ("TASKLET", "irq")
    (event,) = [
        e for e in snapshot.events("-e", "latency:softirq") if e["fields"]["duration_ns"] > 250e6
    ]
    assert event["fields"]["name"] == snapshot.profile("softirq")["rows"][0]["key"] == "TASKLET"
    (same,) = snapshot.stalls(
        "--tid", stall["tid"], "--from", stall["start_ns"], "--to", event["time_ns"]
    )
    assert same["cause"]["kind"] == "irq" and same["time"]["interrupted_ns"] > 250e6


def test_interrupt_handlers_are_kept_by_name_and_fire(stall_guest):
    snapshot = run(stall_guest, "--slow irq:ttyS0=1us", "echo >/dev/console; sleep 0.2")
    assert (
        snapshot.info["reason"].startswith("irq ttyS0 took")
        and triggered(snapshot)["cause"]["kind"] == "irq"
    )
    assert "ttyS0" in {row["key"] for row in snapshot.profile("irq")["rows"]}


def test_one_long_round_of_reclaim_fires(stall_guest):
    snapshot = run(
        stall_guest, "--slow reclaim=100us", "planted reclaim /sys/fs/cgroup/small/cgroup.procs 12"
    )
    assert (triggered(snapshot)["kind"], triggered(snapshot)["name"]) == ("reclaim", "cgroup")


@pytest.mark.needs_module
def test_late_ticks_find_interrupts_off_within_their_stated_resolution(stall_guest):
    snapshot = run(stall_guest, "--slow irqoff=100ms", f"echo 300 >{PARAMETERS}/irqoff")
    profile = snapshot.profile("irqoff")
    row, cause = profile["rows"][0], triggered(snapshot)["cause"]
    assert row["function"] == cause["function"] == "guilty_irqoff" and cause["kind"] == "irqoff"
    assert row["max_ns"] + profile["resolution_ns"] >= 295e6 and profile["resolution_ns"] == 10e6


def test_a_paused_machine_is_not_the_kernels_fault(stall_guest):
    # It is in the kernel most of the time, and often with interrupts off.
    stall_guest.check(
        "lookback daemon --dir /out/paused --slow irqoff=150ms >/dev/null 2>&1 &\n"
        "until lookback status; do :; done\n"
        "workload pingpong 100000000 0 >/dev/null & echo $! >/tmp/player"
    )
    try:
        for _ in range(8):
            stall_guest.qemu.send_signal(signal.SIGSTOP)
            time.sleep(0.3)
            stall_guest.qemu.send_signal(signal.SIGCONT)
            time.sleep(0.2)
    finally:
        stall_guest.check("kill $(cat /tmp/player); lookback stop")
    (snapshot,) = map(Snapshot, stall_guest.out.glob("paused/*.lbk"))
    pauses = [
        e for e in snapshot.events("-e", "latency:pause") if e["fields"]["duration_ns"] > 250e6
    ]
    assert len(pauses) >= 8 and all(
        row["max_ns"] < 150e6 for row in snapshot.profile("irqoff")["rows"]
    )


@pytest.mark.routinely_on("6.1")
def test_a_return_probe_on_a_task_that_waits_for_a_cpu_makes_no_kernel_warning(stall_guest):
    script = """
    mkdir -p /tmp/tracing; mount -t tracefs tracefs /tmp/tracing; cd /tmp/tracing
    trap 'echo 0 >events/kprobes/nap/enable; echo -:nap >>kprobe_events' EXIT
    echo r99:nap hrtimer_nanosleep >>kprobe_events; echo 1 >events/kprobes/nap/enable
    """
    stall = triggered(record_in(stall_guest, recording("hog", script), "probed"))
    # A busy host may pause the guest for longer than the culprit runs.
    assert "culprit" in [cause["comm"] for cause in (stall["cause"], *stall["other_causes"])]
