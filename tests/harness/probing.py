"""Builds the programs in probed/, and drives `lookback probe`."""

import json
import re

from support import MOUNTED, ROOT, TRACEFS, Lookback, Snapshot, needs

SOURCES = ROOT / "tests" / "probed"
MATRIX = [SOURCES / "matrix.c", SOURCES / "twin.c"]
NINE = dict(a=-1, b=-(1 << 40), c=4000000000, d=(1 << 64) - 1, e="0x1231", f=6, g=-7, h=8, i=1)


class Prober(Lookback):
    def compile(self, name, *flags, sources=MATRIX, compiler="gcc"):
        needs(compiler)
        self.execute(compiler, "-g", "-O2", *flags, *sources, "-o", name)
        return self.work / name

    def probe(self, command, *arguments, **options):
        return self("probe", command, *arguments, **options)

    def ask(self, command, *arguments, **options):
        said = self.probe(command, "--json", *arguments, **options).stdout
        return [json.loads(line) for line in said.splitlines()]

    def cache(self, *arguments):
        return self.ask("cache", *arguments)[0]

    def lines(self, name, *options):
        return self.probe("query", name, *options).stdout.splitlines()

    def build_id(self, path):
        return re.search(r"Build ID: (\w+)", self.execute("readelf", "-n", path).stdout)[1]

    def calls(self, program, names, *options, **more):
        """Records those probes around the program. Returns each event's name and fields."""
        events = ",".join(f"probe:{name}@{program}" for name in names)
        self.snapshot = self.record(program, options=["-F0", "-e", events, *options], **more)
        return fired(self.snapshot)

    def set_probes(self):
        return self.execute(*MOUNTED, "cat", f"{TRACEFS}/uprobe_events").stdout.splitlines()


def fired(snapshot: Snapshot):
    events = snapshot.events("--event", "probe:*")
    return [(event["event"].removeprefix("probe:"), event["fields"]) for event in events]


def printed(output):
    for name, *words in map(str.split, output.splitlines()):
        pairs = (word.split("=") for word in words)
        yield name, {k: None if v == "?" else v if "x" in v else int(v) for k, v in pairs}


def compare_with_printed(calls, output):
    """With what matrix.c has printed. Returns the arguments that have no value, like "nine i"."""
    expected, dropped = list(printed(output)), set()
    assert len(calls) == len(expected) == 17
    for (name, fields), (called, values) in zip(calls, expected):
        kept = {k: v for k, v in values.items() if fields[k] is not None}
        assert (name, fields) == (called, dict.fromkeys(values) | kept)
        dropped |= {f"{name} {k}" for k in values.keys() - kept if values[k] is not None}
    return dropped
