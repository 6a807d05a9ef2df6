"""The labelling page in a real browser, on the base case: three stripes, 11 pixels wide."""

import io
import signal

import geopandas
import numpy as np
import pytest
import rasterio
import shapely
import yaml
from PIL import Image
from playwright.sync_api import expect

from basecase import CRS, TRUTH, box, image, point, read_map, squares, svmap

expect.set_options(timeout=60_000)
STRIPES = [(5.5, 30.5), (16.5, 30.5), (27.5, 30.5)]
HOSTILE = "<img src=x onerror=alert(1)>\"' {{7*7}} #: é"


def drawn(project, name="project", layer="labels of a"):
    return geopandas.read_file(project.folder / f"{name}_labels.gpkg", layer=layer)


def opaque(page):
    page.tab.fill("#opacity", "1")
    page.tab.locator("#opacity").blur()


def test_from_a_bare_image_to_a_map_and_a_report(project, serve, visit):
    page = visit(server := serve("a.tif"))
    page.sees("Add two or more classes")
    page.click((5, 5))
    page.sees("First add a class")
    for name in ("forest", HOSTILE, "water"):
        page.add_class(name)
    assert page.tab.locator(".class .name").all_inner_texts() == ["forest", HOSTILE, "water"]
    for stripe in range(3):
        page.square(str(stripe + 1), 3 + 11 * stripe, 2)
    page.sees("No accuracy yet")
    for row in (9, 16):
        for stripe in range(3):
            page.square(str(stripe + 1), 3 + 11 * stripe, row)
    page.redrawn()
    page.sees("100%", "#model")
    opaque(page)
    config = yaml.safe_load((project.folder / "a.yaml").read_bytes())
    colors = [own["color"] for own in config["classes"].values()]
    assert page.colors(*STRIPES) == colors and colors[::2] == ["#117733", "#0072b2"]

    shapes = drawn(project, "a")
    assert shapes.crs == CRS and shapes["code"].tolist() == [1, 2, 3] * 3
    assert shapes.geometry[0].hausdorff_distance(box(2, 3)) < 1  # metres
    page.tab.click("nav >> text=Finish")
    page.tab.click("text=Make the maps >> nth=1")
    page.sees("Search and train")
    page.sees("are ready")
    with page.tab.context.expect_page() as opened:
        page.tab.click("text=Open the report")
    assert HOSTILE in opened.value.inner_text("body")
    assert server.stop() == 0

    results = project.folder / "a_results"
    assert np.array_equal(read_map(results / "maps/a.tif"), TRUTH)
    made = (results / "model.npz").read_bytes()
    again = svmap("run", "a.yaml", "--", "--forceall", cwd=project.folder)
    assert again.returncode == 0 and (results / "model.npz").read_bytes() == made
    visit(serve("a.tif")).sees("3 places")  # The same command goes on with the project.


def test_changing_shapes_with_undo_and_keys(project, serve, visit):
    mask = (project.folder / "mask.tif").read_bytes()
    page = visit(serve())
    page.sees("5 places")

    def stored():
        page.saved()
        return [(row.code, row.geometry) for row in drawn(project).itertuples()]

    page.press("1")
    page.click((1, 28), (9, 28), (20, 29))
    page.press("Backspace")
    page.click((9, 31))
    page.tab.mouse.dblclick(*page.screen((1, 31))[0])
    ((code, shape),) = stored()
    assert code == 1 and shape.hausdorff_distance(box(28, 1, 3, 8)) < 1
    page.sees("6 places")

    page.press("s")
    page.click((5, 29.5))
    page.drag((9, 31), (5, 31))
    assert stored()[0][1].area == pytest.approx(1800, rel=0.03)
    page.drag((5, 28), (5, 27))  # A handle between two corners adds one.
    assert shapely.get_num_coordinates(stored()[0][1]) == 6
    page.press("2")
    assert stored()[0][0] == 2
    page.sees("1 label that may be wrong")
    page.press("Delete")
    assert stored() == []
    page.press("Control+z")
    assert stored()[0][0] == 2
    page.press("w")
    page.sees("Labelled class 2, but 100% of it looks like class 1")
    page.press(*["Control+z"] * 3)
    ((restored_code, restored),) = stored()
    assert restored_code == code and restored.equals_exact(shape, 1e-6)  # metres
    page.press("Control+Shift+Z", "f", "o", "3")
    page.click((30.2, 0.9))
    assert stored()[0][1].area < 2000 and stored()[1] == (3, point(0, 30))
    assert (project.folder / "mask.tif").read_bytes() == mask


