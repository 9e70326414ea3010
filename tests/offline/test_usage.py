"""Help, and wrong usage."""

import os
import re
import shlex

import pytest

from support import ROOT, Lookback

COMMANDS = "run daemon snapshot status stop list info print top explain kmem recover boot doctor"
COMMANDS = [*COMMANDS.split(), "export", "reload", "summary", "diff"]
COMMANDS += [
    f"probe {name}" for name in "cache list query add remove archive import script".split()
]


@pytest.fixture
def run(build, work):
    with Lookback(build, work) as driver:
        yield driver


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example_that_uses_real_options(run, command):
    *parent, name = names = command.split()
    text = run(*names, "--help").stdout
    assert "--json" in text and f"  {name} " in run(*parent, "--help").stdout
    assert max(map(len, text.splitlines())) <= 90 and run("help", *names).stdout == text
    example = text.partition("Example:\n")[2].partition(" -- ")[0]
    words = shlex.split(re.search(rf'lookback {command}\b("[^"]*"|[^")\n])*', example)[0])
    run(*words[1:], "--help")


def test_the_manual_names_every_option(run):
    manual = (ROOT / "docs/reference/commands.md").read_text()
    for command in COMMANDS:
        for option in re.findall(
            r"^  (?:-\w,|   ) (--[\w-]+)", run(*command.split(), "--help").stdout, re.M
        ):
            assert re.search(rf"`(-\w, )?{option}[ `[]", manual), option


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ([], "Usage"),
        (["stauts"], "did you mean 'status'"),
        (["--json", "status"], "the command comes first"),
        (["daemon", "--memroy", "1M"], "did you mean --memory"),
        (["daemon", "--mem", "1M"], "did you mean --memory"),
        (["daemon", "--memory"], "needs a value"),
        (["daemon", "--memory", "64"], "64 B is not between"),
        (["daemon", "--memory", "1T"], "is not between"),
        (["daemon", "--keep", "0"], "'unlimited'"),
        (["daemon", "--keep-size", "100"], "is the unit missing"),
        (["daemon", "--keep-age", "7"], "needs a unit"),
        (["daemon", "-F", "1000000"], "at most 10,000"),
        (["daemon", "--pid", "redis"], "not a process id"),
        (["daemon", "--pid", ""], "not a process id"),
        (["daemon", "--dir", ""], "empty"),
        (["daemon", "-a", "--pid", "1"], "contradicts"),
        (["daemon", "--all=yes"], "takes no value"),
        (["daemon", "extra"], "unexpected argument"),
        (["snapshot", "--reason", "x" * 2000], "at most 1024 bytes"),
        (["daemon", "--slow", "runq"], "has no time"),
        (["daemon", "--slow", "runq=20"], "needs a unit"),
        (["daemon", "--slow", "runq=0"], "between 1us and a day"),
        (["daemon", "--slow", "disk=20ms"], "there are runq, blocked, io"),
        (["daemon", "--slow", "span:=20ms"], "the name must have"),
        (["daemon", "--slow", "io=1s", "--no-profile", "io"], "contradicts"),
        (["daemon", *(f"--slow=span:{n}=1s" for n in range(33))], "at most 32"),
        (["daemon", "--span", "main@ls"], "NAME=FUNCTION@BINARY"),
        (["daemon", "-e", "kmalloc/straem/"], "did you mean /stream/"),
        (["daemon", "-e", "kmem/kmalloc"], "write SYSTEM:NAME"),
        (["daemon", "-e", "kmalloc/stream,snapshot/"], "cannot have both modes"),
        (["daemon", "-e", ""], "name is empty"),
        (["daemon", "-e", "x" * 200], "more than 191 bytes"),
        (["daemon", "--filter", "a == 1"], "binds to the -e before it"),
        (["daemon", "-e", "kfree", "--filter", "a", "--filter", "b"], "join the two with &&"),
        (["daemon", "--boot", "--pid", "1"], "contradicts"),
        (["boot", "--no-check", "kmem;reboot"], "not the name of an event"),
        (["boot", "--no-check", "kmem:mm_*"], "needs this kernel's list"),
        (["boot", "--no-check", "kmem/stream/"], "take no terms"),
        (["kmem", "--sort", "size", "file"], "none of granted"),
        (["daemon", "--after", "2d"], "at most 1 d"),
        (["top", "--by", "thread"], "neither key nor process"),
        (["top", "--reset", "file"], "not for a file"),
        (["explain", "--from", "+1s", "file"], "need --tid"),
        (["probe"], "Usage: lookback probe COMMAND"),
        (["probe", "qeury"], "did you mean 'query'"),
        (["probe", "archive"], "with -o FILE"),
        (["probe", "add", "--force=yes", "f"], "or --force=mismatch"),
        (["probe", "query", "f@"], "NAME@BINARY"),
        (["daemon", "-e", "kmalloc@/bin/sh"], "probe:NAME@BINARY"),
        (["export", "file"], "with -o FILE"),
        (["export", "-o", "out.txt", "file"], "--format takes html, perf"),
        (["export", "-o", "a.html", "--profile", "cpu", "file"], "for pprof and folded"),
        (["print"], "needs FILE"),
        (["print", "--from", "yesterday", "file"], "is not a time"),
    ],
)
def test_wrong_usage_exits_with_2_and_names_the_cause(run, arguments, cause):
    done = run(*arguments, status=2)
    assert cause in done.stderr and not done.stdout and not list(run.work.iterdir())


@pytest.mark.parametrize("megabytes", [1, 3, 4, 8, 64, 1024])
def test_boot_avoids_the_sizes_whose_pages_the_kernel_misnumbers(run, megabytes):
    said = run("boot", "--no-check", "--persist-size", f"{megabytes}M").stdout
    each = (int(re.match(r"reserve_mem=(\d+)M", said)[1]) << 20) // os.sysconf(
        "SC_NPROCESSORS_CONF"
    )
    assert megabytes << 20 <= each <= (megabytes + 2) << 20
    # Each page takes 4 bytes of a list, whose header has 32.
    assert all(4 * (each // 4100 - less) % 4096 not in (0, *range(4065, 4096)) for less in range(4))
