"""The journal, and how the cooldown and rotation favour what is new."""

import grp
import json
import os
import random
import re
import shutil
import signal
import time

import pytest

import journals
import servers
from support import AS_NOBODY, in_mount_namespace, wait_for

pytestmark = pytest.mark.alone

COMMON = "DEBUG SLEEP 0.25"


@pytest.fixture
def redis(lookback):
    return servers.redis(lookback)


def start(lookback, redis, *options, **more):
    scope = ["--pid", redis.process.pid]
    return lookback.daemon("--slow", "request=200ms", *options, scope=scope, **more)


def rows(daemon, *options):
    text = daemon.driver("export", "-f", "stalls", "-o", "-", *options, daemon.dir).stdout
    return [json.loads(line) for line in text.splitlines()]


def stall(daemon, redis, command=COMMON):
    """Returns the verdict, once it has been logged. A command of None stops the server instead."""
    if command:
        redis.ask(command)
    else:
        with redis.connect() as client:
            client.ask("PING")
            redis.process.send_signal(signal.SIGSTOP)
            client.send("PING")
            time.sleep(0.25)
            redis.process.send_signal(signal.SIGCONT)
            client.receive()
    line = daemon.process.stderr.readline()
    wait_for(lambda: not daemon.status()["snapshots"]["pending"])
    return line


def test_stalls_in_a_cooldown_get_lines_and_only_a_new_or_far_worse_one_a_snapshot(lookback, redis):
    daemon = start(lookback, redis, "--cooldown", "1h")
    for _ in range(3):
        assert "debugCommand" in stall(daemon, redis)
    assert len(daemon.stored()) == 1
    for _ in range(2):
        assert "stopped" in stall(daemon, redis, None)
    stall(daemon, redis, "DEBUG SLEEP 0.8")
    first, new, worse = (daemon.next_snapshot() for _ in range(3))
    assert daemon.stored() == [first.path, new.path, worse.path]
    assert [each["path"] for each in rows(daemon)] == [
        *(str(first.path), "", "", str(new.path), "", str(worse.path))
    ]
    (triggered,) = (each for each in new.stalls() if each["triggered"])
    assert triggered["cause"]["kind"] == "stopped" and new.info["problem"] is None
    assert re.fullmatch(r"request to redis-server took \d+ ms", new.info["reason"])
    assert new.path.name.startswith("lookback-000002-")
    (path,) = daemon.dir.glob(".journal/*.lbj")
    assert [each["id"] for each in journals.read(path)] == [each["id"] for each in rows(daemon)]
    told = json.loads(daemon.ask("summary", "--json").stdout)["groups"]
    assert [(each["count"], each["path"]) for each in told] == [
        (4, str(worse.path)),
        (2, str(new.path)),
    ]
    assert "Next: " not in daemon.stop()


def test_a_rare_cause_outlasts_the_repeats_of_a_common_one_and_the_journal_both(lookback, redis):
    daemon = start(lookback, redis, "--cooldown", 0, "--keep", 5)
    for command in None, COMMON, "DEBUG SLEEP 0.6", *[COMMON] * 5:
        stall(daemon, redis, command)
    paths = [daemon.next_snapshot().path for _ in range(8)]
    assert daemon.stored() == paths[:3] + paths[-2:]
    daemon.stop()
    for path in daemon.stored():
        path.unlink()
    assert sorted(each["cause"] for each in rows(daemon)) == ["sleep"] * 7 + ["stopped"]


def test_a_hang_is_told_of_while_it_lasts_and_again_at_its_end_but_counts_once(lookback, redis):
    daemon = start(lookback, redis, "--cooldown", "1h", "--stall-hook", "cat >>hooked; true")
    with redis.connect() as client:
        client.ask("PING")
        redis.process.send_signal(signal.SIGSTOP)
        client.send("PING")
        assert "was not seen to end" in daemon.process.stderr.readline()
        redis.process.send_signal(signal.SIGCONT)
        client.receive()
    assert "not seen" not in daemon.process.stderr.readline()
    daemon.stop()
    begun, ended = map(json.loads, (lookback.work / "hooked").read_text().splitlines())
    assert (begun["id"], begun["open"], ended["open"]) == (ended["id"], 1, 0)
    assert rows(daemon) == [ended]


