"""liblookback, as a program sees it."""

import re
import signal
import struct
import time
from collections import defaultdict
from pathlib import Path

import pytest

from support import (
    ROOT,
    Build,
    Lookback,
    app_events,
    check_marks,
    counts,
    in_mount_namespace,
    needs,
    wait_for,
)

RELEASE = Build("release")
LIBRARY = RELEASE.folder / "src" / "lib"
STRICT = [
    "-Wall",
    "-Wextra",
    "-Wpedantic",
    "-Wshadow",
    "-Wconversion",
    "-Werror",
    "-O2",
    f"-I{ROOT}/include",
]
COMPILERS = [
    ["gcc", "-std=c11"],
    ["clang", "-std=c11"],
    ["g++", "-std=c++17", "-xc++"],
    ["clang++", "-std=c++17", "-xc++"],
]
SHARED = [f"-L{LIBRARY}", f"-Wl,-rpath,{LIBRARY}", "-llookback"]
FIELDS = ROOT / "tests" / "workloads" / "fields.c"


@pytest.fixture
def run(work):
    with Lookback(RELEASE, work) as driver:
        yield driver


def compilers(test):
    return pytest.mark.parametrize("compiler", COMPILERS, ids=lambda words: words[0])(test)


@compilers
def test_every_macro_and_type_comes_back_right(lookback, compiler):
    needs(compiler[0])
    lookback.execute(*compiler, *STRICT, FIELDS, *SHARED, "-o", "fields")
    snapshot = lookback.record("./fields")
    assert snapshot.run.stdout == "2 1\n"
    events = app_events(snapshot)
    cpp = [
        (
            "cpp",
            None,
            {
                "std::string(30, 'x')": "x" * 30,
                "Shade::dark": 200,
                "std::max<int, std::less<int>>(1, 2, {})": 2,
                "nullptr": "0x0",
            },
        ),
        ("thrown", "begin", {}),
        ("thrown", "end", {}),
    ]
    named = events[3]["fields"]
    # The order in which arguments are evaluated is the compiler's choice.
    assert (named.pop("count(1, 2)"), named.pop("step")) in ((4, 1), (5, 0))
    assert [(e["event"][4:], e.get("phase"), e["fields"]) for e in events] == [
        ("bare", None, {}),
        (
            "eight",
            None,
            {
                "tiny": -5,
                "wide": 4000000000,
                "least": -(2**63),
                "most": 2**64 - 1,
                "yes": True,
                "single": 0.1,
                "half": -2.5,
                "where": "0x1234",
            },
        ),
        ("strings", None, {"array": 'a"b\n\x1b', "nothing": None, '"x, y"': "x, y"}),
        (
            "named",
            None,
            {
                "errno": 33,
                "sum": -4,
                "bits.low": 5,
                "bits.signed_low": -3,
                "tiny": -5,
                "tiny#7": -5,
            },
        ),
        ("wrapped", None, {"inside": -5.0, "big": "inf"}),
        ("long", None, {"array": "\u00e9" * 127}),
        ("outer", "begin", {"id": 7}),
        ("inner", "begin", {}),
        ("inner", "end", {}),
        ("outer", "end", {}),
        ("pair", "begin", {"yes": True}),
        ("pair", "end", {}),
        ("flight", "begin", {"id": 42}),
        ("flight", "end", {"id": 0x1234}),
        ("depth", None, {"value": -5}),
        *(cpp if "++" in compiler[0] else []),
        ("plain", None, {}),
    ]
    assert events[1]["fields"]["yes"] is True and events[5]["cut"] == ["array"]
    assert [events[i]["kind"] for i in (0, 6, 12, 14)] == ["event", "span", "async", "counter"]
    assert {(e["cpu"], e["comm"], e["pid"] == e["tid"]) for e in events} == {(None, "fields", True)}
    text = lookback("print", "-e", "app", snapshot.path).stdout
    assert 'app:strings array="a\\"b\\u000a\\u001b" nothing=null' in text and '\u00e9"...\n' in text
    assert "app:outer begin id=7\n" in text


@compilers
def test_disabled_it_compiles_away(run, compiler):
    needs(compiler[0])
    run.execute(*compiler, *STRICT, "-DLOOKBACK_DISABLE", FIELDS, "-o", "fields")
    assert run.execute("./fields").stdout == "0 1\n"
    assert b"lookback" not in (run.work / "fields").read_bytes()


