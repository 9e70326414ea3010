"""Runs commands in QEMU, on Debian's kernels, with no network.

A guest sees the host's /usr, this project at /src (both read-only), and one shared folder at /out.
An arm64 guest has Debian's arm64 packages for /usr, and the cross build at /src/build/release.
A warning, oops, stall or lockup in its kernel's log is a failure.
"""

import argparse
import json
import os
import re
import select
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Sequence, TextIO

import foreign_root
from debian_packages import ROOT, Unavailable, call
from guest_kernels import (
    CHOICES,
    PREEMPTIBLE_KERNELS,
    STOCK_KERNELS,
    Kernel,
    prepare,
    prepare_clickhouse,
    prepare_container_runtimes,
    prepare_crash_tools,
    prepare_debuginfo,
    prepare_prometheus,
    prepare_servers,
)

# thread=single, because threaded emulation crashes when the kernel patches its code.
# -cx16, because QEMU 7.2 can garble the flags at a cmpxchg16b, which panics the guest.
X86_64 = "qemu-system-x86_64 -cpu qemu64,-cx16".split()
# It signs return addresses, by an algorithm that is quick to emulate.
ARM64 = "qemu-system-aarch64 -machine virt,gic-version=3 -cpu max,pauth-impdef=on,sve=off".split()
QEMU = "-accel tcg,thread=single -nodefaults -nic none -display none -serial stdio".split()
# On a busy host, the check of the timer can fail, and the kernel then panics as it boots.
KERNEL_PARAMETERS = "console=ttyS0 console=ttyAMA0 quiet panic=-1 oops=panic no_timer_check"
COUNTING = ["-icount", "shift=0"]
# For a boot, or one job. Emulation on a busy machine is very slow.
PATIENCE_SECONDS = 400
READY = "lookback-guest: ready"
# How the kernel begins a warning, an oops, a panic, or a report of a stall or lockup.
COMPLAINT = re.compile(
    r"WARNING: (?:.*CPU[:#]|possible |suspicious |inconsistent |bad |kernel )|\bBUG\b|\bOops\b"
    r"|general protection fault[:,]|Kernel panic|UBSAN:|(?i:hard lockup on)"
    r"|\brcu\w* (?:self-)?detected (?:expedited )?stall|task .* blocked .*for more than \d+ seconds"
)


class GuestFailed(Exception):
    """The guest hung, died or complained. The message ends with its console or log."""


def check_kernel_log(log: str, expected: Sequence[str] = ()) -> None:
    """Fails at the first complaint that none of the patterns in `expected` matches."""
    lines = log.splitlines()
    for number, line in enumerate(lines):
        if COMPLAINT.search(line) and not any(re.search(pattern, line) for pattern in expected):
            raise GuestFailed("the kernel complained:\n" + "\n".join(lines[number : number + 60]))


def make_initramfs(kernel: Kernel, usr: Path, scratch: Path) -> Path:
    tree = scratch / "tree"
    for name in "dev etc kernel modules out proc run src sys tmp usr var".split():
        (tree / name).mkdir(parents=True)
    for name in "bin", "sbin", "lib", "lib64":
        (tree / name).symlink_to(f"usr/{name}")
    tree.chmod(0o755)
    shutil.copy(usr / "bin/busybox", tree / "busybox")
    shutil.copy(ROOT / "tests/harness/guest-init", tree / "init")
    (tree / "etc" / "lookback-guest").touch()
    plan = call(
        "modprobe",
        "-d",
        kernel.folder,
        "-S",
        kernel.release,
        "--show-depends",
        "-a",
        "virtio_pci",
        "9pnet_virtio",
        "9p",
    )
    modules = dict.fromkeys(re.findall(r"^insmod (.*\.ko(?:\.xz)?)", plan, re.MULTILINE))
    for number, module in enumerate(modules):
        copy = shutil.copy(module, tree / "modules" / f"{number:02}-{Path(module).name}")
        if module.endswith(".xz"):
            call("xz", "-d", copy)
    call("sh", "-c", "find . | cpio --quiet -o -H newc -R 0:0 >../initramfs", cwd=tree)
    return scratch / "initramfs"


def share(tag: str, folder: Path, writable: bool = False) -> list[str]:
    path = str(folder).replace(",", ",,")
    mode = "" if writable else ",readonly=on"
    return [
        "-virtfs",
        f"local,path={path},mount_tag={tag},security_model=none,multidevs=remap{mode}",
    ]


