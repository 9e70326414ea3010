"""What reading many stalls and many snapshots costs, and how often `diff` is wrong."""

import json
import os
import random
import time
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, Iterator

import journals
import servers
from figures import Figure, interleave, ratio
from support import ROOT, Build, Lookback
from tracers import LOOKBACK, ask, events_per_round_trip, lookback, pingpong, timed

JOURNALLED = 100_000
SNAPSHOTS = 1000
LIKE_PAIRS = 20
RUN_SECONDS = 2
SHIPPED = ROOT / "packaging/lookback.conf"


def write_journal(work: Path, real: dict[str, Any]) -> None:
    """Rows as long as a real one, in files as large as the recorder's."""
    draw = random.Random(1)

    def row(number: int) -> dict[str, Any]:
        duration_ns = draw.randrange(10**8, 10**9)
        start_ns = number * 60 * 10**9 + draw.randrange(10**9)
        pid, peer = draw.randrange(10**6), f"10.0.0.7:{draw.randrange(65536)}"
        made = real | dict(id=f"{draw.getrandbits(64):016x}", fingerprint=f"{number % 40:016x}")
        made |= dict(wall_ns=journals.START_NS + start_ns, start_ns=start_ns, pid=pid, tid=pid)
        made |= dict(duration_ns=duration_ns, cause_ns=duration_ns - draw.randrange(10**6))
        verdict = real["verdict"].replace(str(real["pid"]), str(pid))
        return made | dict(peer=peer, verdict=verdict.replace("took", f"took {duration_ns >> 20}"))

    for file, first in enumerate(range(0, JOURNALLED, 1000)):
        journals.write(work / f".journal/{file:06}.lbj", list(map(row, range(first, first + 1000))))


def summary(work: Path) -> Iterator[Figure]:
    """summary of a long journal, and of many snapshots of Redis under traffic"""
    with Lookback(Build("release"), work) as driver:
        redis = servers.redis(driver)
        options = "--slow request=30ms --cooldown 0 --keep unlimited --keep-size unlimited".split()
        daemon = driver.daemon(*options, scope=["--pid", redis.process.pid])
        with servers.repeating(servers.steady(redis, 0.005)):
            for _ in range(SNAPSHOTS):
                redis.ask("DEBUG SLEEP 0.035")
                daemon.next_snapshot()
                daemon.process.stderr.readline()
        daemon.stop()
    (first, *_) = sorted(daemon.dir.glob(".journal/*.lbj"))
    write_journal(work / "long", journals.read(first)[0])
    journalled = ask("summary", daemon.dir)["count"]
    os.rename(daemon.dir / ".journal", work / "aside")
    assert ask("summary", work / "long")["count"] == JOURNALLED
    size = sum(path.stat().st_size for path in work.glob("long/.journal/*"))
    seconds = median(timed(LOOKBACK, "summary", work / "long")[0] for _ in range(5))
    detail = f"{size / JOURNALLED:.0f} bytes each"
    yield Figure("Seconds for 100,000 journalled stalls", seconds, None, detail, at_most=1)
    seconds, megabytes = timed(LOOKBACK, "summary", daemon.dir)
    events = ask("info", daemon.stored()[SNAPSHOTS // 2])["events"]
    detail = f"{ask('summary', daemon.dir)['count']} stalls, and {journalled} in the journal; "
    detail += f"{events} events in the middle one"
    yield Figure("Seconds for 1,000 snapshots", seconds, None, detail, at_most=30)
    yield Figure("MB for those", megabytes, None, "", at_most=200)


def overlap(work: Path) -> Iterator[Figure]:
    """export of 200 overlapping snapshots, beside 20 that hold the same events"""
    round_trips = int(2000 / events_per_round_trip(work))
    (few := work / "few").mkdir()
    with lookback(work, "--keep", "unlimited", "--memory", "32M") as recorder:
        pingpong(200 * round_trips)
        for number in range(1, 201):
            pingpong(round_trips)
            path = recorder.snapshot()
            if number % 10 == 0:
                os.link(path, few / path.name)
    folders = {"many": path.parent, "few": few}
    counts = {name: ask("info", folder)["events"] for name, folder in folders.items()}
    for name in "perfetto", "sqlite", "html":
        runs = interleave(
            3,
            {
                key: partial(timed, LOOKBACK, "export", "-f", name, "-o", work / name, folder)
                for key, folder in folders.items()
            },
        )
        many, less = ([each[0] for each in runs[key]] for key in folders)
        detail = f"{median(many):.2f} s for {counts['many']} events, against {median(less):.2f}"
        yield Figure(f"Time of {name}, 200 files to 20", *ratio(many, less), detail, at_most=3)


def diff(work: Path) -> Iterator[Figure]:
    """diff between like runs of Redis and a Python server, and after a regression"""
    with Lookback(Build("release"), work) as driver:

        def record(name: str, deploy: str = "/fast") -> Path:
            redis, python = servers.redis(driver), servers.python(driver)
            python.ask(deploy)
            traffic = servers.steady(redis, 0.0005), *[servers.steady(python, 0.005)] * 2
            daemon = driver.daemon("--config", SHIPPED, "--dir", name)
            with servers.repeating(*traffic):
                time.sleep(RUN_SECONDS)
            daemon.stop()
            for server in redis, python:
                server.process.terminate()
            return work / name

        runs = [record(f"run{number}") for number in range(LIKE_PAIRS + 1)]
        planted = {"check_prices": "/deploy_work", "back_off": "/deploy_wait"}
        bad = {name: record(name, deploy) for name, deploy in planted.items()}
    alarms = [ask("diff", *pair)["differences"] for pair in zip(runs, runs[1:])]
    detail = json.dumps([found[0]["text"] for found in alarms if found])
    yield Figure("Like pairs of 20 with no difference", alarms.count([]), None, detail, at_least=19)
    for name, path in bad.items():
        firsts = [ask("diff", good, path)["differences"][:1] for good in runs[1:]]
        count = sum(name in first["text"] for found in firsts for first in found)
        yield Figure(f"Of 20, with {name} first", count, None, "", at_least=20)
