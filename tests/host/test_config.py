"""The configuration file: how it is read, checked and read again."""

import json
import os
import re
import signal
import socket

import pytest

from support import MOUNTED, ROOT, Lookback, counts, in_mount_namespace, wait_for

CLEAN = """memory = 20M
slow = runq=10s
slow = span:nap=1h
event = syscalls:sys_enter_lseek
filter = fd == 9999
keep = 7
hook = echo "a # b" ; echo 'c' >>hooked
"""
HOOK = CLEAN.splitlines()[-1].partition(" = ")[2]
LINES = [line.split(" = ", 1) for line in CLEAN.splitlines()]
# A client that names no runtime folder would otherwise talk to any recorder that is running here.
NO_OTHER_RECORDERS = in_mount_namespace("mount -t tmpfs none /dev/shm; mount -t tmpfs none /run")


def written_as(form):
    return "".join(form.format(key, value) for key, value in LINES)


VARIANTS = {
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "bom": b"\xef\xbb\xbf" + CLEAN.encode(),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "no last newline": CLEAN.strip().encode(),
    "letter case": (CLEAN[: CLEAN.index("slow = span")].upper()).encode()
    + "".join(f"{key.title()} = {value}\n" for key, value in LINES[2:]).encode(),
    "tight": written_as("{}={}\n").encode(),
    "loose": written_as("\n \t{}\t =  {} \t\n").encode(),
    "no-break spaces": written_as("{}\u00a0=\u00a0{}\u00a0\n").encode(),
    "no-break spaces in values": CLEAN.replace(" ", "\u00a0").encode(),
    "utf-16, big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "a comment in latin-1": f"# caf\u00e9\n{CLEAN}".encode("latin-1"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2).replace("7\n", "7\r").encode(),
    "blank lines at the end": (CLEAN + " \t\n\n\n").encode(),
    "colons": written_as("{}: {}\n").encode(),
    "no signs": written_as("{} {}\n").encode(),
    "as options": written_as("--{}={}\n").encode(),
    "comments": ("[Lookback] # all\n" + written_as("; it's\n# \\\n{} = {} # it's so\n")).encode(),
    "comments that end in a backslash": written_as("{} = {} # was C:\\\n").encode(),
    "a continued hook": CLEAN.replace("; echo", "; \\\n echo").replace("M\n", "M ; \\\n").encode(),
    "semicolons": CLEAN.replace("M\n", "M ; enough\n").encode(),
    "quotes": "".join(f'"{k}" = {json.dumps(v)} # so\n' for k, v in LINES).encode(),
    "single quotes": re.sub(r"(?m)^([^h]\w+ = )(.*)", r"\1'\2'", CLEAN).encode(),
    "curly quotes": written_as("{} = \u201c{}\u201d\n").encode(),
    "continued": written_as("{} = \\\r\n    {}\n").encode(),
    "other units": CLEAN.replace("20M", "20 mib").replace("=10s", " = 10000 ms").encode(),
}


@pytest.fixture
def run(build, work):
    with Lookback(build, work) as driver:
        yield driver


def configured(lookback, text, *options):
    """Returns a daemon, and a function that rewrites its file and reloads."""
    path = lookback.work / "lookback.conf"
    path.write_text(text)
    daemon = lookback.daemon("--config", path, *options, under=MOUNTED)

    def reload(new, **options):
        path.write_bytes(new if isinstance(new, bytes) else new.encode())
        return daemon.ask("reload", "--json", **options)

    return daemon, reload


def test_a_file_means_the_same_however_it_is_typed_or_saved(lookback):
    daemon, reload = configured(lookback, CLEAN)
    clean = daemon.snapshot().info["rules"]
    assert [(rule["kind"], rule["name"]) for rule in clean] == [("runq", None), ("span", "nap")]
    for count, (name, text) in enumerate(VARIANTS.items(), 2):
        reload(CLEAN.replace("10s", "20s").replace(HOOK, "false"))
        assert json.loads(reload(text).stdout)["restart_needed"] == [], name
        assert daemon.snapshot().info["rules"] == clean, name
        wait_for(lambda: not daemon.status()["hooks"]["pending"])
        assert (lookback.work / "hooked").read_text() == "c\n" * count, name
    wait_for(lambda: len(daemon.stored()) == 7)
    assert daemon.stop().count("a # b\n") == len(VARIANTS) + 2


