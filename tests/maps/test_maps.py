"""The map files, and the model file."""

import gc
import html
import json
import re
import resource
import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pyproj
import pytest
import rasterio
import rasterio.shutil
from affine import Affine

from basecase import (
    DATA,
    TRANSFORM,
    TRUTH,
    contents,
    image,
    mask,
    read_map,
    squares,
    svmap,
    training_set,
)
from svmap.analysis.classmap import ClassMap
from svmap.catalog.scenes import open_spec
from svmap.catalog.spec import SceneSpec
from svmap.errors import InputError
from svmap.maps.geotiff import write_cogs
from svmap.model.file import load_model
from svmap.model.prediction import Mapper
from svmap.output.layout import LAYERS, MAP, Destination
from svmap.output.ownership import Owner
from svmap.raster.categories import categories
from svmap.raster.grid import Grid, tiles
from svmap.spatial.filters import Filters
from svmap.spatial.majority import majority_filter


@pytest.mark.parametrize("shape", [(37, 41), (3, 100), (600, 530)])
def test_tiles_and_cores_change_no_label(project, shape):
    truth = np.random.default_rng(0).integers(1, 4, shape)
    project.target(image(truth, noise=500), profile={"nodata": 1})
    maps = []
    for tile, threads in [
        (None, 1),
        (None, 3),
        (8 if shape[0] < 99 else 77, 2),
        (16, 1),
        (1000, 2),
    ]:
        (project.output / "maps/b.tif").unlink(missing_ok=True)
        project.run(threads, compute={"tile": tile}, maps={"scenes": "b"})
        maps.append((project.map("b").tolist(), project.summary["maps"]))
    assert all(other == maps[0] for other in maps)
    assert set(np.ravel(maps[0][0])) == {0, 1, 2, 3}


def test_the_core_count_changes_no_bit_of_the_model(project):
    truth = np.tile(TRUTH, (1, 70))
    project.raster("a.tif", image(truth, noise=500))
    project.raster("mask.tif", truth)
    config = {"sampling": {"total": 600}, "validation": {"holdout": 0.3, "folds": 3}}
    one, three = (dict(np.load(project.run(n, **config).output / "model.npz")) for n in (1, 3))
    assert all(np.array_equal(one[name], three[name]) for name in one)


def test_a_tiles_memory_does_not_wait_for_the_garbage_collector(project):
    project.target(image(np.tile(TRUTH, (8, 8))))
    project.run(features={"indices": "ndvi", "texture": {"windows": 3}}, maps={"layers": LAYERS})
    model = load_model(project.output / "model.npz")
    scene = model.feature_set.bind("b", open_spec(SceneSpec(path=str(project.folder / "b.tif"))))
    Mapper(model, Filters(True, 3), LAYERS).window(scene, scene.grid.window)
    gc.disable()
    tracemalloc.start()
    try:
        Mapper(model, Filters(True, 3), LAYERS).window(scene, scene.grid.window)
        assert tracemalloc.get_traced_memory()[0] < 256 * 256
    finally:
        tracemalloc.stop()
        gc.enable()


def test_the_majority_filter_against_a_plain_count():
    codes = (
        np.random.default_rng(0)
        .choice([0, 2, 5, 300], (19, 23), p=[0.4, 0.2, 0.2, 0.2])
        .astype("uint16")
    )
    for side in (3, 7):
        expected, reach = codes.copy(), side // 2
        for row, column in np.argwhere(codes):
            near = codes[
                max(0, row - reach) : row + reach + 1, max(0, column - reach) : column + reach + 1
            ]
            expected[row, column] = max(
                (2, 5, 300),
                key=lambda c, near=near, own=codes[row, column]: ((near == c).sum(), c == own, -c),
            )
        np.testing.assert_array_equal(majority_filter(codes, 0, side), expected)


@pytest.mark.parametrize("test", ["labels", "holdout"])
def test_accuracy_and_areas_describe_the_filtered_map(project, test):
    project.raster("a.tif", image(noise=700))
    if test == "labels":
        tested = (mask() == 0) & (np.random.default_rng(0).random((32, 32)) < 0.2)
        project.config["test"] = {
            "scene": "a",
            "labels": project.raster("t.tif", TRUTH * tested).name,
        }
    else:
        project.run(validation={"holdout": 0.4})
        tested = tuple(training_set(project.output).held_out.pixels.T)
    plain = project.run(maps={"smooth": False}).map()
    smooth = project.run(maps={"majority": 3}, compute={"tile": 7}).map()
    np.testing.assert_array_equal(smooth, majority_filter(plain, 0, 3))
    assert (
        project.summary["test"]["accuracy"]
        == (smooth == TRUTH)[tested].mean()
        > (plain == TRUTH)[tested].mean()
    )
    assert project.summary["maps"]["a"]["pixels"]["2"] == (smooth == 2).sum()


