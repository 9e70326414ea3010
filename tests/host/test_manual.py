"""The manual: its examples as a user who is not root would type them, its messages and links."""

import json
import os
import re
import shutil
import socket

import pytest

from manual import PAGES, anchors, blocks
from support import ROOT, TRACEFS, Build, Lookback, in_mount_namespace, needs_recording

pytestmark = pytest.mark.slow

# Stacks stay those of the test's processes, and a daemon goes into the background.
SUDO = """#!/bin/bash
for word; do [ "$word" = -a ] || words+=("$word"); done
as_root=(setpriv --reuid=0 --regid=0 --clear-groups --inh-caps=-all env PATH="$PATH" SUDO_UID=$UID)
[[ $2 = daemon && $3 != --check ]] || exec "${as_root[@]}" "${words[@]}"
"${as_root[@]}" "${words[@]}" >/dev/null &
until "${as_root[@]}" lookback status &>/dev/null; do kill -0 $! || exit 1; done
eval "$WHILE_IT_RUNS"
"""
# Finds only the test's own processes, which are alone in their network namespace.
PIDOF = '#!/bin/sh\nexec pgrep --ns $$ --nslist net -x "$1"\n'
AS_A_USER = "setpriv --reuid=65534 --regid=65534 --clear-groups --inh-caps=+setuid,+setgid,+kill"
AS_A_USER += " --ambient-caps=+setuid,+setgid,+kill"
PRIVATE = ["unshare", "--net"] + in_mount_namespace(
    "busybox ip link set lo up\n"
    "for folder in /run /var /mnt; do mount -t tmpfs -o mode=755 none $folder; done\n"
    # Commands look there for recorders, and would find those of other tests.
    "mount -t tmpfs none /dev/shm\n"
    f"mkdir /mnt/archive; [ -e {TRACEFS}/events ] || mount -t tracefs tracefs {TRACEFS}"
)
PROLOGUE = """
exec 2>&1; at_exit='sudo lookback stop || true'; trap 'eval "$at_exit" &>/dev/null' EXIT
"""
BUILD_SERVICE = "cc -O2 examples/service.c $(pkg-config --cflags --libs lookback) -o server"
STALL = f"{BUILD_SERVICE}; sudo lookback run --slow span:request=50ms -- ./server"
REDIS = """
(until redis-cli eval 'for i = 1, 2e8 do end' 0; do sleep 0.1; done; redis-cli shutdown nosave) &
"""
REDIS_RUNS = """
redis-server >/dev/null & until redis-cli ping; do sleep 0.1; done
at_exit+='; redis-cli shutdown nosave'
"""
# The example records while it sleeps. This `sleep` lasts for just one slow command.
SLOW_COMMAND_WHILE_RECORDED = """
{ echo '#!/bin/sh'; echo "redis-cli eval 'for i = 1, 1e8 do end' 0"; } >bin/sleep
chmod +x bin/sleep
"""
TIMED = f"{REDIS_RUNS}{SLOW_COMMAND_WHILE_RECORDED}"
DAEMON = "sudo lookback daemon"
DAEMON_SAW_A_STALL = f"""
{BUILD_SERVICE}; {DAEMON} --slow span:request=50ms; ./server
until sudo lookback list | grep request; do :; done
"""
DAEMON_SAW_A_REQUEST = f"""
{DAEMON} --slow request=auto{REDIS_RUNS}redis-cli eval 'for i = 1, 2e8 do end' 0
until sudo lookback list | grep request; do :; done
"""
CRASH = """
sudo lookback daemon --persist /var/lib/lookback/persist --persist-interval 50ms --memory 1M
until sudo lookback status --json | grep -q '"mirrored_ns":[1-9]'; do :; done
sudo lookback stop --leave
sudo sh -c 'mkdir -p /var/crash/1; cat /var/lib/lookback/persist/*/*.pages >/var/crash/1/dump.1'
export WHILE_IT_RUNS='until sudo ls /var/lib/lookback | grep -q recovered; do sleep 0.1; done'
"""
PARSER = """
echo 'int parse_header(int *p) { return *p; } int main() { return parse_header(0); }' >parser.c
cc parser.c -o parser; ulimit -c 0; set +e
"""
KILLER = "echo 'sleep 600 & kill -KILL $!' >workload; chmod +x workload"
ALLOCATOR = "ln -s /bin/ls workload"
SERVED = r"The span request of \w+ \(\d+\) took[^$]*save_cache"


