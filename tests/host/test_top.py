"""The latency profiles, live and in snapshots."""

import fcntl
import json
import os
import pty
import resource
import signal
import struct
import termios

import pytest

from support import ROOT, functions

pytestmark = pytest.mark.alone


def live(daemon, kind, *options):
    (profile,) = json.loads(daemon.ask("top", "--json", "-k", kind, *options).stdout)["profiles"]
    return profile


def test_the_run_queue_profile_agrees_with_the_schedulers_own_events(lookback):
    snapshot = lookback.record("sh", "-c", "exec planted hog", options=["-F", 0])
    pid = int(snapshot.info["scope"].split()[1])
    own = {event["tid"] for event in snapshot.switches() if event["pid"] == pid}
    since, overtaken, waits, last_switch = {}, set(), [], {}
    for event in snapshot.events("-e", "sched"):
        fields, now = event["fields"], event["time_ns"]
        if "context" in fields and fields["pid"] in own:
            if fields["pid"] in overtaken or fields["pid"] not in since:
                since[fields["pid"]] = now
            overtaken.discard(fields["pid"])
        elif "next_pid" in fields:
            was_woken = since.pop(event["tid"], None)
            chosen, chosen_ns = last_switch.get(event["cpu"], (event["tid"], 0))
            last_switch[event["cpu"]] = fields["next_pid"], now
            # Its arrival is missing, so its wait counts until the switch before, with no stack.
            if chosen != event["tid"] and was_woken and was_woken < chosen_ns:
                waits.append((chosen_ns - was_woken, chosen_ns, event["tid"], False))
                was_woken = None
            is_runnable = event["tid"] in own and fields["prev_state"].startswith("R")
            if is_runnable or was_woken:
                since[event["tid"]] = now
            # A wake-up can come just before the sleep that it ends, unless another follows.
            if was_woken and not is_runnable:
                overtaken.add(event["tid"])
            overtaken.discard(fields["next_pid"])
            if fields["next_pid"] in since:
                waits.append((now - since.pop(fields["next_pid"]), now, fields["next_pid"], True))
    profile = snapshot.profile("runq")
    for bucket in (bucket for bucket in profile["histogram"] if bucket["from_ns"] > 2**18):
        assert bucket["count"] == sum(
            bucket["from_ns"] <= ns < bucket["below_ns"] for ns, *_ in waits
        )
    assert abs(profile["count"] - len(waits)) <= 3 and len(waits) > 50
    row, (longest_ns, end_ns, tid, has_stack) = profile["rows"][0], max(waits)
    assert (row["max_ns"], row["start_ns"], row["tid"]) == (longest_ns, end_ns - longest_ns, tid)
    assert bool(row["stack"]) == has_stack
    assert not has_stack or all(functions(row))


def test_the_tables_outlast_the_ring_and_reset_starts_them_afresh(lookback):
    daemon = lookback.daemon("--memory", "512K")
    runtime = f"LOOKBACK_RUNTIME_DIR={daemon.runtime}"
    lookback.execute("env", runtime, "planted", "hog")
    lookback.execute("env", runtime, "planted", "storm", 1000)
    lookback.execute("workload", "pingpong", 30000, 0)
    snapshot = daemon.snapshot()
    for profile in snapshot.profile("runq"), live(daemon, "runq"):
        worst = profile["rows"][0]
        assert worst["key"] == "victim" and worst["max_ns"] > 250e6
        assert worst["start_ns"] + worst["max_ns"] < snapshot.info["complete_from_ns"]
    (row,) = live(daemon, "span")["rows"]
    assert (row["key"], row["count"], row["comm"]) == ("request", 1001, "victim")
    assert [row["count"] for row in live(daemon, "span", "--by", "process")["rows"]] == [1, 1000]

    daemon.ask("top", "--reset")
    lookback.execute("env", runtime, "planted", "storm", 7)
    spans, waits = live(daemon, "span"), live(daemon, "runq")
    assert spans["count"] == spans["rows"][0]["count"] == 7
    assert waits["count"] < 30000 and all(
        row["start_ns"] > snapshot.info["end_ns"] for row in waits["rows"]
    )
    assert waits["since_ns"] > snapshot.info["end_ns"] and len(daemon.stored()) == 1


def test_a_full_table_keeps_the_worst_and_says_what_it_dropped(lookback):
    script = "planted hog; taskset -c 0 sh -c 'for i in $(seq 150); do alpha 1 & done; wait'"
    profile = lookback.record("sh", "-c", script).profile("runq")
    assert profile["dropped"] and any(row["key"] == "victim" for row in profile["rows"])
    assert sum(row["count"] for row in profile["rows"]) + profile["dropped"] <= profile["count"]


def test_uninterruptible_sleep_is_kept_by_its_caller(lookback):
    snapshot = lookback.record("timeout", "0.3", "workload", "vfork-forever", status=124)
    row = snapshot.profile("blocked")["rows"][0]
    assert row["comm"] == "workload" and row["max_ns"] > 100e6
    assert row["key"].startswith(row["function"] + "+0x") and row["function"] in functions(row)
    assert "kernel_clone" in functions(row)


def test_kinds_can_be_switched_on_and_off(lookback):
    options = ["--profile", "SoftIRQ, preemptoff", "--no-profile", "runq,io"]
    snapshot = lookback.record("planted", "chain", "tcp", options=options)
    kinds = {profile["kind"] for profile in snapshot.read("top")[0]["profiles"]}
    assert {"softirq", "irq", "lock"} <= kinds and not {"runq", "io"} & kinds
    assert ("preemptoff" in kinds) != ("CONFIG_PREEMPT_TRACER" in snapshot.run.stderr)
    assert "NET_RX" in {row["key"] for row in snapshot.profile("softirq")["rows"]}
    assert "Not measured: runq, io" in lookback("top", snapshot.path).stdout


def test_on_a_terminal_it_refreshes_within_the_screen_until_ctrl_c(lookback):
    daemon = lookback.daemon()
    lookback.execute("planted", "hog")
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 30, 70, 0, 0))
    top = lookback.start(
        "lookback", "top", "--interval", "0.1", "--runtime-dir", daemon.runtime, stdout=theirs
    )
    shown = b""
    while shown.count(b"\033[J") < 2:
        shown += os.read(ours, 65536)
    top.send_signal(signal.SIGINT)
    assert top.wait() in (0, -signal.SIGINT)
    lines = shown.split(b"\033[J")[1].removeprefix(b"\033[H").split(b"\033[K\r\n")
    assert len(lines) <= 30 and max(map(len, lines)) < 70 and b"\033" not in b"".join(lines)
    assert any(line.startswith(b"runq ") for line in lines) and b"(" in lines[4]
    os.close(ours)
    os.close(theirs)


def test_a_file_shows_histograms_rows_and_stacks(lookback):
    text = lookback("top", "-k", "runq", "--stacks", ROOT / "tests/fixtures/0.1.0/stall.lbk").stdout
    assert "####" in text and "PROCESS" in text and "[kernel]" in text and "span" not in text


def test_top_says_that_it_is_the_profiles_that_cannot_be_written(lookback):
    daemon = lookback.daemon()
    limits = resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE)
    daemon.status()
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (1, limits[1]))
    failure = daemon.ask("top", "--json", status=1).stderr
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, limits)
    assert "cannot gather the profiles: File too large" in failure
