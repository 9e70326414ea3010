"""Exact irqoff and preemptoff, on a kernel that has their tracepoints."""

import json
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from debian_packages import call
from guest import Guest
from guest_kernels import Kernel
from guest_module import build

# No multiple of a timer tick.
STALL_MS = 203


def install(tree: Path, into: Path) -> Kernel:
    release = (tree / "include/config/kernel.release").read_text().strip()
    (into / "boot").mkdir(parents=True)
    shutil.copy(tree / "arch/x86/boot/bzImage", into / "boot" / f"vmlinuz-{release}")
    call("make", "-C", tree, f"INSTALL_MOD_PATH={into}", "modules_install")
    return Kernel(into)


def check(guest: Guest, kind: str) -> bool:
    def ask(command: str) -> Any:
        return json.loads(guest.check(f"lookback {command} --json $(ls {kind}/* | head -1)"))

    # It idles first, which must not count.
    guest.check(
        f"lookback run --dir {kind} --slow {kind}:guilty_{kind}=100ms -- "
        f"sh -c 'sleep 1; echo {STALL_MS} >/sys/module/lookback_stall/parameters/{kind}'"
    )
    (profile,) = ask(f"top --kind {kind}")["profiles"]
    row = next(row for row in profile["rows"] if row["function"] == f"guilty_{kind}")
    (stall,) = [stall for stall in ask("explain")["stalls"] if stall["triggered"]]
    print(f"{kind}: {profile['count']:,} measured; {row['key']} took {row['max_ns'] / 1e6:.2f} ms")
    print(stall["verdict"])
    return bool(
        profile["resolution_ns"] == 0
        and profile["count"] > 1000
        and STALL_MS <= row["max_ns"] / 1e6 < STALL_MS + 5
        and profile["rows"][0]["max_ns"] < 900e6
        and (stall["kind"], stall["cause"]["function"]) == (kind, f"guilty_{kind}")
    )


def main() -> int:
    tree = Path(sys.argv[1])
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        kernel = install(tree, scratch / "kernel")
        with Guest(kernel.release, scratch / "out", kernel=kernel) as guest:
            build(tree, guest.out)
            guest.check("insmod /out/lookback_stall.ko")
            results = [check(guest, kind) for kind in ("irqoff", "preemptoff")]
    print(f"{results.count(True)} passed, {results.count(False)} failed")
    return not all(results)


if __name__ == "__main__":
    sys.exit(main())
