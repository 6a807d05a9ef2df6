"""open_scene and Model.classify give the workflow's results, lazily."""

import numpy as np
import pytest
import rasterio
import rioxarray
from affine import Affine

import svmap
from basecase import BANDS, CRS, TRANSFORM, box, image
from svmap.errors import InputError
from svmap.raster.file import Raster


@pytest.fixture
def trained(project):
    """The model, the path of a noisy scene with some nodata, and the workflow's map of that."""
    project.raster("a.tif", image(noise=300))
    project.target(
        image(np.random.default_rng(0).integers(1, 4, (300, 290)), noise=400), profile={"nodata": 1}
    )
    project.run(
        features={"exclude": "blue", "indices": "ndvi", "texture": {"windows": 7, "stats": "mean"}}
    )
    return (
        svmap.load_model(project.output / "model.npz"),
        project.folder / "b.tif",
        project.map("b"),
    )


def test_a_scene_is_what_rioxarray_reads(project):
    path = project.raster("b.tif", np.where(image() < 200, 9, image()).astype("uint16"), nodata=9)
    ours, theirs = svmap.open_scene(path), rioxarray.open_rasterio(path, masked=True)
    assert ours.dims == theirs.dims and ours.band.values.tolist() == list(BANDS)
    assert (ours.rio.crs, ours.rio.transform()) == (CRS, TRANSFORM)
    np.testing.assert_array_equal([ours.x, ours.y], [theirs.x, theirs.y])
    np.testing.assert_array_equal(ours, theirs)


def test_a_rotated_scene_keeps_its_transform(project):
    transform = TRANSFORM @ Affine.rotation(30)
    scene = svmap.open_scene(project.raster("b.tif", image(), transform=transform))
    assert scene.rio.transform().almost_equals(transform)
    assert (scene.xc[2, 5], scene.yc[2, 5]) == transform @ (5.5, 2.5)


def test_nothing_is_read_until_it_is_needed(trained, monkeypatch):
    model, path, _ = trained
    windows, read = [], Raster.read
    monkeypatch.setattr(
        Raster, "read", lambda self, window: windows.append(window) or read(self, window)
    )
    scene = svmap.open_scene(path)
    assert not windows
    for smooth, count in {False: 1, True: 2}.items():  # Smoothing needs the next chunk too.
        labels = model.classify(scene, smooth=smooth)
        windows.clear()  # Those were the check of units.
        assert labels.data.npartitions > 1
        labels[:5, :5].compute()
        assert len(windows) == count


def test_classify_gives_the_workflows_map(trained, tmp_path):
    model, path, expected = trained
    labels = model.classify(svmap.open_scene(path))
    assert (labels.dims, labels.dtype) == (("y", "x"), np.uint8)
    np.testing.assert_array_equal(labels, expected)
    labels.rio.to_raster(tmp_path / "map.tif")
    with rasterio.open(tmp_path / "map.tif") as file:
        assert (file.crs, file.transform, file.nodata) == (CRS, TRANSFORM, 0)


@pytest.mark.parametrize("chunks", [None, {"band": 1, "y": 2, "x": 100}])
def test_any_array_can_be_classified(trained, chunks):
    model, path, expected = trained
    with rioxarray.open_rasterio(path, chunks=chunks) as scene:
        labels = model.classify(scene.transpose("y", "x", "band"))
        np.testing.assert_array_equal(labels, expected)
    assert (labels.rio.crs, labels.rio.transform()) == (CRS, TRANSFORM)


def test_an_edited_scene_is_classified_as_edited(trained):
    model, path, expected = trained
    scene = svmap.open_scene(path, bands=["nir", "red", "green"])
    labels = model.classify(scene.where(scene.x > 501_000)).values
    assert not labels[:, :100].any()
    reach = 100 + 3 + 15  # of the texture's window, and of smoothing
    np.testing.assert_array_equal(labels[:, reach:], expected[:, reach:])
    alone = [model.classify(own, smooth=False) for own in (scene.where(scene.x > 501_000), scene)]
    np.testing.assert_array_equal(alone[0][:, 103:], alone[1][:, 103:])
    assert model.classify(scene[:, :2, :50]).values.shape == (2, 50)
    with pytest.raises(InputError, match="other units"):
        model.classify(scene / 1e4)
    with pytest.warns(UserWarning, match="outside the training"):
        model.classify(scene / 1e4, allow_drift=True)
    with pytest.raises(InputError, match="lacks the band green"):
        model.classify(scene[:2])


def test_chosen_bands_are_classified_in_their_order(trained, project):
    model, path, expected = trained
    with rasterio.open(path) as file:
        backwards = project.raster(
            "c.tif",
            np.vstack([file.read()[::-1], np.full((1, *file.shape), 9, "uint16")]),
            None,
            nodata=1,
        )
    with pytest.warns(UserWarning, match="matched by position"):
        labels = model.classify(svmap.open_scene(backwards, bands=[4, 3, 2, 1])).values
    np.testing.assert_array_equal(labels, expected)
    with pytest.raises(InputError, match="takes an xarray"):
        model.classify(svmap.open_scene(path).values)


def test_a_mistaken_key_is_named(project):
    with pytest.raises(InputError, match="Did you mean 'scale'"):
        svmap.open_scene(project.folder / "a.tif", scal=2)


@pytest.mark.parametrize("form", ["file", "stack", "clipped", "mosaic", "composite", "untagged"])
def test_a_gap_in_an_unused_band_masks_nothing_once_computed(project, form):
    values = image(noise=300).astype("int16")
    values[0, :9], values[3, :, :2] = -9999, -9999
    path = project.raster("b.tif", values, nodata=None if form == "untagged" else -9999)
    files = {
        k: project.raster(f"{k}.tif", v, nodata=-9999) for k, v in zip(BANDS, values, strict=True)
    }
    keys = {
        "stack": {"stack": files},
        "clipped": {"path": path, "clip": project.vector("c.gpkg", [(box(0, 0, 32, 32), 1)])},
        "mosaic": {"mosaic": [path]},
        "composite": {"composite": [path, path]},
    }
    model = svmap.load_model(project.run(features={"exclude": "blue"}).output / "model.npz")
    scene = svmap.open_scene(keys.get(form, path))
    np.testing.assert_array_equal(scene, np.where(values == -9999, np.nan, values))
    labels = model.classify(scene).values
    np.testing.assert_array_equal(labels == 0, values[3] == -9999)
    np.testing.assert_array_equal(model.classify(scene.compute()), labels)
