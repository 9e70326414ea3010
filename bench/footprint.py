"""What the daemon itself costs, as the kernel accounts for it."""

import os
import re
import subprocess
import time
from pathlib import Path
from typing import Any, Iterator

from figures import Figure
from tracers import WORKLOAD, children, lookback, shipped_lookback

IDLE_SECONDS = 30
DEFAULT_MEMORY_BYTES = max(16, 6 * (os.cpu_count() or 1)) << 20
START_IN_GUEST = """
lookback daemon >/dev/null 2>&1 & until lookback status; do :; done
while grep -qsx lookback-ksyms /proc/[0-9]*/comm; do sleep 1; done
lookback snapshot
"""
# Prints what megabytes() reads, for the process $pid.
DESCRIBE = """
cat /proc/$pid/smaps
# Two descriptors may lead to one map, so each is put on a line, and like lines are merged.
for file in /proc/$pid/fdinfo/*; do
    sed -nE '/^(memlock|map_id|prog_id):/p' $file | xargs
done | sort -u
find /proc/$pid/fd -lname '/memfd:*' -exec stat -L -c 'memfd: %s' {} +
for worker in $(cat /proc/$pid/task/$pid/children); do
    sed -n 's/^Private_Dirty:/worker:/p' /proc/$worker/smaps_rollup || true
done
"""


def mappings(description: str) -> Iterator[tuple[bool, int, int]]:
    """But for BPF maps: whether the kernel holds it, its size, and how much of it is resident."""
    pattern = r"^[0-9a-f]+-[0-9a-f]+ (.*)\nSize: +(\d+)(?:.*\n)+?Rss: +(\d+)"
    for name, size, resident in re.findall(pattern, description, re.MULTILINE):
        if "bpf-map" not in name:
            yield "perf_event" in name or "/dev/zero" in name, 1024 * int(size), 1024 * int(
                resident
            )


def kernel_bytes(description: str) -> int:
    """Maps, programs, buffers and shared memory, with the rings."""
    total = sum(map(int, re.findall(r"^(?:memlock|memfd):\s+(\d+)", description, re.MULTILINE)))
    return total + sum(size for is_held, size, _ in mappings(description) if is_held)


def megabytes(description: str, status: Any) -> float:
    """Resident pages, with libraries and workers, and all that the kernel holds, less the rings."""
    total = kernel_bytes(description)
    total += 1024 * sum(map(int, re.findall(r"^worker: +(\d+)", description, re.MULTILINE)))
    total += sum(resident for is_held, _, resident in mappings(description) if not is_held)
    return float(total - status["capacity_bytes"]) / 1e6


def describe(pid: int) -> str:
    return subprocess.check_output(["sh", "-c", f"pid={pid}; {DESCRIBE}"], text=True)


def cpu_seconds(pid: int) -> float:
    """With its workers that are alive."""
    return sum(
        int(Path(f"/proc/{each}/schedstat").read_text().split()[0]) / 1e9
        for each in (pid, *children(pid))
    )


def idle(work: Path) -> Iterator[Figure]:
    """the idle daemon's CPU time and memory"""
    with shipped_lookback(work) as recorder:
        pid = recorder.process.pid
        time.sleep(1)
        windows = []
        for _ in range(3):
            before = cpu_seconds(pid)
            time.sleep(IDLE_SECONDS / 3)
            windows.append(100 * (cpu_seconds(pid) - before) / (IDLE_SECONDS / 3))
        yield Figure(
            "Idle daemon, % of one CPU",
            sum(windows) / 3,
            None,
            f"three windows, from {min(windows):.3f} to {max(windows):.3f}",
            at_most=0.15,
        )
        recorder.snapshot()
        # Its worker ends just after the report.
        time.sleep(1)
        yield Figure(
            "Idle daemon, MB beside its rings",
            megabytes(describe(pid), recorder.status()),
            None,
            "after a snapshot",
            at_most=24,
        )
        held = kernel_bytes(describe(pid))
        yield Figure(
            "Kernel memory, to the default --memory",
            held / DEFAULT_MEMORY_BYTES,
            None,
            f"{held / 2**20:.1f} MiB; status says {recorder.status()['kernel_bytes'] / 2**20:.1f}",
            at_most=1.5,
        )


def storm(work: Path) -> Iterator[Figure]:
    """the daemon's memory under a fork storm"""
    with lookback(work) as recorder:
        sizes = []
        start, before = time.monotonic(), cpu_seconds(recorder.process.pid)
        for _ in range(5):
            subprocess.run([str(WORKLOAD), "forks", "20000", "/bin/true"], check=True)
            time.sleep(0.3)
            sizes.append(megabytes(describe(recorder.process.pid), recorder.status()))
        share = (cpu_seconds(recorder.process.pid) - before) / (time.monotonic() - start)
        gaps = recorder.status()["state"]["gaps"]
    yield Figure(
        "MB after 100,000 execs, to MB after 20,000",
        sizes[-1] / sizes[0],
        None,
        f"{sizes[-1]:.1f} against {sizes[0]:.1f}; {share:.1%} of a CPU; {gaps} gaps",
        at_most=1.05,
    )
