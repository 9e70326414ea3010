"""Cached probes at work, on programs that the tests build."""

import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from probing import NINE, SOURCES, compare_with_printed, fired, printed
from support import MOUNTED, Snapshot, children, needs, needs_recording, user_frames, wait_for

# What these compilers drop at -O2: DWARF has no place for it at the function's entry.
DROPPED = {
    "gcc": {"unused a", "scalars a"},
    "clang": {"unused a", "constant a", "constant c", "reassigns a", "nine i"},
}


@pytest.fixture(autouse=True)
def nothing_is_left(prober):
    needs_recording()
    before = prober.set_probes()
    yield
    left = set(prober.set_probes()) - set(before)
    prober.probe("remove", "probe_app:*", "sdt_shop:*", status=None)
    assert not left


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("compiler", DROPPED)
def test_every_argument_is_right_or_null_and_each_call_is_one_event(prober, compiler, level):
    program = prober.compile("app", level, compiler=compiler)
    prober.cache(program)
    prober.shell("strip app")
    calls = prober.calls(program, dict(printed(prober.execute(program).stdout)))
    dropped = DROPPED[compiler] if level == "-O2" else set()
    assert compare_with_printed(calls, prober.snapshot.run.stdout) <= dropped


@pytest.mark.parametrize("flags", ["-no-pie", "-static", "-fuse-ld=lld", "-fuse-ld=mold -no-pie"])
def test_any_linker_gives_the_right_place(prober, flags):
    needs("ld.lld", "ld.mold")
    program = prober.compile("app", "-Wl,--build-id", *flags.split())
    prober.cache(program, "nine $params")
    assert prober.calls(program, ["nine"]) == [("nine", NINE)]


def test_members_strings_and_results_are_right_and_null_behind_a_null_pointer(prober):
    program = prober.compile("app")
    members = "node->number node->small node->name deep=node->next->number node->pairs[1].high"
    definitions = f"follows text {members} said=node->text", "aliased $retval"
    prober.cache(program, "--strings", *definitions)
    names = "text number small name deep high said".split()
    assert prober.calls(program, ["follows", "aliased%return"]) == [
        ("aliased__return", {"retval": -81}),
        ("follows", dict(zip(names, ['caf\u00e9 "x"', 1, 21, "first", -2, 6, "pointed"]))),
        ("follows", dict(zip(names, ["", -2, 0, "", None, 0, None]))),
        ("follows", dict.fromkeys(names)),
    ]


def test_a_probe_takes_terms_filters_and_triggers_whatever_its_path(prober):
    (prober.work / "a b,#c").mkdir()
    program = prober.compile("a b,#c/app")
    prober.cache(program)
    options = ["-e", f"probe:constant@{program}/stream,stack/", "--filter", "b == 103"]
    options += ["-e", f"probe:nine@{program},probe:n[i]ne@{program}"]
    prober.record(program, options=[*options, "--on", f"probe:floats@{program}"])
    folder = Snapshot(prober.work / "lookback.out", prober.build)
    nine, floats, constant = folder.events("-e", "probe")
    assert (nine["fields"], nine["binary"]) == (NINE, str(program)) and "stack" not in nine
    assert constant["fields"]["b"] == 103 and "constant" in user_frames(constant)[0]["function"]
    assert "probe:floats" in prober("list").stdout and floats["fields"]["b"] == 12


FILTERS = [
    "number == 1",
    "number != 1 && !(small > 20)",
    "number < 0 || small & 4",
    "(number >= -2 && number <= -0x2) || common_pid == 0",
    'text ~ "caf*" && comm == "app"',
    "text ~ '!caf*' && number < 0 && CPU >= 0",
]


@pytest.mark.parametrize("text", FILTERS)
def test_a_filter_passes_what_it_passes_in_ftrace(prober, text):
    program = prober.compile("app")
    prober.cache(program, "--strings", "follows text node node->number node->small")
    ours = prober.calls(program, ["follows"], "--filter", text)
    prober.probe("add", "follows@app")
    options = ["-e", "probe_app:follows", "--filter", text]
    theirs = prober.record(program, options=options).events("-e", "probe_app")
    prober.probe("remove", "follows")
    # The last call's pointer is null, and there ftrace compares bytes that were left over.
    expected = [e["fields"]["number"] for e in theirs if e["fields"]["node"]]
    assert [fields["number"] for _, fields in ours] == expected != []


