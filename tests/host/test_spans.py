"""--span, on programs that must behave just as they do alone."""

import os
import shutil
import signal
from collections import Counter, defaultdict
from pathlib import Path

import pytest

import perfetto
from probing import SOURCES
from support import AS_NOBODY, children, functions, needs, needs_recording, wait_for

LIBC = f"/usr/lib/{os.uname().machine}-linux-gnu/libc.so.6"
MS = 10**6
SLICE_BEGIN = 1
GO_BUILDS = {
    "plain": "",
    "stripped": "-ldflags='-s -w'",
    "linked-by-c": "-buildmode=pie -ldflags='-s -w -linkmode=external'",
}


@pytest.fixture(autouse=True)
def nothing_is_left(prober):
    needs_recording()
    yield
    assert not [line for line in prober.set_probes() if "/places_" in line and is_dead(line)]


def is_dead(line):
    """The group of a recorder's places begins with its worker's pid."""
    return not Path(f"/proc/{int(line.partition('lookback_')[2][:8], 16)}").exists()


def build_timed(prober, *flags, compiler="gcc"):
    return prober.compile(
        "app", "-pthread", *flags, sources=[SOURCES / "timed.c"], compiler=compiler
    )


def spans_of(program, *names):
    return [f"--span={name.split('::')[-1]}={name}@{program}" for name in names]


def record(prober, command, options):
    """Asserts that the recording changes nothing that the program prints."""
    snapshot = prober.record(*command, options=options)
    assert snapshot.run.stdout == prober.execute(*command).stdout
    assert not snapshot.info["notices"]
    return snapshot


def fate(event):
    return event["phase"] if event["phase"] == "begin" else next(iter(event["fields"]))


def fates(snapshot, name):
    return Counter(map(fate, snapshot.events("-e", f"app:{name}")))


def whole(count):
    return {"begin": count, "duration_ns": count}


def durations(snapshot, name):
    events = snapshot.events("-e", f"app:{name}")
    return [event["fields"]["duration_ns"] for event in events if fate(event) == "duration_ns"]


def test_coroutines_keep_their_places_and_each_end_meets_its_own_beginning(prober):
    program = build_timed(prober)
    snapshot = record(prober, [program, "coroutines"], spans_of(program, "take_turn"))
    assert snapshot.run.stdout == "49 50\n"
    events = snapshot.events("-e", "app:take_turn")
    begins = [event for event in events if fate(event) == "begin"]
    ends = [event for event in events if fate(event) == "duration_ns"]
    assert fates(snapshot, "take_turn") == {"begin": 101, "duration_ns": 99, "abandoned": 2}
    starts = [end["time_ns"] - end["fields"]["duration_ns"] for end in ends]
    assert starts == [begin["time_ns"] for begin in begins[:98] + begins[99:100]]
    assert ends[-1]["fields"]["begin_tid"] == ends[0]["tid"] != ends[-1]["tid"]
    assert all(list(end["fields"]) == ["duration_ns"] for end in ends[:-1])

    needs("protoc", "babeltrace2")
    prober("export", "-f", "perfetto", "-o", "trace", snapshot.path)
    stacks, slices = defaultdict(list), []
    for packet in perfetto.decode(prober.work / "trace"):
        if packet.mark and packet.mark.name == "take_turn" and packet.mark.type == SLICE_BEGIN:
            stacks[packet.mark.track].append(packet.time)
        elif packet.mark and packet.mark.name == "take_turn":
            slices.append(packet.time - stacks[packet.mark.track].pop())
    assert slices[:99] == durations(snapshot, "take_turn") and not any(stacks.values())
    prober("export", "-f", "ctf", "-o", "ctf", snapshot.path)
    assert prober.execute("babeltrace2", "ctf").stdout.count("abandoned = 1") == 2


@pytest.mark.parametrize(
    "compiler, flags",
    [
        ("gcc", "-O2"),
        ("gcc", "-O0"),
        ("gcc", "-O2 -fcf-protection -no-pie -fno-pic"),
        ("gcc", "-O2 -s -rdynamic"),
        ("gcc", "-O2 -static"),
        ("clang", "-O2"),
    ],
)
def test_every_way_out_of_a_function_ends_its_span(prober, compiler, flags):
    program = build_timed(prober, *flags.split(), compiler=compiler)
    delegates = "delegate", "delegate_to_library", "delegate_by_pointer"
    odd = "loop_at_start", "has_data", "starts_with_vector"
    options = spans_of(program, "branches", "rest", *delegates, *odd)
    snapshot = record(prober, [program, "shapes"], options)
    assert fates(snapshot, "branches") == whole(14) and fates(snapshot, "rest") == whole(9)
    for name in delegates + odd[: 2 + (" avx " in Path("/proc/cpuinfo").read_text())]:
        assert fates(snapshot, name) == whole(3), name
    for name in delegates:
        assert min(durations(snapshot, name)) >= 20 * MS
    counts = {row["key"]: row["count"] for row in snapshot.profile("span", "-n", 8)["rows"]}
    assert counts == {name: len(durations(snapshot, name)) for name in counts} and len(counts) >= 7