@compilers
@pytest.mark.parametrize(
    "use",
    [
        'LOOKBACK_EVENT("x", 1, 2, 3, 4, 5, 6, 7, 8, 9)',
        "LOOKBACK_EVENT(name)",
        'LOOKBACK_EVENT("x", pair)',
    ],
)
def test_what_cannot_be_recorded_does_not_compile(run, compiler, use):
    for statement, status in ('LOOKBACK_EVENT("x", name, pair.a)', 0), (use, 1):
        (run.work / "use.c").write_text(
            "#include <lookback.h>\nstruct pair { int a; };\n"
            f"void use(const char *name, struct pair pair) {{ {statement}; }}\n"
        )
        run.execute(*compiler, f"-I{ROOT}/include", "-fsyntax-only", "use.c", status=status)


def system_calls(run, *command):
    needs("strace")
    run.execute("strace", "-o", "calls", *command, status=None)
    return re.findall(r"^(\w+)\(", (run.work / "calls").read_text(), re.MULTILINE)


def test_switched_off_it_evaluates_nothing_and_makes_no_system_call(run):
    run.execute("gcc", *STRICT, FIELDS, LIBRARY / "liblookback.a", "-o", "fields")
    run.execute("gcc", *STRICT, "-DLOOKBACK_DISABLE", FIELDS, "-o", "without")
    assert system_calls(run, "-E", "LOOKBACK= Off", "./fields") == system_calls(run, "./without")
    assert run.execute("env", "LOOKBACK=off", "./fields").stdout == "0 1\n"


def test_the_manual_lists_its_system_calls(lookback):
    daemon = lookback.daemon()
    storm = ["traced", "storm", 1]
    made = set(system_calls(lookback, "-E", f"LOOKBACK_RUNTIME_DIR={daemon.runtime}", *storm))
    own = made - set(system_calls(lookback, "-E", "LOOKBACK=off", *storm))
    manual = (ROOT / "docs/reference/library.md").read_text()
    assert "fallocate" in own and not [call for call in own if f"`{call}`" not in manual]


def test_the_libraries_need_only_libc_and_show_only_their_own_names(run):
    needs("readelf", "nm")
    dynamic = run.execute("readelf", "-d", LIBRARY / "liblookback.so").stdout
    assert set(re.findall(r"NEEDED.*\[(.*)\]", dynamic)) == {"libc.so.6"}

    def names(*options):
        return {
            line.split()[-1]
            for line in run.execute("nm", *options).stdout.splitlines()
            if " " in line
        }

    assert names("-D", "--defined-only", LIBRARY / "liblookback.so") == {"LOOKBACK_1"} | {
        f"lookback_{name}@@LOOKBACK_1" for name in "define emit is_on mode_ record_ trigger".split()
    }
    assert all(
        name.startswith("lookback_")
        for name in names("-g", "--defined-only", LIBRARY / "liblookback.a")
    )
    assert not [
        name
        for name in names("-D", "-u", LIBRARY / "liblookback.so")
        if re.search("alloc|pthread|printf|tls_get_addr", name)
    ]


def test_the_examples_run(lookback):
    lookback.execute(
        "gcc",
        "-static",
        *STRICT,
        ROOT / "examples/service.c",
        LIBRARY / "liblookback.a",
        "-o",
        "service",
    )
    assert (
        lookback.record("./service").info["event_counts"].items()
        >= {"app:request": 20, "app:cache.miss": 3, "app:queue.depth": 10}.items()
    )
    events = app_events(
        lookback.record(
            "env", f"LD_LIBRARY_PATH={LIBRARY}", "/usr/bin/python3", ROOT / "examples/spans.py"
        )
    )
    assert [(e["phase"], e["fields"]) for e in events[4:]] == [
        ("begin", {"number": 2, "load": 0.5, "owner": "me"}),
        ("end", {}),
    ]


def test_events_from_before_main_and_from_malloc_come_in_order(lookback):
    events = app_events(lookback.record("traced", "early"))
    names = [e["event"][4:] for e in events if e["fields"].get("size", 12345) == 12345]
    assert names == ["preinit", "constructor", "malloc", "main"]


def test_a_system_calls_kernel_events_fall_between_the_marks_around_it(lookback):
    check_marks(lookback.record("traced", "rally", 5000), 5000)


@pytest.mark.parametrize(
    "kinds",
    [
        ["--pid", "--fork", "--mount-proc"],
        ["--time", "--monotonic", 864000, "--fork"],
        [
            "--map-root-user",
            "--pid",
            "--net",
            "--mount",
            "--ipc",
            "--uts",
            "--cgroup",
            "--time",
            "--monotonic=-1",
            "--fork",
        ],
    ],
    ids=["pid", "ten-days", "all"],
)
def test_in_other_namespaces_it_shares_the_kernels_threads_and_clock(lookback, kinds):
    check_marks(lookback.record("unshare", *kinds, "traced", "rally", 2000), 2000)


