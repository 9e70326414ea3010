"""Whole stacks are what each runtime's own traceback says, or what a peer sees."""

import json
import os
import platform
import re
from pathlib import Path

import pytest

import servers
from support import ROOT, functions, needs, user_frames, wait_for
from versions import each_version, from_conda, program_of

PROGRAMS = ROOT / "tests/runtimes/programs"

pytestmark = pytest.mark.slow


def start(lookback, *command):
    """Returns the process, and what it says of its threads."""
    process = lookback.start(*command)
    line = process.stdout.readline()
    assert line, process.stderr.read()
    return process, json.loads(line)


def places(holder, language):
    """Java's own tracebacks leave out the frames of lambdas' classes, and Thread.runWith."""
    return [
        [frame["function"], frame.get("file"), frame.get("line")]
        for frame in user_frames(holder)
        if frame.get("language") == language
        and not re.search(r"\$\$Lambda|runWith", frame["function"])
    ]


def is_whole(thread):
    """An arm64 guest lacks the C library's debug file, which names a thread's first function."""
    first = functions(thread)[-1]
    return first in ("clone3", "__clone3") if platform.machine() == "x86_64" else first is None


def waiting_thread(daemon, tid, language):
    """The end of the chain, in a snapshot that has the thread's stack."""

    def look():
        cause = daemon.snapshot().stalls("--tid", tid)[0]["cause"]
        return cause if cause["stack"] and places(cause, language) else None

    return wait_for(look, "the stack of the thread that waits")


def samples_in(daemon, tid, function, least=20):
    """The thread's samples from the first in that function on, since a new process is not known."""

    def look():
        samples = [each for each in daemon.snapshot().samples() if each["tid"] == tid]
        while samples and function not in functions(samples[0]):
            del samples[0]
        return samples if len(samples) >= least else None

    return wait_for(look, f"samples in {function}")


def check_callers(samples, language, function, callers, whole_share=0.8):
    """A sample may be cut in a stub, or come too late to be unwound. None may be wrong."""
    whole = 0
    for sample in samples:
        own = places(sample, language)
        names = [name for name, _, _ in own]
        if function in names and "[cut]" not in functions(sample):
            assert own[names.index(function) + 1 :] == callers
            whole += 1
    assert whole > len(samples) * whole_share


@each_version("python3")
def test_python_frames_lie_among_the_native_ones(lookback, version):
    process, told = start(lookback, program_of("python3", version), PROGRAMS / "stacks.py")
    daemon = lookback.daemon(scope=["--pid", process.pid])
    waiter = waiting_thread(daemon, told["waiter"]["tid"], "python")
    assert places(waiter, "python") == told["waiter"]["frames"]
    assert waiter["thread_name"] == told["waiter"]["name"]
    is_python = "".join("p" if f.get("language") == "python" else "n" for f in user_frames(waiter))
    # map() calls the innermost, and list() resumes the generator.
    assert re.fullmatch("n+pn+pn+p[pn]+n", is_python) and is_whole(waiter)
    samples = samples_in(daemon, told["worker"]["tid"], "spin")
    check_callers(samples, "python", "spin", told["worker"]["frames"][1:])


@pytest.mark.other_version
def test_py_spy_sees_the_same(lookback):
    process, told = start(lookback, program_of("python3", "debian"), PROGRAMS / "stacks.py")
    tid = told["waiter"]["tid"]
    dump = lookback.execute(from_conda("py-spy", "py-spy"), "dump", "--json", "--pid", process.pid)
    (seen,) = (each for each in json.loads(dump.stdout) if each["os_thread_id"] == tid)
    ours = places(
        waiting_thread(lookback.daemon(scope=["--pid", process.pid]), tid, "python"), "python"
    )
    assert [[name.split(".")[-1], *rest] for name, *rest in ours] == [
        [frame["name"], frame["filename"], frame["line"]] for frame in seen["frames"]
    ]


