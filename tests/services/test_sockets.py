"""What counts as a request, and how its time is divided."""

import json
import os
import resource
import signal
import socket
import ssl
import struct
import sys
import time
from contextlib import suppress

import pytest

import exchanges
import servers
from exchanges import request_stalls, service_at
from support import ROOT, wait_for

pytestmark = pytest.mark.alone


@pytest.mark.slow
@pytest.mark.records_with_sanitizers
def test_every_way_of_using_sockets_is_timed(lookback):
    program = ROOT / "tests/harness/exchanges.py"
    snapshot = lookback.record(
        sys.executable, program, *exchanges.WAYS, options=["--slow", "request=auto", "-F", "0"]
    )
    for name, told in json.loads(snapshot.run.stdout).items():
        exchanges.check(name, told, snapshot)


def test_io_uring_is_timed(lookback):
    lookback.execute("gcc", "-O2", "-o", "ring", servers.PROGRAMS / "ring_server.c", "-luring")
    daemon, port = lookback.daemon("--slow", "request=auto"), servers.free_port()
    lookback.start("./ring", port)
    with socket.socket() as client:
        wait_for(lambda: client.connect_ex(("127.0.0.1", port)) == 0)
        for request in b"0", b"0", b"3":
            exchanges.ask(client, request)
        snapshot = daemon.next_snapshot()
    (stall,) = request_stalls(snapshot)
    assert (stall["port"], stall["cause"]["kind"]) == (port, "sleep")
    assert service_at(snapshot, port)["count"] == 3


def test_a_connection_that_is_older_than_the_recorder_is_timed(lookback, redis):
    with redis.connect() as client:
        client.ask("PING")
        daemon = lookback.daemon("--slow", "request=auto")
        client.ask("DEBUG SLEEP 0.2")
        (stall,) = request_stalls(daemon.next_snapshot())
    assert stall["cause"]["function"] == "debugCommand" and stall["usual_ns"] is None


def test_fifty_requests_behind_one_command_are_one_stall(lookback, redis):
    daemon = lookback.daemon("--slow", "request=auto", "--slow", "loop=auto", "--cooldown", "0")
    slow, *others = (redis.connect() for _ in range(51))
    for client in slow, *others:
        client.ask("PING")
    slow.send("DEBUG SLEEP 0.4")
    wait_for(lambda: "nanosleep" in open(f"/proc/{redis.process.pid}/wchan").read())
    for client in others:
        client.send("PING")
    for client in slow, *others:
        client.receive()
    snapshot = daemon.next_snapshot()
    (stall,) = snapshot.stalls()
    assert (stall["kind"], stall["victims"], stall["triggered"]) == ("request", 50, True)
    assert "50 other requests waited with it" in stall["verdict"]
    events = [event["fields"] for event in snapshot.events("-e", "latency:request")]
    assert sum(each["queued_ns"] > 200e6 for each in events) == 50 == len(events) - 1
    assert daemon.status()["triggers"]["fired"] == 1


def test_the_accept_queue_counts(lookback, redis):
    daemon = lookback.daemon("--slow", "request=auto")
    redis.ask("PING")
    redis.process.send_signal(signal.SIGSTOP)
    with redis.connect() as client:
        client.send("PING")
        time.sleep(0.3)
        redis.process.send_signal(signal.SIGCONT)
        client.receive()
    (stall,) = request_stalls(daemon.next_snapshot())
    assert stall["request"]["accept_ns"] >= 300e6 and stall["cause"]["kind"] == "stopped"
    assert "to be accepted" in stall["verdict"]
    stages = sum(stall["request"][f"{name}_ns"] for name in ("accept", "read", "work", "answer"))
    assert stages == stall["duration_ns"]