class Guest:
    """A booted guest. Processes that a job leaves in the background live on.

    `expects` has patterns for the kernel's complaints that a test provokes on purpose.
    """

    def __init__(
        self,
        version: str,
        out: Path,
        cpus: str = "2",
        append: str = "",
        kernel: Kernel | None = None,
        reboots: bool = False,
        disk: Path | None = None,
        counts_instructions: bool = False,
        expects: Sequence[str] = (),
        has_runtimes: bool = False,
        qemu_options: Sequence[str] = (),
    ) -> None:
        kernel = self.kernel = kernel or prepare(version)
        usr = (foreign_root.prepare_root(has_runtimes) if kernel.is_arm64 else Path("/")) / "usr"
        self.version = version
        self.out = out
        self.expects = expects
        self.console = ""
        self.checked_lines: set[str] = set()
        self.job_count = 0
        self.jobs = out / ".jobs"
        self.jobs.mkdir(parents=True)
        self.monitor, theirs = socket.socketpair()
        self.replies = self.monitor.makefile()
        drive = ["-drive", f"file={disk},format=raw,if=virtio"] if disk else []
        with tempfile.TemporaryDirectory() as scratch, theirs:
            initramfs = shutil.copy(make_initramfs(kernel, usr, Path(scratch)), self.jobs)

            # -no-reboot, because a guest that panicked could otherwise pass on its second boot.
            self.qemu = subprocess.Popen(
                [
                    *(ARM64 if kernel.is_arm64 else X86_64),
                    *QEMU,
                    "-m",
                    "2048" if has_runtimes else "1024",
                    *([] if reboots else ["-no-reboot"]),
                    *drive,
                    *qemu_options,
                    *(COUNTING if counts_instructions else []),
                    "-chardev",
                    f"socket,id=monitor,fd={theirs.fileno()}",
                    "-mon",
                    "monitor,mode=control",
                    "-smp",
                    cpus,
                    "-kernel",
                    str(kernel.image),
                    "-initrd",
                    initramfs,
                    "-append",
                    f"{KERNEL_PARAMETERS} {kernel.parameters} {append}",
                    *share("usr", usr),
                    *share("src", ROOT),
                    *share("kernel", kernel.folder),
                    *share("out", out, writable=True),
                ],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[theirs.fileno()],
            )
        self.await_console(READY, PATIENCE_SECONDS)
        self.order("qmp_capabilities")

    def order(self, command: str, **arguments: object) -> None:
        """Gives QEMU itself a command, and waits until that is done."""
        self.monitor.sendall(json.dumps({"execute": command, "arguments": arguments}).encode())
        while "return" not in (reply := json.loads(self.replies.readline())):
            if "error" in reply:
                raise GuestFailed(f"{command}: {reply['error']}")

    def await_console(self, pattern: str, seconds: float) -> re.Match[str]:
        assert self.qemu.stdout
        deadline = time.monotonic() + seconds
        while not (found := re.search(pattern, self.console)):
            left = max(deadline - time.monotonic(), 0)
            ready = select.select([self.qemu.stdout], [], [], left)[0]
            data = os.read(self.qemu.stdout.fileno(), 65536) if ready else b""
            if not data:
                self.close()
                what = "died" if ready else f"gave no answer in {seconds:.0f} s"
                raise GuestFailed(f"the {self.version} guest {what}:\n{self.console[-4000:]}")
            self.console += data.decode(errors="replace")
        return found

    def check_log(self, log: str) -> None:
        """Judges each line once, so that one complaint fails one test of a shared guest."""
        new = [line for line in log.splitlines() if line not in self.checked_lines]
        self.checked_lines.update(new)
        check_kernel_log("\n".join(new), self.expects)

    def submit(self, script: str) -> Path:
        """Starts a bash script that stops at its first failure."""
        if self.qemu.poll() is not None:
            raise GuestFailed(f"the {self.version} guest is gone:\n{self.console[-4000:]}")
        assert self.qemu.stdin
        self.job_count += 1
        job = self.jobs / f"{self.job_count}.sh"
        job.write_text(f"set -euo pipefail\n{script}\n")
        self.qemu.stdin.write(f"{self.job_count}\n".encode())
        self.qemu.stdin.flush()
        return job

    def restart(self, script: str) -> str:
        """Runs a script that ends the kernel, and awaits the next. Returns the console's text."""
        self.console = ""
        # The log ends with the kernel and the console leaves warnings out, but it shows a panic.
        job = self.submit(f"echo 1 >/proc/sys/kernel/panic_on_warn\n{script}")
        if self.await_console(rf"{READY}|job {self.job_count} ended", PATIENCE_SECONDS)[0] != READY:
            raise GuestFailed(
                f"the kernel outlived:\n{script}\n{job.with_suffix('.err').read_text()}"
            )
        self.check_log(self.console)
        return self.console

    def run(
        self, script: str, seconds: float = PATIENCE_SECONDS
    ) -> "subprocess.CompletedProcess[str]":
        job = self.submit(script)
        ended = self.await_console(rf"job {self.job_count} ended with (\d+)\.", seconds)
        self.check_log(job.with_suffix(".log").read_text(errors="replace"))
        out, err = (job.with_suffix(kind).read_text(errors="replace") for kind in (".out", ".err"))
        return subprocess.CompletedProcess(script, int(ended[1]), out, err)

    def check(self, script: str) -> str:
        """Returns the output of a script that must succeed."""
        done = self.run(script)
        if done.returncode:
            raise GuestFailed(f"status {done.returncode} from:\n{script}\n{done.stderr}")
        return done.stdout

    def switch_root(self, folder: str, init: str) -> None:
        """Deletes the initramfs, and runs another init, which must take jobs as ours does."""
        assert self.qemu.stdin
        self.qemu.stdin.write(f"switch_root {folder} {init}\n".encode())
        self.qemu.stdin.flush()

    def close(self) -> None:
        if self.qemu.stdout and not self.qemu.stdout.closed:
            self.qemu.kill()
            self.console += self.qemu.communicate()[0].decode(errors="replace")
        self.replies.close()
        self.monitor.close()

    def __enter__(self) -> "Guest":
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self.close()
        if not failure:
            # The last line may have been cut, and then cannot be told from an expected one.
            self.check_log(self.console.rpartition("\n")[0])


