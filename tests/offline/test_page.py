"""The web page in a browser, on made-up machines of which every time is known."""

import pytest
from selenium.webdriver import Keys

from made_up_machine import BLOCKED, BY_TIMER, PREEMPTED, MadeUpMachine, ns
from support import Lookback, Snapshot
from web_page import WebPage

MS = 1000
VICTIM, IDLER, RECORDER, BUSY = 100, 900, 901, 902
STALL_START, STALL_END = 500 * MS, 800 * MS
HOSTILE = ["</script><!--", "<img src=x>", "a&b#c=d;e\n'\""]


def add_chain(machine, names, start, end, first_tid=VICTIM):
    """Each thread waits for the next, and the last one computes on CPU 1."""
    for depth, name in enumerate(names):
        tid, since, until = first_tid + depth, start + depth * 100, end - depth * 100
        machine.thread(tid, name, first_tid)
        if name == names[-1]:
            machine.run(tid, 1, since, until + 150, stack=["add_up", "report", "main"])
            machine.wake(tid - 1, until + 100, 1, by=tid)
            return
        machine.run(tid, 0, since - 50, since, then=BLOCKED if not depth else 1)
        machine.waits_in(tid, since, f"await_{depth}", "serve", "main")
        machine.run(tid, 0, until + 70, until + 150)
        if depth:
            machine.wake(tid - 1, until + 100, 0, by=tid)
        else:
            machine.stall(tid, start, end)


def shop(names=("shop", "holder", "hoarder")):
    machine = MadeUpMachine(801 * MS)
    add_chain(machine, names, STALL_START, STALL_END)
    for tid, name in (IDLER, "idler"), (RECORDER, "lookback-stacks"), (BUSY, "busy"):
        machine.thread(tid, name)
    machine.run(IDLER, 0, 0, 10)
    machine.run(RECORDER, 0, 600 * MS, 620 * MS)
    machine.run(BUSY, 0, 100 * MS, 200 * MS, stack=["warm_up", "main"])
    machine.wake(BUSY, 650 * MS, 1, by=VICTIM + len(names) - 1, how=BY_TIMER)
    machine.run(BUSY, 0, 660 * MS, 760 * MS, stack=["spin", "main"])
    return machine


@pytest.fixture
def page_of(build, work, browser):
    with Lookback(build, work) as driver:

        def open_page(machine, *options, **looks):
            driver("export", "-o", "page.html", *options, machine.write(work / "in.lbk"))
            page = WebPage(browser, work / "page.html", **looks)
            page.stalls = Snapshot(work / "in.lbk", build).stalls()
            return page

        open_page.driver = driver
        yield open_page


def test_it_opens_on_the_story_with_room_after_it(page_of):
    page = page_of(shop())
    page.keep_picture("one-stall")
    (stall,) = page.stalls
    assert (page["verdict"].text, page["advice"].text) == (
        stall["verdict"],
        f"Next: {stall['advice']}",
    )
    story = ["shop (100) victim", "shop › holder (101) chain", "shop › hoarder (102) culprit"]
    assert page.rows == [*story, "CPU 0", "CPU 1", "busy (902)"]
    start, length = page.view
    assert start < ns(STALL_START) and ns(STALL_END) < start + 0.9 * length
    x, y = page.place("hoarder", ns(700 * MS))
    assert page.colour("path") in page.pixels(x, y, 11)
    assert page.colour("path") not in page.pixels(*page.place("shop (100)", ns(700 * MS)), 11)
    page.click("#folds button", "Show 1 idle thread")
    page.click("#folds button", "Show 1 lookback thread")
    assert page.rows[-2:] == ["idler (900)", "lookback-stacks (901)"]


def test_a_wait_has_its_times_and_stack_and_leads_to_its_waker(page_of):
    page = page_of(shop())
    page.select("shop (100)", ns(600 * MS))
    assert (
        page.facts.items()
        >= {
            "title": "blocked, uninterruptibly",
            "From": "100.500000000",
            "To": "100.800000000",
            "Length": "300 ms",
            "Process": "shop (100)",
            "Woken by": "shop › holder (101)",
        }.items()
    )
    assert page.stack == ["await_0 (app.py:7)", "serve (app.py:5)", "main (app.py:4)"]
    page.keep_picture("a-wait")
    page.click("#panel a", "holder")
    assert (page.facts["title"], page.facts["Thread"]) == ("running", "holder (101)")
    page.click("#panel a", "blocked, asleep")
    assert page.stack[0] == "await_1 (app.py:7)"
    page.click("#panel a", "hoarder")
    assert page.facts["CPU"] == "1" and page.stack[0] == "add_up (app.py:6)"


