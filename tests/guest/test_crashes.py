"""Kernels that really panic, hang, reboot and kexec, with KASLR on."""

import json
import re
import shutil
import subprocess
import time

import pytest

from guest_kernels import prepare_crash_tools
from machine import PRELUDE, Machine
from manual import example
from support import COUNTED, TRACEFS, Build, Snapshot, counts, offsets

pytestmark = [pytest.mark.guest, pytest.mark.any_preemption]
FIRST, MORE = 300, 40
TRACED = f"{COUNTED[0]} {COUNTED[1]} --filter '{COUNTED[3]}'"
STREAMED = TRACED.replace(COUNTED[1], f"{COUNTED[1]}/stream/")
PANIC = "/proc/sysrq-trigger c"
HANG = "/sys/module/lookback_stall/parameters/hang 1"
PANICS = ["Kernel panic - not syncing: sysrq triggered crash"]
HANGS = ["detected stalls on CPUs", "soft lockup"]
ALIGNED_HEAP = "LD_PRELOAD=/src/build/release/tests/aligned_heap.so"
TOOLS = "LD_LIBRARY_PATH=/src/build/guest/tools/usr/lib/x86_64-linux-gnu"
KEXEC = TOOLS + " kexec -s {} /kernel/boot/vmlinuz-* --initrd /out/.jobs/initramfs --append '{}'"
# Once the recorder has the kernel's symbols, and then a mirror of everything so far.
SETTLE = """
await '! grep -qsx lookback-ksyms /proc/[0-9]*/comm'
now=$(lookback status --json | sed -E 's/.*"time_ns":([0-9]+).*/\\1/')
mirrored() { lookback status --json | sed -nE 's/.*"mirrored_ns":([0-9]+).*/\\1/p'; }
if lookback status --json | grep -q '"persist":{'; then await '(( $(mirrored)0 / 10 > now ))'; fi
"""


def count_then(ending, before_the_end=""):
    """On CPU 1: FIRST counts, then the recorder catches up, then MORE and the end."""
    return (
        f"{PRELUDE} coproc taskset 2 last_words {FIRST} {MORE} {ending}\n"
        f"read -r <&${{COPROC[0]}}; {SETTLE} {before_the_end}\n"
        "echo >&${COPROC[1]}; wait $COPROC_PID"
    )


def recover(source, folder):
    """On this machine, whose kernel is another. Returns the report, and the snapshot."""
    command = [Build("release").lookback, "recover", "--json", "--dir", folder, source]
    (found,) = json.loads(subprocess.check_output(command))["snapshots"]
    assert not found["bad_pages"], found
    return found, Snapshot(found["path"])


def reaches(found):
    return {stream["name"]: stream["reach"] for stream in found["streams"]}


def check_unbroken(snapshot):
    """Each CPU's switches must lead from one to the next. Returns the counter's sleeps."""
    running = {}
    switches = snapshot.switches("--from", f"{snapshot.info['complete_from_ns'] / 1e9 + 1e-6:.9f}")
    for event in switches:
        assert running.get(event["cpu"], event["tid"]) == event["tid"], event
        running[event["cpu"]] = event["fields"]["next_pid"]
    assert len(running) == 2 and not snapshot.events("-e", "lookback:lost")
    asleep = [event["comm"] for event in switches if event["fields"]["prev_state"] == "S"]
    return asleep.count("last_words"), asleep.count("last-breath")


def check_ordinary(snapshot, module=None):
    """It has the symbols and the tables of the kernel that died."""
    frames = [frame for event in snapshot.samples() for frame in event["stack"] if frame["kernel"]]
    names = {frame["function"] for frame in frames}
    assert "do_syscall_64" in names and sum(not f["function"] for f in frames) < len(frames) / 10
    assert not module or module in {frame["module"] for frame in frames}
    assert snapshot.profile("runq")["count"] > FIRST
    assert snapshot.info["hostname"] == "guest" and snapshot.info["wall_ns"]


