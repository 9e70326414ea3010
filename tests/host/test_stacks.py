"""Each frame resolves against what was mapped at its time, or stays an offset."""

import os
import re
import shutil
import signal
from contextlib import suppress
from pathlib import Path

import pytest

import lbk
from stalls import stalled_symbols
from support import (
    Snapshot,
    functions,
    in_mount_namespace,
    needs,
    spins,
    user_frames,
    wait_for,
)

pytestmark = pytest.mark.alone

FAST = ["-F", 997]


def frames_in(snapshot, name):
    frames = [
        frame
        for sample in snapshot.samples()
        for frame in sample["stack"]
        if name in (frame["binary"] or "")
    ]
    assert frames
    return frames


def test_a_child_that_spins_20_ms_and_exits_has_its_name_and_frames(lookback):
    samples = lookback.record("sh", "-c", "alpha 20; true", options=FAST).samples("alpha")
    assert ["spin_alpha", "plugin_entry", "main"] in [functions(s)[:3] for s in samples]
    assert {sample["fields"]["source"] for sample in samples} == {"cpu-clock"}


def test_a_process_that_spans_one_snapshot_and_exits_resolves_in_the_next(lookback):
    daemon = lookback.daemon()
    process, spin = lookback.on_cue()
    daemon.snapshot()
    spin()
    process.communicate()
    assert spins(daemon.snapshot().samples("workload")) == {"spin_left"}


def test_frames_agree_with_binutils(lookback):
    needs("addr2line", "readelf")
    alpha = lookback.build.tests / "alpha"
    frames = frames_in(lookback.record(alpha, 100, options=FAST), "alpha")
    judged = lookback.execute(
        "addr2line", "-f", "-e", alpha, *(frame["address"] for frame in frames)
    ).stdout.split("\n")[::2]
    assert [frame["function"] for frame in frames] == judged[: len(frames)]
    build_id = re.search(r"Build ID: (\w+)", lookback.execute("readelf", "-n", alpha).stdout)[1]
    assert {frame["build_id"] for frame in frames} == {build_id}


def test_kernel_frames_come_first_and_agree_with_kallsyms(lookback):
    snapshot = lookback.record(
        "dd", "if=/dev/zero", "of=/dev/null", "bs=1M", "count=5000", options=FAST
    )
    with open("/proc/kallsyms") as table:
        symbols = {(int(words[0], 16), words[2]) for words in map(str.split, table)}
    stacks = [sample["stack"] for sample in snapshot.samples("dd")]
    assert any({"vfs_read", "read"} <= {frame["function"] for frame in stack} for stack in stacks)
    for stack in stacks:
        assert stack == sorted(stack, key=lambda frame: not frame["kernel"])
        for frame in stack:
            if frame["kernel"] and frame["function"]:
                start = int(frame["address"], 16) - frame["function_offset"]
                assert (start, frame["function"]) in symbols


@pytest.mark.parametrize("how", [[], ["workload", "thread-exec"]], ids=["plain", "from-a-thread"])
def test_exec_changes_what_an_address_means(lookback, how):
    tests = lookback.build.tests
    snapshot = lookback.record(*how, tests / "alpha", 100, "bravo", 100, options=FAST)
    assert spins(snapshot.samples("alpha")) == {"spin_alpha"}
    assert spins(snapshot.samples("bravo")) == {"spin_bravo"}


def test_libraries_that_take_turns_at_one_address_are_told_apart(lookback):
    names = ["alpha", "bravo", "alpha", "bravo"]
    snapshot = lookback.record(
        "workload",
        "plugins",
        50,
        options=FAST,
        *(lookback.build.tests / f"{name}-plugin.so" for name in names),
    )
    turns = [line.split() for line in snapshot.run.stdout.splitlines()]
    assert len({address for address, _, _ in turns}) == 1
    for name, (_, start, end) in zip(names, turns):
        assert spins(snapshot.events("-e", "sample", "--from", start, "--to", end)) == {
            f"spin_{name}"
        }


@pytest.mark.parametrize("kind", ["", "-no-id"], ids=["build-id", "no-build-id"])
@pytest.mark.parametrize(
    "change, problem",
    [
        ("cp $BRAVO program", "replaced"),
        ("cp -p $BRAVO program", "replaced"),
        ("cp $BRAVO new; mv new program", "replaced"),
        ("rm program", "gone"),
        ("rm program; mkfifo program", "not an ELF file"),
    ],
)
def test_a_file_that_changed_after_its_process_ended_stays_an_offset(
    lookback, kind, change, problem
):
    shutil.copy(lookback.build.tests / f"alpha{kind}", lookback.work / "program")
    snapshot = lookback.record(
        "sh", "-c", f"BRAVO={lookback.build.tests}/bravo{kind}; " f"./program 100; {change}"
    )
    for frame in frames_in(snapshot, "program"):
        assert frame["function"] is None and frame["file_offset"] and problem in frame["problem"]