def relay(path: Path, stream: TextIO, has_ended: threading.Event) -> None:
    """Copies a file while a job writes it."""
    offset, is_last = 0, False
    while not is_last:
        is_last = has_ended.wait(0.2)
        with suppress(FileNotFoundError), open(path, "rb") as file:
            file.seek(offset)
            offset += stream.buffer.write(file.read())
            stream.flush()


def run_once(version: str, command: Sequence[str], options: argparse.Namespace) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        out = options.out / version if options.out else Path(scratch)
        shutil.rmtree(out / ".jobs", ignore_errors=True)
        with Guest(version, out.resolve(), options.cpus, options.append) as guest:
            print(f"== Linux {version}", file=sys.stderr)
            has_ended = threading.Event()
            with ThreadPoolExecutor() as pool:
                pool.submit(relay, guest.jobs / "1.out", sys.stdout, has_ended)
                pool.submit(relay, guest.jobs / "1.err", sys.stderr, has_ended)
                try:
                    script = command[0] if len(command) == 1 else shlex.join(command)
                    return guest.run(script, options.timeout).returncode
                finally:
                    has_ended.set()


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/guest", description=__doc__)
    parser.add_argument("--kernel", help=f"only this one: {', '.join(CHOICES)}, or MAJOR.MINOR")
    parser.add_argument("--cpus", default="2", help="QEMU's -smp")
    parser.add_argument("--append", default="", help="more kernel parameters")
    parser.add_argument("--out", type=Path, help="keep each guest's /out in OUT/VERSION")
    parser.add_argument("--timeout", type=float, default=600, help="in seconds")
    parser.add_argument("--prepare", action="store_true", help="only fetch the kernels")
    parser.add_argument("command", nargs=argparse.REMAINDER, help="words, or one bash script")
    options = parser.parse_args()
    if not options.command and not options.prepare:
        parser.error("name a command")
    status = 0
    versions = STOCK_KERNELS + (PREEMPTIBLE_KERNELS + ["arm64-16k"] if options.prepare else [])
    try:
        for version in [options.kernel] if options.kernel else versions:
            prepare(version)
            prepare_crash_tools()
            if version.startswith("arm64"):
                foreign_root.prepare_root()
            if version.startswith("arm64") and options.command:
                foreign_root.build()
            if options.command:
                status = run_once(version, options.command, options) or status
        if options.prepare and not options.kernel:
            prepare_prometheus()
            prepare_servers()
            prepare_container_runtimes()
            prepare_clickhouse()
            prepare_debuginfo(prepare("cloud"))
    except (Unavailable, GuestFailed) as problem:
        print(f"guest: {problem}", file=sys.stderr)
        return 1
    return status


if __name__ == "__main__":
    sys.exit(main())