@pytest.mark.other_version
def test_an_unknown_version_has_native_frames_and_says_so(lookback):
    script = "import time; print(1, flush=True); time.sleep(600)"
    process, _ = start(lookback, from_conda("python3", "python=3.9"), "-c", script)
    snapshot = lookback.daemon(scope=["--pid", process.pid]).snapshot()
    (stall,) = snapshot.stalls("--tid", process.pid)
    assert "its Python is not a release from 3.10" in stall["verdict"]
    assert not places(stall["cause"], "python") and "Py_RunMain" in functions(stall["cause"])


@each_version("java")
@pytest.mark.parametrize(
    "options",
    [
        "-Xint",
        "-Xbatch",
        pytest.param("-XX:TieredStopAtLevel=1 -XX:+UseSerialGC", marks=pytest.mark.other_version),
        pytest.param("-XX:-UseCompressedOops -XX:+UseParallelGC", marks=pytest.mark.other_version),
        pytest.param("-XX:+UseCompactObjectHeaders", marks=pytest.mark.other_version),
    ],
)
def test_java_frames_are_interpreted_compiled_or_inlined(lookback, version, options):
    needs("javac")
    lookback.execute("javac", "-d", ".", PROGRAMS / "Stacks.java")
    java = [program_of("java", version), "-XX:+IgnoreUnrecognizedVMOptions", *options.split()]
    process, told = start(lookback, *java, "Stacks")
    daemon = lookback.daemon(scope=["--pid", process.pid])
    waiter = waiting_thread(daemon, told["waiter"]["tid"], "java")
    assert places(waiter, "java") == told["waiter"]["frames"]
    assert waiter["thread_name"] == told["waiter"]["name"] and is_whole(waiter)
    is_inlined = any(f["inlined"] for f in waiter["stack"] if f.get("language") == "java")
    assert is_inlined == (options != "-Xint")
    samples = samples_in(daemon, told["worker"]["tid"], "Stacks.spin")
    check_callers(samples, "java", "Stacks.spin", told["worker"]["frames"][-2:])


@pytest.mark.alone
def test_a_sample_in_the_entry_of_an_interpreted_method_keeps_its_callers(lookback):
    """One in forty falls there, where the method's frame is half made."""
    needs("javac")
    lookback.execute("javac", "-d", ".", PROGRAMS / "Stacks.java")
    process, told = start(lookback, "java", "-Xint", "Stacks")
    daemon = lookback.daemon("--frequency", 499, scope=["--pid", process.pid])
    samples = samples_in(daemon, told["worker"]["tid"], "Stacks.spin", least=1000)
    check_callers(samples, "java", "Stacks.spin", told["worker"]["frames"][-2:], whole_share=0.99)


@pytest.mark.other_version
def test_jstack_sees_the_same(lookback):
    needs("javac", "jstack")
    lookback.execute("javac", "-d", ".", PROGRAMS / "Stacks.java")
    process, told = start(lookback, "java", "Stacks")
    tid = told["waiter"]["tid"]
    ours = places(
        waiting_thread(lookback.daemon(scope=["--pid", process.pid]), tid, "java"), "java"
    )
    threads = lookback.execute("jstack", process.pid).stdout.split("\n\n")
    (seen,) = (each for each in threads if f" nid={tid:#x} " in each)
    calls = re.findall(r"\tat ([\w.$]+)\(.*?(?::(\d+))?\)", seen)
    assert [(name, str(line or "")) for name, _, line in ours] == calls and len(calls) > 10


TIERS = {
    "interpreted": ["--no-opt --no-sparkplug --max-lazy", 1],
    "baseline": ["--no-opt --always-sparkplug", 1],
    "optimized": ["--no-concurrent-recompilation --no-sparkplug", 3_000_000],
}


