"""Traffic in which replies are late or absent, and nothing is wrong.

As a program it runs that for some minutes under the shipped configuration, and lists the snapshots.
"""

import argparse
import os
import pty
import select
import socket
import struct
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import servers
from guest_kernels import prepare_servers
from support import PATIENCE, ROOT, Build, Lookback, Snapshot, in_mount_namespace, wait_for

SHIPPED = ["--config", ROOT / "packaging/lookback.conf"]


def asking(server, request, pause_seconds=0.0, is_kept_alive=True):
    def action(stopped):
        while not stopped.is_set():
            with server.connect() as client:
                while not stopped.wait(pause_seconds):
                    client.ask(request)
                    if not is_kept_alive:
                        break

    return action


def listening(server, request):
    """It asks once, and then only takes what is pushed."""

    def action(stopped):
        with server.connect() as client:
            client.ask(request)
            while not stopped.is_set():
                if select.select([client.socket], [], [], 0.1)[0]:
                    client.socket.recv(65536)

    return action


def pipelining(server):
    def action(stopped):
        with server.connect() as client:
            while not stopped.wait(0.05):
                for _ in range(20):
                    client.send(client.usual)
                for _ in range(20):
                    client.receive()

    return action


def unanswered(server, request):
    def action(stopped):
        with server.connect() as client:
            while not stopped.wait(1.4):
                client.send(request)

    return action


def uploading_slowly(server, path="/fast"):
    def action(stopped):
        while not stopped.is_set():
            with server.connect() as client:
                head = f"POST {path} HTTP/1.1\r\nHost: test\r\nContent-Length: 2\r\n\r\n"
                for piece, pause in (head[:20], 0.3), (head[20:], 1.4), ("a", 0.3), ("b", 0):
                    client.socket.sendall(piece.encode())
                    time.sleep(pause)
                client.receive()

    return action


def downloading_slowly(server):
    """Its second request waits unread until it has taken the first one's reply."""

    def action(stopped):
        with server.connect() as client:
            while not stopped.is_set():
                client.send("/large")
                time.sleep(0.2)
                client.send("/fast")
                time.sleep(1.4)
                assert len(client.receive()) == servers.LARGE_FILE_BYTES
                client.receive()

    return action


def websocket(server):
    def action(stopped):
        with server.connect() as client:
            head = (
                "GET / HTTP/1.1\r\nHost: test\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
            )
            client.socket.sendall(head.encode())
            while not stopped.is_set() and client.socket.recv(4096):
                client.socket.sendall(b"\x8a\x80\0\0\0\0")

    return action


def http2_control(port):
    """Of its frames, the server answers only the first SETTINGS and the PINGs."""

    def frame(kind, flags, body):
        return struct.pack("!I", len(body))[1:] + struct.pack("!BBI", kind, flags, 0) + body

    def action(stopped):
        while not stopped.is_set():
            with socket.create_connection(("127.0.0.1", port), PATIENCE) as client:
                client.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(4, 0, b""))
                assert client.recv(4096)
                for each in frame(4, 1, b""), frame(8, 0, struct.pack("!I", 99)):
                    client.sendall(each)
                    time.sleep(1.3)
                client.sendall(frame(6, 0, b"12345678"))
                assert client.recv(4096)

    return action


def start_sshd(driver):
    """It needs a user and a folder of its own, which only its mount namespace gets."""
    port, folder = servers.free_port(), driver.work / "ssh"
    driver.shell(
        "mkdir ssh; cd ssh;"
        " for key in host client; do ssh-keygen -q -t ed25519 -N '' -f $key; done;"
        " printf '%s\\n' root:x:0:0::/:/bin/sh sshd:x:65534:65534::/:/bin/false >passwd;"
        " echo 'root:*:1::::::' >shadow"
    )
    inside = in_mount_namespace(
        "mount --bind ssh/passwd /etc/passwd; mount --bind ssh/shadow /etc/shadow;"
        " mount -t tmpfs -o mode=755 none /run; mkdir /run/sshd"
    )
    settings = [f"ListenAddress=127.0.0.1:{port}", f"AuthorizedKeysFile={folder}/client.pub"]
    settings += ["StrictModes=no", "PidFile=none", "PasswordAuthentication=no"]
    # Since OpenSSH 9.8 it has several programs, and looks for them where they would be installed.
    for part in (prepare_servers() / "usr/lib/openssh").glob("sshd-*"):
        settings.append(f"Sshd{part.name.removeprefix('sshd-')}Path={part}")
    command = [prepare_servers() / "usr/sbin/sshd", "-De", "-f", "/dev/null", "-h", folder / "host"]
    process = servers.start_quietly(driver, *inside, *command, *(f"-o{s}" for s in settings))
    return servers.Server("sshd", process, port, servers.Client)


