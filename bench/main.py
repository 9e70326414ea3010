"""Measures lookback beside its peers. Exits with 1 if a target is missed."""

import argparse
import os
import platform
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from caching import probes
from explaining import explain, generated, planted
from exporting import export
from figures import HEADING
from footprint import idle, storm
from in_guests import many_cpus, peers
from library import library
from lttng import lttng, refuse_outside_a_guest
from reading import reading
from recording import cost, density, mirror, saving
from recovering import recover
from runtimes import runtimes
from scaling import cpus, many_threads, threads
from serving import agreement, request_cost
from shipped import history, server_density, servers, tails
from streaming import kmem, long_stream, stream
from summarising import diff, overlap, summary
from throughput import redis, span
from tracers import BUILD, mount_tracefs

MEASURES = {
    measure.__name__: measure
    for measure in (
        cost,
        redis,
        request_cost,
        servers,
        tails,
        history,
        server_density,
        many_cpus,
        many_threads,
        peers,
        agreement,
        span,
        runtimes,
        density,
        saving,
        reading,
        explain,
        idle,
        storm,
        cpus,
        threads,
        library,
        planted,
        generated,
        stream,
        long_stream,
        kmem,
        mirror,
        recover,
        probes,
        export,
        overlap,
        summary,
        diff,
        lttng,
    )
}
DEFAULT_MEASURES = [name for name in MEASURES if name != "lttng"]
HEADLINES = (
    "cost threads density server_density history servers tails idle stream library explain"
).split()


def describe_machine() -> str:
    model = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    perf = subprocess.check_output(["perf", "--version"], text=True).strip()
    return f"{model}, {os.cpu_count()} CPUs, Linux {platform.release()}, {perf}"


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument(
        "measures",
        nargs="*",
        metavar="MEASURE",
        help="; ".join(f"{name}: {run.__doc__}" for name, run in MEASURES.items()),
    )
    parser.add_argument("--headlines", action="store_true", help=f"only {', '.join(HEADLINES)}")
    parser.add_argument("--quick", action="store_true", help="those, in fewer rounds")
    options = parser.parse_args()
    if options.quick:
        os.environ["BENCH_IS_QUICK"] = "1"
    names = options.measures or (
        HEADLINES if options.quick or options.headlines else DEFAULT_MEASURES
    )
    for name in set(names) - set(MEASURES):
        parser.error(f"no measure is called {name}; there are {', '.join(MEASURES)}")
    if "lttng" in names:
        refuse_outside_a_guest()
    mount_tracefs()
    print(f"{describe_machine()}\n\n{HEADING}", flush=True)
    met = True
    for name in names:
        # Beside the build, because /tmp may be in memory, where saving costs less. A test guest
        # cannot write there.
        with tempfile.TemporaryDirectory(dir=BUILD if os.access(BUILD, os.W_OK) else None) as work:
            for figure in MEASURES[name](Path(work)):
                print(figure, flush=True)
                met &= figure.met
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
