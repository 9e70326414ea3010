"""Cuts what `record` has made in a guest down to recordings/, since large seeds fuzz slowly."""

import sys
from collections import Counter
from pathlib import Path

import zstandard

import lbk

OUT = Path(__file__).parent / "recordings"
PAGE_BYTES = 4096
APP, APP_CONTROL, APP_DEFINITIONS, FACTS = 4, 128, 129, 132
# Of state records, by type. Those of events and their fields are all kept.
STATE_MOST = {1: 24, 2: 8, 3: 8, 4: 24, 9: 120, 14: 8, 15: 10, 16: 8, 19: 16, 22: 4}


def last_of_each(items, kind_of, most_of):
    seen, kept = Counter(), []
    for item in reversed(list(items)):
        seen[kind_of(item)] += 1
        if seen[kind_of(item)] <= most_of(kind_of(item)):
            kept.append(item)
    return kept[::-1]


def record_type(record):
    _, tag, value = record
    return value[0] if tag == 15 else None


def trim_snapshot(path, name, short_most, sized_most):
    kept = []
    for chunk in last_of_each(
        lbk.chunks(path),
        lambda chunk: (chunk.type, chunk.stream, chunk.writer, chunk.raw[32:40]),
        lambda kind: 1 if kind[0] in (lbk.SUMMARY, lbk.EVENTS) else 8,
    ):
        if chunk.type == lbk.SUMMARY:
            kept.append(chunk)
            continue
        records = last_of_each(
            lbk.records(chunk),
            record_type,
            (lambda kind: short_most if kind is None else sized_most)
            if chunk.type == lbk.EVENTS
            else (lambda kind: STATE_MOST.get(kind, 200)),
        )
        kept += [lbk.pack(chunk, records)] if records else []
    lbk.forge(OUT / name, kept)


def trim_memory(folder):
    """Keeps the newest pages of each ring, and the first of everything else."""
    data = b"".join(path.read_bytes() for path in sorted(folder.iterdir()))
    by_writer = {}
    for at in range(0, len(data), PAGE_BYTES):
        magic, _, stream, _, writer, _, ring, sequence, time, *_ = lbk.PAGE.unpack_from(data, at)
        if magic == b"\x89LBKPAGE" and sequence:
            pages = by_writer.setdefault((stream, ring, writer), {})
            pages[sequence] = max(pages.get(sequence, (0, b"")), (time, data[at : at + PAGE_BYTES]))
    kept = []
    for (stream, _, _), pages in sorted(by_writer.items()):
        order = sorted(pages)
        chosen = order if stream == APP_CONTROL else order[-3:] if 1 < stream < 128 else order[:2]
        kept += [pages[sequence][1] for sequence in chosen]
    (OUT / "memory.zst").write_bytes(zstandard.compress(b"".join(kept), 19))


def main(made):
    trim_snapshot(min(made.glob("stall/lookback-*.lbk")), "stall.lbk", 100, 24)
    trim_snapshot(max(made.glob("events/lookback-*.lbk")), "events.lbk", 12, 3)
    trim_snapshot(min(made.glob("events/segment-*.lbk")), "segment.lbk", 12, 5)
    trim_snapshot(max(made.glob("requests/lookback-*.lbk")), "requests.lbk", 60, 24)
    trim_memory(made / "memory")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
