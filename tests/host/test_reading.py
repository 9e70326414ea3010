"""`print`, `info` and `list`, on good files and bad."""

import gzip
import json
import random
import re
import shutil
import struct
import subprocess
from datetime import datetime, timezone

import pytest

import lbk
from support import Snapshot


@pytest.fixture
def run(recorded):
    return recorded[0]


@pytest.fixture
def snapshot(recorded):
    return Snapshot(recorded[1], recorded[0].build)


def seconds(ns):
    return f"{ns // 10**9}.{ns % 10**9:09}"


def test_a_reader_written_from_the_docs_finds_the_same_events(snapshot):
    def plain(event):
        fields = event["fields"]
        keys = (
            ("next_pid", "next_prio", "prev_prio", "prev_state")
            if "next_pid" in fields
            else ("pid", "prio", "target_cpu", "context")
        )
        # A mark such as [cut] is no frame of the file's, and nor is an inlined function.
        stack = [frame for frame in event.get("stack", []) if not frame.get("inlined")]
        frames = [frame["function"] for frame in stack if frame["address"]]
        rest = frames if "stack" in event else [fields[key] for key in keys]
        return event["time_ns"], event["cpu"], event["tid"], event["comm"], rest

    printed = snapshot.events("-e", "sched,cpu")
    for read, event in zip(lbk.events(snapshot.path), printed, strict=True):
        assert read == plain(event)


def test_info_counts_what_print_prints(snapshot):
    events, info = snapshot.events(), snapshot.info
    assert len(events) == info["events"] == sum(stream["events"] for stream in info["streams"])
    assert info["event_counts"] == {
        name: sum(event["event"] == name for event in events)
        for name in {event["event"] for event in events}
    }
    assert info["start_ns"] == events[0]["time_ns"] <= info["complete_from_ns"]
    assert (info["overwritten"], info["unreadable"], info["problem"]) == (0, 0, None)


def test_text_says_what_json_says(run, snapshot):
    lines = [line for line in run("print", snapshot.path).stdout.splitlines() if line[0] != " "]

    def shown(value):
        return "?" if value is None else str(value)

    wanted = [
        [
            seconds(e["time_ns"]),
            f"[{e['cpu']:03}]",
            *shown(e["comm"]).split(),
            f"{shown(e['pid'])}/{e['tid']}",
            e["event"],
            *" ".join(f"{key}={shown(value)}" for key, value in e["fields"].items()).split(),
        ]
        for e in snapshot.events()
    ]
    assert [line.split() for line in lines] == wanted


