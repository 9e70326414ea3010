"""The planted stalls, and the judge of their explanations. `scripts/bench planted` repeats them."""

from dataclasses import dataclass
from typing import Any

SLOW = "--slow span:request=50ms"

# Makes $group, with version 1 of cgroups or version 2.
IN_LIMITED_CGROUP = """
if [ -e /sys/fs/cgroup/cpu/cpu.cfs_quota_us ]; then
group=/sys/fs/cgroup/cpu/lookback-test-$$; limit=cpu.cfs_quota_us
else group=/sys/fs/cgroup/lookback-test-$$; limit=cpu.max; fi
mkdir $group; trap 'rmdir $group' EXIT; echo 20000 >$group/$limit
"""


@dataclass
class Planted:
    """`script` records it into the folder $out. `chain` names the threads from the victim on."""

    script: str
    kind: str
    chain: str
    root: str
    function: str | None


def recording(arguments: str, before: str = "", program: str = "planted") -> str:
    return f"{before}\nlookback run --dir $out {SLOW} -- {program} {arguments}"


ANYWHERE = {
    "busy": Planted(recording("busy"), "running", "victim", "victim", "guilty_loop"),
    "hog": Planted(recording("hog"), "preempted", "victim", "culprit", "guilty_loop"),
    "hog-outside": Planted(
        recording("outside cue; wait; rm cue", "mkfifo cue; timeout 60 planted stranger cue &"),
        "preempted",
        "victim",
        "culprit",
        None,
    ),
    "mutex": Planted(recording("mutex"), "sleep", "victim culprit", "culprit", "guilty_sleep"),
    "handover": Planted(
        recording("handover", program="misleading"),
        "sleep",
        "victim culprit",
        "culprit",
        "guilty_sleep",
    ),
    **{
        name: Planted(
            recording(arguments, program="misleading"),
            "sleep",
            chain,
            chain.split()[-1],
            "guilty_sleep",
        )
        for name, arguments, chain in (
            ("one-timeout", "retries 250", "victim culprit"),
            ("many-timeouts", "retries 5", "victim culprit"),
            ("signalled", "signalled", "victim culprit"),
            ("broadcast", "broadcast", "victim culprit"),
            ("rested", "rested", "victim"),
            ("idle-crowd", "crowd 2000 100000", "victim culprit"),
            ("waking-crowd", "crowd 100 50", "victim culprit"),
        )
    },
    "naps": Planted(
        recording("naps", program="misleading"), "sleep", "victim", "victim", "guilty_naps"
    ),
    "reader": Planted(
        recording("reader", program="locking"),
        "sleep",
        "victim culprit",
        "culprit",
        "guilty_naps",
    ),
    "starved": Planted(
        recording("starved", program="locking"),
        "sleep",
        "victim culprit",
        "culprit",
        "guilty_query",
    ),
    "inversion": Planted(
        recording("inversion"), "preempted", "victim holder", "culprit", "guilty_loop"
    ),
    "chain-unix": Planted(
        recording("chain unix"), "running", "victim middle culprit", "culprit", "guilty_loop"
    ),
    "chain-tcp": Planted(
        recording("chain tcp"), "running", "victim middle culprit", "culprit", "guilty_loop"
    ),
    "file-lock": Planted(
        recording("file-lock lock"), "sleep", "victim culprit", "culprit", "guilty_sleep"
    ),
    "retried-file": Planted(
        recording("retried-file lock", program="locking"),
        "sleep",
        "victim culprit",
        "culprit",
        "guilty_sleep",
    ),
    "stopped": Planted(recording("stopped"), "stopped", "victim", "victim", "guilty_stop"),
    "deadlock": Planted(
        f"lookback run --dir $out {SLOW} -- planted deadlock &\n"
        "until ls $out/*.lbk; do kill -0 $!; sleep 0.1; done 2>/dev/null; kill $!; wait $! || true",
        "deadlock",
        "victim culprit",
        "culprit",
        "guilty_order",
    ),
    "timer": Planted(recording("timer long"), "sleep", "victim", "victim", "guilty_sleep"),
    "time-limit": Planted(recording("timer poll"), "sleep", "victim", "victim", "guilty_poll"),
    "throttled": Planted(
        IN_LIMITED_CGROUP + recording("throttled $group/cgroup.procs"),
        "throttled",
        "victim",
        "victim",
        "guilty_loop",
    ),
}

GUEST_SETUP = """
echo +cpu +memory >/sys/fs/cgroup/cgroup.subtree_control
modprobe null_blk nr_devices=1 irqmode=2 completion_nsec=300000000 gb=1
modprobe zram; echo 256M >/sys/block/zram0/disksize; mkswap /dev/zram0; swapon /dev/zram0
mkdir /sys/fs/cgroup/small; echo 16M >/sys/fs/cgroup/small/memory.max
# Emulation makes a program's first run slow.
planted storm 1
"""

IN_GUESTS = {
    "fsync": Planted(recording("fsync /dev/nullb0"), "io", "victim", "victim", "guilty_sync"),
    "reclaim": Planted(
        recording("reclaim /sys/fs/cgroup/small/cgroup.procs 16"),
        "reclaim",
        "victim",
        "victim",
        "guilty_touch",
    ),
    "irqoff": Planted(
        recording("irqoff /sys/module/lookback_stall/parameters/irqoff"),
        "irqoff",
        "victim culprit",
        "culprit",
        "guilty_irqoff",
    ),
}


def judge(planted: Planted, explained: Any) -> str:
    """Returns "right", "unknown" or "wrong". The answer is unknown where it names too little."""
    (stall,) = [stall for stall in explained["stalls"] if stall["triggered"]]
    cause = stall["cause"]
    if cause["kind"] == "unknown":
        return "unknown"
    chain = " ".join(str(step["comm"]) for step in stall["chain"])
    if (cause["kind"], chain, cause["comm"]) != (planted.kind, planted.chain, planted.root):
        return "wrong"
    if planted.function and not cause["function"]:
        return "unknown"
    on_stack = [frame["function"] for frame in cause["stack"] or []]
    is_named = planted.function in on_stack if planted.function else cause["stack"] is None
    return "right" if is_named and cause["function"] == planted.function else "wrong"
