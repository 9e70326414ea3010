"""Lets ftrace's own text judge a snapshot."""

import re
from collections import defaultdict

from support import chain_breaks

LINE = re.compile(r"(\S*)-(\d+) +\[(\d+)\] (\S+) +(\d+)\.(\d{6}): (sched_\w+): (.*)")
FIELD = re.compile(r"(\w+)=(.*?)(?= ==> | \w+=|$)")
CONTEXTS = {"h": "hardirq", "H": "hardirq", "s": "softirq", ".": "task"}


def parse(path, is_rt=False):
    """Under PREEMPT_RT, the threads of interrupt handlers are ordinary tasks to ftrace."""
    text = path.read_text(errors="replace")
    kept, written = re.search(r"entries-written: (\d+)/(\d+)", text).groups()
    assert kept == written, "ftrace's buffer was too small"
    events = []
    for comm, tid, cpu, flags, seconds, micros, name, rest in LINE.findall(text):
        fields = {
            key: value if key.endswith("comm") or key == "prev_state" else int(value)
            for key, value in FIELD.findall(rest)
        }
        if name != "sched_switch":
            fields["context"] = CONTEXTS[flags[2]]
            if is_rt and flags[2] == "." and comm.startswith(("irq/", "irq_work/")):
                fields["context"] = "hardirq"
        events.append(
            {
                "time_ns": int(seconds + micros) * 1000,
                "cpu": int(cpu),
                "tid": int(tid),
                "event": "sched:" + name,
                "fields": fields,
            }
        )
    hidden = hidden_tasks(events)
    return [event for event in events if event["tid"] not in hidden]


def hidden_tasks(events):
    """
    A sandbox's kernel may run no BPF program while certain tasks have the CPU. ftrace sees whom
    they wake, but not that they leave, so they break its chain of switches.
    """
    hidden = set()
    for on_cpu in by_cpu(events).values():
        holders = set()
        for event in on_cpu:
            holders.add(event["tid"])
            if event["event"] == "sched:sched_switch":
                hidden |= holders - {event["tid"]}
                holders = {event["fields"]["next_pid"]}
    return hidden


def identity(event):
    fields = event["fields"]
    return event["event"], event["tid"], fields.get("next_pid", fields.get("pid"))


def by_cpu(events):
    cpus = defaultdict(list)
    for event in events:
        cpus[event["cpu"]].append(event)
    return cpus


def pair_up(ours, theirs):
    """One CPU's events must be an unbroken stretch of ftrace's, which ran for longer."""
    wanted, found = list(map(identity, ours)), list(map(identity, theirs))
    starts = [at for at in range(len(found)) if found[at] == wanted[0]]
    starts.sort(key=lambda at: abs(theirs[at]["time_ns"] - ours[0]["time_ns"]))
    start = next((at for at in starts[:3] if found[at : at + len(wanted)] == wanted), starts[0])
    assert found[start : start + len(wanted)] == wanted
    return list(zip(ours, theirs[start:]))


def comparable(event, tids):
    """
    The two tracers read a task one after the other, so a stranger on another CPU can change its
    name, priority or place in between. The workload's tasks share one CPU.
    """
    fields = dict(event["fields"])
    for prefix in "", "prev_", "next_":
        if fields.get(prefix + "pid") not in tids or event["cpu"] != 0:
            for name in "comm", "prio", "state", "target_cpu":
                fields.pop(prefix + name, None)
    return fields


def undo_early_names(pairs):
    """
    A thread can be preempted when it has its new name, and has yet to announce that. ftrace then
    shows the name until the thread runs again, where ours follows at its next switch after that.
    """
    for at, (our, their) in enumerate(pairs):
        back, tid, name = None, our["tid"], their["fields"].get("prev_comm")
        if our["fields"].get("prev_comm") == name or their["fields"]["prev_state"] != "R+":
            continue
        for our_later, their_later in pairs[at + 1 :]:
            if their_later["fields"].get("next_pid") == tid:
                back = our_later, their_later
            elif our_later["fields"].get("prev_pid") == tid:
                if back and our_later["fields"]["prev_comm"] == name:
                    their["fields"]["prev_comm"] = our["fields"]["prev_comm"]
                    back[1]["fields"]["next_comm"] = back[0]["fields"]["next_comm"]
                break


def check_agreement(snapshot, text_path):
    """For a recording of `workload states` that was confined to CPU 0."""
    # The pairing below shows that ftrace has the same breaks. A guest's kernel makes none.
    assert snapshot.info["lost"] <= len(chain_breaks(snapshot.switches()))
    assert snapshot.info["overwritten"] == 0
    ours = snapshot.events("--event", "sched", "--from", snapshot.info["complete_from_ns"])
    theirs = by_cpu(parse(text_path, is_rt="-rt-" in snapshot.info["kernel"]))
    names = "hog sleeper niced real-time blocked receiver stopped traced ping pong".split()
    tids = {event["tid"] for event in ours if event["comm"] in names}
    compared = []
    for cpu, events in by_cpu(ours).items():
        pairs = pair_up(events, theirs[cpu])
        undo_early_names(pairs)
        for our, their in pairs:
            assert comparable(our, tids) == comparable(their, tids), (our, their)
            compared.append(comparable(our, tids))
        distances = sorted(abs(our["time_ns"] - their["time_ns"]) for our, their in pairs)
        assert distances[len(distances) // 2] < 200_000, "the clocks differ"

    def seen(name):
        return {fields.get(name) for fields in compared}

    assert seen("prev_state") >= {"S", "D", "T", "t", "Z", "X"}
    assert seen("prev_state") & {"R", "R+"}
    assert seen("context") >= {"task", "softirq", "hardirq"}
    assert seen("prio") >= {120, 127}
    # Kernel threads change none of this behind a tracer's back.
    for our, their in pair_up(by_cpu(ours)[0], theirs[0]):
        if "I" in (our["fields"].get("prev_state"), their["fields"].get("prev_state")):
            assert our["fields"]["prev_state"] == their["fields"]["prev_state"]
            compared.append(our["fields"])
    assert "I" in seen("prev_state")
    return len(ours)


SCRIPT = "workload states; workload pingpong 2000 0"
