"""Frames have their files, lines and inlined functions, wherever the symbols have been put."""

import re

import pytest

from support import ROOT, functions, needs, user_frames

PROGRAMS = ROOT / "tests/workloads"
BUILD = f"-O2 -g {PROGRAMS}/inlined.c -o program"
SPLIT = "objcopy --only-keep-debug program program.debug; strip program"
LINK = "objcopy --add-gnu-debuglink=program.debug program"


def life_of(snapshot, tid):
    """The verdict on the thread's last half second, which is mostly one sleep."""
    own = [event["time_ns"] for event in snapshot.switches() if event["tid"] == int(tid)]
    return snapshot.stalls("--tid", tid, "--from", own[-1] - 500_000_000, "--to", own[-1])[0]


def sleep_of(snapshot):
    (tid,) = {event["tid"] for event in snapshot.switches() if event["comm"] == "program"}
    return life_of(snapshot, tid)


def places(frames):
    return [(f["function"], f["file"].split("/")[-1], f["line"]) for f in frames if "line" in f]


def judged(lookback, frames, program):
    """What LLVM makes of the frames' addresses. Those of stacks are return addresses."""
    needs("llvm-addr2line")
    segments = lookback.execute("readelf", "-lW", program).stdout
    offset, address = re.search(r"LOAD +(\S+) (\S+) .* R E ", segments).groups()
    bias = int(address, 16) - int(offset, 16) - 1
    addresses = [hex(int(f["file_offset"], 16) + bias) for f in frames if not f.get("inlined")]
    lines = lookback.execute("llvm-addr2line", "-fiCs", "-e", program, *addresses).stdout.split(
        "\n"
    )
    found = [
        (name, *re.match(r"(.*?):(\d+)", at).groups())
        for name, at in zip(lines[:-1:2], lines[1::2])
    ]
    return [(name, file, int(line)) for name, file, line in found if line != "0"]


def own_frames(cause):
    return [frame for frame in user_frames(cause) if frame["binary"].endswith("/program")]


@pytest.mark.records_with_sanitizers
@pytest.mark.parametrize(
    "script",
    [
        f"gcc {BUILD}; cp program whole",
        f"clang -gdwarf-4 -no-pie {BUILD}; cp program whole",
        f"g++ -xc++ {BUILD}; cp program whole",
        f"gcc {BUILD}; cp program whole; objcopy --compress-debug-sections=zstd program",
        f"gcc {BUILD}; cp program whole; cp program twin; dwz -m shared program twin",
        f"gcc -gz {BUILD}; cp program whole; {SPLIT}; {LINK}; mkdir .debug; mv *.debug .debug",
        f"gcc -Wl,--build-id=none {BUILD}; cp program whole; {SPLIT}; {LINK}",
    ],
    ids="gcc clang c++ zstd dwz debuglink no-build-id".split(),
)
def test_lines_and_inlined_functions_agree_with_llvm(lookback, script):
    lookback.shell(script)
    stall = sleep_of(lookback.record("./program"))
    frames = own_frames(stall["cause"])
    assert [name.split("(")[0] for name, _, _ in places(frames)] == [
        "rest",
        "fetch",
        "serve",
        "main",
    ]
    ours, theirs = places(frames), judged(lookback, frames, "whole")
    assert [place[1:] for place in ours] == [place[1:] for place in theirs]
    assert f"in serve (inlined.c:{ours[2][2]}), called from main." in stall["verdict"].replace(
        "(int)", ""
    )


def test_a_debug_link_to_another_build_gives_no_names(lookback):
    other = f"gcc -O0 -g {PROGRAMS}/inlined.c -o program.debug"
    lookback.shell(f"gcc {BUILD}; {SPLIT}; {LINK}; {other}")
    frames = own_frames(sleep_of(lookback.record("./program"))["cause"])
    assert frames and not any(frame["function"] for frame in frames)


def test_symbols_that_are_only_in_gnu_debugdata(lookback):
    pack = "strip -g program.debug; xz program.debug"
    embed = "objcopy --add-section .gnu_debugdata=program.debug.xz program"
    lookback.shell(f"gcc {BUILD}; {SPLIT}; {pack}; {embed}")
    assert sleep_of(lookback.record("./program"))["cause"]["function"] == "serve"


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["exe", "pie"])
def test_a_stripped_go_programs_stack_is_what_its_runtime_says(lookback, mode):
    needs("go")
    build = ["go", "build", f"-buildmode={mode}", "-ldflags=-s -w", "-o", "program"]
    lookback.execute("env", f"GOCACHE={ROOT}/build/go-cache", *build, PROGRAMS / "inlined.go")
    snapshot = lookback.record("./program")
    tid, *said = snapshot.run.stdout.split()
    stall = life_of(snapshot, tid)
    frames = [frame for frame in stall["cause"]["stack"] if frame.get("language") == "go"]
    ours = [f"{name}@{file}:{line}" for name, file, line in places(frames)]
    assert ours[-len(said) :] == said and said[0].startswith("main.rest@")
    assert [f["inlined"] for f in frames if f["function"] in ("main.fetch", "main.serve")] == [
        True,
        False,
    ]
    assert "syscall.Nanosleep" in functions(stall["cause"])
