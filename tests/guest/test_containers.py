"""Containers of real runtimes: their names, their limits, and `--container`."""

import json
import sqlite3
import subprocess

import pytest

import lbk
from containers import HYBRID, SHARED, VERSION_1, VERSION_2, ContainerMachine, make_image

pytestmark = [pytest.mark.guest, pytest.mark.any_preemption]

ORDERS, AGAIN = "a" * 64, "c" * 64
POD = "/kubepods.slice/kubepods-pod0f3c8a52_7d1e_4c55_9a10_5b2f6e9d4c71.slice"
IN_POD = dict(id=ORDERS, name="app", pod="orders-7d9f", namespace="shop")
SLOW = "--slow span:request=50ms --cooldown 0"
# The guest's clock counts its instructions, so that a busy host is never the cause of a stall.
UNDISTURBED = dict(counts_instructions=True)
CUE = "/var/shared/cue"


def in_pod(id):
    return f"{POD}/cri-containerd-{id}.scope"


def kubelets_link(id, pod="orders-7d9f"):
    return f"ln -s /nowhere /var/log/containers/{pod}_shop_app-{id}.log"


def span_of(snapshot):
    (stall,) = (each for each in snapshot.stalls() if each["kind"] == "span")
    print(stall["verdict"], stall["advice"])
    return stall


def read(snapshot, *arguments):
    return subprocess.check_output([snapshot.build.lookback, *map(str, arguments)], text=True)


@pytest.mark.routinely_on("6.12")
def test_a_noisy_neighbour_and_its_victim_are_named_after_both_are_gone(boot, work):
    with boot(**UNDISTURBED) as guest:
        machine = ContainerMachine(guest)
        victim = machine.runc(ORDERS, f"planted outside {CUE}", in_pod(ORDERS))
        hog = machine.runc("nightly", f"planted stranger {CUE}", "/nightly")
        machine(f"start {SLOW} --after 1h; mkfifo {CUE}; {kubelets_link(ORDERS)}")
        machine(f"{hog} & {victim}; wait; rm -r /var/log/containers/* /var/images/*")
        snapshot = machine.snapshot()
    stall = span_of(snapshot)
    cause = stall["cause"]
    assert (stall["container"], stall["cgroup"], stall["inner_pid"]) == (IN_POD, in_pod(ORDERS), 1)
    assert cause["container"] == dict(id="nightly", name="nightly", pod=None, namespace=None)
    assert f"victim ({stall['tid']}) of the container shop/orders-7d9f took" in stall["verdict"]
    assert f"culprit ({cause['tid']}) of the container nightly" in stall["verdict"]
    guilty = next(frame for frame in cause["stack"] if frame["function"] == "guilty_loop")
    assert guilty["binary"] == "/app/planted"

    assert ", container shop/orders-7d9f/app\n" in read(snapshot, "top", snapshot.path)
    assert stall["verdict"] in read(snapshot, "explain", "--container", "app", snapshot.path)
    assert read(snapshot, "explain", "--container", "other", snapshot.path).startswith(
        "No stall in other;"
    )
    for format in "perfetto", "otlp":
        read(snapshot, "export", "-f", format, "-o", work / format, snapshot.path)
    assert (
        b"orders-7d9f" in (work / "perfetto").read_bytes()
        and "orders-7d9f" in (work / "otlp").read_text()
    )
    summary = read(snapshot, "summary", "--container", "shop/orders-7d9f", snapshot.path)
    assert "in guilty_loop, of culprit, in the container nightly" in summary
    read(snapshot, "export", "-o", work / "out.db", snapshot.path)
    tasks = sqlite3.connect(work / "out.db").execute(
        "SELECT DISTINCT name, pod FROM tasks WHERE container_name = 'app'"
    )
    assert {("victim", "orders-7d9f"), ("bystander", "orders-7d9f")} <= set(tasks)


