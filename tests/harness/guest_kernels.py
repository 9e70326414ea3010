"""Debian's kernels and some tools, downloaded and unpacked under build/guest, never installed."""

import re
import shutil
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Iterator, Sequence

from debian_packages import CACHE, NEWER_SUITES, Unavailable, call, debian_12_lists, fetch_lists

STOCK_KERNELS = ["6.1", "6.12"]
PREEMPTIBLE_KERNELS = ["newest", "6.1-full", "6.12-full", "rt"]
# By the packages that depend on their latest builds. The second has pages of 16K.
ARM64_KERNELS = {"arm64": "linux-image-arm64", "arm64-16k": "linux-image-6.12-arm64-16k"}
CHOICES = STOCK_KERNELS + PREEMPTIBLE_KERNELS + list(ARM64_KERNELS)
# The kernels of Debian 12, by the packages that depend on their latest builds.
META_PACKAGES = {
    "6.1": "linux-image-amd64",
    "6.12": "linux-image-6.12-amd64",
    "rt": "linux-image-6.12-rt-amd64",
    # Its debuginfo is a third of the usual kernel's. It has no 9p, so only sealed guests run it.
    "cloud": "linux-image-cloud-amd64",
}
TOOLS = ["qemu-system-x86_64", "busybox", "cpio", "depmod", "modprobe", "apt-get", "dpkg-deb"]
CRASH_TOOLS = ["kexec-tools", "makedumpfile"]


@dataclass
class Kernel:
    folder: Path
    parameters: str = ""

    @property
    def image(self) -> Path:
        return next(self.folder.glob("boot/vmlinuz-*"))

    @property
    def is_arm64(self) -> bool:
        return self.folder.name.startswith("arm64")

    @property
    def compiler(self) -> str:
        """What builds programs for its guests."""
        return "aarch64-linux-gnu-gcc" if self.is_arm64 else "gcc"

    @property
    def system_call_entry(self) -> str:
        return "el0_svc" if self.is_arm64 else "do_syscall_64"

    @property
    def release(self) -> str:
        return self.image.name.removeprefix("vmlinuz-")


def download_from_debian_12(name: str, into: Path) -> None:
    options = debian_12_lists("arm64" if name in ARM64_KERNELS else "amd64")
    depends = call("apt-cache", *options, "depends", (META_PACKAGES | ARM64_KERNELS)[name])
    found = re.search(r"Depends: (linux-image-\d+\.\d+\.\S+)", depends)
    if not found:
        raise Unavailable(f"the lists of Debian 12 offer no Linux {name}")
    print(f"== downloading {found[1]}, to unpack in {CACHE}", file=sys.stderr)
    call("apt-get", *options, "download", found[1], cwd=into)


def newer_releases(name: str, apt_options: Sequence[str]) -> Iterator[list[str]]:
    """Yields the packages of each released kernel that `name` stands for, the newest first."""
    packages = set(call("apt-cache", *apt_options, "pkgnames", "linux-").split())
    releases = []
    for package in packages:
        found = re.fullmatch(r"linux-image-((\d+\.\d+)(?:\.\d+)?\+deb[\d+.]+-amd64)", package)
        if found and name in ("newest", found[2]):
            releases.append(found[1])
    releases.sort(key=lambda release: [int(n) for n in re.findall(r"\d+", release.split("+")[0])])
    for release in reversed(releases):
        # Debian used to ship a kernel in one package, and now splits it.
        parts = [f"linux-{part}-{release}" for part in ("image", "base", "binary", "modules")]
        yield [part for part in parts if part in packages]


def download_from_newer_suites(name: str, into: Path) -> None:
    apt_options = fetch_lists(into / "apt", NEWER_SUITES)
    problem = Unavailable(f"none of Debian's {', '.join(NEWER_SUITES)} offers Linux {name}")
    for packages in newer_releases(name, apt_options):
        print(f"== downloading {packages[0]}, to unpack in {CACHE}", file=sys.stderr)
        try:
            call("apt-get", *apt_options, "download", *packages, cwd=into)
            return
        except Unavailable as failure:
            # A mirror's lists can be ahead of its files, or behind them.
            problem = failure
            for partial in into.glob("*.deb"):
                partial.unlink()
    raise problem


def unpack_kernel(name: str, download: Callable[[str, Path], None]) -> None:
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        download(name, Path(scratch))
        root = Path(scratch) / "root"
        for package in Path(scratch).glob("*.deb"):
            call("dpkg-deb", "-x", package, root)
        if not (root / "lib").exists():
            (root / "lib").symlink_to("usr/lib")
        (root / "boot").mkdir(exist_ok=True)
        for image in root.glob("lib/modules/*/vmlinuz"):
            if not any(root.glob("boot/vmlinuz-*")):
                shutil.copy(image, root / "boot" / f"vmlinuz-{image.parent.name}")
        call("depmod", "-b", root, Kernel(root).release)
        # Another run may have unpacked the same kernel meanwhile.
        with suppress(OSError):
            root.rename(CACHE / name)


