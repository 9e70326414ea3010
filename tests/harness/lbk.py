"""A second reader of snapshots, written from docs/format.md alone, and a forger of bad ones."""

import struct
import zlib
from collections import namedtuple

import zstandard

MAGIC = b"\x89LBK\r\n\x1a\n"
SUMMARY, STATE, EVENTS, SYMBOLS, INDEX = range(1, 6)
CHUNK = struct.Struct("<4sHHQIIQQIIII")
PAGE = struct.Struct("<8sHBBI16sQQQ16sQQII")
STATES = "R S D T t X Z P I R+ D".split()
CONTEXTS = {3: None, 4: "task", 5: "softirq", 6: "hardirq", 7: "task", 9: "hardirq", 10: "softirq"}

Chunk = namedtuple("Chunk", "type stream offset first_ns last_ns events writer header raw")


def chunks(path):
    data = path.read_bytes()
    assert struct.unpack_from("<8sII", data) in [(MAGIC, n, zlib.crc32(data[:12])) for n in (1, 2)]
    found, offset = [], 16
    while offset < len(data) - 16:
        (
            magic,
            kind,
            stream,
            own_offset,
            packed_bytes,
            raw_bytes,
            first_ns,
            last_ns,
            events,
            writer,
            packed_crc,
            crc,
        ) = CHUNK.unpack_from(data, offset)
        header = data[offset : offset + CHUNK.size]
        packed = data[offset + CHUNK.size : offset + CHUNK.size + packed_bytes]
        assert (magic, own_offset) == (b"LBKC", offset)
        assert (crc, packed_crc) == (zlib.crc32(header[:-4]), zlib.crc32(packed))
        raw = zstandard.decompress(packed)
        assert len(raw) == raw_bytes
        found.append(Chunk(kind, stream, offset, first_ns, last_ns, events, writer, header, raw))
        offset += CHUNK.size + packed_bytes
    assert struct.unpack_from("<Q8s", data, offset) == (found[-1].offset, b"LBKINDEX")
    assert found[-1].raw == b"".join(chunk.header for chunk in found[:-1])
    return found[:-1]


def forge(path, contents, version=1, compress=zstandard.compress):
    """Writes chunks under correct checksums, whatever they hold."""
    data, headers = MAGIC + struct.pack("<I", version), b""
    data += struct.pack("<I", zlib.crc32(data))
    for chunk in [*contents, None]:
        chunk = chunk or Chunk(INDEX, 0, 0, 0, 0, 0, 0, b"", headers)
        packed, offset = compress(chunk.raw), len(data)
        header = CHUNK.pack(
            b"LBKC",
            chunk.type,
            chunk.stream,
            offset,
            len(packed),
            len(chunk.raw),
            chunk.first_ns,
            chunk.last_ns,
            chunk.events,
            chunk.writer,
            zlib.crc32(packed),
            0,
        )[:-4]
        header += struct.pack("<I", zlib.crc32(header))
        headers += header
        data += header + packed
    path.write_bytes(data + struct.pack("<Q8s", offset, b"LBKINDEX"))


def records(chunk):
    """Yields each record's time and tag, and then its value, or its type and body."""
    for start in range(0, len(chunk.raw), 4096):
        magic, version, *_, time, _, _, _, committed, _ = PAGE.unpack_from(chunk.raw, start)
        assert magic == b"\x89LBKPAGE" and version in (1, 2)
        data, at = chunk.raw[start + PAGE.size : start + PAGE.size + committed], 0
        running = 0
        while at < committed:
            (head,) = struct.unpack_from("<I", data, at)
            tag = head & 15
            time += head >> (14 if tag == 11 else 4)
            if tag == 15:
                kind, size = struct.unpack_from("<HH", data, at + 4)
                yield time, tag, (kind, data[at + 8 : at + size])
                at += size
                continue
            if tag == 11:
                earlier, value = struct.unpack_from("<IQ", data, 4 * (head >> 4 & 1023))
                tag, value, at = earlier & 15, value >> 22 << 22 | running, at + 4
            else:
                value, at = struct.unpack_from("<Q", data, at + 4)[0], at + 12
            if tag == 1:
                time = value
            else:
                running = (value >> 22 if tag == 2 else value) & 0x3FFFFF
                yield time, tag, value


