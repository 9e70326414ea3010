"""Ill-treats two daemons in rounds: one lives throughout, and one is killed again and again."""

import argparse
import ctypes
import json
import os
import random
import re
import shutil
import subprocess
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from pathlib import Path

from support import COUNTED, PINS, TRACEFS, Build, Lookback, Snapshot, counts, is_running, wait_for

PR_SET_CHILD_SUBREAPER = 36
ROUND_SECONDS = 20
KEEP_BYTES = 16 << 20
IS_GUEST = Path("/etc/lookback-guest").exists()
# An emulated guest gets storms this many times smaller, and limits and pauses as many times longer.
SLOWNESS = 10 if IS_GUEST else 1
STORM = 1000 // SLOWNESS
OPTIONS = [
    *("--slow", f"runq={20 * SLOWNESS}ms", "--slow", "span:nap=5ms", "--on", "crash"),
    *("--cooldown", f"{2 * SLOWNESS}s"),
    *("--keep", "10", "--keep-size", str(KEEP_BYTES), "--memory", "2M", "--metrics-interval", "1s"),
    *("--hook", "[ $(($$ % 3)) != 0 ] || { sleep 999 & sleep 999; }", "--hook-timeout", "1s"),
    *("-e", f"{COUNTED[1]}/stream/", *COUNTED[2:]),
]
# By how much a figure's peak in the last third may exceed that in the first half.
SLACK = {"descriptors": 0, "pins": 0, "processes": 0}
# These rise until they meet their limits, which a guest is too slow to reach.
SLACK |= {} if IS_GUEST else {"MB": 0.05, "rings MB": 0.05}
seen = Counter()


def family(pid):
    with suppress(OSError):
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            yield from family(int(child))
    yield pid


def bytes_in(folder):
    total = 0
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):
            total += path.stat().st_blocks * 512
    return total


def mount(kind, place, *options):
    subprocess.run(["mount", "-t", kind, *options, "lookback-soak", place], check=True)