def test_every_way_of_writing_a_time_selects_the_same_events(run, snapshot):
    events, info = snapshot.events(), snapshot.info
    first, last = events[len(events) // 3], events[len(events) // 2]
    wanted = [event for event in events if first["time_ns"] <= event["time_ns"] <= last["time_ns"]]

    def date(ns):
        moment = datetime.fromtimestamp(ns // 10**9, timezone.utc)
        return f"{moment:%Y-%m-%dT%H:%M:%S}.{ns % 10**9:09}Z"

    for spell in (
        lambda e: seconds(e["time_ns"]),
        lambda e: e["time_ns"],
        lambda e: date(e["wall_ns"]),
        lambda e: f"+{seconds(e['time_ns'] - info['start_ns'])}s",
        lambda e: f"-{info['end_ns'] - e['time_ns']} ns",
    ):
        assert snapshot.events("--from", spell(first), f"--to={spell(last)}") == wanted
    printed = run("print", "--wall", "--from", first["time_ns"], snapshot.path).stdout
    assert printed.startswith(date(first["wall_ns"]) + " [")


def test_pid_selects_a_process_or_a_thread_and_what_is_done_to_it(snapshot):
    events = snapshot.events()
    pong = next(event for event in events if event["comm"] == "pong")

    def involving(*tids):
        return [
            event
            for event in events
            if {event["tid"], event["fields"].get("pid"), event["fields"].get("next_pid")}
            & set(tids)
        ]

    assert snapshot.events("--pid", pong["tid"]) == involving(pong["tid"])
    assert snapshot.events("--pid", pong["pid"]) == involving(pong["tid"], pong["pid"])


def test_event_selects_by_name_or_pattern(run, snapshot):
    def names(*patterns):
        return {event["event"].partition(":")[2] for event in snapshot.events(*patterns)}

    assert names("--event", "sched:sched_switch") == names("-e", "SCHED_SWITCH") == {"sched_switch"}
    assert names("--event", "sched:*wak*", "-ecpu") == {
        "sched_waking",
        "sched_wakeup_new",
        "sample",
    }
    assert "sched:sched_switch" in run("print", "-e", "swich", snapshot.path, status=2).stderr


def test_an_empty_selection_says_what_the_file_covers(run, snapshot):
    done = run("print", "--to", "0.001", snapshot.path)
    assert not done.stdout and seconds(snapshot.info["start_ns"]) in done.stderr
    assert "is after" in run("print", "--from=-0s", "--to=+0s", snapshot.path, status=2).stderr


def test_output_that_cannot_be_written_is_a_failure(run, snapshot):
    assert (
        "No space left" in run.shell(f"lookback print {snapshot.path} >/dev/full", status=1).stderr
    )
    assert run.shell(f"lookback print {snapshot.path} | head -1").stderr == ""


def test_reading_needs_no_root_and_nothing_from_the_machine(lookback):
    shutil.copy(lookback.build.tests / "alpha", lookback.work / "program")
    path = lookback.record("./program", 100).path
    (lookback.work / "program").unlink()
    command, home = lookback.for_nobody()
    assert "try sudo" in lookback.execute(*command, "print", path, status=1).stderr
    shutil.copyfile(path, home / "copy.lbk")
    assert "spin_alpha+0x" in lookback.execute(*command, "print", "copy.lbk").stdout


@pytest.mark.parametrize("command", ["print", "info"])
@pytest.mark.parametrize(
    "make, cause",
    [
        (lambda good: b"", "is empty"),
        (lambda good: good[:10], "cut short at byte 10"),
        (lambda good: good[:40], "cut short at byte 40"),
        (lambda good: b"PERFILE2" + good[8:][::-1], "it is a perf.data file"),
        (lambda good: b"hello\n", "not a lookback snapshot"),
        (gzip.compress, "unpack it first"),
        (lambda good: good.replace(b"\r\n", b"\n"), "line ends were converted"),
        (lambda good: good.replace(b"\n", b"\r\n"), "line ends were converted"),
    ],
    ids=["empty", "10-bytes", "40-bytes", "perf", "text", "gzip", "lf", "crlf"],
)
def test_a_file_with_nothing_to_read_gets_its_cause(run, snapshot, work, command, make, cause):
    (work / "bad.lbk").write_bytes(make(snapshot.path.read_bytes()))
    done = run(command, work / "bad.lbk", status=1)
    assert cause in done.stderr and "bad.lbk" in done.stderr and not done.stdout


def test_what_is_no_file_gets_its_cause(run, work):
    subprocess.run(["mkfifo", work / "fifo"], check=True)
    assert "not a regular file" in run("print", work / "fifo", status=1).stderr
    assert "no snapshots in it" in run("print", work, status=1).stderr
    assert "No such file" in run("print", work / "\x1b[2J", status=1).stderr
    assert "\x1b" not in run("print", work / "\x1b[2J", status=1).stderr


def test_a_newer_version_is_refused_by_name(run, snapshot, work):
    lbk.forge(work / "new.lbk", lbk.chunks(snapshot.path), version=7)
    assert "format version 7" in run("print", work / "new.lbk", status=1).stderr


def scheduler_lines(done):
    return [line for line in done.stdout.splitlines() if re.search(" sched:| latency:migr", line)]


@pytest.mark.parametrize(
    "harm, cause",
    [
        (lambda data, at: data[: at + 100], "is cut short at byte"),
        (lambda data, at: data[: at + 100] + b"X" + data[at + 101 :], "checksum is wrong"),
        (lambda data, at: data[:at] + bytes(200) + data[at + 200 : -30], "header is unreadable"),
    ],
    ids=["cut", "flipped", "zeroed-and-no-index"],
)
def test_what_is_intact_is_read_with_its_names_and_a_warning(run, snapshot, work, harm, cause):
    victim = [chunk for chunk in lbk.chunks(snapshot.path) if chunk.events > 1000][2]
    (work / "hurt.lbk").write_bytes(harm(snapshot.path.read_bytes(), victim.offset))
    whole, done = scheduler_lines(run("print", snapshot.path)), run("print", work / "hurt.lbk")
    assert "warning" in done.stderr and cause in done.stderr
    intact = scheduler_lines(done)
    assert set(intact) < set(whole) and len(intact) > 2000
    info = json.loads(run("info", "--json", work / "hurt.lbk").stdout)
    assert cause in info["problem"] and info["reason"] == snapshot.info["reason"]
    assert info["events"] + info["unreadable"] == snapshot.info["events"]
    if cause != "is cut short at byte":
        assert len(intact) == len(whole) - victim.events


def test_kinds_of_chunks_and_records_from_a_later_lookback_are_passed_over(run, snapshot, work):
    chunks = lbk.chunks(snapshot.path)
    at = next(index for index, chunk in enumerate(chunks) if chunk.type == lbk.EVENTS)
    raw = bytearray(chunks[at].raw)
    raw[96] = raw[96] & 0xF0 | 14
    chunks[at] = chunks[at]._replace(raw=bytes(raw))
    # With its repeats.
    unknown = sum(tag == 14 for _, tag, _ in lbk.records(chunks[at]))
    lbk.forge(work / "later.lbk", [*chunks, chunks[0]._replace(type=99)])
    done = run("print", work / "later.lbk")
    assert len(scheduler_lines(done)) == snapshot.stream("sched")["events"] - unknown
    assert (
        unknown and f"{unknown} events are of kinds that this version does not know" in done.stderr
    )


def test_nonsense_under_correct_checksums_crashes_nothing(run, snapshot, work):
    chunks = [chunk._replace(raw=chunk.raw[:16384]) for chunk in lbk.chunks(snapshot.path)]
    draw, complaints = random.Random(1), 0
    for _ in range(40):
        forged = []
        for chunk in chunks:
            raw = bytearray(chunk.raw)
            for _ in range(draw.choice([0, 1, 5, 30])):
                raw[draw.randrange(len(raw))] = draw.choice([0, 255, draw.randrange(256)])
            forged.append(chunk._replace(raw=bytes(raw)))
        lbk.forge(work / "forged.lbk", forged)
        for command in "print", "info":
            done = run(command, "--json", work / "forged.lbk")
            complaints += "malformed" in done.stderr
            for line in done.stdout.split("\n")[:-1:50]:
                json.loads(line)
        assert run("info", work / "forged.lbk").stdout.replace("\n", "").isprintable()
    assert complaints


def test_a_file_that_unpacks_to_too_much_is_refused(run, snapshot, work):
    state = next(chunk for chunk in lbk.chunks(snapshot.path) if chunk.type == lbk.STATE)
    empty_page = state.raw[:88] + struct.pack("<II", 0, 0) + bytes(4000)
    lbk.forge(work / "bomb.lbk", [state._replace(raw=empty_page * 12000)] * 4)
    assert "more than 128 MiB" in run("print", work / "bomb.lbk", status=1).stderr


def test_list_shows_each_snapshot_and_names_the_bad_ones(lookback):
    daemon = lookback.daemon()
    reasons = ["first", 'two\nlines "\x1b[2J"']
    paths = [daemon.snapshot("--reason", reason).path for reason in reasons]
    (daemon.dir / "junk.lbk").write_text("junk")
    (daemon.dir / "notes.txt").write_text("notes")
    junk, *good = json.loads(lookback("list", "--json", "--dir", daemon.dir).stdout)["snapshots"]
    assert "not a lookback snapshot" in junk["problem"] and junk["reason"] is None
    assert [
        (entry["path"], entry["reason"], entry["bytes"], entry["problem"]) for entry in good
    ] == [(str(path), reason, path.stat().st_size, None) for path, reason in zip(paths, reasons)]
    assert all(
        abs(entry["wall_ns"] - path.stat().st_mtime_ns) < 60e9 for entry, path in zip(good, paths)
    )
    done = lookback("list", daemon.dir)
    assert re.fullmatch(
        r'\S+Z +[\d.]+ KiB  \S+\.lbk +two\\x0alines "\\x1b\[2J"', done.stdout.splitlines()[3]
    )
    assert "junk.lbk is not" in done.stderr
    assert "No such file" in lookback("list", "missing", status=1).stderr