def test_a_wake_up_can_be_selected_and_a_timer_has_no_waker(page_of):
    page = page_of(shop())
    page.select("shop (100)", ns(600 * MS))
    page.click("#panel a", "100.800000000")
    assert (page.facts["title"], page.facts["Woken by"]) == ("wake-up", "shop › holder (101)")
    page.select("busy", ns(550 * MS))
    assert page.facts["Woken by"] == "a timer" and "hoarder" not in page["panel"].text
    page.select("busy", ns(655 * MS))
    assert (page.facts["title"], page.facts["Length"]) == ("runnable", "10 ms")
    page.select("holder", ns(STALL_END))
    assert page.facts["title"] == "wake-up"


def test_a_link_of_the_chain_has_all_of_its_many_short_waits(page_of):
    machine = shop()
    for start in range(510 * MS, 790 * MS, 5 * MS):
        machine.wake(VICTIM + 1, start, 2, by=0, how=BY_TIMER)
        machine.run(VICTIM + 1, 2, start + 5, start + 10)
        machine.waits_in(VICTIM + 1, start + 10, "await_1", "serve", "main")
    page = page_of(machine)
    page.select("holder", ns(602 * MS))
    assert page.facts["Woken by"] == "a timer"
    page.click("#panel a", "polling or pausing")
    assert page.facts["Length"] == "285 ms" and page.hottest[0][0] == "await_1"


def test_a_tooltip_goes_when_the_view_moves(page_of):
    page = page_of(shop())
    page.point("busy", ns(700 * MS)).perform()
    assert page["tip"].text == "busy (902): running\n100 ms"
    page["timeline"].send_keys("+")
    assert not page["tip"].is_displayed()


def test_the_address_holds_the_view(page_of):
    page = page_of(shop())
    opened = page.view
    page.select("busy", ns(700 * MS))
    page.click("#zoom-in")
    zoomed = page.view
    assert zoomed[1] == pytest.approx(opened[1] / 2)
    drag = page.point("busy", ns(700 * MS)).click_and_hold()
    drag.move_by_offset(40, 0).move_by_offset(40, 0).release().perform()
    page.click("#flame-tools button", "On CPU")
    page["search"].send_keys("spin")
    seen = page.view, page.facts, page.flame, page["found"].text
    assert seen[0][0] < zoomed[0] and seen[3] == "Found in 100 samples (100%)."
    page.go("refresh")
    assert (page.view, page.facts, page.flame, page["found"].text) == seen
    assert page["search"].get_attribute("value") == "spin"
    views = []
    while page.browser.current_url != page.path.as_uri():
        page.go("back")
        views.append(page.view)
    assert zoomed in views and views[-1] == opened and page.facts["title"] == "blocked"


@pytest.mark.parametrize(
    "typed",
    [
        "story=9&selected=step:7",
        "from=x&length=-1",
        "selected=state:100",
        "tab=%&focus=x",
        "story=length",
        "from=1e300&length=1e300&selected=mark:x",
    ],
)
def test_an_address_that_means_nothing_still_shows_the_story(page_of, typed):
    page = page_of(shop())
    page.browser.get(f"{page.path.as_uri()}#{typed}")
    page.go("refresh")
    assert page["verdict"].text == page.stalls[0]["verdict"] and page.facts["title"] and page.flame


def test_flame_graphs_follow_the_time_and_the_thread(page_of):
    page = page_of(shop())
    assert page.flame.keys() == {"all", "hoarder", "busy", "main", "report", "add_up", "spin"}
    assert page.hottest == [
        ["add_up", "300 samples (75%)", "300 samples (75%)"],
        ["spin", "100 samples (25%)", "100 samples (25%)"],
    ]
    page["search"].send_keys("main")
    assert page.hottest == [["main", "0 samples (0%)", "400 samples (100%)"]]
    page.click("#flame-tools button", "Reset")
    page.click("#to-all")
    assert page.flame["warm_up"] == pytest.approx(20)
    page.click("#flame button", "warm_up")
    assert page.flame == dict(all=100, busy=100, main=100, warm_up=100)
    page["search"].send_keys("App.py")
    assert page["found"].text == "Found in 500 samples (100%)."
    page.click("#flame-tools button", "Reset")
    assert page.flame["warm_up"] == pytest.approx(20) and not page["found"].text
    page.select("busy", ns(150 * MS))
    assert page.flame == dict(all=100, busy=100, main=100, warm_up=100)
    page.select("shop (100)", ns(600 * MS))
    assert page.hottest == [["await_0", "300 ms (100%)", "300 ms (100%)"]]


def test_waits_leave_idle_threads_out(page_of):
    page = page_of(shop())
    page.click("#flame-tools button", "Off CPU")
    assert {"shop", "holder", "busy"} <= page.flame.keys()
    assert not {"idler", "lookback-stacks"} & page.flame.keys()
    page.click("#idle")
    assert {"idler", "lookback-stacks"} <= page.flame.keys()