def test_nothing_is_lost_to_a_reload_a_second_tab_or_a_kill(project, serve, visit):
    text = project.save().read_text() + "# Mine: keep #1\n"
    (config := project.folder / "project.yaml").write_text("# Top\n" + text)
    first, second = visit(server := serve(config)), visit(server)
    first.sees("5 places")
    assert config.read_text() == "# Top\n" + text  # Looking changes nothing.
    first.square("1", 1, 28, 3)
    second.sees("6 places")
    second.square("3", 24, 28, 3)
    second.saved()
    first.tab.reload()
    first.tab.wait_for_selector(".class:nth-child(3) >> text=6 places")
    first.press("s")
    first.click((25, 29))
    first.tab.wait_for_selector(".handle")  # The other tab's shape is here to be changed.
    first.press("p")
    first.square("2", 13, 28, 3)
    first.saved()
    server.process.send_signal(signal.SIGKILL)
    for page in (first, second):
        page.sees("The server has stopped", "#problem")
    first.square("2", 17, 28, 3)
    first.sees("Not saved")
    assert drawn(project)["code"].tolist() == [1, 3, 2]
    assert config.read_text().startswith("# Top\n" + text)
    expect(visit(serve(config)).tab.get_by_text("6 places")).to_have_count(3)


def test_naming_and_colouring_classes(project, serve, visit):
    project.train_on(project.vector("own.gpkg", squares(("wood", "town", "lake"))))
    page = visit(serve())
    page.redrawn()
    opaque(page)
    page.tab.get_by_label("Rename wood").click()
    page.tab.keyboard.type("old forest 1")  # Typing is no shortcut.
    page.press("Enter")
    page.tab.get_by_label("Colour of old forest 1").fill("#ff00aa")
    page.saved()
    page.sees("Up to date")
    assert any(page.colors(STRIPES[0]) == ["#ff00aa"] for _ in range(200))
    page.tab.fill("#new-class input", " TOWN ")
    page.press("Enter", "Escape")
    page.sees("already stands for the class 'town'")
    page.add_class("cloud")
    page.tab.get_by_label("Remove cloud").click()
    expect(page.tab.locator(".class")).to_have_count(3)
    assert page.tab.get_by_label("Remove town").is_disabled()
    classes = yaml.safe_load((project.folder / "project.yaml").read_bytes())["classes"]
    assert classes[3] == {"name": "old forest 1", "color": "#ff00aa", "from": ["wood"]}


def test_seeing_scenes_bands_layers_and_spectra(project, serve, visit):
    other = image(TRUTH[:, ::-1]).repeat(2, axis=1)
    other[:, 40:, :4] = 3000  # unlike any class
    project.target(other, profile={"crs": None, "transform": None})
    page = visit(serve())
    page.redrawn()
    page.press("i")
    page.click((5.5, 30.5))
    page.sees("class 1,", "#inspection")
    values = page.tab.locator("#inspection td").all_text_contents()
    assert list(map(int, values)) == image()[:, 30, 5].tolist()
    assert page.tab.locator("#inspection polygon").count() == 3
    page.press("Escape", "p", "m")
    expect(page.tab.locator(".leaflet-image-layer")).to_have_count(0)
    labelled, bare = page.colors((5, 3)), (page.press("l"), page.colors((5, 3)))[1]
    assert labelled != bare

    def brightness(place):
        page.tab.wait_for_function("() => document.querySelectorAll('.leaflet-layer').length == 1")
        return bytes.fromhex(page.colors(place)[0][1:])

    assert brightness(STRIPES[0])[0] < 150
    page.tab.click("button:text-is('Image')")
    with page.tab.expect_response(lambda got: "tile?" in got.url):
        page.tab.get_by_label("Red band").select_option(label="nir")
    assert brightness(STRIPES[0])[0] > 240
    with page.tab.expect_response(lambda got: "tile?" in got.url):
        page.tab.get_by_label("Scene").select_option("b")
    page.press("Escape")
    expect(page.tab.locator("#view")).to_be_hidden()
    page.tab.click("button:text-is('Novelty')")
    page.redrawn()
    opaque(page)
    novel, usual = page.colors((2, 50), (16, 50))
    assert novel == "#c2185b" != usual
    page.press("c")
    page.sees("Unsure")
    page.square("3", 2, 2, 5)
    page.sees("6 places")
    assert (
        drawn(project, layer="labels of b").geometry[0].hausdorff_distance(shapely.box(2, 2, 7, 7))
        < 0.2
    )
    page.press("n")
    page.sees("1 of 20. The model guesses")
    page.press("n", "n", "Shift+N")
    page.sees("2 of 20")


