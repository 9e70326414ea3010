"""Uses a page as a person does. Only where things lie on its canvas is asked of its script."""

import os
from pathlib import Path

from selenium.webdriver import ActionChains

from support import wait_for


class WebPage:
    def __init__(self, browser, path, width=1280, is_dark=False):
        self.browser, self.path = browser, path
        scheme = dict(name="prefers-color-scheme", value="dark" if is_dark else "light")
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", dict(features=[scheme]))
        size = dict(width=width, height=1100, deviceScaleFactor=1, mobile=False)
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        browser.get(path.as_uri())
        self.settle()
        assert not browser.find_elements("tag name", "img")

    def settle(self):
        self.browser.execute_async_script(
            "requestAnimationFrame(() => requestAnimationFrame(arguments[0]))"
        )
        complaints = self.browser.get_log("browser")
        assert not complaints, complaints

    def __getitem__(self, id):
        return self.browser.find_element("id", id)

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def script(self, text, *arguments):
        return self.browser.execute_script(text, *arguments)

    def click(self, selector, text=""):
        """The first element that has the text."""
        next(
            each for each in self.all(selector) if text in each.get_attribute("textContent")
        ).click()
        self.settle()

    def press(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()
        self.settle()

    def go(self, way):
        """`back`, `forward` or `refresh`, once the address has caught up with a gesture."""
        wait_for(lambda: self.script("return !writeTimer"), "the address")
        getattr(self.browser, way)()
        self.settle()

    @property
    def view(self):
        """Its start on the recording's clock, and its length."""
        return self.script(
            "const {start, length} = timeline.painter.scene.view;"
            "return [recording.start_seconds * 1e9 + recording.start_ns + start, length]"
        )

    @property
    def rows(self):
        return self.script("return timeline.rows.map((row) => `${row.label} ${row.role}`.trim())")

    @property
    def facts(self):
        pairs = zip(self.all("#panel dt"), self.all("#panel dd"))
        title = self.all("#panel h3")[0].get_attribute("textContent")
        return {label.text: value.text for label, value in pairs} | {"title": title}

    @property
    def stack(self):
        return [line.get_attribute("textContent") for line in self.all("#panel .stack li")]

    def place(self, label, time_ns, below=0):
        """Where on the canvas a row has a time."""
        index = next(index for index, row in enumerate(self.rows) if label in row) + below
        start, _ = self.view
        return self.script(
            "const {painter} = timeline;"
            "const time = painter.scene.view.start + arguments[1];"
            "return [painter.x(time), painter.y(arguments[0]) + ROW / 2]",
            index,
            time_ns - start,
        )

    def point(self, label, time_ns, below=0):
        """Returns the actions that bring the mouse there, to which more can be added."""
        x, y = self.place(label, time_ns, below)
        canvas = self["canvas"]
        self.script("arguments[0].scrollIntoView({block: 'nearest'})", canvas)
        offsets = round(x - canvas.size["width"] / 2), round(y - canvas.size["height"] / 2)
        return ActionChains(self.browser, duration=0).move_to_element_with_offset(canvas, *offsets)

    def select(self, label, time_ns, below=0):
        self.point(label, time_ns, below).click().perform()
        self.settle()

    def pixels(self, x, y, height=1):
        """Each is red, green, blue and opacity, from a point downwards."""
        flat = self.script(
            "const [x, y, height] = arguments;"
            "const pen = new OffscreenCanvas(1, height).getContext('2d');"
            "pen.drawImage(byId('canvas'), -x, -y);"
            "return [...pen.getImageData(0, 0, 1, height).data]",
            int(x),
            int(y),
            height,
        )
        return [tuple(flat[at : at + 4]) for at in range(0, len(flat), 4)]

    def colour(self, name):
        text = self.script("return timeline.painter.colour(arguments[0])", name).strip()
        return (*bytes.fromhex(text[1:]), 255)

    @property
    def flame(self):
        """Each frame's width, in percent."""
        wait_for(lambda: self["flame"].get_attribute("aria-busy") != "true", "the flame graph")
        return dict(
            self.script(
                "return [...document.querySelectorAll('#flame button')]"
                ".map((frame) => [frame.textContent, parseFloat(frame.style.width)]).reverse()"
            )
        )

    @property
    def hottest(self):
        assert self.flame
        cells = "[...row.cells].map((cell) => cell.textContent)"
        return self.script(f"return [...byId('hot').rows].slice(1).map((row) => {cells})")

    def keep_picture(self, name):
        """In the folder that PAGE_PICTURES names, if it is set."""
        if folder := os.environ.get("PAGE_PICTURES"):
            self.flame
            self.browser.save_screenshot(str(Path(folder) / f"{name}.png"))
