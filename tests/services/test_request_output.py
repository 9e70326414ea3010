"""How slow requests and their services are shown."""

import json
import os
import re
import time

import pytest

import servers
from browser import start_browser
from support import ROOT, Snapshot, wait_for

pytestmark = pytest.mark.alone


def test_run_alone_catches_and_explains_a_stall(lookback):
    port = servers.free_port()
    process = lookback.start(
        "lookback", "run", "--", *servers.redis_command(port), has_shipped_rules=True
    )
    server = servers.Server("redis-server", process, port, servers.Redis)
    server.ask("DEBUG POPULATE 10")
    server.ask("DEBUG SLEEP 0.2")
    assert "request to redis-server took" in process.stderr.readline()
    process.terminate()
    verdict = process.communicate()[1]
    assert f"A request to redis-server (port {port}) took" in verdict and "debugCommand" in verdict
    assert Snapshot(lookback.work / "lookback.out").stalls()[0]["triggered"]


def test_run_has_the_shipped_rules_until_any_are_given(lookback):
    def rules(*options):
        lookback.start("lookback", "run", *options, "true", has_shipped_rules=True).communicate()
        text = lookback("info", lookback.last_snapshot().path).stdout
        return re.findall(r"(?m)^Slow is +(.*)", text)

    assert rules() == rules("--config", ROOT / "packaging/lookback.conf", "--pid", str(os.getpid()))
    assert rules("--slow", " None ") == [] and rules("--slow", "io=1s") == ["io 1 s"]
    (left,) = rules("--no-profile", "request,io")
    assert left.startswith("runq 100 ms, blocked 500 ms, lock")
    refusal = lookback("run", "--slow", "runq=auto", "true", status=125).stderr
    assert "only request and loop can be auto" in refusal


def test_explain_alone_shows_recent_stalls_or_what_is_watched(lookback, redis):
    daemon = lookback.daemon("--slow", "request=auto", "--cooldown", "0")
    for _ in range(12):
        redis.ask("PING")
        time.sleep(0.1)
    quiet = daemon.ask("explain").stdout
    assert "No stall" in quiet and f"redis-server:{redis.port}: 12 requests" in quiet
    assert "request auto" in quiet and "No rule " in quiet and "softirq" in quiet
    redis.ask("DEBUG SLEEP 0.3")
    daemon.next_snapshot()
    daemon.stop()
    daemon = lookback.daemon("--slow", "request=auto")
    redis.ask("DEBUG SLEEP 0.2")
    daemon.next_snapshot()
    newer, older = json.loads(daemon.ask("explain", "--json").stdout)["stalls"]
    assert newer["duration_ns"] < older["duration_ns"] and newer["start_ns"] > older["start_ns"]


def test_services_are_in_the_metrics_and_the_exports(lookback, redis):
    daemon = lookback.daemon("--metrics", "out.prom", "--metrics-interval", "100ms")
    for command in "PING", "DEBUG SLEEP 0.05", "BLPOP jobs 0.15":
        redis.ask(command)
    labels = f'{{process="redis-server",address="{redis.port}"}}'
    wanted = f"request_seconds_count{labels} 2\n", f"requests_held_total{labels} 1\n"
    metrics = lookback.work / "out.prom"
    wait_for(lambda: metrics.exists() and all(line in metrics.read_text() for line in wanted))
    lookback("export", "-f", "ctf", "-o", "trace", daemon.snapshot().path)
    text = lookback.execute("babeltrace2", "trace").stdout
    assert f'key = "redis-server:{redis.port}", count = 3' in text
    assert f'name = "redis-server", outcome = "answered", port = {redis.port}' in text


@pytest.mark.slow
def test_the_page_opens_on_the_request_and_has_its_service(lookback, redis):
    daemon = lookback.daemon("--slow", "request=auto")
    redis.ask("DEBUG SLEEP 0.2")
    snapshot = daemon.next_snapshot()
    lookback("export", "-o", "page.html", snapshot.path)
    with start_browser() as browser:
        browser.get((lookback.work / "page.html").as_uri())
        verdict, cards = (browser.find_element("id", name).text for name in ("verdict", "profiles"))
        assert not browser.get_log("browser")
    assert verdict == snapshot.stalls()[0]["verdict"]
    assert f"redis-server:{redis.port} 1 request" in cards
