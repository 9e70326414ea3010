"""Runs real containers in a guest. Each has an image of its own, with the programs in /app."""

import json
from pathlib import Path

from debian_packages import ROOT
from guest_kernels import prepare_container_runtimes
from machine import Machine

SHARED = "/usr", "/src", "/run/lookback", "/var/shared"
SETUP = """
[ -e /etc/lookback-guest ]
mkdir -p /var/shared /var/log/containers /var/images /run/lookback /dev/pts
mount -t devpts devpts /dev/pts
echo root:x:0:0::/root:/bin/sh >/etc/passwd; echo root:x:0: >/etc/group
"""
VERSION_2 = "echo +cpu +memory +pids >/sys/fs/cgroup/cgroup.subtree_control"
VERSION_1 = """
umount /sys/fs/cgroup; mount -t tmpfs tmpfs /sys/fs/cgroup; cd /sys/fs/cgroup
for name in cpu memory devices freezer; do mkdir $name; mount -t cgroup -o $name cgroup $name; done
"""
HYBRID = f"""{VERSION_1}
mkdir systemd unified
mount -t cgroup -o none,name=systemd cgroup systemd; mount -t cgroup2 cgroup unified
"""


def make_image(name):
    return f"""
mkdir -p /var/images/{name}; (cd /var/images/{name}; mkdir -p app usr src proc dev sys tmp etc
for folder in bin lib lib64; do ln -sfn usr/$folder $folder; done
cp /src/build/release/tests/planted app/; cp /usr/bin/redis-check-rdb app/redis-server)
"""


def specification(image, command, cgroup, annotations=None, resources=None):
    """As the OCI's runtimes take it. It keeps the guest's network."""
    binds = [dict(destination=path, source=path, options=["rbind"]) for path in SHARED]
    allowed = ["CAP_SYS_NICE", "CAP_DAC_OVERRIDE"]
    return dict(
        ociVersion="1.0.2",
        root=dict(path=f"/var/images/{image}"),
        process=dict(
            args=command.split(),
            cwd="/tmp",
            user=dict(uid=0, gid=0),
            env=["PATH=/app:/usr/bin", "LD_LIBRARY_PATH=/src/build/release/src/lib", "KEY=hunter2"],
            capabilities=dict.fromkeys(["bounding", "effective", "permitted"], allowed),
        ),
        mounts=[dict(destination="/proc", type="proc", source="proc"), *binds],
        annotations=annotations or {},
        linux=dict(
            namespaces=[dict(type=name) for name in ("pid", "mount")],
            cgroupsPath=cgroup,
            resources=resources or {},
        ),
    )


class ContainerMachine(Machine):
    def __init__(self, guest, cgroups=VERSION_2, packages=()):
        super().__init__(guest)
        self.root = Path("/src") / prepare_container_runtimes(*packages).relative_to(ROOT)
        self(SETUP + cgroups)

    def __call__(self, script):
        paths = f"PATH=$PATH:{self.root}/usr/sbin:{self.root}/usr/bin"
        libraries = (
            f"LD_LIBRARY_PATH={self.root}/usr/lib/x86_64-linux-gnu:{self.root}/lib/x86_64-linux-gnu"
        )
        return super().__call__(f"export {paths} {libraries}\n{script}")

    def bundle(self, id, *arguments, **options):
        """Returns its folder in the guest."""
        (self.out / id).mkdir(exist_ok=True)
        (self.out / id / "config.json").write_text(
            json.dumps(specification(id[:8], *arguments, **options))
        )
        self(make_image(id[:8]))
        return f"/out/{id}"

    def runc(self, id, *arguments, **options):
        """Returns the command that runs it to its end. The guest's root cannot be pivoted from."""
        return f"runc run --no-pivot --bundle {self.bundle(id, *arguments, **options)} {id}"
