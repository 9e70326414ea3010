"""`summary` and the exports of stalls, on made-up journals."""

import json
import random
import struct

import pytest

import journals
from journals import START_NS, row
from support import ROOT, Lookback


@pytest.fixture
def run(build, work):
    with Lookback(build, work) as driver:
        yield driver


def groups(run, rows, *options):
    path = journals.write(run.work / ".journal/000001.lbj", rows)
    return json.loads(run("summary", "--json", *options, path).stdout)["groups"]


def at_seconds(times, cause=1, first=1, **fields):
    return [
        row(first + n, cause, wall_ns=START_NS + int(seconds * 1e9), **fields)
        for n, seconds in enumerate(times)
    ]


def test_causes_are_ranked_by_time_and_not_by_count(run):
    rows = [row(n, 1) for n in range(1, 11)] + [row(11, 2, duration_ns=4 * 10**9)]
    found = [(g["count"], g["total_ns"], g["max_ns"]) for g in groups(run, rows)]
    assert found == [(1, 4e9, 4e9), (10, 3e9, 3e8)]


@pytest.mark.parametrize(
    "functions, common, named",
    [
        (["md5", "md5.part.0", ""], ["run"] * 3, "md5"),
        (["md5", "sort", "md5"], ["run"] * 3, "run"),
        (["md5", "sort", "md5"], ["md5", "sort", "md5"], None),
    ],
)
def test_a_cause_is_named_by_a_function_that_holds_for_all(run, functions, common, named):
    rows = [
        row(n + 1, cause_function=functions[n], common_function=common[n], duration_ns=9 - n)
        for n in range(3)
    ]
    assert [group["function"] for group in groups(run, rows)] == [named]


def test_a_stall_counts_once_as_it_was_at_its_end(run):
    (run.work / "first.lbk.kept").touch()
    begun = dict(open=1, duration_ns=10**9, path="first.lbk.kept")
    rows = [row(1, 7, **begun), row(1, 1, duration_ns=2 * 10**9), row(1, 1), row(1, 7, **begun)]
    rows += [
        row(2, 2, open=1, duration_ns=5),
        row(2, 2, open=1, duration_ns=9),
        row(2, 2, open=1, duration_ns=1),
    ]
    ended, hung = groups(run, rows)
    assert (ended["count"], ended["total_ns"], ended["verdict"]) == (1, 2e9, "Cause 1.")
    assert ended["path"] == str(run.work / "first.lbk.kept")
    assert (hung["count"], hung["total_ns"], hung["path"]) == (1, 9, None)


def test_a_period_is_found_on_each_hosts_own_clock_and_chance_has_none(run):
    draw, rows = random.Random(1), []
    for n, host in enumerate(["alder", "birch"]):
        times = [17 * n + 60 * turn + draw.random() for turn in range(30) if turn != 9]
        rows += at_seconds(times, 1, 1000 * (n + 1), hostname=host)
    for cause in range(2, 102):
        rows += at_seconds([draw.uniform(0, 1800) for _ in range(20)], cause, 10000 * cause)
    regular, *by_chance = groups(run, rows)
    assert abs(regular["period_ns"] - 60e9) < 1e9 and regular["trend"] == "steady"
    assert {(group["period_ns"], group["trend"]) for group in by_chance} == {(None, "steady")}
    assert " every 60 s " in run("summary", ".").stdout


def test_a_trend_needs_enough_stalls(run):
    rows = at_seconds(range(900, 1000, 7), 1) + at_seconds(range(0, 91, 7), 2, 100)
    rows += at_seconds([990, 999], 3, 200)
    assert [group["trend"] for group in groups(run, rows)] == ["rising", "falling", None]


@pytest.mark.parametrize(
    "name, causes",
    [("shop", [1]), ("shop.service", [1]), ("sho", []), ("AB12", [2]), ("ab1", []), ("web", [3])],
)
def test_a_container_is_an_id_or_a_unit(run, name, causes):
    rows = [row(1, 1, unit="shop.service"), row(2, 2, container_id="ab12" * 16)]
    found = groups(run, [*rows, row(3, 3, container_id="web"), row(4, 4)], "--container", name)
    assert [int(group["fingerprint"], 16) for group in found] == causes