def test_a_map_that_may_pass_4_gb_is_a_bigtiff(project):
    project.raster("mask.tif", mask((1, 2, 300), "uint16"))
    model, path = load_model(project.run().output / "model.npz"), project.folder / "huge.tif"
    grid, tile = Grid(31_744, 31_744, TRANSFORM, None), {MAP: np.zeros((1, 1024, 1024), np.uint16)}
    parts = ((window, tile) for window in tiles(grid.window, 1024, 1024))
    write_cogs(Destination(path, project.folder), Owner(), grid, model, parts, 2)
    assert path.read_bytes()[:4] == b"II+\0" != (project.output / "maps/a.tif").read_bytes()[:4]


def test_the_profile_is_fresh_and_lossless(project):
    values = (image()[:3] // 8).astype("uint8")
    project.raster("a.tif", values, compress="jpeg", photometric="ycbcr", jpeg_quality=95)
    with rasterio.open(
        project.run(scenes={"a": {"path": "a.tif", "scale": 0.5}}).output / "maps/a.tif"
    ) as file:
        assert file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert (file.compression.name, file.dtypes, file.nodata, file.scales) == (
            "deflate",
            ("uint8",),
            0,
            (1,),
        )
        assert set(file.read().flat) == {1, 2, 3}


def test_overviews_hold_only_class_codes(project):
    board = np.where(np.indices((1100, 1100)).sum(axis=0) % 2, 1, 3)
    project.raster("mask.tif", mask((10, 40, 80)))
    project.target(
        np.where(np.arange(1100) < 7, 0, image(board)).astype("uint16"), profile={"nodata": 0}
    )
    path = project.run().output / "maps/b.tif"
    with rasterio.open(path) as file:
        assert len(file.overviews(1)) == 2
    for level in (0, 1):
        with rasterio.open(path, overview_level=level) as file:
            assert {0} < set(file.read().flat) <= {0, 10, 80}


def test_each_code_has_its_name_and_colour_and_text_stays_text(project):
    names = {1: '<b>x</b> & "y"', 2: "=1+1", 5: "Forêt"}
    project.train_on(project.vector("fields.gpkg", squares(list(names.values()))))
    project.run(
        classes={code: {"name": name, "color": f"#0{code}0000"} for code, name in names.items()}
    )
    with rasterio.open(project.output / "maps/a.tif") as file:
        assert categories(file).names == names
        assert [file.colormap(1)[code][0] for code in names] == [1, 2, 5]
    entries = ElementTree.parse(project.output / "maps/a.qml").iter("paletteEntry")
    assert [(e.get("value"), e.get("label"), e.get("color")) for e in entries] == [
        (str(code), name, f"#0{code}0000") for code, name in names.items()
    ]
    page = (project.output / "report.html").read_text("utf-8")
    assert "<b>x" not in page and names[1] in html.unescape(page)


QGIS_LEGEND = """
import json, sys
from qgis.core import QgsApplication, QgsRasterLayer
application = QgsApplication([], False)
application.initQgis()
layer = QgsRasterLayer(sys.argv[1])
print(json.dumps([[c.value, c.label, c.color.name()] for c in layer.renderer().classes()]))
"""


@pytest.mark.skipif(not Path("/usr/lib/python3/dist-packages/qgis").exists(), reason="needs QGIS")
def test_qgis_shows_each_codes_name_and_colour(project):
    legend = [[1, '<b>x</b> & "y"', "#010203"], [2, "=1+1", "#040506"], [5, "Forêt", "#070809"]]
    project.raster("mask.tif", mask((1, 2, 5)))
    project.run(classes={code: {"name": name, "color": color} for code, name, color in legend})
    command = ["/usr/bin/python3", "-c", QGIS_LEGEND, project.output / "maps/a.tif"]
    shown = subprocess.run(
        command,
        env={"QT_QPA_PLATFORM": "offscreen", "HOME": str(project.folder)},
        capture_output=True,
    )
    assert json.loads(shown.stdout) == legend


def test_nothing_describes_an_earlier_map(project):
    path = project.run().output / "maps/a.tif"
    (project.output / "maps/a.tif.ovr").write_bytes(path.read_bytes())
    (project.output / "maps/gone.tif").write_bytes(path.read_bytes())
    project.train_on("mask.tif", ignore=3)
    with rasterio.open(project.run().output / "maps/a.tif") as file:
        assert list(categories(file).names) == [1, 2] and not file.overviews(1)
    assert "not from this run: maps/gone.tif" in project.notes


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:4326", Affine(1e-4, 0, 15, 0, -1e-4, 60)),
        ("EPSG:4326", Affine(1, 0, 160, 0, -1, 80)),
        ("EPSG:2264", Affine(30, 0, 2e6, 0, -30, 7e5)),
        ("EPSG:3857", Affine(5000, 0, 1e6, 0, -5000, 9e6)),
        ("EPSG:3413", Affine(1000, 0, -5500, 0, -1000, 16_000)),
    ],
    ids=["degrees", "across the antimeridian", "feet", "web mercator", "round the pole"],
)
def test_hectares_are_ground_area(project, crs, transform):
    project.target(image(), profile={"crs": crs, "transform": transform})
    down, across = np.linspace(0, 32, 400), np.linspace(0, 11, 400)
    outline = (
        np.r_[across, 0 * down + 11, across[::-1], 0 * down],
        np.r_[0 * across, down, 0 * across + 32, down[::-1]],
    )
    degrees = pyproj.Transformer.from_crs(crs, 4326, always_xy=True).transform(
        *(transform @ outline)
    )
    expected = abs(pyproj.Geod(ellps="WGS84").polygon_area_perimeter(*degrees)[0]) / 1e4
    assert project.run().summary["maps"]["b"]["hectares"]["1"] == pytest.approx(expected, rel=3e-4)


