"""What differs on arm64. Other guests' tests run there too, if they are marked `on_arm64`."""

import json
import re
import subprocess

import pytest

from machine import Machine
from probing import SOURCES, Prober, compare_with_printed, fired
from support import ROOT, Build, Snapshot, counts, functions, user_frames

PAGE_BYTES = {"arm64": 4096, "arm64-16k": 16384, "arm64-64k": 65536}
pytestmark = [
    pytest.mark.guest,
    pytest.mark.on_arm64,
    pytest.mark.only_on(*PAGE_BYTES),
]
SIGNED = "-mbranch-protection=standard"
COMPILERS = {"gcc": ["aarch64-linux-gnu-gcc"], "clang": ["clang", "--target=aarch64-linux-gnu"]}
# At -O2, DWARF has no place for these at the function's entry.
DROPPED = {
    "gcc": {"unused a", "scalars a"},
    "clang": {
        "unused a",
        "unused b",
        "unused c",
        "constant a",
        "constant c",
        "reassigns a",
        "narrow e",
    },
}


@pytest.fixture(scope="module")
def machine(boot):
    with boot() as guest:
        yield Machine(guest)


def record(machine, options, command, before=""):
    folder = f"run-{machine.guest.job_count}"
    printed = machine(
        f"export HOME=/run; {before}\n"
        f"lookback run --slow none --dir /out/{folder} {options} -- {command}"
    )
    return Snapshot(max(machine.out.glob(f"{folder}/*.lbk"))), printed


def routinely(*values):
    return pytest.param(*values, marks=pytest.mark.routinely_on("arm64-16k"))


@pytest.mark.parametrize(
    "compiler, level", [routinely("gcc", "-O2"), ("gcc", "-O0"), ("clang", "-O2"), ("clang", "-O0")]
)
def test_probes_that_this_machine_has_cached_give_every_argument(machine, compiler, level):
    program, *flags = COMPILERS[compiler]
    with Prober(Build("release"), machine.out) as prober:
        prober.cache(prober.compile("app", *flags, level, SIGNED, compiler=program))
        prober.shell("llvm-strip app; lookback probe archive -o app.lbp app")
    names = {line.split()[0] for line in machine("cp /out/app .; ./app").splitlines()}
    events = ",".join(f"probe:{name}@./app" for name in names)
    snapshot, printed = record(
        machine, f"-F0 -e {events}", "./app", before="lookback probe import /out/app.lbp >&2"
    )
    dropped = compare_with_printed(fired(snapshot), printed)
    assert dropped <= (DROPPED[compiler] if level == "-O2" else set())


def test_the_kernel_takes_every_program_that_it_can_have(machine):
    said = machine("lookback run --dir /tmp/taken -- true 2>&1")
    warnings = re.findall("warning: (no [^:]*)", said)
    assert warnings == (["no requests on Unix sockets"] if machine.guest.version == "arm64" else [])


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_a_markers_operands_are_right_or_null(machine, level):
    with Prober(Build("release"), machine.out) as prober:
        headers = f"-I{ROOT}/build/guest/arm64-root/usr/include/aarch64-linux-gnu"
        sources, compiler = [SOURCES / "markers.c"], machine.guest.kernel.compiler
        prober.compile("marked", level, headers, sources=sources, compiler=compiler)
    events = "-F0 -e probe:shop:sizes@./marked,probe:places@./marked"
    before = "cp /out/marked .; lookback probe cache marked"
    calls = dict(fired(record(machine, events, "./marked </dev/null", before)[0]))
    assert calls["sizes"] == dict(arg1=-2, arg2=-300, arg3=250, arg4=-7, arg5=(1 << 64) - 1)
    places = calls["places"]
    assert places["arg1"] in (52, None) and places["arg4"] in (0x3FF << 52, None)
    assert (places["arg2"], places["arg5"]) == (51, 2)
    assert places["arg3"] == (-41 if level == "-O0" else None)


@pytest.mark.parametrize(
    "flags",
    [
        routinely(f"{SIGNED} -fomit-frame-pointer"),
        "-march=armv8.3-a -mbranch-protection=pac-ret+leaf",
        f"{SIGNED} -fno-asynchronous-unwind-tables -fno-unwind-tables -fomit-frame-pointer",
    ],
)
def test_stacks_pass_signed_returns_a_leaf_and_a_signal(machine, flags):
    source = ROOT / "tests/workloads/interrupted.c"
    command = [machine.guest.kernel.compiler, "-O2", *flags.split(), source]
    subprocess.run([*command, "-o", machine.out / "interrupted"], check=True)
    snapshot, _ = record(machine, "", "./interrupted 1500", before="cp /out/interrupted .")
    stacks = [
        [frame["function"] for frame in user_frames(each) if frame["binary"] == "/tmp/interrupted"]
        for each in snapshot.samples("interrupted")
        if "spin_in_handler" in functions(each)
    ]
    callers = ["await_signal", "descend", "descend", "descend", "main", "_start"]
    assert len(stacks) > 20 and stacks == [["spin_in_handler", "handle", *callers]] * len(stacks)


