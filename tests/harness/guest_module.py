"""Builds tests/module for a guest's kernel. Its headers are unpacked, never installed."""

import fcntl
import re
import shutil
import tempfile
from pathlib import Path

from debian_packages import ROOT, call, debian_12_lists
from guest import Guest
from guest_kernels import Kernel, can_build_modules
from planted import GUEST_SETUP

SOURCE = ROOT / "tests" / "module"
FOR_ARM64 = ["ARCH=arm64", "CROSS_COMPILE=aarch64-linux-gnu-"]


def download_headers(kernel: Kernel, package: str, root: Path) -> None:
    with tempfile.TemporaryDirectory(dir=kernel.folder) as name:
        scratch = Path(name)
        options = debian_12_lists("arm64" if kernel.is_arm64 else "amd64")
        depends = call("apt-cache", *options, "depends", package)
        headers = re.findall(r"Depends: (linux-headers-\S+)", depends)
        call("apt-get", *options, "download", package, *headers, cwd=scratch)
        # Its programs run on this machine.
        tools = re.findall(r"Depends: (linux-kbuild-\S+)", depends)
        call("apt-get", *debian_12_lists(), "download", *tools, cwd=scratch)
        for archive in scratch.glob("*.deb"):
            call("dpkg-deb", "-x", archive, scratch / "root")
        makefile = scratch / "root/usr/src" / package / "Makefile"
        makefile.write_text(makefile.read_text().replace("/usr/src/", "../"))
        (scratch / "root").rename(root)


def unpack_headers(kernel: Kernel) -> Path:
    package = f"linux-headers-{kernel.release}"
    root = kernel.folder / "headers"
    # Tests that run side by side may share a kernel.
    with open(kernel.folder / "headers.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not root.exists():
            download_headers(kernel, package, root)
    return root / "usr" / "src" / package


def build(tree: Path, into: Path, *settings: str) -> None:
    """`tree` holds a kernel's headers, or is one that has been built."""
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copytree(SOURCE, scratch, dirs_exist_ok=True)
        call(
            "make",
            "-C",
            tree,
            f"M={scratch}",
            "CONFIG_DEBUG_INFO_BTF_MODULES=",
            *settings,
            "modules",
        )
        for module in Path(scratch).glob("*.ko"):
            shutil.copy(module, into)


def prepare_for_stalls(guest: Guest) -> None:
    if can_build_modules(guest.version):
        settings = FOR_ARM64 if guest.kernel.is_arm64 else []
        build(unpack_headers(guest.kernel), guest.out, *settings)
        guest.check("insmod /out/lookback_stall.ko")
    guest.check(GUEST_SETUP)