def test_a_stall_whose_history_is_gone_still_gets_its_line(lookback, redis):
    daemon = start(lookback, redis, "--cooldown", "1h", "--memory", "256K")
    stall(daemon, redis)
    daemon.process.send_signal(signal.SIGSTOP)
    redis.ask(COMMON)
    for cpu in 0, 1:
        lookback.execute("workload", "pingpong", 20000, cpu)
    daemon.process.send_signal(signal.SIGCONT)
    assert "The history is too short" in daemon.process.stderr.readline()
    assert [each["cause"] for each in rows(daemon)] == ["sleep", "unknown"]


def test_a_recorder_that_adopts_the_rings_repeats_nothing(lookback, redis):
    killed = start(lookback, redis)
    stall(killed, redis)
    killed.process.kill()
    killed.process.wait()
    (path,) = killed.dir.glob(".journal/*.lbj")
    with open(path, "ab") as file:
        file.write(journals.batch([journals.row(1)])[:-9])
    daemon = start(lookback, redis)
    stall(daemon, redis)
    assert len(journals.read(path)) == len(rows(daemon)) == 2 and "Next: " not in daemon.stop()


def test_the_journal_stays_within_its_size_and_loses_its_oldest(lookback, redis):
    draw, folder = random.Random(1), lookback.work / "snapshots/.journal"
    for number in range(1, 33):
        filler = [journals.row(number, verdict=draw.randbytes(550_000).hex())]
        journals.write(folder / f"{number:06}.lbj", filler)
    stall(start(lookback, redis), redis)
    kept = sorted(folder.glob("*.lbj"))
    assert 14 << 20 < sum(path.stat().st_size for path in kept) <= 16 << 20
    assert [int(path.stem) for path in kept] == list(range(34 - len(kept), 34))


def test_without_a_journal_the_log_goes_on_and_says_why(lookback, redis):
    daemon = start(lookback, redis)
    (lookback.work / "elsewhere").mkdir()
    (daemon.dir / ".journal").symlink_to("../elsewhere")
    assert "cannot write the journal" in stall(daemon, redis)
    assert "debugCommand" in daemon.process.stderr.readline()
    assert len(daemon.stored()) == 1 and not os.listdir(lookback.work / "elsewhere")


@pytest.mark.parametrize("group", ["lookback", "developers"])
def test_only_the_group_lookback_gets_to_read_what_is_stored(lookback, redis, group):
    gid = max(each.gr_gid for each in grp.getgrall() if each.gr_gid < 60000) + 1
    (lookback.work / "group").write_text(f"{group}:x:{gid}:\n")
    (folder := lookback.work / "snapshots").mkdir()
    os.chown(folder, 0, gid)
    folder.chmod(0o2750)
    daemon = start(lookback, redis, under=in_mount_namespace("mount --bind group /etc/group"))
    stall(daemon, redis)
    (lookback.work / "lookback.conf").write_text(f"dir = {folder}")
    program = shutil.copy(lookback.build.lookback, lookback.work)
    member = *AS_NOBODY[:-1], f"--groups={gid}", "env", "LOOKBACK_CONFIG=lookback.conf", program
    for command in "summary", "explain":
        done = lookback.execute(*member, command, status=0 if group == "lookback" else 1)
        assert ("debugCommand" in done.stdout) == (group == "lookback")
    assert "try sudo" in lookback.execute(*AS_NOBODY, program, "summary", folder, status=1).stderr
    modes = {path.name: path.stat().st_mode & 0o777 for path in folder.rglob("*") if path.is_file()}
    assert modes.pop("lock") == 0o600
    assert set(modes.values()) == {0o640 if group == "lookback" else 0o600}