@pytest.mark.parametrize("read", ["at once", "between"])
def test_a_file_that_was_overwritten_between_two_runs_names_only_the_second(lookback, read):
    daemon = lookback.daemon()
    if read == "at once":
        daemon.process.send_signal(signal.SIGSTOP)
    for name in "alpha", "bravo":
        shutil.copy(lookback.build.tests / name, lookback.work / "program")
        lookback.execute("./program", 100)
        if read == "between":
            daemon.snapshot()
    daemon.process.send_signal(signal.SIGCONT)
    assert spins(daemon.snapshot().samples("program")) == {"spin_bravo"}


def test_an_untouched_file_without_a_build_id_resolves(lookback):
    assert spins(lookback.record("alpha-no-id", 100).samples()) == {"spin_alpha"}


@pytest.mark.parametrize("started", ["before", "after"])
def test_a_running_program_resolves_after_an_upgrade_replaced_its_file(lookback, started):
    shutil.copy(lookback.build.tests / "workload", lookback.work / "server")
    daemon = started == "after" and lookback.daemon()
    _, spin = lookback.on_cue("./server", "on-cue", 100)
    lookback.shell("cp $(command -v bravo) new; mv new server")
    daemon = daemon or lookback.daemon()
    spin()
    assert spins(daemon.snapshot().samples("server")) == {"spin_left"}


def test_a_container_has_its_own_symbols_and_the_hosts_pids_after_it_is_gone(lookback):
    (lookback.work / "app").mkdir()
    shutil.copy(lookback.build.tests / "bravo", lookback.work / "app" / "program")
    inside = in_mount_namespace("mount -t tmpfs none app; cp $(command -v alpha) app/program")
    snapshot = lookback.record(
        "unshare",
        "--pid",
        "--fork",
        "--net",
        "--uts",
        "--time",
        "--monotonic",
        1000,
        *inside,
        "app/program",
        700,
    )
    samples = snapshot.samples("program")
    assert spins(samples) == {"spin_alpha"}
    (pid,) = {sample["pid"] for sample in samples}
    assert pid > 1 and "program" in {event["comm"] for event in snapshot.switches("--pid", pid)}


def test_an_ended_containers_mount_is_let_go_when_another_runs_the_same_file(lookback):
    daemon = lookback.daemon()
    inside = in_mount_namespace("mount -t tmpfs none app; cp $(command -v workload) app")
    (lookback.work / "app").mkdir()

    def held_devices():
        held = []
        for link in Path(f"/proc/{daemon.pid}/fd").iterdir():
            with suppress(FileNotFoundError):
                held += [link.stat().st_dev] * os.readlink(link).endswith("/workload")
        return held

    for _ in range(2):
        process, _ = lookback.on_cue(*inside, "app/workload", "on-cue", 1)
        device = os.stat(f"/proc/{process.pid}/exe").st_dev
        wait_for(lambda: held_devices() == [device], "only the running container's file to be held")
        process.kill()
        process.wait()


@pytest.mark.parametrize(
    "setup",
    [
        "mkdir app; mount -t tmpfs none app; cp $(command -v alpha) app",
        "mkdir app top base; mount -t tmpfs none base; cp $(command -v alpha) base\n"
        "mount -t overlay -o lowerdir=top:base,xino=off overlay app",
    ],
    ids=["tmpfs", "overlay"],
)
def test_a_short_life_in_a_container_resolves_through_its_parent(lookback, setup):
    inside = in_mount_namespace(setup)
    lookback("run", *FAST, *inside, "sh", "-c", "app/alpha 10; lookback snapshot")
    assert spins(Snapshot(min(lookback.work.glob("lookback.out/*.lbk"))).samples()) == {
        "spin_alpha"
    }


def test_a_separate_debug_file_names_a_stripped_program(lookback):
    needs("strip", "objcopy", "readelf")
    lookback.shell("strip -o program $(command -v alpha); mkdir debug")
    assert spins(lookback.record("./program", 100).samples()) == set()
    build_id = frames_in(lookback.last_snapshot(), "program")[0]["build_id"]
    folder = f"debug/debug/.build-id/{build_id[:2]}"
    lookback.shell(
        f"mkdir -p {folder}; "
        f"objcopy --only-keep-debug $(command -v alpha) {folder}/{build_id[2:]}.debug"
    )
    under = in_mount_namespace("mount -t overlay -o lowerdir=debug:/usr/lib overlay /usr/lib")
    assert spins(lookback.record("./program", 100, under=under).samples()) == {"spin_alpha"}


