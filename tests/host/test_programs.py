"""The recorder, among programs and users that it cannot trust."""

import json
import os
import random
import shutil
import socket
import struct

import pytest

from support import AS_NOBODY, PATIENCE, Build, app_events, counts, wait_for

pytestmark = pytest.mark.records_with_sanitizers

# A new ring keeps its first eight pages for early events.
FIRST_PAGE = 45 + 8
AS_OTHER = ["setpriv", "--reuid=65533", "--regid=65533", "--clear-groups"]


@pytest.fixture
def traced(lookback):
    """A copy that every user can run."""
    return shutil.copy(Build("release").tests / "traced-static", lookback.work / "traced")


def run_in(lookback, daemon, *command, **options):
    return lookback.execute("env", f"LOOKBACK_RUNTIME_DIR={daemon.runtime}", *command, **options)


def test_running_exited_and_crashed_programs_are_all_in_the_snapshot(lookback):
    daemon = lookback.daemon()
    run_in(lookback, daemon, "traced", "count", 10)
    run_in(lookback, daemon, "traced", "count", 20, "crash", status=-9)
    _, tell = lookback.traced(daemon.runtime)
    tell(30)
    snapshot = daemon.snapshot()
    assert {p["events"]: p["fate"] for p in snapshot.info["programs"]} == {
        10: "exited",
        20: "vanished",
        30: "running",
    }
    assert sorted(counts(snapshot).values()) == [list(range(n)) for n in (10, 20, 30)]
    assert {event["comm"] for event in app_events(snapshot)} == {"traced"}


def test_the_rings_that_a_killed_recorder_left_are_adopted(lookback, traced):
    first = lookback.daemon()
    run_in(lookback, first, "traced", "count", 5)
    process, tell = lookback.traced(first.runtime, under=AS_NOBODY, program=traced)
    tell(7)
    first.snapshot()
    first.process.kill()
    first.process.wait()
    run_in(lookback, first, "traced", "count", 99)
    second = lookback.daemon()
    owners = {program["events"]: program["pid"] for program in second.snapshot().info["programs"]}
    assert owners.keys() == {5, 7} and owners[7] == process.pid
    tell(1)
    assert counts(second.snapshot())[process.pid][:8] == list(range(8))


def test_ended_rings_are_retired_within_the_budget_and_crashes_go_last(lookback, traced):
    daemon = lookback.daemon()
    run_in(lookback, daemon, *AS_NOBODY, traced, "count", 3)
    run_in(lookback, daemon, "traced", "count", 2, "crash", status=-9)
    run_in(lookback, daemon, "sh", "-c", "for i in $(seq 300); do traced count 1; done")
    wait_for(lambda: daemon.status()["programs"]["retired"] == 301 - 256)
    assert sorted(p["events"] for p in daemon.snapshot().info["programs"]) == [1] * 255 + [2, 3]
    run_in(
        lookback,
        daemon,
        "sh",
        "-c",
        "for i in $(seq 6); do LOOKBACK_RING_SIZE=16M traced count 1100000; done",
    )
    wait_for(lambda: len(os.listdir(daemon.runtime / "rings")) == 6)
    assert sum(path.stat().st_size for path in daemon.runtime.glob("rings/*")) < 81 * 2**20


def test_without_root_run_still_records_a_programs_events(lookback, traced):
    command, home = lookback.for_nobody()
    done = lookback.execute(*command, "run", "--json", traced, "rally", 10)
    assert "no kernel events" in done.stderr
    printed = lookback("print", "--json", json.loads(done.stdout)["path"]).stdout.splitlines()
    events = list(map(json.loads, printed))
    assert len(events) == 80 and len({e["tid"] for e in events}) == 2
    assert {e["comm"] for e in events} == {"player"} and events[0]["pid"] in {
        e["tid"] for e in events
    }


def test_a_command_that_becomes_another_user_is_recorded(lookback, traced):
    snapshot = lookback.record(*AS_NOBODY, traced, "count", 5)
    assert list(counts(snapshot).values()) == [list(range(5))] and None not in counts(snapshot)


def test_what_is_no_ring_costs_nothing_else_and_is_cleared_away(lookback, traced):
    daemon = lookback.daemon()
    run_in(lookback, daemon, "traced", "count", 50)
    rings = daemon.runtime / "rings"
    (good,) = rings.iterdir()
    (lookback.work / "secret").write_bytes(good.read_bytes())
    lookback.execute(
        *AS_NOBODY,
        "sh",
        "-ec",
        f"""cd {rings}
        ln -s {lookback.work}/secret 0000000000000001.ring; mkfifo 0000000000000002.ring
        mkdir 0000000000000003.ring; truncate -s 1T 0000000000000004.ring
        truncate -s 60M 0000000000000005.ring; yes | head -c 300000 >0000000000000006.ring
        seq 20000 | xargs touch; for i in $(seq 1000 2500); do echo >100000000000$i.ring; done""",
    )
    snapshot = daemon.snapshot()
    assert list(counts(snapshot).values()) == [list(range(50))]
    assert all(p["problem"] for p in snapshot.info["programs"] if p["uid"])
    wait_for(lambda: len(os.listdir(rings)) <= 257)
    assert good.exists() and (lookback.work / "secret").exists()


