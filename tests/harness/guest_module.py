"""Builds tests/module for a guest's kernel. Its headers are unpacked, never installed."""

import re
import shutil
import tempfile
from pathlib import Path

from guest import Guest
from guest_kernels import ROOT, Kernel, call, can_build_modules
from planted import GUEST_SETUP

SOURCE = ROOT / "tests" / "module"


def unpack_headers(kernel: Kernel) -> Path:
    package = f"linux-headers-{kernel.release}"
    root = kernel.folder / "headers"
    if not root.exists():
        with tempfile.TemporaryDirectory(dir=kernel.folder) as name:
            scratch = Path(name)
            depends = call("apt-cache", "depends", package)
            more = re.findall(r"Depends: (linux-(?:headers|kbuild)-\S+)", depends)
            call("apt-get", "download", package, *more, cwd=scratch)
            for archive in scratch.glob("*.deb"):
                call("dpkg-deb", "-x", archive, scratch / "root")
            makefile = scratch / "root/usr/src" / package / "Makefile"
            makefile.write_text(makefile.read_text().replace("/usr/src/", "../"))
            (scratch / "root").rename(root)
    return root / "usr" / "src" / package


def build(tree: Path, into: Path) -> None:
    """`tree` holds a kernel's headers, or is one that has been built."""
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copytree(SOURCE, scratch, dirs_exist_ok=True)
        call("make", "-C", tree, f"M={scratch}", "CONFIG_DEBUG_INFO_BTF_MODULES=", "modules")
        for module in Path(scratch).glob("*.ko"):
            shutil.copy(module, into)


def prepare_for_stalls(guest: Guest) -> None:
    if can_build_modules(guest.version):
        build(unpack_headers(guest.kernel), guest.out)
        guest.check("insmod /out/lookback_stall.ko")
    guest.check(GUEST_SETUP)