def test_a_tail_call_is_timed_to_its_end_when_the_caller_is_known_only_at_run_time(prober):
    program = build_timed(prober)
    daemon = prober.daemon(*spans_of(program, "hand_over"))
    before = len(prober.set_probes())
    _, answer = prober.on_cue(program, "by-pointer")
    wait_for(lambda: len(prober.set_probes()) > before, "a probe where the call returns to")
    wait_for(lambda: answer() or fates(daemon.snapshot(), "hand_over")["duration_ns"] >= 2)
    snapshot = daemon.snapshot()
    assert "abandoned" not in fates(snapshot, "hand_over")
    assert snapshot.profile("span")["missed"] == fates(snapshot, "hand_over")["missed"]


def test_a_call_that_longjmp_has_left_is_no_stall_even_if_its_frame_survives(prober):
    program = build_timed(prober)
    options = spans_of(program, "give_up", "go_deep", "wait_above")
    rules = "--slow", "span=1ms", "--slow", "span:wait_above=1s"
    daemon = prober.daemon(*options, *rules, "--cooldown", 0)
    process, _ = prober.on_cue(program, "jump")
    # It is due last, and is truly under way.
    snapshot = daemon.next_snapshot()
    assert [(s["name"], s["open"]) for s in snapshot.stalls()] == [("wait_above", True)]
    # On arm64 a return address has no fixed place, so any stale copy keeps its call open.
    assert fates(snapshot, "go_deep") == {"begin": 1, "abandoned": 1} or "aarch64" in LIBC
    assert fates(snapshot, "give_up") == {"begin": 1}
    assert {"wait_above", "main"} <= set(functions(snapshot.stalls()[0]["cause"]))
    process.communicate("\n")
    begin, end = daemon.snapshot().events("-e", "app:give_up")
    assert end["fields"] == {"abandoned": True, "begin_ns": begin["time_ns"]}


def test_exceptions_and_cancellation_pass_as_usual(prober):
    program = prober.compile("app", "-pthread", sources=[SOURCES / "unwinds.cc"], compiler="g++")
    options = spans_of(program, "shop::charge", "recover", "shop::hold") + spans_of(LIBC, "qsort")
    options += [f"--span=both=round_up@{program}", f"--span=typed=shop::charge<int>@{program}"]
    options += [f"--span=one=shop::round_up(long)@{program}"]
    snapshot = record(prober, [program], [*options, "--slow", "span:hold=1us"])
    assert snapshot.run.stdout == "7 1 unlocked\n"
    assert fates(snapshot, "charge") == {"begin": 6, "duration_ns": 3, "abandoned": 3}
    assert fates(snapshot, "recover") == whole(6)
    assert fates(snapshot, "typed") == fates(snapshot, "charge")
    assert fates(snapshot, "both") == fates(snapshot, "one") == whole(1)
    assert fates(snapshot, "hold") == {"begin": 1, "abandoned": 1}
    # The C library may end it with a tail call, and then its caller was not known in time.
    assert set(fates(snapshot, "qsort")) in ({"begin", "abandoned"}, {"begin", "missed"})
    assert "hold" not in [stall["name"] for stall in snapshot.stalls()]


@pytest.mark.parametrize("mangling", [[], ["-Csymbol-mangling-version=v0"]], ids=["legacy", "v0"])
def test_rust_is_timed_by_source_names_and_its_panics_are_caught(prober, mangling):
    needs("/usr/bin/rustc")
    prober.execute("/usr/bin/rustc", "-O", *mangling, SOURCES / "store.rs")
    options = spans_of("./store", "store::Table::compact", "store::flush")
    snapshot = record(prober, ["./store"], options)
    assert fates(snapshot, "compact") == {"begin": 6, "duration_ns": 3, "abandoned": 3}
    assert fates(snapshot, "flush") == whole(6)


@pytest.fixture(scope="session")
def go_programs(tmp_path_factory):
    needs("go")
    folder = tmp_path_factory.mktemp("go")
    for name, flags in GO_BUILDS.items():
        script = f"HOME={folder} go build {flags} -o {folder}/{name} {SOURCES}/server.go"
        assert os.system(script) == 0
    return folder


@pytest.mark.parametrize("build_name", GO_BUILDS)
def test_go_is_timed_across_stack_growth_threads_and_panics(prober, go_programs, build_name):
    program = go_programs / build_name
    names = {"a": "main.(*Server).Handle", "b": "main.Server.Handle", "c": "Server.Handle"}
    options = [f"--span={span}={name}@{program}" for span, name in names.items()]
    snapshot = record(prober, [program], [*options, f"--span=grow=main.grow@{program}"])
    for span in names:
        assert fates(snapshot, span) == {"begin": 50, "duration_ns": 45, "abandoned": 5}
    assert fates(snapshot, "grow") == whole(45 * 101)
    assert min(durations(snapshot, "a") + durations(snapshot, "grow")) >= 20 * MS


