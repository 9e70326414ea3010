"""Makes a file system hang, for one file or folder of a test's own."""

import ctypes
import os
import select
import shutil
import signal
import struct
from contextlib import contextmanager

from support import PATIENCE, cannot_run, children, parent, wait_for

FAN_CLOEXEC, FAN_CLASS_CONTENT, FAN_MARK_ADD = 0x1, 0x4, 0x1
FAN_OPEN_PERM, FAN_ONDIR = 0x10000, 0x40000000
AT_FDCWD = -100


@contextmanager
def stalled_opens(path):
    """Whoever opens the path waits until the end. Gives a function for the next one's pid."""
    libc = ctypes.CDLL(None, use_errno=True)
    fd = libc.fanotify_init(FAN_CLOEXEC | FAN_CLASS_CONTENT, os.O_RDONLY | os.O_CLOEXEC)
    if (
        fd < 0
        or libc.fanotify_mark(
            fd,
            FAN_MARK_ADD,
            ctypes.c_uint64(FAN_OPEN_PERM | FAN_ONDIR),
            AT_FDCWD,
            os.fsencode(path),
        )
        < 0
    ):
        cannot_run(f"no fanotify permission events: {os.strerror(ctypes.get_errno())}")

    def next_opener():
        assert select.select([fd], [], [], PATIENCE)[0], f"nobody opened {path}"
        opened, pid = struct.unpack_from("=16xii", os.read(fd, 24))
        os.close(opened)
        return pid

    try:
        yield next_opener
    finally:
        os.close(fd)


@contextmanager
def stalled_symbols(lookback, daemon):
    """Runs ./program, whose symbols then hang. Gives a function for their next reader's pid."""
    program = shutil.copy(lookback.build.tests / "alpha", lookback.work / "program")
    lookback.execute("./program", 100)
    # The recorder opens it too, for its build-id, at some time before the next snapshot.
    daemon.process.send_signal(signal.SIGUSR2)
    daemon.next_snapshot()
    wait_for(lambda: not daemon.status()["snapshots"]["pending"])

    def next_reader():
        pid = next_opener()
        assert children(parent(pid), "lookback-names") == [pid]
        assert parent(pid) in children(daemon.pid, "lookback-save")
        return pid

    with stalled_opens(program) as next_opener:
        yield next_reader
