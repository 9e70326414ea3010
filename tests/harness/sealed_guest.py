"""A guest that has only what it is given: busybox, some programs and some files."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Iterable

from debian_packages import call
from guest import QEMU, X86_64, GuestFailed, check_kernel_log
from guest_kernels import Kernel

# A quiet console leaves warnings out, but shows a panic.
PARAMETERS = "console=ttyS0 quiet panic=-1 oops=panic panic_on_warn=1"
INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t devtmpfs dev /dev
export HOME=/root PATH=/usr/bin:/bin
cd /work; sh -e /job >/out/log 2>&1; echo $? >/out/status
stty -F /dev/ttyS1 raw; tar -C /out -cf /dev/ttyS1 .; stty -F /dev/ttyS1 raw
reboot -f
"""


def copy_program(program: Path, tree: Path) -> None:
    shutil.copy(program, tree / "usr/bin")
    for library in re.findall(r"(/\S+) \(0x", call("ldd", program)):
        copy = tree / library.lstrip("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, copy)


def run_sealed(
    kernel: Kernel, programs: Iterable[Path], work: Path, script: str, out: Path
) -> None:
    """Runs a script in a copy of `work`, and copies its /out back."""
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        tree = scratch / "tree"
        for folder in "bin dev out proc root run sys tmp usr/bin".split():
            (tree / folder).mkdir(parents=True)
        shutil.copytree(work, tree / "work")
        shutil.copy(str(shutil.which("busybox")), tree / "bin")
        for program in programs:
            copy_program(program, tree)
        (tree / "job").write_text(script)
        (tree / "init").write_text(INIT)
        (tree / "init").chmod(0o755)
        call("sh", "-c", "find . | cpio --quiet -o -H newc -R 0:0 >../initramfs", cwd=tree)
        console = subprocess.run(
            [
                *X86_64,
                *QEMU,
                "-m",
                "1024",
                "-no-reboot",
                "-serial",
                "file:out.tar",
                "-kernel",
                str(kernel.image),
            ]
            + ["-initrd", "initramfs", "-append", f"{PARAMETERS} {kernel.parameters}"],
            cwd=scratch,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=600,
        ).stdout.decode(errors="replace")
        check_kernel_log(console)
        out.mkdir()
        if subprocess.run(["tar", "-xf", scratch / "out.tar", "-C", out]).returncode:
            raise GuestFailed(f"the guest died:\n{console[-4000:]}")
    if (out / "status").read_text() != "0\n":
        raise GuestFailed(f"the script failed:\n{(out / 'log').read_text()[-4000:]}")