def test_hits_that_the_drainer_is_too_late_for_are_counted(prober):
    program = prober.compile("app", "-pthread", sources=[SOURCES / "timed.c"])
    prober.cache(program, "tick")
    daemon = prober.daemon("--memory", "2M", "-e", f"probe:tick@{program}")
    drainer = daemon.worker("lookback-drain")
    os.kill(drainer, signal.SIGSTOP)
    prober.execute(program, "watch", input="\n" * 4999)
    os.kill(drainer, signal.SIGCONT)
    stream = daemon.snapshot().stream("ftrace")
    assert stream["lost"] > 0 and stream["events"] + stream["overwritten"] + stream["lost"] == 5000
    daemon.stop()


def test_the_program_that_sleeps_needs_too_little_stack_to_get_a_shared_one(prober):
    """src/sources/probes/user_probes.bpf.c says why."""
    needs("llvm-objdump")
    code = prober.execute("llvm-objdump", "-d", prober.build.folder / "user_probes.bpf.o")
    depths = re.findall(r"r10 - (\w+)|= r10\n.*\+= -(\w+)", code.stdout)
    assert 0 < max(int(direct or added, 0) for direct, added in depths) <= 48


def test_another_build_is_refused_and_force_marks_the_snapshot(prober):
    program = prober.compile("app", "-Wl,--build-id=0x1111")
    prober.cache(program)
    assert prober.calls(program, ["nine"]) and not prober.snapshot.info["notices"]
    assert [probe["check"] for probe in prober.snapshot.info["probes"]] == ["matched"]
    prober.compile("app", "-s", "-Wl,--build-id=0x2222")
    for options in ["-e", "probe:nine@app"], ["--force", "--span", "s=nine@app"]:
        refusal = prober("run", *options, "--", "touch", "ran", status=125).stderr
        assert "1111" in refusal and "2222" in refusal and not (prober.work / "ran").exists()
    assert prober.calls(program, ["nine"], "--force=mismatch") == [("nine", NINE)]
    assert prober.snapshot.info["probes"] == [
        dict(event="probe:nine", binary=str(program), build_id="1111", check="mismatched")
    ]
    assert "FORCED" in prober("print", prober.snapshot.path).stderr


def test_a_span_finds_a_static_function_of_a_stripped_program(prober):
    program = prober.compile("app")
    prober.cache(program)
    prober.shell("strip app")
    snapshot = prober.record(program, options=["--span", "both=twin@app"])
    assert [event["phase"] for event in snapshot.events("-e", "app:both")] == ["begin", "end"] * 2


@pytest.mark.parametrize("compiler, level", [("gcc", "-O0"), ("gcc", "-O2"), ("clang", "-O2")])
def test_a_markers_operands_are_right_or_null(prober, compiler, level):
    program = prober.compile("app", level, sources=[SOURCES / "markers.c"], compiler=compiler)
    prober.shell("strip -g app")
    assert prober.cache(program)["markers"] == 3
    calls = dict(prober.calls(program, ["shop:sizes", "places"], input=""))
    assert calls["sizes"] == dict(arg1=-2, arg2=-300, arg3=250, arg4=-7, arg5=(1 << 64) - 1)
    places = calls["places"]
    assert places["arg1"] in (52, None) and places["arg4"] in (0x3FF << 52, None)
    assert (places["arg2"], places["arg3"], places["arg5"]) == (51, -41, 2)


@pytest.mark.parametrize("ending", ["stop", "killed, then stop", "killed, then a start"])
def test_a_semaphore_is_raised_only_while_the_probe_is_recorded(prober, ending):
    program = prober.compile("app", sources=[SOURCES / "markers.c"])
    prober.cache(program)
    process = prober.start(program)

    def semaphore():
        print(file=process.stdin, flush=True)
        return int(process.stdout.readline())

    assert process.stdout.readline() == "0\n"
    prober.probe("add", "fire")
    daemon = prober.daemon("-e", f"probe:guarded@{program}", scope=("--pid", process.pid))
    assert semaphore() == 1 and fired(daemon.snapshot()) == [("guarded", {})]
    if ending != "stop":
        os.kill(daemon.pid, signal.SIGSTOP)
        for drainer in children(daemon.pid, "lookback-drain"):
            os.kill(drainer, signal.SIGKILL)
        daemon.process.kill()
        daemon.process.wait()
        wait_for(lambda: semaphore() == 0)
    if ending == "killed, then a start":
        daemon = prober.daemon()
    else:
        daemon.ask("stop")
    assert semaphore() == 0
    assert prober.probe("remove", "probe_app:*").stdout == "probe_app:fire\n"


