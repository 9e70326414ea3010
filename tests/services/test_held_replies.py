"""Which late replies are stalls, and which are late on purpose."""

import os
import queue
import select
import socket
import sys
import threading
import time
from contextlib import contextmanager

import pytest

import exchanges
import servers
from exchanges import request_stalls, service_at
from support import ROOT

pytestmark = pytest.mark.alone


def test_a_held_reply_has_the_cause_idle(lookback, redis):
    daemon = lookback.daemon("--slow", "request=100ms")
    redis.ask("BLPOP jobs 0.3")
    snapshot = daemon.next_snapshot()
    (stall,) = request_stalls(snapshot)
    assert stall["cause"]["kind"] == "idle" and "nothing to do" in stall["verdict"]
    assert service_at(snapshot, redis.port)["held"] == 1


def test_a_long_poll_in_a_thread_teaches_auto_and_a_lock_there_still_fires(lookback, python):
    """The cooldown is that of the shipped configuration, which the long poll must not use up."""
    daemon = lookback.daemon("--slow", "request=auto", "--cooldown", "1m")

    def poll():
        publisher = threading.Timer(0.3, python.ask, ["/publish"])
        publisher.start()
        python.ask("/poll")
        publisher.join()

    for _ in range(10):
        python.ask("/fast")
        time.sleep(0.1)
    poll()
    (stall,) = request_stalls(daemon.next_snapshot())
    assert stall["cause"]["kind"] == "idle"
    poll()
    assert service_at(daemon, python.port)["held"] == 1
    with servers.repeating(servers.steady(python)):
        python.ask("/lock")
    (stall,) = (each for each in daemon.next_snapshot().stalls() if each["triggered"])
    assert stall["cause"]["kind"] == "sleep" and stall["victims"] == 1


def test_a_deadlock_where_long_polls_wait_is_a_stall(lookback, python):
    daemon = lookback.daemon("--slow", "request=auto", "--cooldown", "0")
    with python.connect() as first, python.connect() as second:
        python.ask("/poll")
        daemon.next_snapshot()
        for _ in range(200):
            for client in first, second:
                client.ask("/fast")
                time.sleep(0.002)
        python.ask("/leak")
        for client in first, second:
            client.send("/fast")
        (stall,) = (each for each in daemon.next_snapshot().stalls() if each["triggered"])
    assert stall["open"] and stall["victims"] == 1 and stall["cause"]["kind"] != "idle"


def test_the_long_poll_of_a_go_servers_only_client_is_held(lookback):
    go, daemon = servers.go(lookback), lookback.daemon("--slow", "request=auto")
    with go.connect() as client:
        for request in ["/fast"] * 40 + ["/poll"]:
            client.ask(request)
    assert service_at(daemon, go.port)["held"] == 1
    assert daemon.status()["triggers"]["fired"] == 0


def test_a_thread_that_only_got_a_lock_does_not_work_for_the_request(lookback):
    """An upload's thread lets another run, as the GIL does, and then waits for its client."""

    def serve(listener):
        other, upload = listener.accept()[0], listener.accept()[0]
        lock = threading.Semaphore(0)

        def serve_other():
            while request := other.recv(1):
                other.sendall(request)
                if request == b"1":
                    lock.acquire()

        threading.Thread(target=serve_other, daemon=True).start()
        upload.recv(1)
        lock.release()
        upload.sendall(upload.makefile("rb").read(1))

    daemon, listener = lookback.daemon("--slow", "request=auto"), exchanges.tcp()
    pid, other = exchanges.start("uploads", listener, serve)
    with other, socket.create_connection(listener.getsockname()) as upload:
        for request in b"0", b"0", b"1":
            exchanges.ask(other, request)
            time.sleep(0.02)
        upload.sendall(b"a")
        time.sleep(1.5)
        exchanges.ask(upload, b"b")
        os.waitpid(pid, 0)
    assert daemon.status()["triggers"]["fired"] == 0


