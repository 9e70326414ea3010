"""With no options, a verdict names the function and line of a Python, Java, Node or Go server."""

import pytest

import servers
from served_stalls import stall_from
from versions import each_version, program_of

pytestmark = [pytest.mark.alone, pytest.mark.slow]


def place_of(source, text):
    """Like "(server.py:12)", for the line that has the text."""
    lines = (servers.PROGRAMS / source).read_text().splitlines()
    (number,) = (number for number, line in enumerate(lines, 1) if text in line)
    return f"({source}:{number})"


def stall_at(lookback, server, route):
    return stall_from(lookback, server, lambda: server.ask(route))


def check_collection(lookback, server):
    server.ask("/grow")
    stall = stall_at(lookback, server, "/collect")
    assert stall["cause"]["kind"] == "gc" and "collecting garbage" in stall["verdict"]
    return stall


@each_version("node")
def test_a_blocked_event_loop_names_its_function(lookback, version):
    server = servers.node(lookback, program_of("node", version))
    stall = stall_at(lookback, server, "/compute")
    assert f"running compute {place_of('server.js', 'const deadline')}" in stall["verdict"]
    check_collection(lookback, server)


@each_version("python3")
def test_the_thread_that_keeps_the_gil_is_named_with_its_function(lookback, version):
    server = servers.python(lookback, program_of("python3", version))
    stall = stall_at(lookback, server, "/hoard")
    assert stall["chain"][0]["waiting_for"] == "the GIL"
    assert (
        f"the GIL held by nightly-report-builder ({stall['cause']['tid']}), which was running"
        f" add_up_orders {place_of('server.py', 'return sum')}"
    ) in stall["verdict"]
    assert stall["cause"]["thread_name"] == "nightly-report-builder"
    check_collection(lookback, server)


@each_version("java")
def test_the_owner_of_a_java_lock_is_named_with_its_method(lookback, version):
    server = servers.java(lookback, program_of("java", version), "-Xmx1g")
    for route, lock, caller in (
        ("/monitor", "a monitor", "rebuildCatalogue"),
        ("/reentrant", "a ReentrantLock", "rebuildPrices"),
    ):
        stall = stall_at(lookback, server, route)
        assert (
            f"{lock} held by cache-refresh-scheduler-1 ({stall['cause']['tid']}), which was running"
            f" Server.compute {place_of('Server.java', 'long deadline')},"
            f" called from Server.{caller}"
        ) in stall["verdict"]
    assert check_collection(lookback, server)["cause"]["detail"] == "System.gc()"


@pytest.mark.other_version
@each_version("java")
def test_a_safepoint_without_a_collection_is_not_called_one(lookback, version):
    server = servers.java(lookback, program_of("java", version), "-Xmx1g", "-Xms1g")
    server.ask("/deep")
    stall = stall_at(lookback, server, "/dump")
    assert stall["cause"]["kind"] == "gc" and "at a safepoint" in stall["verdict"]


@each_version("go")
def test_a_stripped_go_handler_is_named_with_its_line(lookback, version):
    server = servers.go(lookback, program_of("go", version), "-ldflags=-s -w")
    stall = stall_at(lookback, server, "/compute")
    assert f"running main.compute {place_of('server.go', 'for deadline')}" in stall["verdict"]
    check_collection(lookback, server)
