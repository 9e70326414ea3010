"""`lookback export`, judged by the tools that read each format."""

import json
import re
import subprocess
from collections import Counter
from itertools import accumulate

import pytest

import perfetto
from support import COUNTED, Lookback, Snapshot, functions, needs, needs_recording
from web_page import WebPage

ENDINGS = "html data pftrace ctf pb.gz folded lbk".split()
NAMES = ["</script><!--", "a;b\n\"c\" 'd'", "\udcff<img src=x>"]
STATES = dict(R=0, S=1, D=2, T=4, t=8, X=16, Z=32, P=64, I=128) | {"R+": 256}


@pytest.fixture(scope="module")
def rich(build, tmp_path_factory):
    """A snapshot with every kind of event, odd names, and a stall."""
    needs_recording()
    with Lookback(build, tmp_path_factory.mktemp("rich")) as driver:
        script = 'workload named "$@"; alpha 150; calls count 20; traced rally 20; traced count 9'
        script += "; planted mutex"
        options = [
            *COUNTED,
            "-e",
            "kmem:kmalloc,kmem:kfree",
            "-F",
            499,
            "--slow",
            "span:request=50ms",
            "--after",
            "1h",
        ]
        snapshot = driver.record("sh", "-c", script, "sh", *NAMES, options=options)
        snapshot.all = snapshot.events()
        yield snapshot


@pytest.fixture
def export(build, work, rich):
    with Lookback(build, work) as driver:

        def run(name, *options, source=rich.path, **more):
            run.said = driver("export", "-o", name, *options, source, **more).stderr
            return work / name

        run.driver = driver
        yield run