# Later kernels lack the memory controller of version 1.
@pytest.mark.only_on("6.1")
@pytest.mark.parametrize("cgroups", [VERSION_2, VERSION_1, HYBRID], ids=["2", "1", "hybrid"])
def test_a_stall_gives_the_limit_that_its_container_has_hit(boot, cgroups):
    with boot() as guest:
        machine = ContainerMachine(guest, cgroups)
        machine("modprobe zram; echo 256M >/sys/block/zram0/disksize; mkswap /dev/zram0")
        machine(f"swapon /dev/zram0; start {SLOW} --after 1h; {kubelets_link(ORDERS)}")
        quota = dict(cpu=dict(quota=20_000, period=100_000))
        machine(machine.runc(ORDERS, "planted busy", in_pod(ORDERS), resources=quota))
        throttled = span_of(machine.snapshot())
        small = dict(memory=dict(limit=24 << 20))
        machine(f"start {SLOW} --after 1h")
        machine(machine.runc("tight", "planted reclaim /dev/null 24", "/tight", resources=small))
        squeezed = span_of(machine.snapshot())
    assert "(container shop/orders-7d9f/app: 20 ms in every 100 ms)" in throttled["verdict"]
    assert throttled["advice"].startswith(
        "raise the CPU limit of the container shop/orders-7d9f/app"
    )
    assert squeezed["cause"]["memory_limit_bytes"] == 24 << 20
    assert "reclaiming memory (at its cgroup's limit of 24 MiB)" in squeezed["verdict"]
    assert "the memory limit of the container tight" in squeezed["advice"]


@pytest.mark.only_on("6.1")
@pytest.mark.parametrize("cgroups", [VERSION_2, VERSION_1], ids=["2", "1"])
def test_the_scope_follows_a_container_through_a_restart(boot, cgroups):
    def serve(id, cgroup, port):
        run = machine.runc(id, f"redis-server --port {port} --enable-debug-command yes", cgroup)
        machine(f"{run} >/dev/null 2>&1 & await 'redis-cli -p {port} ping'")

    def stall(port):
        machine(f"redis-cli -p {port} debug sleep 0.5; redis-cli -p {port} shutdown nosave")

    with boot() as guest:
        machine = ContainerMachine(guest, cgroups)
        machine(f"{kubelets_link(ORDERS)}; {kubelets_link(AGAIN, 'orders-51be')}")
        serve(ORDERS, in_pod(ORDERS), 7001)
        machine(
            "start --container app --slow request=400ms --after 1h --metrics /out/lookback.prom"
        )
        serve("other", "/other", 7002)
        stall(7001)
        stall(7002)
        serve(AGAIN, in_pod(AGAIN), 7003)
        stall(7003)
        snapshot = machine.snapshot()
    stalls = sorted(snapshot.stalls(), key=lambda each: each["start_ns"])
    assert [each["verdict"].split(" took")[0] for each in stalls] == [
        "A request to redis-server (port 7001, container shop/orders-7d9f)",
        "A request to redis-server (port 7003, container shop/orders-51be)",
    ]
    assert all(each["cause"]["function"] == "debugCommand" for each in stalls)
    assert snapshot.info["scope"] == "container app"
    counted = 'stalls_total{service="redis-server:7003",cause="sleep",container="shop/app"} 1'
    assert counted in (guest.out / "lookback.prom").read_text()


def test_a_child_that_is_cloned_into_a_cgroup_has_that_one(boot):
    """systemd starts services so, and no other tracepoint tells of it."""
    clone = (
        "import ctypes, os, struct; fd = os.open('/sys/fs/cgroup/shop.service', os.O_PATH);"
        "arguments = struct.pack('11Q', 1 << 33, 0, 0, 0, 17, 0, 0, 0, 0, 0, fd);"
        "child = ctypes.CDLL(None).syscall(435, arguments, ctypes.c_size_t(88));"
        "os.wait() if child else os.execvp('planted', ['planted', 'busy'])"
    )
    with boot() as guest:
        machine = ContainerMachine(guest)
        machine(f'mkdir /sys/fs/cgroup/shop.service; start {SLOW} --after 1h; python3 -c "{clone}"')
        stall = span_of(machine.snapshot())
    assert (stall["cgroup"], stall["unit"], stall["container"]) == (
        "/shop.service",
        "shop.service",
        None,
    )


def containerd(machine):
    """With the annotations that its plug-in for Kubernetes sets."""
    keys = {"container-name": "app", "sandbox-name": "orders-7d9f", "sandbox-namespace": "shop"}
    annotations = {f"io.kubernetes.cri.{key}": value for key, value in keys.items()}
    bundle = machine.bundle(ORDERS, "planted busy", in_pod(ORDERS), annotations)
    machine("containerd >/tmp/containerd.log 2>&1 & await 'ctr version'")
    return (
        f"ctr -n k8s.io run --rm --no-pivot --null-io --config {bundle}/config.json {ORDERS}",
        IN_POD,
    )