def test_without_the_cycle_counter_the_marks_hold_too(lookback):
    hidden = in_mount_namespace("mount -t tmpfs none /sys/devices/system/clocksource")
    check_marks(lookback.record(*hidden, "traced", "rally", 2000), 2000)


def test_ten_thousand_idle_threads_do_not_stop_a_busy_one(lookback):
    snapshot = lookback.record("traced", "idlers", 10000, 200000)
    (program,) = snapshot.info["programs"]
    assert program["events"] + program["overwritten"] + program["lost"] == 210000
    (numbers,) = counts(snapshot).values()
    assert numbers == list(range(200000 - len(numbers), 200000)) and len(numbers) > 60000
    assert snapshot.stream("app")["ring_bytes"] <= 2**20


@pytest.mark.parametrize("size, pages", [("128k", 32), ("0.5 MiB", 128), ("1", 32), ("lots", 256)])
def test_the_ring_has_the_size_asked_for(lookback, size, pages):
    snapshot = lookback.record("env", f"LOOKBACK_RING_SIZE={size}", "traced", "count", 100000)
    assert snapshot.stream("app")["ring_bytes"] == pages * 4096


def test_children_that_daemonize_while_threads_write_have_their_own_ids(lookback):
    snapshot = lookback.record("traced", "daemons", 20)
    events = app_events(snapshot)
    children = [e for e in events if e["event"] == "app:child"]
    assert len({e["pid"] for e in children}) == 40
    assert all(e["pid"] == e["tid"] == e["fields"]["pid"] for e in children)
    assert (
        snapshot.info["event_counts"]["app:daemon.fine"] == 20
        and snapshot.info["event_counts"]["app:parent"] == 2
    )
    assert [numbers == list(range(len(numbers))) for numbers in counts(snapshot).values()] == [
        True
    ] * 2


@pytest.mark.parametrize("host", ["traced", "python"])
def test_a_plugin_loaded_a_thousand_times_costs_nothing_more(lookback, host):
    plugin = RELEASE.tests / "traced-plugin.so"
    # This host does not use the library itself.
    script = (
        "import ctypes, _ctypes\nfor n in range(1000):\n"
        f"    p = ctypes.CDLL('{plugin}'); p.plugin_entry(n); _ctypes.dlclose(p._handle)\nprint(0)"
    )
    snapshot = lookback.record(
        *(
            ["traced", "reload", plugin, 1000]
            if host == "traced"
            else ["/usr/bin/python3", "-c", script]
        )
    )
    assert snapshot.run.stdout == "0\n" and len(snapshot.info["programs"]) == 1
    assert [e["fields"]["round"] for e in app_events(snapshot)[::2]] == list(range(1000))


def test_signal_handlers_that_interrupt_malloc_and_the_writer_lose_nothing(lookback):
    snapshot = lookback.record("env", "LOOKBACK_RING_SIZE=64M", "traced", "signals", 500)
    counted, handled, errno_kept = map(int, snapshot.run.stdout.split())
    assert errno_kept and snapshot.info["programs"][0]["problem"] is None
    assert (
        snapshot.stream("app")["events"] + snapshot.stream("app")["overwritten"]
        == counted + 2 * handled
    )
    begun = [e["fields"] for e in snapshot.events("-e", "handler") if e["phase"] == "begin"]
    assert begun == [{"n": n, "text": "in a handler"} for n in range(handled)]


@pytest.mark.parametrize(
    "limit",
    [
        in_mount_namespace("mount -t tmpfs -o size=256K none $LOOKBACK_RUNTIME_DIR/rings"),
        ["prlimit", "--fsize=1000"],
    ],
    ids=["small-file-system", "file-size-limit"],
)
def test_with_no_room_for_its_ring_the_program_lives_and_the_recorder_says_so(lookback, limit):
    snapshot = lookback.record(*limit, "traced", "count", 100000)
    assert "cannot make its ring" in snapshot.run.stderr
    assert "could not make their rings" in snapshot.info["notices"][0]


def test_a_file_system_that_fills_later_costs_nothing(lookback):
    daemon = lookback.daemon(
        under=in_mount_namespace("mkdir runtime; mount -t tmpfs -o size=2M,mode=755 none runtime")
    )
    runtime = f"/proc/{daemon.pid}/root{daemon.runtime}"
    process, tell = lookback.traced(runtime)
    tell(1)
    lookback.shell(f"cat /dev/zero >{runtime}/ballast", status=1)
    tell(100000)
    daemon.runtime = runtime
    assert counts(daemon.snapshot())[process.pid][-1] == 100000


