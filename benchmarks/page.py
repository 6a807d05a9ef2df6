"""The labelling page in Chromium: from a finished polygon to the new map on the screen."""

import shutil
import sys
import time
from pathlib import Path

import numpy as np
import shapely
import yaml
from playwright.sync_api import sync_playwright

import rasters
from harness import ROOT, SVMAP, WORK, Table, measure
from svmap.labelling.workspace import Workspace
from svmap.labels.drawn import DrawnFile

sys.path.append(str(ROOT / "tests"))
from browser import Page, Server, launch

SIDE, EDITS = 7, 7
PAUSES = 1, 3  # seconds. After the second, an edit interrupts a search.


def run(cores):
    columns = ["Scene", "Training pixels", "View", "New map, seconds", "In full detail", "Peak MB"]
    table = Table("Labelling page", columns)
    if not shutil.which("chromium"):
        table.add("Chromium is missing")
        return table
    source, labels = rasters.ten_bands()
    for side, bands, name in ((600, 6, "six_small.tif"), (10_980, 10, "whole.tif")):
        scene, title = rasters.write(name, source[:bands], side, side), f"{side}² × {bands}"
        for pixels in (2000, 5000):
            places = _places(labels, side)
            config = _project(scene, [next(places) for _ in range(pixels // SIDE**2)])
            server = Server(config, "--cores", cores, cwd=config.parent)
            try:
                with sync_playwright() as playwright:
                    page = Page(launch(playwright), server.url)
                    for view in ("whole scene", "full size")[: 1 + (side > 1000)]:
                        seconds = np.transpose(list(_edits(page, places, view)))
                        times = (f"{np.median(own):.2f} ({own.max():.2f})" for own in seconds)
                        table.add(title, f"{pixels:,}", view, *times, _peak_mb(server.process))
            finally:
                server.stop()
        measure(*SVMAP, "run", config, "--", config.parent / "results/model.npz")
        usage = measure(*SVMAP, "suggest", config, "--output", config.with_suffix(".gpkg"))
        table.add(
            title,
            f"{pixels:,}",
            "`svmap suggest`",
            f"{usage.seconds:.2f}",
            "",
            f"{usage.peak_mb:,.0f}",
        )
    return table


def _places(labels, side):
    """Yield squares all over the scene, each on a labelled pixel of the image that it repeats."""
    rng, taken = np.random.default_rng(0), np.full((1, 2), -SIDE)
    while True:
        corner = rng.integers(0, side - SIDE, 2)
        code = labels[*(corner + SIDE // 2) % labels.shape]
        if code and np.abs(taken - corner).max(axis=1).min() >= SIDE:
            taken = np.vstack([taken, corner])
            yield int(code), *corner[::-1].tolist()


def _project(scene, places):
    shutil.rmtree(folder := WORK / "page", ignore_errors=True)
    folder.mkdir()
    config = {"output": "results", "scenes": {"a": str(scene)}, "drawn": "labels.gpkg"}
    config["classes"] = {code: f"class {code}" for code in range(1, 8)}
    (path := folder / "page.yaml").write_text(yaml.safe_dump(config))
    DrawnFile(folder / "labels.gpkg").start_labels("a", "EPSG:32617")
    for code, x, y in places:
        Workspace(path).put_shape("a", None, code, shapely.box(x, y, x + SIDE, y + SIDE))
    return path


def _edits(page, places, view):
    page.sees("with the best parameters")
    page.tab.locator("#detail", has_not_text="Reading").wait_for(state="attached")
    for number in range(EDITS):
        code, x, y = next(places)
        page.look_at(x, y, 3)
        page.press(str(code))
        page.corners(x, y, SIDE)
        page.press("f") if view == "whole scene" else page.look_at(x, y, 0)
        time.sleep(PAUSES[number % 2])
        start = time.perf_counter()
        page.press("Enter")
        page.redrawn(roughly=True)
        first = time.perf_counter() - start
        page.redrawn()
        yield first, time.perf_counter() - start


def _peak_mb(process):
    """Of the server, as Linux has recorded it."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return f"{int(status.split('VmHWM:')[1].split()[0]) * 1024 / 1e6:,.0f}"
