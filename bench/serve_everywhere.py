"""Runs in a guest, beside a daemon. Prints the cache lines that several CPUs write, as JSON.

Each CPU in turn serves requests of one and the same service, and the recorder's maps are compared
before and after. A line that also changes in a turn without requests is not on their path.
"""

import ctypes
import json
import mmap
import os
import socket
import struct
from collections import Counter
from pathlib import Path
from typing import Callable

LINE_BYTES = 64
REQUESTS = 300
ARRAY = 2
MMAPABLE = 1 << 10
libbpf = ctypes.CDLL("libbpf.so.1")

Line = tuple[str, int]


def reader_of(pin: Path) -> Callable[[], bytes] | None:
    """None for what is no array, and for pages, each of which names its one writer."""
    fd = libbpf.bpf_obj_get(bytes(pin))
    facts = dict(line.split(":", 1) for line in open(f"/proc/self/fdinfo/{fd}"))
    if int(facts.get("map_type", 0)) != ARRAY:
        return None
    size, count = -(-int(facts["value_size"]) // 8) * 8, int(facts["max_entries"])
    if size == 4096 and pin.name != "lb_cpus":
        return None
    if int(facts["map_flags"], 16) & MMAPABLE:
        mapped = mmap.mmap(fd, size * count, prot=mmap.PROT_READ)
        return lambda: mapped[:]

    def look_up(index: int) -> bytes:
        value = ctypes.create_string_buffer(size)
        libbpf.bpf_map_lookup_elem(fd, struct.pack("I", index), value)
        return value.raw

    return lambda: b"".join(map(look_up, range(count)))


def changed(before: bytes, after: bytes, start: int, size: int) -> list[int]:
    """The offsets of the lines that differ. `size` is a power of 16 times a line."""
    if before[start : start + size] == after[start : start + size]:
        return []
    if size == LINE_BYTES:
        return [start]
    step = size // 16
    return [
        at for part in range(start, start + size, step) for at in changed(before, after, part, step)
    ]


def start_pair(listener: socket.socket, cpu: int) -> socket.socket:
    """A server and its client on that CPU. Send the result a digit: 1 for requests, 0 for none."""
    ours, theirs = socket.socketpair()
    client = socket.create_connection(listener.getsockname())
    served = listener.accept()[0]
    for is_server in True, False:
        if os.fork():
            continue
        os.sched_setaffinity(0, {cpu})
        while is_server:
            served.send(served.recv(1))
        while order := theirs.recv(1):
            for _ in range(REQUESTS * int(order)):
                client.send(b"x")
                client.recv(1)
            theirs.send(order)
    return ours


def main() -> None:
    if not Path("/etc/lookback-guest").exists():
        raise SystemExit("this runs only in a guest")
    cpus = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, cpus[:1])
    pins = Path("/sys/fs/bpf").glob("lookback-*/*/*")
    readers = {pin.name: reader for pin in pins if (reader := reader_of(pin))}
    listener = socket.create_server(("127.0.0.1", 0))
    pairs = [start_pair(listener, cpu) for cpu in cpus[1:]]

    def turn(pair: socket.socket, order: bytes) -> set[Line]:
        before = {name: read() for name, read in readers.items()}
        pair.send(order)
        pair.recv(1)
        return {
            (name, offset)
            for name, read in readers.items()
            for offset in changed(before[name], read(), 0, LINE_BYTES * 16**5)
        }

    for pair in pairs:
        pair.send(b"1")
        pair.recv(1)
    turns: Counter[Line] = Counter()
    anyway: set[Line] = set()
    for pair in pairs:
        anyway |= turn(pair, b"0")
        turns.update(turn(pair, b"1"))
    written = [line for line in turns if line not in anyway]
    shared = [[*line, turns[line]] for line in written if turns[line] > 1]
    print(json.dumps({"written": len(written), "shared": shared}), flush=True)


if __name__ == "__main__":
    main()
