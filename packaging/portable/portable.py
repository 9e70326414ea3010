"""Makes the self-contained archive and the OCI image. scripts/package runs this."""

import argparse
import gzip
import hashlib
import io
import json
import os
import re
import shutil
import subprocess
import tarfile
import tempfile
from datetime import datetime, timezone
from pathlib import Path

LAUNCHER = Path(__file__).with_name("launcher.c")
# What the program loads only when it needs them. libdebuginfod would bring curl and TLS along.
LOADED_LATER = ["libkdumpfile.so.*", "libgcc_s.so.*"]
MEDIA = "application/vnd.oci.image."


def said(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


class Debian:
    """The root whose libraries are taken: this machine's, or one unpacked for a cross build."""

    def __init__(self, root: Path, compiler: str) -> None:
        self.root = root
        self.compiler = [compiler, f"--sysroot={root}"]
        self.libraries = root / "usr/lib" / said(compiler, "-print-multiarch").strip()

    def needs_of(self, names: list[str]) -> set[str]:
        """Those libraries, and all that they need."""
        found: set[str] = set()
        while names:
            if (name := names.pop()) not in found:
                found.add(name)
                names += needed_by(self.libraries / name)
        return found

    def copy_licences(self, files: set[str], into: Path) -> None:
        """Each package's copyright file, for those that have files of these names."""
        into.mkdir(parents=True, exist_ok=True)
        for listing in (self.root / "var/lib/dpkg/info").glob("*.list"):
            package = listing.stem.partition(":")[0]
            source = self.root / "usr/share/doc" / package / "copyright"
            paths = listing.read_text().splitlines()
            if source.exists() and any(is_one_of(path, files) for path in paths):
                shutil.copyfile(source, into / package)


def is_one_of(path: str, files: set[str]) -> bool:
    folder, _, name = path.rpartition("/")
    return name in files and folder.endswith(("-linux-gnu", "/bin"))


def needed_by(path: Path) -> list[str]:
    return re.findall(r"\(NEEDED\).*\[(.*)\]", said("readelf", "-d", path))


def make_tree(installed: Path, debian: Debian, tree: Path) -> None:
    """`installed` holds what `meson install` has put under the prefix /usr and in /etc."""
    own = tree / "lib/lookback"
    for folder in tree / "bin", own / "loader", tree / "etc/lookback":
        folder.mkdir(parents=True)
    program = shutil.copy(installed / "usr/bin/lookback", own)
    flags = "-static -s -O2 -Wall -Werror -D_GNU_SOURCE".split()
    said(*debian.compiler, *flags, LAUNCHER, "-o", tree / "bin/lookback")
    later = [min(debian.libraries.glob(pattern)).name for pattern in LOADED_LATER]
    libraries = debian.needs_of(needed_by(program) + later)
    for name in libraries:
        is_loader = name.startswith("ld-linux")
        shutil.copyfile(debian.libraries / name, own / ("loader/lookback" if is_loader else name))
    (own / "loader/lookback").chmod(0o755)
    debian.copy_licences(libraries, tree / "share/doc/lookback/licences")
    shutil.copytree("/usr/share/common-licenses", tree / "share/doc/lookback/common-licenses")
    shutil.copy("LICENSE", tree / "share/doc/lookback")
    shutil.copy("packaging/lookback.conf", tree / "etc/lookback")
    (tree / "lib/systemd/system").mkdir(parents=True)
    (tree / "lib/systemd/system/lookback.service").write_text(
        Path("packaging/lookback.service.in").read_text().replace("@bindir@", "/usr/local/bin")
    )


def make_root(tree: Path, debian: Debian, root: Path) -> None:
    """The archive, and busybox: hooks need a shell, and `kubectl cp` needs tar."""
    shutil.copytree(tree, root / "usr/local", symlinks=True)
    (root / "usr/local/etc").rename(root / "etc")
    for folder in "bin dev proc root run sys tmp var/lib/lookback".split():
        (root / folder).mkdir(parents=True)
    (root / "tmp").chmod(0o1777)
    (root / "etc/passwd").write_text("root:x:0:0:root:/root:/bin/sh\n")
    (root / "etc/group").write_text("root:x:0:\n")
    shutil.copy(debian.root / "bin/busybox", root / "bin")
    for name in "sh cat cp date env grep gzip logger ls mv rm sed sleep tar wget".split():
        (root / "bin" / name).symlink_to("busybox")
    debian.copy_licences({"busybox"}, root / "usr/local/share/doc/lookback/licences")


def tar_of(folder: Path, top: str, seconds: int) -> bytes:
    """It depends on nothing but the files' contents and modes."""

    def plain(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        entry.uid = entry.gid = 0
        entry.uname = entry.gname = ""
        entry.mtime = seconds
        return entry

    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for path in [folder] if top else sorted(folder.iterdir()):
            archive.add(path, top or path.name, filter=plain)
    return data.getvalue()


def packed(data: bytes) -> bytes:
    return gzip.compress(data, 6, mtime=0)


def digest_of(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def write_layout(layer: bytes, options: argparse.Namespace, layout: Path) -> None:
    """An OCI image layout. It also has the list that older Docker engines look for."""
    (layout / "blobs/sha256").mkdir(parents=True)

    def store(kind: str, content: object) -> dict[str, object]:
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        (layout / "blobs" / digest_of(data).replace(":", "/")).write_bytes(data)
        return dict(mediaType=MEDIA + kind, digest=digest_of(data), size=len(data))

    platform = dict(architecture=options.architecture, os="linux")
    running = dict(
        Entrypoint=["/usr/local/bin/lookback"],
        Cmd=["daemon"],
        Env=["PATH=/usr/local/bin:/bin", "HOME=/root"],
    )
    config = store(
        "config.v1+json",
        dict(
            platform,
            created=f"{datetime.fromtimestamp(options.seconds, timezone.utc):%Y-%m-%dT%H:%M:%SZ}",
            config=running,
            rootfs=dict(type="layers", diff_ids=[digest_of(layer)]),
        ),
    )
    files = store("layer.v1.tar+gzip", packed(layer))
    kind = "manifest.v1+json"
    manifest = store(
        kind, dict(schemaVersion=2, mediaType=MEDIA + kind, config=config, layers=[files])
    )
    name = f"lookback:{options.version}"
    entry = dict(
        manifest, platform=platform, annotations={"org.opencontainers.image.ref.name": name}
    )
    config_path, layer_path = (
        f"blobs/{each['digest']}".replace(":", "/") for each in (config, files)
    )
    for file, content in {
        "oci-layout": dict(imageLayoutVersion="1.0.0"),
        "index.json": dict(schemaVersion=2, manifests=[entry]),
        "manifest.json": [dict(Config=config_path, RepoTags=[name], Layers=[layer_path])],
    }.items():
        (layout / file).write_text(json.dumps(content))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "installed", "debian", "out":
        parser.add_argument(f"--{name}", type=Path, required=True)
    for name in "compiler", "architecture", "version":
        parser.add_argument(f"--{name}", required=True)
    parser.add_argument("--seconds", type=int, required=True)
    options = parser.parse_args()
    os.umask(0o022)
    debian = Debian(options.debian, options.compiler)
    stem = f"lookback-{options.version}-{options.architecture}"
    with tempfile.TemporaryDirectory() as scratch:
        tree, root, layout = (Path(scratch, name) for name in ("tree", "root", "layout"))
        make_tree(options.installed, debian, tree)
        make_root(tree, debian, root)
        write_layout(tar_of(root, "", options.seconds), options, layout)
        for name, data in {
            f"{stem}.tar.gz": packed(tar_of(tree, stem, options.seconds)),
            f"{stem}.oci.tar": tar_of(layout, "", options.seconds),
        }.items():
            (options.out / name).write_bytes(data)
            print(options.out / name)


if __name__ == "__main__":
    main()
