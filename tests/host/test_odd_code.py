"""Code without unwinding tables, symbols or a file has its names all the same."""

import os
import re
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from support import ROOT, functions, in_mount_namespace, needs, user_frames, wait_for

BUILD = f"-O2 -g {ROOT}/tests/workloads/inlined.c -o program"
SPLIT = "objcopy --only-keep-debug program program.debug; strip program"


def sleep_in(snapshot):
    own = [event for event in snapshot.switches() if event["comm"] == "program"]
    end_ns = own[-1]["time_ns"]
    return ["--tid", own[-1]["tid"], "--from", end_ns - 500_000_000, "--to", end_ns]


def sleeping_stall(lookback):
    snapshot = lookback.record("./program")
    return snapshot.stalls(*sleep_in(snapshot))[0]


def odd_samples(lookback, *command, is_wanted=functions):
    """Ten that pass the test, and all that came after the first of those."""
    daemon = lookback.daemon()
    process, _ = lookback.on_cue(*command)

    def look():
        samples = daemon.snapshot().samples("odd_code")
        wanted = [each for each in samples if is_wanted(each)]
        return samples[samples.index(wanted[0]) :] if len(wanted) >= 10 else None

    samples = wait_for(look, "ten such samples")
    process.kill()
    return samples


def innermost(sample):
    return [frame["function"] for frame in user_frames(sample)][:3]


@pytest.mark.records_with_sanitizers
@pytest.mark.parametrize("compiler", ["musl-gcc", "musl-gcc -static", "gcc -static"])
def test_the_programs_function_is_found_behind_any_c_library(lookback, compiler):
    needs(compiler.split()[0])
    lookback.shell(f"{compiler} {BUILD}")
    assert "in serve (inlined.c:19), called from main." in sleeping_stall(lookback)["verdict"]


def test_a_nameless_program_waits_in_the_c_librarys_function_and_not_in_its_stub(lookback):
    """The stub is that of glibc 2.41."""
    stub = "__internal_syscall_cancel"
    (lookback.work / "program.c").write_text(
        f"""
        long {stub}(long *time) {{
            long result = 35;
            asm volatile("syscall" : "+a"(result) : "D"(time), "S"(0) : "rcx", "r11", "memory");
            return result;
        }}
        long clock_nanosleep(long *time) {{ return {stub}(time) + 1; }}
        int main(void) {{ return !clock_nanosleep((long[]){{0, 600000000}}); }}
        """
    )
    exports = (f"-Wl,--export-dynamic-symbol={name}" for name in (stub, "clock_nanosleep"))
    lookback.execute("gcc", "-s", *exports, "program.c", "-o", "program")
    stall = sleeping_stall(lookback)
    assert stub in functions(stall["cause"])
    assert "a timer fired, in clock_nanosleep." in stall["verdict"]


def test_a_stack_that_cannot_be_followed_is_marked_as_cut(lookback):
    source = (
        "void deep(int n) { volatile char room[4096]; room[0] = n;"
        " n ? deep(n - 1) : usleep(600000); room[1] = 0; }"
    )
    lookback.shell(
        f"echo '{source} int main() {{ deep(9); }}' |"
        " gcc -include unistd.h -O1 -fno-inline -xc - -o program"
    )
    names = functions(sleeping_stall(lookback)["cause"])
    assert names[-1] == "[cut]" and names[-2] == "deep" and "main" not in names


@pytest.mark.records_with_sanitizers
def test_samples_have_their_callers_without_frame_pointers(lookback):
    lookback.shell(
        f"gcc -O2 -fomit-frame-pointer -fno-optimize-sibling-calls -fno-inline -DSPIN=spin_hard"
        f" {ROOT}/tests/workloads/spinner.c -o odd_code"
    )
    daemon = lookback.daemon()
    lookback.start("./odd_code", 600_000)
    whole = [
        "spin_hard",
        "plugin_entry",
        "main",
        "__libc_start_call_main",
        "__libc_start_main",
        "_start",
    ]
    wait_for(lambda: sum(functions(each) == whole for each in daemon.snapshot().samples()) >= 30)


def test_a_sample_that_follows_another_at_once_has_its_callers_too(lookback):
    """So does a timer's that follows a late one."""
    source = (
        "volatile char room[4096 * 99]; void touch(int page) { room[4096 * page] = 1; }"
        " void twice(int page) { usleep(20000); touch(page); touch(page + 1); }"
        " int main() { for (int page = 1; page < 41; page += 2) twice(page); usleep(300000); }"
    )
    lookback.shell(
        f"echo '{source}' | gcc -include unistd.h -O1 -fomit-frame-pointer -fno-inline -xc - -o it"
    )
    snapshot = lookback.record("./it", options=["-F", 0, "-e", "page-faults/period=1/"])
    stacks = [innermost(each) for each in snapshot.samples() if innermost(each)[:1] == ["touch"]]
    assert stacks == [["touch", "twice", "main"]] * 40