def pack(chunk, kept):
    """A chunk with these records, each after a record of its time."""
    pages, header = [b""], list(PAGE.unpack_from(chunk.raw))
    for time, tag, value in kept:
        record = struct.pack("<IQI", 1, time, tag)
        if tag == 15:
            record += struct.pack("<HH", value[0], len(value[1]) + 8) + value[1]
        else:
            record += struct.pack("<Q", value)
        if len(pages[-1]) + len(record) > 4000:
            pages.append(b"")
        pages[-1] += record
    raw = b"".join(
        (PAGE.pack(*header[:-2], len(page), header[-1]) + page).ljust(4096, b"\0") for page in pages
    )
    return chunk._replace(raw=raw, events=len(kept), first_ns=kept[0][0], last_ns=kept[-1][0])


def excerpt(contents, first_ns, last_ns):
    """The recording as it would be if its history had held only these times, and no trigger."""
    kept = []
    for chunk in (chunk for chunk in contents if chunk.type != SUMMARY):
        if chunk.type == EVENTS:
            inside = [record for record in records(chunk) if first_ns <= record[0] <= last_ns]
            kept += [pack(chunk, inside)] if inside else []
        else:
            kept.append(chunk)
    pairs = [
        pair
        for pair in contents[0].raw.split(b"\0")
        if pair and not pair.startswith(b"stall.") and b".events=" not in pair
    ]
    pairs += [b"complete_from_ns=%d" % first_ns, b"end_ns=%d" % last_ns, b""]
    return [contents[0]._replace(raw=b"\0".join(pairs)), *kept]


def text(data):
    return data.split(b"\0")[0].decode(errors="replace")


class State:
    """For recordings without gaps."""

    def __init__(self, contents):
        self.threads, self.spaces, self.symbols = {}, {}, {}
        entries = [
            (struct.unpack_from("<Q", body)[0], kind, body[8:])
            for chunk in contents
            if chunk.type in (STATE, SYMBOLS)
            for _, _, (kind, body) in records(chunk)
        ]
        for time, kind, body in sorted(entries, key=lambda entry: entry[0]):
            if kind == 1:
                pid, tid, _, parent_tid, flags = struct.unpack_from("<5I", body)
                name = self.thread(parent_tid, time)[1] if flags & 2 else text(body[24:])
                self.threads.setdefault(tid, []).append((time, (pid, name)))
            elif kind == 3:
                pid, source = struct.unpack("<II", body)
                inherited = list(self.latest(self.spaces, source, time, []))
                self.spaces.setdefault(pid, []).append((time, inherited))
            elif kind == 4:
                *mapping, pid, _ = struct.unpack("<4QII", body)
                self.spaces.setdefault(pid, [(time, [])])[-1][1].append((time, *mapping))
            elif kind == 9:
                file, start, size = struct.unpack_from("<3Q", body)
                self.symbols.setdefault(file, []).append((start, size, text(body[24:])))

    @staticmethod
    def latest(table, key, time, otherwise):
        return next(
            (value for since, value in reversed(table.get(key, [])) if since <= time), otherwise
        )

    def thread(self, tid, time):
        return self.latest(self.threads, tid, time, (None, None))

    def function(self, pid, address, time):
        file = 1 if pid is None else None
        for since, start, size, offset, mapped in reversed(self.latest(self.spaces, pid, time, [])):
            if since <= time and start <= address < start + size:
                file, address = mapped, address - start + offset
                break
        holders = [
            symbol
            for symbol in self.symbols.get(file, [])
            if symbol[0] <= address < symbol[0] + symbol[1]
        ]
        return max(holders)[2] if holders else None


def stack(state, time, body):
    _, pid, _, _, kernel, user, _ = struct.unpack_from("<QIIHBBI", body)
    functions = []
    for index, address in enumerate(struct.unpack_from(f"<{kernel + user}Q", body, 24)):
        is_return = index not in (0, kernel)
        if is_return and not address:
            break
        functions.append(state.function(None if index < kernel else pid, address - is_return, time))
    return functions


def events(path):
    """For switches, wake-ups and samples: the time, CPU, tid, name, and fields or stack."""
    contents = chunks(path)
    state, found = State(contents), []
    for chunk in (chunk for chunk in contents if chunk.type == EVENTS and chunk.stream in (2, 3)):
        for time, tag, value in records(chunk):
            if tag == 8:
                continue
            if tag == 15:
                tid, rest = struct.unpack_from("<I", value[1], 12)[0], stack(state, time, value[1])
            else:
                tid, other = value & 0x3FFFFF, value >> 22 & 0x3FFFFF
                rest = [other, (value >> 44 & 255) - 1]
                if tag == 2:
                    rest += [(value >> 52 & 255) - 1, STATES[value >> 60]]
                else:
                    rest += [value >> 52, CONTEXTS[tag]]
            name = state.thread(tid, time)[1] if tid else f"swapper/{chunk.writer}"
            found.append((time, chunk.writer, tid, name, rest))
    return sorted(found, key=lambda event: event[0])
