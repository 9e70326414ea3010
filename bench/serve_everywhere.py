"""Runs in a guest, and has every CPU in turn serve requests of one and the same service.

Each line of input says how many, and is answered when they are done.
"""

import os
import socket
import sys
from pathlib import Path


def start_pair(listener: socket.socket, cpu: int) -> socket.socket:
    """A server and its client on that CPU. Gives the socket that takes the client's orders."""
    ours, theirs = socket.socketpair()
    client = socket.create_connection(listener.getsockname())
    served = listener.accept()[0]
    for is_server in True, False:
        if os.fork():
            continue
        os.sched_setaffinity(0, {cpu})
        while is_server:
            served.send(served.recv(1))
        while True:
            for _ in range(int(theirs.recv(16))):
                client.send(b"x")
                client.recv(1)
            theirs.send(b".")
    return ours


def main() -> None:
    if not Path("/etc/lookback-guest").exists():
        raise SystemExit("this runs only in a guest")
    cpus = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, cpus[:1])
    listener = socket.create_server(("127.0.0.1", 0))
    pairs = [start_pair(listener, cpu) for cpu in cpus]
    for order in sys.stdin.buffer:
        for pair in pairs:
            pair.send(order)
            pair.recv(1)
        print("done", flush=True)


if __name__ == "__main__":
    main()
