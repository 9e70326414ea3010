"""A second reader and writer of the journal, from docs/format.md alone."""

import struct

import zstandard

HEADER = struct.pack("<II8sI", 0x184D2A50, 12, b"LBJOURNL", 1)
START_NS = 1_767_225_600 * 10**9


def row(number, cause=1, **fields):
    """One stall of 300 ms."""
    made = dict(id=f"{number:016x}", fingerprint=f"{cause:016x}", hostname="alder", kind="request")
    made |= dict(wall_ns=START_NS + number * 10**9, duration_ns=300_000_000, cause="sleep")
    return made | dict(service="shop:80", process="shop", verdict=f"Cause {cause}.") | fields


def encode(rows):
    text = "".join("".join(f"{k}={v}\0" for k, v in each.items()) + "\0" for each in rows)
    return text.encode(errors="surrogateescape")


def batch(rows):
    return zstandard.ZstdCompressor(write_checksum=True).compress(encode(rows))


def write(path, *batches):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(HEADER + b"".join(map(batch, batches)))
    return path


def read(path):
    """Each row, without its chain."""
    data, text = path.read_bytes(), b""
    assert data.startswith(HEADER)
    data = data.removeprefix(HEADER)
    while data:
        frame = zstandard.ZstdDecompressor().decompressobj()
        text, data = text + frame.decompress(data), frame.unused_data
    return [
        dict(pair.split("=", 1) for pair in each.partition("\0link=\0")[0].split("\0"))
        for each in text.decode().split("\0\0")[:-1]
    ]