def waits(snapshot, *options):
    profile = ["export", "-f", "folded", "--profile", "offcpu", "-o", "-", *options]
    return subprocess.check_output([snapshot.build.lookback, *profile, snapshot.path])


def check_last_moment(snapshot):
    (report,) = snapshot.read("explain")
    assert [cpu["cpu"] for cpu in report["cpus"]] == [0, 1]
    assert report["cpus"][1]["comm"] == "last-breath"
    return report["cpus"][1]


@pytest.mark.routinely_on("6.12")
@pytest.mark.needs_module
def test_a_guest_that_hangs_gives_its_history_to_every_kind_of_dump(boot, stall_guest, work):
    with boot(expects=HANGS) as guest:
        machine = Machine(guest, modules_of=stall_guest)
        machine(f"{ALIGNED_HEAP} start {TRACED}; insmod /out/lookback_stall.ko")
        busy = "echo 300 >/sys/module/lookback_stall/parameters/preemptoff"
        guest.submit(count_then(HANG, f"{busy}; lookback snapshot"))
        guest.await_console("hanging for good", 120)
        # The silence that `explain` is to notice.
        time.sleep(1)
        guest.order("stop")
        for name in "elf", "kdump-zlib":
            guest.order(
                "dump-guest-memory", paging=False, protocol=f"file:{work}/{name}", format=name
            )
        guest.order("pmemsave", val=0, size=2**30, filename=f"{work}/raw")

    results = [recover(work / name, work / f"{name}.out") for name in ("elf", "kdump-zlib", "raw")]
    assert len({found["events"] for found, _ in results}) == 1
    found, snapshot = results[0]
    assert (
        reaches(found).items()
        >= dict(sched="last_event", app="last_event", ftrace="last_drain").items()
    )
    assert list(counts(snapshot).values()) == [list(range(FIRST + MORE))]
    assert offsets(snapshot) == list(range(FIRST))
    before, after = check_unbroken(snapshot)
    assert before >= FIRST and after >= MORE
    check_ordinary(snapshot, module="lookback_stall")
    assert "has no event at all in the last" in check_last_moment(snapshot)["verdict"]
    (program,) = snapshot.info["programs"]
    assert (program["verified"], program["uid"], found["programs_unverified"]) == (False, 0, 1)


def test_a_crash_kernel_saves_the_recording_and_a_filtered_dump_keeps_it(boot, work):
    prepare_crash_tools()
    with boot(append="crashkernel=256M", expects=PANICS) as guest:
        machine = Machine(guest)
        line = "console=ttyS0 quiet nr_cpus=1 irqpoll reset_devices"
        machine(f"{KEXEC.format('-p', line)}; start {STREAMED}")
        streamed = f"""await 'lookback status --json | grep -q "stream.:..events.:{FIRST},"'"""
        guest.restart(count_then(PANIC, streamed))
        said = machine(
            "grep MemTotal /proc/meminfo; /src/examples/lookback-kdump /out/crash\n"
            "makedumpfile -l -d 31 --message-level 0 /proc/vmcore /out/filtered >/dev/null"
        )
    assert int(said.split()[1]) < 256 * 1024
    (path,) = (guest.out / "crash").iterdir()
    whole = Snapshot(path)
    found, filtered = recover(guest.out / "filtered", work)
    assert list(counts(whole).values()) == [list(range(FIRST + MORE))]
    assert found["programs_missing"] == 1 and "no events of 1 of 1 programs" in str(
        found["notices"]
    )
    assert filtered.stream("sched") == whole.stream("sched")
    for snapshot in whole, filtered:
        counted = offsets(snapshot)
        assert counted == list(range(len(counted))) and len(counted) >= FIRST
        before, after = check_unbroken(snapshot)
        assert before >= FIRST and after >= MORE
        check_ordinary(snapshot)
        check_last_moment(snapshot)


