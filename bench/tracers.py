"""lookback and its peers, each recording sched_switch and sched_waking on every CPU."""

import ctypes
import json
import os
import signal
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, ContextManager, Iterator

BUILD = Path(__file__).resolve().parent.parent / "build" / "release"
LOOKBACK = BUILD / "src" / "cli" / "lookback"
WORKLOAD = BUILD / "tests" / "workload"
SHIPPED = ["--config", str(BUILD.parent.parent / "packaging" / "lookback.conf")]
TRACEFS = Path("/sys/kernel/tracing")
EVENTS = ["sched_switch", "sched_waking"]
CPU = max(os.sched_getaffinity(0))


def mount_tracefs() -> None:
    if os.readlink("/proc/self/ns/mnt") == os.readlink(f"/proc/{os.getppid()}/ns/mnt"):
        raise SystemExit("run this through scripts/bench, which gives it a mount namespace")
    if not (TRACEFS / "instances").exists():
        subprocess.run(["mount", "-t", "tracefs", "tracefs", TRACEFS], check=True)


def pingpong(round_trips: int) -> float:
    """Returns the nanoseconds for one round trip."""
    out = subprocess.check_output([str(WORKLOAD), "pingpong", str(round_trips), str(CPU)])
    return int(out.split()[1]) / round_trips


class Lookback:
    def __init__(self, process: "subprocess.Popen[str]", runtime: Path) -> None:
        self.process = process
        self.runtime = runtime
        self.next_report()
        # It reads the kernel's symbols once, just after its start. That is no cost of an event.
        while has_child(process.pid, "lookback-ksyms"):
            time.sleep(0.01)

    def next_report(self) -> Any:
        assert self.process.stdout
        if not (line := self.process.stdout.readline()):
            raise RuntimeError(self.runtime.with_name("log").read_text())
        return json.loads(line)

    def snapshot(self) -> Path:
        self.process.send_signal(signal.SIGUSR2)
        while (report := self.next_report())["trigger"] != "signal":
            pass
        return Path(report["path"])

    def status(self) -> Any:
        return ask("status", "--runtime-dir", self.runtime)


def children(pid: int) -> list[int]:
    return list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))


def has_child(pid: int, name: str) -> bool:
    with suppress(OSError):
        return any(
            Path(f"/proc/{child}/comm").read_text() == name + "\n" for child in children(pid)
        )
    return True


def ask(*arguments: str | Path) -> Any:
    return json.loads(subprocess.check_output([LOOKBACK, *arguments, "--json"]))


@contextmanager
def lookback(work: Path, *options: str, pid: int = 0) -> Iterator[Lookback]:
    """Default settings, except that stacks are taken of this benchmark's processes only."""
    runtime = work / "runtime"
    # Its verdicts would drown the figures.
    with open(work / "log", "w") as log, subprocess.Popen(
        [
            str(LOOKBACK),
            "daemon",
            "--json",
            "--pid",
            str(pid or os.getpid()),
            "--dir",
            str(work / "snapshots"),
            "--runtime-dir",
            str(runtime),
            *options,
        ],
        stdout=subprocess.PIPE,
        stderr=log,
        text=True,
    ) as process:
        try:
            yield Lookback(process, runtime)
        finally:
            process.terminate()
            process.communicate()


def shipped_lookback(work: Path, *options: str) -> ContextManager[Lookback]:
    """What users run, but for its scope."""
    return lookback(work, "--keep", "2", *SHIPPED, *options)


@contextmanager
def empty_hooks(work: Path, *groups: str) -> Iterator[None]:
    source, built = Path(__file__).with_name("empty_hooks.bpf.c"), work / f"{groups}.o"
    if not built.exists():
        options = ["-target", "bpf", "-O2", *(f"-D{group}" for group in groups)]
        subprocess.run(["clang", *options, "-c", source, "-o", built], check=True)
    libbpf = ctypes.CDLL("libbpf.so.1")

    def pointer_from(name: str, *arguments: object) -> ctypes.c_void_p:
        function = libbpf[name]
        function.restype = ctypes.c_void_p
        return ctypes.c_void_p(function(*arguments))

    with ExitStack() as undo:
        programs, program = pointer_from("bpf_object__open", bytes(built)), None
        undo.callback(libbpf.bpf_object__close, programs)
        if libbpf.bpf_object__load(programs):
            raise RuntimeError(f"the kernel refused {source.name}")
        while program := pointer_from("bpf_object__next_program", programs, program):
            if not (link := pointer_from("bpf_program__attach", program)):
                raise RuntimeError(f"a program of {source.name} could not be attached")
            undo.callback(libbpf.bpf_link__destroy, link)
        yield


def events_per_round_trip(work: Path) -> float:
    """Two switches, and one wake-up or two, depending on whether a woken task runs at once."""
    with lookback(work) as recorder:
        pingpong(100_000)
        return int(recorder.status()["streams"][0]["events"]) / 100_000


@contextmanager
def ftrace() -> Iterator[Path]:
    instance = TRACEFS / "instances" / f"lookback-bench-{os.getpid()}"
    instance.mkdir()
    try:
        for event in EVENTS:
            (instance / "events" / "sched" / event / "enable").write_text("1")
        yield instance
    finally:
        instance.rmdir()


class Perf:
    def __init__(self, process: "subprocess.Popen[str]") -> None:
        self.process = process

    def snapshot(self) -> Path:
        """Returns when perf says that it has written the file."""
        assert self.process.stderr
        self.process.send_signal(signal.SIGUSR2)
        for line in self.process.stderr:
            if "Dump " in line:
                return Path(line.partition("Dump ")[2].removesuffix(" ]\n"))
        raise RuntimeError("perf ended without writing a snapshot")


@contextmanager
def perf(output: Path, *options: str, scope: tuple[str, ...] = ("-a",)) -> Iterator[Perf]:
    commands, answers = os.pipe(), os.pipe()
    events = [word for event in EVENTS for word in ("-e", f"sched:{event}")]
    with subprocess.Popen(
        [
            "perf",
            "--buildid-dir",
            str(output.parent / "perf-cache"),
            "record",
            *scope,
            *events,
            "-o",
            str(output),
            "--control",
            f"fd:{commands[0]},{answers[1]}",
            *options,
        ],
        pass_fds=(commands[0], answers[1]),
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        os.close(commands[0])
        os.close(answers[1])
        try:
            os.write(commands[1], b"ping\n")
            if not os.read(answers[0], 16):
                raise RuntimeError(f"perf did not start: {process.communicate()[1]}")
            yield Perf(process)
        finally:
            process.send_signal(signal.SIGINT)
            process.communicate()
            os.close(commands[1])
            os.close(answers[0])


def count_perf_events(path: Path) -> int:
    return subprocess.check_output(["perf", "script", "-F", "cpu", "-i", path]).count(b"\n")


def check_holds(count: int, events: int, path: Path) -> None:
    """The workload's mix of events varies a little from run to run."""
    if not events * 0.9 <= count <= events * 1.2:
        raise RuntimeError(f"{path} holds {count:,} events, not about {events:,}")


def timed(*command: str | Path) -> tuple[float, float]:
    """Returns a command's seconds and its peak megabytes. Its output is thrown away."""
    start = time.perf_counter()
    done = subprocess.run(
        ["/usr/bin/time", "-f", "%M", *command],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        check=True,
    )
    return time.perf_counter() - start, int(done.stderr.split()[-1]) * 1024 / 1e6
