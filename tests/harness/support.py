"""Drives lookback as a user would."""

import json
import os
import shutil
import signal
import subprocess
import threading
import time
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import pytest

from planted import judge

ROOT = Path(__file__).resolve().parents[2]
PATIENCE = int(os.environ.get("LOOKBACK_TEST_PATIENCE", 120))
COUNTED = ["-e", "syscalls:sys_enter_lseek", "--filter", "fd == 9999"]
PINS = Path("/sys/fs/bpf")
AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


def cannot_run(reason):
    if os.environ.get("CI") == "true":
        pytest.fail(f"cannot run: {reason}", pytrace=False)
    pytest.skip(reason)


def needs_recording():
    if os.geteuid() != 0:
        cannot_run("recording needs root")
    if not Path("/sys/kernel/btf/vmlinux").exists():
        cannot_run("this kernel has no BTF")
    if len(os.sched_getaffinity(0) & {0, 1}) < 2:
        cannot_run("CPUs 0 and 1 are needed")


def needs(*programs):
    for program in programs:
        if not shutil.which(program):
            cannot_run(f"{program} is not installed")


def wait_for(condition, what="a condition"):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.005)
    return result


def children(pid, name):
    """Finds workers among the children of a process that the test started."""
    found = []
    for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        try:
            if Path(f"/proc/{child}/comm").read_text().strip() == name:
                found.append(int(child))
        except OSError:
            pass
    return found


def parent(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[1])


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def functions(sample):
    return [frame["function"] for frame in sample["stack"]]


def user_frames(sample):
    return [frame for frame in sample["stack"] if not frame["kernel"]]


def spins(samples):
    """The workloads' spin_* functions in which samples were taken."""
    return {
        name
        for sample in samples
        for name in functions(sample)
        if name and name.startswith("spin_")
    }


def app_events(snapshot):
    return snapshot.events("--event", "app")


def counts(snapshot):
    """The numbers that each thread of `traced` counted."""
    by_tid = {}
    for event in snapshot.events("--event", "app:count"):
        by_tid.setdefault(event["tid"], []).append(event["fields"]["n"])
    return by_tid


def offsets(snapshot):
    """The numbers that `calls` counted."""
    events = snapshot.events("--event", "sys_enter_lseek")
    return [event["fields"]["offset"] for event in events if event["fields"]["fd"] == 9999]


def chain_breaks(events):
    """The switches that name a task which their CPU's switch before did not choose.

    A sandbox's kernel may hide the switches away from certain tasks, and each counts as a loss.
    """
    chosen, breaks = {}, []
    for event in events:
        if event["event"] == "sched:sched_switch":
            if chosen.get(event["cpu"], event["tid"]) != event["tid"]:
                breaks.append(event)
            chosen[event["cpu"]] = event["fields"]["next_pid"]
    return breaks


def check_marks(snapshot, rounds):
    """In `traced rally`, a player wakes the other only in its write, and sleeps in its read."""
    events = snapshot.events("--event", "app,sched")
    marks = [event for event in events if event["event"].startswith("app:")]
    assert len(marks) == 8 * rounds and {event["comm"] for event in marks} == {"player"}
    left = {tid: 4 * rounds for tid in {event["tid"] for event in marks}}
    inside, checked = {}, 0
    for event in events:
        tid, fields = event["tid"], event["fields"]
        if event["event"].startswith("app:"):
            inside[tid] = event["event"] if event["phase"] == "begin" else None
            left[tid] -= 1
        elif tid in inside and all(left.values()):
            wakes = fields.get("pid") in left and fields["context"] == "task"
            if wakes or fields.get("prev_state") == "S":
                assert inside[tid] == ("app:write" if wakes else "app:read"), event
                checked += 1
    assert len(left) == 2 and checked > rounds