def test_a_failed_write_keeps_the_earlier_map(project):
    project.target(image(np.random.default_rng(0).integers(1, 4, (900, 900))))
    folder, model = project.folder / "new", project.run().output / "model.npz"
    assert svmap("classify", model, project.folder / "b.tif", "-o", folder).returncode == 0
    earlier = contents(folder)
    command = [
        sys.executable,
        "-m",
        "svmap.cli",
        "classify",
        "out/model.npz",
        "b.tif",
        "-o",
        folder,
    ]
    result = subprocess.run(
        command,
        cwd=project.folder,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (600_000, 600_000)),
    )
    assert result.returncode == 1 and "Check the free space" in result.stderr.splitlines()[-1]
    assert contents(folder) == earlier


def test_svmap_classify_finishes_the_good_scenes_and_spares_its_inputs(project):
    project.run()
    project.raster("few.tif", image()[:2], ("blue", "green"))
    arguments = "classify", "out/model.npz", "few.tif", "a.tif", "missing.tif", "--output"
    result = svmap(*arguments, "new", cwd=project.folder)
    assert result.returncode == 1 and "lacks the band red, nir" in result.stderr
    assert "No map for 'missing'" in result.stderr and "Traceback" not in result.stderr
    np.testing.assert_array_equal(read_map(project.folder / "new/a.tif"), TRUTH)
    before = (project.folder / "a.tif").read_bytes()
    assert "a.tif is not svmap's own" in svmap(*arguments, ".", cwd=project.folder).stderr
    assert (project.folder / "a.tif").read_bytes() == before


def test_no_map_replaces_an_image(project):
    source = project.raster("out/maps/b.tif", image())
    rasterio.shutil.copy(source, project.folder / "b.vrt", driver="VRT")
    before = source.read_bytes()
    assert "could be overwritten" in project.refusal(scenes={"a": "a.tif", "b": "b.vrt"})
    project.run(scenes={"a": "a.tif", "b": "a.tif"})
    assert "is not svmap's own" in project.summary["failed"]["b"]
    result = svmap("classify", "out/model.npz", "b.vrt", "-o", "out/maps", cwd=project.folder)
    assert result.returncode == 1 and source.read_bytes() == before


@pytest.mark.parametrize("edit", ["painted", "painted in a column", "overviews", "cut short"])
def test_a_map_that_was_painted_on_is_kept(project, edit):
    path = project.run().output / "maps/a.tif"
    if edit == "cut short":
        path.write_bytes(path.read_bytes()[:-40])
    else:
        with rasterio.open(path, "r+", ignore_cog_layout_break="YES") as file:
            if edit == "painted":  # As many pixels go up as down, in each row.
                file.write(TRUTH[None, :4, ::-1], window=((0, 4), (0, 32)))
            elif edit == "painted in a column":
                file.write(np.array([[[1], [3]]], np.uint8), window=((0, 2), (15, 16)))
            else:
                file.build_overviews([2])
    before = path.read_bytes()
    failed = project.run().summary["failed"]
    if "painted" in edit:
        assert "has been edited" in failed["a"] and path.read_bytes() == before
    else:
        assert not failed and (project.map() == TRUTH).all()


