"""Kills a daemon, and recovers what it has left."""

import json

from support import Snapshot, wait_for


def kill(daemon):
    daemon.process.kill()
    daemon.process.wait()


def recover(lookback, source, folder="recovered"):
    report = json.loads(lookback("recover", "--json", "--dir", folder, source).stdout)
    return [Snapshot(each["path"], lookback.build) for each in report["snapshots"]]


def await_mirror(daemon):
    now = daemon.status()["time_ns"]
    wait_for(lambda: (daemon.status()["persist"]["mirrored_ns"] or 0) > now, "a mirror")
