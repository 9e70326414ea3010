"""Of a program's memory, only addresses of code reach a file."""

import lbk
from persisting import await_mirror, kill, recover
from support import functions, needs

# What `password` has behind its frame pointer. Padding in an event has room for half of it.
PASSWORD = b"pW#7qZ!x"
HALVES = PASSWORD[:4], PASSWORD[4:]
HONEST = ["honest_callee", "honest_caller", "main"]


def events(mode):
    calls = "enter", "exit"
    return [word for call in calls for word in ("-e", f"syscalls:sys_{call}_lseek/{mode}/")]


def contents(path):
    if path.suffix == ".lbk":
        return b"".join(chunk.raw for chunk in lbk.chunks(path))
    return path.read_bytes()


def leaking(*folders):
    files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    assert files
    return [path.name for path in files if any(half in contents(path) for half in HALVES)]


def check_stacks(snapshot):
    """True stacks are whole, and false ones keep their one true frame unless they were unwound."""
    stacks = [functions(sample) for sample in snapshot.samples("password")]
    honest = [stack[:3] for stack in stacks if stack[0] == "honest_callee"]
    # A sample in the callee's first or last instruction misses its caller.
    assert honest.count(HONEST) > 0.9 * len(honest)
    false = [stack for stack in stacks if stack[0] == "work_with_frame"]
    # The same miss leads from there straight to main's caller.
    followed = [stack for stack in false if stack[1:] not in ([], ["[cut]"])]
    assert false and not [s for s in followed if not {"main", "__libc_start_call_main"} & set(s)]
    assert all(len(stack) > 1 for stack in honest)
    calls = snapshot.events("--event", "sys_enter_lseek")
    ours = [call for call in calls if call["fields"]["fd"] == 9999]
    assert ours and all(functions(call)[-1] == "work_with_frame" for call in ours)


def test_a_password_at_the_frame_pointer_reaches_no_mirror_or_snapshot(lookback):
    options = "--persist", "kept", "--persist-interval", "20ms", "-F", 999, "--memory", "4M"
    daemon = lookback.daemon(*options, *events("stack"))
    lookback.execute("password", 700)
    await_mirror(daemon)
    check_stacks(daemon.snapshot())
    kill(daemon)
    daemon.ask("stop")
    check_stacks(*recover(lookback, "kept"))
    assert not leaking(daemon.dir, lookback.work / "kept", lookback.work / "recovered")


def test_it_reaches_no_segment(lookback):
    streams = *events("stack,stream"), "-e", "cpu-clock/stream/"
    lookback("run", "--memory", "4M", *streams, "--", "password", 700)
    folder = lookback.work / "lookback.out"
    assert "honest_caller" in lookback("print", folder).stdout and not leaking(folder)
    assert list(folder.glob("segment-*.lbk"))


def test_recovery_writes_it_to_no_file_not_even_its_scratch_file(lookback):
    needs("strace")
    daemon = lookback.daemon("-F", 999, "--memory", "4M", *events("stack"))
    lookback.execute("password", 300)
    daemon.snapshot()
    kill(daemon)
    tracing = "strace", "-f", "-o", "written", "-xx", "-s", 1 << 20, "-e", "trace=write"
    lookback.env["ASAN_OPTIONS"] += ":detect_leaks=0"
    lookback("recover", "--dir", "traced", daemon.runtime, under=tracing)
    written = (lookback.work / "written").read_text()
    escaped = ["".join(f"\\x{byte:02x}" for byte in text) for text in (b"LBKPAGE", *HALVES)]
    assert [text in written for text in escaped] == [True, False, False]
    check_stacks(*recover(lookback, daemon.runtime))
    assert not leaking(lookback.work / "recovered")