def test_class_names_survive_without_the_sidecar(project):
    project.run(classes={1: "<forêt> & co", 2: "crop", 3: "lake"})
    alone = shutil.copy(project.output / "maps/a.tif", project.folder / "alone.tif")
    assert [c.name for c in ClassMap(alone).legend.classes] == ["<forêt> & co", "crop", "lake"]


def test_a_batch_with_a_saved_model_says_each_thing_once(project):
    shutil.copy(project.run().output / "model.npz", project.folder)
    scenes = {name: project.raster(f"{name}.tif", image(), None).name for name in "xyz"}
    del project.config["training"]
    project.run(scenes=scenes, model={"file": "model.npz"}, output="out")
    assert project.notes.count("matched by position") == 1
    assert "The same holds for 'y', 'z'." in project.notes


def test_an_older_models_test_is_not_called_independent(project):
    scene, labels = str(DATA / "format1/scene.tif"), str(DATA / "format1/map.tif")
    model = {"file": str(DATA / "format2/rbf.npz")}
    project.config = {"output": "out", "scenes": {"a": scene}, "model": model}
    project.run(test={"scene": "a", "labels": labels})
    assert "does not know where it was trained" in project.notes
    assert "played no part" not in (project.output / "report.html").read_text("utf-8")


def test_a_model_in_format_1_makes_the_same_map(tmp_path):
    result = svmap(
        "classify", DATA / "format1/model.npz", DATA / "format1/scene.tif", "-o", tmp_path
    )
    assert result.returncode == 0, result.stderr
    with (
        rasterio.open(tmp_path / "scene.tif") as file,
        rasterio.open(DATA / "format1/map.tif") as expected,
    ):
        np.testing.assert_array_equal(file.read(), expected.read())
        assert file.colormap(1) == expected.colormap(1)
        assert categories(file).names == {1: "forest", 2: "crop", 5: "water"}


KINDS = sorted(path.stem for path in DATA.glob("format2/*.npz"))


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_model_in_format_2_makes_the_same_map_and_layers(kind):
    model, scene = (
        load_model(DATA / f"format2/{kind}.npz"),
        SceneSpec(path=str(DATA / "format1/scene.tif")),
    )
    scene = model.feature_set.bind("scene", open_spec(scene))
    found = np.vstack(
        list(Mapper(model, Filters(), LAYERS).window(scene, scene.grid.window).values())
    )
    with rasterio.open(DATA / f"format2/{kind}.tif") as file:
        expected = file.read().astype(int)
    np.testing.assert_array_equal(found[0], expected[0])
    assert np.abs(found - expected).max() <= 1 and len(KINDS) == 11
    assert [entry.name for entry in model.legend.classes] == ["forest", "crop", "water"]


def test_damaged_and_newer_models_are_refused(tmp_path):
    whole, path = (DATA / "format1/model.npz").read_bytes(), tmp_path / "model.npz"
    for damaged in (b"", whole[:100], whole[:-30], whole[:900] + bytes(50) + whole[950:]):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match="not a whole svmap model"):
            load_model(path)

    arrays = dict(np.load(DATA / "format1/model.npz"))
    newer = json.dumps(json.loads(arrays["header"].tobytes()) | {"format": 99}).encode()

    def header(old, new):
        text = arrays["header"].tobytes().decode()
        assert re.search(old, text)
        return {"header": np.frombuffer(re.sub(old, new, text).encode(), np.uint8)}

    for change, words in [
        (header(r'"gamma": ?[\d.]+', '"gamma": 1e308'), "not a whole"),
        (header('"forest"', r'"for\\u0001est"'), "not a whole"),
        ({"intercepts": arrays["intercepts"] + 1e308}, "not a whole"),
        ({"header": np.frombuffer(newer, np.uint8)}, r"format 99.*Upgrade"),
        ({"vectors": arrays["vectors"][1:]}, "not a whole"),
        ({"weights": arrays["weights"].astype(object)}, "not a whole"),
    ]:
        np.savez(path, **arrays | change)
        with pytest.raises(InputError, match=words):
            load_model(path)
