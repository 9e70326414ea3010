"""Writes a snapshot of a machine that did just what a test says. Times are in microseconds."""

import struct
from collections import Counter, defaultdict

import lbk
from located import chunk, located, location, state, switch

START_NS = 100 * 10**9
SCHED, SAMPLES, LATENCY = 2, 3, 5
PREEMPTED, ASLEEP, BLOCKED = 9, 1, 2
RUNQ_KIND, BLOCKED_KIND, IN_SCOPE = 0, 1, 1
CHUNK_EVENTS = 5000
BY_TASK, BY_TIMER = 4, 9


def ns(time):
    return START_NS + round(time * 1000)


class MadeUpMachine:
    def __init__(self, length):
        self.length, self.summary = length, {}
        self.pids, self.locations, self.tasks, self.tables = {}, {}, [], []
        self.events = defaultdict(list)

    def thread(self, tid, name, pid=None):
        self.pids[tid] = pid or tid
        self.tasks.append(state(1, "6I", pid or tid, tid, 1, 0, 1, 0, texts=[name]))

    def frames(self, functions):
        """Innermost first. Each lies in app.py, in the line of its name's length."""
        for name in functions:
            self.locations.setdefault(name, len(self.locations) + 1)
        return located(*((self.locations[name], 0, False) for name in functions))

    def run(self, tid, cpu, start, end, then=ASLEEP, stack=()):
        """With a stack, it is sampled each millisecond."""
        self.events[SCHED, cpu] += [switch(ns(start), 0, tid, 0), switch(ns(end), tid, 0, then)]
        for time in range(int(start) + 500, int(end), 1000) if stack else []:
            body = struct.pack("<QIIH6x", 10**6, self.pids[tid], tid, 0) + self.frames(stack)
            self.events[SAMPLES, cpu].append((ns(time), 15, (1, body + bytes(-len(body) % 4))))

    def wake(self, tid, time, cpu, by, how=BY_TASK):
        self.events[SCHED, cpu].append((ns(time), how, by | tid << 22 | 121 << 44 | 4095 << 52))

    def waits_in(self, tid, since, *functions):
        facts = ns(since), self.pids[tid], tid, 0, 0, 0
        rest = bytes(2) + self.frames(functions)
        self.tables.append(state(14, "Q3I2H", *facts, rest=rest, time=ns(since + 1)))

    def stall(self, tid, start, end):
        """An uninterruptible sleep, as the recorder reports one."""
        facts = ns(end) - ns(start), 0, self.pids[tid], tid, BLOCKED_KIND, IN_SCOPE
        self.events[LATENCY, 0].append((ns(end), 15, (1, struct.pack("<QQIIBB38x", *facts))))

    def runq_table(self, waits):
        """Each is a name, a tid, a start and an end."""
        lengths = [ns(end) - ns(start) for _, _, start, end in waits]
        buckets = Counter(length.bit_length() - 1 for length in lengths)
        facts = RUNQ_KIND, 0, ns(0), 0, 0, sum(lengths), 0, 0, *(buckets[i] for i in range(37))
        self.tables.append(state(15, "2I43Q", *facts))
        for (name, tid, _, end), length in zip(waits, lengths):
            row = RUNQ_KIND, 1, tid, 1, length, length, self.pids[tid], tid
            self.tables.append(
                state(16, "2I4Q2I", *row, texts=[name, name], rest=bytes(2), time=ns(end))
            )

    def write(self, path):
        summary = dict(
            machine="x86_64", run_id=1, scope="all", sample_hz=1000, end_ns=ns(self.length)
        )
        summary |= dict(started_ns=ns(0), complete_from_ns=ns(0)) | self.summary
        for stream, name in (SCHED, "sched"), (SAMPLES, "samples"), (LATENCY, "latency"):
            lists = [events for (own, _), events in self.events.items() if own == stream]
            summary |= {f"{name}.rings": len(lists), f"{name}.events": sum(map(len, lists))}
        text = "".join(f"{key}={value}\0" for key, value in summary.items()).encode()
        places = [
            location(id, name, "app.py", len(name), "python") for name, id in self.locations.items()
        ]
        for events in self.events.values():
            events.sort(key=lambda event: event[0])
        lbk.forge(
            path,
            [
                lbk.Chunk(lbk.SUMMARY, *[0] * 6, b"", text),
                chunk(lbk.STATE, 1, self.tasks),
                *(
                    chunk(lbk.EVENTS, stream, events[at : at + CHUNK_EVENTS], cpu)
                    for (stream, cpu), events in sorted(self.events.items())
                    for at in range(0, len(events), CHUNK_EVENTS)
                ),
                *([chunk(lbk.SYMBOLS, 1, places + self.tables)] if places or self.tables else []),
            ],
        )
        return path
