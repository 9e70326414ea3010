"""Frames with sources, inlined functions and no address, through all that shows stacks."""

import json
import re

import pytest

import lbk
import located
import perfetto
from located import ADD, CHECKOUT, FUNCTIONS, HANDLE, LOCATIONS, REBUILD, code_location, location
from support import Lookback, Snapshot, functions, needs
from web_page import WebPage

BY_SYMBOLS = ["read", "checkout", "interpret", None, "main"]
SOURCES = [
    {},
    dict(file="src/money.h", line=3, inlined=True, language="c"),
    dict(file="src/cart.h", line=12, inlined=True, language="c"),
    dict(file="src/shop.c", line=40, inlined=False, language="c"),
    dict(file="app.py", line=88, inlined=False, language="python"),
    dict(file="web.py", inlined=False, language="python"),
    {},
    dict(inlined=False),
    {},
]


@pytest.fixture
def driver(build, work):
    with Lookback(build, work) as driver:
        lbk.forge(work / "in.lbk", located.chunks())
        yield driver


def sample_in(driver, name="in.lbk"):
    (sample,) = Snapshot(driver.work / name, driver.build).samples()
    return sample


def forged_sample(driver, **changes):
    lbk.forge(driver.work / "in.lbk", located.chunks(**changes))
    return sample_in(driver)


def export(driver, name, *options):
    driver("export", "-o", name, *options, "in.lbk")
    return driver.work / name


def sources(frames):
    keys = "file", "line", "inlined", "language"
    return [{key: frame[key] for key in keys if key in frame} for frame in frames]


def test_print_has_a_line_for_each_frame(driver):
    assert driver("print", "-e", "cpu", "in.lbk").stdout.splitlines()[1:] == [
        "    0xffffffff81000010 read+0x10 ([kernel.kallsyms])",
        "    0x401010 add (inlined) at src/money.h:3",
        "    0x401010 total (inlined) at src/cart.h:12",
        "    0x401010 checkout+0x10 (/opt/shop) at src/shop.c:40",
        "    - handle (python) at app.py:88",
        "    - route (python) at web.py",
        "    0x402021 interpret+0x21 (/opt/shop)",
        "    0x7000031 Cache.rebuild (no file)",
        "    0x403009 main+0x9 (/opt/shop)",
    ]


def test_json_has_the_keys_of_a_source_only_where_they_are_known(driver):
    sample = sample_in(driver)
    frames = sample["stack"]
    assert functions(sample) == FUNCTIONS and sources(frames) == SOURCES
    assert [frame["address"] for frame in frames[1:6]] == ["0x401010"] * 3 + [None] * 2
    assert [frame["function_offset"] for frame in frames[1:6]] == [None, None, 16, None, None]
    assert [frame["binary"] for frame in frames[1:6]] == ["/opt/shop"] * 3 + [None] * 2
    assert not any(frame["problem"] for frame in frames)


def test_a_reader_that_knows_no_locations_sees_the_addresses(driver):
    stacks = [event[4] for event in lbk.events(driver.work / "in.lbk") if "main" in event[4]]
    assert stacks == [BY_SYMBOLS]


def test_explain_and_its_page_show_the_stack_of_a_wait(driver):
    text = driver("explain", "-v", "in.lbk").stdout
    for line in "add (money.h:3) [inlined]", "handle (app.py:88) [python]":
        assert f" {line}\n" in text
    assert "interpret [" not in text
    told = driver("explain", "--json", "in.lbk").stdout
    frames = json.JSONDecoder().raw_decode(told[told.index('"stack":[') + 8 :])[0]
    assert [frame["function"] for frame in frames] == FUNCTIONS and sources(frames) == SOURCES


def test_the_page_has_every_frame_with_its_source(driver, browser):
    page = WebPage(browser, export(driver, "out.html"))
    page.keep_picture("managed-frames")
    assert page.stack[1:6] == [
        "add (src/money.h:3) [inlined]",
        "total (src/cart.h:12) [inlined]",
        "checkout (src/shop.c:40)",
        "handle (app.py:88)",
        "route (web.py)",
    ]
    assert page.flame.keys() >= set(FUNCTIONS)


@pytest.mark.parametrize("profile", ["cpu", "offcpu"])
def test_folded_stacks_have_every_frame(driver, profile):
    lines = export(driver, "out.folded", "--profile", profile).read_text().splitlines()
    assert lines[0].startswith(";".join(["shop", *FUNCTIONS[::-1]]))


def test_pprof_has_one_location_for_an_address_and_its_inlined_functions(driver):
    needs("go")
    path = export(driver, "out.pb.gz")
    raw = driver.execute("go", "tool", "pprof", "-symbolize=none", "-raw", path).stdout
    # Newer releases keep our numbers, and add a column to each line.
    text = re.sub(r"(:\d+)(:0)? s=.*", r"\1", raw.split("Locations\n")[1].split("Mappings")[0])
    _, *parts = re.split(r"(?m)^ +(\d+): ", text)
    locations = {id: " ".join(each.split()) for id, each in zip(parts[::2], parts[1::2])}
    stack = [locations[id] for id in re.search(r"1000000: (.*)", raw)[1].split()]
    assert len(stack) == 8 and stack[1:4] == [
        "0x401010 M=1 add src/money.h:3 total src/cart.h:12 checkout src/shop.c:40",
        "0x0 handle app.py:88",
        "0x0 route web.py:0",
    ]


