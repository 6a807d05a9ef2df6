"""Scenes, layers and labels across the antimeridian, and on longitudes of 0 to 360."""

import numpy as np
import pyproj
import pytest
import rasterio
import shapely
from affine import Affine
from rasterio.vrt import WarpedVRT

from basecase import TRANSFORM, TRUTH, image, mask, squares, write_raster
from svmap.catalog.scenes import open_spec
from svmap.catalog.spec import SceneSpec
from svmap.raster import warp
from svmap.raster.grid import tiles

DEGREES = "EPSG:4326"
HALF_MERCATOR = 20_037_508.342789244
LAYERS = {
    "-180 to 180": (DEGREES, Affine(0.5, 0, -180, 0, -0.5, 90)),
    "0 to 360": (DEGREES, Affine(0.5, 0, 0, 0, -0.5, 90)),
    "centres from 0": (DEGREES, Affine(0.5, 0, -0.25, 0, -0.5, 90)),
    "mercator": ("EPSG:3857", Affine.scale(HALF_MERCATOR / 360) @ Affine(1, 0, -360, 0, -2, 360)),
}
SCENES = {
    "zone 60": ("EPSG:32760", Affine(3000, 0, 700_000, 0, -3000, 8_200_000)),
    "zone 1": ("EPSG:32601", Affine(3000, 0, 200_000, 0, -3000, 7_400_000)),
    "greenwich": ("EPSG:32630", Affine(3000, 0, 600_000, 0, -3000, 5_800_000)),
    "america": ("EPSG:32614", Affine(3000, 0, 400_000, 0, -3000, 4_000_000)),
    "degrees past 180": (DEGREES, Affine(0.04, 0, 178.503, 0, -0.04, -15.003)),
    "degrees round 0": (DEGREES, Affine(0.04, 0, -1.503, 0, -0.04, 50.003)),
    "pole": ("EPSG:3031", Affine(3000, 0, -101_000, 0, -3000, 102_000)),
}


def read(view, side=1000):
    values = np.zeros((view.count, *view.grid.shape))
    for window in tiles(view.grid.window, side, side):
        pixels = view.read(window)
        values[:, *window.toslices()] = np.where(pixels.valid, pixels.values, -1)
    return values


def stacked(folder, scene, layer):
    """Stack a scene with a global layer in which each pixel has a number of its own."""
    numbers = np.arange(1, 360 * 720 + 1, dtype=np.int32).reshape(360, 720)
    stack = {
        name: SceneSpec(
            path=str(write_raster(folder / f"{name}.tif", values, crs=crs, transform=t))
        )
        for name, values, (crs, t) in (
            ("scene", np.ones((70, 75), np.int32), SCENES[scene]),
            ("layer", numbers, LAYERS[layer]),
        )
    }
    return open_spec(SceneSpec(stack=stack)).view([0, 1])