@pytest.mark.parametrize(
    "text, cause",
    [
        ("keep = 3\n\n# so\nmemroy = 1M", "4: unknown key 'memroy'; did you mean 'memory'?"),
        ("keep = \\\r\n3\r\nKEEP_AEG = 1d", "3: unknown key 'keep-aeg'; did you mean 'keep-age'?"),
        ("colour = red", "1: unknown key 'colour'; the keys are"),
        ("slow = runq=20", "1: slow: '20' needs a unit"),
        ("hook =   # none", "1: hook needs a value"),
        ("memory", "1: memory needs a value: SIZE"),
        ("all = perhaps", "1: all: 'perhaps' is neither yes nor no"),
        ("dir = '/a", "1: a quote is not closed"),
        ('hook = "cp "$LOOKBACK_SNAPSHOT" /a"', "1: text follows the closing quote"),
        ("[triggers]\nslow = io=1s", "1: the file has no sections"),
        ("= 3", "1: '= 3' is not of the form KEY = VALUE"),
        ("config = other.conf", "1: --config is for the command line only"),
        ("slow = io=1s\nno-profile = io", " --no-profile io contradicts"),
        ("span = a=nothing_here@/bin/true", "1: "),
        ("dir = ~/snapshots", "1: dir: only a shell knows what ~ means"),
        ("dir = bad.conf/a/b", "1: cannot write in bad.conf/a/b: Not a directory"),
        ("persist = bad.conf", "1: cannot write in bad.conf, the folder of --persist"),
        ("persist = /tmp", "1: others can write in /tmp"),
        ("metrics = bad.conf", "1: bad.conf is there already"),
        ("dir = bad.conf/a\ndir = a\n\nmetrics = bad.conf\nkeep = 1", "4: bad.conf is there"),
        (f"metrics = {'a' * 245}.prom", "1: cannot write the metrics to aaa"),
        (f"hook = {'a' * 65537}", "1: hook: it may have at most 65536 bytes; put it in a script"),
        ("dir = '/a\n= 3", "1: a quote is not closed"),
        ("keep = 3\0", "is not text"),
        ("#\n" * 200_000, "is over the limit of 256 K"),
    ],
    ids=lambda text: text[:24],
)
def test_a_bad_file_is_refused_with_its_line(run, text, cause):
    (run.work / "bad.conf").write_text(text)
    done = run("daemon", "--check", "--config", "bad.conf", status=2)
    assert re.search(rf"bad\.conf[: ]{re.escape(cause)}", done.stderr) and not done.stdout


@pytest.mark.parametrize(
    "text, cause",
    [
        ("keep = 3".encode("utf-16")[:-1], "its UTF-16 cannot be read"),
        (b"\xff\xfe\x20\xd8\x20\x20", "its UTF-16 cannot be read"),
        ("keep = 3".encode("utf-16-le"), "is not text; save it as UTF-8"),
        ("keep = 3".encode("utf-32"), "is not text; save it as UTF-8"),
    ],
    ids=["cut short", "half a pair", "no byte-order mark", "utf-32"],
)
def test_a_file_that_cannot_be_decoded_is_refused(run, text, cause):
    (run.work / "bad.conf").write_bytes(text)
    assert cause in run("daemon", "--check", "--config", "bad.conf", status=2).stderr


def test_only_a_quoted_value_keeps_a_no_break_space(run):
    (run.work / "a\u00a0b").touch()
    for value, status in ("a\u00a0b/c", 0), ('"a\u00a0b/c"', 2):
        (run.work / "conf").write_text(f"dir = {value}")
        run("daemon", "--check", "--config", "conf", status=status)


def test_a_file_that_is_missing_or_unsafe_is_refused(run):
    run.shell("mkfifo pipe; touch open; chmod 666 open")
    for name, cause in ("none", "No such file"), ("pipe", "not a regular"), ("open", "anyone can"):
        assert cause in run("daemon", "--config", name, status=2).stderr
    assert "No such file" in run("run", "--config", "none", "true", status=125).stderr


def test_root_takes_another_user_s_file_only_through_that_user_s_sudo(lookback):
    lookback.shell("touch theirs; chown 65534 theirs")
    for sudo_uid, status in ("", 2), ("6553", 2), ("65534", 0):
        lookback.env["SUDO_UID"] = sudo_uid
        done = lookback("daemon", "--check", "--config", "theirs", status=status)
        assert ("user 65534 owns theirs" in done.stderr) == bool(status)


