"""Finds the stalls that real servers have under the shipped rules."""

import time

import servers
from healthy import SHIPPED
from support import Snapshot, wait_for


def stall_of(daemon, is_wanted):
    def look():
        stalls = (stall for path in daemon.stored() for stall in Snapshot(path).stalls())
        return next((stall for stall in stalls if not stall["open"] and is_wanted(stall)), None)

    stall = wait_for(look, "a snapshot with that stall")
    print(stall["verdict"], stall["advice"])
    return stall


def stall_from(lookback, server, action, *options):
    """With the shipped rules, under steady traffic."""
    with servers.repeating(*[servers.steady(server)] * 2):
        daemon, start_ns = lookback.daemon(*SHIPPED, *options), time.monotonic_ns()
        wait_for(lambda: sum(each["count"] for each in daemon.top("request")["services"]) > 60)
        action()
        stall = stall_of(
            daemon, lambda each: each["start_ns"] > start_ns and each["port"] == server.port
        )
        daemon.stop()
    return stall
