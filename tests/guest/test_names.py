"""Stacks and names that depend on the kernel's version or on a file system."""

import json

import pytest

from machine import Machine
from support import Snapshot, spins, user_frames

pytestmark = [pytest.mark.guest, pytest.mark.on_arm64]


@pytest.fixture
def machine(boot):
    with boot() as guest:
        yield Machine(guest)


@pytest.mark.routinely_on("6.1")
def test_a_running_python_thread_has_its_frames(machine):
    machine(
        "start -F 99; mkfifo cue\n"
        "python3 -B /src/tests/runtimes/programs/stacks.py <>cue >/out/told & python=$!\n"
        "await '[ -s /out/told ]'\n"
        "await 'lookback print $(lookback snapshot) | grep -w compute >/dev/null'\n"
        "cp $(lookback stop) /out/python.lbk; kill $python"
    )
    worker = json.loads((machine.out / "told").read_text())["worker"]
    stacks = [
        [
            [f["function"], f["file"], f["line"]]
            for f in user_frames(each)
            if f.get("language") == "python"
        ]
        for each in Snapshot(machine.out / "python.lbk").samples()
        if each["tid"] == worker["tid"]
    ]
    assert worker["frames"][1:] in [stack[1:] for stack in stacks]


SUBVOLUMES = """
modprobe -q crc32c_generic || true; modprobe -a btrfs loop
truncate -s 120M disk; mkfs.btrfs -q disk; mkdir top app; mount -o loop disk top
for each in alpha bravo; do
    btrfs -q subvolume create top/$each; cp $(command -v $each) top/$each/program
done
[ $(stat -c %i top/alpha/program) = $(stat -c %i top/bravo/program) ]
mount --bind top/alpha app; start -F 99
app/program 1000 & echo $! >/out/alpha; wait $!
unshare --mount sh -c 'mount --bind top/bravo app; exec app/program 1000' & echo $! >/out/bravo
wait $!; cp $(lookback stop) /out/btrfs.lbk
"""


def test_two_files_of_one_path_and_inode_on_btrfs_have_each_their_names(machine):
    machine(SUBVOLUMES)
    samples = Snapshot(machine.out / "btrfs.lbk").samples()
    for name in "alpha", "bravo":
        pid = int((machine.out / name).read_text())
        assert spins(each for each in samples if each["pid"] == pid) == {f"spin_{name}"}