def test_check_starts_nothing_and_looks_at_this_machine(lookback):
    (lookback.work / "a.conf").write_text("dir = made\nmetrics = made/a.prom\nevent = kmem:kfree")
    assert lookback("daemon", "--check", "--config", "a.conf").stdout == "a.conf is valid\n"
    assert os.listdir(lookback.work) == ["a.conf"]
    refused = lookback("daemon", "--check", "--config", "a.conf", "-e", "kmem:kfre", status=2)
    assert "kmem:kfree" in refused.stderr and "a.conf" not in refused.stderr


def test_a_check_a_start_and_a_reload_all_give_the_line_of_an_unknown_event(lookback):
    daemon, reload = configured(lookback, "")
    text = "keep = 3\nevent = kmem:kfree\n\nevent = kmem:kmaloc\nevent = irq:*\nkeep = 4"
    start = ["daemon", "--config", "lookback.conf", "--pid", os.getpid(), "--dir", "other"]
    for done in (
        reload(text, status=1),
        lookback(*start, "--check", status=2),
        lookback(*start, "--runtime-dir", "other-runtime", status=1),
    ):
        assert "lookback.conf:4: no event is called 'kmem:kmaloc'" in done.stderr


def test_metrics_that_node_exporter_would_not_read_get_a_warning(lookback):
    _, reload = configured(lookback, "")
    assert not reload("metrics = a.prom").stderr
    assert "does not end in .prom" in reload("metrics = a.prom.d/a").stderr
    assert "end in .prom" in lookback("daemon", "--check", "--config", "lookback.conf").stderr


@pytest.mark.alone
def test_the_shipped_file_catches_a_stall_and_its_comments_are_valid(lookback):
    shipped = ROOT / "packaging/lookback.conf"
    (lookback.work / "all.conf").write_text(re.sub(r"(?m)^#(?=\w)", "", shipped.read_text()))
    lookback("daemon", "--check", "--config", "all.conf")
    daemon = lookback.daemon("--config", shipped)
    lookback.execute("planted", "hog")
    assert daemon.next_snapshot().info["trigger"] == "slow" and "warning" not in daemon.stop()


def test_the_command_line_wins_over_the_file(lookback):
    text = "all\ndir = elsewhere\nslow = runq=1h\nslow = io=1h\nslow = lock=1h\nfrequency = 0"
    daemon, reload = configured(lookback, text, "--slow", "runq=2h", "--no-profile", "io")
    reload(text.replace("lock=1h", "lock=3h"))
    info = daemon.snapshot().info
    hours = {rule["kind"]: rule["threshold_ns"] / 3600e9 for rule in info["rules"]}
    assert hours == {"runq": 2, "lock": 3} and info["scope"] == f"pid {os.getpid()}"
    assert not info["sample_hz"] and daemon.dir.name == "snapshots"


def test_other_commands_find_the_folders_that_the_file_names(lookback):
    path = lookback.work / "lookback.conf"
    path.write_text(f"dir = {lookback.work}/kept\nruntime-dir = {lookback.work}/rt")
    lookback.env["LOOKBACK_CONFIG"] = str(path)
    assert lookback.start("lookback", "daemon", "--json", "--pid", os.getpid()).stdout.readline()
    assert lookback("reload").stdout == f"reloaded {path}\n"
    path.write_text(f'hook = "oops\n{path.read_text()}')
    assert "a quote is not closed" in lookback("reload", status=1).stderr
    assert lookback("stop", under=NO_OTHER_RECORDERS).stdout.strip() in lookback("list").stdout


def test_sighup_changes_thresholds_and_keeps_the_history(lookback):
    daemon, _ = configured(lookback, "cooldown = 1h")
    program, say = lookback.traced(daemon.runtime)
    say(5)
    say(-60)
    lookback.execute("planted", "crash", "fault", status=-signal.SIGSEGV)
    before = daemon.snapshot()
    daemon.next_snapshot()
    (lookback.work / "lookback.conf").write_text("slow = span:nap=50ms\non = crash\ncooldown = 0")
    daemon.process.send_signal(signal.SIGHUP)
    assert daemon.status()["pid"] == daemon.pid
    # A program looks for news once a second.
    wait_for(lambda: say(-60) or daemon.status()["triggers"]["fired"])
    after = daemon.next_snapshot()
    assert after.info["reason"].startswith("span nap took")
    assert counts(after)[program.pid] == list(range(5))
    early = before.switches()[:50]
    assert early and after.switches()[: len(early)] == early
    lookback.execute("planted", "crash", "fault", status=-signal.SIGSEGV)
    wait_for(lambda: daemon.next_snapshot().info["trigger"] == "crash")


