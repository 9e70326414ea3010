"""--metrics, with Debian's node_exporter and Prometheus as judges."""

import json
import os
import re
import shutil
import signal
import socket
import urllib.parse
import urllib.request

import pytest

import servers
from debian_packages import Unavailable
from guest_kernels import prepare_prometheus
from support import ROOT, cannot_run, wait_for

pytestmark = pytest.mark.records_with_sanitizers

OPTIONS = "--metrics", "text/lookback.prom", "--metrics-interval", "20ms"


@pytest.fixture
def programs():
    try:
        return prepare_prometheus()
    except Unavailable as reason:
        cannot_run(str(reason))


def read(lookback):
    path = lookback.work / OPTIONS[1]
    wait_for(path.exists)
    pairs = re.findall(r"^lookback_(.*) (\S+)$", path.read_text(), re.M)
    assert len(dict(pairs)) == len(pairs)
    return {series: float(value) for series, value in pairs}


def fresh(lookback):
    """Figures that were all taken after this call."""
    for _ in range(2):
        old = read(lookback)["uptime_seconds"]
        wait_for(lambda: read(lookback)["uptime_seconds"] > old)
    return read(lookback)


def with_spans(lookback, daemon, *names):
    script = (
        "import ctypes, os, sys; library = ctypes.CDLL(sys.argv[1])\n"
        "for name in map(os.fsencode, sys.argv[2:]):\n"
        "    for kind in 1, 2:\n"
        "        library.lookback_emit(library.lookback_define(name, kind, b''), None)\n"
    )
    library = ROOT / "build/release/src/lib/liblookback.so"
    variable = f"LOOKBACK_RUNTIME_DIR={daemon.runtime}"
    lookback.execute("env", variable, "/usr/bin/python3", "-c", script, library, *names)


@pytest.mark.alone
def test_the_figures_agree_with_status_and_top(lookback):
    daemon = lookback.daemon(
        *OPTIONS, "--slow", "runq=100ms", "--cooldown", "1h", "--hook", "false"
    )
    lookback.execute("planted", "hog")
    wait_for(lambda: daemon.status()["hooks"]["failed"])
    earlier, before = daemon.status(), daemon.snapshot().profile("runq")
    wait_for(lambda: daemon.status()["hooks"]["failed"] > earlier["hooks"]["failed"])
    figures = fresh(lookback)
    later, after = daemon.status(), daemon.snapshot().profile("runq")
    assert figures['triggers_total{kind="runq"}'] == 1 and not figures['triggers_total{kind="io"}']
    for group, key in ("snapshots", "saved"), ("hooks", "failed"):
        assert earlier[group][key] < figures[f"{group}_{key}_total"] <= later[group][key]
    assert earlier["cpu_ns"] < figures["cpu_seconds_total"] * 1e9 < later["cpu_ns"]
    assert earlier["uptime_ns"] < figures["uptime_seconds"] * 1e9 < later["uptime_ns"]
    assert 0 < figures["history_seconds"] <= figures["uptime_seconds"]
    count = figures['latency_seconds_count{kind="runq"}']
    assert before["count"] <= count <= after["count"]
    assert (
        before["total_ns"] <= figures['latency_seconds_sum{kind="runq"}'] * 1e9 <= after["total_ns"]
    )
    assert figures['latency_seconds_bucket{kind="runq",le="0.067108864"}'] < count
    daemon.stop()
    assert figures["up"] == 1 and read(lookback)["up"] == 0
    assert os.listdir(lookback.work / "text") == ["lookback.prom"]


def test_counts_never_fall_when_rings_go_or_are_reset(lookback):
    daemon = lookback.daemon(*OPTIONS)
    _, say = lookback.traced(daemon.runtime)
    for _ in range(3):
        say(-9)
    figures = fresh(lookback)
    assert figures['span_seconds_count{span="nap"}'] == 3
    assert figures['span_seconds_bucket{span="nap",le="0.008388608"}'] == 0
    assert figures['span_seconds_sum{span="nap"}'] >= 0.027
    daemon.ask("top", "--reset")
    fresh(lookback)
    say(-1)
    assert fresh(lookback)['span_seconds_count{span="nap"}'] == 4
    with_spans(lookback, daemon, "nap")
    assert fresh(lookback)['span_seconds_count{span="nap"}'] == 5
    for ring in daemon.runtime.glob("rings/*"):
        ring.unlink()
    later = fresh(lookback)
    assert (
        later['span_seconds_count{span="nap"}'] == later['latency_seconds_count{kind="span"}'] == 5
    )
    assert all(later[name] >= figures[name] for name in figures if re.search("_total|le=", name))


def test_stalls_are_counted_by_service_and_cause_also_in_a_cooldown(lookback):
    redis = servers.redis(lookback)
    rules = "--slow", "request=500ms", "--cooldown", "1h"
    daemon = lookback.daemon(*OPTIONS, *rules, scope=["--pid", redis.process.pid])
    for _ in range(2):
        redis.ask("DEBUG SLEEP 0.5")
        daemon.process.stderr.readline()
    labels = f'{{service="redis-server:{redis.port}",cause="sleep"}}'
    wait_for(lambda: read(lookback).get(f"stalls_total{labels}") == 2)
    (group,) = json.loads(daemon.ask("summary", "--json").stdout)["groups"]
    assert read(lookback)[f"stalled_seconds_total{labels}"] == group["total_ns"] / 1e9


