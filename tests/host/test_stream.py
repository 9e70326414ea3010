"""/stream/: segments, their losses, and a run's folder as one recording."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest

import lbk
from support import (
    COUNTED,
    Snapshot,
    counts,
    functions,
    in_mount_namespace,
    is_running,
    offsets,
    spins,
    wait_for,
)

pytestmark = pytest.mark.alone

STREAMED = ["-e", f"{COUNTED[1]}/stream/", *COUNTED[2:]]


def folder_of(lookback, path="lookback.out"):
    return Snapshot(lookback.work / path, lookback.build)


def start(lookback, *options, **more):
    process, count = lookback.on_cue("calls", "cue", 1)
    return lookback.daemon(*STREAMED, *options, scope=("--pid", process.pid), **more), count


def await_accounted(daemon, total):
    def figures():
        stream = daemon.status()["stream"]
        return stream["events"] + stream["lost"] == total and stream

    return wait_for(figures, "the streamer")


def check_marked(recording, total):
    """Each mark says just how many are missing before the next event. Returns their sum."""
    expected = missing = 0
    for event in recording.events("-e", "sys_enter_lseek,lookback:lost"):
        fields = event["fields"]
        if event["event"] != "lookback:lost":
            assert fields["offset"] == expected
            expected += 1
        elif fields["stream"] == "ftrace":
            assert (fields["cause"], event["cpu"]) == ("lost", 1)
            assert fields["since_ns"] <= event["time_ns"]
            expected += fields["events"]
            missing += fields["events"]
    assert expected == total and recording.stream("ftrace")["lost"] == missing
    return missing


def test_a_stream_outlasts_its_buffers_and_the_folder_has_each_event_once(lookback):
    daemon, count = start(lookback, "--memory", "4M", "--keep-size", "1M")
    for round in range(1, 9):
        count(8000)
        assert await_accounted(daemon, 8000 * round)["lost"] == 0
        if round % 3 == 0:
            assert offsets(daemon.snapshot())[-1] == 8000 * round - 1
    daemon.stop()
    folder = folder_of(lookback, "snapshots")
    assert check_marked(folder, 64000) == 0 and folder.stream("ftrace")["overwritten"] == 0
    segments = [Snapshot(path, lookback.build) for path in sorted(daemon.dir.glob("segment-*"))]
    assert len(segments) > 1 and all(lbk.chunks(segment.path) for segment in segments)
    assert [n for segment in segments for n in offsets(segment)] == list(range(64000))
    assert {event["comm"] for event in segments[-1].events()} == {"calls"}
    times = [event["time_ns"] for event in folder.events("-e", "sched_switch")]
    assert len(set(times)) > len(times) - 3, "the snapshots overlap, and must not be added up"


def test_the_mode_is_each_events_own_under_either_name(lookback):
    options = ["-e", "sys_enter_lseek/no-overwrite/,sys_exit_lseek/overwrite/"]
    snapshot = lookback.record("calls", "count", 50, options=options)
    (segment,) = (Snapshot(path) for path in lookback.work.glob("lookback.out/segment-*"))
    assert list(segment.info["event_counts"]) == [COUNTED[1]]
    assert offsets(segment) == offsets(snapshot) == list(range(50))
    assert snapshot.events("-e", "sys_exit_lseek") and "streamed 50 events" in snapshot.run.stderr


@pytest.mark.parametrize("worker", ["lookback-drain", "lookback-stream"])
def test_when_a_worker_is_too_slow_the_loss_is_exact_and_recording_resumes(lookback, worker):
    daemon, count = start(lookback, "--memory", "1M")
    pid = daemon.worker(worker)
    total = 0
    for _ in range(2):
        os.kill(pid, signal.SIGSTOP)
        burst = 30011 if worker == "lookback-drain" else 150001
        count(burst)
        os.kill(pid, signal.SIGCONT)
        await_accounted(daemon, total := total + burst)
        count(100)
        await_accounted(daemon, total := total + 100)
    assert "events are missing from the segments" in daemon.stop()
    assert 0 < check_marked(folder_of(lookback, "snapshots"), total) < total - 200


def test_when_the_disk_is_full_the_loss_is_exact_and_recording_resumes(lookback):
    under = in_mount_namespace("mkdir snapshots; mount -t tmpfs -o size=2M none snapshots")
    daemon, count = start(lookback, under=under)
    disk = Path(f"/proc/{daemon.pid}/root{daemon.dir}")
    count(5000)
    await_accounted(daemon, 5000)
    with pytest.raises(OSError), open(disk / "ballast", "wb", buffering=0) as ballast:
        while True:
            ballast.write(bytes(4096))
    count(20000)
    lost = await_accounted(daemon, 25000)["lost"]
    (disk / "ballast").unlink()

    total = 25000
    while daemon.status()["stream"]["segments"] < 2:
        count(1000)
        await_accounted(daemon, total := total + 1000)
    shutil.copytree(disk, lookback.work / "copy")
    assert 15000 < lost <= check_marked(folder_of(lookback, "copy"), total) < total - 5000
    said = daemon.stop()
    assert said.count("No space left on device") == said.count("being written again") == 1


@pytest.mark.parametrize("victim", ["recorder", "lookback-drain", "lookback-stream"])
def test_a_kill_costs_nothing_that_was_streamed(lookback, victim):
    daemon, count = start(lookback)
    count(3000)
    await_accounted(daemon, 3000)
    workers = {name: daemon.worker(name) for name in ("lookback-drain", "lookback-stream")}
    if victim == "recorder":
        count(500)
        daemon.process.kill()
        wait_for(lambda: not any(map(is_running, workers.values())))
    else:
        os.kill(workers[victim], signal.SIGKILL)
        count(500)
        assert await_accounted(daemon, 3500)["lost"] == 0
        assert "was interrupted" in daemon.stop()
        for snapshot in daemon.dir.glob("lookback-*"):
            snapshot.unlink()
    assert check_marked(folder_of(lookback, "snapshots"), 3500) == 0
    assert bool(list(daemon.dir.glob("*.part"))) == (victim == "lookback-stream")
    assert "warning" not in lookback("list", daemon.dir).stderr
    for part in daemon.dir.glob("*.part"):
        assert "unfinished" in lookback("info", part).stderr


def stored_sizes(daemon):
    """At one moment."""
    pid = daemon.worker("lookback-stream")
    os.kill(pid, signal.SIGSTOP)
    wait_for(lambda: Path(f"/proc/{pid}/wchan").read_text() == "do_signal_stop")
    sizes = [path.stat().st_size for path in daemon.dir.iterdir()]
    os.kill(pid, signal.SIGCONT)
    return sizes


def test_old_segments_are_rotated_out_and_that_is_no_loss(lookback):
    daemon, count = start(lookback, "--keep-size", "256K", "--keep", 1, "--memory", "4M", "-F", 0)
    for round in range(1, 61):
        count(5000)
        wait_for(lambda: daemon.status()["stream"]["events"] > 5000 * (round - 1))
        assert sum(stored_sizes(daemon)) <= 256 * 1024
    await_accounted(daemon, 300000)
    sizes = stored_sizes(daemon)
    assert sum(sizes) <= 256 * 1024 and len(sizes) > 3
    folder = folder_of(lookback, "snapshots")
    kept, stream = offsets(folder), folder.stream("ftrace")
    assert kept == list(range(stream["overwritten"], 300000)) and kept[0] and not stream["lost"]
    assert not folder.events("-e", "lookback:lost")


def test_a_segment_has_the_names_and_stacks_of_tasks_that_are_long_gone(lookback):
    options = ["-e", f"{COUNTED[1]}/stream,stack/", *COUNTED[2:], "-e", "cpu-clock/stream/"]
    script = "calls count 200; alpha 150; sleep 1.2; bravo 150"
    lookback.record("sh", "-c", script, options=options).path.unlink()
    folder = folder_of(lookback)
    events = folder.events("-e", "sys_enter_lseek")
    assert len(events) == 200 and all("count_up" in functions(event) for event in events)
    assert spins(folder.samples("alpha")) == {"spin_alpha"}
    assert spins(folder.samples("bravo")) == {"spin_bravo"}


def test_scheduler_events_stream_too_and_can_be_explained_from_a_segment(lookback):
    options = ["-e", "sched:sched_switch/stream/", "--memory", "1M"]
    script = "for i in 1 2 3 4 5 6 7 8 9 10 11 12; do workload pingpong 4500 0; sleep 0.1; done"
    last = lookback.record("sh", "-c", script, options=options)
    folder = folder_of(lookback)
    in_ring, streamed = last.stream("sched"), folder.stream("sched")
    assert in_ring["overwritten"] > 5000 and not streamed["overwritten"]
    assert streamed["events"] + streamed["lost"] >= in_ring["events"] + in_ring["overwritten"]
    asleep = next(
        e for e in folder.switches() if e["comm"] == "sleep" and e["fields"]["prev_state"] == "S"
    )
    assert (
        asleep["time_ns"] < last.info["start_ns"] or asleep["time_ns"] < in_ring["complete_from_ns"]
    )
    interval = ["--from", asleep["time_ns"], "--to", asleep["time_ns"] + 90_000_000]
    (stall,) = folder.stalls("--tid", asleep["tid"], *interval)
    assert "segment-" in stall["path"] and stall["comm"] == "sleep"
    assert stall["time"]["blocked_ns"] == 90_000_000 or streamed["lost"]


def test_programs_events_stream_too(lookback):
    daemon = lookback.daemon("-e", "app:*/stream/")
    process, count = lookback.traced(daemon.runtime, under=["env", "LOOKBACK_RING_SIZE=256K"])
    for round in range(1, 7):
        count(5000)
        assert await_accounted(daemon, 5000 * round)["lost"] == 0
    assert daemon.snapshot().stream("app")["overwritten"]
    count(10)
    daemon.stop()
    assert counts(folder_of(lookback, "snapshots")) == {process.pid: list(range(30010))}


def test_a_containers_threads_stream_under_the_hosts_ids_though_the_recorder_is_late(lookback):
    daemon = lookback.daemon("-e", "app:*/stream/")
    streamer = daemon.worker("lookback-stream")

    def naps():
        status = Path(f"/proc/{streamer}/status").read_text()
        return int(status.partition("\nvoluntary_ctxt_switches:")[2].split()[0])

    daemon.process.send_signal(signal.SIGSTOP)
    inside = "unshare", "--pid", "--fork", "env", f"LOOKBACK_RUNTIME_DIR={daemon.runtime}"
    lookback.execute(*inside, "traced", "rally", 200)
    before = naps()
    wait_for(lambda: naps() > before + 3, "the streamer to look at the rings")
    daemon.process.send_signal(signal.SIGCONT)
    events = daemon.snapshot().events("-e", "sched")
    daemon.stop()
    players = {event["tid"] for event in events if event["comm"] == "player"}
    (segment,) = daemon.dir.glob("segment-*.lbk")
    marks = Snapshot(segment, lookback.build).events("-e", "app")
    tids = {mark["tid"] for mark in marks}
    assert len(marks) == 1600 and len(tids) == 2 and tids <= players


def test_a_folder_is_its_newest_run_and_a_bad_file_costs_only_itself(lookback):
    lookback.record("calls", "count", 5, options=STREAMED)
    lookback.record("calls", "count", 3, options=STREAMED)
    (lookback.work / "lookback.out/junk.lbk").write_text("junk")
    done = lookback("print", "--json", "-e", "sys_enter_lseek", "lookback.out")
    assert [json.loads(line)["fields"]["offset"] for line in done.stdout.splitlines()] == [0, 1, 2]
    assert "2 files of other runs" in done.stderr and "junk.lbk is not a lookback" in done.stderr
    (lookback.work / "empty").mkdir()
    assert "no snapshots in it" in lookback("info", "empty", status=1).stderr


def test_a_folder_explains_each_stall_once(lookback):
    script = "planted timer long; lookback snapshot; lookback snapshot"
    lookback.record("sh", "-c", script, options=["--slow", "span:request=50ms"])
    assert len(list(lookback.work.glob("lookback.out/*.lbk"))) == 4
    (stall,) = folder_of(lookback).stalls()
    assert stall["triggered"] and stall["cause"]["kind"] == "sleep"


def test_a_selection_that_holds_part_of_a_gap_has_its_mark(lookback):
    daemon, count = start(lookback, "--memory", "2M", "--keep-size", "1M")
    total = 0
    for is_stopped in False, False, True, False, False:
        for _ in range(1 if is_stopped else 12):
            drainer = daemon.worker("lookback-drain")
            os.kill(drainer, signal.SIGSTOP if is_stopped else 0)
            count(size := 50000 if is_stopped else 1000)
            os.kill(drainer, signal.SIGCONT)
            await_accounted(daemon, total := total + size)
    daemon.stop()
    folder = folder_of(lookback, "snapshots")
    (gap,) = folder.events("-e", "lookback:lost")
    inside = f"{(gap['fields']['since_ns'] + gap['time_ns']) / 2e9:.9f}"
    for side in "--from", "--to":
        (seen,) = folder.events("-e", "lookback:lost", side, inside)
        assert seen["fields"] == gap["fields"]
    later = lookback(
        "print",
        folder.path,
        "-e",
        "sys_enter_lseek,lookback:lost",
        "--from",
        f"{gap['time_ns'] / 1e9 + 1e-5:.9f}",
    )
    assert "lookback:lost" not in later.stdout and "overwritten" not in later.stderr


def test_a_segment_claims_only_the_events_that_are_streamed(lookback):
    lookback.record("ls", "/proc", options=["-e", "kmem:*", "-e", "kmalloc/stream/"])
    (segment,) = lookback.work.glob("lookback.out/segment-*")
    (report,) = Snapshot(segment, lookback.build).read("kmem")
    assert report["pages"] is None and report["bounds"]["allocations"] == "lower"


def test_the_later_option_decides_for_built_in_events_too(lookback):
    lookback.record(
        "true",
        options=[
            "-e",
            "sched_switch,cpu-clock/stream/",
            "-e",
            "cpu-clock",
            "-e",
            "app/stream/",
            "-e",
            "app",
        ],
    )
    assert not list(lookback.work.glob("lookback.out/segment-*"))
