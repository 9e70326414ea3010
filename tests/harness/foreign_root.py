"""Debian's packages for arm64, unpacked into one root: a cross build's, and its guests' /usr."""

import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Sequence

from debian_packages import CACHE, ROOT, Unavailable, call, extract, fetch_lists, own_suite

LIBRARIES = """libc6-dev libbpf-dev libelf-dev libdw-dev libzstd-dev zlib1g-dev libtraceevent-dev
    libkdumpfile-dev libdebuginfod-dev libiberty-dev libzydis-dev libsqlite3-dev libcmocka-dev
    liburing-dev systemtap-sdt-dev""".split()
TOOLS = """bash dash coreutils grep sed mawk findutils diffutils util-linux mount procps kmod gzip
    tar libc-bin busybox-static e2fsprogs kexec-tools makedumpfile python3 python3-zstandard
    redis-tools libstdc++6""".split()
# For running the host's own tests in a guest.
RUNTIMES = "python3-pytest gcc g++ binutils nodejs openjdk-17-jdk-headless golang-go".split()
BUILD = ROOT / "build" / "arm64"
CROSS_FILE = """\
[binaries]
c = ['aarch64-linux-gnu-gcc', '--sysroot={root}']
ar = 'aarch64-linux-gnu-ar'
strip = 'aarch64-linux-gnu-strip'
pkgconfig = 'pkgconf'

[built-in options]
c_args = ['-mbranch-protection=standard']
c_link_args = ['-Wl,-rpath-link={root}/usr/lib/aarch64-linux-gnu']

[properties]
sys_root = '{root}'
pkg_config_libdir = '{root}/usr/lib/aarch64-linux-gnu/pkgconfig:{root}/usr/share/pkgconfig'

[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
"""


def make_links_relative(root: Path) -> None:
    """Else they would lead to this machine's own files."""
    for folder, folders, files in os.walk(root):
        for link in (Path(folder, name) for name in folders + files):
            if link.is_symlink() and (target := os.readlink(link)).startswith("/"):
                link.unlink()
                link.symlink_to(os.path.relpath(root / target[1:], folder))


def unpack_root(name: str, packages: Sequence[str]) -> Path:
    """Returns a root with those packages and all that they depend on. None of their scripts run."""
    if (CACHE / name).exists():
        return CACHE / name
    CACHE.mkdir(parents=True, exist_ok=True)
    print(f"== downloading Debian's packages for {name}, to unpack in {CACHE}", file=sys.stderr)
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        scratch, root = Path(folder), Path(folder) / "root"
        options = fetch_lists(scratch / "apt", own_suite(), "arm64")
        call("apt-get", *options, "install", "-yd", "--no-install-recommends", *packages)
        for top in "bin", "sbin", "lib":
            (root / "usr" / top).mkdir(parents=True)
            (root / top).symlink_to(f"usr/{top}")
        for package in (scratch / "apt" / "archives").glob("*.deb"):
            extract(package, root)
        make_links_relative(root)
        (root / "usr/bin/awk").symlink_to("mawk")
        with suppress(OSError):
            root.rename(CACHE / name)
    return CACHE / name


def prepare_root(with_runtimes: bool = False) -> Path:
    if with_runtimes:
        return unpack_root("arm64-runtimes", LIBRARIES + TOOLS + RUNTIMES)
    return unpack_root("arm64-root", LIBRARIES + TOOLS)


def build() -> Path:
    """Builds the project and its tests' programs for arm64, and returns their folder."""
    root = prepare_root()
    if not (BUILD / "build.ninja").exists():
        cross_file = CACHE / "arm64.cross"
        cross_file.write_text(CROSS_FILE.format(root=root))
        options = "-Dtests=true", "-Dwerror=true", "--prefix=/usr"
        call("meson", "setup", "--cross-file", cross_file, *options, BUILD, ROOT)
    done = subprocess.run(["ninja", "-C", BUILD], capture_output=True, text=True)
    if done.returncode:
        raise Unavailable(f"the build for arm64 failed:\n{done.stdout[-8000:]}")
    if not (BUILD / "redis-server").is_symlink():
        (BUILD / "redis-server").symlink_to("/usr/bin/redis-check-rdb")
    return BUILD


if __name__ == "__main__":
    try:
        print(build())
    except Unavailable as problem:
        sys.exit(str(problem))
