import subprocess

import pytest

from support import PATIENCE, ROOT, needs_recording


@pytest.mark.parametrize("name", sorted(path.stem for path in ROOT.glob("tests/unit/test_*.c")))
def test_unit(build, name):
    if name.startswith(("test_bpf_", "test_root_")):
        needs_recording()
    done = subprocess.run([build.tests / name], capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0 and "[  PASSED  ]" in done.stderr, done.stdout + done.stderr
