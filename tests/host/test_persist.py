"""What outlives a program or a daemon that is killed."""

import os
import shutil

import pytest

from persisting import await_mirror, kill, recover
from support import COUNTED, PINS, counts, in_mount_namespace, needs, offsets, wait_for


def marked(snapshot, name):
    """With no daemon, only each CPU's last few hundred names last, so others' forks erase one."""
    return sum(event["comm"] == name for event in snapshot.switches())


def pins():
    return list(PINS.glob("lookback-*"))


def test_a_core_file_has_the_last_event_with_no_recorder_at_all(lookback):
    needs("gdb")
    lookback.shell("gdb -batch -ex run -ex 'gcore core' --args traced count 70 abort")
    (snapshot,) = recover(lookback, next(lookback.work.glob("core*")))
    assert list(counts(snapshot).values()) == [list(range(70))]
    assert (snapshot.info["recovered"], snapshot.info["wall_ns"]) == ("core", None)
    assert "unverified" in lookback("info", snapshot.path).stdout


def test_a_ring_is_read_by_itself_or_in_its_folder(lookback):
    daemon = lookback.daemon()
    process, tell = lookback.traced(daemon.runtime)
    tell(1000)
    process.kill()
    shutil.copytree(daemon.runtime / "rings", lookback.work / "rings")
    for source, verified in ("rings", True), (next(lookback.work.glob("rings/*")), False):
        (snapshot,) = recover(lookback, source, f"out-{verified}")
        assert counts(snapshot) == {process.pid: list(range(1000))}
        assert snapshot.info["programs"][0]["verified"] == verified


@pytest.mark.alone
def test_the_next_daemon_adopts_the_rings_and_scheduling_has_no_gap(lookback):
    lasting, spin = lookback.on_cue("workload", "on-cue", 20)
    first = lookback.daemon()
    started = first.status()
    spin()
    kill(first)
    lookback.execute("workload", "mark", "orphan")
    spin()
    (recovered,) = recover(lookback, first.runtime)
    second = lookback.daemon()
    status, adopted = second.status(), second.snapshot()
    assert (started["pinned"], started["adopted"], status["adopted"]) == (True, False, True)
    assert status["uptime_ns"] > status["time_ns"] - started["time_ns"]
    assert marked(recovered, "orphan") >= 10, recovered.info["state"]
    assert recovered.info["recovered"] == "pins"
    before = [(event["time_ns"], event["tid"]) for event in recovered.switches()]
    assert [(event["time_ns"], event["tid"]) for event in adopted.switches()][
        : len(before)
    ] == before
    assert {event["comm"] for event in adopted.switches() if event["tid"] == lasting.pid} == {
        "workload"
    }
    assert adopted.info["state"]["gaps"] == 1 and len(second.stored()) == 1
    assert adopted.profile("runq")["count"] >= recovered.profile("runq")["count"] > 0


@pytest.mark.alone
@pytest.mark.parametrize("change", ["build", "options", "scope"])
def test_a_daemon_that_cannot_adopt_saves_the_history_instead(lookback, change):
    first = lookback.daemon()
    if change == "build":
        notes = lookback.execute("readelf", "-n", lookback.build.lookback).stdout
        build_id = bytes.fromhex(notes.partition("Build ID:")[2].split()[0])
        other = lookback.work / "lookback"
        other.write_bytes(lookback.build.lookback.read_bytes().replace(build_id, build_id[::-1]))
        other.chmod(0o755)
        lookback.env["PATH"] = f"{lookback.work}:{lookback.env['PATH']}"
    other_process, _ = lookback.on_cue("workload", "on-cue", 20)
    options = {"options": ["--memory", "8M"], "scope": ["--pid", other_process.pid]}
    kill(first)
    lookback.execute("workload", "mark", "orphan")
    second = lookback.daemon(*options.get(change, []))
    saved, status = second.next_snapshot(), second.status()
    assert marked(saved, "orphan") >= 10, saved.info["state"]
    assert saved.info["trigger"] == "recovered"
    assert not status["adopted"] and saved.info["end_ns"] > status["time_ns"] - status["uptime_ns"]
    wait_for(lambda: len(list(pins()[0].iterdir())) == 1, "the old pins to go")


