"""Capture from early boot, on each of Debian's kernels."""

import json
import re
import subprocess
from collections import Counter

import pytest

from allocations import ACT, check_known, module_sites
from machine import Machine
from manual import example
from support import Build, Snapshot, counts, spins

pytestmark = [pytest.mark.guest, pytest.mark.any_preemption, pytest.mark.on_arm64]
TRACEFS = "/sys/kernel/tracing"
MOUNT = f"mount -t tracefs tracefs {TRACEFS}\n"
PRINT, TAKE_OVER, *READ = (
    command.strip().removeprefix("sudo ")
    for command in (
        example("guides/boot#tell-the-kernel-what-to-capture"),
        example("guides/boot#save-the-boot"),
        example("guides/boot#find-the-slow-initcalls"),
        example("guides/boot#see-who-allocated-memory"),
    )
)
AWAIT_SAVED = "await 'grep -q saved /tmp/daemon.log'\n"


def parameters(*arguments):
    command = [Build("release").lookback, "boot", "--no-check", *arguments]
    return subprocess.check_output(command, text=True).strip()


def by_cpu(snapshot):
    text = subprocess.check_output([snapshot.build.lookback, "print", snapshot.path])
    return Counter(map(int, re.findall(rb"^\S+ \[(\d+)\]", text, re.M)))


@pytest.mark.needs_module
def test_the_take_over_has_no_gap_and_no_duplicate(boot, stall_guest):
    # Roomy buffers: the slower the emulation, the more is allocated before the end.
    line = stall_guest.check(f"{PRINT} --size 100M").strip()
    with boot(append=line) as guest:
        machine = Machine(guest, modules_of=stall_guest)
        machine(f"insmod /out/lookback_kmem.ko; echo known >{ACT}; echo trade >{ACT}")
        said = machine(
            f"start --boot -F 0 --memory 96M; echo stop >{ACT}; {AWAIT_SAVED} cat {ACT}\n"
            f"{MOUNT} cd {TRACEFS}; cat buffer_size_kb set_event; lookback stop >/dev/null"
        )
        log = machine("cat /tmp/daemon.log")
        # Once it has been taken over, the buffer is anybody's.
        again = machine(
            f"echo theirs >{TRACEFS}/trace_marker; lookback run --slow none --boot -- true 2>&1\n"
            f"grep -c theirs {TRACEFS}/trace; lookback info lookback.out | grep -c kmem:kmalloc"
        )
    traded, remotely, size_kb = map(int, said.split())
    assert size_kb < 1500 and "warning" not in log, log
    assert "taken over already" in again and again.endswith("\n1\n1\n")

    folder = Snapshot(machine.out / "snapshots")
    booted = Snapshot(min(folder.path.glob("lookback-*")))
    (report,), (before,) = folder.read("kmem"), booted.read("kmem")
    trade = check_known(report)["trade"]
    assert (trade["allocations"], trade["remote_frees"]) == (traded, remotely)
    assert (trade["frees"], trade["live"], trade["unseen_frees"]) == (traded - 1, 1, 0)
    assert 20 < module_sites(before["slab"])["trade"]["allocations"] < traded - 20
    assert booted.info["reason"] == "boot" and booted.info["start_ns"] < 1e9
    assert f"about {booted.info['slab_objects_before']:,} slab objects" in log

    calls = booted.read("top")[0]["initcalls"]
    assert calls == sorted(calls, key=lambda call: -call["duration_ns"]) and len(calls) > 400
    assert {call["level"] for call in calls if call["function"] == "inet_init"} == {"fs"}
    (ours,) = (call for call in calls if call["module"] == "lookback_kmem")
    assert ours["duration_ns"] >= 30e6
    names = {event["comm"] for event in booted.events("-e", "initcall_start")}
    assert names >= {"swapper/0", "insmod"} and None not in names
    for command, shown in zip(READ, ["inet_init", "lookback_things"], strict=True):
        words = command.replace("/var/lib/lookback", str(folder.path)).split()[1:]
        said = subprocess.check_output([folder.build.lookback, *words, "-n", "9999"], text=True)
        assert shown in said


