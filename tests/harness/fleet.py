"""Five causes at different rates on real servers, over three simulated hosts and their restarts."""

import json
import time
from collections import Counter
from contextlib import ExitStack

import servers
from support import wait_for

OPTIONS = "--slow", "request=200ms", "--cooldown", "1m"
# For each run of a recorder: its host, and its stalls.
RUNS = [
    ("alder", "debug row_lock debug compute"),
    ("alder", "pg_sleep debug row_lock"),
    ("birch", "debug lock row_lock pg_sleep"),
    ("birch", "compute debug"),
    ("cedar", "row_lock debug pg_sleep row_lock debug"),
]
COUNTS = Counter(cause for _, causes in RUNS for cause in causes.split())
# What each one's verdict has.
WORDS = dict(
    debug="debugCommand",
    row_lock="a row lock",
    pg_sleep="pg_sleep",
    compute="running compute",
    lock="in lock",
)


def planted_cause(verdict):
    (cause,) = (cause for cause, word in WORDS.items() if word in verdict)
    return cause


def hosts_of(cause):
    return sorted({host for host, causes in RUNS if cause in causes.split()})


def wait_for_row(postgres):
    """Its holder idles in a transaction."""
    with postgres.connect() as holder, postgres.connect() as waiter:
        holder.ask("begin; update stock set n = 2")
        waiter.send("update stock set n = 3")
        time.sleep(0.3)
        holder.ask("commit")
        waiter.receive()


def stall_rows(driver, source, *options):
    text = driver("export", "-f", "stalls", "-o", "-", *options, source).stdout
    return [json.loads(line) for line in text.split("\n")[:-1]]


def record(driver, *options):
    """Returns the folder that has one for each host, and all that the recorders have said."""
    postgres, said = servers.postgres(driver), ""
    for host, causes in RUNS:
        with ExitStack() as stack:
            redis, python = servers.redis(driver), servers.python(driver)
            for server in redis, python:
                stack.callback(server.process.terminate)
            plant = dict(
                debug=lambda: redis.ask("DEBUG SLEEP 0.3"),
                row_lock=lambda: wait_for_row(postgres),
                pg_sleep=lambda: postgres.ask("select pg_sleep(0.3)"),
                compute=lambda: python.ask("/compute"),
                lock=lambda: python.ask("/lock"),
            )
            as_host = "unshare", "--uts", "sh", "-c", f'hostname {host}; exec "$@"', "sh"
            daemon = driver.daemon(*OPTIONS, "--dir", f"fleet/{host}", *options, under=as_host)
            with servers.repeating(*map(servers.steady, (postgres, redis, python))):
                for cause in causes.split():
                    plant[cause]()
                    time.sleep(0.5)
                    wait_for(lambda: not daemon.status()["snapshots"]["pending"])
            said += daemon.stop()
    return driver.work / "fleet", said