def test_names_that_later_forks_have_overwritten_are_a_gap(lookback):
    first = lookback.daemon()
    kill(first)
    on_one_cpu = "taskset", "-c", min(os.sched_getaffinity(0))
    lookback.execute(*on_one_cpu, "workload", "mark", "orphan")
    lookback.execute(*on_one_cpu, "workload", "forks", 500)
    (recovered,) = recover(lookback, first.runtime)
    assert marked(recovered, "orphan") == 0 and recovered.info["state"]["gaps"] == 1
    assert any((event["comm"] or "").startswith("child-") for event in recovered.switches())


def test_events_of_ftrace_come_back_to_their_last_drain(lookback):
    process, count = lookback.on_cue("calls", "cue", 1)
    first = lookback.daemon(*COUNTED, scope=("--pid", process.pid))
    count(100)
    first.snapshot()
    count(5)
    kill(first)
    second = lookback.daemon(*COUNTED, scope=("--pid", process.pid))
    counted = offsets(second.next_snapshot())
    assert (
        counted == list(range(len(counted))) and len(counted) >= 100 and second.status()["adopted"]
    )


@pytest.mark.parametrize("is_adopted", [True, False])
def test_rings_that_cannot_be_saved_do_not_pile_up(lookback, is_adopted):
    process, count = lookback.on_cue("calls", "cue", 1)
    full = in_mount_namespace("mkdir snapshots -p; mount -t tmpfs -o size=4k tmpfs snapshots")
    for number in range(7):
        options = *COUNTED, "--memory", f"{2 if is_adopted else 2 + number}M"
        daemon = lookback.daemon(*options, scope=("--pid", process.pid), under=full)
        count(1)
        daemon.ask("snapshot", status=1)
        assert daemon.status()["unsaved"] == (number > 0)
        kill(daemon)
        assert ("the latest three" in daemon.process.communicate()[1]) == (number > 4)
    left = [offset for each in recover(lookback, "runtime") for offset in offsets(each)]
    assert sorted(left) == [0, 3, 4, 5, 6]


@pytest.mark.parametrize("ending", ["stop", "SIGTERM", "stop after a kill", "stop with no folder"])
def test_stopping_leaves_no_pins(lookback, ending):
    daemon = lookback.daemon()
    assert pins()
    if ending == "SIGTERM":
        daemon.process.terminate()
    elif ending != "stop":
        kill(daemon)
    if ending == "stop with no folder":
        shutil.rmtree(daemon.runtime)
    if ending != "SIGTERM":
        daemon.ask("stop")
    daemon.process.wait()
    assert not pins()


def test_run_pins_nothing(lookback):
    assert "lookback-" not in lookback.record("ls", PINS).run.stdout


def test_an_upgrade_can_leave_everything_and_a_failed_start_spoils_nothing(lookback):
    first = lookback.daemon()
    process, tell = lookback.traced(first.runtime)
    tell(5)
    first.ask("stop", "--leave")
    tell(5)
    first.ask("daemon", "--dir", "snapshots", "--pid", os.getpid(), "-e", "no_such_event", status=1)
    second = lookback.daemon()
    assert second.status()["adopted"] and counts(second.snapshot()) == {
        process.pid: list(range(10))
    }


def test_with_no_bpf_file_system_the_daemon_mounts_its_own_and_removes_it(lookback):
    daemon = "lookback daemon --dir out --runtime-dir run --pid $$ 2>/dev/null"
    said = lookback.execute(
        *in_mount_namespace(f"mount -t tmpfs tmpfs {PINS}"),
        "bash",
        "-ec",
        f"export LOOKBACK_RUNTIME_DIR=run; up() {{ until lookback status; do sleep 0.1; done; }}\n"
        f"{daemon} & up; kill -9 $!; wait; {daemon} & up; lookback stop; ls -A run",
    ).stdout
    assert "as they did for the recorder before it" in said and said.endswith(".lbk\n")


def as_another_boot(folder, number):
    (boot,) = (each for each in folder.iterdir() if not each.name.startswith("boot-0000000"))
    return boot.rename(folder / f"boot-{number:08}-0000-0000-0000-000000000000")


def leave_a_boot(lookback, number, *options):
    """Kills a daemon, and its pins as a reboot would. Returns the program that counted."""
    daemon = lookback.daemon("--persist", "kept", "--persist-interval", "50ms", *options)
    process, tell = lookback.traced(daemon.runtime)
    tell(500)
    await_mirror(daemon)
    kill(daemon)
    daemon.ask("stop")
    as_another_boot(lookback.work / "kept", number)
    return process


