"""Real servers on one CPU, and their usual load generators on the other."""

import os
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Callable, Iterator

import servers
from support import Build, Lookback, on_cpu
from throughput import per_second, running

SERVERS = {"Redis": servers.redis, "PostgreSQL": servers.postgres, "nginx": servers.nginx}
FOR_EVER = "2000000000"


@contextmanager
def started(name: str) -> Iterator[Any]:
    """Gives a server of tests/harness/servers.py, with the `folder` that it works in."""
    with tempfile.TemporaryDirectory() as folder, Lookback(Build("release"), Path(folder)) as own:
        os.chmod(folder, 0o755)
        with on_cpu(0):
            server = SERVERS[name](own)
        server.folder = Path(folder)
        yield server


def load_for(name: str, server: Any) -> list[str | Path]:
    port = str(server.port)
    if name == "Redis":
        return ["redis-benchmark", "-p", port, "-t", "get", "-c", "50", "-n", FOR_EVER, "-q"]
    if name == "nginx":
        return ["wrk", "-t", "1", "-c", "50", "-d", "1000h", f"http://127.0.0.1:{port}/fast"]
    (pgbench,) = server.folder.glob("postgres/usr/lib/postgresql/*/bin/pgbench")
    command = [pgbench, "-h", "127.0.0.1", "-p", port, "-U", "test", "postgres"]
    subprocess.run([*command[:-1], "-i", "postgres"], check=True, capture_output=True)
    return [*command[:-1], "-S", "-n", "-c", "16", "-T", "1000000", "postgres"]


def loopback_packets() -> int:
    return int(Path("/sys/class/net/lo/statistics/rx_packets").read_text())


def requests_per_second() -> float:
    """A request is one packet on loopback, and its reply another."""
    return per_second(loopback_packets) / 2


@contextmanager
def saturated(name: str) -> Iterator[tuple[Any, Callable[[], float]]]:
    """Gives the server, and a function that measures its rate."""
    with started(name) as server, running("taskset", "-c", "1", *load_for(name, server)):
        time.sleep(2)
        if requests_per_second() < 1000:
            raise RuntimeError(f"the load on {name} is not running")
        yield server, requests_per_second
