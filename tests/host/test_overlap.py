"""A folder of overlapping snapshots gives what its files give together."""

import json
import random

import pytest

import lbk

pytestmark = pytest.mark.records_with_sanitizers

KEYS = "time_ns", "cpu", "tid", "event"


def events(lookback, path, *options):
    lines = lookback("print", "--json", *options, path).stdout.splitlines()
    found = [event for event in map(json.loads, lines) if event["event"] != "lookback:lost"]
    return [tuple(event[key] for key in KEYS) for event in found]


def test_each_event_comes_once_also_past_damage_and_from_any_time(lookback):
    daemon, draw = lookback.daemon("--memory", "256K"), random.Random(1)
    _, say = lookback.traced(daemon.runtime)
    for _ in range(10):
        lookback.execute("workload", "pingpong", draw.choice([1, 100, 700, 4000]), 0)
        say(-1)
        daemon.snapshot()
    daemon.stop()
    paths = daemon.stored()
    chunk = next(each for each in lbk.chunks(paths[4]) if each.type == lbk.EVENTS)
    with open(paths[4], "r+b") as file:
        file.seek(chunk.offset + lbk.CHUNK.size + 8)
        file.write(b"damage")
    apart = [event for path in paths for event in events(lookback, path)]
    together = events(lookback, daemon.dir)
    assert len(apart) > 1.5 * len(together) and set(apart) == set(together)
    times = [event[0] for event in together]
    assert times == sorted(times) and len(together) == len(set(together))
    middle = times[len(times) // 2]
    assert events(lookback, daemon.dir, "--from", middle) == together[times.index(middle) :]
