"""A storm of system calls, streamed to disk by lookback and by perf."""

import os
import re
import subprocess
import threading
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Iterator

from figures import Figure, interleave, ratio, rounds
from footprint import cpu_seconds
from tracers import BUILD, CPU, LOOKBACK, SHIPPED, TRACEFS, ask, children, lookback, timed

EVENTS = "raw_syscalls:sys_enter,raw_syscalls:sys_exit"
LONG_SECONDS = 60
ROUND_SECONDS = 4


@dataclass
class Run:
    events: int
    ns: float
    bytes: float


def storm(seconds: int) -> int:
    """Returns how many events it made."""
    command = [str(BUILD / "tests" / "calls"), "storm", str(seconds), str(CPU)]
    return 2 * int(subprocess.check_output(command))


def resident_megabytes(pid: int) -> float:
    """With its workers, and each shared page once."""
    texts = (Path(f"/proc/{each}/smaps_rollup").read_text() for each in (pid, *children(pid)))
    return sum(int(re.findall(r"^Pss: +(\d+)", text, re.M)[0]) for text in texts) * 1024 / 1e6


def reaped_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def remove_all(folder: Path) -> int:
    """Returns the bytes that were there."""
    total = 0
    for path in folder.iterdir():
        total += path.stat().st_size
        path.unlink()
    os.sync()
    return total


def with_lookback(work: Path) -> Run:
    with lookback(work, *SHIPPED, "-e", EVENTS.replace(",", "/stream/,") + "/stream/") as recorder:
        pid = recorder.process.pid
        before = cpu_seconds(pid) + reaped_seconds(pid)
        storm(ROUND_SECONDS)
        events = int(recorder.status()["stream"]["events"])
        seconds = cpu_seconds(pid) + reaped_seconds(pid) - before
    return Run(events, 1e9 * seconds / events, remove_all(work / "snapshots") / events)


def with_perf(work: Path) -> Run:
    """Its start is left out, as lookback's is."""
    (work / "perf").mkdir(exist_ok=True)
    command = ["perf", "record", "-N", "-B", "-m", "8M", "-e", EVENTS, "-o", work / "perf/data"]
    script = f"echo; read; {BUILD}/tests/calls storm {ROUND_SECONDS} {CPU}; read; true"
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [*map(str, command), "bash", "-c", script], stdin=pipe, stdout=pipe, stderr=pipe, text=True
    ) as process:
        assert process.stdin and process.stdout
        process.stdout.readline()
        before = own_seconds(process.pid)
        print(file=process.stdin, flush=True)
        process.stdout.readline()
        seconds = own_seconds(process.pid) - before
        events = int(re.findall(r"\((\d+) samples\)", process.communicate()[1] + "(0 samples)")[0])
    if not events:
        stats = subprocess.check_output(["perf", "report", "--stats", "-i", work / "perf/data"])
        events = int(re.findall(rb"SAMPLE events: +(\d+)", stats)[0])
    return Run(events, 1e9 * seconds / events, remove_all(work / "perf") / events)


def own_seconds(pid: int) -> float:
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def long_stream(work: Path) -> Iterator[Figure]:
    """the same for a minute"""
    sizes: list[float] = []
    done = threading.Event()

    def watch(pid: int) -> None:
        while not done.wait(LONG_SECONDS / 6):
            sizes.append(resident_megabytes(pid))

    with lookback(work, "-e", "raw_syscalls:*/stream/", "--filter", "id == 8") as recorder:
        (size,) = TRACEFS.glob("instances/lookback.*.stream/buffer_size_kb")
        buffer_megabytes = int(size.read_text()) * 1024 / 1e6
        watcher = threading.Thread(target=watch, args=[recorder.process.pid])
        watcher.start()
        made = storm(LONG_SECONDS)
        done.set()
        watcher.join()
    (stream,) = (
        each for each in ask("info", work / "snapshots")["streams"] if each["name"] == "ftrace"
    )
    missing = max(made - stream["events"], stream["lost"] + stream["overwritten"])
    rate = f"of {made:,}, at {made / LONG_SECONDS / 1e6:.2f} million a second"
    yield Figure(f"Streaming for {LONG_SECONDS} s: events lost", missing, None, rate, at_most=0)
    yield Figure("  its kernel buffer, MB for each CPU", buffer_megabytes, None, "", at_most=8)
    detail = f"from {sizes[0]:.1f} to {sizes[-1]:.1f} MB, workers included"
    yield Figure("  its memory, last to first", sizes[-1] / sizes[0], None, detail, at_most=1.05)
    remove_all(work / "snapshots")


def stream(work: Path) -> Iterator[Figure]:
    """a storm of system calls, streamed to disk"""
    runs = interleave(
        rounds(7, 3), {"ours": lambda: with_lookback(work), "perf": lambda: with_perf(work)}
    )
    for title, unit, target in ("Recorder's CPU time", "ns", 0.4), ("Bytes", "bytes", 0.1):
        ours, theirs = ([getattr(run, unit) for run in runs[name]] for name in runs)
        detail = f"{median(ours):.3g} {unit} against {median(theirs):.3g}"
        yield Figure(f"{title} per event, to perf's", *ratio(ours, theirs), detail, at_most=target)


def kmem(work: Path) -> Iterator[Figure]:
    """`lookback kmem` on a short and on a long recording"""
    peaks = []
    for count in 1000, 10000:
        script = f"for i in $(seq {count}); do echo /usr/*/*/ >/dev/null; done"
        folder = work / f"kmem-{count}"
        record = [
            str(LOOKBACK),
            "run",
            "--slow=none",
            "--dir",
            str(folder),
            "-F",
            "0",
            "-e",
            "kmem:*/stream/",
        ]
        subprocess.run([*record, "bash", "-c", script], check=True, stderr=subprocess.DEVNULL)
        peaks.append((*timed(LOOKBACK, "kmem", folder), ask("info", folder)["events"]))
    detail = "; ".join(f"{events:,} events in {s:.1f} s and {mb:.1f} MB" for s, mb, events in peaks)
    yield Figure("kmem: memory for ten times the events", peaks[1][1] / peaks[0][1], None, detail)