def test_files_of_the_other_architecture_read_alike_with_the_archive_in_an_empty_root(machine):
    command = [ROOT / "scripts/package", "--arm64", "--out", machine.out]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    record(machine, "", "planted mutex")
    ours = max(machine.out.glob("run-*/*.lbk"))
    machine("mkdir -p empty; tar -xf /out/*.tar.gz -C empty --strip-components=1")
    for path, seen in (ours, "/out" / ours.relative_to(machine.out)), *(
        (each, "/src" / each.relative_to(ROOT)) for each in ROOT.glob("tests/fuzz/recordings/*.lbk")
    ):
        for command in "print", "explain", "top":
            here = subprocess.check_output([Build("release").lookback, command, path], text=True)
            there = machine(f"cp {seen} empty/it; chroot empty /bin/lookback {command} it")
            assert there.replace(" it", f" {path}") == here.replace(" it", f" {path}") != ""


def test_a_page_counts_with_the_kernels_size(machine):
    snapshot, size = record(machine, "-F0 -e kmem:mm_page_alloc", "getconf PAGESIZE")
    orders = [event["fields"]["order"] for event in snapshot.events("-e", "mm_page_alloc")]
    assert int(size) == PAGE_BYTES[machine.guest.version]
    (report,) = snapshot.read("kmem")
    assert report["pages"]["granted_bytes"] == sum(int(size) << order for order in orders) > 0


@pytest.mark.routinely_on("arm64-16k")
def test_a_panic_is_recovered_from_a_dump_on_this_machine(boot, work):
    with boot(append="panic=0", expects=["Kernel panic - not syncing: sysrq"]) as guest:
        Machine(guest)("start; await '! grep -qsx lookback-ksyms /proc/[0-9]*/comm'")
        guest.submit(
            "coproc taskset 2 last_words 300 40 /proc/sysrq-trigger c\n"
            "read -r <&${COPROC[0]}; lookback status; echo >&${COPROC[1]}; wait"
        )
        guest.await_console("end Kernel panic", 120)
        guest.order("dump-guest-memory", paging=False, protocol=f"file:{work}/dump", format="elf")
    command = [Build("release").lookback, "recover", "--json", "--dir", work, work / "dump"]
    (found,) = json.loads(subprocess.check_output(command))["snapshots"]
    snapshot = Snapshot(found["path"])
    assert not found["bad_pages"] and snapshot.info["machine"] == "aarch64"
    assert list(counts(snapshot).values()) == [list(range(340))]
    assert snapshot.read("explain")[0]["cpus"][1]["comm"] == "last-breath"
    assert any("el0_svc" in functions(sample) for sample in snapshot.samples())


IN_GUEST = """
export LOOKBACK_TEST_PATIENCE=900 HOME=/tmp GOCACHE=/tmp/go PYTHONDONTWRITEBYTECODE=1 CI=true
export PATH=$PATH:$(echo /usr/lib/jvm/java-17-*/bin)
cp -r /src/build/guest/arm64-runtimes/etc/java-* /etc; mkdir -p /sys/fs/bpf; cd /src
echo root:x:0:0::/tmp:/bin/sh >/etc/passwd
python3 -m pytest -q --tb=short --builds=release -m 'not other_version' {} -k '{}'
"""


@pytest.mark.only_on("arm64-16k")
@pytest.mark.parametrize(
    "file, choice",
    [
        ("host/test_spans.py", "every_way_out and gcc and not protection or longjmp or run_time"),
        ("host/test_spans.py", "exceptions or (go_is_timed and stripped) or goroutine"),
        ("runtimes/test_stacks.py", "python_frames or c_code"),
        ("runtimes/test_stacks.py", "java_frames"),
        ("runtimes/test_stacks.py", "javascript_frames"),
    ],
    ids=["spans", "spans-of-c++-and-go", "python-and-go", "java", "node"],
)
def test_this_machines_own_tests_pass_there(boot, file, choice):
    with boot(has_runtimes=True) as guest:
        done = guest.run(IN_GUEST.format(f"tests/{file}", choice), seconds=3000)
    assert not done.returncode and re.search(r"^[1-9]\d* passed, 0 failed$", done.stdout, re.M), (
        done.stdout + done.stderr
    )