@pytest.mark.alone
def test_a_reload_changes_the_kernels_rules_and_takes_them_away(lookback):
    daemon, reload = configured(lookback, "")
    reload("slow = runq=100ms\ncooldown = 0")
    lookback.execute("planted", "hog")
    assert daemon.next_snapshot().info["reason"].startswith("runq of")
    reload("")
    triggers = daemon.status()["triggers"]
    lookback.execute("planted", "hog")
    assert daemon.status()["triggers"] == triggers


def test_a_refused_reload_leaves_the_old_settings(lookback):
    daemon, reload = configured(lookback, "slow = io=1h\nhook = touch old")
    rules = daemon.snapshot().info["rules"]
    for bad, cause in (
        ("kep = 1", "lookback.conf:3: unknown key 'kep'; did you mean 'keep'?"),
        ("event = no:such", "no:such"),
        ("persist = lookback.conf/a", "Not a directory"),
        ("metrics = lookback.conf", "is there already"),
    ):
        assert cause in reload(f"slow = io=2h\nhook = touch new\n{bad}", status=1).stderr
        assert cause in daemon.status()["config"]["error"] and cause in daemon.ask("status").stdout
        assert daemon.snapshot().info["rules"] == rules
    reload("")
    assert daemon.status()["config"]["error"] is None and "old settings stay" in daemon.stop()
    assert (lookback.work / "old").exists() and not (lookback.work / "new").exists()


def test_a_reload_names_what_waits_for_a_restart_and_applies_the_rest(lookback):
    daemon, reload = configured(lookback, "keep = 9")
    for _ in range(3):
        daemon.snapshot()
    done = reload("keep = 1\nmemory = 30M\nslow = softirq=1s\nevent = kmem:kfree")
    assert json.loads(done.stdout)["restart_needed"] == ["memory", "event", "slow"]
    assert "only at the next start: memory, event" in daemon.ask("status").stdout
    wait_for(lambda: len(daemon.stored()) == 1)
    assert json.loads(reload("keep = 2").stdout)["restart_needed"] == []


def test_limits_for_another_folder_remove_nothing_from_this_one(lookback):
    path = lookback.work / "lookback.conf"
    path.write_text("dir = old\nruntime-dir = rt")
    lookback.env["LOOKBACK_CONFIG"] = str(path)
    daemon = lookback.start("lookback", "daemon", "--json", "--pid", os.getpid())
    assert daemon.stdout.readline()
    path.write_text("dir = new\nruntime-dir = rt\nkeep = 1")
    for command in "snapshot", "reload", "snapshot", "stop":
        lookback(command, under=NO_OTHER_RECORDERS)
    assert daemon.wait() == 0 and len(list(lookback.work.glob("old/*.lbk"))) == 3


def test_a_first_trigger_without_samples_asks_for_a_restart(lookback):
    _, reload = configured(lookback, "frequency = 0")
    for line, keys in ("slow = runq=1h", ["slow"]), ("on = crash", ["on"]), ("", []):
        assert json.loads(reload(f"frequency = 0\n{line}").stdout)["restart_needed"] == keys


def test_a_rules_warning_goes_with_it(lookback):
    daemon, reload = configured(lookback, "slow = io:first=1h")
    assert re.findall(r"io:\w+", reload("slow = io:second=1h").stderr) == ["io:second"]
    assert re.findall(r"io:\w+", " ".join(daemon.status()["notices"])) == ["io:second"]


def test_the_service_manager_hears_of_the_start_each_tick_and_the_stop(lookback):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(lookback.work / "notify"))
        manager.settimeout(60)
        under = ["env", f"NOTIFY_SOCKET={manager.getsockname()}", "WATCHDOG_USEC=60000"]
        daemon = lookback.daemon("--hook", "env >environment", under=under)
        assert [manager.recv(64) for _ in range(3)] == [b"READY=1"] + [b"WATCHDOG=1"] * 2
        daemon.process.terminate()
        wait_for(lambda: manager.recv(64) == b"STOPPING=1")
        daemon.process.wait()
    assert not re.search("NOTIFY|WATCHDOG", (lookback.work / "environment").read_text())


def test_a_check_says_what_it_may_not_look_at(lookback):
    options = "daemon", "--check", "-e", "no:such"
    assert "no event is called" in lookback(*options, status=2).stderr
    assert "not checked" in lookback.execute(*lookback.for_nobody()[0], *options).stderr