def test_a_timed_function_has_its_own_series(lookback):
    redis = servers.redis(lookback)
    program = (lookback.build.folder / "redis-server").resolve()
    spans = [f"--span={name}={name}Command@{program}" for name in ("debug", "ping")]
    lookback.daemon(*OPTIONS, *spans, scope=["--pid", redis.process.pid])
    for command in "PING", "DEBUG SLEEP 0.07", "PING", "PING":
        redis.ask(command)
    figures = fresh(lookback)
    counts = [figures[f'span_seconds_count{{span="{name}"}}'] for name in ("debug", "ping")]
    missed = figures['latency_missed_total{kind="span"}']
    assert counts[0] == 1 and counts[1] + missed == 3
    assert figures['span_seconds_bucket{span="debug",le="0.067108864"}'] == 0


def test_names_stay_text_and_their_number_is_limited(lookback, programs):
    daemon = lookback.daemon(*OPTIONS)
    with_spans(lookback, daemon, 'a"} 1\nlookback_up 7\\', "\udcff", "\udcfe")
    fresh(lookback)
    with_spans(lookback, daemon, *range(60))
    figures = fresh(lookback)
    assert figures['span_seconds_count{span="a\\"} 1\\nlookback_up 7\\\\"}'] == figures["up"] == 1
    assert figures['span_seconds_count{span="\ufffd"}'] == 2
    assert sum(name.startswith("span_seconds_count") for name in figures) == 50
    assert figures['latency_seconds_count{kind="span"}'] == 63
    text = (lookback.work / OPTIONS[1]).read_text()
    lookback.execute(programs / "promtool", "check", "metrics", input=text)
    manual = (ROOT / "docs/reference/metrics.md").read_text()
    assert not [
        name for name in re.findall(r"# TYPE lookback_(\w+)", text) if f"`{name}`" not in manual
    ]


def test_a_failure_is_said_once_and_passes(lookback):
    daemon = lookback.daemon(*OPTIONS)
    fresh(lookback)
    (lookback.work / "text").rename(lookback.work / "moved")
    assert "cannot write the metrics" in daemon.process.stderr.readline()
    (lookback.work / "text").mkdir()
    assert "being written again" in daemon.process.stderr.readline()
    os.kill(daemon.worker("lookback-metric"), signal.SIGKILL)
    assert "has died" in daemon.process.stderr.readline() and fresh(lookback)["up"] == 1


def test_another_file_is_never_replaced_and_a_reload_moves_ours(lookback):
    path = lookback.work / "lookback.conf"
    path.write_text("metrics = old.prom")
    assert "is there already" in lookback("run", "--metrics", path, "true", status=125).stderr
    daemon = lookback.daemon("--config", path)
    wait_for((lookback.work / "old.prom").exists)
    path.write_text(f"metrics = {OPTIONS[1]}\nmemory = 20M")
    daemon.ask("reload")
    assert (
        read(lookback)["config_restart_needed"] == 1 and not (lookback.work / "old.prom").exists()
    )
    path.write_text("nonsense")
    daemon.ask("reload", status=1)
    wait_for(lambda: read(lookback)["config_reload_successful"] == 0)


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


@pytest.mark.slow
def test_prometheus_gets_the_figures_for_the_example_alerts_and_dashboard(lookback, programs):
    daemon = lookback.daemon(*OPTIONS, "--slow", "span:nap=20ms")
    exporter, server = free_address(), free_address()
    rules = (ROOT / "examples/alerts.yml").read_text()
    (lookback.work / "alerts.yml").write_text(re.sub(r" +for: .*\n", "", rules))
    (lookback.work / "prometheus.yml").write_text(
        json.dumps(
            {
                "global": {"scrape_interval": "200ms", "evaluation_interval": "200ms"},
                "rule_files": ["alerts.yml"],
                "scrape_configs": [
                    {"job_name": "node", "static_configs": [{"targets": [exporter]}]}
                ],
            }
        )
    )
    lookback.execute(programs / "promtool", "check", "rules", ROOT / "examples/alerts.yml")
    log = dict(stdout=open(lookback.work / "log", "w"), stderr=-2)
    lookback.start(
        *(
            "setpriv",
            "--reuid=65534",
            shutil.copy(programs / "prometheus-node-exporter", lookback.work),
        ),
        *(f"--web.listen-address={exporter}", "--collector.disable-defaults"),
        *("--collector.textfile", "--collector.textfile.directory=text"),
        **log,
    )
    lookback.start(
        *(programs / "prometheus", f"--web.listen-address={server}"),
        *("--config.file=prometheus.yml", "--storage.tsdb.path=data"),
        **log,
    )
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def query(expression):
        try:
            url = f"http://{server}/api/v1/query?query={urllib.parse.quote(expression)}"
            return json.load(opener.open(url))["data"]["result"]
        except OSError:
            return []

    def firing():
        return {alert["metric"]["alertname"] for alert in query("ALERTS")}

    wait_for(lambda: query("lookback_up == 1 and on() node_textfile_scrape_error == 0"))
    assert all(query(name) for name in re.findall(r"lookback_\w+", rules)) and not firing()
    _, say = lookback.traced(daemon.runtime)
    say(-70)
    wait_for(lambda: "LookbackCaughtStall" in firing())
    assert query('histogram_quantile(0.5, lookback_span_seconds_bucket{span="nap"}) > 0.067')
    dashboard = json.loads((ROOT / "examples/grafana.json").read_text())
    redis = servers.redis(lookback)

    def shows_something(expression):
        expression = re.sub(r"\$__\w*interval", "3s", expression.replace("$instance", ".*"))
        redis.ask("PING")
        say(-25)
        return any(float(each["value"][1]) > 0 for each in query(expression))

    for target in (target for panel in dashboard["panels"] for target in panel["targets"]):
        wait_for(lambda: shows_something(target["expr"]), target["expr"])
    daemon.stop()
    wait_for(lambda: "LookbackNotRecording" in firing())
    next(lookback.work.glob("text/*.prom")).unlink()
    wait_for(lambda: "LookbackUnseen" in firing())
