"""What needs a whole machine, on each of Debian's kernels."""

import base64
import shutil

import pytest

import ftrace
from machine import Machine
from probing import NINE, Prober, fired
from support import Build, Snapshot, check_marks, functions, spins

pytestmark = [pytest.mark.guest, pytest.mark.on_arm64]


@pytest.fixture(scope="session")
def shared_guest(boot):
    with boot() as guest:
        yield guest


@pytest.fixture
def machine(shared_guest):
    yield Machine(shared_guest)
    shared_guest.run("lookback stop")
    shutil.rmtree(shared_guest.out / "snapshots", ignore_errors=True)


@pytest.mark.routinely_on("6.1")
def test_the_daemon_records_the_whole_machine_with_no_options(machine):
    machine(
        "mkfifo cue; workload on-cue 300 <>cue >said & echo $! >waiter\n"
        "await 'grep -q ready said'\n"
        "lookback daemon >/dev/null 2>/tmp/daemon.log &\n"
        "await 'lookback status >/dev/null 2>&1'\n"
        "echo >cue; alpha 300; await '[ $(wc -l <said) = 2 ]'; kill $(cat waiter)\n"
        "cp $(lookback snapshot) /out/default.lbk; lookback doctor; lookback stop\n"
        "[ $(lookback list | wc -l) = 3 ]; [ ! -e /run/lookback ]"
    )
    snapshot = Snapshot(machine.out / "default.lbk")
    assert snapshot.info["scope"] == "all" and not machine.warnings()
    assert snapshot.info["kernel"] == machine.guest.kernel.release
    assert all(event["comm"] for event in snapshot.events())
    assert spins(snapshot.samples("alpha")) == {"spin_alpha"}
    assert spins(snapshot.samples("workload")) == {"spin_left"}
    assert any(
        machine.guest.kernel.system_call_entry in functions(sample) for sample in snapshot.samples()
    )


@pytest.mark.routinely_on("6.1")
def test_ftrace_saw_the_same_events_in_the_same_order(machine):
    machine(
        "unshare --mount /src/tests/harness/scenarios/beside-ftrace /out/snapshots -- "
        f"taskset -c 0 sh -c '{ftrace.SCRIPT}'"
    )
    folder = machine.out / "snapshots"
    assert (
        ftrace.check_agreement(Snapshot(next(folder.glob("*.lbk"))), folder / "ftrace.txt") > 4000
    )


def test_descendants_resolve_across_a_reused_pid_and_a_wrapped_ring(machine):
    machine(
        "bravo 100000 & trap 'kill $!' EXIT\n"
        "lookback run --slow none --memory 256K --dir /out/snapshots -- "
        "sh -c 'workload pingpong 12000 0\n"
        "workload same-pid 100 $(command -v alpha) $(command -v alpha-no-id)'"
    )
    snapshot = Snapshot(next(machine.out.glob("snapshots/*.lbk")))
    assert snapshot.stream("sched")["overwritten"] and spins(snapshot.samples()) == {"spin_alpha"}
    assert (
        {s["pid"] for s in snapshot.samples("alpha")}
        == {s["pid"] for s in snapshot.samples("alpha-no-id")}
        != set()
    )


def test_programs_resolve_on_an_overlay_that_renumbers_its_inodes(machine):
    machine(
        "modprobe overlay; cd $(mktemp -d); mkdir top base app; mount -t tmpfs none base\n"
        "cp $(command -v alpha alpha-no-id) base\n"
        "mount -t overlay -o lowerdir=top:base,xino=on overlay app; trap 'umount app base' EXIT\n"
        "[ $(stat -c %i app/alpha) != $(stat -c %i base/alpha) ]\n"
        "lookback run --slow none --dir /out/snapshots -- "
        "sh -c 'app/alpha 600; app/alpha-no-id 600'"
    )
    snapshot = Snapshot(next(machine.out.glob("snapshots/*.lbk")))
    for name in "alpha", "alpha-no-id":
        assert spins(snapshot.samples(name)) == {"spin_alpha"}
    assert any(f["build_id"] for f in snapshot.info["files"] if f["path"].endswith("app/alpha"))


def test_a_cgroup_scope_follows_who_joins_also_after_it_is_made_again(machine):
    join = "sh -c 'echo $$ >/sys/fs/cgroup/service/worker/cgroup.procs; exec {} 300'"
    machine(
        f"mkdir -p /sys/fs/cgroup/service/worker; start --cgroup /service; bravo 300\n"
        f"{join.format('alpha')}; rmdir /sys/fs/cgroup/service{{/worker,}}\n"
        "mkdir -p /sys/fs/cgroup/service/worker; lookback status\n" + join.format("workload deep 1")
    )
    assert spins(machine.snapshot().samples()) == {"spin_alpha", "spin_left"}