def engine_command(engine):
    shared = " ".join(f"-v {path}:{path}" for path in SHARED)
    settings = "-e LD_LIBRARY_PATH=/src/build/release/src/lib -e KEY=hunter2"
    return (
        f"{engine} run --rm --name orders --network host {shared} {settings} shop /app/planted busy"
    )


def docker(machine):
    options = "--iptables=false --bridge=none --storage-driver=vfs"
    machine(
        f"""{make_image("shop")}
        mkdir -p /etc/docker; echo '{{"data-root": "/var/elsewhere"}}' >/etc/docker/daemon.json
        DOCKER_RAMDISK=1 dockerd {options} >/tmp/docker.log 2>&1 & await 'docker info'
        tar -C /var/images/shop -c . | docker import - shop"""
    )
    return engine_command("docker"), dict(name="orders", pod=None)


def podman(machine):
    engine = (
        "podman --storage-driver=vfs --cgroup-manager=cgroupfs --events-backend=none --runtime=runc"
    )
    machine(
        f"""{make_image("shop")}
        mkdir -p /etc/containers /var/tmp
        cp {machine.root}/etc/containers/policy.json /etc/containers
        printf '[engine]\\nno_pivot_root=true\\n' >/etc/containers/containers.conf
        tar -C /var/images/shop -c . | {engine} import - shop"""
    )
    return engine_command(engine), dict(name="orders", pod=None)


RUNTIMES = {
    containerd: ["containerd"],
    docker: ["docker.io", "containerd", "libdevmapper1.02.1"],
    podman: [
        "podman",
        "conmon",
        "golang-github-containers-common",
        "libdevmapper1.02.1",
        "libgpgme11",
        "libsubid4",
    ],
}


@pytest.mark.only_on("6.1")
@pytest.mark.parametrize("cgroups", [VERSION_2, VERSION_1], ids=["2", "1"])
def test_one_program_at_one_address_is_a_service_in_each_container(boot, cgroups):
    def serve(id, requests):
        ask = f"redis-cli -s /var/images/{id[:8]}/tmp/redis"
        run = machine.runc(id, "redis-server --port 0 --unixsocket /tmp/redis", in_pod(id))
        machine(
            f"{run} >/dev/null 2>&1 & await '[ -S /var/images/{id[:8]}/tmp/redis ]'\n"
            f"{ask} -r {requests} ping"
        )

    def await_count(pod, count):
        labels = f'process="redis-server",address="/tmp/redis",container="shop/{pod}/app"'
        machine(f"until grep -qF 'count{{{labels}}} {count}' /out/m; do sleep 0.1; done")

    restarted = "7" * 64
    with boot() as guest:
        machine = ContainerMachine(guest, cgroups)
        links = kubelets_link(ORDERS), kubelets_link(AGAIN, "search-1"), kubelets_link(restarted)
        machine(f"{'; '.join(links)}; start --metrics /out/m --metrics-interval 1s")
        serve(ORDERS, 20)
        serve(AGAIN, 30)
        await_count("orders-7d9f", 20)
        await_count("search-1", 30)
        machine(f"runc kill {ORDERS} KILL; await '! runc state {ORDERS}'")
        serve(restarted, 40)
        await_count("orders-7d9f", 40)
        services = machine.snapshot().profile("request")["services"]
    assert {each["container"]: each["count"] for each in services if each["container"]} == {
        "shop/orders-7d9f/app": 40,
        "shop/search-1/app": 30,
    }
    assert services[0]["key"] == "redis-server:/tmp/redis in shop/orders-7d9f/app"


@pytest.mark.only_on("6.12")
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_runtimes_files_give_its_containers_names_and_nothing_else(boot, runtime):
    with boot(append="apparmor=0") as guest:
        machine = ContainerMachine(guest, packages=RUNTIMES[runtime])
        command, names = runtime(machine)
        machine(f"start {SLOW} --after 1h; {command}")
        snapshot = machine.snapshot()
    found = span_of(snapshot)["container"]
    assert found.items() >= names.items() and len(found["id"]) == 64, json.dumps(found)
    assert not any(b"hunter2" in chunk.raw for chunk in lbk.chunks(snapshot.path))
