"""`diff` on a real server under steady traffic. scripts/bench counts its false alarms."""

import json
import time

import pytest

import servers

pytestmark = [pytest.mark.alone, pytest.mark.slow]

SECONDS = 1.5


def differences(lookback, *arguments):
    return json.loads(lookback("diff", "--json", *arguments).stdout)["differences"]


def brief(difference):
    return tuple(difference[key] for key in ("type", "name", "detail", "worse"))


@pytest.mark.parametrize(
    "deploy, first",
    [("work", ("function", "check_prices", None)), ("wait", ("wait", "a timer", "back_off"))],
)
def test_a_regression_comes_first_between_snapshots_and_between_times(lookback, deploy, first):
    server = servers.python(lookback)
    daemon = lookback.daemon("--slow", "request=1s", scope=["--pid", server.process.pid])
    with servers.repeating(*[servers.steady(server)] * 2):
        time.sleep(SECONDS)
        good = daemon.snapshot()
        server.ask(f"/deploy_{deploy}")
        time.sleep(SECONDS)
        bad = daemon.snapshot()
    daemon.stop()
    found = differences(lookback, good.path, bad.path)
    assert brief(found[0]) == (*first, True), found
    (service,) = (each for each in found if each["type"] == "service")
    before, after = (each.profile("request")["services"][0] for each in (good, bad))
    assert service["name"] == f"python3:{server.port}"
    assert service["good"]["count"] == before["count"] - before["held"]
    assert service["good"]["count"] + service["bad"]["count"] == after["count"] - after["held"]
    assert (*first, False) in map(brief, differences(lookback, bad.path, good.path))

    at_ns, end_ns = good.info["end_ns"], bad.info["end_ns"]
    ranges = "--good-to", at_ns, "--bad-from", at_ns, "--bad-to", end_ns
    by_times = differences(lookback, *ranges, daemon.dir, daemon.dir)
    assert brief(by_times[0]) == (*first, True) and service in by_times
    assert lookback("diff", bad.path, bad.path).stdout.startswith("No difference is beyond noise.")
    within = lookback("diff", *ranges, bad.path, bad.path)
    assert (
        first[1] in within.stdout.splitlines()[2] and "latencies are not compared" in within.stderr
    )


def test_new_stalls_come_first_between_runs_on_different_ports(lookback):
    for name in "good", "bad":
        server = servers.redis(lookback)
        options = "--slow", "request=200ms", "--cooldown", "1h", "--dir", name
        daemon = lookback.daemon(*options, scope=["--pid", server.process.pid])
        with servers.repeating(servers.steady(server)):
            for _ in range(3):
                server.ask(f"DEBUG SLEEP {0.3 if name == 'bad' else 0}")
                time.sleep(0.2)
        daemon.stop()
    told = json.loads(lookback("diff", "--json", "good", "bad").stdout)
    first = told["differences"][0]
    assert (first["name"], first["bad"]["count"]) == ("sleep in debugCommand", 3)
    (service,) = (f for f in told["differences"] + told["others"] if f["type"] == "service")
    assert service["good"]["count"] > 3 < service["bad"]["count"]
    assert "lies outside" in lookback("diff", "--bad-from", "+1h", "good", "bad", status=1).stderr
