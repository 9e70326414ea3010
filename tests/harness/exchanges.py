"""One server and its client for each way in which programs use sockets.

`exchanges.py WAY...` runs them in turn, and prints the client's own times as JSON. A request is a
digit, which says how many tenths of a second the server takes. Each way has 20 quick ones and
then a slow one. Its server's process is called after it.
"""

import ctypes
import json
import os
import select
import socket
import sys
import tempfile
import threading
import time

QUICK = 20
PR_SET_NAME = 15
CLONE_NEWNET = 0x40000000
libc = ctypes.CDLL(None)


def work(request):
    if request != b"0":
        time.sleep(int(request) / 10)


def serve_blocking(listener, reply=socket.socket.sendall):
    client = listener.accept()[0]
    while request := client.recv(1):
        work(request)
        reply(client, request)


def serve_forked(listener):
    """The child is a new process, which reads what arrived before it existed."""
    client = listener.accept()[0]
    if os.fork():
        os.wait()
    while request := client.recv(1):
        work(request)
        client.sendall(request)


def serve_epoll(listener):
    client = listener.accept()[0]
    poll = select.epoll()
    poll.register(client, select.EPOLLIN)
    while poll.poll() and (request := client.recv(1)):
        work(request)
        client.sendall(request)


def serve_handed_over(listener):
    """One thread reads, and another works and answers."""
    client, (jobs, orders) = listener.accept()[0], os.pipe()

    def worker():
        while request := os.read(jobs, 1):
            work(request)
            client.sendall(request)

    threading.Thread(target=worker, daemon=True).start()
    while request := client.recv(1):
        os.write(orders, request)


def serve_sendfile(listener):
    with tempfile.TemporaryFile() as file:
        os.write(file.fileno(), b"x")
        serve_blocking(
            listener, lambda client, _: os.sendfile(client.fileno(), file.fileno(), 0, 1)
        )


def serve_splice(listener):
    client, (out, into) = listener.accept()[0], os.pipe()
    while os.splice(client.fileno(), into, 1):
        request = os.read(out, 1)
        work(request)
        os.write(into, request)
        os.splice(out, client.fileno(), 1)


def tcp(host="127.0.0.1", family=socket.AF_INET, backlog=8):
    return socket.create_server((host, 0), family=family, backlog=backlog)


def deferring():
    listener = tcp()
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_DEFER_ACCEPT, 5)
    return listener


def unix(path):
    return socket.create_server(path, family=socket.AF_UNIX)


def in_own_network():
    assert libc.unshare(CLONE_NEWNET) == 0
    assert os.system("busybox ip link set lo up") == 0
    return tcp()


WAYS = {
    "blocking": (tcp, serve_blocking),
    "ipv6": (lambda: tcp("::1", socket.AF_INET6), serve_blocking),
    "unix": (lambda: unix(f"{os.getcwd()}/server.sock"), serve_blocking),
    "abstract": (lambda: unix(f"\0lookback-test.{os.getpid()}"), serve_epoll),
    "forked": (tcp, serve_forked),
    "epoll": (tcp, serve_epoll),
    "handed-over": (tcp, serve_handed_over),
    "sendfile": (tcp, serve_sendfile),
    "unix-sendfile": (lambda: unix(f"{os.getcwd()}/files.sock"), serve_sendfile),
    "splice": (tcp, serve_splice),
    "no-backlog": (lambda: tcp(backlog=0), serve_blocking),
    "deferred": (deferring, serve_blocking),
    # It comes last, since there is no way back.
    "namespace": (in_own_network, serve_blocking),
}


def start(name, listener, serve):
    """Returns the server's pid, and a connection to it."""
    if not (pid := os.fork()):
        libc.prctl(PR_SET_NAME, name.encode())
        serve(listener)
        os._exit(0)
    client = socket.socket(listener.family)
    client.connect(listener.getsockname())
    return pid, client