FORMAT, MOUNT = example("guides/crashes#try-persistent-memory-without-the-hardware").splitlines()
MOUNT_DAX = f"""
load_ext4 nd_e820 nd_pmem; await '[ -e /dev/pmem0 ]'; mkdir -p /mnt/pmem
[ -e /out/made ] || >/dev/null 2>&1 {FORMAT}
touch /out/made; {MOUNT}
"""
KEPT = "/mnt/pmem/lookback"
START_PERSISTING = f"start --persist {KEPT} {TRACED}"
RESERVED = "memmap=10M$0x20000000 trace_instance=lookback^traceoff@0x20000000:10M"
AWAIT_MIRROR = """await 'lookback status --json | grep -q "mirrored_ns.:[0-9]"'"""
# From the first moment, as much as the kernel can trace.
HEAVY = "trace_event=kmem:*,sched:*,irq:* trace_buf_size=4M"


def test_three_crashes_in_a_row_each_come_back_from_persistent_memory(boot, stall_guest):
    prepare_crash_tools()
    assert stall_guest.check("lookback boot --persist").strip() == RESERVED
    line = f"memmap=64M!768M {RESERVED}"
    with boot(append=line, reboots=True, expects=PANICS) as guest:
        has_buffer = guest.version != "6.1"
        machine = Machine(guest)
        boots = []
        kexec = KEXEC.format("-l", f"console=ttyS0 quiet panic=-1 {line} {HEAVY}")
        # A kexec, a panic, and a reset with the daemon dead already.
        for prepare, ending, before_the_end in (
            (kexec, "/dev/null -", ""),
            ("", PANIC, ""),
            (
                "",
                "/proc/sysrq-trigger b",
                "kill -9 $(lookback status | grep -oPm1 '(?<=pid )\\d+')",
            ),
        ):
            machine(f"{MOUNT_DAX} {START_PERSISTING}; {prepare}")
            boots.append(status := machine.status())
            assert not machine.warnings()
            guest.restart(
                count_then(ending, before_the_end) + (f"; {TOOLS} kexec -e" if prepare else "")
            )
        doctor = machine(f"{MOUNT_DAX} lookback doctor --persist {KEPT} | grep survives")
        machine(f"{START_PERSISTING}; lookback stop")
        assert machine(f"ls -A {KEPT}") == ""

    kernel_reach = "last_event" if has_buffer else "last_mirror"
    promised = dict(
        medium="dax", programs="last_event", scheduling=kernel_reach, events=kernel_reach
    )
    assert status["persist"].items() >= promised.items()
    assert "programs to the last event" in doctor and ("persistent buffer" in doctor) == has_buffer
    snapshots = list(map(Snapshot, sorted(guest.out.glob("snapshots/*-recovered-early.lbk"))))
    assert [each.info["boot_id"] for each in snapshots] == [each["boot_id"] for each in boots]
    for snapshot in snapshots:
        assert list(counts(snapshot).values()) == [list(range(FIRST + MORE))]
        assert snapshot.info["programs"][0]["verified"]
        counted, (before, after) = offsets(snapshot), check_unbroken(snapshot)
        assert counted == list(range(len(counted))) and min(len(counted), before) >= FIRST
        assert not has_buffer or (len(counted) == FIRST + MORE and after >= MORE)
        check_ordinary(snapshot)
    for snapshot in snapshots[1:] if has_buffer else []:
        assert check_last_moment(snapshot)["last_traced"] in (COUNTED[1], None)