def test_a_page_without_samples_opens_on_the_waits(page_of):
    machine = shop()
    machine.events = {key: events for key, events in machine.events.items() if key[0] != 3}
    assert "await_0" in page_of(machine).flame


def test_the_keyboard_reaches_everything(page_of):
    page = page_of(shop())
    page.press(Keys.TAB * 3, Keys.ENTER)
    assert page.facts["title"].startswith("hoarder (102): running")
    page.press(Keys.UP, Keys.UP)
    assert (page.facts["Thread"], page.facts["Length"]) == ("shop (100)", "300 ms")
    page.press(Keys.RIGHT, Keys.ENTER)
    assert page.facts["title"] == "runnable" and page.view[1] < 100_000
    page.press(Keys.ESCAPE, "-")
    assert page.facts["title"] == "blocked" and page.view[1] > 100_000
    page.click("#to-stall")
    assert page.flame
    page["search"].send_keys(Keys.TAB * 4)
    page.press(Keys.DOWN, Keys.RIGHT)
    assert page["frame"].text.startswith("busy: 100 samples (25%)")
    page.press(Keys.ENTER, Keys.DOWN, Keys.DOWN)
    assert page.flame["spin"] == 100 and "self 100 samples" in page["frame"].text


def test_each_of_several_stalls_has_its_own_story(page_of):
    machine = shop()
    add_chain(machine, ["cart", "pricer"], 250 * MS, 300 * MS, first_tid=200)
    page = page_of(machine)
    page.click("#others summary", "All 2 stalls")
    page.click("#others a", "cart (200)")
    page.keep_picture("several-stalls")
    assert page["verdict"].text == page.stalls[1]["verdict"]
    assert page.rows[:2] == ["cart (200) victim", "cart › pricer (201) culprit"]
    assert page.view[0] < ns(250 * MS) and page.view[1] < 100e6
    page.go("back")
    assert page.rows[0] == "shop (100) victim"


def test_each_link_of_a_deep_chain_leads_to_its_moment(page_of):
    page = page_of(shop([f"stage-{depth}" for depth in range(24)]))
    page.keep_picture("deep-chain")
    assert len(page.all("#chain a")) == len(page.stalls[0]["chain"]) == 24
    assert page.rows[23] == "stage-0 › stage-23 (123) culprit"
    page.click("#chain summary", "20 more threads")
    page.click("#chain a", "stage-17 (117): waiting for stage-18")
    assert page.stack[0] == "await_17 (app.py:8)" and page.facts["From"] == "100.501700000"
    assert page.view[0] < ns(501_700) < ns(798_300) < sum(page.view)


def test_hostile_names_stay_text(page_of):
    machine = shop(HOSTILE)
    machine.run(BUSY, 0, 770 * MS, 790 * MS, stack=HOSTILE)
    page = page_of(machine)
    page.keep_picture("hostile-names")
    assert page.rows[1] == f"{HOSTILE[0]} › {HOSTILE[1]} (101) chain"
    page.select("busy", ns(780 * MS))
    assert [line.rsplit(" (")[0] for line in page.stack] == HOSTILE
    assert page.flame
    page.click("#flame button", HOSTILE[0])
    page.click("#hot a", HOSTILE[0])
    page.go("refresh")
    assert page.flame.keys() == {"all", "busy", *HOSTILE} and "Found in 20" in page["found"].text
    assert not page.all("img")


def test_nothing_is_drawn_where_a_switch_was_lost(page_of):
    machine = shop()
    switches = machine.events[2, 0]
    switches.remove(next(each for each in switches if each[0] == ns(760 * MS)))
    machine.summary["sched.lost"] = 1
    page = page_of(machine)
    page.keep_picture("losses")
    assert "sched: 1 events lost" in page["losses"].text
    page.click("#folds button", "idle")
    for row in "busy", "CPU 0":
        page.point(row, ns(700 * MS)).perform()
        assert not page["tip"].is_displayed()


def test_of_64_cpus_those_of_the_story_come_first(page_of):
    machine = shop()
    for cpu in range(2, 64):
        machine.thread(1000 + cpu, f"worker-{cpu}", 1002)
        for start in range(cpu * 100, 790 * MS, 20 * MS):
            machine.wake(1000 + cpu, start, cpu, by=0, how=BY_TIMER)
            machine.run(1000 + cpu, cpu, start + 10, start + cpu * 150)
    page = page_of(machine)
    page.keep_picture("64-cpus")
    assert [row for row in page.rows if "CPU" in row] == ["CPU 0", "CPU 1"]
    page.click("#folds button", "Show 62 other CPUs")
    assert sum("CPU" in row for row in page.rows) == 64 and page["timeline"].size["height"] < 700
    page.script("byId('timeline').scrollTop = 50 * ROW")
    page.settle()
    page.select("CPU 63", ns(610 * MS))
    assert (page.facts["Thread"], page.facts["CPU"]) == ("worker-63 (1063)", "63")