@each_version("node")
@pytest.mark.parametrize("tier", TIERS)
def test_javascript_frames_in_each_tier(lookback, version, tier):
    options, calls = TIERS[tier]
    # The code of Node 24's middle compiler has no table of lines.
    options += " --no-maglev" if version == "24" else ""
    node = [program_of("node", version), *options.split(), PROGRAMS / "stacks.js"]
    waiter, told = start(lookback, *node, "waiter", calls)
    worker, _ = start(lookback, *node, "worker", calls)
    daemon = lookback.daemon(scope=["--pid", waiter.pid, "--pid", worker.pid])
    innermost, _, *callers = places(waiting_thread(daemon, waiter.pid, "javascript"), "javascript")
    major = int(lookback.execute(node[0], "-p", "parseInt(process.versions.node)").stdout)
    if tier == "baseline" and major >= 24:
        # These lack the table that leads from baseline code to its lines.
        assert [each[:2] for each in callers] == [each[:2] for each in told["frames"]]
        return
    assert innermost == ["wait", str(PROGRAMS / "stacks.js"), 11] and callers == told["frames"]
    check_callers(samples_in(daemon, worker.pid, "spin"), "javascript", "finish", told["frames"])


def test_threads_in_a_pid_namespace_have_their_names(lookback):
    needs("javac")
    lookback.execute("javac", "-d", ".", PROGRAMS / "Stacks.java")
    daemon = lookback.daemon()
    process, told = start(
        lookback, "unshare", "--pid", "--fork", "java", "-XX:-UsePerfData", "Stacks"
    )
    waiter = waiting_thread(daemon, told["waiter"]["tid"], "java")
    assert waiter["thread_name"] == told["waiter"]["name"]
    process.communicate("\n")


def own_go_frames(holder):
    return [name for name in functions(holder) if re.match(r"main\.[a-z]+$", name or "")]


@each_version("go")
def test_c_code_has_the_callers_of_its_goroutine(lookback, version):
    cache = os.environ.get("GOCACHE", ROOT / "build/go-cache")
    go = [f"GOCACHE={cache}", "CGO_ENABLED=1", "CC=gcc", program_of("go", version)]
    lookback.execute("env", *go, "build", "-o", "program", PROGRAMS / "cgo.go")
    process, told = start(lookback, "./program")
    daemon = lookback.daemon(scope=["--pid", process.pid])
    wait_for(lambda: "nanosleep" in Path(f"/proc/{told['waiter']['tid']}/wchan").read_text())
    (stall,) = daemon.snapshot().stalls("--tid", told["waiter"]["tid"])
    assert "in rest, " in stall["verdict"]
    ours, expected = own_go_frames(stall["cause"]), ["main.wait", *told["waiter"]["frames"]]
    if platform.machine() == "aarch64" and version == "debian":
        # This release loses frame pointers there when a stack grows.
        assert ours == expected[: max(len(ours), 2)]
        assert ("[cut]" in functions(stall["cause"])) == (ours != expected)
        return
    assert ours == expected
    samples = samples_in(daemon, told["worker"]["tid"], "spin")
    whole = [own_go_frames(each) for each in samples if "[cut]" not in functions(each)]
    assert whole == [["main.compute", *told["worker"]["frames"]]] * len(whole)
    assert len(whole) > len(samples) * 0.8


def test_eu_stack_finds_the_same_callers_in_every_thread_of_redis(lookback):
    needs("eu-stack")
    server = servers.redis(lookback)
    pid = server.process.pid
    with server.connect() as client:
        client.send("DEBUG SLEEP 600")
        wait_for(lambda: "nanosleep" in Path(f"/proc/{pid}/wchan").read_text())
        snapshot = lookback.daemon(scope=["--pid", pid]).snapshot()
        _, *threads = lookback.execute("eu-stack", "-p", pid).stdout.split("TID ")
    server.process.kill()
    assert len(threads) > 3
    for thread in threads:
        (stall,) = snapshot.stalls("--tid", thread.split(":")[0])
        ours = [
            frame["address"] for frame in user_frames(stall["cause"]) if not frame.get("inlined")
        ]
        # Ours are addresses in the files, which lie a whole number of pages away.
        assert [each[-3:] for each in ours] == re.findall(r"0x\w{13}(\w{3})", thread)
