"""Indices and texture."""

import numpy as np
import pytest
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from basecase import BANDS, TRANSFORM, TRUTH, image, mask
from svmap.catalog.scenes import open_spec
from svmap.catalog.spec import SceneSpec
from svmap.features import expressions
from svmap.features.feature_set import FeatureSet, compute
from svmap.features.settings import FeatureSettings
from svmap.model.file import load_model


def features(project, stored, names, scene=None, **settings):
    """By name, at the valid pixels."""
    path = str(project.raster("x.tif", stored, names))
    opened = open_spec(SceneSpec(path=path, **scene or {"nodata": "none"}))
    feature_set = FeatureSet.from_settings(FeatureSettings(**settings), opened.bands)
    named = feature_set.bind("x", opened)
    patch = named.read(named.grid.window)
    return dict(
        zip(
            feature_set.names, compute(feature_set, patch, np.flatnonzero(patch.valid)), strict=True
        )
    )


def test_ndvi_of_unsigned_integers(project):
    stored = np.array([[[300, 30_000, 0]], [[100, 40_000, 0]]], np.uint16)
    found = features(project, stored, ("Red", "NIR"), indices="NDVI")
    np.testing.assert_allclose(found["ndvi"], [-0.5, 1 / 7, 0])


def test_ndvi_of_landsat_collection_2(project):
    stored, units = (
        np.array([[[10_000]], [[20_000]]], np.uint16),
        {"scale": 2.75e-5, "offset": -0.2},
    )
    found = features(project, stored, ("red", "nir"), units, indices=["ndvi"])
    assert np.ravel(list(found.values())) == pytest.approx([0.075, 0.35, 0.647], abs=1e-3)


def test_the_named_indices_and_arithmetic(project):
    stored = np.array([0.05, 0.08, 0.1, 0.4, 0.2, 0.12])[:, None, None]
    own = [
        {"a": "-nir^2 + 2 * sqrt(nir / red)"},
        {"b": "max(log(red - 1), blue)"},
        {"c": "1e999 * nir"},
    ]
    found = features(
        project, stored, (*BANDS, "swir1", "swir2"), bands=[], indices=[*expressions.NAMED, *own]
    )
    assert {name: values[0] for name, values in found.items()} == pytest.approx(
        {"ndvi": 0.6, "ndwi": -2 / 3, "mndwi": -3 / 7, "ndbi": -1 / 3, "nbr": 7 / 13}
        | {"evi": 0.75 / 1.625, "savi": 0.45, "a": 3.84, "b": 0, "c": 0}
    )


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os').getcwd()",
        "nir.real",
        "nir[0]",
        "nir if red else 1",
        "nir red",
        "1 + 2",
        "-" * 400 + "nir",
        "nir+" * 200,
    ],
)
def test_only_arithmetic_over_bands_is_accepted(text):
    with pytest.raises(ValueError, match=r"not arithmetic|uses no band|up to 500"):
        expressions.parse(text)


@given(st.text("nir ed+-*/^()0.5e,'\"\\\0é", max_size=30))
def test_any_text_gives_a_tree_or_advice(text):
    try:
        assert expressions.names_in(expressions.parse(text))
    except ValueError as error:
        assert "not arithmetic" in str(error) or "uses no band" in str(error)


def test_an_index_names_what_it_lacks(project):
    assert "nbr needs the bands nir, swir2" in project.refusal(features={"indices": "nbr"})
    assert "Did you mean 'ndvi'?" in project.refusal(features={"indices": "ndv"})
    assert "evi needs reflectance from 0 to 1" in project.refusal(features={"indices": "evi"})


def test_a_near_zero_denominator_does_not_flatten_the_scaling(project):
    values = image() / 1e4
    values[2:, 2, 25], values[2:, 3, 25] = (-0.01, 0.010001), (0.010001, -0.01)  # NDVI ±20,000
    project.raster("a.tif", values)
    project.run(features={"bands": [], "indices": "ndvi"})
    assert load_model(project.output / "model.npz").scaling.spread[0] < 1
    assert (project.map() != TRUTH).sum() <= 2 and "ndvi was limited" in project.notes
    project.raster("a.tif", image())
    assert not project.run().notes


def test_texture_is_over_the_valid_neighbours(project):
    rng = np.random.default_rng(0)
    band = np.where(rng.random((17, 23)) < 0.3, np.nan, rng.uniform(0, 9999, (17, 23)))
    found = features(project, band, ("nir",), texture={"windows": [3, 7]})
    for window in (3, 7):
        for name, statistic in (("mean", np.nanmean), ("std", np.nanstd)):
            near = np.lib.stride_tricks.sliding_window_view(
                np.pad(band, window // 2, constant_values=np.nan), (window, window)
            )
            expected = statistic(near[np.isfinite(band)], axis=(1, 2))
            np.testing.assert_allclose(found[f"nir_{name}{window}"], expected, rtol=1e-9, atol=1e-3)


@pytest.mark.parametrize("shape", [(37, 41), (3, 100)])
def test_tiles_change_no_label_with_texture_and_a_majority_filter(project, shape):
    truth = ndimage.median_filter(np.random.default_rng(0).integers(1, 4, shape), 2)
    project.target(image(truth, noise=500), profile={"nodata": 1})
    project.raster("a.tif", image(noise=500))
    project.config["features"] = {"indices": "ndvi", "texture": {"windows": [3, 9]}}
    maps = []
    for tile in (8, 16, 1000):
        (project.output / "maps/b.tif").unlink(missing_ok=True)
        maps.append(project.run(2, compute={"tile": tile}, maps={"majority": 5}).map("b"))
    assert len(np.unique(maps[0])) > 2
    np.testing.assert_array_equal(maps[:2], maps[1:])


def test_texture_tells_apart_what_bands_cannot(project):
    rough = np.indices((32, 32)).sum(axis=0) % 2
    project.raster("a.tif", np.where(TRUTH == 2, rough, TRUTH == 3).astype("float32") + 0.1)
    project.raster("mask.tif", mask())
    assert project.run().summary["validation"]["accuracy"] < 0.7
    assert (
        project.run(features={"texture": {"windows": 3, "stats": "std"}}).summary["validation"][
            "accuracy"
        ]
        == 1
    )


def test_a_constant_bands_texture_is_left_out_too(project):
    values = image() / 1e4
    values[0] = 0.123
    project.raster("a.tif", values)
    project.run(features={"bands": ["blue", "nir"], "texture": {}})
    assert project.summary["model"]["features"] == ["nir", "nir_mean5", "nir_std5"]


def test_texture_at_another_resolution_gets_a_note(project):
    project.target(image(), profile={"transform": TRANSFORM @ Affine.scale(3)})
    assert "pixels of 30 m" in project.run(features={"texture": {}}).notes


def test_a_large_scene_with_valid_pixels_only_along_its_edge(project):
    values, labels = np.zeros((4, 1600, 1600), np.uint16), np.zeros((1600, 1600), np.uint8)
    values[:, :2, :32], labels[:2, :32] = image()[:, :2], TRUTH[:2]
    project.raster("a.tif", values, nodata=0)
    project.raster("mask.tif", labels)
    project.run(features={"texture": {"windows": 5}})
    np.testing.assert_array_equal(project.map(), labels)
