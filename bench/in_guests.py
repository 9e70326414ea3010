"""What needs more CPUs than this machine has, or stacks of a whole machine.

These guests' clocks count instructions, so a nanosecond there is one instruction.
"""

import json
from pathlib import Path
from statistics import median
from typing import Iterator

from figures import Figure
from guest import Guest
from shared_lines import logging_stores, shared_lines

CPUS = 64
PATIENCE_SECONDS = 3000
START = """
lookback daemon --config /src/packaging/lookback.conf --dir /tmp/snapshots >/dev/null 2>&1 &
until lookback status >/dev/null 2>&1; do sleep 0.05; done
"""
SETTLE = "while grep -qsx lookback-ksyms /proc/[0-9]*/comm; do sleep 1; done"
PERF = (
    "perf record -a --overwrite --call-graph dwarf -e sched:sched_switch -e sched:sched_waking"
    " -e cpu-clock/freq=99/ -N -B -o /tmp/perf.data"
)
PEERS = {
    "perf with stacks": [PERF],
    "offcputime and runqlat": ["offcputime 100000", "runqlat 100000"],
}


def seconds_of(guest: Guest, script: str) -> float:
    done = guest.run(f"date +%s.%N\n{script}\ndate +%s.%N", PATIENCE_SECONDS)
    done.check_returncode()
    times = done.stdout.split()
    return float(times[-1]) - float(times[0])


def many_cpus(work: Path) -> Iterator[Figure]:
    """memory, start, snapshot and shared cache lines in a guest with 64 CPUs"""
    log = work / "stores"
    for count in 2, CPUS:
        with Guest(
            "6.12",
            work / str(count),
            str(count),
            counts_instructions=True,
            qemu_options=logging_stores(log),
        ) as guest:
            start = seconds_of(guest, START)
            guest.check(SETTLE)
            status = json.loads(guest.check("lookback status --json"))
            snapshot = seconds_of(guest, "lookback snapshot")
            yield Figure(
                f"Kernel memory with {count} CPUs, MiB",
                status["kernel_bytes"] / 2**20,
                None,
                f"rings {status['capacity_bytes'] / 2**20:.0f}",
            )
            yield Figure("  its start, billions of instructions", start, None, "")
            yield Figure("  a snapshot of the idle guest, the same", snapshot, None, "")
            if count == CPUS:
                yield from shared_lines(guest, log, count)


def peers(work: Path) -> Iterator[Figure]:
    """instructions added by perf with stacks, and by bcc's offcputime with runqlat"""
    trips = 2000
    with Guest("6.12", work / "guest", counts_instructions=True) as guest:

        def round_trip() -> float:
            out = guest.check(f"for i in $(seq 9); do workload pingpong {trips} 1; done")
            return median(map(int, out.split()[1::2])) / trips

        bare, added = round_trip(), {}
        for name, commands in PEERS.items():
            pids = guest.check("".join(f"{each} >/dev/null 2>&1 & echo $!\n" for each in commands))
            guest.check("sleep 20")
            added[name] = round_trip() - bare
            # This fails if one of them has not kept running.
            guest.check("".join(f"kill -KILL {pid}\n" for pid in pids.split()) + "sleep 2")
        guest.check(START + SETTLE)
        ours = round_trip() - bare
    for name, theirs in added.items():
        yield Figure(
            f"Instructions added, to {name}",
            ours / theirs,
            None,
            f"{ours:,.0f} a round trip against {theirs:,.0f}, on {bare:,.0f}",
        )
