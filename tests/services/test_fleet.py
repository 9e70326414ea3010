"""Five causes over three hosts and their restarts, through everything that counts them."""

import json
import re
import shutil
import sqlite3
import subprocess
import time
from collections import Counter

import pytest

import clickhouse
import fleet
from browser import start_browser
from guest_kernels import prepare_otlp_schema
from manual import blocks
from support import ROOT, Build, Lookback, Snapshot, needs, needs_recording, wait_for

pytestmark = [pytest.mark.alone, pytest.mark.slow]

TOTAL = sum(fleet.COUNTS.values())


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """A driver, whose folder has `fleet`, `hooked` with the hook's input, and `said`."""
    needs_recording()
    work = tmp_path_factory.mktemp("fleet")
    for folder in work, work.parent, work.parent.parent:
        folder.chmod(0o755)
    with Lookback(Build("release"), work) as driver:
        (work / "said").write_text(fleet.record(driver, "--stall-hook", "cat >>hooked")[1])
    return driver


@pytest.fixture
def run(recorded, work):
    """A driver with a copy of those folders."""
    shutil.copytree(recorded.work / "fleet", work / "fleet")
    with Lookback(Build("release"), work) as driver:
        yield driver


def groups(run, *arguments):
    done = run("summary", "--json", *arguments)
    assert "warning" not in done.stderr
    return json.loads(done.stdout)["groups"]


def counts(found, key="count", verdict="verdict"):
    assert len({fleet.planted_cause(each[verdict]) for each in found}) == len(found), found
    return {fleet.planted_cause(each[verdict]): each[key] for each in found}


@pytest.mark.parametrize("removed", [None, "*.lbk", "*.lbj"])
def test_summary_gives_the_five_causes_from_journals_or_snapshots_or_both(run, removed):
    for path in list(run.work.rglob(removed)) if removed else []:
        path.unlink()
    found = groups(run, "fleet")
    assert counts(found) == fleet.COUNTS
    assert counts(found, "hosts") == {cause: fleet.hosts_of(cause) for cause in fleet.COUNTS}
    assert [each["total_ns"] for each in found] == sorted(each["total_ns"] for each in found)[::-1]
    for each in found:
        assert each["total_ns"] >= each["count"] * 280e6 and each["max_ns"] >= 280e6
        assert time.time_ns() - 3600e9 < each["first_wall_ns"] <= each["last_wall_ns"]
        if removed == "*.lbk":
            assert each["path"] is None
        else:
            stalls = Snapshot(run.work / each["path"]).stalls()
            assert each["fingerprint"] in {stall["fingerprint"] for stall in stalls}
    assert groups(run, "fleet", "fleet/alder", "fleet/") == found


def test_a_stall_has_one_id_in_the_journal_and_in_every_snapshot(run):
    rows = {row["id"]: row for row in fleet.stall_rows(run, "fleet")}
    seen = [stall for path in run.work.rglob("*.lbk") for stall in Snapshot(path).stalls()]
    assert len(seen) > len(rows) == TOTAL and {stall["id"] for stall in seen} == set(rows)
    for stall in seen:
        assert stall["fingerprint"] == rows[stall["id"]]["fingerprint"], stall["verdict"]


def test_the_log_and_the_hook_get_each_verdict_once(recorded, run):
    rows = fleet.stall_rows(run, "fleet")
    hooked = list(map(json.loads, (recorded.work / "hooked").read_text().splitlines()))
    assert sorted(row["id"] for row in hooked) == sorted(row["id"] for row in rows)
    logged = re.findall(r"(?m)^lookback: (.*) Next: ", (recorded.work / "said").read_text())
    assert sorted(logged) == sorted(row["verdict"] for row in rows)


def test_the_filters_choose_services_and_times(run):
    rows = sorted(fleet.stall_rows(run, "fleet"), key=lambda row: row["wall_ns"])
    of_postgres = {cause: fleet.COUNTS[cause] for cause in ("row_lock", "pg_sleep")}
    (port,) = {row["port"] for row in rows if row["process"] == "postgres"}
    for name in "postgres", port, f"postgres:{port}":
        assert counts(groups(run, "--service", name, "fleet")) == of_postgres
    seconds, rest = divmod(rows[-5]["wall_ns"], 10**9)
    since = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds)) + f".{rest:09}Z"
    assert counts(groups(run, "--since", since, "fleet")) == Counter(fleet.RUNS[-1][1].split())
    for since in "1d", "2020-01-31":
        assert counts(groups(run, "--since", since, "fleet")) == fleet.COUNTS
    done = run("summary", "--service", "nginx", "fleet")
    assert done.stdout == "No stall.\n" and f"leave out {TOTAL} stalls" in done.stderr