def test_an_earlier_boot_is_saved_once_however_often_its_recovery_is_cut_short(lookback):
    process = leave_a_boot(lookback, 1)
    kept = lookback.work / "kept"
    shutil.copytree(kept, lookback.work / "again")
    daemon = lookback.daemon("--persist", "kept", "--hook", "touch hooked")
    saved = daemon.next_snapshot()
    assert counts(saved) == {process.pid: list(range(500))} and saved.info["recovered"] == "mirror"
    assert len(list(kept.iterdir())) == 1
    wait_for((lookback.work / "hooked").exists)
    daemon.stop()
    assert "warning" not in lookback.daemon("--persist", "again").stop()
    assert list(daemon.dir.glob("*recovered*")) == [saved.path]
    assert not list(kept.iterdir()) and not list(lookback.work.glob("again/*"))


def test_a_pass_that_is_cut_short_spoils_nothing_of_the_last_even_if_the_rings_have_lapped(
    lookback,
):
    daemon = lookback.daemon("--persist", "kept", "--memory", "512K", "--persist-interval", "700ms")
    lookback.execute("workload", "pingpong", 20000, 0)
    await_mirror(daemon)
    (mirror,) = lookback.work.glob("kept/*/*-0.pages")
    mark = mirror.read_bytes()[:4096]
    lookback.execute("workload", "pingpong", 20000, 0)
    wait_for(lambda: mirror.read_bytes()[:4096] != mark)
    kill(daemon)
    with open(mirror, "r+b") as file:
        file.write(mark)
    (snapshot,) = recover(lookback, "kept")
    assert sum(event["cpu"] == 0 for event in snapshot.switches()) > 500
    assert snapshot.info["end_ns"] == int.from_bytes(mark[48:56], "little")


def test_boots_that_cannot_be_saved_do_not_pile_up(lookback):
    leave_a_boot(lookback, 1)
    kept = lookback.work / "kept"
    (first,) = kept.iterdir()
    for number in range(2, 8):
        lock = shutil.copytree(first, kept / first.name.replace("1", str(number))) / "lock"
        os.utime(lock, (lock.stat().st_mtime + number,) * 2)
    full = in_mount_namespace("mkdir snapshots -p; mount -t tmpfs -o size=4k tmpfs snapshots")
    daemon = lookback.daemon("--persist", "kept", under=full)
    daemon.ask("stop", status=1)
    left = sorted(int(boot.name[5:13]) for boot in kept.glob("boot-0000000*"))
    assert left == [1, 5, 6, 7] and "is kept for later" in daemon.process.communicate()[1]


def test_recovered_snapshots_keep_their_share_of_the_store(lookback):
    original = lookback.record("true").path
    (lookback.work / "snapshots").mkdir()

    for number, mark in enumerate(["recovered"] + ["recovered-early"] * 5, 10):
        shutil.copy(
            original, lookback.work / f"snapshots/lookback-{number:06}-20260101T000000Z-{mark}.lbk"
        )
    daemon = lookback.daemon("--keep", 5)
    for _ in range(2):
        daemon.snapshot()
    names = [path.stem.partition("Z")[2] for path in daemon.stored()]
    assert sorted(names) == ["", "", "-recovered", "-recovered-early", "-recovered-early"]


def test_a_full_disk_stops_only_the_mirror_and_status_says_so(lookback):
    setup = "mkdir small; mount -t tmpfs -o size=16m,mode=755 tmpfs small"
    setup += "; fallocate -l 16m small/ballast"
    daemon = lookback.daemon(
        "--persist", "small", "--persist-interval", "50ms", under=in_mount_namespace(setup)
    )
    assert "No space" in wait_for(lambda: daemon.status()["persist"]["error"])
    assert daemon.snapshot().switches() and daemon.status()["persist"]["programs"] is None
    os.unlink(f"/proc/{daemon.pid}/cwd/small/ballast")
    await_mirror(daemon)
    said = daemon.stop()
    assert said.count("No space") == said.count("written again") == 1 and "is in memory" in said


def test_a_folder_that_is_taken_or_unsafe_is_refused(lookback):
    lookback.daemon("--persist", "kept")
    (lookback.work / "open").mkdir()
    (lookback.work / "open").chmod(0o777)
    for folder, cause in ("kept", "another recorder uses"), ("open", "others can write"):
        assert cause in lookback("run", "--persist", folder, "--", "true", status=125).stderr