def test_a_wildcard_spares_a_program_that_throws(prober):
    program = prober.compile("app", sources=[SOURCES / "throws.cc"], compiler="g++")
    prober.cache(program, "* $params $retval")
    calls = prober.calls(program, ["*"])
    assert prober.snapshot.run.stdout == "caught gold\n"
    assert [fields["price"] for name, fields in calls if name == "shop__Till__add"] == [3, 30]
    assert prober.lines("shop::Till::add") == prober.lines("shop__Till__add")


def test_libc_records_malloc_by_that_name(prober):
    library = Path("/usr/lib/x86_64-linux-gnu/libc.so.6")
    (prober.work / "m.c").write_text("#include <stdlib.h>\nint main() { return !malloc(4242); }")
    program = prober.compile("app", "-O0", sources=["m.c"])
    assert prober.cache(library)["debuginfo"].startswith("/usr/lib/debug/.build-id/")
    prober.cache(library, "malloc $params $retval")
    snapshot = prober.record(
        program, options=["-e", f"probe:malloc@{library},probe:malloc%return@{library}"]
    )
    # Before the program comes the rest of the process that starts it.
    calls = [e for e in snapshot.events("-e", "probe:*") if e["comm"] == "app"]
    assert [list(call["fields"]) for call in calls] == [["bytes"], ["retval"]]
    assert calls[0]["fields"]["bytes"] == 4242 and int(calls[1]["fields"]["retval"], 16)


def perf(prober, script):
    needs("perf")
    return prober.execute(*MOUNTED, "sh", "-ec", script).stdout


def test_perf_records_what_we_add_and_its_data_names_the_builds_to_archive(prober):
    prober.cache(prober.compile("other", "-O0"))
    build_id = prober.cache(prober.compile("app"))["build_id"]
    added = prober.probe("add", "%nine@app", "$twin@app").stdout.split()
    assert added == ["probe_app:nine", "probe_app:twin", "probe_app:twin__2"]
    assert "set already" in prober.probe("add", "nine@app", status=1).stderr
    said = perf(
        prober, "perf record -q -e probe_app:nine ./app >/dev/null; perf script -i perf.data"
    )
    assert all(f" {name}={NINE[name]}" in said for name in "abcdefhi")
    assert prober.probe("remove", "nine", "twin@app").stdout.split() == added
    assert "no probe nine is set" in prober.probe("remove", "nine", status=1).stderr
    prober.calls(prober.work / "app", ["nine"])
    for recording in "perf.data", prober.snapshot.path:
        assert [b["build_id"] for b in prober.ask("archive", "-o", "a", recording)] == [build_id]


def test_perf_and_we_use_each_others_entries_and_damage_none(prober):
    program = prober.compile("app")
    perf(prober, "perf probe --cache -x app -a 'varies a'; perf probe -d probe_app:varies")
    (stored,) = (prober.work / ".debug").rglob("probes")
    theirs, beside = stored.read_text(), set(stored.parent.iterdir())
    assert prober.calls(program, ["varies"]) == [("varies", {"a": 61})]
    prober.cache(program, "[a-u]* $params", "alias $retval", "m=follows node->pairs[1].high")
    assert theirs in stored.read_text() and beside == set(stored.parent.iterdir())
    prober.shell("strip -o stripped app; mv stripped app")
    assert "probe_app:nine=nine" in perf(prober, "perf probe --cache --list")
    said = perf(
        prober,
        "perf probe -x app -a %nine; perf record -q -N -e probe_app:nine ./app >/dev/null\n"
        "perf probe -d probe_app:nine; perf script -i perf.data",
    )
    assert "h=8 i=1" in said


def test_the_script_needs_only_busybox_and_checks_the_build(prober):
    needs("busybox", "shellcheck")
    program = prober.compile("app")
    prober.cache(program)
    there = prober.work / "it's $(here) #1"
    prober.probe("script", "-o", "set.sh", "--path", there, "nine", "twin")
    prober.execute("shellcheck", "--shell=sh", "--severity=warning", "set.sh")
    prober.shell("mkdir bin; busybox --install -s bin")
    script = [*MOUNTED, "env", f"PATH={prober.work}/bin", "sh", "set.sh"]
    shutil.copy(prober.compile("other", "-O0"), there)
    refusal = prober.execute(*script, status=1).stderr
    assert prober.build_id("app") in refusal and prober.build_id("other") in refusal
    prober.execute("strip", "-o", there, program)
    assert len(prober.execute(*script).stdout.split()) == 3
    snapshot = prober.record(there, options=["-e", "probe_app:nine"])
    assert snapshot.events("-e", "probe_app")[0]["fields"]["g"] == -7
    prober.execute(*script, "--remove")