def test_a_ring_full_of_nonsense_costs_only_itself(lookback):
    daemon = lookback.daemon()
    run_in(lookback, daemon, "sh", "-c", "traced rally 500")
    (model,) = daemon.runtime.glob("rings/*")
    draw, data = random.Random(1), model.read_bytes()[: FIRST_PAGE * 4096 + 16 * 4096]
    for number in range(1, 201):
        forged = bytearray(data)
        for _ in range(draw.choice([1, 10, 100])):
            at = draw.choice([0, 13, FIRST_PAGE, FIRST_PAGE + 1]) * 4096 + draw.randrange(
                draw.choice([96, 200, 4096])
            )
            forged[at] = draw.choice([0, 255, draw.randrange(256)])
        model.with_name(f"{number:016x}.ring").write_bytes(forged)
    run_in(lookback, daemon, "traced", "count", 50)
    snapshot = daemon.snapshot()
    assert list(range(50)) in counts(snapshot).values()
    assert sum(p["problem"] is not None for p in snapshot.info["programs"]) > 20
    assert lookback("print", snapshot.path).stdout.replace("\n", "").isprintable()


def test_a_ring_that_shrinks_while_it_is_read_costs_only_itself(lookback):
    daemon = lookback.daemon()
    run_in(lookback, daemon, "env", "LOOKBACK_RING_SIZE=32M", "traced", "count", 2200000)
    (large,) = daemon.runtime.glob("rings/*")
    data = large.read_bytes()
    run_in(lookback, daemon, "traced", "count", 50)

    def shrinks_in_time():
        large.write_bytes(data)
        client = lookback.start("lookback", "snapshot", "--runtime-dir", daemon.runtime)
        while client.poll() is None:
            if any(large.name in maps for maps in daemon.workers_maps("lookback-save")):
                os.truncate(large, 0)
        assert client.wait(PATIENCE) == 0
        programs = daemon.next_snapshot().info["programs"]
        assert 50 in [p["events"] for p in programs]
        return "it shrank while it was read" in [p["problem"] for p in programs]

    wait_for(shrinks_in_time)


def test_no_user_can_list_read_or_remove_anothers_ring(lookback, traced):
    daemon = lookback.daemon()
    run_in(lookback, daemon, *AS_NOBODY, traced, "count", 1)
    (ring,) = daemon.runtime.glob("rings/*")
    for command in ["ls", ring.parent], ["cat", ring], ["rm", "-f", ring]:
        assert lookback.execute(*AS_OTHER, *command, status=None).returncode


def test_no_program_can_pose_as_another(lookback, traced):
    daemon = lookback.daemon()
    victim, _ = lookback.on_cue()
    poser, tell = lookback.traced(daemon.runtime, under=AS_NOBODY, program=traced)
    tell(5)
    (ring,) = daemon.runtime.glob("rings/*")

    def claim(offset):
        with ring.open("r+b") as file:
            file.seek(offset)
            file.write(struct.pack("<I", victim.pid))
        return {(e["pid"], e["tid"]) for e in app_events(daemon.snapshot())}

    assert claim(FIRST_PAGE * 4096 + 12) == {(poser.pid, None)}
    assert claim(96) == {(poser.pid, poser.pid)}
    # A copy that nobody announces, and that another user claims.
    copy = ring.rename(ring.with_name("00000000000000aa.ring"))
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as client:
        client.connect(str(daemon.runtime / "programs"))
        client.send(b"command=ring\0name=" + copy.name.encode() + b"\0")
    assert {(e["pid"], e["tid"], e["comm"]) for e in app_events(daemon.snapshot())} == {
        (None, None, None)
    }


def test_a_trigger_takes_a_snapshot_with_its_reason_even_just_before_the_exit(lookback):
    lookback("run", "traced", "cue", input="checkout \x1b stalled\n")
    listed = json.loads(lookback("list", "--json").stdout)["snapshots"]
    assert [(s["trigger"], s["reason"]) for s in listed][0] == ("program", "checkout \x1b stalled")
    printed = lookback("print", "--json", "-e", "lookback.trigger", listed[0]["path"]).stdout
    assert json.loads(printed)["fields"] == {"reason": "checkout \x1b stalled"}


def test_of_a_storm_of_triggers_the_first_is_saved_and_the_rest_are_counted(lookback):
    daemon = lookback.daemon("--cooldown", "1h")
    run_in(lookback, daemon, "traced", "storm", 5000)
    assert daemon.next_snapshot().info["reason"] == "first"
    (ring,) = daemon.runtime.glob("rings/*")
    (unsent,) = struct.unpack_from("<Q", ring.read_bytes(), 144)
    status = daemon.status()
    assert status["snapshots"]["saved"] == 1 and status["triggers"]["suppressed"] + unsent == 4999


def test_a_program_outside_the_scope_triggers_nothing(lookback):
    daemon = lookback.daemon(scope=["--pid", lookback.on_cue()[0].pid])
    run_in(lookback, daemon, "traced", "storm", 1)
    status = daemon.status()
    assert (
        status["triggers"]["suppressed"] == 1
        and not status["snapshots"]["pending"] + status["snapshots"]["saved"]
    )


@pytest.mark.slow
def test_no_users_triggers_rotate_away_or_silence_anothers(lookback, traced):
    def trigger(user):
        run_in(lookback, daemon, *user, traced, "storm", 1)
        path = daemon.next_snapshot().path
        wait_for(lambda: not daemon.status()["snapshots"]["pending"])
        return path

    daemon = lookback.daemon("--keep", 20, "--cooldown", 0)
    evidence = [trigger([]), trigger(AS_OTHER)]
    flood = [trigger(AS_NOBODY) for _ in range(25)]
    assert daemon.stored() == evidence + flood[-18:] and flood[0].name.endswith("Z-uid65534.lbk")
    daemon.stop()
    daemon = lookback.daemon("--cooldown", "1h")
    assert trigger(AS_NOBODY) != trigger(AS_OTHER)