def tool(*command, cwd=None):
    needs(command[0])
    done = subprocess.run(list(map(str, command)), capture_output=True, cwd=cwd, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode(errors="replace")


def perf(path, command, *options):
    return tool("perf", "--buildid-dir", path.parent / "ids", command, "-i", path, *options)


def pprof(path, *options):
    return tool("go", "tool", "pprof", "-symbolize=none", *options, path)


def named(events, name):
    return [event for event in events if event["event"] == name]


def test_perf_has_the_same_events_names_and_symbols(export, rich):
    path = export("perf.data")
    said = perf(path, "script", "--ns", "-G", "-F", "tid,time,event")
    seen = [line.split() for line in said.splitlines() if " lookback:" not in line]
    assert [(int(tid), int(re.sub(r"\D", "", time)), name[:-1]) for tid, time, name in seen] == [
        (e["tid"], e["time_ns"], e["fields"].get("source", e["event"])) for e in rich.all
    ]
    report = perf(path, "report", "--stdio", "-n", "-g", "none", "--no-children", "-s", "comm,sym")
    innermost = [sample["stack"][0] for sample in rich.samples("alpha") if sample["stack"]]
    own = Counter(f["function"] for f in innermost if str(f["binary"]).endswith("/alpha"))
    for function, count in own.items():
        assert not function or re.search(rf" {count}  alpha +\[.\] {function}\b", report)
    assert "spin_alpha" in report and re.search(r"\[k\] (?!0x)", report)
    fields = perf(path, "script", "-G", "-F", "comm,event,trace")
    assert re.findall(r"calls .*fd=9999 offset=(\d+)", fields) == list(map(str, range(20)))
    assert "lookback:histogram: kind=runq" in fields and "lookback:offender" in fields
    assert rich.info["files"] and all(
        file["build_id"] in perf(path, "buildid-list")
        for file in rich.info["files"]
        if file["path"].endswith("/alpha")
    )


def test_perf_sched_and_kmem_count_as_we_do(export, rich):
    path = export("perf.data")
    history = perf(path, "sched", "timehist", "--state")
    switches = [event for event in rich.switches() if event["comm"] == "player"]
    assert len(re.findall(r"\] +player\[[\d/]+\] +[\d.]+ +[\d.]+ +[\d.]+", history)) == len(
        switches
    )
    allocations = [event["fields"] for event in named(rich.all, "kmem:kmalloc")]
    said = perf(path, "kmem", "--slab", "stat").replace(",", "")
    for title, field in ("requested", "bytes_req"), ("allocated", "bytes_alloc"):
        assert f"Total bytes {title}: {sum(each[field] for each in allocations)}\n" in said


def test_babeltrace_reads_every_event_with_its_time_and_fields(export, rich):
    lines = tool("babeltrace2", "--clock-cycles", "--no-delta", export("out.ctf")).splitlines()
    read = [re.match(r"\[0*(\d+)\] \S+ (\S+): (.*)", line).groups() for line in lines]
    ours = sorted((int(t), n, rest) for t, n, rest in read if not n.startswith("lookback:"))
    events = sorted(rich.all, key=lambda e: (e["time_ns"], e["event"].removeprefix("sched:")))
    assert len(ours) == len(events) and any(name == "lookback:histogram" for _, name, _ in read)
    for (time, name, rest), event in zip(ours, events):
        assert (time, name) == (event["time_ns"], event["event"].removeprefix("sched:"))
        assert f"tid = {event['tid']}," in rest
        assert event["cpu"] is None or f"cpu_id = {event['cpu']} " in rest
        for key, value in event["fields"].items():
            if name.startswith("sched_"):
                key = key.replace("pid", "tid")
                value = value - 100 if "prio" in key else STATES[value] if "state" in key else value
            if isinstance(value, int):
                assert re.search(rf"\b{key} = {value}[, ]", rest), (key, rest)
            elif value and re.fullmatch(r"[\w/:-]+", value):
                assert re.search(rf'\b{key} = "?{value}[", ]', rest, re.I), (key, rest)


def test_perfetto_has_what_its_importer_needs(export, rich):
    needs("protoc")
    packets = perfetto.decode(export("out.pftrace"))
    assert packets[0].flags == 1 and {packet.sequence for packet in packets} == {1}
    assert packets[1].system.utsname.release == rich.info["kernel"]
    kernel = [(p.ftrace.cpu, event) for p in packets if p.ftrace for event in p.ftrace["event"]]
    # The switches that only end a state have no names.
    kernel = [(cpu, e) for cpu, e in kernel if not e.switch or "next_comm" in e.switch]
    wakings = [
        (time, pid, bool(flags))
        for columns in (p.ftrace.wakings for p in packets if p.ftrace and p.ftrace.wakings)
        for time, pid, flags in zip(accumulate(columns["delay"]), columns["pid"], columns["flags"])
    ]
    assert sorted(wakings) == sorted(
        (e["time_ns"], e["fields"]["pid"], e["fields"].get("context", "task") != "task")
        for e in rich.events("-e", "sched_waking,sched_wakeup_new")
    )
    assert sorted(
        (e.time, cpu, e.switch.prev_pid, e.switch.prev_state, e.switch.next_comm)
        for cpu, e in kernel
        if e.switch
    ) == sorted(
        (e["time_ns"], e["cpu"], e["tid"], STATES[f["prev_state"]], f["next_comm"] or "<...>")
        for e in rich.switches()
        for f in [e["fields"]]
    )
    tracks, interned, marks, stacks, depths = {}, {}, [], [], Counter()
    for packet in packets:
        if packet.track:
            assert packet.track.parent in (None, *tracks)
            tracks[packet.track.uuid] = packet.track
        for kind, things in (packet.interned or {}).items():
            interned |= {(kind, thing.id): thing for thing in things}
        if packet.mark:
            marks.append((tracks[packet.mark.track], packet.mark))
            depths[packet.mark.track] += {1: 1, 2: -1}.get(packet.mark.type, 0)
            assert depths[packet.mark.track] >= 0
        if packet.sample:
            ids = interned["stack", packet.sample.stack]["frame"] if packet.sample.stack else []
            frames = [interned["frame", id] for id in reversed(ids)]
            assert packet.flags == 2 and all(("mapping", f.mapping) in interned for f in frames)
            names = [interned["function", frame.function].text for frame in frames]
            stacks.append([None if name[0] == "[" and name != "[cut]" else name for name in names])
    assert stacks == [functions(sample) for sample in rich.samples()]
    own = [(track.thread.tid, mark.name) for track, mark in marks if track.thread]
    programs = rich.events("-e", "app")
    assert own == [(e["tid"], e["event"][4:]) for e in programs if e["kind"] in ("event", "span")]
    assert len(kernel) + len(wakings) + len(stacks) + len(programs) == len(rich.all)
    assert {mark.name for track, mark in marks if track.name == "Trigger"} == {rich.info["reason"]}
    assert "lookback:histogram" in {mark.name for _, mark in marks}


def folded(path):
    pairs = (line.rpartition(" ") for line in path.read_text().splitlines())
    return {tuple(stack.split(";")): int(weight) for stack, _, weight in pairs}


def test_profiles_add_up_to_the_samples_and_to_the_waits(export, rich):
    samples, stacks = rich.samples(), folded(export("cpu.folded"))
    spinning = sum("spin_alpha" in functions(sample) for sample in samples)
    assert sum(stacks.values()) == len(samples)
    assert sum(n for stack, n in stacks.items() if "spin_alpha" in stack) == spinning > 0
    top = pprof(export("cpu.pb.gz"), "-top", "-sample_index=samples")
    assert f"of {len(samples)} total" in top and re.search(rf" {spinning} +\S+% +spin_alpha", top)
    assert "lookback:histogram kind=runq" in pprof(export("cpu.pb.gz"), "-comments")

    tid = next(
        event["tid"]
        for event in rich.all
        if event["comm"] == "player" and event["tid"] != event["pid"]
    )
    left, off_ns = None, 0
    for event in rich.events("-e", "sched_switch,sched_wakeup_new"):
        fields = event["fields"]
        if fields.get("next_pid") == tid:
            off_ns += event["time_ns"] - left
        elif tid in (fields.get("pid"), fields.get("prev_pid")):
            left = event["time_ns"]
    options = "--profile", "offcpu", "--pid", tid
    assert sum(folded(export("off.folded", *options)).values()) == off_ns > 0
    assert f"of {off_ns}ns total" in pprof(export("off.pprof", *options), "-top", "-unit=ns")
    waits = folded(export("all.folded", "--profile", "offcpu"))
    assert any("guilty_sleep" in stack and stack[-1] == "[sleeping]" for stack in waits)
    assert ("a:b\\x0a\"c\" 'd'",) in {stack[:1] for stack in waits}


def chosen(snapshot, *options):
    """Events of one time, and of different writers, come in any order."""
    return sorted(snapshot.events(*options), key=lambda e: (e["time_ns"], str(e["cpu"]), e["tid"]))


def test_an_excerpt_has_just_the_chosen_events_and_the_same_verdict(export, rich):
    stall = rich.stalls()[0]
    times = (
        "--from",
        stall["start_ns"] - 10**6,
        "--to",
        stall["start_ns"] + stall["duration_ns"] + 10**6,
    )
    cut = Snapshot(export("cut.lbk", *times), rich.build)
    assert chosen(cut) == chosen(rich, *times) and cut.info["bytes"] < rich.info["bytes"]
    assert cut.stalls()[0]["verdict"] == stall["verdict"] and cut.info["lost"] <= rich.info["lost"]
    assert any("excerpt" in notice for notice in cut.info["notices"])
    triggered = min(rich.path.parent.glob("*.lbk"))
    export("half.lbk", "--to", stall["start_ns"] + 10**6, source=triggered)
    assert "cuts through the stall" in export.said
    pid = rich.events("-e", "sys_enter_lseek")[0]["pid"]
    own = Snapshot(export("own.lbk", "--pid", pid), rich.build)
    assert chosen(own, "-e", "sched") == chosen(rich, "-e", "sched") and not own.events(
        "-e", "lookback:lost"
    )
    others = "-e", "sample,kmem,syscalls,app"
    assert chosen(own, *others) == chosen(rich, *others, "--pid", pid)


def test_the_page_leads_from_a_recorded_stall_to_its_waker(export, rich, browser):
    page = WebPage(browser, export("page.html"))
    stall = rich.stalls()[0]
    assert page["verdict"].text == stall["verdict"]
    assert re.search(r"runq.*\n.*\nHalf took under [\d.]+ .?s, 99% under", page["profiles"].text)
    page.click("#chain a")
    assert any(line.startswith("take_first (") for line in page.stack)
    page.click("#panel a", "on a pthread mutex")
    assert page.facts["Woken by"].endswith(f"({stall['cause']['tid']})")
    page.click("#flame-tools button", "On CPU")
    page.click("#everything")
    assert "spin_alpha" in page.flame


def test_a_page_says_that_it_has_cut_a_wait(export, rich, browser):
    stall = rich.stalls()[0]
    page = WebPage(browser, export("page.html", "--from", stall["start_ns"] + 10**8))
    assert page.facts["Note"].startswith("It began before the page does")
    page.click("#panel a", "blocked, asleep")
    assert re.fullmatch(r"at least .* \(cut by the page's start\)", page.facts["Length"])


def test_the_page_of_a_crash_opens_on_its_thread_and_stack(lookback, browser):
    script = "ulimit -c 0; exec planted crash fault"
    lookback("run", "--on", "crash", "--", "sh", "-c", script, status=139)
    snapshot = Snapshot(min(lookback.work.glob("lookback.out/*.lbk")))
    (crash,) = snapshot.read("explain")[0]["crashes"]
    lookback("export", "-o", "page.html", snapshot.path)
    page = WebPage(browser, lookback.work / "page.html")
    page.keep_picture("crash")
    assert page["verdict"].text == crash["verdict"] and page.rows[0].endswith(f"({crash['tid']})")
    assert any(line.startswith(crash["function"]) for line in page.stack)


def test_a_page_of_any_thread_in_the_chain_has_the_stall(export, rich, browser):
    stall = rich.stalls()[0]
    page = WebPage(browser, export("page.html", "--pid", stall["cause"]["tid"]))
    assert page["verdict"].text == stall["verdict"]
    assert "outside" in WebPage(browser, export("page.html", "--to", "+1ms"))["verdict"].text


def test_a_folders_page_has_the_stall_that_its_last_snapshot_has_outlived(lookback, browser):
    script = (
        "planted mutex; lookback snapshot; workload pingpong 60000 0; workload pingpong 60000 1"
    )
    options = ["--slow", "span:request=50ms", "--memory", "1M"]
    last = lookback.record("sh", "-c", script, options=options)
    stall = Snapshot(last.path.parent).stalls()[0]
    assert stall["start_ns"] + stall["duration_ns"] < last.info["complete_from_ns"]
    assert stall["path"].endswith(
        re.search(r"shows (\S+),", lookback("export", "-o", "page.html", "lookback.out").stderr)[1]
    )
    assert WebPage(browser, lookback.work / "page.html")["verdict"].text == stall["verdict"]


def test_a_large_page_says_where_it_has_summarised(lookback, browser):
    snapshot = lookback.record("workload", "pingpong", 60000, 0, options=["--memory", "32M"])
    lookback("export", "-o", "page.html", snapshot.path)
    page = WebPage(browser, lookback.work / "page.html")
    assert "Summarised" in page["summarised"].text and "--from" in page["summarised"].text


def test_a_gap_reaches_every_format(lookback, browser):
    process, count = lookback.on_cue("calls", "cue", 1)
    daemon = lookback.daemon(*COUNTED, "--memory", "512K", scope=("--pid", process.pid))
    for burst in 100, 20000:
        count(burst)
        daemon.snapshot()
    gaps = Snapshot(daemon.dir, lookback.build).events("-e", "lookback:lost")
    (missing,) = [gap["fields"]["events"] for gap in gaps if gap["fields"]["stream"] == "ftrace"]
    paths = {ending: lookback.work / f"out.{ending}" for ending in ENDINGS[:4]}
    for path in paths.values():
        lookback("export", "-o", path, daemon.dir)
    assert f"events={missing} stream=ftrace" in perf(paths["data"], "script")
    assert f'events = {missing}, stream = "ftrace"' in tool("babeltrace2", paths["ctf"])
    assert any(p.ftrace and p.ftrace.lost for p in perfetto.decode(paths["pftrace"]))
    assert f"ftrace: {missing:,} events" in WebPage(browser, paths["html"])["losses"].text


@pytest.mark.parametrize("kind", ["empty", "cut", "recovered"])
def test_odd_snapshots_export_to_files_that_their_tools_read(export, rich, browser, work, kind):
    source = work / "odd.lbk"
    if kind == "empty":
        export("odd.lbk", "--from", "+1d")
    elif kind == "cut":
        source.write_bytes(rich.path.read_bytes()[: rich.info["bytes"] * 2 // 3])
    else:
        export.driver.shell("gdb -batch -ex run -ex 'gcore core' --args traced count 70 abort")
        source = export.driver("recover", next(work.glob("core*"))).stdout.strip()
    paths = {ending: export(f"out.{ending}", source=source) for ending in ENDINGS}
    count = json.loads(export.driver("info", "--json", source).stdout)["events"]
    assert (count == 0) == (kind == "empty") and Snapshot(paths["lbk"]).info["events"] == count
    for said in perf(paths["data"], "script", "-G", "-F", "event"), tool(
        "babeltrace2", paths["ctf"]
    ):
        assert sum("lookback:" not in line for line in said.splitlines()) == count
    assert perfetto.decode(paths["pftrace"]) and "lookback:" in pprof(paths["pb.gz"], "-comments")
    assert WebPage(browser, paths["html"])["verdict"].text


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_failed_export_leaves_nothing_and_keeps_what_was_there(export, work, ending):
    if ending != "ctf":
        (work / f"out.{ending}").write_text("old")
    before = {path: path.read_text() for path in work.iterdir()}
    export(f"out.{ending}", under=["prlimit", "--fsize=200"], status=1)
    assert "File too large" in export.said
    assert {path: path.read_text() for path in work.iterdir()} == before


def test_it_never_replaces_its_input_or_a_folder(export, rich, work):
    (work / "link.lbk").symlink_to(rich.path)
    for source in rich.path, rich.path.parent:
        export("link.lbk", source=source, status=1)
        assert "its input" in export.said
    assert export("a.ctf").stat().st_mode & 0o077 == export("a.html").stat().st_mode & 0o077 == 0
    export("a.ctf", status=1)
    assert "new or empty folder" in export.said
    piped = export.driver("export", "-f", "folded", "-o", "-", rich.path).stdout
    assert piped == export("a.folded").read_text() != ""