def test_the_count_is_the_kernels_own_and_an_overrun_is_reported(boot):
    with boot(append=parameters("--size", "2M", "kmem:kmalloc", "kmem:kfree")) as guest:
        machine = Machine(guest)
        stats = machine(
            f"{MOUNT} cd {TRACEFS}; while grep -q '^overrun: 0' per_cpu/cpu0/stats; do\n"
            "taskset 1 ls -R /sys/devices >/dev/null; done\n"
            "echo 0 >tracing_on; cat per_cpu/cpu[01]/stats\n"
            f"start --boot; {AWAIT_SAVED}"
        )
        booted = Snapshot(min(machine.out.glob("snapshots/*.lbk")))
        warnings = "\n".join(machine.warnings())
    entries, overrun = (
        list(map(int, re.findall(rf"^{key}: (\d+)", stats, re.M))) for key in ("entries", "overrun")
    )
    assert by_cpu(booted) == dict(enumerate(entries))
    assert booted.info["overwritten"] == sum(overrun) > 0 and booted.info["lost"] == 0
    assert f"first {sum(overrun):,} events were overwritten" in warnings
    assert "had been switched off" in warnings and booted.info["slab_objects_before"] is None


SWITCH_TO_SYSTEMD = """
mkdir /new; mount -t tmpfs -o mode=755 tmpfs /new; cd /new
mkdir -p dev etc/systemd/system home out proc root run src sys usr/ var; mkdir -m 1777 tmp
cp -a /bin /lib* /sbin .; cp /etc/lookback-guest etc; touch etc/machine-id etc/os-release
cp /out/units/* etc/systemd/system
"""
SYSTEMD = "/usr/lib/systemd/systemd --unit=test.target --log-target=console"
# It goes on taking jobs, as guest-init did.
JOBS = """
echo "systemd is up."
while read -r job; do
    bash /out/.jobs/$job.sh </dev/null >/out/.jobs/$job.out 2>/out/.jobs/$job.err
    status=$?; dmesg >/out/.jobs/$job.log
    echo "job $job ended with $status."
done </dev/ttyS0
"""
UNITS = {
    "test.target": "[Unit]\nDefaultDependencies=no\nWants=test.service\n",
    "test.service": "[Unit]\nDefaultDependencies=no\n[Service]\nExecStart=/bin/bash /out/jobs.sh\n"
    "Environment=PATH=/usr/bin:/usr/sbin:/src/build/release/src/cli\nStandardOutput=tty\n",
}


def switch_to_systemd(guest, prepare=""):
    """Ends the initramfs. The script runs first, in the folder that becomes the root."""
    (guest.out / "units").mkdir()
    for name, text in UNITS.items():
        (guest.out / "units" / name).write_text(text)
    (guest.out / "jobs.sh").write_text(JOBS)
    guest.check(SWITCH_TO_SYSTEMD + prepare)
    guest.switch_root("/new", SYSTEMD)
    guest.await_console(r"systemd is up\.", 120)


# There is no journal, which would take seconds to start.
INSTALL = """
cp -r /out/installed/etc .; cp -r /out/installed/usr/bin /run/bin
modprobe overlay; mount -t overlay -o lowerdir=/run/bin:/usr/bin overlay /usr/bin
cp /out/installed/usr/lib/systemd/system/lookback.service etc/systemd/system
printf '[Service]\\nStandardOutput=append:/out/log\\n' |
    install -D /dev/fd/0 -m 644 etc/systemd/system/lookback.service.d/log.conf
echo Wants=lookback.service sys-kernel-tracing.mount >>etc/systemd/system/test.target
cat >>etc/lookback/lookback.conf <<END
span = spin=spin_alpha@/home/user/alpha
persist = /var/lib/lookback/persist
persist-interval = 1m
metrics = /out/lookback.prom
END
install -d -m 700 -o 1000 home/user; cp /src/build/release/tests/{alpha,traced-static} home/user
"""
# `systemctl start` waits for the start that the boot began.
WORK = """
systemctl start lookback; lookback status >/dev/null
cd /home/user; setpriv --reuid=1000 --regid=1000 --clear-groups ./alpha 300 ./traced-static count 5
cd /etc/lookback; cp lookback.conf good; echo 'slwo = io=1s' >>lookback.conf
if systemctl reload lookback; then exit 1; fi
{ cat good; echo 'hook = cp "$LOOKBACK_SNAPSHOT" /out/hooked'; } >lookback.conf; mkdir /out/hooked
systemctl reload lookback; saved=$(lookback snapshot)
await "cmp -s $saved /out/hooked/${saved##*/}"; cp $saved /out/reloaded.lbk
await '[ -e /var/lib/lookback/lookback-000001-*.lbk ]'; cp -r /var/lib/lookback /out/booted
lookback status --json
"""
# One for each kernel, since a start takes long here. The minute is cut short from outside.
DEATHS = {
    "6.1": ("signal", "kill -KILL $pid"),
    "6.12": (
        "watchdog",
        "kill -STOP $pid; export NOTIFY_SOCKET=/run/systemd/notify\n"
        "systemd-notify --pid=$pid --no-block WATCHDOG_USEC=100000",
    ),
}
RESTART = """
await "! kill -0 $pid"; await 'lookback status --json'
"""
STOP = f"""
systemctl stop lookback; systemctl show --value -p Result lookback
find /run/lookback /var/lib/lookback/persist /sys/fs/bpf {TRACEFS}/instances -mindepth 1 || true
pgrep lookback || true
cp $(grep -o '/var/[^ ]* (SIGTERM' /out/log | cut -d' ' -f1) /out/last.lbk
"""


