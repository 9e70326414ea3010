"""The versions of the runtimes that are tested. Only Debian's own are tested without --thorough."""

import shutil
import subprocess
import sys

import pytest

from support import ROOT, needs

# By program: its package in conda-forge, and the versions that come from there.
OTHERS = {
    "python3": ("python", ["3.10", "3.12", "3.13", "3.14", "3.15"]),
    "java": ("openjdk", ["21", "25"]),
    "node": ("nodejs", ["18", "20", "22", "24", "26"]),
    "go": ("go", ["1.18", "1.26"]),
}


def each_version(program):
    """A mark that gives a test the parameter `version`, for program_of()."""
    others = [pytest.param(each, marks=pytest.mark.other_version) for each in OTHERS[program][1]]
    return pytest.mark.parametrize("version", ["debian", *others])


def conda_folder(package, *options):
    folder = ROOT / "build/runtimes" / package.replace("=", "-")
    if not any(folder.glob("conda-meta/*.json")):
        if not shutil.which("micromamba"):
            pytest.skip(f"{package} comes from conda-forge, and micromamba is not installed")
        create = ["micromamba", "create", "-qy", "-p", folder, "-c", "conda-forge", package]
        subprocess.run([*create, *options], check=True, stdout=subprocess.DEVNULL)
    return folder


def from_conda(program, package):
    return str(conda_folder(package) / "bin" / program)


def program_of(program, version):
    if version != "debian":
        return from_conda(program, f"{OTHERS[program][0]}={version}")
    needs(program)
    return sys.executable if program == "python3" else program