class Subject:
    """A daemon, its disk, and a program that counts into its ring."""

    def __init__(self, driver, name):
        self.driver, self.name = driver, name
        self.disk, self.runtime = driver.work / name, driver.work / f"{name}.run"
        self.copies = driver.work / f"{name}.copies"
        self.disk.mkdir()
        self.copies.mkdir()
        mount("tmpfs", self.disk, "-o", f"size={3 * KEEP_BYTES},mode=700")
        self.log = open(driver.work / f"{name}.log", "a")
        self.audited, self.figures = set(), []
        self.start()
        wait_for(self.status, "the daemon")
        self.counter, self.count = driver.traced(self.runtime)
        self.counted = 0

    def start(self):
        places = ["--dir", self.disk, "--runtime-dir", self.runtime]
        places += ["--metrics", self.disk / "lookback.prom"]
        self.process = self.driver.start(
            *("lookback", "daemon", "--pid", os.getpid(), *places, *OPTIONS),
            stdout=self.log,
            stderr=self.log,
        )

    def ask(self, *command, **options):
        return self.driver(*command, "--runtime-dir", self.runtime, **options).stdout

    def status(self):
        assert self.process.poll() is None, f"{self.name} ended by itself"
        return json.loads(self.ask("status", "--json", status=None) or "null")

    def traced(self, *arguments):
        variable = f"LOOKBACK_RUNTIME_DIR={self.runtime}"
        self.driver.execute("env", variable, "traced", *arguments, status=None)

    def audit(self):
        """Reads copies, since rotation may remove a file at any moment. Those of segments stay."""
        # A segment that ran out of space keeps the name of one that is being written.
        segments = sorted(self.disk.glob("segment-*"))
        ended = segments if self.process.poll() == 0 else segments[:-1]
        for path in sorted({*self.disk.glob("*.lbk"), *ended} - self.audited):
            self.audited.add(path)
            try:
                file = Snapshot(shutil.copy(path, self.copies))
            except FileNotFoundError:
                seen["files gone before they were read"] += 1
                continue
            if path.suffix == ".lbk":
                assert not file.info["unreadable"] and not file.info["problem"], file.info
                seen[f"{'segments' if path in segments else 'snapshots'} read whole"] += 1
            if path.name.startswith("lookback"):
                file.path.unlink()

    def is_calm(self):
        status = self.status()
        return status and not any(
            [status["snapshots"]["pending"], status["hooks"]["pending"], status["unsaved"]]
        )

    def check_counted(self):
        wait_for(self.is_calm, f"{self.name} to calm down")
        snapshot = Snapshot(self.ask("snapshot").strip())
        ring = next(each for each in snapshot.info["programs"] if each["pid"] == self.counter.pid)
        assert ring["events"] + ring["overwritten"] + ring["lost"] == self.counted, ring
        kept = counts(snapshot)[self.counter.pid]
        assert kept == list(range(ring["overwritten"], self.counted))

    def measure(self):
        """The least of some looks, since workers come and go."""
        wait_for(self.is_calm, f"{self.name} to calm down")
        looks = []
        while len(looks) < 5:
            with suppress(OSError, IndexError):
                looks.append(self.look())
            time.sleep(0.2)
        figures = {key: min(look[key] for look in looks) for key in looks[0]}
        # Recovered snapshots are rotated apart, within a quarter; and a segment is being written.
        assert figures["disk MB"] <= 1.35 * KEEP_BYTES / 1e6, figures
        for kind in "*Z.lbk", "*-recovered.lbk":
            assert len(list(self.disk.glob(f"lookback-{kind}"))) <= 10, sorted(self.disk.iterdir())
        if figures["descriptors"] > max(each["descriptors"] for each in self.figures or [figures]):
            print(f"{self.name} has more descriptors than ever, on:", *self.open_files())
        self.figures.append(figures)

    def open_files(self):
        names = Counter()
        for pid in family(self.process.pid):
            with suppress(OSError):
                links = Path(f"/proc/{pid}/fd").iterdir()
                names.update(re.sub(r"\[\d+\]", "", os.readlink(link)) for link in links)
        return [f"{name} ({number})" for name, number in sorted(names.items())]

    def look(self):
        pids = list(family(self.process.pid))
        rollups = (Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)
        return {
            "MB": sum(int(re.findall(r"Pss_Anon: +(\d+)", text)[0]) for text in rollups) / 976.5,
            "descriptors": sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in pids),
            "pins": len(list(PINS.rglob("*"))),
            "processes": sum(map(is_running, family(os.getpid()))),
            "rings MB": bytes_in(self.runtime) / 1e6,
            "disk MB": bytes_in(self.disk) / 1e6,
        }

    def growth(self):
        rounds = len(self.figures)
        for key in self.figures[0]:
            early = max(each[key] for each in self.figures[: rounds // 2])
            late = max(each[key] for each in self.figures[-(rounds // 3) :])
            print(f"{self.name}: {key} peaked at {early:.4g} early, and {late:.4g} late")
            if key in SLACK and late > early * (1 + SLACK[key]):
                yield f"{self.name}: {key} grew"


class Soak:
    """Each trouble does a little of its harm, and returns how long to pause."""

    def __init__(self, driver, seed):
        self.driver, self.draw = driver, random.Random(seed)
        self.instances = set(Path(TRACEFS, "instances").iterdir())
        self.subjects = self.steady, self.killed = [
            Subject(driver, name) for name in ("steady", "killed")
        ]
        self.caller, self.call = driver.on_cue("calls", "cue", 1)
        self.called = 0
        self.calm = threading.Event()

    def storm_of_forks(self):
        self.driver.execute("workload", "forks", STORM, "/bin/true")
        seen["forks"] += STORM
        return self.draw.uniform(0, 4)

    def churn_threads(self):
        self.driver.execute("workload", "crowd", STORM, 0, input="2\n")
        seen["threads"] += STORM
        return self.draw.uniform(0, 2)

    def storm_of_triggers(self):
        subject = self.draw.choice(self.subjects)
        subject.traced("storm", 2 * STORM)
        subject.traced("count", 100, "abort")
        for _ in range(20 // SLOWNESS):
            subject.traced("count", 100)
        seen["triggers"] += 2 * STORM
        return self.draw.uniform(0, 1)

    def fill_a_disk(self):
        ballast = self.draw.choice(self.subjects).disk / "ballast"
        with open(ballast, "wb", buffering=0) as file:
            for _ in range(self.draw.randrange(1, 40)):
                with suppress(OSError):
                    while file.write(bytes(1 << 16)):
                        pass
                time.sleep(0.1)
        ballast.unlink()
        seen["full disks"] += 1
        return self.draw.uniform(2, 10)

    def kill(self):
        assert self.killed.process.poll() is None, "the daemon to be killed ended by itself"
        self.killed.process.kill()
        self.killed.process.wait()
        self.killed.start()
        seen["kills"] += 1
        # Half of them fall within the start.
        return self.draw.uniform(0, self.draw.choice([0.7, 12])) * SLOWNESS

    def count_on(self):
        self.call(200)
        self.called += 200
        for subject in self.subjects:
            subject.count(200)
            subject.counted += 200
        return 0.05 * SLOWNESS

    def audit(self):
        for subject in self.subjects:
            subject.audit()
        return 0.2 * SLOWNESS

    def check_stream(self):
        """Each call is there, or a mark in its place says how many are missing."""
        options = "--json", "-e", "sys_enter_lseek,lookback:lost", self.steady.copies
        printing = self.driver.start("lookback", "print", *options)
        expected = 0
        for event in map(json.loads, printing.stdout):
            fields = event["fields"]
            if event["event"] != "lookback:lost":
                assert fields["offset"] == expected, (expected, event)
                expected += 1
            elif fields["stream"] == "ftrace":
                expected += fields["events"]
                seen["calls marked as lost"] += fields["events"]
        assert printing.wait() == 0 and expected == self.called, (expected, self.called)

    def repeat(self, trouble):
        try:
            while not self.calm.wait(trouble()):
                pass
        finally:
            self.calm.set()

    def is_accounted(self):
        stream = self.steady.status()["stream"]
        return stream["events"] + stream["lost"] == self.called

    def reap_orphans(self):
        own = {process.pid for process in self.driver.processes if process.poll() is None}
        for pid in Path(f"/proc/self/task/{os.getpid()}/children").read_text().split():
            if int(pid) not in own:
                with suppress(ChildProcessError):
                    os.waitpid(int(pid), os.WNOHANG)
        self.driver.processes = [each for each in self.driver.processes if each.pid in own]
        return own

    def round(self):
        troubles = self.storm_of_forks, self.churn_threads, self.storm_of_triggers
        troubles += self.fill_a_disk, self.kill, self.count_on, self.audit
        self.calm.clear()
        with ThreadPoolExecutor(len(troubles)) as pool:
            running = [pool.submit(self.repeat, trouble) for trouble in troubles]
            self.calm.wait(ROUND_SECONDS)
            self.calm.set()
        for each in running:
            each.result()
        wait_for(self.is_accounted, "the stream's events and losses to add up")
        for subject in self.subjects:
            subject.check_counted()
        self.reap_orphans()
        for subject in self.subjects:
            subject.measure()

    def finish(self):
        # A loss is marked before the next event, so one must get through.
        before = self.steady.status()["stream"]["events"]
        wait_for(lambda: self.count_on() and self.steady.status()["stream"]["events"] > before)
        wait_for(self.is_accounted, "the stream's events and losses to add up")
        status = self.steady.status()
        for subject in self.subjects:
            subject.ask("stop")
            assert subject.process.wait() == 0
        self.audit()
        self.check_stream()
        assert seen["calls marked as lost"] == status["stream"]["lost"]
        for process in self.caller, self.steady.counter, self.killed.counter:
            process.communicate("")
        wait_for(lambda: not self.reap_orphans() and len(list(family(os.getpid()))) == 1, "orphans")
        assert not list(PINS.glob("lookback-*"))
        assert set(Path(TRACEFS, "instances").iterdir()) <= self.instances
        seen["calls"] = self.called
        seen["hung hooks of the steady daemon"] = status["hooks"]["failed"]
        seen["its snapshots that failed"] = status["snapshots"]["failed"]
        print(", ".join(f"{number:,} {what}" for what, number in seen.items()))
        return [problem for subject in self.subjects for problem in subject.growth()]

    def close(self):
        for subject in self.subjects:
            if subject.process.returncode != 0:
                subject.ask("stop", status=None)
                print(f"{subject.name} said:", *open(subject.log.name).readlines()[-15:])
            subprocess.run(["umount", "--lazy", subject.disk], check=True)


def main():
    parser = argparse.ArgumentParser(prog="scripts/soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=30, help="but at least three rounds")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if os.readlink("/proc/self/ns/mnt") == os.readlink(f"/proc/{os.getppid()}/ns/mnt"):
        raise SystemExit("run this through scripts/soak, which gives it a mount namespace")
    mount("bpf", PINS)
    if not Path(TRACEFS, "instances").exists():
        mount("tracefs", TRACEFS)
    # What a killed daemon leaves running becomes ours, and so is counted.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    end = time.monotonic() + 60 * options.minutes
    with tempfile.TemporaryDirectory(prefix="lookback-soak.", dir="/dev/shm") as work:
        with Lookback(Build("release"), Path(work)) as driver:
            soak = Soak(driver, options.seed)
            try:
                for number in count(1):
                    soak.round()
                    for each in soak.subjects:
                        figures = (f"{value:.4g} {key}" for key, value in each.figures[-1].items())
                        print(f"round {number}, {each.name}: {', '.join(figures)}", flush=True)
                    if number >= 3 and time.monotonic() > end:
                        break
                problems = soak.finish()
            finally:
                soak.close()
    if problems:
        raise SystemExit("; ".join(problems))
    print("all is flat, whole and accounted for")


if __name__ == "__main__":
    main()
