"""Missing data, values and bands, as people's files have them."""

import re

import numpy as np
import pytest
import rasterio
from affine import Affine
from rasterio.enums import ColorInterp

from basecase import BANDS, TRANSFORM, TRUTH, image, mask
from svmap.model.file import load_model


def without(where):
    return np.where(where, 0, TRUTH)


ROWS, COLUMNS = np.indices((32, 32))
CORNER = ROWS + COLUMNS < 3


def test_the_base_case(project):
    project.run(model={})
    np.testing.assert_array_equal(project.map(), TRUTH)
    assert project.classes("training_pixels") == [80, 80, 80]
    assert project.summary["validation"]["accuracy"] == 1
    assert project.summary["notes"] == []


def test_a_nodata_border_is_absent_everywhere(project):
    border = ROWS < 4  # It covers half of each class's first square.
    project.raster("a.tif", np.where(border, 65535, image()).astype("uint16"), nodata=65535)
    project.run()
    np.testing.assert_array_equal(project.map(), without(border))
    assert project.classes("training_pixels") == [72, 72, 72]
    assert np.sum(project.summary["validation"]["confusion"]) == 216
    scaling = load_model(project.output / "model.npz").scaling
    np.testing.assert_array_equal(
        scaling.centre + scaling.spread, image()[:, (mask() > 0) & ~border].max(axis=1)
    )


def test_zeros_in_every_band_are_fill_unless_told_otherwise(project):
    values = np.where(CORNER, 0, image()).astype("uint16")
    values[0, 31, 31] = 0
    project.raster("a.tif", values)
    np.testing.assert_array_equal(project.run().map(), without(CORNER))
    assert "0 in every band" in project.notes
    assert project.run(scenes={"a": {"path": "a.tif", "nodata": "none"}}).map().all()
    assert not project.notes


def test_nan_and_infinity_are_nodata(project):
    values = image().astype("float32")
    values[0, 2, 3], values[2, 9, 9] = np.nan, np.inf
    project.raster("a.tif", values)
    np.testing.assert_array_equal(project.run().map(), without(~np.isfinite(values).all(axis=0)))


@pytest.mark.parametrize("tagged", [True, False])
@pytest.mark.parametrize(("dtype", "nodata"), [("float32", -3.4e38), ("float64", -1e308)])
def test_extreme_nodata_is_compared_in_the_files_type(project, dtype, nodata, tagged):
    project.raster(
        "a.tif", np.where(CORNER, nodata, image()).astype(dtype), nodata=nodata if tagged else None
    )
    project.run(scenes={"a": {"path": "a.tif", "nodata": None if tagged else nodata}})
    np.testing.assert_array_equal(project.map(), without(CORNER))


@pytest.mark.parametrize(
    ("dtype", "fill"),
    [("float32", -3.4028235e38), ("float32", -9999), ("int16", -32768), ("uint16", 65535)],
)
def test_usual_fill_values_need_no_tag(project, dtype, fill):
    project.raster("a.tif", np.where(ROWS < 3, fill, image().astype(float)).astype(dtype))
    np.testing.assert_array_equal(project.run().map(), without(ROWS < 3))


def test_a_band_name_that_is_another_bands_number(project):
    project.raster("a.tif", image(), ("2", "3", "4", "8"))
    assert "both a band's number and the name of band 1" in project.refusal(features={"bands": [2]})
    assert project.run(features={"bands": [8]}).summary["model"]["features"] == ["8"]


def test_a_valid_range(project):
    project.raster("a.tif", np.where(CORNER, 20_000, image()).astype("uint16"))
    project.run(scenes={"a": {"path": "a.tif", "valid_range": [-2000, 10_000], "scale": 1e-4}})
    np.testing.assert_array_equal(project.map(), without(CORNER))


