"""Fill that no tag declares, and the data that look like it."""

import numpy as np
import pytest
import rasterio
from scipy import ndimage

import svmap
from basecase import BANDS, TRUTH, image
from svmap.catalog.scenes import open_spec
from svmap.catalog.spec import SceneSpec
from svmap.raster.grid import slices, tiles

ROWS, COLUMNS = np.indices((32, 32))
GAP = (ROWS == 13) | (ROWS > 29)
ROOF = (abs(ROWS - 16) < 3) & (abs(COLUMNS - 16) < 3)


def ortho(white):
    return np.where(white, 255, image()[:3] // 8).astype("uint8")


def hidden(**keys):
    """Where a model would find no data."""
    bands = keys.pop("bands", None)
    scene = open_spec(SceneSpec.model_validate(svmap.settings.plain_values(keys)))
    view = scene.view(scene.bands.choose(bands, ()))
    valid = view.read(view.grid.window).valid
    for window in tiles(view.grid.window, 13, 11):
        np.testing.assert_array_equal(
            view.read(window).valid, valid[slices(window, view.grid.window)]
        )
    return ~valid


def test_a_white_collar_is_nodata_and_a_white_roof_is_not(project):
    collar = ROWS > 29
    project.raster("a.tif", ortho(collar | ROOF))
    np.testing.assert_array_equal(project.run().map() == 0, collar)
    assert "white collar" in project.notes
    assert project.run(scenes={"a": {"path": "a.tif", "nodata": "none"}}).map().all()


@pytest.mark.parametrize(
    "collar",
    [
        ROWS + COLUMNS < 9,
        abs(ROWS - 15.5) + abs(COLUMNS - 15.5) > 20,
        (ROWS < 2) | ((ROWS < 9) & (COLUMNS == 5)) | ((ROWS == 8) & (abs(COLUMNS - 9) < 5)),
    ],
)
def test_collars_of_any_shape(project, collar):
    stored = ortho(collar | ROOF | ((COLUMNS < 2) & (abs(ROWS - 16) < 2)))
    path = project.raster("a.tif", stored)
    np.testing.assert_array_equal(hidden(path=path), collar)
    np.testing.assert_array_equal(hidden(path=path, bands=["2"]), collar)
    files = {
        name: project.raster(f"{name}.tif", band) for name, band in zip("rgb", stored, strict=True)
    }
    np.testing.assert_array_equal(hidden(stack=files), collar)


@pytest.mark.parametrize("white", [ROOF, (ROWS < 4) & (COLUMNS < 4), TRUTH == 2])
def test_white_roofs_at_the_edge_are_no_collar(project, white):
    assert not hidden(path=project.raster("a.tif", ortho(white))).any()


def test_a_ragged_collar_across_many_blocks(project):
    white = ndimage.median_filter(np.random.default_rng(0).random((600, 500)), 5) > 0.53
    white[-1], white[:, [0, -1]] = False, False
    white[:3] = True
    stored = np.where(white, 255, np.full((3, 1, 1), 90)).astype("uint8")
    path = project.raster("a.tif", stored, tiled=True, blockxsize=64, blockysize=64)
    np.testing.assert_array_equal(svmap.open_scene(path).isnull()[0], ndimage.label(white)[0] == 1)


def test_a_collar_that_jpeg_has_blurred(project):
    collar = ROWS + COLUMNS < 21
    found = hidden(path=project.raster("a.tif", ortho(collar), compress="jpeg"))
    assert found[collar].mean() > 0.9 and not found[~collar].any()


def test_nodata_values_hide_only_the_whole_colour(project):
    stored = image()
    stored[:, GAP], stored[:3, ROOF & ~GAP] = [[7], [8], [9], [10]], [[7], [8], [9]]
    with rasterio.open(path := project.raster("a.tif", stored), "r+") as file:
        file.update_tags(NODATA_VALUES="7 8 9 10")
    np.testing.assert_array_equal(hidden(path=path, bands=["red"]), GAP)
    assert not hidden(path=path, nodata="none").any()


def two_dates(size=4):
    return np.vstack([image()[:size], np.where(GAP, 0, image(seed=1)[:size] * 1.3)]).astype(
        "uint16"
    )


@pytest.mark.parametrize(
    "names",
    [
        None,
        BANDS * 2,
        [f"{date}_{band}" for date in ("june", "july") for band in BANDS],
        [f"B{k}{end}" for end in ("", "_1") for k in (2, 3, 4, 8)],
        [f"Band {k + 1}" for k in range(8)],
    ],
)
def test_fill_in_one_date_of_a_file(project, names):
    project.raster("a.tif", two_dates(), names)
    np.testing.assert_array_equal(project.run().map(), np.where(GAP, 0, TRUTH))
    assert "0 in every band of a date" in project.notes
    assert not hidden(path=project.folder / "a.tif", bands=["1-4"]).any()


def test_fill_in_one_date_of_a_stack(project):
    stored, names = two_dates(), [f"{band}_2024{m}01" for m in ("05", "06") for band in BANDS]
    files = {
        name: project.raster(f"{name}.tif", band) for name, band in zip(names, stored, strict=True)
    }
    np.testing.assert_array_equal(hidden(stack=files), GAP)
    dates = {f"d{k}": project.raster(f"{k}.tif", stored[k : k + 4]) for k in (0, 4)}
    np.testing.assert_array_equal(hidden(stack=dates, bands=["nir"]), GAP)
    series = {name: project.raster(f"{name}.tif", stored[k::4]) for k, name in enumerate(BANDS)}
    np.testing.assert_array_equal(hidden(stack=series), GAP)


def test_zeros_that_are_not_a_dates_fill(project):
    rng, water = np.random.default_rng(0), TRUTH == 3
    infrared = np.where(water, rng.normal(0, 20, (3, 32, 32)).clip(0), image()[:3])
    terrain = np.where(water, 0, rng.integers(1, 60, (4, 32, 32)))
    six = (*BANDS, "swir1", "swir2")
    for stored, names in [
        (np.vstack([image()[:3], infrared]), None),
        (two_dates(3), six),
        (np.vstack([image(), terrain]), None),
        (np.vstack([image(), 0 * image()]), None),
        (two_dates(), (*BANDS, *(f"{band}_std" for band in BANDS))),
    ]:
        assert not hidden(path=project.raster("a.tif", stored.astype("uint16"), names)).any()
