"""Downloads Debian's packages of any suite or architecture, without touching this machine's own."""

import fcntl
import platform
import shlex
import subprocess
import sys
from datetime import date
from pathlib import Path
from typing import Sequence

ROOT = Path(__file__).resolve().parents[2]
CACHE = ROOT / "build" / "guest"
NEWER_SUITES = ["stable-backports", "testing", "unstable"]
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


class Unavailable(Exception):
    """No guest can run here, for the reason given."""


def call(*command: str | Path, cwd: Path | None = None) -> str:
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    if done.returncode:
        raise Unavailable(f"{shlex.join(map(str, command))} failed: {done.stderr.strip()}")
    return done.stdout


def own_suite() -> list[str]:
    codename = platform.freedesktop_os_release()["VERSION_CODENAME"]
    return [codename, f"{codename}-security"]


def debian_12_lists(architecture: str = "amd64") -> list[str]:
    """The same as fetch_lists(). The guests' kernels are those of Debian 12 on any release."""
    folder = CACHE / f"lists-{architecture}-{date.today()}"
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "fetched").exists():
            fetch_lists(folder, ["bookworm", "bookworm-security"], architecture)
            (folder / "fetched").touch()
    return ["-c", str(folder / "apt.conf")]


def mirror_of(suite: str) -> str:
    label = "Debian-Security" if suite.endswith("-security") else "Debian"
    targets = call("apt-get", "indextargets", "--format", "$(REPO_URI)", f"Label: {label}").split()
    if not targets:
        raise Unavailable(f"apt knows no mirror of {label}; run apt-get update")
    return targets[0]


def fetch_lists(folder: Path, suites: Sequence[str], architecture: str = "amd64") -> list[str]:
    """Fetches those suites' lists from this machine's own mirrors of Debian.

    Returns the options that make apt use them, as if nothing were installed.
    """
    for name in "lists/partial", "archives/partial", "parts":
        (folder / name).mkdir(parents=True, exist_ok=True)
    (folder / "sources.list").write_text(
        "".join(
            f"deb [signed-by={KEYRING} target=Packages] {mirror_of(suite)} {suite} main\n"
            for suite in suites
        )
    )
    (folder / "status").touch()
    (folder / "apt.conf").write_text(
        f"""#clear APT::Update;
        #clear APT::Default-Release;
        #clear APT::Architectures;
        APT::Architecture "{architecture}";
        APT::Architectures {{"{architecture}";}};
        Acquire::Retries "3";
        Debug::NoLocking "true";
        Dir::Etc::SourceList "{folder}/sources.list";
        Dir::Etc::SourceParts "{folder}/parts";
        Dir::State::Lists "{folder}/lists";
        Dir::State::status "{folder}/status";
        Dir::Cache "{folder}";
        Dir::Cache::pkgcache "pkgcache.bin";
        """
    )
    options = ["-c", str(folder / "apt.conf")]
    try:
        call("apt-get", *options, "update")
    except Unavailable as problem:
        # apt drops a suite that it cannot fetch or verify, and the others may be enough.
        print(f"== {problem}", file=sys.stderr)
    return options


def extract(package: Path, root: Path) -> None:
    """Unlike dpkg-deb -x, it keeps a /lib that is a link to /usr/lib."""
    script = 'dpkg-deb --fsys-tarfile "$0" | tar -xv --keep-directory-symlink -C "$1"'
    files = call("bash", "-eo", "pipefail", "-c", script, package, root)
    lists = root / "var/lib/dpkg/info"
    lists.mkdir(parents=True, exist_ok=True)
    (lists / f"{package.name.partition('_')[0]}.list").write_text(files)