@pytest.mark.parametrize("bands", [3, 4])
def test_true_alpha_is_a_mask(project, bands):
    values = np.vstack([image()[:bands] // 16, np.where(CORNER, 0, 255)[None]]).astype("uint8")
    with rasterio.open(project.raster("a.tif", values, None), "r+") as file:
        file.colorinterp = [*file.colorinterp[:-1], ColorInterp.alpha]
    np.testing.assert_array_equal(project.run().map(), without(CORNER))
    assert len(project.summary["model"]["features"]) == bands


def test_an_internal_mask(project):
    with rasterio.open(project.folder / "a.tif", "r+") as file:
        file.write_mask(~CORNER)
    np.testing.assert_array_equal(project.run().map(), without(CORNER))


def test_nir_tagged_as_alpha_is_a_feature(project):
    values = (image() // 16).astype("uint8")
    values[3, 0, 31] = 0
    with rasterio.open(project.raster("a.tif", values)) as file:
        assert file.colorinterp[3] == ColorInterp.alpha
    np.testing.assert_array_equal(project.run().map(), TRUTH)
    assert project.summary["model"]["features"] == list(BANDS)


@pytest.mark.parametrize(
    ("empty", "named"), [(TRUTH == 2, "class 'class 2'."), (TRUTH > 0, "'class 3'")]
)
def test_an_empty_band_is_named_with_its_class(project, empty, named):
    values = image()
    values[2, empty] = 0
    project.raster("a.tif", values, nodata=0)
    message = project.refusal()
    assert "no data in band red" in message and named in message
    np.testing.assert_array_equal(project.run(features={"exclude": "red"}).map(), TRUTH)


def test_empty_tiles_and_scenes(project):
    project.target(np.zeros((4, 32, 32), "uint16"), profile={"nodata": 0})
    project.raster("a.tif", np.where(ROWS >= 24, 0, image()).astype("uint16"), nodata=0)
    project.run(compute={"tile": 8})
    np.testing.assert_array_equal(project.map(), without(ROWS >= 24))
    assert not project.map("b").any()
    assert "Scene 'b' has no valid pixel" in project.notes


def test_an_offset_from_the_config_or_the_file(project):
    project.target(image() + 1000, offset=-1000)
    np.testing.assert_array_equal(project.run().map("b"), TRUTH)
    project.target(image() * 2 + 1000)
    with rasterio.open(project.folder / "b.tif", "r+") as file:
        file.scales, file.offsets = [0.5] * 4, [-500] * 4
    np.testing.assert_array_equal(project.run().map("b"), TRUTH)
    assert not project.notes


@pytest.mark.parametrize("factor", [1e-4, 1e-2, 100])
def test_other_units_are_refused(project, factor):
    project.target(image().astype("float32") * factor)
    why = project.run().summary["failed"]["b"]
    assert "other units" in why and "allow_drift" in why
    there, trained = np.array(re.findall(r"from (\S+) to ([^ ]+)", why), float)
    np.testing.assert_allclose(there, trained * factor, rtol=0.01)
    assert not (project.output / "maps/b.tif").exists()
    project.config["scenes"]["b"]["allow_drift"] = True
    assert project.run().map("b").all()
    assert "outside the training data's range" in project.notes


def test_training_scenes_must_share_units(project):
    project.target(image() / 10_000)
    project.config["training"].append({"scene": "b", "labels": "mask.tif"})
    assert "Scene 'b' seems to be in other units" in project.refusal()


def test_mild_drift_is_a_note_and_one_class_is_none(project):
    beside = {"transform": TRANSFORM @ Affine.translation(32, 0)}
    project.target(image() + 1000, profile=beside)
    assert "In scene 'b', most values of blue" in project.run().notes
    project.target(image() + 1000)  # On the training ground, it is seen to spoil the map.
    assert "Check its `scale` and `offset`" in project.run().summary["failed"]["b"]
    for label in (1, 2, 3):
        project.target(image(np.full((32, 32), label)), profile=beside)
        assert (project.run().map("b") == label).all()
        assert not project.notes


def test_a_constant_band_is_left_out(project):
    values, target = image(), image(seed=1)
    values[1], target[1] = 7, np.arange(1024).reshape(32, 32) * 60 + 1
    project.raster("a.tif", values)
    project.target(target)
    np.testing.assert_array_equal(project.run().map("b"), TRUTH)
    assert "Left out green" in project.notes


def test_bands_are_matched_by_name(project):
    values = np.vstack([np.zeros((1, 32, 32), "uint16"), image()[::-1]])
    project.target(values, ("coastal", "NIR", "Red", "GREEN", "blue"), {"nodata": 0})
    np.testing.assert_array_equal(project.run().map("b"), TRUTH)
    project.target(image()[:3], BANDS[:3])
    assert "lacks the band nir" in project.run().summary["failed"]["b"]


@pytest.mark.parametrize("names", [None, ("band",) * 4])
def test_bands_without_names_are_matched_by_position(project, names):
    project.target(image(), names)
    np.testing.assert_array_equal(project.run(features={"bands": ["nir", 1]}).map("b"), TRUTH)
    assert "matched by position" in project.notes
    project.target(image()[:3], None)
    assert "has 3 bands where 4 are expected" in project.run().summary["failed"]["b"]


@pytest.mark.parametrize(
    ("features", "expected"),
    [
        ({"bands": ["NIR", 2]}, ["nir", "green"]),
        ({"bands": "2-4", "exclude": ["red"]}, ["green", "nir"]),
        ({"exclude": ["1-2"], "scaling": "standard"}, ["red", "nir"]),
    ],
)
def test_choosing_bands(project, features, expected):
    np.testing.assert_array_equal(project.run(features=features).map(), TRUTH)
    assert project.summary["model"]["features"] == expected


def test_a_band_that_is_not_there(project):
    assert "Did you mean 'green'?" in project.refusal(features={"bands": ["gren"]})
    assert "from 1 to 4" in project.refusal(features={"bands": ["3-5"]})