def test_a_wait_after_the_accept_is_one_to_be_read(lookback):
    def serve(listener):
        for pause in 0, 0.4:
            client = listener.accept()[0]
            time.sleep(pause)
            client.sendall(client.recv(1))

    daemon, listener = lookback.daemon("--slow", "request=auto"), exchanges.tcp()
    with socket.create_connection(listener.getsockname()) as early:
        with socket.create_connection(listener.getsockname()) as late:
            late.sendall(b"0")
            pid, _ = exchanges.start("late-reader", listener, serve)
            exchanges.ask(early, b"0")
            late.recv(1)
    os.waitpid(pid, 0)
    (stall,) = request_stalls(daemon.next_snapshot())
    assert stall["request"]["read_ns"] > 300e6 and stall["cause"]["kind"] == "sleep"


@pytest.mark.parametrize("is_read", [True, False])
def test_a_request_that_never_ends_is_a_stall(lookback, redis, is_read):
    daemon = lookback.daemon("--slow", "request=auto")
    redis.ask("PING")
    if not is_read:
        redis.process.send_signal(signal.SIGSTOP)
    with redis.connect() as client:
        client.send("DEBUG SLEEP 1000")
        (stall,) = request_stalls(daemon.next_snapshot())
    redis.process.kill()
    assert stall["open"] and stall["request"]["outcome"] == "open" and stall["port"] == redis.port
    assert stall["cause"]["kind"] == ("sleep" if is_read else "stopped")


@pytest.mark.parametrize("resets", [False, True])
def test_a_request_that_the_client_gives_up_on_is_a_stall(lookback, redis, resets):
    daemon = lookback.daemon("--slow", "request=auto")
    with redis.connect() as client:
        client.send("DEBUG SLEEP 1000")
        client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", resets, 0))
        time.sleep(0.25)
    (stall,) = request_stalls(daemon.next_snapshot())
    redis.process.kill()
    assert stall["request"]["outcome"] == "given_up" and "gave up" in stall["verdict"]
    assert stall["duration_ns"] >= 250e6 and stall["cause"]["function"] == "debugCommand"


def test_a_client_that_closes_only_its_sending_half_has_not_given_up(lookback, python):
    daemon = lookback.daemon("--slow", "request=auto")
    with python.connect() as client:
        client.send("/sleep")
        client.socket.shutdown(socket.SHUT_WR)
        client.receive()
    (stall,) = request_stalls(daemon.next_snapshot())
    assert stall["request"]["outcome"] == "answered" and stall["duration_ns"] >= 300e6


def test_a_slow_upload_is_the_clients_time(lookback, python):
    daemon = lookback.daemon("--slow", "request=auto")
    with python.connect() as client:
        client.socket.sendall(b"POST /sleep HTTP/1.1\r\nContent-Length: 1\r\n\r\n")
        time.sleep(0.3)
        with servers.timed() as times:
            client.socket.sendall(b"x")
            client.receive()
    (stall,) = request_stalls(daemon.next_snapshot())
    assert times[0] <= stall["start_ns"] and 300e6 <= stall["duration_ns"] <= times[1] - times[0]
    assert stall["request"]["overlaps"] and "overlap on this connection" in stall["verdict"]


@pytest.mark.parametrize("family", ["tcp", "unix"])
def test_a_slow_download_is_the_clients_time(lookback, work, family):
    size = 32 << 20

    def serve(listener):
        exchanges.serve_blocking(listener, lambda client, _: client.sendall(bytes(size)))

    daemon = lookback.daemon("--slow", "request=auto")
    listener = exchanges.tcp() if family == "tcp" else exchanges.unix(f"{work}/socket")
    pid, client = exchanges.start("large", listener, serve)
    with client, client.makefile("rb") as replies:
        client.sendall(b"0")
        time.sleep(0.4)
        assert len(replies.read(size)) == size
    os.waitpid(pid, 0)
    (row,) = daemon.top("request")["rows"]
    assert row["count"] == 1 and row["max_ns"] < 200e6