def test_each_sample_has_its_own_stack_while_others_capture_on_the_same_cpu(lookback):
    needs("perf")
    snapshot = lookback.record(
        "lookback",
        "run",
        "-F",
        5003,
        "--dir",
        "other",
        "--runtime-dir",
        "other-runtime",
        "--",
        "perf",
        "record",
        "-o",
        "perf.data",
        "-N",
        "-g",
        "-F",
        4001,
        "-e",
        "cpu-clock",
        "--",
        "workload",
        "two-threads",
        300,
        0,
        options=["-F", 4999],
    )
    for name in "left", "right":
        samples = snapshot.samples(name)
        assert len(samples) > 300 and spins(samples) == {f"spin_{name}"}
        assert all(
            functions(sample)[1] == f"{name}_thread"
            for sample in samples
            if functions(sample)[0] == f"spin_{name}"
        )
    # And we have not disturbed perf.
    assert (
        "spin_left" in lookback.execute("perf", "script", "-i", "perf.data", "-F", "ip,sym").stdout
    )


def test_perf_and_we_see_the_right_files_whichever_asks_for_build_ids(lookback):
    needs("perf")
    for option in "--no-buildid", "--buildid-mmap":
        perf = f"perf record -q -N -e dummy {option} -o perf.data -- alpha 100"
        snapshot = lookback.record(*perf.split())
        assert spins(snapshot.samples("alpha")) == {"spin_alpha"}
        said = lookback.execute("perf", "script", "--show-mmap-events", "-i", "perf.data").stdout
        (line,) = re.findall(r"MMAP2.*/alpha$", said, re.M)
        inode = (lookback.build.tests / "alpha").stat().st_ino
        assert (f" {inode} " in line) == (option == "--no-buildid"), line


def test_a_program_that_is_overwritten_between_two_runs_has_each_build_id(lookback):
    script = "for each in alpha bravo; do cp $(command -v $each) program; ./program 500; done"
    files = lookback.record("sh", "-c", script).info["files"]
    ids = {file["build_id"] for file in files if file["path"].endswith("/program")}
    notes = lookback.shell("readelf -n $(command -v alpha) $(command -v bravo)").stdout
    assert ids == set(re.findall(r"Build ID: (\w+)", notes))


def test_a_deep_stack_is_cut_at_127_frames(lookback):
    stacks = [functions(s) for s in lookback.record("workload", "deep", 500, 200).samples()]
    assert ["spin_left"] + ["recurse"] * 126 + ["[cut]"] in stacks


def test_data_behind_a_false_frame_pointer_stays_out_of_the_snapshot(lookback):
    snapshot = lookback.record("workload", "false-frame", 200)
    stacks = [[f["function"] for f in user_frames(s)] for s in snapshot.samples()]
    assert ["false_frame", "[cut]"] in stacks
    secret = (0x5EC2E75EC2E7).to_bytes(8, "little")
    assert not any(secret in chunk.raw for chunk in lbk.chunks(snapshot.path))


def test_stacks_cover_descendants_and_no_strangers(lookback):
    stranger = lookback.start("bravo", 100000)
    snapshot = lookback.record("workload", "orphan", 200)
    assert spins(snapshot.samples()) == spins(snapshot.samples("orphan")) == {"spin_right"}
    assert stranger.pid not in {sample["pid"] for sample in snapshot.samples()}
    assert not any("bravo" in file["path"] for file in snapshot.info["files"])
    assert "bravo" in {event["comm"] for event in snapshot.switches("--pid", stranger.pid)}


def test_a_pid_scope_covers_descendants_that_already_run(lookback):
    parent, spin = lookback.on_cue("sh", "-c", "sh -c 'workload on-cue 150; true'; true")
    snapshot_after = lookback.daemon(scope=["--pid", parent.pid]).snapshot
    spin()
    assert spins(snapshot_after().samples()) == {"spin_left"}


def test_a_rate_of_0_takes_no_samples(lookback):
    info = lookback.record("alpha", 50, options=["-F", 0]).info
    assert [stream["name"] for stream in info["streams"]] == ["sched", "latency", "delays"]
    assert info["sample_hz"] == 0


@pytest.mark.parametrize(
    "fate, problem",
    [(signal.SIGKILL, "failed"), pytest.param(None, "too long", marks=pytest.mark.slow)],
)
def test_a_symbol_look_up_that_hangs_or_dies_costs_only_names(lookback, fate, problem):
    daemon = lookback.daemon()
    with stalled_symbols(lookback, daemon) as next_reader:
        daemon.process.send_signal(signal.SIGUSR2)
        reader = next_reader()
        assert daemon.status()["snapshots"]["pending"] == 1
        if fate:
            lookback.execute("kill", f"-{int(fate)}", reader)
        snapshot = daemon.next_snapshot()
    assert all(problem in frame["problem"] for frame in frames_in(snapshot, "program"))
    assert snapshot.switches()
