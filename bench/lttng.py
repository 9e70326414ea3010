"""An application's event beside LTTng-UST's. Machines have gone down while LTTng ran."""

import os
import shutil
import subprocess
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Iterator

from figures import Figure, ratio
from library import against, build_emit, emit, time_recorded

GUEST_MARK = Path("/etc/lookback-guest")


def refuse_outside_a_guest() -> None:
    if not GUEST_MARK.exists():
        raise SystemExit(
            "the measure lttng runs only in a guest, since it may take the machine down; "
            "see docs/performance.md"
        )


@contextmanager
def session(work: Path) -> Iterator[None]:
    """A snapshot session that records the thread id, as we do. Its files are private."""
    for folder in "/run", "/dev/shm":
        subprocess.run(["mount", "-t", "tmpfs", "tmpfs", folder], check=True)
    os.environ["LTTNG_HOME"] = str(work)

    def control(*arguments: str) -> int:
        return subprocess.run(
            ["lttng", "--no-sessiond", *arguments], capture_output=True
        ).returncode

    with subprocess.Popen(["lttng-sessiond", "--no-kernel", "--quiet"]) as daemon:
        try:
            while control("list") and daemon.poll() is None:
                time.sleep(0.1)
            for step in (
                "create bench --snapshot",
                "enable-event --userspace bench:event",
                "add-context --userspace --type vtid",
                "start",
            ):
                if control(*step.split()):
                    raise RuntimeError(f"lttng {step} failed")
            yield
        finally:
            daemon.terminate()


def lttng(work: Path) -> Iterator[Figure]:
    """an application's event, beside LTTng-UST; only when named, and only in a guest"""
    refuse_outside_a_guest()
    if not shutil.which("lttng-sessiond"):
        raise SystemExit("the measure lttng needs the packages lttng-tools and liblttng-ust-dev")
    build_emit(work, "-DWITH_LTTNG", "-llttng-ust")
    with session(work):
        runs = time_recorded(
            work, {name: partial(emit, work, name) for name in ("lookback", "lttng")}
        )
    ours, theirs = ([run[0][1] for run in runs[name]] for name in ("lookback", "lttng"))
    yield Figure(
        "Speed of an event, to LTTng-UST's",
        *ratio(theirs, ours),
        against(ours, theirs),
        at_least=8,
    )