def test_a_request_that_is_read_with_the_end_of_a_tls_handshake_is_timed(lookback):
    nginx, daemon = servers.nginx(lookback), lookback.daemon("--slow", "request:nginx=auto")
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    tls = servers.Https.context.wrap_bio(incoming, outgoing)

    def until_done(step):
        while True:
            with suppress(ssl.SSLWantReadError):
                return step()
            client.sendall(outgoing.read())
            incoming.write(client.recv(65536))

    with socket.create_connection(("127.0.0.1", nginx.tls.port)) as client:
        until_done(tls.do_handshake)
        tls.write(b"GET /upstream/sleep HTTP/1.1\r\nHost: test\r\n\r\n")
        assert tls.version() == "TLSv1.3" and until_done(tls.read).startswith(b"HTTP/1.1 200")
    (stall,) = request_stalls(daemon.next_snapshot())
    assert (stall["port"], stall["cause"]["pid"]) == (nginx.tls.port, nginx.upstream.process.pid)


def test_a_slow_reply_is_a_stall_also_if_its_client_is_slow_to_take_it(lookback):
    def serve(listener):
        exchanges.serve_blocking(listener, lambda client, _: client.sendall(bytes(32 << 20)))

    daemon = lookback.daemon("--slow", "request=auto")
    pid, client = exchanges.start("downloads", exchanges.tcp(), serve)
    with client:
        client.sendall(b"3")
        time.sleep(0.7)
        assert len(client.makefile("rb").read(32 << 20)) == 32 << 20
        (stall,) = request_stalls(daemon.next_snapshot())
    os.waitpid(pid, 0)
    assert stall["cause"]["kind"] == "sleep" and stall["duration_ns"] < 600e6


def test_servers_at_one_port_are_told_apart_by_their_addresses(lookback):
    daemon, hung = lookback.daemon("--slow", "request=auto"), exchanges.tcp()
    address = hung.getsockname()
    pids, clients = [], []
    for name, listener in ("hung", hung), ("well", socket.create_server(("127.0.0.2", address[1]))):
        pid, client = exchanges.start(name, listener, exchanges.serve_blocking)
        exchanges.ask(client, b"0")
        pids.append(pid)
        clients.append(client)
    try:
        with socket.create_connection(address) as client:
            client.sendall(b"0")
            (stall,) = request_stalls(daemon.next_snapshot())
    finally:
        for pid, client in zip(pids, clients):
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
            client.close()
    assert (stall["name"], stall["pid"]) == ("hung", pids[0])


def test_a_slow_service_is_judged_by_what_is_usual_for_it(lookback, redis):
    daemon = lookback.daemon("--slow", "request=auto", "--cooldown", "0")
    for _ in range(4):
        redis.ask("DEBUG SLEEP 0.09")
    service = wait_for(lambda: (found := service_at(daemon, redis.port))["usual_ns"] and found)
    assert service["threshold_ns"] == 4 * service["usual_ns"] >= 4 * 90e6
    redis.ask("DEBUG SLEEP 0.2")
    redis.ask(f"DEBUG SLEEP {service['threshold_ns'] / 1e9}")
    (stall,) = request_stalls(daemon.next_snapshot())
    assert stall["duration_ns"] >= service["threshold_ns"]


@pytest.mark.parametrize("name", ["port", "process", "path"])
def test_a_rule_names_a_port_a_process_or_a_path(lookback, work, name):
    listener = exchanges.unix(f"{work}/socket") if name == "path" else exchanges.tcp()
    typed = {"port": listener.getsockname()[1], "process": "named", "path": f"{work}/socket"}[name]
    daemon = lookback.daemon("--slow", f"request:{typed}=50ms")
    for process, own in ("other", exchanges.tcp()), ("named", listener):
        pid, client = exchanges.start(process, own, exchanges.serve_blocking)
        with client:
            exchanges.ask(client, b"1")
        os.waitpid(pid, 0)
    assert [stall["name"] for stall in request_stalls(daemon.next_snapshot())] == ["named"]