def test_a_crash_while_the_persistent_buffer_is_saved_loses_nothing(boot, kernel):
    """On 6.1 the parameters do nothing, and the crash comes as the snapshot is written."""
    with boot(append=f"memmap=64M!768M {RESERVED}", reboots=True, expects=PANICS) as guest:
        machine = Machine(guest)
        machine(f"{MOUNT_DAX} {START_PERSISTING} --persist-interval 1h; workload pingpong 3000 0")
        guest.restart(f"taskset 2 last_words {FIRST} {MORE} {PANIC}")
        is_under_way = (
            f"(( $(cat {KEPT}/*/*buffer.pages | wc -c) > 99999 ))"
            if kernel != "6.1"
            else "ls /out/snapshots/*.lbk"
        )
        guest.restart(
            f"{PRELUDE} {MOUNT_DAX}\n"
            f"lookback daemon --dir /out/snapshots --persist {KEPT} &\n"
            f"until {is_under_way}; do :; done; echo c >/proc/sysrq-trigger"
        )
        machine(f"{MOUNT_DAX} {START_PERSISTING}; lookback stop")
    snapshots = map(Snapshot, guest.out.glob("snapshots/*-recovered-early.lbk"))
    (snapshot,) = filter(counts, snapshots)
    assert list(counts(snapshot).values()) == [list(range(FIRST + MORE))]
    if kernel != "6.1":
        assert (
            offsets(snapshot) == list(range(FIRST + MORE)) and check_unbroken(snapshot)[1] >= MORE
        )


def test_a_cpu_that_the_persistent_buffer_lost_is_named_and_invents_no_stall(boot, kernel):
    """Linux 7.3 empties the first CPU's as it boots. Here it is done by hand."""
    with boot(append=f"memmap=64M!768M {RESERVED}", reboots=True, expects=PANICS) as guest:
        machine = Machine(guest)
        machine(f"{MOUNT_DAX} {START_PERSISTING}")
        guest.restart(count_then(PANIC))
        machine(
            f"{MOUNT_DAX} mount -t tracefs tracefs {TRACEFS}\n"
            f"(: >{TRACEFS}/instances/lookback/per_cpu/cpu0/trace) || true\n"
            f"{START_PERSISTING}; lookback stop"
        )
    (snapshot,) = map(Snapshot, guest.out.glob("snapshots/*-recovered-early.lbk"))
    notices = str(snapshot.info["notices"])
    if kernel == "6.1":
        assert "no kernel events after the last mirror" in notices
        return
    (mirrored,) = re.findall(r"no events of CPU 0 after the last mirror, at (\d+\.\d{9})", notices)
    mirrored_ns = int(mirrored.replace(".", ""))
    later = snapshot.switches("--from", mirrored_ns + 1)
    assert {event["cpu"] for event in later} == {1}
    assert offsets(snapshot) == list(range(FIRST + MORE))
    lost, kept = snapshot.read("explain")[0]["cpus"]
    assert lost["unknown_ns"] == kept["last_event_ns"] - mirrored_ns
    assert lost["verdict"].endswith("before the end. Nothing is known of it after that.")
    assert (kept["comm"], kept["unknown_ns"]) == ("last-breath", 0)
    window = "--from", str(mirrored_ns + 1), "--to", str(later[-1]["time_ns"])
    (stall,) = snapshot.stalls("--tid", kept["tid"], *window)
    assert stall["cause"]["kind"] == "unknown"
    assert waits(snapshot) and not waits(snapshot, *window)


def test_a_damaged_page_of_the_persistent_buffer_is_reported(boot, kernel):
    """Linux 6.12 drops all of that CPU's pages, and 7.3 only the one."""
    length_field = 0x20000000 + (5 << 20) + 100 * 4096 + 8
    with boot(append=f"memmap=64M!768M {RESERVED}", reboots=True, expects=PANICS) as guest:
        machine = Machine(guest)
        machine(
            f"{MOUNT_DAX} {START_PERSISTING} --persist-interval 1h\n{AWAIT_MIRROR}\n"
            "workload pingpong 5000 1; workload pingpong 100 0\n"
            f"printf '\\377\\177' | dd of=/dev/mem bs=1 seek={length_field}"
        )
        guest.restart("echo c >/proc/sysrq-trigger")
        machine(f"{MOUNT_DAX} {START_PERSISTING}; lookback stop")
    (snapshot,) = map(Snapshot, guest.out.glob("snapshots/*-recovered-early.lbk"))
    said = {"6.1": "no kernel events after", "6.12": "no events of CPU 1 after"}
    assert said.get(kernel, "persistent buffer was damaged") in str(snapshot.info["notices"])