@pytest.fixture(scope="module")
def crowded():
    """Two CPUs run 63% of the time, in so many pieces that the early ones are summed up."""
    machine = shop()
    for tid, cpu in (1000, 2), (1001, 3):
        machine.thread(tid, f"ticker-{cpu}")
        for start in range(0, 800 * MS, 20):
            machine.run(tid, cpu, start, start + 12.6, then=PREEMPTED)
    waits = [("early", 300, 50 * MS, 50 * MS + 300), ("later", 301, 90 * MS, 90 * MS + 70)]
    for name, tid, start, end in waits:
        machine.thread(tid, name)
        machine.run(tid, 0, start - 20, start - 10)
        machine.wake(tid, start, 0, by=0, how=BY_TIMER)
        machine.run(tid, 0, end, end + 10)
    machine.thread(302, "bygone")
    machine.runq_table([*waits, ("bygone", 302, -9 * MS, -5 * MS)])
    return machine


def test_each_number_leads_to_its_moment_in_full_detail(page_of, crowded):
    page = page_of(crowded)
    assert "Summarised" in page["summarised"].text
    page.click("#profiles td a", "early")
    page.keep_picture("an-offender")
    assert (page.facts["From"], page.facts["Length"]) == ("100.050000000", "300 µs")
    page.select("CPU 2", ns(50 * MS + 105))
    assert (page.facts["title"], page.facts["Length"]) == ("running", "12.6 µs")
    (bar,) = page.all("#profiles .bars a[title^='1 from 65.5 µs']")
    bar.click()
    page.settle()
    assert page.facts["Length"] == "70 µs" and page.view[1] < 100_000
    page.select("ticker-2", page.view[0] + 40_000)
    assert page.facts["Length"] in ("12.6 µs", "7.4 µs")
    page.click("#profiles td a", "bygone")
    assert "outside the time of this page" in page.facts["Note"]


def test_a_partly_busy_cpu_is_as_high_as_its_share(page_of, crowded):
    page = page_of(crowded)
    page.click("#to-all")
    page.keep_picture("summarised")
    for time in 250 * MS, 790 * MS:
        x, y = page.place("CPU 2", ns(time))
        assert page.pixels(x, y - 8, 16).count(page.colour("busy")) in (9, 10)
    page.select("CPU 2", ns(250 * MS))
    assert page.facts["title"] == "summarised" and "(63%)" in page.facts["Its time"]


def test_it_fits_640_pixels_and_has_dark_colours(page_of, crowded):
    page = page_of(crowded, width=640, is_dark=True)
    page.select("hoarder", ns(600 * MS))
    page.keep_picture("narrow-and-dark")
    assert page.script(
        "const page = document.documentElement; return page.scrollWidth <= page.clientWidth"
    )
    assert page.all("body")[0].value_of_css_property("background-color") == "rgba(18, 22, 29, 1)"
    assert page.colour("sleeping")[0] < 100 and page.stack[0] == "add_up (app.py:6)"


def test_diff_writes_a_flame_graph_of_the_rates(page_of, work, browser):
    """The bad side is twice as long, so what is unchanged has twice the samples."""
    for name, seconds, functions in ("good", 1, ["same", "gone"]), (
        "bad",
        2,
        ["same", "new", "new"],
    ):
        machine = MadeUpMachine(seconds * 1000 * MS)
        machine.summary["run_id"] = seconds
        machine.thread(VICTIM, "shop")
        for start in range(0, machine.length, 50 * MS):
            for step, function in enumerate(functions):
                at = start + step * 11 * MS
                machine.run(VICTIM, 0, at, at + 10 * MS, stack=[function, "main"])
        machine.write(work / f"{name}.lbk")
    said = page_of.driver("diff", "-o", "diff.html", "good.lbk", "bad.lbk").stdout
    page = WebPage(browser, work / "diff.html")
    page.keep_picture("diff")
    assert f"1. {page.all('#differences li')[0].text}\n" in said
    assert page.flame == dict(all=100, shop=100, main=100, same=40, new=40, gone=20)
    colours = {each.text: each.get_attribute("style") for each in page.all("#flame button")}
    assert "--more) / 0.75" in colours["new"] and "--less) / 0.75" in colours["gone"]
    assert ") / 0)" in colours["same"]
    page.click("#differences a", " in new")
    assert page["found"].text == "Found in 40.0% of a CPU, against none."
    refused = page_of.driver("diff", "-o", "diff.json", "good.lbk", "bad.lbk", status=2)
    assert "writes a web page" in refused.stderr