def typed(name):
    return blocks("sh")[f"guides/{name}"]


# For each example: what comes before it and after it, and a pattern. That must match both the real
# output, and the output that the manual shows under the same heading.
HERE = {
    "README#try-it-on-your-own-server": (
        REDIS,
        "grep -o 'A request to redis-server' stall.html",
        r"(?s)(A request to redis-server.*){3}",
    ),
    "guides/crashes#recover-from-a-dump": (CRASH, "", r"(?s)saved a recording of .*\nCPU 0 was"),
    "guides/crashes#keep-the-history-across-a-reboot": (
        CRASH,
        "",
        r"saved /var/lib/lookback/lookback-\S+-recovered",
    ),
    "guides/crashes#see-why-a-program-died": (
        PARSER,
        "true",
        r"parser \(\d+\) died of SIGSEGV in parse_header, called from main",
    ),
    "guides/events#record-a-tracepoint": (
        "echo 'all:; touch made' >Makefile",
        "",
        r"touch .* syscalls:sys_enter_openat .*flags=.*\n +0x",
    ),
    "guides/events#take-a-snapshot-when-an-event-fires": (
        KILLER,
        "",
        r"signal:signal_generate sig=9 ",
    ),
    "guides/events#record-for-days": (
        "export WHILE_IT_RUNS='sleep 1.5'",
        "",
        r"raw_syscalls:sys_exit id=\d+ ret=",
    ),
    "guides/export#look-at-it-in-a-browser": (STALL, "grep -c save_cache stall.html", r"\n[1-9]"),
    "guides/export#use-perf-perfetto-or-babeltrace": (STALL, "", r"wrote perf.data \(perf, from"),
    "guides/export#add-up-where-threads-waited": (
        STALL,
        "",
        r"server;.*;save_cache;.*;\[sleeping\] \d+",
    ),
    "guides/export#share-a-part-of-a-snapshot": (STALL, "", r"wrote excerpt.lbk \(lbk, from"),
    "guides/first-stall#check-the-machine": ("", "", r"(?s)ok +Scheduler events.*Ready to record"),
    "guides/first-stall#record-a-stall": ("", "", f"{SERVED}.*\n.*for the evidence"),
    "guides/first-stall#read-the-evidence": (
        STALL,
        "",
        r"(?s)  When .*  Its time .*  Chain .*on a pthread mutex.*save_cache \[server\]",
    ),
    "guides/first-stall#see-it-on-a-timeline": (STALL, "grep -c save_cache stall.html", r"\n[1-9]"),
    "guides/fleet#check-that-it-is-recording": (
        DAEMON,
        "",
        r"(?s)History .*Snapshots .*Triggers .*Own cost .*OVERWRITTEN +LOST",
    ),
    "guides/fleet#change-the-settings": (DAEMON, "", r"(?s)\.conf is valid\n.*reloaded /"),
    "guides/functions#catch-a-slow-call": (TIMED, "", "The span command of redis-server"),
    "guides/functions#see-every-call": (
        TIMED + typed("functions#catch-a-slow-call"),
        "",
        r"app:command begin\n.* app:command end duration_ns=",
    ),
    "guides/kernel-memory#record-the-allocations": (ALLOCATOR, "", r"streamed [\d,]+ events"),
    "guides/kernel-memory#see-what-is-still-allocated": (
        f"{ALLOCATOR}\n{typed('kernel-memory#record-the-allocations')}",
        "",
        r"LIVE BYTES +SLAB CALL SITE\n(.*\n){3}.* in all \d+",
    ),
    "guides/servers#ask-what-was-slow": (
        DAEMON_SAW_A_REQUEST,
        "",
        r"(?s)A request to redis-server \(port 6379\) took.*  In .*  Client .*  Stages .*  Chain ",
    ),
    "guides/servers#check-that-your-server-is-seen": (
        DAEMON_SAW_A_REQUEST,
        "",
        r"redis-server:6379: [\d,]+; half under .*; slow from",
    ),
    "guides/spans#build-and-record-it": ("", "", 'app:request begin id=3 path="/index.html"'),
    "guides/summary#rank-the-causes": (
        DAEMON_SAW_A_REQUEST,
        "",
        r"(?s)stalls? with .*CAUSE\n +1 .*redis-server:6379 +running in .*  Snapshot /var/lib/",
    ),
    "guides/summary#add-up-several-machines": (
        f"{DAEMON_SAW_A_REQUEST}mkdir archive; sudo cp -r /var/lib/lookback/.journal archive/web1"
        "; sudo chmod -R a+rX archive",
        "grep -o 'running in' causes.html",
        r"(?s)wrote causes.html.*running in\n",
    ),
    "guides/summary#see-what-has-changed": (
        f"{DAEMON} --slow request=auto{REDIS_RUNS}"
        "deploy() { redis-cli eval 'for i = 1, 2e8 do end' 0; sleep 0.2; }",
        "",
        r"(?s)beyond noise. Each gives BAD against GOOD.\n\n1. [^\n]*redis-server.*GOOD +BAD",
    ),
    "guides/stalls#if-it-has-just-happened-save-the-history-first": (
        DAEMON,
        "",
        r"(?m)^/var/lib/lookback/lookback-\S+\.lbk$",
    ),
    "guides/stalls#see-what-was-caught": (DAEMON_SAW_A_STALL, "", r"TIME +SIZE +FILE +REASON\n"),
    "guides/stalls#ask-why": (
        DAEMON_SAW_A_STALL,
        "",
        r"For \d+% of that time .*\nNext: .*\n\n  When .*\n  In .*\n  Its time .*\n  Chain ",
    ),
    "guides/stalls#see-whether-it-happens-often": (DAEMON, "", r"runq \(runnable but not running"),
    "guides/stalls#if-no-stall-was-caught": (
        f"{DAEMON}{REDIS_RUNS}sudo lookback snapshot",
        "",
        r"The interval covers .* of redis-server",
    ),
}
ELSEWHERE = {
    "guides/boot#tell-the-kernel-what-to-capture": "tests/guest/test_boot.py",
    "guides/boot#save-the-boot": "tests/guest/test_boot.py",
    "guides/boot#find-the-slow-initcalls": "tests/guest/test_boot.py",
    "guides/boot#see-who-allocated-memory": "tests/guest/test_boot.py",
    "guides/crashes#try-persistent-memory-without-the-hardware": "tests/guest/test_crashes.py",
    "guides/probes#on-the-build-machine": "tests/guest/test_probes.py",
    "guides/probes#on-the-production-machine": "tests/guest/test_probes.py",
    "guides/probes#make-it-part-of-a-kernels-build": "tests/guest/test_probes.py",
}
COPYING_HOOK = "guides/fleet#copy-snapshots-elsewhere"
# tests/services/test_fleet.py runs its sender, against a server of its own.
SENDING_HOOK = "guides/clickhouse#send-the-stalls"
# These build, install or test the project itself; scripts/check-install runs the first two.
OF_THE_PROJECT = "README#lookback", "guides/install#", "testing#"