def typing(driver, sshd):
    """It types, thinks, runs a silent command, and types where nothing is echoed."""
    options = ["StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null", "IdentitiesOnly=yes"]
    command = ["ssh", "-F", "/dev/null", "-tt", "-i", "ssh/client", "-p", sshd.port]

    def action(stopped):
        ours, theirs = pty.openpty()
        streams = dict(stdin=theirs, stdout=theirs, stderr=subprocess.DEVNULL)
        ssh = driver.start(
            *command, *(f"-o{each}" for each in options), "root@127.0.0.1", **streams
        )
        while not stopped.is_set():
            for line in "stty -echo", "sleep 0.5", "stty echo; echo $((6*7))":
                for key in line + "\r":
                    os.write(ours, key.encode())
                    time.sleep(0.02)
                time.sleep(1.3)
            assert b"42" in os.read(ours, 65536)
        ssh.terminate()
        for fd in ours, theirs:
            os.close(fd)

    return action


def all_traffic(driver):
    """Starts the servers. Returns them, and the actions for servers.repeating()."""
    names = "redis", "memcached", "postgres", "nginx", "node", "go", "java"
    started = {name: getattr(servers, name)(driver) for name in names}
    redis, memcached, postgres, nginx, node, go, java = started.values()
    started["python"] = python = nginx.upstream
    actions = [servers.steady(server, 0.05) for server in started.values()]
    # Idle keep-alives, which are also what a pool's pings are.
    actions += [servers.steady(server, 1.5) for server in started.values()]
    actions += [pipelining(server) for server in (redis, memcached, nginx, postgres)]
    for server in node, go, java, python:
        actions += [asking(server, "/poll"), asking(server, "/publish", 2.2, False)]
        actions += [uploading_slowly(server)]
    actions += [
        asking(redis, "BLPOP jobs 1.5"),
        asking(redis, "RPUSH jobs 1", 2.2),
        listening(redis, "SUBSCRIBE news"),
        asking(redis, "PUBLISH news 1", 0.7),
        listening(postgres, "listen news"),
        asking(postgres, "notify news", 0.7),
        unanswered(memcached, "delete key noreply"),
        asking(nginx.tls, "/fast", 0.2, False),
        asking(nginx, "/upstream/fast", 0.1),
        uploading_slowly(nginx, "/upstream/fast"),
        downloading_slowly(nginx),
        http2_control(nginx.http2_port),
        websocket(node),
        typing(driver, start_sshd(driver)),
    ]
    return started, actions


def triggers(daemon):
    """The stall that took each snapshot."""
    wait_for(lambda: not daemon.status()["snapshots"]["pending"], "the snapshots to be saved")
    return [s for path in daemon.stored() for s in Snapshot(path).stalls() if s["triggered"]]


def check_triggers(stalls):
    """Only a thread's wait on a futex takes a snapshot to be told from a lock."""
    counts = Counter(stall["name"] for stall in stalls if stall["kind"] in ("request", "loop"))
    assert counts <= Counter(["java", "python3"]), [stall["verdict"] for stall in stalls]


def main():
    parser = argparse.ArgumentParser(prog="scripts/soak", description=__doc__)
    parser.add_argument("--healthy", type=float, metavar="MINUTES", required=True)
    minutes = parser.parse_args().healthy
    with tempfile.TemporaryDirectory() as work, Lookback(Build("release"), Path(work)) as driver:
        os.chmod(work, 0o755)
        _, actions = all_traffic(driver)
        daemon = driver.daemon(*SHIPPED, "--cooldown", "1s")
        with servers.repeating(*actions), suppress(KeyboardInterrupt):
            time.sleep(minutes * 60)
        print(daemon.ask("top", "--kind", "request").stdout)
        stalls = triggers(daemon)
        print(f"{len(stalls)} snapshots", *(stall["verdict"] for stall in stalls), sep="\n")
        check_triggers(stalls)


if __name__ == "__main__":
    main()