def test_the_page_says_what_the_text_says(run):
    text = run("summary", "-v", "-o", "page.html", "fleet").stdout
    with start_browser() as browser:
        browser.get((run.work / "page.html").as_uri())
        headline = browser.find_element("tag name", "h1").text
        browser.find_elements("css selector", "table a")[1].click()
        verdict = browser.find_element("css selector", "section:target p").text
        assert not browser.get_log("browser")
    assert text.startswith(f"{headline}\n") and f"\n2. {verdict}\n" in text
    assert headline.startswith(f"{TOTAL} stalls with 5 causes") and "<lambda>" in verdict


def test_the_manuals_queries_work_and_the_tables_agree_with_the_other_commands(run):
    run("export", "-o", "all.db", "fleet/cedar")
    database = sqlite3.connect(run.work / "all.db")
    manual = (ROOT / "docs/reference/sql.md").read_text()
    for (table,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'"):
        (row,) = re.findall(rf"(?m)^\| `{table}` \|.*", manual)
        columns = [column[1] for column in database.execute(f"PRAGMA table_info({table})")]
        documented = row + (ROOT / "docs/reference/journal.md").read_text() * (table == "stalls")
        assert not [column for column in columns if f"`{column}`" not in documented]
    answers = {
        name.partition("#")[2]: database.execute(query).fetchall()
        for name, query in blocks("sql").items()
        if name.startswith("reference/sql")
    }
    assert len(answers) == 5 and all(answers.values())
    assert sorted(row[1] for row in answers["which-causes-cost-most"]) == [1, 2, 2]
    assert answers["what-was-the-slowest-requests-thread-doing"][0][0] == "sleeping"

    folder = Snapshot(run.work / "fleet/cedar")
    for table, events in ("samples", "cpu:sample"), ("wakeups", "sched_waking,sched_wakeup_new"):
        (count,) = database.execute(f"SELECT count(*) FROM {table}").fetchone()
        assert count == len(folder.events("-e", events)) > 0
    deepest = max(folder.samples(), key=lambda sample: len(sample["stack"]))
    frames = "SELECT function, line FROM samples JOIN frames USING (stack) WHERE time_ns = ?"
    frames = database.execute(frames + " ORDER BY depth", [deepest["time_ns"]]).fetchall()
    for (function, line), frame in zip(frames, deepest["stack"], strict=True):
        assert frame["function"] in (None, function) and line == frame.get("line")
    for stall in folder.stalls():
        (asleep_ns,) = database.execute(
            "SELECT sum(min(start_ns + duration_ns, :end) - max(start_ns, :start)) "
            "FROM thread_states JOIN tasks USING (task) WHERE tid = :tid AND state = 'sleeping' "
            "AND start_ns < :end AND start_ns + duration_ns > :start",
            dict(stall, start=stall["start_ns"], end=stall["start_ns"] + stall["duration_ns"]),
        ).fetchone()
        assert 250e6 < asleep_ns <= stall["duration_ns"]


def attributes(owner):
    return {each["key"]: next(iter(each["value"].values())) for each in owner["attributes"]}


def test_otlp_has_a_trace_for_each_stall_with_its_chain_within_it(run):
    rows = {row["id"]: row for row in fleet.stall_rows(run, "fleet")}
    traces = json.loads(run("export", "-f", "otlp", "-o", "-", "fleet").stdout)["resourceSpans"]
    assert len({each["scopeSpans"][0]["spans"][0]["traceId"] for each in traces}) == TOTAL
    for trace in traces:
        spans = trace["scopeSpans"][0]["spans"]
        row, resource = rows[spans[0]["spanId"]], attributes(trace["resource"])
        assert (resource["service.name"], resource["host.name"]) == (
            row["process"],
            row["hostname"],
        )
        times = [(int(span["startTimeUnixNano"]), int(span["endTimeUnixNano"])) for span in spans]
        assert times[0] == (row["wall_ns"], row["wall_ns"] + row["duration_ns"])
        assert times == sorted(times) and len({span["traceId"] for span in spans}) == 1
        assert [span["parentSpanId"] for span in spans[1:]] == [s["spanId"] for s in spans[:-1]]
        assert attributes(spans[-1])["code.function.name"] == row["cause_function"]
        assert len(spans) == (5 if row["lock"] == "a row lock" else 3)


CHECK_OTLP = """
import base64, json, re, sys
from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
# OTLP/JSON differs from protobuf's own in this alone: ids are hexadecimal.
def encode(found):
    return f'"{found[1]}":"{base64.b64encode(bytes.fromhex(found[2])).decode()}"'
text = re.sub(r'"(traceId|spanId|parentSpanId)":"(\\w+)"', encode, sys.stdin.read())
request = json_format.Parse(text, ExportTraceServiceRequest())
spans = [span for each in request.resource_spans for span in each.scope_spans[0].spans]
assert {(len(span.trace_id), len(span.span_id)) for span in spans} == {(16, 8)}
print(len(request.resource_spans))
"""


@pytest.mark.other_version
def test_otlp_fits_the_published_schema(run):
    schema = prepare_otlp_schema()
    parts = ["collector/trace/v1/trace_service", "trace/v1/trace", "common/v1/common"]
    files = [f"opentelemetry/proto/{part}.proto" for part in [*parts, "resource/v1/resource"]]
    run.execute("protoc", f"-I{schema}", "--python_out=.", *files)
    text = run("export", "-f", "otlp", "-o", "-", "fleet").stdout
    assert run.execute("/usr/bin/python3", "-c", CHECK_OTLP, input=text).stdout == f"{TOTAL}\n"
    wrong = text.replace('"kind"', '"sort"')
    refusal = run.execute("/usr/bin/python3", "-c", CHECK_OTLP, input=wrong, status=1)
    assert "sort" in refusal.stderr


def check_queries(run, query):
    """`query` gives the rows of a statement."""
    costly, deploy, hosts, hourly, snapshots = clickhouse.statements("queries.sql")
    summary = groups(run, "fleet")
    assert counts(query(costly), "stalls", "worst") == fleet.COUNTS
    assert {row["fingerprint"] for row in query(costly)} == {g["fingerprint"] for g in summary}
    # This cause is the last to appear.
    (newest,) = (group for group in summary if fleet.planted_cause(group["verdict"]) == "lock")
    date = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(newest["first_wall_ns"] // 10**9))
    (began,) = query(deploy.replace("2026-01-31 12:00:00", date))
    assert (began["fingerprint"], began["hosts"]) == (newest["fingerprint"], ["birch"])
    by_host = Counter(host for host, causes in fleet.RUNS for _ in causes.split())
    assert {row["hostname"]: row["stalls"] for row in query(hosts)} == by_host
    assert sum(row["stalls"] for row in query(hourly)) == TOTAL
    assert {row["snapshot"] for row in query(snapshots)} == {group["path"] for group in summary}


def test_clickhouse_gives_the_same_counts_after_an_outage_and_duplicates(run):
    needs("java", "curl")
    cluster = clickhouse.Cluster(run)
    for statement in clickhouse.statements("schema.sql"):
        cluster.run(statement)

    def send(rows, status=0):
        text = "".join(json.dumps(row) + "\n" for row in rows)
        sender = clickhouse.EXAMPLES / "lookback-to-clickhouse"
        return run.execute(sender, cluster.urls[0], "spool", input=text, status=status)

    rows = fleet.stall_rows(run, "fleet")
    send([dict(rows[0], open=1, duration_ns=1, fingerprint="unfinished"), *rows[1:3]])
    cluster.stop(0)
    assert "the stalls wait in spool" in send(rows[:10], status=1).stderr
    cluster.start(0)
    wait_for(lambda: cluster.run("SELECT 1 FROM system.replicas WHERE NOT is_readonly"))
    send(rows[8:])
    assert not list(run.work.glob("spool/[0-9]*"))
    shares = [cluster.run("SELECT DISTINCT id FROM lookback.stalls_local", n) for n in range(2)]
    assert all(shares) and sum(map(len, shares)) == TOTAL
    check_queries(run, lambda statement: cluster.run(statement, shard=1))


ASK_CHDB = """
const session = new (require(process.argv[1]).Session)("data");
process.stdout.write(session.query(require("fs").readFileSync(0, "utf8"), "JSONEachRow") || "");
"""


@pytest.mark.other_version
def test_the_sql_suits_a_current_clickhouse_too(run):
    """It is embedded and has no cluster, so the statements that need one are only parsed."""
    package = ROOT / "build/runtimes/chdb"
    if not shutil.which("npm"):
        pytest.skip("a current ClickHouse comes in its makers' package chdb, and there is no npm")
    if not (package / "node_modules/chdb").exists():
        subprocess.run(["npm", "install", "--prefix", package, "chdb"], check=True)

    def query(statement):
        done = run.execute("node", "-e", ASK_CHDB, package / "node_modules/chdb", input=statement)
        return list(map(json.loads, done.stdout.splitlines()))

    assert int(query("SELECT version() AS version")[0]["version"].split(".")[0]) >= 25
    schema = clickhouse.statements("schema.sql")
    assert all(query(f"EXPLAIN AST {statement}") for statement in schema)
    for statement in schema[:2]:
        statement = statement.replace("ON CLUSTER lookback", "").replace("stalls_local", "stalls")
        query(re.sub(r"Replicated(\w+\()'[^']*', '[^']*', ", r"\1", statement))
    for _ in range(2):
        text = run("export", "-f", "stalls", "-o", "-", "fleet").stdout
        query(f"INSERT INTO lookback.stalls FORMAT JSONEachRow\n{text}")
    check_queries(run, query)