@contextmanager
def on_cpu(cpu):
    """What is started meanwhile stays there."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {cpu})
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def record_in(guest, script, folder):
    """Returns the first snapshot that the script saves in $out."""
    folder = f"{folder}-{guest.job_count}"
    guest.check(f"out=/out/{folder}\n{script}")
    return Snapshot(min(guest.out.glob(f"{folder}/*.lbk")))


def check_planted(planted, record):
    """Returns the snapshot."""
    snapshot = record(planted.script, "planted")
    explained = snapshot.read("explain")[0]
    assert judge(planted, explained) == "right", [each["verdict"] for each in explained["stalls"]]
    return snapshot


class Build:
    def __init__(self, name):
        self.folder = ROOT / "build" / name
        self.lookback = self.folder / "src" / "cli" / "lookback"
        self.tests = self.folder / "tests"
        folders = self.lookback.parent, self.tests, self.folder, ROOT / "build/release/tests"
        self.path = ":".join([*map(str, folders), os.environ["PATH"]])


class Snapshot:
    def __init__(self, path, build=Build("release")):
        self.path = Path(path)
        self.build = build

    def read(self, command, *options):
        done = subprocess.run(
            [self.build.lookback, command, "--json", self.path, *map(str, options)],
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        assert done.returncode == 0 and "warning" not in done.stderr, done.stderr
        return [json.loads(line) for line in done.stdout.split("\n")[:-1]]

    @cached_property
    def info(self):
        return self.read("info")[0]

    def stream(self, name):
        return next(stream for stream in self.info["streams"] if stream["name"] == name)

    def events(self, *options):
        return self.read("print", *options)

    def stalls(self, *options):
        return self.read("explain", *options)[0]["stalls"]

    def profile(self, kind, *options):
        return self.read("top", "--kind", kind, *options)[0]["profiles"][0]

    def switches(self, *options):
        return self.events("--event", "sched_switch", *options)

    def samples(self, comm=None):
        return [
            sample
            for sample in self.events("--event", "cpu:sample")
            if comm in (None, sample["comm"])
        ]


class Daemon:
    def __init__(self, driver, process, runtime):
        self.driver = driver
        self.process = process
        self.pid = process.pid
        self.runtime = runtime
        line = process.stdout.readline()
        assert line, process.stderr.read()
        self.dir = Path(json.loads(line)["dir"])

    def ask(self, *arguments, **options):
        return self.driver(*arguments, "--runtime-dir", self.runtime, **options)

    def status(self):
        return json.loads(self.ask("status", "--json").stdout)

    def top(self, kind):
        return json.loads(self.ask("top", "--json", "--kind", kind).stdout)["profiles"][0]

    def snapshot(self, *options):
        return Snapshot(self.ask("snapshot", *options).stdout[:-1], self.driver.build)

    def next_snapshot(self):
        watchdog = threading.Timer(PATIENCE, self.process.kill)
        watchdog.start()
        line = self.process.stdout.readline()
        watchdog.cancel()
        assert line, "no snapshot came"
        return Snapshot(json.loads(line)["path"], self.driver.build)

    def worker(self, name):
        """Waits for it, since a worker takes its name only once it runs."""
        return wait_for(lambda: children(self.pid, name), name)[0]

    def workers_maps(self, name):
        for pid in children(self.pid, name):
            try:
                yield Path(f"/proc/{pid}/maps").read_text()
            except OSError:
                pass

    def stored(self):
        return sorted(self.dir.glob("*.lbk"))

    def stop(self):
        """Returns what it said."""
        self.ask("stop")
        errors = self.process.communicate(timeout=PATIENCE)[1]
        assert self.process.returncode == 0, errors
        return errors


class Lookback:
    """Runs commands in a scratch folder, and ends what is left running."""

    def __init__(self, build, work):
        self.build = build
        self.work = work
        self.processes = []
        # Workers' reports, which no exit status would show.
        self.reports = work / "sanitizer-report"
        self.env = dict(
            os.environ,
            PATH=build.path,
            HOME=str(work),
            LOOKBACK_CONFIG="/dev/null",
            DEBUGINFOD_URLS="",
            ASAN_OPTIONS=f"log_path={self.reports}",
            UBSAN_OPTIONS=f"log_path={self.reports}",
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in reversed(self.processes):
            if process.poll() is None:
                process.send_signal(signal.SIGCONT)
                process.terminate()
                try:
                    process.wait(30)
                finally:
                    process.kill()
        if "lookback-tests" in Path("/proc/self/mounts").read_text():
            for pins in PINS.glob("lookback-*"):
                shutil.rmtree(pins)
        for report in self.work.glob(self.reports.name + "*"):
            pytest.fail(report.read_text())

    def start(self, *command, has_shipped_rules=False, **options):
        """Unless asked, `lookback run` gets no rules, which other tests' load could trigger."""
        command = list(map(str, command))
        for at, (program, word) in enumerate(zip(command, command[1:])):
            if Path(program).name == "lookback" and word == "run" and not has_shipped_rules:
                command[at + 2 : at + 2] = [] if "--config" in command else ["--slow", "none"]
                break
        pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        process = subprocess.Popen(
            command,
            cwd=self.work,
            env=self.env,
            text=True,
            errors="surrogateescape",
            **(pipes | options),
        )
        self.processes.append(process)
        return process

    def execute(self, *command, status=0, input=None):
        process = self.start(*command)
        out, errors = process.communicate(input, timeout=PATIENCE)
        assert status in (None, process.returncode), f"status {process.returncode}: {errors}"
        return subprocess.CompletedProcess(command, process.returncode, out, errors)

    def __call__(self, *arguments, under=(), **options):
        return self.execute(*under, "lookback", *arguments, **options)

    def shell(self, script, **options):
        return self.execute("bash", "-euc", script, **options)

    def last_snapshot(self):
        return Snapshot(max(self.work.glob("lookback.out/lookback-*.lbk")), self.build)

    def record(self, *command, options=(), **more):
        """`lookback run`. The result's `run` is the finished process."""
        done = self("run", *options, "--", *command, **more)
        snapshot = self.last_snapshot()
        snapshot.run = done
        return snapshot

    def daemon(self, *options, scope=None, runtime="runtime", under=()):
        """Takes stacks of the tests' own processes only."""
        scope = scope or ("--pid", os.getpid())
        process = self.start(
            *under,
            "lookback",
            "daemon",
            "--json",
            "--dir",
            "snapshots",
            "--runtime-dir",
            self.work / runtime,
            *scope,
            *options,
        )
        return Daemon(self, process, self.work / runtime)

    def on_cue(self, *command):
        """Starts `workload on-cue`, and returns it with a function that makes it spin once."""
        process = self.start(*(command or ("workload", "on-cue", 150)))
        assert process.stdout.readline() == "ready\n"

        def spin(line=""):
            print(line, file=process.stdin, flush=True)
            assert process.stdout.readline() == "ready\n"

        return process, spin

    def traced(self, runtime, *arguments, under=(), program="traced"):
        """Starts `traced cue`, and returns it with a function that gives it a line."""
        return self.on_cue(
            *under, "env", f"LOOKBACK_RUNTIME_DIR={runtime}", program, *(arguments or ["cue"])
        )

    def for_nobody(self):
        """A command that runs lookback without privileges, and a folder that it can write."""
        home = self.work / "nobody"
        home.mkdir()
        os.chown(home, 65534, 65534)
        shutil.copy(self.build.lookback, self.work / "lookback")
        return [*AS_NOBODY, "env", "-C", home, self.work / "lookback"], home


@contextmanager
def limited_cgroup(quota_us, period_us):
    """Gives its folder, with version 1 of cgroups or version 2. What is left in it moves out."""
    is_old = Path("/sys/fs/cgroup/cpu/cpu.cfs_quota_us").exists()
    group = Path("/sys/fs/cgroup", "cpu" * is_old, f"lookback-test-{os.getpid()}")
    group.mkdir()
    try:
        if is_old:
            (group / "cpu.cfs_period_us").write_text(str(period_us))
            (group / "cpu.cfs_quota_us").write_text(str(quota_us))
        else:
            (group / "cpu.max").write_text(f"{quota_us} {period_us}")
        yield group
    finally:
        for pid in (group / "cgroup.procs").read_text().split():
            (group.parent / "cgroup.procs").write_text(pid)
        group.rmdir()


def in_mount_namespace(setup):
    """A prefix that runs a command after a shell script, in a mount namespace of its own."""
    return ["unshare", "--mount", "sh", "-ec", setup + '; exec "$@"', "sh"]


TRACEFS = "/sys/kernel/tracing"
MOUNTED = in_mount_namespace(f"[ -e {TRACEFS}/events ] || mount -t tracefs tracefs {TRACEFS}")
