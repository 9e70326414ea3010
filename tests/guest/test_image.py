"""The image under containerd, with just the privileges and folders that the DaemonSet gives it."""

import re
import shutil

import pytest
import yaml

from containers import ContainerMachine
from guest_kernels import prepare_prometheus
from planted import SLOW
from support import ROOT, Snapshot

pytestmark = [pytest.mark.guest, pytest.mark.any_preemption]

_, DAEMON_SET = yaml.safe_load_all((ROOT / "packaging/kubernetes/lookback.yaml").read_text())
POD = DAEMON_SET["spec"]["template"]["spec"]
RECORDER, EXPORTER = POD["containers"]
ORDERS = "3f9c" * 16
DEFAULT_CAPABILITIES = """CHOWN DAC_OVERRIDE FSETID FOWNER MKNOD NET_RAW SETGID SETUID SETFCAP
    SETPCAP NET_BIND_SERVICE SYS_CHROOT KILL AUDIT_WRITE""".split()
START_CONTAINERD = """
modprobe overlay; mount -t bpf bpf /sys/fs/bpf; mkdir -p /var/lib/lookback /var/metrics
containerd >/tmp/containerd.log 2>&1 &
await 'ctr version >/dev/null 2>&1'; ctr image import /out/image.tar >/dev/null
# It stands for the pod, which has a name and a view of cgroups of its own.
mkdir /sys/fs/cgroup/pod
sh -c 'echo $$ >/sys/fs/cgroup/pod/cgroup.procs
    exec unshare --cgroup --uts sh -c "hostname pod; touch named; exec sleep inf"' &>/dev/null &
pod=/proc/$!/ns; await '[ -e named ]'
"""


def as_the_kubelet_would():
    """Options for `ctr run`. The guest's root cannot be pivoted from, and it has no AppArmor."""
    security = RECORDER["securityContext"]
    assert POD["hostPID"] and security["readOnlyRootFilesystem"] and "privileged" not in security
    assert security["seccompProfile"]["type"] == "RuntimeDefault"
    options = "--no-pivot --read-only --seccomp --with-ns pid:/proc/1/ns/pid".split()
    options += [f"--with-ns {kind}:$pod/{kind}" for kind in ("cgroup", "uts")]
    added = security["capabilities"]["add"]
    options += [f"--cap-drop CAP_{name}" for name in DEFAULT_CAPABILITIES if name not in added]
    options += [f"--cap-add CAP_{name}" for name in added]
    volumes = {each["name"]: each.get("hostPath", {}).get("path") for each in POD["volumes"]}
    for mount in RECORDER["volumeMounts"]:
        source = volumes[mount["name"]] or "/var/metrics"
        mode = "ro" if mount.get("readOnly") else "rw"
        options.append(
            f"--mount type=bind,src={source},dst={mount['mountPath']},options=rbind:{mode}"
        )
    return " ".join(options)


@pytest.mark.only_on("6.12")
def test_the_image_records_the_node_and_has_its_probe_and_metrics(boot, packages):
    exporter = "/src" / prepare_prometheus().relative_to(ROOT) / "prometheus-node-exporter"
    with boot(counts_instructions=True) as guest:
        shutil.copy(*packages.glob("*.oci.tar"), guest.out / "image.tar")
        machine = ContainerMachine(guest, packages=["containerd"])
        command = " ".join([*RECORDER["args"], SLOW, "--metrics-interval 1s"])
        probe = " ".join(RECORDER["livenessProbe"]["exec"]["command"])
        machine(
            f"{START_CONTAINERD} image=$(ctr image list -q | grep -m1 {RECORDER['image']})\n"
            f"ctr run {as_the_kubelet_would()} --cgroup /recorder $image recorder "
            f"lookback {command} </dev/null >/out/log 2>&1 &\n"
            f"await 'grep -q \"recording as\" /out/log || ! kill -0 $!'"
        )
        ask = f"ctr task exec --exec-id probe recorder {probe} </dev/null"
        assert "Config     /etc/lookback/lookback.conf" in machine(ask)
        cgroup = f"/kubepods/pod1234/{ORDERS}"
        victim = machine.runc(ORDERS, "planted mutex", cgroup)
        machine(
            f"ln -s /nowhere /var/log/containers/orders-7d9f_shop_app-{ORDERS}.log; {victim}\n"
            "await 'grep -q ^lookback_stalls_total /var/metrics/lookback.prom'\n"
            "cp /var/lib/lookback/lookback-000001-* /out/stall.lbk"
        )
        options = " ".join(EXPORTER["args"]).replace("=/metrics", "=/var/metrics")
        metrics = machine(
            f"setpriv --reuid {EXPORTER['securityContext']['runAsUser']} {exporter} {options} "
            ">/dev/null 2>&1 & await 'curl -so metrics 127.0.0.1:9464/metrics'\n"
            "kill $!; cat metrics"
        )
        machine("kill -STOP $(grep -oP '(?<=as pid )\\d+' /out/log)")
        assert "stopped" in machine(f"! {ask} 2>&1")
    assert "warning" not in (guest.out / "log").read_text()
    assert re.search(r'^lookback_stalls_total\{.*container="shop/app".*\} 1$', metrics, re.M)
    snapshot = Snapshot(guest.out / "stall.lbk")
    (stall,) = (each for each in snapshot.stalls() if each["kind"] == "span")
    assert (stall["container"]["pod"], stall["cgroup"]) == ("orders-7d9f", cgroup)
    assert "guilty_" in stall["verdict"] and snapshot.info["hostname"] == "guest"
