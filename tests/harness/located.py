"""A made-up snapshot whose frames have sources, inlined functions, or no address."""

import struct

import lbk

PID, FILE_ID, BASE, JIT = 100, 7, 0x400000, 0x7000000
KERNEL = 0xFFFFFFFF81000010
START_NS, END_NS = 10**9, 2 * 10**9
SCHED, SAMPLES = 2, 3
CHECKOUT, TOTAL, ADD, HANDLE, ROUTE, REBUILD = range(1, 7)


def state(kind, layout, *values, texts=(), rest=b"", time=0):
    body = struct.pack("<Q" + layout, time, *values)
    body += b"".join(text.encode() + b"\0" for text in texts) + rest
    return 0, 15, (kind, body + bytes(-len(body) % 4))


def location(id, function, file="", line=0, language="", caller=0):
    return state(24, "QQI12s", id, caller, line, language.encode(), texts=[function, file])


def code_location(offset, id, file_id=FILE_ID):
    return state(25, "3Q", file_id, offset, id)


def located(*frames):
    """Each is a location's id, a position, and whether it has the address there."""
    return bytes([len(frames)]) + b"".join(struct.pack("<QBB", *frame) for frame in frames)


LOCATIONS = [
    location(CHECKOUT, "checkout", "src/shop.c", 40, "c"),
    location(TOTAL, "total", "src/cart.h", 12, "c", caller=CHECKOUT),
    location(ADD, "add", "src/money.h", 3, "c", caller=TOTAL),
    location(HANDLE, "handle", "app.py", 88, "python"),
    location(ROUTE, "route", "web.py", language="python"),
    location(REBUILD, "Cache.rebuild"),
    code_location(0x1010, ADD),
]
# After the kernel's: inlined code, an interpreter, a JIT's code, and a symbol alone.
ADDRESSES = [KERNEL, BASE + 0x1010, BASE + 0x2021, JIT + 0x31, BASE + 0x3009]
LOCATED = located((HANDLE, 1, False), (ROUTE, 1, False), (REBUILD, 2, True))
FUNCTIONS = "read add total checkout handle route interpret Cache.rebuild main".split()


def chunk(kind, stream, records, cpu=0):
    page = lbk.PAGE.pack(b"\x89LBKPAGE", 1, stream, 0, cpu, b"", 1 << 16, 1, 0, b"", 0, 0, 0, 1)
    packed = lbk.pack(lbk.Chunk(kind, stream, 0, 0, 0, 0, cpu, b"", page), records)
    facts = (packed.first_ns, packed.last_ns, packed.events)
    return packed._replace(header=lbk.CHUNK.pack(b"LBKC", kind, stream, 0, 0, 0, *facts, cpu, 0, 0))


def switch(time, leaving, entering, leaving_state):
    return time, 2, leaving | entering << 22 | 121 << 44 | 121 << 52 | leaving_state << 60


def chunks(locations=LOCATIONS, trailer=LOCATED, addresses=ADDRESSES):
    """One thread is sampled, and then stalls in a wait. Both have the same stack."""
    counts = bytes([1, len(addresses) - 1])
    frames = struct.pack(f"<{len(addresses)}Q", *addresses) + trailer
    sample = struct.pack("<QIIH", 10**6, PID, PID, 0) + counts + bytes(4) + frames
    wait_ns = START_NS + 2000
    summary = (
        f"machine=x86_64 run_id=1 started_ns={START_NS} complete_from_ns={START_NS}"
        f" end_ns={END_NS} sched.rings=1 samples.rings=1 stall.kind=span stall.name=request"
        f" stall.pid={PID} stall.tid={PID} stall.start_ns={wait_ns} stall.duration_ns=900000000 "
    )
    tasks = [
        state(1, "6I", PID, PID, 1, 0, 1, 0, texts=["shop"]),
        state(5, "3QI20s", 1, 0, 0, 0, b"", texts=["[kernel.kallsyms]"]),
        state(5, "3QI20s", FILE_ID, 0, 0, 2, b"\xab\xcd", texts=["/opt/shop"]),
        state(4, "4QII", BASE, 0x4000, 0, FILE_ID, PID, 0),
        state(4, "4QII", JIT, 0x1000, 0, 0, PID, 0),
    ]
    names = [
        state(9, "3Q", 1, KERNEL - 0x10, 0x100, texts=["read", ""]),
        state(9, "3Q", FILE_ID, 0x1000, 0x100, texts=["checkout", ""]),
        state(9, "3Q", FILE_ID, 0x2000, 0x100, texts=["interpret", ""]),
        state(9, "3Q", FILE_ID, 0x3000, 0x100, texts=["main", ""]),
        *locations,
        state(
            14, "Q3I2H", wait_ns, PID, PID, 0, 0, 0, rest=counts + frames, time=wait_ns + 10**8
        ),
    ]
    switches = [
        switch(START_NS, 0, PID, 0),
        switch(wait_ns, PID, 0, 1),
        (END_NS - 2000, 6, PID << 22 | 121 << 44),
        switch(END_NS - 1000, 0, PID, 0),
    ]
    header = lbk.CHUNK.pack(b"LBKC", lbk.SUMMARY, *[0] * 10)
    return [
        lbk.Chunk(lbk.SUMMARY, *[0] * 6, header, summary.replace(" ", "\0").encode()),
        chunk(lbk.STATE, 1, tasks),
        chunk(lbk.EVENTS, SCHED, switches),
        chunk(lbk.EVENTS, SAMPLES, [(START_NS + 1000, 15, (1, sample + bytes(-len(sample) % 4)))]),
        chunk(lbk.SYMBOLS, 1, names),
    ]
