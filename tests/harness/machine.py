"""Drives a daemon in a guest."""

import json
import shutil

from support import Snapshot

PRELUDE = """
start() {
    lookback daemon --dir /out/snapshots "$@" >/dev/null 2>/tmp/daemon.log &
    until lookback status >/dev/null 2>&1; do kill -0 $!; done
}
# Newer kernels have its checksum built in.
load_ext4() { modprobe -q crc32c_generic || true; modprobe -a ext4 "$@"; }
await() { until eval "$1"; do sleep 0.1; done; }
"""


class Machine:
    def __init__(self, guest, modules_of=None):
        self.guest = guest
        self.out = guest.out
        for module in modules_of.out.glob("*.ko") if modules_of else []:
            shutil.copy(module, self.out)

    def __call__(self, script):
        return self.guest.check(PRELUDE + script)

    def snapshot(self, command="stop"):
        return Snapshot(self.out / self(f"lookback {command}").strip().removeprefix("/out/"))

    def status(self):
        return json.loads(self("lookback status --json"))

    def warnings(self):
        return [line for line in self("cat /tmp/daemon.log").splitlines() if "warning" in line]