def ask(client, request):
    """Returns when it began and ended."""
    start_ns = time.monotonic_ns()
    client.sendall(request)
    assert client.recv(1)
    return start_ns, time.monotonic_ns()


def overtake():
    """On a preemptible kernel, this client goes on before the server's send has returned."""

    def serve_and_linger(listener):
        client = listener.accept()[0]
        for _ in range(QUICK):
            client.sendall(client.recv(1))
        time.sleep(0.2)

    os.sched_setaffinity(0, {0})
    os.sched_setscheduler(0, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(1))
    for serve in serve_and_linger, serve_splice:
        pid, client = start(serve.__name__, tcp(), serve)
        with client:
            for _ in range(QUICK):
                ask(client, b"0")
        os.waitpid(pid, 0)


def outrun_worker():
    """The client and the reader always come first, so the worker finds each job waiting."""

    def serve(listener):
        os.sched_setscheduler(0, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(1))
        serve_handed_over(listener)

    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    os.sched_setscheduler(0, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(1))
    pid, client = start("outrun", tcp(), serve)
    with client:
        for request in [b"0"] * QUICK + [b"3"]:
            ask(client, request)
    os.waitpid(pid, 0)


def run(name):
    listener = WAYS[name][0]()
    pid, client = start(name, listener, WAYS[name][1])
    times = [ask(client, request) for request in [b"0"] * QUICK + [b"3"]]
    address, peer = listener.getsockname(), client.getsockname()
    client.close()
    os.waitpid(pid, 0)
    if listener.family == socket.AF_UNIX:
        path = address if isinstance(address, str) else "@" + address[1:].decode()
        # A Unix socket's request ends when the send returns, and the client may be quicker.
        times[-1] = times[-1][0], time.monotonic_ns()
        return dict(port=None, socket=path, peer=f"pid {os.getpid()}", times=times)
    host = f"[{peer[0]}]" if ":" in peer[0] else peer[0]
    return dict(port=address[1], socket=None, peer=f"{host}:{peer[1]}", times=times)


def service_at(source, port):
    profile = source.top("request") if hasattr(source, "top") else source.profile("request")
    return next((each for each in profile["services"] if each["port"] == port), None)


def request_stalls(snapshot):
    return [stall for stall in snapshot.stalls() if stall["kind"] == "request"]


def check(name, told, snapshot):
    """Holds a snapshot to what a way's client has told."""
    (service,) = (s for s in snapshot.profile("request")["services"] if s["process"] == name)
    assert (service["port"], service["socket"]) == (told["port"], told["socket"])
    # On 7.x, the kernel skips a program on a CPU where a run of it has been preempted.
    skipped = snapshot.info["skipped_runs"]["programs"]
    doubtful = sum(each["runs"] for each in skipped if each["name"].startswith("lb_request_"))
    # A server that splices is known only from its first send, which its client may overtake.
    doubtful += name == "splice"
    assert QUICK + 1 - doubtful <= service["count"] <= QUICK + 1, service
    # In a starved guest, a quick request may sit in Python's own queues, and so count as held.
    assert service["held"] <= sum(end - start >= 10e6 for start, end in told["times"][:-1]), service
    start_ns, end_ns = told["times"][-1]
    assert service["total_ns"] <= end_ns - told["times"][0][0]
    (stall,) = (s for s in snapshot.stalls() if s["name"] == name and s["start_ns"] >= start_ns)
    assert stall["kind"] == "request" and stall["duration_ns"] >= 300e6
    assert stall["start_ns"] + stall["duration_ns"] <= end_ns
    assert [stall[key] for key in ("port", "socket", "peer")] == [
        told[key] for key in ("port", "socket", "peer")
    ]
    assert stall["cause"]["kind"] == "sleep" and stall["cause"]["pid"] == stall["pid"], stall


if __name__ == "__main__":
    print(json.dumps({name: run(name) for name in sys.argv[1:]}))