def test_a_programs_marks_hold_the_kernels_events_on_this_kernels_clock(machine):
    machine(
        "lookback run --slow none --dir /out/snapshots -- "
        "unshare --pid --fork --time --monotonic 864000 traced rally 300"
    )
    check_marks(Snapshot(next(machine.out.glob("snapshots/*.lbk"))), 300)


@pytest.mark.routinely_on("6.1")
def test_a_crash_fires_and_a_stripped_programs_probes_have_their_values(machine):
    with Prober(Build("release"), machine.out) as prober:
        prober.cache(prober.compile("app", compiler=machine.guest.kernel.compiler))
        prober.shell("llvm-strip app; lookback probe archive -o app.lbp app")
    machine(
        "export HOME=/run; cp /out/app .; lookback probe import /out/app.lbp\n"
        "lookback run --slow none --dir /out/snapshots --on crash -e probe:nine@./app -- "
        "sh -c './app; workload abort; true'"
    )
    crashed = Snapshot(min(machine.out.glob("snapshots/*.lbk")))
    (crash,) = crashed.read("explain")[0]["crashes"]
    assert crash["signal"] == 6 and fired(crashed) == [("nine", NINE)]
    assert not crashed.info["notices"]


def module_frames(snapshot, module):
    return {
        frame["function"]
        for sample in snapshot.samples()
        for frame in sample["stack"]
        if frame["module"] == module
    }


def test_a_module_loaded_later_has_symbols_and_none_outlive_it(machine):
    machine(
        "start -F 499; modprobe brd rd_nr=1 rd_size=65536; lookback status\n"
        "for i in 1 2 3; do dd if=/dev/zero of=/dev/ram0 bs=1M count=60 oflag=direct; done"
    )
    loaded = machine.snapshot("snapshot")
    assert "brd_submit_bio" in module_frames(loaded, "brd")
    machine("modprobe -r brd; modprobe loop; lookback status")
    in_brd = {
        frame["address"]
        for sample in loaded.samples()
        for frame in sample["stack"]
        if frame["module"] == "brd"
    }
    assert {
        frame["function"]
        for sample in machine.snapshot().samples()
        if sample["time_ns"] < loaded.info["end_ns"]
        for frame in sample["stack"]
        if frame["address"] in in_brd
    } == {None}


def test_a_frozen_file_system_holds_up_only_the_snapshot(machine):
    machine(
        "load_ext4 brd; mke2fs -q -t ext4 /dev/ram1\n"
        "mkdir disk; mount /dev/ram1 disk; start --dir disk/snapshots; fsfreeze -f disk\n"
        "lookback snapshot >path & await 'lookback status | grep \"1 under way\"'\n"
        "workload named meanwhile; [ ! -s path ]; fsfreeze -u disk; wait $!\n"
        "lookback info $(cat path); cp $(lookback stop) /out/thawed.lbk\n"
        "umount disk; modprobe -r brd"
    )
    assert "meanwhile" in {
        event["comm"] for event in Snapshot(machine.out / "thawed.lbk").switches()
    }


def test_without_unnamed_files_a_dead_writers_draft_is_cleared_away(machine):
    # 9p has no O_TMPFILE.
    machine(
        "start; cd /out/snapshots; touch -d '1 hour ago' .lookback-draft-0123456789abcdef .other"
    )
    path = machine.snapshot().path
    assert sorted(path.parent.iterdir()) == [path.with_name(".other"), path]


def check_wall_times(snapshot, marks):
    """Each mark's events must fall within the wall times that it read itself."""
    for name, line in marks.items():
        before, after = map(int, line.split())
        times = [event["wall_ns"] for event in snapshot.switches() if event["comm"] == name]
        assert len(times) >= 10 and all(before - 10**6 < ns < after + 10**6 for ns in times)


def test_wall_times_are_right_on_both_sides_of_a_clock_step(machine):
    step = "lookback status >/dev/null; date -s '{}' >/dev/null; lookback status >/dev/null"
    lines = machine(
        f"start; workload mark one; {step.format('+3 hours')}; workload mark two\n"
        f"{step.format('3 hours ago')}; workload mark three"
    ).splitlines()
    snapshot = machine.snapshot()
    check_wall_times(snapshot, dict(zip(["one", "two", "three"], lines)))
    assert snapshot.info["end_ns"] - snapshot.info["start_ns"] < 3600e9


def test_hidden_kernel_addresses_cost_only_the_names_of_kernel_frames(machine):
    machine("echo 2 >/proc/sys/kernel/kptr_restrict; start; alpha 300")
    snapshot = machine.snapshot()
    machine("echo 0 >/proc/sys/kernel/kptr_restrict")
    (message,) = machine.warnings()
    assert "no names for kernel frames" in message and "kptr_restrict" in message
    kernel = [
        frame for sample in snapshot.samples() for frame in sample["stack"] if frame["kernel"]
    ]
    assert kernel and all(
        not f["function"] and "hides its addresses" in f["problem"] for f in kernel
    )
    assert spins(snapshot.samples()) == {"spin_alpha"}