def check_the_boot(folder):
    assert len(folder.read("top")[0]["initcalls"]) > 400 and folder.info["file_count"] >= 2
    assert not folder.info["overwritten"] and folder.stream("sched")["events"]
    running = {}
    for event in folder.switches():
        fields = event["fields"]
        assert running.get(event["cpu"], fields["prev_pid"]) == fields["prev_pid"], event
        running[event["cpu"]] = fields["next_pid"]


def check_the_users_program(snapshot):
    assert spins(snapshot.samples("alpha")) == {"spin_alpha"}
    assert [event["phase"] for event in snapshot.events("-e", "app:spin")] == ["begin", "end"]
    assert list(counts(snapshot).values()) == [list(range(5))]
    assert [(each["uid"], each["verified"]) for each in snapshot.info["programs"]] == [(1000, True)]


@pytest.mark.routinely_on("6.1")
def test_the_packaged_unit_takes_the_boot_reloads_is_restarted_and_stops(boot, kernel):
    result, death = DEATHS.get(kernel, DEATHS["6.12"])
    with boot(append=parameters("--size", "4M", "initcall", "sched:sched_switch")) as guest:
        install = ["meson", "install", "--no-rebuild", "--quiet", "-C", Build("release").folder]
        subprocess.run([*install, "--destdir", guest.out / "installed"], check=True)
        switch_to_systemd(guest, INSTALL)
        machine = Machine(guest)
        first = json.loads(machine(WORK))
        second = json.loads(machine(f"pid={first['pid']}; {death}{RESTART}"))
        assert machine(STOP) == "success\n"
    assert (
        not first["notices"]
        and first["persist"]["mirrored_ns"]
        and not first["persist"]["failures"]
    )
    assert "unknown key 'slwo'" in (guest.out / "log").read_text()
    check_the_boot(Snapshot(guest.out / "booted"))
    check_the_users_program(Snapshot(guest.out / "reloaded.lbk"))

    assert f"Failed with result '{result}'" in guest.console
    assert second["adopted"] and second["pid"] != first["pid"]
    last = Snapshot(guest.out / "last.lbk")
    assert "alpha" in {event["comm"] for event in last.switches()}
    assert "\nlookback_up 0\n" in (guest.out / "lookback.prom").read_text()


def test_it_works_from_an_initramfs_and_outlives_it(boot):
    with boot(append=parameters()) as guest:
        machine = Machine(guest)
        pid = machine(
            f"umount /var; {TAKE_OVER} >/dev/null 2>/run/daemon.log & echo $!\n"
            "await 'grep -q saved /run/daemon.log'"
        )
        switch_to_systemd(guest)
        status = machine(
            "await '[ -e /var/lib/lookback/lookback-*.lbk ]'; lookback status --json\n"
            "lookback stop >/dev/null; cp -r /var/lib/lookback /out/snapshots"
        )
    assert json.loads(status)["pid"] == int(pid)
    booted, last = map(Snapshot, sorted(guest.out.glob("snapshots/*.lbk")))
    assert len(booted.read("top")[0]["initcalls"]) > 400
    assert "systemd" in {event["fields"]["newcomm"] for event in last.events("-e", "task_rename")}