def test_the_check_is_blind_and_never_trains(project, serve, visit):
    truth = TRUTH.repeat(16, axis=0)
    project.raster("a.tif", image(truth))
    project.train_on(project.vector("own.gpkg", squares()))
    page = visit(serve())
    page.redrawn()
    page.tab.click("nav >> text=Check")
    page.tab.click("text=Make the map and start")
    page.sees("What is in the marked pixel?")
    assert not page.tab.locator(".leaflet-image-layer").is_visible()
    assert page.tab.locator("text=Show the results").is_disabled()
    made = (project.output / "model.npz").stat().st_mtime_ns
    page.press("1", "Backspace")
    for number in range(60):
        x, y = page.on_map("return [map.getCenter().lng, map.getCenter().lat]")
        page.press(str(truth[int(y), int(x)] if number % 4 else 1))
    page.sees("60 of 100 points")
    page.tab.click("text=Show the results")
    page.sees("of the map is right", "#check")

    points = drawn(project, layer="check of a").dropna()
    with rasterio.open(project.output / "maps/a.tif") as classes:
        rows, columns = rasterio.transform.rowcol(
            classes.transform, points.geometry.x, points.geometry.y
        )
        points["right"] = classes.read(1)[rows, columns] == points["class"].astype(int)
    trained = points.within(shapely.union_all([shape for shape, _ in squares()]))
    strata = points[~trained].groupby("stratum")[["right", "strat_size"]].mean()
    expected = np.average(strata["right"], weights=strata["strat_size"])
    assert len(points) == 60 and 0.7 < expected < 0.95
    assert page.tab.inner_text("#check .figure b") == f"{expected:.0%}"
    assert "±" in page.tab.inner_text("#check table")
    assert "with no class" not in page.tab.inner_text("#check")
    page.tab.click("text=Put this in the report")
    page.sees("are ready")
    assert project.summary["test"]["accuracy"] == pytest.approx(expected)
    assert (project.output / "model.npz").stat().st_mtime_ns == made


def test_mistakes_are_explained_and_can_be_mended(project, serve, visit):
    values = image()
    values[:, 28:, :10] = 0
    project.raster("a.tif", values, nodata=0)
    page = visit(serve())
    page.sees("5 places")
    page.square("1", -4, 5, 3)
    page.sees("That shape lies outside the image")
    assert page.tab.locator("[data-do=undo]").is_disabled()
    assert not (project.folder / "project_labels.gpkg").exists()
    page.add_class("cloud")
    page.square("4", 1, 28.5, 3)
    page.sees("has no data under the labels of class 'cloud'", "#model")
    page.tab.click("nav >> text=Finish")
    page.tab.click("text=Make the maps >> nth=1")
    page.sees("has no data under the labels of class 'cloud'", "#finish")
    page.tab.click("nav >> text=Label")
    page.press("Control+z")
    page.sees("100%", "#model")

    text = (config := project.folder / "project.yaml").read_text()
    config.write_text(text + "modle: {}\n")
    page.sees("Did you mean 'model'?", "#problem")
    config.write_text(text.replace("cloud", "haze"))
    page.sees("haze", "#classes")
    assert not page.tab.is_visible("#problem")


def test_zooming_from_a_large_scene_down_to_its_pixels(project, serve, visit):
    values = np.ones((1, 3000, 4000), np.uint8)
    values[:, :, 2000:], values[0, 2500, 3501] = 200, 100
    project.raster("big.tif", values.repeat(3, axis=0), tiled=True, compress="deflate")
    page = visit(serve("big.tif"))
    expect(page.tab.locator("#detail")).to_be_empty()
    for name, x in (("dark", 500), ("light", 3000)):
        page.add_class(name)
        page.corners(x, 500, 60)
        page.press("Enter")
    page.redrawn()
    page.sees("This map is a preview")
    with page.tab.expect_response(lambda got: "level=0&row=9&column=13" in got.url) as got:
        page.look_at(3501, 2500, 5)
    tile = np.array(Image.open(io.BytesIO(got.value.body())))[..., 0]
    assert np.argwhere(tile != 255).tolist() == [[2500 % 256, 3501 % 256]]
    expect(page.tab.locator("#detail")).to_be_empty()
