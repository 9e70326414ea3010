"""Starts and stops the daemon again and again in a guest, under load and beside the library's
writers, as the benchmarks do on a real machine. The guest's kernel must not complain.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from soak import mount
from support import PINS, Build, Lookback, Snapshot, wait_for

EVENTS = 20000
# The daemons take turns with these options.
VARIANTS = [[], ["--persist", "kept"], ["-e", "sched:sched_process_exec/stream/"]]


def loaded_programs() -> list[str]:
    listed = json.loads(subprocess.check_output(["bpftool", "--json", "prog", "show"]))
    return [each["name"] for each in listed if each.get("name", "").startswith("lb_")]


def start_load(driver: Lookback, environment: list[str]) -> list["subprocess.Popen[str]"]:
    """It outlives every daemon. It is niced, or emulation would leave the daemons little time."""
    commands = [
        ["workload", "pingpong", str(10**15), "0"],
        ["workload", "forks", str(10**15)],
        ["traced", "busy", "2"],
    ]
    return [driver.start("nice", "-n", "15", *environment, *command) for command in commands]


def start_and_stop(driver: Lookback, environment: list[str], options: list[str]) -> None:
    daemon = driver.daemon("--memory", "2M", "--keep", "2", *options, scope=["--all"])
    writers = [driver.start(*environment, "traced", "count", EVENTS) for _ in range(2)]
    for writer in writers:
        assert writer.communicate() == ("", "") and writer.returncode == 0
    daemon.process.terminate()
    reports, errors = daemon.process.communicate()
    assert daemon.process.returncode == 0, errors
    paths = [each["path"] for each in map(json.loads, reports.splitlines()) if "path" in each]
    info = Snapshot(paths[-1]).info
    assert not info["unreadable"] and not info["problem"], info
    counted = {
        ring["pid"]: ring["events"] + ring["overwritten"] + ring["lost"]
        for ring in info["programs"]
    }
    assert [counted.get(writer.pid) for writer in writers] == [EVENTS] * 2, info["programs"]
    driver.processes = [each for each in driver.processes if each.poll() is None]


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/soak --kernel NAME", description=__doc__)
    parser.add_argument("--starts", type=int, required=True)
    starts = parser.parse_args().starts
    if not Path("/etc/lookback-guest").exists():
        sys.exit("this loads the whole machine, so it runs only in a guest: give --kernel first")
    mount("bpf", PINS)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as work:
        with Lookback(Build("release"), Path(work)) as driver:
            environment = ["env", f"LOOKBACK_RUNTIME_DIR={work}/runtime", "LOOKBACK_RING_SIZE=128k"]
            load = start_load(driver, environment)
            began = time.monotonic()
            for number in range(1, starts + 1):
                start_and_stop(driver, environment, VARIANTS[number % len(VARIANTS)])
                assert all(each.poll() is None for each in load), "the load has ended"
                if number % 10 == 0 or number == starts:
                    print(f"{number} starts in {time.monotonic() - began:.0f} s", flush=True)
    wait_for(lambda: not loaded_programs(), "the kernel to free our BPF programs")
    assert not list(PINS.glob("lookback-*"))
    print("every daemon stopped cleanly, and nothing is left in the kernel")


if __name__ == "__main__":
    main()