def test_only_the_scope_is_timed(lookback, redis, python):
    daemon = lookback.daemon("--slow", "request=auto", scope=["--pid", python.process.pid])
    redis.ask("DEBUG SLEEP 0.2")
    python.ask("/fast")
    assert [each["port"] for each in daemon.top("request")["services"]] == [python.port]
    assert not daemon.snapshot().events("-e", "latency:request")


def test_a_daemon_that_adopts_the_rings_goes_on_with_the_services(lookback, redis):
    killed = lookback.daemon("--slow", "request=auto")
    with redis.connect() as client:
        client.ask("PING")
        killed.process.kill()
        killed.process.wait()
        client.ask("PING")
        daemon = lookback.daemon("--slow", "request=auto")
        client.ask("DEBUG SLEEP 0.5")
    assert service_at(daemon.next_snapshot(), redis.port)["count"] == 3


def test_quick_requests_take_no_room_in_the_ring(lookback, redis):
    daemon = lookback.daemon("--slow", "request=auto")
    with redis.connect() as client:
        for _ in range(2000):
            client.ask("PING")
    snapshot = daemon.snapshot()
    service = service_at(snapshot, redis.port)
    slow = sum(each["count"] for each in service["histogram"] if each["from_ns"] >= 2**23)
    assert service["count"] == 2000 and len(snapshot.events("-e", "latency:request")) <= slow
    daemon.ask("top", "--reset")
    redis.ask("PING")
    assert service_at(daemon, redis.port)["count"] == 1


@pytest.mark.parametrize("ends", [True, False])
def test_a_loop_that_stays_away_from_its_poll_is_a_stall(lookback, ends):
    daemon, node = lookback.daemon("--slow", "loop=auto"), servers.node(lookback)
    wait_for(lambda: node.ask("/fast") and daemon.top("loop")["count"], "it to be seen as a loop")
    node.ask("/later")
    if not ends:
        node.process.send_signal(signal.SIGSTOP)
    (stall,) = (each for each in daemon.next_snapshot().stalls() if each["triggered"])
    assert (stall["kind"], stall["tid"], stall["open"]) == ("loop", node.process.pid, not ends)
    assert stall["cause"]["kind"] == ("running" if ends else "stopped")


@pytest.mark.slow
def test_100000_open_connections_fit(lookback, work):
    """Each has a request open at once. A process may not have that many, so several share them."""
    shares = 20
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    script = f"""if True:
        import resource, socket, sys
        resource.setrlimit(resource.RLIMIT_NOFILE, ({limit}, {limit}))
        listener = socket.create_server(sys.argv[1], family=socket.AF_UNIX)
        pairs = []
        for _ in range({100000 // shares}):
            client = socket.socket(socket.AF_UNIX)
            client.connect(sys.argv[1])
            client.send(b"x")
            pairs.append((client, listener.accept()[0]))
        for _ in range(2):
            print("ready", flush=True)
            input()
            for _, served in pairs:
                served.send(served.recv(1))
    """
    daemon = lookback.daemon("--slow", "none")
    holders = [lookback.on_cue(sys.executable, "-c", script, f"{n}.sock") for n in range(shares)]
    for _, answer in holders:
        answer()
    profile = daemon.top("request")
    assert (profile["count"], profile["missed"]) == (100000, 0)


def test_services_that_do_not_fit_are_counted(lookback):
    daemon = lookback.daemon("--slow", "none")
    listeners = [exchanges.tcp() for _ in range(300)]
    for listener in listeners:
        with listener, socket.create_connection(listener.getsockname()) as client:
            client.sendall(b"x")
            with listener.accept()[0] as served:
                served.sendall(served.recv(1))
    profile = daemon.top("request")
    assert profile["count"] == len(profile["services"]) == 300 - profile["missed"]
    assert 200 < profile["count"] <= 256