def test_definitions_past_the_limit_are_refused_and_their_events_counted(lookback):
    snapshot = lookback.record("traced", "definitions", 6000)
    *refusals, defined = map(int, snapshot.run.stdout.split())
    assert refusals == [-1] * 4 and 3000 < defined < 6000 and snapshot.stream("app")["lost"] == 1
    assert [(e["event"], e["fields"]) for e in app_events(snapshot)] == [
        (f"app:event.{n}", {"number": n}) for n in range(defined)
    ]


def control_area(path):
    """Reads a ring's tables as docs/format.md lays them out."""
    data = path.read_bytes()

    def name(span_id):
        return data[13 * 4096 + span_id * 4 + 12 :].split(b"\0")[0].decode()

    def items(pages, start, size, count):
        return [page * 4096 + start + size * i for page in pages for i in range(count)]

    tables = defaultdict(dict)
    for at in items(range(1, 5), 128, 128, 31):
        tid, depth = struct.unpack_from("<II", data, at)
        if tid:
            tables["open"][tid] = [
                name(span) for span in struct.unpack_from("<14Q", data, at + 16)[1 : depth * 2 : 2]
            ]
    for at in items(range(5, 7), 96, 24, 166):
        span, _, key = struct.unpack_from("<IIQ", data, at)
        if span:
            tables["async"][name(span)] = key
    for at in items(range(7, 13), 96, 328, 12):
        span, _, total, longest, _, *buckets = struct.unpack_from("<IIQQQ37Q", data, at)
        if span:
            assert buckets[longest.bit_length() - 1] and total >= longest
            tables["histograms"][name(span)] = sum(buckets), longest
    return tables


def test_the_control_area_has_open_spans_and_histograms_and_its_thresholds_trigger(lookback):
    daemon = lookback.daemon()
    process, tell = lookback.traced(daemon.runtime, "spans")
    (ring,) = daemon.runtime.glob("rings/*")
    tables = control_area(ring)
    assert tables["open"] == {process.pid: ["outer", "inner"]} and tables["async"] == {"flight": 9}
    assert list(tables["histograms"]) == ["quick"] and tables["histograms"]["quick"][0] == 5

    name_hash = 2166136261
    for byte in b"outer":
        name_hash = (name_hash ^ byte) * 16777619 % 2**32
    with ring.open("r+b") as file:
        file.seek(156)
        file.write(struct.pack("<IIIQIIQ", 2, 0, 0, 3600 * 10**9, name_hash, 0, 10**7))
    print(end="\n", file=process.stdin, flush=True)
    assert re.fullmatch(r"span outer took [\d.]+ m?s", daemon.next_snapshot().info["reason"])
    assert process.stdout.readline() == "ready\n"
    tables = control_area(ring)
    assert not tables["open"] and not tables["async"]
    assert all(tables["histograms"][name][1] >= 20e6 for name in ("inner", "outer", "flight"))


def attached(tell, runtime):
    """Makes events until the library's next look. Returns how many."""
    made = []
    wait_for(lambda: (made.append(tell(1)), time.sleep(0.05), list(runtime.glob("rings/*")))[2])
    return len(made)


def test_recorders_that_start_and_restart_pick_up_a_running_program_with_its_history(lookback):
    runtime = lookback.work / "runtime"
    process, tell = lookback.traced(runtime)
    tell(1000)
    total = 1000
    for _ in range(2):
        daemon = lookback.daemon()
        total += attached(tell, runtime)
        assert counts(daemon.snapshot()) == {process.pid: list(range(total))}
        daemon.stop()
        assert not runtime.exists()
        tell(10)
        total += 10


def test_threads_that_write_through_a_change_of_ring_lose_nothing_uncounted(lookback):
    runtime = lookback.work / "runtime"
    process, _ = lookback.traced(runtime, "busy", 4)
    for _ in range(2):
        daemon = lookback.daemon()
        wait_for(lambda: daemon.status()["programs"]["rings"])
        process.send_signal(signal.SIGSTOP)
        wait_for(
            lambda: all(
                ") T " in path.read_text()
                for path in Path(f"/proc/{process.pid}").glob("task/*/stat")
            )
        )
        snapshot = daemon.snapshot()
        process.send_signal(signal.SIGCONT)
        assert (
            snapshot.stream("app")["lost"] == 0 and snapshot.info["programs"][0]["problem"] is None
        )
        assert counts(snapshot)
        for numbers in counts(snapshot).values():
            assert numbers == list(range(numbers[0], numbers[-1] + 1))
        daemon.stop()