# The scope keeps symbol look-ups off the shared folders, where they would hang.
SUSPEND = """
lookback daemon --pid $$ --dir /snapshots --runtime-dir /runtime >/dev/null 2>&1 &
export LOOKBACK_RUNTIME_DIR=/runtime
until lookback status >/dev/null 2>&1; do :; done
workload mark one >marks; lookback status >/dev/null
echo core >/sys/power/pm_test; echo deep >/sys/power/mem_sleep; echo mem >/sys/power/state
lookback status >/dev/null; workload mark two >>marks; busybox taskset 2 alpha 300
echo "marks:" $(busybox cat marks) "file: $(busybox base64 -w 0 $(lookback stop)) end."
"""


def test_a_suspend_invents_no_time_and_sampling_resumes(boot):
    # Shared folders do not survive a suspend, so this runs from memory and reports on the console.
    with boot() as guest:
        (guest.out / "suspend.sh").write_text(SUSPEND)
        guest.check(
            "mkdir -p root/{bin,proc,sys,dev}; cd root\n"
            "cp /busybox $(type -P lookback workload alpha) bin\n"
            "cp --parents $(ldd bin/lookback | grep -o '/[^ ]*') .; cp /out/suspend.sh .\n"
            "for folder in proc sys dev; do mount --bind /$folder $folder; done\n"
            "PATH=/bin /busybox chroot . /bin/busybox sh suspend.sh &>/dev/console &"
        )
        marks = guest.await_console(r"marks: (\d+ \d+) (\d+ \d+) file: (\S+) end", 90)
    *lines, encoded = marks.groups()
    (guest.out / "woken.lbk").write_bytes(base64.b64decode(encoded))
    snapshot = Snapshot(guest.out / "woken.lbk")
    check_wall_times(snapshot, dict(zip(["one", "two"], lines)))
    first, last = (
        next(event for event in snapshot.switches() if event["comm"] == name)
        for name in ("one", "two")
    )
    assert (last["wall_ns"] - first["wall_ns"]) - (last["time_ns"] - first["time_ns"]) > 2e9
    assert spins(snapshot.samples()) == {"spin_alpha"}


@pytest.mark.routinely_on("6.12")
def test_lockdown_is_named_and_the_rest_works(boot):
    with boot(append="lockdown=confidentiality") as guest:
        machine = Machine(guest)
        machine("start; alpha 300")
        snapshot = machine.snapshot()
        (message,) = machine.warnings()
    assert "lockdown" in message and "interrupt" in message
    assert {event["fields"]["context"] for event in snapshot.events("-e", "sched_waking")} == {None}
    assert spins(snapshot.samples("alpha")) == {"spin_alpha"}


def test_cpus_keep_their_ids_come_and_go_and_absent_ones_cost_nothing(boot):
    def switch(cpu, online):
        return f"echo {online} >/sys/devices/system/cpu/cpu{cpu}/online"

    with boot(cpus="128", append="maxcpus=4") as guest:
        machine = Machine(guest)
        machine(
            f"grep -qx 0-127 /sys/devices/system/cpu/possible; {switch(1, 0)}\n"
            "start --memory 3M; taskset -c 3 alpha 200; lookback status"
        )
        at_start = machine.status()
        machine(
            f"{switch(3, 0)}; {switch(3, 1)}; {switch(1, 1)}; lookback status\n"
            "taskset -c 3 bravo 200; taskset -c 1 workload deep 1 200"
        )
        at_end, snapshot = machine.status(), machine.snapshot()
        assert not machine.warnings()
    assert [stream["rings"] for stream in at_start["streams"]] == [3, 3, 3]
    assert at_start["capacity_bytes"] == 3 * 2**20
    assert 3.9 * 2**20 < at_end["capacity_bytes"] <= 4 * 2**20
    for name, cpu in ("alpha", 3), ("bravo", 3), ("left", 1):
        assert {
            sample["cpu"] for sample in snapshot.samples() if f"spin_{name}" in functions(sample)
        } == {cpu}
    assert {event["cpu"] for event in snapshot.switches()} == {0, 1, 2, 3}
    assert {event["comm"] for event in snapshot.switches() if event["cpu"] == 1} >= {"swapper/1"}


@pytest.mark.routinely_on("6.1")
def test_this_kernels_objects_say_what_was_waited_for(machine):
    """They are read where the kernel keeps them, which changes from one version to the next."""
    programs = "networked silent; locking retried-file /tmp/lock"
    machine(
        "STALL_MS=1000 lookback run --dir /out/snapshots --slow span:request=200ms --cooldown 0"
        f" -- sh -c '{programs}'"
    )
    stalls = sorted(Snapshot(machine.out / "snapshots").stalls(), key=lambda each: each["start_ns"])
    silent, retried = stalls
    assert silent["cause"]["connection"]["peer"].startswith("127.0.0.1:")
    assert [step["comm"] for step in retried["chain"]] == ["victim", "culprit"]
