"""Which cache lines the BPF programs write on more than one CPU, from every store in a guest."""

import re
import struct
import subprocess
from bisect import bisect
from collections import Counter, defaultdict
from pathlib import Path
from typing import Iterator

from figures import Figure
from guest import Guest

STORE = struct.Struct("3Q")
LINE_BYTES = 64
REQUESTS = 200
# A line is on a hot path if CPUs other than its main writer store to it this often.
HOT_STORES = REQUESTS // 4
START_SERVERS = """
mkfifo /tmp/orders /tmp/answers
python3 -B /src/bench/serve_everywhere.py 0<>/tmp/orders 1<>/tmp/answers &
"""
SERVE = f"echo {REQUESTS} >/tmp/orders; read -r </tmp/answers"


def logging_stores(log: Path) -> list[str]:
    """QEMU's options for that."""
    banner = subprocess.check_output(["qemu-system-x86_64", "--version"], text=True)
    version = 1 if int(re.findall(r"\d+", banner)[0]) < 9 else 2
    source, plugin = Path(__file__).with_name("log_stores.c"), log.with_suffix(".so")
    options = ["-O2", "-Wall", "-Werror", "-shared", "-fPIC", f"-DPLUGIN_VERSION={version}"]
    subprocess.run(["gcc", *options, source, "-o", plugin], check=True)
    return ["-plugin", f"{plugin},log={log}"]


def stores_while_serving(guest: Guest, log: Path) -> Iterator[tuple[str, int, int]]:
    """The BPF function, the cache line and the CPU of each."""
    guest.check(START_SERVERS + SERVE)
    start = log.stat().st_size // STORE.size * STORE.size
    guest.check(SERVE)
    end = log.stat().st_size // STORE.size * STORE.size
    symbols = sorted(
        (int(address, 16), name)
        for address, _, name, _ in map(
            str.split, guest.check(r"grep '\]$' /proc/kallsyms").splitlines()
        )
    )
    addresses = [address for address, _ in symbols]
    with log.open("rb") as file:
        file.seek(start)
        for code, address, cpu in STORE.iter_unpack(file.read(end - start)):
            name = symbols[bisect(addresses, code) - 1][1]
            if name.startswith("bpf_prog_"):
                yield name.split("_", 3)[-1], address // LINE_BYTES, cpu


def lines_of_threads(guest: Guest, functions: dict[int, set[str]]) -> list[range]:
    """Their slots, and their kernel stacks, which hold the programs' variables."""
    text = guest.check("echo 1 >/proc/sys/kernel/kptr_restrict; cat /proc/vmallocinfo")

    def allocated_by(callers: str) -> list[range]:
        return [
            range(int(start, 16) // LINE_BYTES, int(end, 16) // LINE_BYTES)
            for start, end in re.findall(rf"(\w+)-(\w+) +\d+ (?:{callers})", text)
        ]

    # Nothing gives the slots' address, but they are the only array that this function writes.
    written = [line for line, names in functions.items() if "wait_note_place" in names]
    (slots,) = (each for each in allocated_by("array_map") if any(n in each for n in written))
    return [slots, *allocated_by("copy_process|dup_task_struct")]


def shared_lines(guest: Guest, log: Path, cpus: int) -> Iterator[Figure]:
    """The guest's daemon must be running."""
    writers: dict[int, Counter[int]] = defaultdict(Counter)
    functions: dict[int, set[str]] = defaultdict(set)
    for (function, line, cpu), count in Counter(stores_while_serving(guest, log)).items():
        writers[line][cpu] += count
        functions[line].add(function)
    total = sum(each.total() for each in writers.values())
    if total < cpus * REQUESTS:
        raise RuntimeError(f"QEMU has logged only {total} stores of BPF programs")
    foreign = {line: each.total() - max(each.values()) for line, each in writers.items()}
    hot = [line for line, count in foreign.items() if count >= HOT_STORES]
    of_threads = lines_of_threads(guest, functions)
    yield Figure(
        "Cache lines that several CPUs write on a hot path",
        len(hot),
        None,
        f"of {len(writers):,}",
        at_most=0,
    )
    others = [line for line in hot if not any(line in each for each in of_threads)]
    yield Figure(
        "  those that are not one thread's own",
        len(others),
        None,
        " ".join(sorted({function for line in others for function in functions[line]})),
        at_most=0,
    )
    yield Figure(
        "  % of stores to another CPU's line",
        100 * sum(foreign.values()) / total,
        None,
        f"of {total:,}, in {cpus * REQUESTS:,} requests",
    )