def test_perfetto_has_each_frames_file_line_and_language(driver):
    packets = perfetto.decode(export(driver, "out.pftrace"))
    (packet,) = [packet for packet in packets if packet.sample]
    interned = {(kind, each.id): each for kind, all in packet.interned.items() for each in all}
    frames = [interned["frame", id] for id in interned["stack", packet.sample.stack]["frame"][::-1]]
    assert [interned["function", frame.function].text for frame in frames] == FUNCTIONS
    assert all(("mapping", frame.mapping) in interned for frame in frames)
    assert [(f.source and interned["source", f.source].text, f.line, f.kind) for f in frames] == [
        (source.get("file"), source.get("line"), source.get("language")) for source in SOURCES
    ]


def test_ctf_has_fields_for_sources_only_in_a_recording_that_has_some(driver):
    needs("babeltrace2")
    text = driver.execute("babeltrace2", export(driver, "out.ctf")).stdout
    fields = r'function = "(.*?)", file = "(.*?)", line = (\d+), inlined = (\d), language = "(.*?)"'
    assert [(f, s, int(n), int(i), g) for f, s, n, i, g in re.findall(fields, text)] == [
        (name, s.get("file", ""), s.get("line", 0), s.get("inlined", 0), s.get("language", ""))
        for name, s in zip(FUNCTIONS, SOURCES)
    ]
    forged_sample(driver, locations=[], trailer=b"")
    text = driver.execute("babeltrace2", export(driver, "plain.ctf")).stdout
    assert '{ address = 0x401010, function = "checkout" }' in text


def test_perf_gets_each_address_once_and_a_note_says_what_it_cannot_have(driver):
    needs("perf")
    assert "2 frames have no address" in driver("export", "-o", "out.data", "in.lbk").stderr
    dump = driver.execute("perf", "script", "-i", "out.data", "-D").stdout
    chain = [int(word, 16) for word in re.findall(r"^\.{5} +\d+: (\w+)$", dump, re.M)]
    assert chain == [2**64 - 128, located.KERNEL, 2**64 - 512, *located.ADDRESSES[1:]]


def test_an_excerpt_keeps_the_locations(driver):
    export(driver, "out.lbk", "--pid", located.PID)
    assert sample_in(driver, "out.lbk")["stack"] == sample_in(driver)["stack"]
    assert "handle (app.py:88)" in driver("explain", "-v", "out.lbk").stdout


def test_a_return_address_has_the_location_of_its_call(driver):
    before, after = code_location(0x3008, ADD), code_location(0x3009, HANDLE)
    sample = forged_sample(driver, locations=[*LOCATIONS, before, after])
    assert functions(sample)[-4:] == ["Cache.rebuild", "add", "total", "checkout"]


def test_frames_without_addresses_may_come_first_or_last_or_be_inlined(driver):
    trailer = located.located((ADD, 0, False), (REBUILD, 0, False))
    sample = forged_sample(driver, addresses=[located.KERNEL], trailer=trailer)
    assert functions(sample) == ["read", "add", "total", "checkout", "Cache.rebuild"]


def test_a_frame_whose_location_is_missing_says_so(driver):
    frames = forged_sample(driver, locations=[])["stack"]
    assert [frame["problem"] for frame in frames[2:4]] == [
        "its location is missing from the file"
    ] * 2
    assert [frame["function"] for frame in frames if frame["address"]] == BY_SYMBOLS


@pytest.mark.parametrize(
    "locations",
    [
        [location(ADD, "add", caller=ADD)],
        [location(CHECKOUT, "checkout", caller=ADD), location(ADD, "add", caller=CHECKOUT)],
        [location(ADD, "")],
        [location(id, "deep", caller=id + 1 if id < ADD + 64 else 0) for id in range(67, 2, -1)],
    ],
    ids=["its own caller", "a circle", "no function", "too deep"],
)
def test_a_location_that_is_not_sound_leaves_the_symbol(driver, locations):
    locations = [*locations, code_location(0x1010, ADD)]
    assert functions(forged_sample(driver, locations=locations, trailer=b"")) == BY_SYMBOLS


def test_located_frames_that_are_cut_short_are_left_out(driver):
    sample = forged_sample(driver, locations=[], trailer=located.LOCATED[:-10])
    assert functions(sample) == BY_SYMBOLS


def test_a_profile_keeps_the_innermost_frames_of_a_stack_that_is_too_deep(driver):
    chain = [location(id, f"f{id}", caller=id + 1 if id < 64 else 0) for id in range(64, 0, -1)]
    sample = forged_sample(driver, locations=chain, trailer=located.located(*[(1, 0, False)] * 17))
    assert len(sample["stack"]) == 5 + 17 * 64
    stack = export(driver, "out.folded").read_text().split()[0].split(";")
    assert stack == ["shop", *functions(sample)[:1024][::-1]]