@pytest.fixture
def user(work):
    """Runs a script in a home of its own, with the library installed."""
    needs_recording()
    with Lookback(Build("release"), work) as driver:
        (work / "bin").mkdir()
        for name, script in ("sudo", SUDO), ("pidof", PIDOF):
            (work / "bin" / name).write_text(script)
            (work / "bin" / name).chmod(0o755)
        shutil.copy(driver.build.lookback, work / "bin")
        # The build may lie where that user cannot see it.
        (work / "bin/redis-server").symlink_to((driver.build.folder / "redis-server").resolve())
        shutil.copytree(ROOT / "examples", work / "examples")
        shutil.copy(ROOT / "include/lookback.h", work)
        shutil.copy(driver.build.folder / "src/lib/liblookback.a", work)
        (work / "lookback.pc").write_text(
            f"Name: -\nVersion: 0\nDescription: -\nCflags: -I{work}\nLibs: -L{work} -llookback\n"
        )
        (work / "scope.conf").write_text(f"pid = {os.getpid()}\n")
        driver.execute("chown", "-hR", "65534", work)
        driver.env |= dict(
            PATH=f"{work}/bin:{driver.env['PATH']}",
            PKG_CONFIG_PATH=str(work),
            LOOKBACK_CONFIG=f"{work}/scope.conf",
        )

        def run(script):
            script = f"{PROLOGUE}{script}"
            command = (*PRIVATE, *AS_A_USER.split(), "bash", "-eo", "pipefail", "-c", script)
            return driver.execute(*command).stdout

        yield run


