"""One thread waits and one computes, each in nested calls. It prints what Python says of both."""

import json
import sys
import threading
import time

gate = threading.Lock()
spun = threading.Event()


def wait_at_gate(_):
    gate.acquire()


def größe():
    # Native code makes this call, and a generator the next.
    yield from map(wait_at_gate, [0])


class Shop:
    def __init__(self, depth):
        self.descend(depth)

    def descend(self, depth):
        return self.descend(depth - 1) if depth else list(größe())


def spin(count):
    for count in range(count):
        pass


def compute(_):
    spun.set()
    spin(1 << 60)


def traceback_of(thread):
    frame, frames = sys._current_frames()[thread.ident], []
    while frame:
        code = frame.f_code
        name = getattr(code, "co_qualname", code.co_name)
        frames.append([name, code.co_filename, frame.f_lineno])
        frame = frame.f_back
    return dict(tid=thread.native_id, name=thread.name, frames=frames)


gate.acquire()
waiter = threading.Thread(target=Shop, args=[20], name="wärter at the shop's gate", daemon=True)
worker = threading.Thread(target=lambda: sorted([0], key=compute), name="worker", daemon=True)
waiter.start()
worker.start()
spun.wait()
while traceback_of(waiter)["frames"][0][0] != "wait_at_gate":
    time.sleep(0.01)
time.sleep(0.05)
print(json.dumps(dict(waiter=traceback_of(waiter), worker=traceback_of(worker))), flush=True)
sys.stdin.read()
