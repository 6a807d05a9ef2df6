"""Start `svmap label`, and use its page as a person would."""

import io
import re
import shutil
import subprocess
import sys

import numpy as np
from PIL import Image


def launch(playwright):
    return playwright.chromium.launch(executable_path=shutil.which("chromium"))


class Server:
    def __init__(self, *arguments, cwd):
        command = [sys.executable, "-m", "svmap.cli", "label", "--no-browser", *map(str, arguments)]
        self.process = subprocess.Popen(command, cwd=cwd, stdout=subprocess.PIPE, text=True)
        with self.process.stdout as lines:
            self.url = next(line.strip() for line in lines if line.startswith("http"))
        self.port = int(re.search(r":(\d+)/", self.url)[1])

    def stop(self):
        self.process.terminate()
        return self.process.wait(30)


class Page:
    """Places are (column, row) in the scene's pixels. `errors` gathers what should never happen."""

    def __init__(self, browser, url):
        self.tab = browser.new_page(viewport={"width": 1440, "height": 900})
        self.tab.set_default_timeout(120_000)  # The kernels may have to be compiled.
        self.errors = []
        for kind in ("pageerror", "dialog"):
            self.tab.on(kind, lambda event: self.errors.append(str(event)))
        self.tab.on("console", lambda line: "Security" in line.text and self.errors.append(line))
        own = url, "blob:", "data:"
        self.tab.on("request", lambda sent: sent.url.startswith(own) or self.errors.append(sent))
        self.tab.goto(url)
        self.tab.wait_for_selector(".leaflet-tile-loaded")

    def on_map(self, code, given=None):
        """Evaluate JavaScript that may use Leaflet's `map`, and `given`."""
        script = (
            f"async (given) => {{ const {{ map }} = await import('./static/view.js'); {code} }}"
        )
        return self.tab.evaluate(script, given)

    def screen(self, *places):
        return self.on_map(
            """const box = map.getContainer().getBoundingClientRect();
            return given.map(([x, y]) => map.latLngToContainerPoint([y, x]))
              .map((at) => [at.x + box.left, at.y + box.top]);""",
            [[float(x), float(y)] for x, y in places],
        )

    def look_at(self, x, y, zoom):
        self.on_map("map.setView(...given, { animate: false })", [[float(y), float(x)], zoom])

    def click(self, *places):
        for at in self.screen(*places):
            self.tab.mouse.click(*at)

    def drag(self, start, end):
        start, end = self.screen(start, end)
        self.tab.mouse.move(*start)
        self.tab.mouse.down()
        self.tab.mouse.move(*end, steps=4)
        self.tab.mouse.up()

    def press(self, *keys):
        for key in keys:
            self.tab.keyboard.press(key)

    def add_class(self, name):
        count = self.tab.locator(".class").count()
        self.tab.fill("#new-class input", name)
        self.press("Enter", "Escape")
        self.tab.locator(".class").nth(count).wait_for()

    def corners(self, x, y, side):
        self.click((x, y), (x + side, y), (x + side, y + side), (x, y + side))

    def square(self, key, x, y, side=4):
        self.press(key)
        self.corners(x, y, side)
        self.press("Enter")

    def saved(self):
        self.tab.wait_for_selector("#saved:text-is('Saved')")

    def redrawn(self, roughly=False):
        """Wait until the map on the screen has learnt from this page's last edit."""
        self.tab.evaluate(
            """async (roughly) => {
              const shown = () => document.querySelector(
                roughly ? '.leaflet-image-layer' : '[data-is-final=true]')?.dataset.revision;
              const isSaved = () => document.querySelector('#saved').textContent !== 'Saving…';
              const end = Date.now() + 120000;
              while (!(isSaved() && +shown() >= +(document.body.dataset.revision ?? 0))) {
                if (Date.now() > end) throw new Error('The map was not redrawn.');
                await new Promise(requestAnimationFrame);
              }
              await new Promise(requestAnimationFrame);
            }""",
            roughly,
        )

    def colors(self, *places):
        """Read the screen at those places, as #rrggbb."""
        shown = np.array(Image.open(io.BytesIO(self.tab.screenshot())).convert("RGB"))
        return ["#" + bytes(shown[int(y), int(x)]).hex() for x, y in self.screen(*places)]

    def sees(self, text, within="body"):
        self.tab.locator(within).get_by_text(text).locator("visible=true").first.wait_for()