def serve_with_pool(listener, worker_answers):
    """A loop reads for one worker. It keeps a `p` back as a long poll, for a timer to queue."""
    jobs, (results, done), poll, clients = queue.SimpleQueue(), os.pipe(), select.epoll(), {}

    def worker():
        while True:
            client, request = jobs.get()
            exchanges.work(request)
            if worker_answers:
                client.sendall(request)
            else:
                os.write(done, bytes([client.fileno()]))

    def timer():
        while True:
            time.sleep(0.4)
            while held:
                jobs.put((held.pop(), b"0"))

    held = []
    for job in worker, timer:
        threading.Thread(target=job, daemon=True).start()
    poll.register(listener, select.EPOLLIN)
    poll.register(results, select.EPOLLIN)
    while True:
        for fd, _ in poll.poll():
            if fd == listener.fileno():
                client = listener.accept()[0]
                clients[client.fileno()] = client
                poll.register(client, select.EPOLLIN)
            elif fd == results:
                clients[os.read(results, 1)[0]].sendall(b"x")
            elif not (request := clients[fd].recv(1)):
                return
            elif request == b"p":
                held.append(clients[fd])
            else:
                jobs.put((clients[fd], request))


@contextmanager
def busy_pool(worker_answers, second_job):
    """Gives two clients, once the second's job has queued behind the first's and both are done."""
    listener = exchanges.tcp()
    pid, first = exchanges.start("pool", listener, lambda own: serve_with_pool(own, worker_answers))
    with first, socket.create_connection(listener.getsockname()) as second:
        for client in [first, second] * 5:
            exchanges.ask(client, b"0")
            time.sleep(0.01)
        first.sendall(b"2")
        time.sleep(0.1)
        exchanges.ask(second, second_job)
        first.recv(1)
        yield first, second
    os.waitpid(pid, 0)


@pytest.mark.parametrize("worker_answers", [True, False])
def test_a_busy_worker_takes_a_job_with_no_wake_up(lookback, worker_answers):
    daemon = lookback.daemon("--slow", "request=1h")
    with busy_pool(worker_answers, b"5") as (_, second):
        for _ in range(2):
            exchanges.ask(second, b"p")
    requests = [each["fields"] for each in daemon.snapshot().events("-e", "latency:request")]
    queued = max(requests, key=lambda each: each["duration_ns"])
    assert queued["duration_ns"] >= 500e6 and not queued["held"] and requests[-1]["held"]


def test_a_workers_wait_within_one_job_is_not_taken_for_its_rest_in_the_next(lookback):
    daemon = lookback.daemon("--slow", "request=1h")
    with busy_pool(True, b"1") as (first, _):
        time.sleep(0.05)
        exchanges.ask(first, b"3")
    last = daemon.snapshot().events("-e", "latency:request")[-1]["fields"]
    assert last["duration_ns"] >= 300e6 and not last["held"]


def test_a_worker_that_has_never_been_seen_at_its_queue_is_at_work_when_it_sleeps(lookback):
    script = "import exchanges; exchanges.outrun_worker()"
    snapshot = lookback.record(
        *("env", "-C", ROOT / "tests/harness", sys.executable, "-B", "-c", script),
        options=["--slow", "request=290ms"],
    )
    (stall,) = request_stalls(snapshot)
    assert stall["cause"]["kind"] == "sleep" and stall["cause"]["tid"] != stall["pid"]


def test_bytes_that_are_spliced_away_are_no_stall(lookback):
    def serve(listener):
        client, (_, into) = listener.accept()[0], os.pipe()
        client.sendall(client.recv(1))
        for _ in range(2):
            os.splice(client.fileno(), into, 1)
        client.sendall(b"x")

    daemon = lookback.daemon("--slow", "request=auto")
    pid, client = exchanges.start("splices", exchanges.tcp(), serve)
    with client:
        exchanges.ask(client, b"0")
        client.sendall(b"a")
        time.sleep(1.5)
        exchanges.ask(client, b"b")
    os.waitpid(pid, 0)
    assert daemon.status()["triggers"]["fired"] == 0
