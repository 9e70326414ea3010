"""Saving a snapshot takes no CPU from others, unless it would otherwise starve."""

import os
import re
import signal
from contextlib import contextmanager

from stalls import stalled_symbols
from support import needs, parent

HAS_TIME_SLICES = tuple(map(int, os.uname().release.split(".")[:2])) >= (6, 12)


@contextmanager
def halted_save(lookback, daemon):
    """Gives its worker, and that one's worker for names."""
    with stalled_symbols(lookback, daemon) as next_reader:
        daemon.process.send_signal(signal.SIGUSR2)
        names = next_reader()
        yield parent(names), names
    assert daemon.next_snapshot().switches()


def test_a_save_yields_the_cpu_but_not_the_disk(lookback):
    needs("strace")
    lookback.env["ASAN_OPTIONS"] += ":detect_leaks=0"
    tracing = "strace", "-f", "-o", "calls", "-e", "trace=prctl,sched_setscheduler,ioprio_set"
    lookback("run", "--", "alpha", 100, under=tracing)
    calls = (lookback.work / "calls").read_text()
    save, names = (
        re.findall(rf'(\d+) +prctl\(PR_SET_NAME, "lookback-{name}"', calls)[-1]
        for name in ("save", "names")
    )
    if not HAS_TIME_SLICES:
        assert "SCHED_IDLE" not in calls
        return
    assert f"sched_setscheduler({save}, SCHED_IDLE" in calls
    assert re.search(rf"{save} +ioprio_set\(.*IOPRIO_CLASS_BE, 4", calls)
    # On a busy machine the save may have stopped yielding before it needed names.
    assert re.search(rf"sched_setscheduler\(({names}, SCHED_IDLE|{save}, SCHED_OTHER)", calls)


def test_a_save_on_a_busy_cpu_stops_yielding(lookback):
    daemon = lookback.daemon(under=["taskset", "-c", "0"])
    lookback.start("taskset", "-c", "0", "alpha", 60_000)
    with halted_save(lookback, daemon) as (save, _):
        assert os.sched_getscheduler(save) == os.SCHED_OTHER


def test_a_save_that_could_not_come_back_never_yields(lookback):
    daemon = lookback.daemon(under=["setpriv", "--bounding-set=-sys_nice"])
    with halted_save(lookback, daemon) as workers:
        assert {os.sched_getscheduler(pid) for pid in workers} == {os.SCHED_OTHER}