@pytest.mark.parametrize("name", HERE)
def test_an_example_works_as_typed(user, name):
    before, after, pattern = HERE[name]
    output = user(f"{{ {before}\n:; }} >before.log\n{blocks('sh')[name]}\n{after}")
    assert re.search(pattern, output), output
    assert name not in blocks("text") or re.search(pattern, blocks("text")[name])


def test_no_example_is_left_out():
    names = {name for name in blocks("sh") if not name.startswith(OF_THE_PROJECT)}
    assert names == {*HERE, *ELSEWHERE}
    for name, test in ELSEWHERE.items():
        assert re.search(rf'example\(\s*"{name}"', (ROOT / test).read_text()), name


@pytest.mark.parametrize("name", ["guides/spans#add-a-span", "reference/library#the-library"])
def test_the_c_examples_record_what_they_say(user, work, name):
    serve, define = blocks("c")[name], blocks("c")["reference/library#other-languages"]
    (work / "main.c").write_text(f'{serve}\nint main(void) {{ serve(3, "/x"); {define} }}')
    printed = user(
        "cc -Wall -Werror main.c $(pkg-config --cflags --libs lookback)\n"
        "sudo lookback run -- ./a.out; sudo lookback print -e app lookback.out"
    )
    assert 'id=3 path="/x"' in printed and 'number=7 owner="me"' in printed


def test_the_hook_that_copies_snapshots_does(user, work):
    with open(work / "scope.conf", "a") as config:
        config.write(blocks("ini")[COPYING_HOOK])
    listed = user(f"{DAEMON}; sudo lookback stop; ls /mnt/archive")
    assert re.search(r"(?m)^lookback-000001-\S+$", listed)


def test_the_other_settings_work_together_and_the_hook_feeds_a_log(user, work):
    apart = COPYING_HOOK, SENDING_HOOK
    settings = "".join(text for name, text in blocks("ini").items() if name not in apart)
    with open(work / "scope.conf", "a") as config:
        config.write(settings.replace("logger", "logger --socket log"))
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as log:
        log.bind(str(work / "log"))
        metrics = user(
            f"{BUILD_SERVICE}; sudo lookback daemon; ./server\n"
            "until sudo lookback list | grep -q request; do :; done; sudo lookback stop\n"
            "cat /var/lib/prometheus/node-exporter/*.prom"
        )
        line = log.recv(1 << 20, socket.MSG_DONTWAIT).decode().partition("lookback-stall: ")[2]
    verdict = json.loads(line)
    assert verdict["hostname"] == socket.gethostname() and verdict["boot_id"] in metrics
    assert re.match(SERVED, verdict["verdict"])


def test_the_program_has_every_message_that_the_manual_looks_up():
    program = Build("release").lookback.read_bytes()
    tables = re.findall(
        r"(?m)^\| (?:Message|The verdict says) \|.*\n((?:\|.*\n)+)",
        "".join(page.read_text() for page in PAGES),
    )
    first_cells = "".join(re.findall(r"(?m)^\|[^|]*", "".join(tables)))
    messages = re.findall(r"`([^`]+)`", first_cells)
    assert len(messages) > 50
    assert not [
        message
        for message in messages
        if not all(part.strip().encode() in program for part in message.split("…"))
    ]


def links(page):
    """Each is a path and an anchor, which may be empty."""
    targets = [target.partition("#") for target in re.findall(r"\]\(([^):]*)\)", page.read_text())]
    return [((page.parent / (path or page.name)).resolve(), anchor) for path, _, anchor in targets]


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: str(page.relative_to(ROOT))
)
def test_every_link_leads_to_a_file_and_to_one_heading(page):
    assert not [
        f"{path}#{anchor}"
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchors(path).count(anchor) != 1)
    ]


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    assert set(ROOT.glob("docs/**/*.md")) - {path for path, _ in links(index)} == {index}


def test_every_page_that_another_file_names_exists():
    named = {
        name.decode()
        for folder in ("bench", "examples", "include", "packaging", "scripts", "src")
        for path in (ROOT / folder).rglob("*")
        if path.is_file()
        for name in re.findall(rb"\bdocs/[\w/-]+\.md", path.read_bytes())
    }
    assert named and not [name for name in named if not (ROOT / name).exists()]
