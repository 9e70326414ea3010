"""What exporting a snapshot costs."""

import time
from functools import partial
from pathlib import Path
from statistics import median
from typing import Callable, Iterator

from browser import start_browser
from figures import Figure, interleave, ratio
from reading import record_both, record_ours
from tracers import LOOKBACK, timed

FORMATS = {name: ["--format", name] for name in "html perf perfetto ctf lbk".split()} | {
    name: ["--format", name, "--profile", "offcpu"] for name in ("pprof", "folded")
}
# From the view that a button gives, it pans once for each picture that the browser shows.
DRAG = """const [button, done] = arguments, steps = 60;
byId(button).click();
timeline.zoom(0.9, "");
const start = performance.now();
(function step(left) {
  timeline.pan(left % 2 ? 0.01 : -0.01);
  if (left) requestAnimationFrame(() => step(left - 1));
  else done((performance.now() - start) / steps);
})(steps);"""


def export(work: Path) -> Iterator[Figure]:
    """the speed and memory of export, and the page's size"""
    small, data, _ = record_both(work, 2_000_000)

    def run(name: str, source: Path) -> tuple[float, float]:
        timed("rm", "-rf", work / name)
        return timed(LOOKBACK, "export", *FORMATS[name], "-o", work / name, source)

    contenders: dict[str, Callable[[], tuple[float, float]]]
    contenders = {name: partial(run, name, small) for name in FORMATS}
    contenders["script"] = partial(timed, "perf", "script", "-i", data)
    runs = interleave(3, contenders)
    seconds = {name: [each[0] for each in results] for name, results in runs.items()}
    for name in FORMATS:
        yield Figure(
            f"Speed of {name}, to perf script's",
            *ratio(seconds["script"], seconds[name]),
            f"{median(seconds[name]):.2f} s against {median(seconds['script']):.2f}",
            at_least=3,
        )
    page = (work / "html").rename(work / "page.html")
    yield Figure("The page, MB", page.stat().st_size / 1e6, None, "", at_most=10)
    with start_browser() as browser:
        start = time.perf_counter()
        browser.get(page.as_uri())
        browser.find_element("id", "zoom-in").click()
        browser.execute_async_script("requestAnimationFrame(arguments[0])")
        took = time.perf_counter() - start
        frames = [browser.execute_async_script(DRAG, each) for each in ("to-all", "to-stall")]
        assert not browser.get_log("browser")
    yield Figure("Seconds to open it and zoom", took, None, "", at_most=2)
    yield Figure("Milliseconds for each picture of a drag", max(frames), None, "", at_most=34)
    large = record_ours(work, 20_000_000)
    for name in FORMATS:
        took, megabytes = run(name, large)
        timed("rm", "-rf", work / name)
        yield Figure(f"MB of {name} at 20 million", megabytes, None, f"{took:.1f} s", at_most=128)
