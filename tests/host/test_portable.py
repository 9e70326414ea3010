"""The self-contained archive, the image, and the manifests for Kubernetes."""

import json
import re
import shutil
import subprocess

import pytest
import yaml

from servers import free_port
from support import ROOT, Build, Lookback, Snapshot, needs, needs_recording, spins, wait_for
from versions import conda_folder

pytestmark = pytest.mark.slow
MANIFESTS = ROOT / "packaging/kubernetes/lookback.yaml"


@pytest.fixture
def run(work):
    with Lookback(Build("release"), work) as driver:
        yield driver


def test_the_archive_records_and_reads_in_an_empty_root(run, packages):
    needs_recording()
    root = run.work / "root"
    for folder in "any where", "proc", "sys", "tmp":
        (root / folder).mkdir(parents=True)
    (archive,) = packages.glob("*.tar.gz")
    run.execute("tar", "-xf", archive, "-C", root / "any where", "--strip-components=1")
    (root / "lookback").symlink_to("any where/bin/lookback")
    source = ROOT / "tests/workloads/spinner.c"
    run.execute("gcc", "-static", "-O1", "-DSPIN=spin_alpha", source, "-o", root / "alpha")
    script = "mount -t proc proc root/proc; mount --rbind /sys root/sys\n"
    script += "chroot root /lookback run --slow none --dir /out -- /alpha 300"
    assert "warning" not in run.execute("unshare", "--mount", "sh", "-ec", script).stderr
    (path,) = root.glob("out/*.lbk")
    assert spins(Snapshot(path).samples()) == {"spin_alpha"}
    printed = run.execute("chroot", root, "/lookback", "print", f"/out/{path.name}").stdout
    assert printed == run("print", path).stdout and " lookback " in printed

    shutil.rmtree(root / "any where/lib")
    said = run.execute("chroot", root, "/lookback", "--version", status=126).stderr
    assert "needs the archive's lib beside it" in said


def test_umoci_unpacks_the_image_that_the_manifest_names(run, packages):
    needs("umoci")
    needs_recording()
    _, daemon_set = yaml.safe_load_all(MANIFESTS.read_text())
    name = daemon_set["spec"]["template"]["spec"]["containers"][0]["image"]
    (image,) = packages.glob("*.oci.tar")
    run.shell(f"mkdir image; tar -xf {image} -C image; umoci unpack --image image:{name} bundle")
    command = json.loads((run.work / "bundle/config.json").read_text())["process"]["args"]
    check = run.execute("chroot", "bundle/rootfs", "/bin/sh", "-c", f"{command[0]} --version")
    assert command[1:] == ["daemon"] and check.stdout.split()[:2] == name.split(":")
    licences = run.work / "bundle/rootfs/usr/local/share/doc/lookback/licences"
    assert {"libc6", "libbpf1", "busybox-static"} <= {path.name for path in licences.iterdir()}


def start_api_server(run):
    """Returns the command that talks to it. It is alone, so no pod is ever started."""
    etcd = conda_folder("etcd") / "bin/etcd"
    server = conda_folder("kubernetes-server") / "bin/kube-apiserver"
    kubectl = conda_folder("kubernetes-client") / "bin/kubectl"
    clients, peers, port = (free_port() for _ in range(3))
    store = f"http://127.0.0.1:{clients}"
    quiet = dict(stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    options = f"--listen-client-urls={store} --advertise-client-urls={store}"
    run.start(etcd, *options.split(), f"--listen-peer-urls=http://127.0.0.1:{peers}", **quiet)
    run.shell("openssl genrsa -out key 2048; echo test,test,1,system:masters >tokens")
    options = f"""--etcd-servers={store} --bind-address=127.0.0.1 --advertise-address=127.0.0.1
        --secure-port={port} --endpoint-reconciler-type=none --cert-dir=certificates
        --token-auth-file=tokens --service-account-issuer=test --service-account-key-file=key
        --service-account-signing-key-file=key --disable-admission-plugins=ServiceAccount"""
    run.start(server, *options.split(), **quiet)
    client = [kubectl, f"--server=https://127.0.0.1:{port}", "--token=test", "--cache-dir=cache"]
    client += ["--kubeconfig=/dev/null", "--insecure-skip-tls-verify"]
    wait_for(lambda: run.execute(*client, "get", "--raw=/readyz", status=None).stdout == "ok")
    return client


@pytest.mark.other_version
def test_a_real_api_server_accepts_the_manifests_and_their_pod(run):
    apply = [*start_api_server(run), "apply", "--validate=strict", "--warnings-as-errors", "-f"]
    assert "daemonset.apps/lookback created" in run.execute(*apply, MANIFESTS).stdout
    _, daemon_set = yaml.safe_load_all(MANIFESTS.read_text())
    pod = dict(daemon_set["spec"]["template"], apiVersion="v1", kind="Pod")
    pod["metadata"] |= dict(name="one", namespace="lookback")
    assert "pod/one created" in run.execute(*apply, "-", input=json.dumps(pod)).stdout
    misspelt = MANIFESTS.read_text().replace("hostPID", "hostPid")
    assert re.search("unknown field", run.execute(*apply, "-", input=misspelt, status=1).stderr)
