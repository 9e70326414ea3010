"""Which capabilities the daemon and its workers keep."""

import re
from pathlib import Path

from support import COUNTED, wait_for

NUMBERS = re.findall(
    r"#define CAP_(\w+)\s+(\d+)$", Path("/usr/include/linux/capability.h").read_text(), re.M
)
FILES = {"DAC_OVERRIDE", "DAC_READ_SEARCH"}
INSPECT = {"DAC_READ_SEARCH", "SYS_PTRACE", "CHECKPOINT_RESTORE"}
WORKERS = {
    "lookback-log": set(),
    "lookback-metric": FILES,
    "lookback-watch": {"DAC_READ_SEARCH", "SYS_PTRACE"},
    "lookback-stacks": INSPECT | {"SYS_NICE"},
    "lookback-unwind": INSPECT | {"SYS_NICE"},
    "lookback-drain": FILES | {"SYS_NICE"},
    "lookback-stream": FILES | INSPECT | {"SYSLOG"},
    "lookback-hook": FILES | {"KILL"},
}


def status_of(pid, field):
    return int(re.search(rf"{field}:\s+(\w+)", Path(f"/proc/{pid}/status").read_text())[1], 16)


def permitted(pid):
    return {name for name, number in NUMBERS if status_of(pid, "CapPrm") >> int(number) & 1}


def test_each_process_keeps_only_what_its_job_needs(lookback):
    daemon = lookback.daemon(
        *("--slow", "runq=1h", "--metrics", "a.prom", "-e", COUNTED[1] + "/stream/", *COUNTED[2:]),
        *("--hook", "touch began; until [ -e go ]; do sleep 0.01; done"),
    )
    daemon.snapshot()
    wait_for((lookback.work / "began").exists)
    own = FILES | INSPECT | {"SYSLOG", "FOWNER", "KILL", "SYS_NICE", "BPF", "PERFMON", "IPC_LOCK"}
    is_paranoid = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2
    assert permitted(daemon.pid) - ({"SYS_ADMIN"} if is_paranoid else set()) == own
    for name, needed in WORKERS.items():
        pid = daemon.worker(name)
        assert permitted(pid) == needed, name
        assert name == "lookback-hook" or status_of(pid, "NoNewPrivs")
    (lookback.work / "go").touch()