def test_a_goroutine_that_never_returns_fires_and_no_thread_is_blamed(prober, go_programs):
    program = go_programs / "stripped"
    daemon = prober.daemon(f"--span=hang=main.hang@{program}", "--slow", "span=1ms")
    prober.start(program, "hang")
    (stall,) = daemon.next_snapshot().stalls()
    assert (stall["name"], stall["open"], stall["cause"]["kind"]) == ("hang", True, "unknown")


# Both kinds of probe, each with the event that one call of tick() makes.
@pytest.fixture(params=["span", "probe"])
def ticks(request, prober):
    program = build_timed(prober)
    prober.cache(program, "tick")
    is_span = request.param == "span"
    options = spans_of(program, "tick") if is_span else ["-e", f"probe:tick@{program}"]

    def callers(snapshot):
        events = snapshot.events("-e", "app:tick" if is_span else "probe:tick")
        return Counter(event["pid"] for event in events if event.get("phase") != "begin")

    return program, options, callers


class Watcher:
    """`timed watch`, which shows whether it has the breakpoint."""

    def __init__(self, prober, *command):
        self.process = prober.start(*command, "watch")
        self.pid = self.process.pid
        self.process.stdout.readline()

    def is_probed(self):
        print(file=self.process.stdin, flush=True)
        return self.process.stdout.readline().startswith("cc ")


def test_only_the_scope_gets_breakpoints_and_none_outlives_a_killed_recorder(prober, ticks):
    program, options, callers = ticks
    inside, outside = Watcher(prober, program), Watcher(prober, program)
    daemon = prober.daemon(*options, scope=("--pid", inside.pid))
    later = Watcher(prober, program)
    assert [each.is_probed() for each in (inside, outside, later)] == [True, False, False]
    assert callers(daemon.snapshot()) == {inside.pid: 1}
    daemon.process.kill()
    wait_for(lambda: not inside.is_probed(), "the breakpoint to go")
    wait_for(lambda: not any("places_" in line for line in prober.set_probes()))


def test_every_call_of_every_descendant_is_seen(prober, ticks):
    program, options, callers = ticks
    snapshot = prober.record("sh", "-c", f"taskset 1 {program} family; true", options=options)
    assert Counter(callers(snapshot).values()) == {6: 1 + 4 + 16, 2: 64}


def test_a_descendant_is_probed_after_it_has_run_a_setuid_program(prober, ticks):
    program, options, _ = ticks
    program.chmod(0o4755)
    prober.daemon(*options)
    wait_for(Watcher(prober, *AS_NOBODY, program).is_probed, "the breakpoint")


def test_the_probes_come_back_when_their_worker_is_killed(prober, ticks):
    program, options, callers = ticks
    daemon = prober.daemon(*options)
    watcher = Watcher(prober, program)
    worker = daemon.worker("lookback-probes")
    os.kill(worker, signal.SIGKILL)
    wait_for(lambda: set(children(daemon.pid, "lookback-probes")) - {worker})
    wait_for(watcher.is_probed, "the breakpoint")
    assert "are missed" in daemon.snapshot().info["notices"][0]
    daemon.stop()


@pytest.mark.parametrize(
    "source, name, reason",
    [
        ("unwinds.cc", "shop::recover%return@app", "an exception"),
        ("unwinds.cc", "shop*%return@app", "an exception"),
        ("timed.c", "take_turn%return@app", "switches stacks"),
        ("timed.c", "qsort%return@libc.so.6", "calls back"),
        ("timed.c", "read%return@libc.so.6", "cancelled"),
    ],
)
def test_a_return_probe_is_refused_where_it_is_known_to_be_unsafe(prober, source, name, reason):
    compiler = "g++" if source.endswith(".cc") else "gcc"
    prober.cache(prober.compile("app", sources=[SOURCES / source], compiler=compiler), "* $retval")
    prober.cache(shutil.copy(LIBC, prober.work), "qsort $retval", "read $retval")
    for command in ["run", "-e", f"probe:{name}", "--", "touch", "ran"], ["probe", "add", name]:
        refusal = prober(*command, status=None)
        assert refusal.returncode and reason in refusal.stderr and "--span" in refusal.stderr
    assert not (prober.work / "ran").exists()


def test_a_return_probe_is_set_where_nothing_can_unwind_or_by_force(prober):
    program = prober.compile("app", sources=[SOURCES / "unwinds.cc"], compiler="g++")
    prober.cache(program, "* $retval")
    results = [0, -1, 2, -1, 4, -1]
    calls = prober.calls(program, ["shop::twice%return"])
    assert [fields["retval"] for _, fields in calls] == [2 * result for result in results]
    calls = prober.calls(program, ["shop::recover%return"], "--force")
    assert [fields["retval"] for _, fields in calls] == results
    assert "UNSAFE" in prober.snapshot.info["notices"][0]
