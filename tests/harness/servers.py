"""Starts real servers on loopback, and speaks just enough of their protocols."""

import re
import shutil
import socket
import ssl
import struct
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress

from guest_kernels import prepare_servers
from support import AS_NOBODY, PATIENCE, ROOT, needs, wait_for

PROGRAMS = ROOT / "tests/services/programs"
LARGE_FILE_BYTES = 32 << 20


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Client:
    """`ask` sends one request, and returns its whole reply."""

    def __init__(self, port):
        self.socket = self.wrap(socket.create_connection(("127.0.0.1", port), PATIENCE))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.replies = self.socket.makefile("rb")

    def wrap(self, plain):
        return plain

    def ask(self, request):
        self.send(request)
        return self.receive()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.replies.close()
        self.socket.close()


class Http(Client):
    usual = "/fast"

    def send(self, path):
        self.socket.sendall(f"GET {path} HTTP/1.1\r\nHost: test\r\n\r\n".encode())

    def receive(self):
        head = b"".join(iter(self.replies.readline, b"\r\n"))
        assert head.startswith(b"HTTP/1.1 200"), head
        return self.replies.read(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))


class Https(Http):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE

    def wrap(self, plain):
        return self.context.wrap_socket(plain)


class Redis(Client):
    usual = "GET key"

    def send(self, command):
        self.socket.sendall(f"{command}\r\n".encode())

    def receive(self):
        line = self.replies.readline()
        assert line and not line.startswith(b"-"), line
        if line[:1] == b"*":
            return [self.receive() for _ in range(int(line[1:]))]
        return self.replies.read(int(line[1:]) + 2) if re.match(rb"\$\d", line) else line


class Memcached(Redis):
    usual = "get key"

    def receive(self):
        return self.replies.readline()


class Postgres(Client):
    usual = "select n from stock where id = 1"

    def __init__(self, port):
        super().__init__(port)
        start = struct.pack("!I", 3 << 16) + b"user\0test\0database\0postgres\0\0"
        self.socket.sendall(struct.pack("!I", len(start) + 4) + start)
        self.receive()

    def send(self, query):
        self.socket.sendall(b"Q" + struct.pack("!I", len(query) + 5) + query.encode() + b"\0")

    def receive(self):
        while (head := struct.unpack("!cI", self.replies.read(5)))[0] != b"Z":
            body = self.replies.read(head[1] - 4)
            if head[0] == b"E":
                raise ConnectionError(body)
        return self.replies.read(head[1] - 4)


class Server:
    def __init__(self, name, process, port, client):
        self.name, self.process, self.port, self.client = name, process, port, client
        wait_for(self.is_listening, f"{name} to listen")

    def is_listening(self):
        assert self.process.poll() is None, f"{self.name} has ended"
        with suppress(ConnectionError), self.connect():
            return True

    def connect(self):
        return self.client(self.port)

    def ask(self, request):
        with self.connect() as client:
            return client.ask(request)


def start_quietly(driver, *command):
    return driver.start(*command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def start_own(driver, name, *command):
    port = free_port()
    return Server(name, start_quietly(driver, *command, port), port, Http)


def python(driver, program=sys.executable):
    return start_own(driver, "python3", program, PROGRAMS / "server.py")


def node(driver, program="node"):
    needs(program)
    return start_own(driver, "node", program, PROGRAMS / "server.js")


def go(driver, program="go", *options):
    needs(program)
    settings = [f"GOCACHE={ROOT}/build/go-cache", "CGO_ENABLED=0"]
    driver.execute(
        "env", *settings, program, "build", *options, "-o", "goserver", PROGRAMS / "server.go"
    )
    return start_own(driver, "goserver", "./goserver")


def java(driver, program="java", *options):
    needs("javac", program)
    driver.execute("javac", "-d", "classes", PROGRAMS / "Server.java")
    server = start_own(driver, "java", program, *options, "-cp", "classes", "Server")
    server.ask("/fast")
    return server


def redis_command(port):
    options = ["--bind", "127.0.0.1", "--save", "", "--enable-debug-command", "yes"]
    return ["redis-server", "--port", port, *options]


def redis(driver):
    port = free_port()
    return Server("redis-server", start_quietly(driver, *redis_command(port)), port, Redis)


def memcached(driver):
    port, program = free_port(), prepare_servers() / "usr/bin/memcached"
    process = start_quietly(driver, program, "-u", "nobody", "-l", "127.0.0.1", "-p", port)
    return Server("memcached", process, port, Memcached)


def postgres(driver):
    """It refuses to run as root, and another user may not be able to reach the build."""
    home, port = driver.work / "postgres", free_port()
    for part in "lib", "share":
        folder = f"usr/{part}/postgresql"
        ignored = shutil.ignore_patterns("bitcode", "man")
        shutil.copytree(prepare_servers() / folder, home / folder, symlinks=True, ignore=ignored)
    shutil.chown(home, 65534, 65534)
    (programs,) = home.glob("usr/lib/postgresql/*/bin")
    data = ["-D", home / "data"]
    driver.execute(*AS_NOBODY, programs / "initdb", *data, "-N", "-U", "test", "--no-locale")
    options = ["-p", port, "-h", "127.0.0.1", "-k", home, "-F", "-c", "jit=off"]
    process = start_quietly(driver, *AS_NOBODY, programs / "postgres", *data, *options)
    server = Server("postgres", process, port, Postgres)
    server.ask("create table stock as select 1 id, 1 n")
    return server


def nginx(driver):
    """The result has `tls`, `http2_port` and `upstream` too."""
    folder, upstream = driver.work / "nginx", python(driver)
    (folder / "files").mkdir(parents=True)
    with open(folder / "files/large", "wb") as file:
        file.truncate(LARGE_FILE_BYTES)
    driver.shell(
        "cd nginx; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
        " -subj /CN=test -keyout key.pem -out certificate.pem"
    )
    words = {f"{name}_PORT": free_port() for name in ("PLAIN", "TLS", "HTTP2")}
    words |= {"UPSTREAM_PORT": upstream.port, "FOLDER": folder}
    text = (PROGRAMS / "nginx.conf").read_text()
    (folder / "nginx.conf").write_text(re.sub("|".join(words), lambda m: str(words[m[0]]), text))
    program = prepare_servers() / "usr/sbin/nginx"
    process = start_quietly(driver, program, "-e", "stderr", "-c", folder / "nginx.conf")
    server = Server("nginx", process, words["PLAIN_PORT"], Http)
    server.tls = Server("nginx", process, words["TLS_PORT"], Https)
    server.http2_port, server.upstream = words["HTTP2_PORT"], upstream
    return server


def nginx_tls(driver):
    plain = nginx(driver)
    plain.tls.upstream = plain.upstream
    return plain.tls


@contextmanager
def repeating(*actions):
    """Runs each action in a thread of its own. An action takes an event that tells it to end."""
    stopped, failures = threading.Event(), []

    def guarded(action):
        try:
            action(stopped)
        except Exception as failure:
            failures.append(failure)

    threads = [threading.Thread(target=guarded, args=[action]) for action in actions]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stopped.set()
        for thread in threads:
            thread.join()
    assert not failures, failures


def steady(server, pause_seconds=0.01):
    """An action for `repeating`: one client's usual requests."""

    def action(stopped):
        with server.connect() as client:
            while not stopped.wait(pause_seconds):
                client.ask(client.usual)

    return action


@contextmanager
def timed():
    """Gives a list, which afterwards holds when the block began and ended."""
    times = [time.monotonic_ns()]
    yield times
    times.append(time.monotonic_ns())
