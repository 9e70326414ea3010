"""A web server with a thread for each connection. Its routes are those of the other servers."""

import gc
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

STALL_SECONDS = 0.3
catalogue = threading.Lock()
news = threading.Condition()
kept = []
regressions = []


def compute():
    deadline = time.monotonic() + STALL_SECONDS
    while time.monotonic() < deadline:
        pass


def check_prices():
    deadline = time.thread_time() + 0.003
    while time.thread_time() < deadline:
        sum(range(100))


def back_off():
    time.sleep(0.075)


def fast():
    for regression in regressions:
        regression()
    with catalogue:
        pass


def deploy_work():
    regressions[:] = [check_prices]


def deploy_wait():
    regressions[:] = [back_off]


def add_up_orders():
    return sum(range(40_000_000))


def hoard():
    """Another thread keeps the GIL through one long call, which no request has asked for."""
    timer = threading.Timer(0.05, add_up_orders)
    timer.name = "nightly-report-builder"
    timer.start()


def grow():
    gc.disable()
    kept.extend([[] for _ in range(4_000_000)])


def collect():
    deadline = time.monotonic() + STALL_SECONDS
    while time.monotonic() < deadline:
        gc.collect()


def lock():
    with catalogue:
        time.sleep(STALL_SECONDS)


def leak():
    catalogue.acquire()


def poll():
    with news:
        news.wait(1.5)


def publish():
    with news:
        news.notify_all()


def sleep():
    time.sleep(STALL_SECONDS)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        routes = collect, compute, fast, grow, hoard, leak, lock, poll, publish, sleep
        routes += deploy_wait, deploy_work
        {each.__name__: each for each in routes}[self.path[1:]]()
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.do_GET()


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, client_address):
        """Clients hang up on purpose."""


Server(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever(poll_interval=None)