@pytest.mark.records_with_sanitizers
@pytest.mark.parametrize("way", ["map", "dump"])
def test_a_jit_names_its_code_from_within_a_container(lookback, way):
    container = ["unshare", "--pid", "--fork", "--kill-child"]
    container += in_mount_namespace("mount -t tmpfs none /tmp; cd /tmp")
    samples = odd_samples(
        lookback, *container, "odd_code", way, is_wanted=lambda s: innermost(s)[:1] == ["hot loop"]
    )
    assert innermost(samples[0]) == ["hot loop", "enter_code", "main"]
    assert user_frames(samples[0])[0]["language"] == "jit"


def test_a_map_that_an_earlier_process_has_left_names_nothing(lookback):
    script = "echo '0 ffffff stale' >/tmp/perf-$$.map; touch -d yesterday /tmp/perf-$$.map"
    private = in_mount_namespace(f"mount -t tmpfs none /tmp; {script}")
    samples = odd_samples(
        lookback,
        *private,
        "odd_code",
        is_wanted=lambda s: innermost(s)[1:] == ["enter_code", "main"],
    )
    assert innermost(samples[0])[0] is None


def test_code_that_has_moved_has_its_own_names(lookback):
    for name in "count_down", "count_up":
        source = f"void {name}(volatile long n) {{ while (n--); }}"
        lookback.shell(f"echo '{source}' | gcc -O1 -shared -xc - -o {name}.so")
    plugins = "./count_down.so", "./count_up.so"
    samples = odd_samples(
        lookback, "odd_code", "moved", *plugins, is_wanted=lambda s: "count_down" in innermost(s)
    )
    assert not any("count_up" in innermost(sample) for sample in samples)


def test_files_keep_their_names_among_thousands_of_mappings(lookback):
    process, _ = lookback.on_cue("odd_code", "many")
    daemon = lookback.daemon(scope=["--pid", process.pid])
    whole = ["spin_in_program", "enter_code", "main"]
    wait_for(lambda: whole in map(innermost, daemon.snapshot().samples()))


def test_a_program_that_is_deleted_and_gone_keeps_its_names(lookback):
    """Only a file on the root's file system is held."""
    folder = lookback.work if lookback.work.stat().st_dev == os.stat("/").st_dev else None
    if not folder:
        pytest.skip("the scratch folder is on a file system of its own")
    lookback.shell("cp $(command -v alpha) program")
    daemon = lookback.daemon()
    process = lookback.start("./program", 600_000)
    wait_for(
        lambda: any("spin_alpha" in functions(s) for s in daemon.snapshot().samples("program"))
    )
    (folder / "program").unlink()
    process.kill()
    process.wait()
    assert any("spin_alpha" in functions(s) for s in daemon.snapshot().samples("program"))


def test_frames_in_bpf_programs_are_named(lookback):
    """The recorder's own programs take a part of each exchange on a socket."""
    daemon = lookback.daemon("-F", "1000")
    lookback.start("exchange", "unix", 0).stdin.write("2000000000\n" + " " * 10000)

    def look():
        frames = (frame for sample in daemon.snapshot().samples() for frame in sample["stack"])
        return [frame["function"] for frame in frames if frame["module"] == "bpf"]

    assert all(re.fullmatch(r"bpf_\w+", name) for name in wait_for(look, "a frame of a program"))


@pytest.mark.records_with_sanitizers
@pytest.mark.parametrize("place", ["cache", "debuginfod"])
def test_a_stripped_machines_snapshot_is_named_where_the_debug_file_is(lookback, place):
    lookback.shell(f"gcc -no-pie {BUILD}; {SPLIT}")
    snapshot = lookback.record("./program")
    explain = ["explain", snapshot.path, *sleep_in(snapshot)]
    (stall,) = snapshot.stalls(*explain[2:])
    (build_id,) = {
        f["build_id"] for f in user_frames(stall["cause"]) if f["binary"].endswith("/program")
    }
    assert (
        f"Names are missing for {lookback.work}/program;"
        f" install the debug symbols of its build-id {build_id}" in stall["verdict"]
    )
    paths = {
        "cache": f".debug/.build-id/{build_id[:2]}/{build_id[2:]}/debug",
        "debuginfod": f"served/buildid/{build_id}/debuginfo",
    }
    lookback.shell(f"rm program; install -D program.debug {paths[place]}")
    handler = partial(SimpleHTTPRequestHandler, directory=lookback.work / "served")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        lookback.env |= dict(DEBUGINFOD_URLS=f"http://127.0.0.1:{server.server_port}", no_proxy="*")
        try:
            said = " ".join(lookback(*explain).stdout.split())
        finally:
            server.shutdown()
    assert "in serve (inlined.c:19), called from main." in said and "missing" not in said
