"""What `lookback probe` caches, stores and ships. Nothing here sets a probe."""

import http.server
import os
import random
import shutil
import threading

import pytest
import zstandard

from probing import MATRIX, SOURCES
from support import needs


def shapes(prober, name):
    """The probes without their places, which depend on the linker."""
    lines = prober.lines(f"[a-z]*@{name}")
    return sorted((words[0].partition("/")[2], words[2:]) for words in map(str.split, lines))


SEPARATE = "objcopy --only-keep-debug app app.debug; strip app"
FORMS = {
    "DWARF 4": (["-gdwarf-4"], ""),
    "split": (["-gsplit-dwarf"], ""),
    "split DWARF 4": (["-gsplit-dwarf", "-gdwarf-4"], ""),
    "compressed": (["-gz"], ""),
    "zstd": ([], "objcopy --compress-debug-sections=zstd app"),
    "debuglink": ([], f"{SEPARATE}; objcopy --add-gnu-debuglink app.debug app"),
    "dwz": ([], "cp app sibling; dwz -m shared.dwz app sibling"),
    "types": (["-fdebug-types-section"], ""),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_debuginfo_gives_the_same_probes(prober, form):
    needs("dwz")
    flags, afterwards = FORMS[form]
    prober.cache(prober.compile("plain", "-Wl,--build-id=0x1234"))
    prober.compile("app", *flags)
    prober.shell(afterwards)
    assert prober.cache("app")["unavailable"] == prober.cache("plain")["unavailable"]
    assert shapes(prober, "app") == shapes(prober, "plain") and len(shapes(prober, "app")) > 20


@pytest.mark.parametrize(
    "flags, afterwards, cause",
    [
        (["-gsplit-dwarf"], "rm *.dwo", "app-matrix.dwo"),
        ([], "cp app sibling; dwz -m shared.dwz app sibling; rm shared.dwz", "shared.dwz"),
        ([], "strip app", "--debuginfo"),
    ],
)
def test_missing_debuginfo_is_named_and_nothing_is_cached(prober, flags, afterwards, cause):
    prober.compile("app", *flags)
    prober.shell(afterwards)
    assert cause in prober.probe("cache", "app", status=1).stderr
    assert prober.ask("list") == [[]]


def test_separate_debuginfo_is_taken_only_for_its_own_build(prober):
    prober.compile("app")
    other = prober.compile("other", "-O0")
    prober.shell(SEPARATE)
    refusal = prober.probe("cache", "app", "--debuginfo", "other", status=1).stderr
    assert prober.build_id("app") in refusal and prober.build_id(other) in refusal
    assert "only debuginfo" in prober.probe("cache", "app.debug", status=1).stderr
    assert prober.cache("app", "--debuginfo", "app.debug")["debuginfo"].endswith("app.debug")


def test_debuginfod_is_asked_only_if_the_user_has_named_a_server(prober):
    prober.compile("app")
    prober.shell(SEPARATE)
    body, asked = (prober.work / "app.debug").read_bytes(), []

    class Server(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with http.server.HTTPServer(("127.0.0.1", 0), Server) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        prober.probe("cache", "app", status=1)
        assert not asked
        prober.env.update(DEBUGINFOD_URLS=f"http://127.0.0.1:{server.server_port}", no_proxy="*")
        prober.cache("app")
        server.shutdown()
    assert asked == [f"/buildid/{prober.build_id('app')}/debuginfo"]
    assert "h=+16(%sp):s64" in prober.lines("nine")[0]


def test_an_entry_is_upgraded_and_never_downgraded(prober):
    prober.compile("full", "-rdynamic")
    prober.shell("strip -o app full")
    assert "without arguments" in prober.probe("cache", "app").stderr
    assert "=" not in prober.lines("nine")[0]
    prober.shell("mv app stripped; cp full app")
    prober.cache("app")
    upgraded = prober.lines("*")
    prober.shell("mv stripped app")
    prober.cache("app")
    assert prober.lines("*") == upgraded and "a=%di:s32" in prober.lines("nine")[0]


def test_pieces_and_clones_go_by_the_name_in_the_source(prober):
    symbols = prober.execute("nm", prober.compile("app")).stdout
    assert all(name in symbols for name in ("has_cold.cold", "constant.constprop", "scalars.isra"))
    report = prober.cache("app")
    assert "call_exported" in report["inlined"] and not report["skipped"]
    assert [len(prober.lines(name)) for name in ("has_cold", "constant", "twin")] == [1, 1, 2]
    assert prober.lines("alias")[0].split()[1] == prober.lines("aliased")[0].split()[1]
    assert "inlined everywhere" in prober.probe("cache", "app", "call_exported", status=1).stderr


def test_one_bad_function_stops_no_other(prober):
    prober.compile("app")
    report = prober.cache("app", "[fn]* node->number")
    reasons = {each["function"]: each["reason"] for each in report["skipped"]}
    assert report["functions"] == 1 and "no parameter node" in reasons["nine"]


@pytest.mark.parametrize(
    "definition, status, cause",
    [
        ("nnie $params", 1, "did you mean nine?"),
        ("follows node->nubmer", 1, "did you mean number"),
        ("follows node.number", 1, "write ->"),
        ("nine a:string", 1, "no string"),
        ("nine a:float", 2, "is no type"),
        ("$params", 2, "begins with a function's name"),
        ("nine%return $params", 2, "gone by the return"),
        ("x=n* $params", 1, "several functions"),
        ("nine a=b;c", 2, "is no argument"),
    ],
)
def test_a_wrong_definition_gets_its_cause(prober, definition, status, cause):
    prober.compile("app")
    assert cause in prober.probe("cache", "app", definition, status=status).stderr


def test_each_build_id_matches_only_itself(prober):
    ids = ["ab" * 2, "ab" * 8, "ab" * 20, "ab" * 20 + "00", "ab" * 32]
    for number, id in enumerate(ids):
        prober.compile(f"app{number}", f"-Wl,--build-id=0x{id}")
        prober.cache(f"app{number}", f"name{number}=nine")
    assert sorted(build["build_id"] for build in prober.ask("list")[0]) == sorted(ids)
    for number, id in enumerate(ids):
        assert prober.lines("name*@app%d" % number) == prober.lines(f"{id.upper()}:*")
        assert [probe["name"] for probe in prober.ask("list", id)[0]] == [f"name{number}"]


def test_another_build_is_refused_with_both_ids_unless_it_is_asked_for(prober):
    cached = prober.cache(prober.compile("app"))["build_id"]
    lines = prober.lines("nine")
    assert lines == prober.lines("$nine") == prober.lines("%nine") == prober.lines("nine@app")
    present = prober.build_id(prober.compile("app", "-O0"))
    for command in ["query"], ["query", "--force"], ["add"], ["script"]:
        refusal = prober.probe(*command, "nine@app", status=1)
        assert cached in refusal.stderr and present in refusal.stderr and not refusal.stdout
    forced = prober.probe("query", "--force=mismatch", "nine@app")
    assert forced.stdout.splitlines() == lines and "ANOTHER BUILD" in forced.stderr
    there = prober.lines(f"{cached}:nine", "--path", "/opt/there")
    assert there == [lines[0].replace(f"{prober.work}/app", "/opt/there")]


def test_no_build_id_takes_force_and_is_no_match_for_other_code(prober):
    prober.compile("app", "-Wl,--build-id=none")
    assert "NO BUILD-ID" in prober.probe("cache", "app").stderr
    prober.shell("strip app")
    assert "with --force" in prober.probe("query", "nine@app", status=1).stderr
    assert "NO BUILD-ID" in prober.probe("query", "--force", "nine@app").stderr
    prober.compile("app", "-O0", "-Wl,--build-id=none")
    assert "ANOTHER BUILD" in prober.probe("query", "--force", "nine@app", status=1).stderr


def test_the_flat_file_has_the_id_and_then_the_lines(prober):
    prober.cache(prober.compile("app"), "n* $params $retval", "--output", "flat")
    first, *lines = (prober.work / "flat").read_text().splitlines()
    assert first == f"# build-id: {prober.build_id('app')}" and len(lines) == 4
    assert sorted(lines) == sorted(prober.lines("*") + prober.lines("*%return"))
    assert "would replace" in prober.probe("cache", "app", "-o", "./app", status=1).stderr


def test_it_needs_no_root_and_root_refuses_what_others_can_write(prober):
    if os.geteuid():
        pytest.skip("this is of root")
    program = prober.compile("app")
    command, home = prober.for_nobody()
    prober.execute(*command, "probe", "cache", "--cache-dir", "store", program)
    for command in ["list"], ["query", "nine"], ["cache", "app"]:
        refusal = prober.probe(*command, "--cache-dir", home / "store", status=1)
        assert "others than root can write" in refusal.stderr
    prober.cache("app")
    (probes,) = (prober.work / ".debug").rglob("probes")
    for path in probes, probes.parent, prober.work / ".debug":
        mode = path.stat().st_mode
        path.chmod(mode | 0o020)
        assert "others than root" in prober.probe("query", "nine", status=1).stderr
        path.chmod(mode)


def test_writers_at_once_lose_nothing(prober):
    prober.compile("app")
    writers = [prober.start("lookback", "probe", "cache", "app", f"n{i}=nine") for i in range(12)]
    assert [writer.wait() for writer in writers] == [0] * 12
    assert len(prober.lines("n*")) == 12


def test_an_archive_follows_its_program_and_holds_no_debuginfo(prober):
    build_id = prober.cache(prober.compile("app"))["build_id"]
    prober.cache(prober.compile("other", "-O0"))
    lines = prober.lines("*@app")
    for name in "app", build_id, build_id[:8].upper():
        assert [b["build_id"] for b in prober.ask("archive", "-o", "a.lbp", name)] == [build_id]
    packed = zstandard.decompress((prober.work / "a.lbp").read_bytes())
    assert b"ELF" not in packed and len(packed) < 8000
    prober.shell("rm -r .debug; mkdir opt; strip -o opt/new app; rm app")
    assert "ANOTHER BUILD" in prober.probe("import", "a.lbp", "--path", "other", status=1).stderr
    moved = [line.replace("/app:", "/opt/new:") for line in lines]
    prober.probe("import", "a.lbp")
    assert prober.lines("*@opt/new") == moved
    prober.probe("import", "a.lbp", "--path", "opt/new")
    assert prober.lines("*") == moved and len(prober.ask("list")[0]) == 1


ENTRY = b"#probe:f=f\np:probe/f /bin/f:0x10\n"


@pytest.mark.parametrize(
    "parts",
    [
        (b"abcd", b"/../../escaped", ENTRY),
        (b"abcd", b"../escaped", ENTRY),
        (b"../../escaped", b"/bin/f", ENTRY),
        (b"abcd", b"/.build-id/ab", ENTRY),
        (b"abcd", b"/link/escaped", ENTRY),
        (b"abcd", b"/bin/f", ENTRY + b"-:probe/other\n"),
        (b"abcd", b"/bin/f", ENTRY[:-1] + b" a=$(reboot);\n"),
    ],
)
def test_an_archive_cannot_write_outside_the_store_or_smuggle_commands(prober, parts):
    (prober.work / ".debug").mkdir()
    (prober.work / ".debug/link").symlink_to(prober.work)
    text = b"\0".join([b"lookback probes 1", *parts, b""])
    (prober.work / "bad").write_bytes(zstandard.compress(text))
    prober.probe("import", "bad", status=1)
    assert not [*prober.work.rglob("probes"), *prober.work.rglob("escaped")]


def test_what_is_no_whole_archive_is_refused_with_the_cause(prober):
    prober.cache(prober.compile("app"))
    prober.probe("archive", "-o", "whole")
    whole = (prober.work / "whole").read_bytes()
    shutil.rmtree(prober.work / ".debug")
    for data, cause in [
        (b"", "not an archive"),
        (whole[:-9], "cut short"),
        (whole[:99] + b"?!" + whole[101:], "damaged"),
        (zstandard.compress(b"lookback probes 2\0"), "newer lookback"),
        (zstandard.compress(bytes(257 << 20), 1), "holds more than"),
    ]:
        (prober.work / "bad").write_bytes(data)
        assert cause in prober.probe("import", "bad", status=1).stderr
    assert not (prober.work / ".debug").exists()


def test_damaged_binaries_and_caches_crash_nothing(prober):
    program = prober.compile("app", sources=[*MATRIX[1:], SOURCES / "markers.c", "-Dsink=global"])
    prober.cache(program)
    (stored,) = (prober.work / ".debug").rglob("probes")
    chance = random.Random(1)
    for path, commands in [
        (stored, [["query", "*"], ["list", "app"], ["script", "*"], ["archive", "-o", "a"]]),
        (program, [["cache", "app", "* $params $retval"]]),
    ]:
        whole = path.read_bytes()
        for _ in range(40 // len(commands)):
            data = bytearray(whole)
            for _ in range(len(data) // 200 + 3):
                data[chance.randrange(len(data))] = chance.choice(b"\0\xff\n:=( #%/1")
            path.write_bytes(data)
            for command in commands:
                assert prober.probe(*command, status=None).returncode in (0, 1)
        path.write_bytes(whole)


def test_misleading_shapes_give_the_right_register_or_none(prober):
    flags = "-O0 -fopenmp -ffunction-sections -fuse-ld=lld -Wl,--icf=all,--build-id".split()
    prober.cache(prober.compile("app", *flags, sources=[SOURCES / "odd.cc"], compiler="g++"))
    expected = {
        "after_span": ["before=%di:s32"],
        "after_reserved": ["before=%di:s32"],
        "after_null": ["after=%si:s32"],
        "parallel": ["count=%di:s32"],
        "one": ["first=%di:s32"],
        "merged": [],
    }
    assert {name: [line.split()[2:] for line in prober.lines(name)] for name in expected} == {
        name: [arguments] for name, arguments in expected.items()
    }


def test_a_link_time_clones_constant_is_not_the_one_that_it_assigns(prober):
    (prober.work / "c.c").write_text(
        "volatile int s; __attribute__((noinline)) static void f(int x, int k) { k++; s = x * k; }"
        "int main(void) { f(s, 7); f(s + 1, 7); }"
    )
    prober.cache(prober.compile("app", "-flto", sources=["c.c"]))
    assert prober.lines("f")[0].split()[2:] in (["x=%di:s32"], ["x=%di:s32", "k=\\7:s32"])


def test_code_that_has_moved_within_its_build_id_is_refused_until_it_is_cached(prober):
    needs("patchelf")
    prober.cache(prober.compile("app", "-no-pie"))
    before = prober.lines("nine")
    prober.shell("patchelf --set-rpath /opt/a/path/so/long/that/it/needs/more/room app")
    assert "ANOTHER LAYOUT" in prober.probe("query", "nine@app", status=1).stderr
    prober.cache("app", "nine $params")
    assert prober.lines("*") != before and len(prober.lines("*")) == 1
    assert "would replace" in prober.probe("script", "-o", "app", "nine", status=1).stderr


def test_a_provider_may_look_like_a_build_id(prober):
    (prober.work / "d.c").write_text("#include <sys/sdt.h>\nint main() { STAP_PROBE(db, query); }")
    prober.cache(prober.compile("app", sources=["d.c"]))
    assert prober.lines("db:query@app")[0].startswith("p:sdt_db/query ")