def test_a_cut_or_a_damaged_byte_costs_only_its_own_batch(run):
    batches = [[row(n, n)] for n in (1, 2, 3)]
    path = journals.write(run.work / "000001.lbj", *batches)
    whole, size = path.read_bytes(), len(journals.batch(batches[0]))

    def read(data):
        path.write_bytes(data)
        done = run("summary", "--json", path)
        return [g["verdict"][6] for g in json.loads(done.stdout)["groups"]], done.stderr

    for cut in range(1, size, 9):
        assert read(whole[:-cut]) == (["1", "2"], "")
    for at in range(len(journals.HEADER) + size, len(whole) - size, 7):
        causes, said = read(whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :])
        assert causes == ["1", "3"] and "is damaged at byte" in said


def test_what_cannot_be_read_is_named(run):
    path = run.work / "a.lbj"
    newer = journals.HEADER[:-4] + struct.pack("<I", 2)
    for data, cause in (b"", "does not begin like"), (newer, "newer lookback"):
        path.write_bytes(data)
        assert cause in run("summary", path, status=1).stderr
    with open(path, "wb") as file:
        file.truncate(17 << 20)
    assert "over 16 MiB" in run("summary", path, status=1).stderr
    journals.write(run.work / "b.lbj", [row(1, later_key="x")])
    done = run("summary", ".")
    assert done.stdout.startswith("1 stall with 1 cause") and "a.lbj is over" in done.stderr
    (run.work / "empty").mkdir()
    for command in ["summary"], ["export", "-o", "out.jsonl"]:
        assert "no snapshot and no journal" in run(*command, "empty", status=1).stderr
        assert "cannot open missing" in run(*command, "missing", status=1).stderr
    for command in ["summary"], ["export", "-f", "stalls"]:
        assert "which is a recording" in run(*command, "-o", "b.lbj", ".", status=1).stderr


def test_names_stay_text(run):
    name = '</p><script>"&\x1b[2J\n\udcff'
    keys = "hostname", "service", "process", "verdict", "advice", "cause_function", "lock"
    journals.write(run.work / "a.lbj", [row(1, **dict.fromkeys(keys, name))])
    text = run("summary", "-o", "page.html", "a.lbj").stdout
    page = (run.work / "page.html").read_text()
    assert "\x1b" not in text + page and "\\x1b" in text and "<script" not in page
    (exported,) = run("export", "-f", "stalls", "-o", "-", "a.lbj").stdout.splitlines()
    assert json.loads(exported)["verdict"] == name.replace("\udcff", "\ufffd")
    assert json.loads(run("export", "-f", "otlp", "-o", "-", "a.lbj").stdout)["resourceSpans"]


def test_a_row_is_flat_and_documented_and_fits_clickhouses_table(run):
    journals.write(run.work / "a.lbj", [row(1)])
    exported = json.loads(run("export", "-f", "stalls", "-o", "-", "a.lbj").stdout)
    manual = (ROOT / "docs/reference/journal.md").read_text()
    assert {type(value) for value in exported.values()} == {str, int}
    assert not [key for key in exported if f"`{key}`" not in manual]
    schema = (ROOT / "examples/clickhouse/schema.sql").read_text()
    columns = [line.split()[0] for line in schema.splitlines() if line.startswith("    ")]
    assert len(columns) > 20 and set(columns) <= set(exported)


def test_a_snapshot_of_the_first_release_has_its_stall(run):
    (snapshot,) = (ROOT / "tests/fixtures/0.1.0").glob("*.lbk")
    stalls = json.loads(run("explain", "--json", snapshot).stdout)["stalls"]
    found = json.loads(run("summary", "--json", snapshot).stdout)["groups"]
    assert (
        {each["fingerprint"] for each in found} == {each["fingerprint"] for each in stalls} != set()
    )
