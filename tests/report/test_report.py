"""report.html in a browser, and at a large size."""

import io
import json
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

from basecase import image, squares
from browser import launch

needs_chromium = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")


@pytest.fixture
def visit():
    """Opens a file, and then insists that it logged nothing and fetched nothing."""
    with sync_playwright() as playwright:
        browser, events = launch(playwright), []

        def opened(path, width):
            page = browser.new_page(viewport={"width": width, "height": 900})
            for kind in ("console", "pageerror", "dialog"):
                page.on(kind, lambda event: events.append(str(event)))
            page.on("request", lambda sent: sent.url == path.as_uri() or events.append(sent.url))
            page.goto(path.as_uri())
            return page

        yield opened
        browser.close()
    assert not events


@needs_chromium
@pytest.mark.parametrize("width", [1280, 375])
def test_the_swipe_and_the_layers_work(demo, visit, width):
    page, summary = (
        visit(demo / "report.html", width),
        json.loads((demo / "summary.json").read_bytes()),
    )
    assert f"{summary['test']['accuracy']:.1%}" in page.inner_text(".verdict")
    assert page.evaluate("document.documentElement.scrollWidth") == width
    swipe, forest = page.locator(".swipe"), tuple(bytes.fromhex(summary["classes"][4]["color"][1:]))

    def forest_share():
        shown = np.array(Image.open(io.BytesIO(swipe.screenshot())).convert("RGB"))
        return (shown == forest).all(axis=2).mean()

    def drag_to(share):
        swipe.scroll_into_view_if_needed()
        box = swipe.bounding_box()
        page.mouse.move(box["x"] + 0.4 * box["width"], y := box["y"] + box["height"] / 2)
        page.mouse.down()
        page.mouse.move(box["x"] + share * box["width"], y)
        page.mouse.up()

    drag_to(1)
    assert forest_share() == 0
    drag_to(0)
    mapped = summary["maps"]["raleigh"]["pixels"]["5"] / (489 * 443)
    assert forest_share() == pytest.approx(mapped, abs=0.02)
    page.get_by_label("novelty").check()
    assert forest_share() == 0 and "distance from the training" in page.inner_text(".viewer")


@needs_chromium
def test_names_stay_text_in_a_browser(project, visit):
    names = ["<img src=x onerror=alert(1)>", '</script></svg>"', "{{ 7 * 7 }} & y"]
    project.raster("a.tif", image(), [f"<i>{k}" for k in range(4)])
    project.train_on(project.vector("fields.gpkg", squares(names)))
    shown = visit(project.run().output / "report.html", 1280).inner_text("body")
    assert all(name in shown for name in [*names, "<i>3"])


def test_the_report_stays_small_and_names_no_folder(project):
    rng, truth = np.random.default_rng(0), np.arange(1600).reshape(40, 40) // 4 % 40
    values = (rng.normal(3000, 40, (200, 40))[:, truth] + rng.normal(0, 150, (200, 40, 40))).astype(
        "u2"
    )
    project.raster("a.tif", values)
    project.raster("mask.tif", (truth + 1).astype("u1"))
    for number in range(200):
        project.raster(f"batch/{number}.tif", values[:, :4, :4])
    project.config["scenes"]["batch"] = {"glob": "batch/*.tif"}
    page = (project.run(model={"C": 1, "gamma": 0.05}).output / "report.html").read_text("utf-8")
    assert len(page) < 700_000 and "171 more are in tables/areas.csv" in page
    assert "batch/199.tif" in page and str(project.folder) not in page
    assert len((project.output / "tables/areas.csv").read_bytes().splitlines()) == 1 + 201 * 40
    assert len(set(project.classes("color"))) == 40


def test_default_colours_follow_the_names(project):
    project.run(classes={1: "Open water", 2: {"name": "x", "color": "#cc6677"}, 3: "Built-up"})
    assert project.classes("color") == ["#0072b2", "#cc6677", "#ddcc77"]
