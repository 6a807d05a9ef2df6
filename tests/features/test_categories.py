"""Bands of class codes."""

from pathlib import Path

import numpy as np
import pyogrio.raw
import pytest
import rasterio
from affine import Affine
from scipy import stats

import svmap
from basecase import BANDS, TRANSFORM, TRUTH, image, name_categories

SOIL = np.tile(np.repeat([1, 5, 9], [11, 11, 10])[:, None], 32).astype("uint8")
SCENE = {"stack": {"june": "a.tif", "soil": "soil.tif"}}
JUNE = [f"june_{name}" for name in BANDS]


def names(path):
    name_categories(path, *"abcdefghi")


def table(path, kind=2, usage=2):
    fields = [("Value", 0, 5), ("Soil", kind, usage)]
    columns = "".join(
        f'<FieldDefn index="{k}"><Name>{n}</Name><Type>{t}</Type><Usage>{u}</Usage></FieldDefn>'
        for k, (n, t, u) in enumerate(fields)
    )
    rat = f'<GDALRasterAttributeTable>{columns}<Row index="0"><F>1</F><F>7</F></Row>'
    band = f'<PAMRasterBand band="1">{rat}</GDALRasterAttributeTable></PAMRasterBand>'
    Path(f"{path}.aux.xml").write_text(f"<PAMDataset>{band}</PAMDataset>")


def arcgis_table(path, column=("clay", "sand", "peat")):
    values = [np.array([1, 5, 9]), np.array(column, object if column[0] == "clay" else None)]
    pyogrio.raw.write(f"{path}.vat.dbf", None, values, ["Value", "Soil"], driver="ESRI Shapefile")


def colors(path, entries=None):
    with rasterio.open(path, "r+") as file:
        file.write_colormap(1, entries or {1: (200, 0, 0), 5: (0, 200, 0), 9: (0, 0, 200)})


@pytest.mark.parametrize("mark", [names, table, arcgis_table, colors, None])
def test_codes_become_categories_without_texture(project, mark):
    path = project.raster("soil.tif", SOIL)
    features = {"texture": {"windows": 3, "stats": "mean"}}
    mark(path) if mark else features.update(categorical="soil")
    np.testing.assert_array_equal(project.run(scenes={"a": SCENE}, features=features).map(), TRUTH)
    expected = [*JUNE, "soil=1", "soil=5", "soil=9", *(f"{name}_mean3" for name in JUNE)]
    assert project.summary["model"]["features"] == expected
    assert svmap.load_model(project.output / "model.npz").feature_set.categorical == ("soil",)
    assert "soil holds class codes" in project.notes


@pytest.mark.parametrize(
    "mark",
    [
        lambda path: table(path, kind=0, usage=1),
        lambda path: arcgis_table(path, (352, 352, 320)),
        lambda path: colors(path, {k: (k, 255 - k, 0) for k in range(256)}),
        lambda path: colors(path, {k: (k // 32 * 32, 0, 0) for k in range(256)}),
    ],
)
def test_histograms_and_colour_ramps_mark_no_codes(project, mark):
    mark(project.raster("soil.tif", np.arange(1024).reshape(32, 32).astype("uint8")))
    assert project.run(scenes={"a": SCENE}).summary["model"]["features"] == [*JUNE, "soil"]


def test_codes_have_no_order(project):
    project.raster("a.tif", np.choose(TRUTH - 1, [1, 5, 9]).astype("uint8"))
    names(project.folder / "a.tif")
    project.raster("mask.tif", np.choose(TRUTH - 1, [1, 2, 1]).astype("uint8"))
    project.run(model={"kernel": "linear", "C": 10})
    np.testing.assert_array_equal(project.map(), np.choose(TRUTH - 1, [1, 2, 1]))
    assert project.run(features={"categorical": "none"}).summary["model"]["features"] == ["b1"]


def test_where_a_code_is_new_the_other_bands_decide(project):
    names(project.raster("soil.tif", SOIL))
    project.raster("new.tif", np.where(SOIL == 5, 7, SOIL).astype("uint8"))
    other = {"stack": {"june": "a.tif", "soil": "new.tif"}}
    project.run(scenes={"a": SCENE, "b": other}, model={})
    np.testing.assert_array_equal(project.map("b"), TRUTH)


def test_resampling_and_composites_take_the_commonest_code(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    fine = np.random.default_rng(0).choice([1, 5, 9], (5, 96, 96)).astype("uint8")
    for k, codes in enumerate(fine):
        names(project.raster(f"{k}.tif", codes, transform=TRANSFORM @ Affine.scale(1 / 3)))
    blocks = fine[0].reshape(32, 3, 32, 3).transpose(0, 2, 1, 3).reshape(32, 32, 9)
    scene = svmap.open_scene(stack={"june": "a.tif", "soil": "0.tif"}, resolution=10, scale=2)
    np.testing.assert_array_equal(scene, [*(2 * image()), stats.mode(blocks, axis=-1).mode])
    np.testing.assert_array_equal(svmap.open_scene("0.tif", resolution=10)[0], scene[4])
    composite = svmap.open_scene(composite=[f"{k}.tif" for k in range(5)])
    np.testing.assert_array_equal(composite[0], stats.mode(fine).mode)
    model = svmap.train(scene.compute(), "mask.tif", model={"C": 10, "gamma": 0.1})
    assert model.feature_set.categorical == ("soil",)


def test_the_key_stops_averaging_too(project):
    checks = np.where(np.indices((64, 64)).sum(axis=0) % 2, 11, 52).astype("uint8")
    checks[:32] = 52
    project.raster("soil.tif", checks, transform=TRANSFORM @ Affine.scale(0.5))
    project.run(scenes={"a": SCENE}, features={"categorical": ["soil"]})
    assert project.map().shape == (32, 32)
    assert project.summary["model"]["features"] == [*JUNE, "soil=11", "soil=52"]


def test_codes_are_refused_in_an_index_and_measurements_as_codes(project):
    names(project.raster("soil.tif", SOIL))
    features = {"indices": {"odd": "soil * june_red"}}
    assert "soil, which holds class codes" in project.refusal(
        scenes={"a": SCENE}, features=features
    )
    project.raster("soil.tif", np.arange(1024, dtype="uint16").reshape(32, 32))
    project.raster("mask.tif", TRUTH)
    assert "1,024 different values" in project.refusal(features={"categorical": "soil"})


@pytest.mark.parametrize("method", ["minmax", "standard"])
def test_a_rare_code_is_not_magnified(project, method):
    names(project.raster("soil.tif", np.where(np.indices((32, 32))[0] < 3, 9, 1).astype("uint8")))
    project.run(scenes={"a": SCENE}, features={"scaling": method})
    assert svmap.load_model(project.output / "model.npz").scaling.spread[-2:].tolist() == [1, 1]


def test_codes_have_no_units(project):
    names(project.raster("soil.tif", SOIL))
    project.raster("new.tif", np.where(SOIL == 1, 1, 3100).astype("uint16"))
    other = {"stack": {"june": "a.tif", "soil": "new.tif"}}
    project.run(scenes={"a": SCENE, "b": other}, model={})
    np.testing.assert_array_equal(project.map("b"), TRUTH)