def test_a_persistent_buffer_that_wrapped_leaves_a_hole_that_no_wait_spans(boot, kernel):
    with boot(
        append=f"memmap=64M!768M {RESERVED.replace('10M', '512K')}", reboots=True, expects=PANICS
    ) as guest:
        machine = Machine(guest)
        machine(
            f"{MOUNT_DAX} {START_PERSISTING} --persist-interval 1h\n{AWAIT_MIRROR}\n"
            "workload pingpong 5000 1; workload pingpong 100 0"
        )
        guest.restart("echo c >/proc/sysrq-trigger")
        machine(f"{MOUNT_DAX} {START_PERSISTING}; lookback stop")
    (snapshot,) = map(Snapshot, guest.out.glob("snapshots/*-recovered-early.lbk"))
    notices = str(snapshot.info["notices"])
    assert ("had overwritten them" in notices) == (kernel != "6.1")
    for hole in re.findall(r"not all events from (\d+\.\d{9}) to (\d+\.\d{9})", notices):
        assert not waits(snapshot, "--from", hole[0], "--to", hole[1])


MOUNT_DISK = """
load_ext4 virtio_blk; await '[ -e /dev/vda ]'
mkdir /mnt; mount /dev/vda /mnt
"""


def test_an_ordinary_disk_has_everything_up_to_the_last_mirror(boot, work):
    disk = work / "disk"
    subprocess.run(["mkfs.ext4", "-q", disk, "128M"], check=True, stdout=subprocess.DEVNULL)
    with boot(disk=disk, reboots=True, expects=PANICS) as guest:
        machine = Machine(guest)
        machine(f"{MOUNT_DISK} {START_PERSISTING}")
        persist = machine.status()["persist"]
        guest.restart(count_then(PANIC))
        # Nothing is freed while its snapshot is only in memory.
        machine(f"{MOUNT_DISK} start --persist {KEPT} --dir /tmp/volatile; lookback stop")
        (warning,) = machine.warnings()
        machine(f"lookback recover --dir /out/by-hand {KEPT}")
        machine(f"{START_PERSISTING} --dir /out/by-hand; lookback stop")
        assert machine(f"ls -A {KEPT}") == "" and "is kept for later" in warning
    assert (persist["medium"], persist["programs"]) == ("disk", "last_mirror")
    (snapshot,) = map(Snapshot, guest.out.glob("by-hand/*-recovered*"))
    for counted in offsets(snapshot), *counts(snapshot).values():
        assert counted == list(range(len(counted))) and len(counted) >= FIRST
    assert check_unbroken(snapshot)[0] >= FIRST and len(counts(snapshot)) == 1
    check_ordinary(snapshot)


@pytest.mark.routinely_on("6.12")
def test_rings_outlive_their_daemon_and_a_program_its_own_death(stall_guest):
    machine = Machine(stall_guest)
    pid = "$(lookback status | grep -oPm1 '(?<=pid )\\d+')"
    machine(
        f"start; kill -9 {pid}; await '! lookback status 2>/dev/null'\n"
        "workload mark orphan; lookback recover --dir /out/pins /run/lookback; start\n"
        "ulimit -c unlimited; LOOKBACK_RUNTIME_DIR=/nowhere traced count 50 abort || true\n"
        "lookback recover --dir /out/core core; rm core"
    )
    assert machine.status()["adopted"]
    adopted = machine.snapshot()
    assert machine("ls /run; grep -c bpf /proc/mounts || true").split()[-1] == "0"
    (pins,), (core,) = (map(Snapshot, machine.out.glob(f"{name}/*")) for name in ("pins", "core"))
    assert list(counts(core).values()) == [list(range(50))]
    assert sum(event["comm"] == "orphan" for event in pins.switches()) >= 10
    assert adopted.info["state"]["gaps"] == 1
    for snapshot in pins, adopted:
        check_unbroken(snapshot)
    shutil.rmtree(machine.out / "snapshots")