@pytest.mark.parametrize(
    ("scene", "layer"), [(s, k) for s in SCENES for k in LAYERS if (s, k) != ("pole", "mercator")]
)
def test_a_global_layer_gives_the_pixel_under_each_centre(tmp_path, scene, layer):
    view, (crs, transform) = stacked(tmp_path, scene, layer), LAYERS[layer]
    assert view.grid.shape == (70, 75) or scene == "pole"
    rows, columns = np.indices(view.grid.shape) + 0.5
    move = pyproj.Transformer.from_crs(SCENES[scene][0], crs, always_xy=True)
    x, y = ~transform @ move.transform(*(view.grid.transform @ (columns, rows)))
    found = read(view)[1] - 1
    assert (found >= 0).all()
    # Interpolation may be off by a fraction of a source pixel.
    assert np.abs((found % 720 + 0.5 - x + 360) % 720 - 360).max() < 0.7
    assert np.abs(found // 720 + 0.5 - y).max() < 0.7
    assert np.mean(found == np.floor(y) * 720 + np.floor(x) % 720) > 0.9
    np.testing.assert_array_equal(read(view, 23)[1] - 1, found)


def test_zone_60_gives_the_pixels_of_gdal(tmp_path, monkeypatch):
    view, (crs, transform) = stacked(tmp_path, "zone 60", "-180 to 180"), SCENES["zone 60"]
    with (
        rasterio.open(tmp_path / "layer.tif") as file,
        WarpedVRT(file, crs=crs, transform=transform, height=70, width=75, tolerance=1e-9) as exact,
    ):
        found = read(view)[1]
        assert np.mean(found == exact.read(1)) > 0.998
    monkeypatch.setattr(warp, "_MOST_SOURCE_PIXELS", 1)  # Each side is then read apart.
    np.testing.assert_array_equal(read(view, 8)[1], found)


def test_a_mosaic_of_tiles_on_both_sides_is_no_wider_than_they_are(tmp_path):
    halves = []
    for west, values in ((179.84, image()[..., :16]), (-180, image()[..., 16:])):
        place = {"crs": DEGREES, "transform": Affine(0.01, 0, west, 0, -0.01, -16)}
        halves.append(SceneSpec(path=str(write_raster(tmp_path / f"{west}.tif", values, **place))))
    np.testing.assert_array_equal(read(open_spec(SceneSpec(mosaic=halves)).view(range(4))), image())


# In each, the middle of the middle squares is on the meridian at which longitudes jump.
PLACES = {
    "zone 60": ("EPSG:32660", Affine(10, 0, 833_818, 0, -10, 10_000)),
    "past 180": (DEGREES, Affine(1e-4, 0, 179.9984, 0, -1e-4, -16)),
    "before -180": (DEGREES, Affine(1e-4, 0, -180.0016, 0, -1e-4, -16)),
    "round 0": (DEGREES, Affine(1e-4, 0, -0.0016, 0, -1e-4, 50)),
}


@pytest.mark.parametrize("west", [-180, 0])
@pytest.mark.parametrize("place", PLACES)
def test_polygons_and_a_clip_in_either_range_of_longitudes(project, place, west):
    crs, transform = PLACES[place]
    project.raster("a.tif", image(), crs=crs, transform=transform)
    move = pyproj.Transformer.from_crs(crs, DEGREES, always_xy=True).transform

    def in_degrees(shape):
        def moved(x, y):
            x, y = move(*(transform @ ~TRANSFORM @ (x, y)))
            return (x - west) % 360 + west, y

        return shapely.transform(shape, moved, interleaved=False)

    features = [(in_degrees(shape), value) for shape, value in squares()]
    project.train_on(project.vector("fields.gpkg", features, crs=DEGREES))
    hull = shapely.union_all([shape for shape, _ in squares()]).envelope
    project.vector("clip.gpkg", [(in_degrees(hull), 1)], crs=DEGREES)
    project.config["scenes"]["b"] = {"path": "a.tif", "clip": "clip.gpkg"}
    np.testing.assert_array_equal(project.run().map(), TRUTH)
    np.testing.assert_array_equal(project.map("b"), TRUTH[2:30, 3:29])
    assert project.classes("training_pixels") == [80, 80, 80]


@pytest.mark.parametrize("kind", ["mask", "polygons"])
def test_labels_on_both_ends_of_a_global_scene(project, kind):
    globe = Affine(11.25, 0, -180, 0, -5, 80)
    rolled = np.roll(image(), 16, axis=-1)
    project.raster("a.tif", rolled, crs=DEGREES, transform=Affine.translation(180, 0) @ globe)
    project.raster(
        "mask.tif", mask()[:, 2:30], crs=DEGREES, transform=globe @ globe.translation(2, 0)
    )
    if kind == "polygons":
        move = (globe @ ~TRANSFORM).to_shapely()
        features = [(shapely.affinity.affine_transform(s, move), value) for s, value in squares()]
        project.train_on(project.vector("fields.gpkg", features, crs=DEGREES))
    project.vector("world.gpkg", [(shapely.box(-180, -90, 180, 90), 1)], crs=DEGREES)
    project.config["scenes"]["a"] = {"path": "a.tif", "clip": "world.gpkg"}
    np.testing.assert_array_equal(project.run().map(), np.roll(TRUTH, 16, axis=-1))
    assert project.classes("training_pixels") == [80, 80, 80]


@pytest.mark.parametrize("west", [179.9984, -180.0016])
def test_a_mask_in_utm_on_a_scene_in_degrees(project, west):
    project.raster("a.tif", image(), crs=DEGREES, transform=Affine(1e-4, 0, west, 0, -1e-4, 0.01))
    x, y = pyproj.Transformer.from_crs(4326, 32660, always_xy=True).transform(west, 0.01)
    project.raster(
        "mask.tif", mask(), crs="EPSG:32660", transform=Affine(11.14, 0, x, 0, -11.07, y)
    )
    np.testing.assert_array_equal(project.run().map(), TRUTH)
    assert project.classes("training_pixels") == [80, 80, 80]
