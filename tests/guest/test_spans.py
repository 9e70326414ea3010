"""Probes in programs, on each kernel, and with the scopes that need a machine of their own."""

import subprocess
from collections import Counter

import pytest

from probing import SOURCES
from support import Snapshot

pytestmark = pytest.mark.guest

PROBES = "--span tick=tick@/tmp/app -e probe:tick@/tmp/app"
# `ask N` has watcher N call tick(), and prints the first byte of that.
WATCHERS = """
watcher() { mkfifo $1.in $1.out; /tmp/app watch <$1.in >$1.out & pids[$1]=$!
    eval "exec $1>$1.in $(($1 + 10))<$1.out"; read -r -u $(($1 + 10)); }
ask() { echo >&$1; read -r -u $(($1 + 10)) byte _; echo $byte; }
await() { until [ $(ask $1) = $2 ]; do sleep 0.05; done; }
start() { lookback daemon --dir /out/$1 "${@:2}" >/dev/null 2>&1 &
    until lookback status >/dev/null 2>&1; do sleep 0.1; done; }
cd $(mktemp -d)
"""


@pytest.fixture(scope="module")
def guest(boot):
    with boot() as guest:
        command = [
            guest.kernel.compiler,
            "-g",
            "-O2",
            "-pthread",
            SOURCES / "timed.c",
            "-o",
            guest.out / "app",
        ]
        subprocess.run(command, check=True)
        guest.check("cp /out/app /tmp/app; HOME=/tmp lookback probe cache /tmp/app tick")
        yield guest


def last_snapshot(guest, folder):
    return Snapshot(max(guest.out.glob(f"{folder}/*.lbk")))


@pytest.mark.routinely_on("6.1")
def test_every_call_of_every_descendant_is_seen(guest):
    # On 6.1 a deeper descendant may lose them for a moment; see `are_swapped` in breakpoints.h.
    is_old = guest.version in ("6.1", "6.1-full", "arm64")
    shape, expected = ("children", {6: 1, 2: 4}) if is_old else ("family", {6: 21, 2: 64})
    guest.check(
        f"HOME=/tmp lookback run --slow none --dir /out/family {PROBES} -- "
        f"taskset 1 /tmp/app {shape}"
    )
    snapshot = last_snapshot(guest, "family")
    for name in "app:tick", "probe:tick":
        events = [event for event in snapshot.events("-e", name) if event.get("phase") != "begin"]
        assert Counter(Counter(event["pid"] for event in events).values()) == expected


@pytest.mark.routinely_on("6.1")
def test_tail_calls_and_odd_instructions_are_timed(guest):
    names = "delegate", "delegate_to_library", "loop_at_start", "has_data"
    options = " ".join(f"--span {name}={name}@/tmp/app" for name in names)
    printed = guest.check(
        f"lookback run --slow none --dir /out/shapes {options} -- /tmp/app shapes"
    )
    assert printed == guest.check("/tmp/app shapes")
    profile = last_snapshot(guest, "shapes").profile("span")
    assert {row["key"]: row["count"] for row in profile["rows"]} == dict.fromkeys(names, 3)


@pytest.mark.routinely_on("6.12")
def test_a_process_has_breakpoints_only_while_it_is_in_the_cgroup(guest):
    script = f"""
export HOME=/tmp; group=/sys/fs/cgroup/timed; mkdir $group
watcher 3; watcher 4; echo ${{pids[3]}} >$group/cgroup.procs
start cgroup --cgroup $group {PROBES}
ask 3; ask 4
echo ${{pids[4]}} >$group/cgroup.procs; await 4 cc
echo ${{pids[3]}} >/sys/fs/cgroup/cgroup.procs; await 3 c3
ask 4
# This one inherits them, and leaves while its parent stays.
echo $$ >$group/cgroup.procs; watcher 5; await 5 cc
echo ${{pids[5]}} >/sys/fs/cgroup/cgroup.procs; await 5 c3
lookback stop >/dev/null; ask 4
"""
    assert guest.check(WATCHERS + script).split() == ["cc", "c3", "cc", "c3"]


@pytest.mark.routinely_on("6.12")
def test_with_the_whole_machine_as_its_scope_every_process_is_timed(guest):
    script = f"export HOME=/tmp; watcher 3; start all {PROBES}; watcher 4; ask 3; lookback stop"
    assert guest.check(WATCHERS + script).split()[0] == "cc"
    snapshot = last_snapshot(guest, "all")
    assert len(snapshot.events("-e", "probe:tick")) == snapshot.profile("span")["count"] == 2