def can_build_modules(version: str) -> bool:
    """The headers of a newer suite need that suite's compiler and C library."""
    name = version.removesuffix("-full")
    return name in META_PACKAGES | ARM64_KERNELS or (CACHE / name / "headers").exists()


def prepare(version: str) -> Kernel:
    """`version` is one of CHOICES, a MAJOR.MINOR, or a folder's name under build/guest.

    With the suffix "-full", the kernel boots fully preemptible.
    """
    missing = [tool for tool in TOOLS if not shutil.which(tool)]
    if missing:
        raise Unavailable(f"{', '.join(missing)} not found; scripts/test installs what is needed")
    name = version.removesuffix("-full")
    kernel = Kernel(CACHE / name, parameters="" if name == version else "preempt=full")
    if kernel.folder.exists():
        return kernel
    if name in META_PACKAGES | ARM64_KERNELS:
        unpack_kernel(name, download_from_debian_12)
    elif re.fullmatch(r"newest|\d+\.\d+", name):
        unpack_kernel(name, download_from_newer_suites)
    else:
        raise Unavailable(f"no kernel is called {version}; try {', '.join(CHOICES)} or MAJOR.MINOR")
    return kernel


def prepare_debuginfo(kernel: Kernel) -> Path:
    """Returns a folder with its vmlinux and the debuginfo of one module, dummy.ko."""
    folder = kernel.folder / "debuginfo"
    if folder.exists():
        return folder
    with tempfile.TemporaryDirectory(dir=CACHE) as name:
        scratch = Path(name)
        call(
            "apt-get",
            *debian_12_lists(),
            "download",
            f"linux-image-{kernel.release}-dbg",
            cwd=scratch,
        )
        (scratch / "kept").mkdir()
        script = "dpkg-deb --fsys-tarfile *.deb | tar -x -C kept --xform 's,.*/,,;s,-.*,,'"
        script += " --wildcards '*/debug/boot/vmlinux-*' '*/dummy.ko'"
        call("bash", "-eo", "pipefail", "-c", script, cwd=scratch)
        with suppress(OSError):
            (scratch / "kept").rename(folder)
    return folder


def unpack(name: str, packages: Sequence[str], apt_options: Sequence[str] = ()) -> Path:
    """For packages that must not be installed, since that would change this machine."""
    if (CACHE / name).exists():
        return CACHE / name
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        scratch = Path(folder)
        call("apt-get", *apt_options, "download", *packages, cwd=scratch)
        for package in scratch.glob("*.deb"):
            call("dpkg-deb", "-x", package, scratch / "root")
        with suppress(OSError):
            (scratch / "root").rename(CACHE / name)
    return CACHE / name


def prepare_crash_tools() -> None:
    """Installed, they would change how this machine reboots."""
    if not (CACHE / "tools").exists():
        depends = call("apt-cache", "depends", "--recurse", "--important", "kexec-tools")
        unpack("tools", CRASH_TOOLS + re.findall(r"^(lib(?:xen|yajl)\S+)", depends, re.MULTILINE))


def prepare_container_runtimes(*more: str) -> Path:
    """For guests alone. Returns the root of runc, or with `more` of that and those packages."""
    return unpack("-".join(["runc", *more[:1]]), ["runc", *more])


def prepare_prometheus() -> Path:
    """Returns the folder of its programs. Installed, they would listen on the network."""
    # Since Debian 13 it has a package of its own.
    tool = call("apt-cache", "pkgnames", "promtool").split()
    return unpack("prometheus", ["prometheus", "prometheus-node-exporter", *tool]) / "usr/bin"


def prepare_clickhouse() -> Path:
    """Returns the root of its server. Installed, that would listen on the network."""
    return unpack("clickhouse", ["clickhouse-server", "clickhouse-common"])


def prepare_otlp_schema() -> Path:
    """Returns the folder that holds opentelemetry/proto. Only the newer suites have it."""
    if not (CACHE / "otlp").exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as lists:
            unpack("otlp", ["opentelemetry-proto"], fetch_lists(Path(lists), NEWER_SUITES))
    return next((CACHE / "otlp").rglob("opentelemetry/proto/trace")).parents[2]


def prepare_herd() -> list[str | Path]:
    """Returns the command of herd7. Only the newer suites have it, so it needs their C library."""
    root = CACHE / "herd"
    if not root.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as lists:
            unpack("herd", ["herdtools7", "libc6"], fetch_lists(Path(lists), NEWER_SUITES))
    libraries = root / "usr/lib/x86_64-linux-gnu"
    loader = libraries / "ld-linux-x86-64.so.2"
    models = next(root.rglob("aarch64.cat")).parent
    return [loader, "--library-path", libraries, root / "usr/bin/herd7", "-set-libdir", models]


def prepare_servers() -> Path:
    """Returns the root of Debian's own servers. Installed, they would listen on the network."""
    if (CACHE / "servers").exists():
        return CACHE / "servers"
    postgres = re.findall(r"Depends: (postgresql-\d+)", call("apt-cache", "depends", "postgresql"))
    return unpack("servers", ["nginx", "memcached", "openssh-server", *postgres])
