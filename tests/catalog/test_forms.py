"""Stacks, mosaics, composites, globs of folders, and the keys that fit every form."""

import contextlib

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import rioxarray  # noqa: F401  (adds .rio)
import shapely
from affine import Affine
from rasterio.warp import Resampling, calculate_default_transform, reproject

import svmap
from basecase import BANDS, CRS, TRANSFORM, TRUTH, box, image
from svmap.catalog.scenes import open_spec
from svmap.catalog.spec import SceneSpec
from svmap.errors import InputError
from svmap.raster import blocks
from svmap.raster.grid import slices, tiles

CORNER = np.add(*np.indices((32, 32))) < 3


@pytest.fixture
def values(project, monkeypatch):
    """Opens a scene, with paths relative to the project."""
    monkeypatch.chdir(project.folder)
    return lambda *path, **keys: svmap.open_scene(*path, **keys).values


def at(row, column, step=1):
    return TRANSFORM @ Affine.translation(column, row) @ Affine.scale(step)


def band_files(project, folder, stored, **profile):
    for name, band in zip(BANDS, stored, strict=True):
        project.raster(f"{folder}/X_{name}.tif", band, **profile)
    return {name: f"{folder}/X_{name}.tif" for name in BANDS}


def warped(project, name, stored, crs, resolution=None):
    bounds = rasterio.transform.array_bounds(*stored.shape[1:], TRANSFORM)
    transform, width, height = calculate_default_transform(
        CRS, crs, *stored.shape[:0:-1], *bounds, resolution=resolution
    )
    result = np.zeros((len(stored), height, width), stored.dtype)
    reproject(
        stored, result, src_transform=TRANSFORM, src_crs=CRS, dst_transform=transform, dst_crs=crs
    )
    return project.raster(name, result, crs=crs, transform=transform, nodata=0)


def test_band_files_make_the_same_map_with_their_fill(project):
    stack = band_files(project, "bands", np.where(CORNER, 0, image()).astype("uint16"))
    project.target(image())
    project.run(scenes={"a": {"stack": stack}, "b": "b.tif"})
    np.testing.assert_array_equal(project.map(), np.where(CORNER, 0, TRUTH))
    np.testing.assert_array_equal(project.map("b"), TRUTH)
    assert "0 in every band" in project.notes


@pytest.mark.parametrize("tag", [None, -9999])
def test_fill_in_band_files_is_found_beside_terrain_and_before_resampling(project, values, tag):
    stored = np.where(CORNER, 0, image()).astype("uint16")
    stack = band_files(project, "bands", stored)
    stack["blue"] = {
        "path": stack["blue"],
        "clip": project.vector("c.gpkg", [(box(0, 0, 32, 32), 1)]),
    }
    dem = project.raster("dem.tif", np.full((32, 32), 50, "int16"), nodata=tag)
    np.testing.assert_array_equal(np.isnan(values(stack=stack | {"dem": dem})[0]), CORNER)
    np.testing.assert_array_equal(
        values(stack=stack, resolution=40), values(project.raster("b.tif", stored), resolution=40)
    )


@pytest.mark.parametrize("form", ["mosaic", "composite"])
def test_fill_in_a_band_file_does_not_beat_another_files_data(project, values, form):
    gap = np.arange(32) < 4
    dates = [
        band_files(project, str(k), np.where(empty, 0, image()).astype("uint16"))
        for k, empty in enumerate((gap, CORNER))
    ]
    found = values(stack={name: {form: [date[name] for date in dates]} for name in BANDS})
    np.testing.assert_array_equal(found, np.where(CORNER, np.nan, image()))


def test_sea_level_in_terrain_is_data(project, values):
    project.raster("dem.tif", np.where(CORNER, 0, 50).astype("int16"))
    assert not np.isnan(values(stack={"june": "a.tif", "dem": "dem.tif"})).any()


def test_bands_at_three_resolutions_keep_their_edges(project, values):
    rng, stack, expected = np.random.default_rng(0), {}, []
    for step in (6, 1, 2):
        band = rng.integers(1, 9999, (36 // step, 36 // step), np.uint16)
        stack[f"m{step}"] = project.raster(f"{step}.tif", band, transform=at(0, 0, step))
        expected.append(band.repeat(step, 0).repeat(step, 1))
    np.testing.assert_array_equal(values(stack=stack), expected)
    assert svmap.open_scene(stack=stack).x.values[[0, -1]].tolist() == [500_005, 500_355]
    assert values(stack=stack, bands=["m6", "m2"]).shape == (2, 18, 18)
    means = np.reshape(expected, (3, 18, 2, 18, 2)).mean(axis=(2, 4))
    np.testing.assert_array_equal(values(stack=stack, resolution=20), means)


def test_without_a_constant_finest_band_training_is_on_the_maps_grid(project):
    project.raster("pan.tif", np.ones((64, 64), "uint8"), transform=at(0, 0, 0.5))
    project.run(scenes={"a": {"stack": {"june": "a.tif", "pan": "pan.tif"}}})
    np.testing.assert_array_equal(project.map(), TRUTH)
    assert project.classes("training_pixels") == [80, 80, 80] and "Left out pan" in project.notes


def test_terrain_in_another_crs_lands_where_gdal_puts_it(project, values):
    heights = np.random.default_rng(0).integers(1, 900, (1, 64, 64), np.int16)
    dem = warped(project, "dem.tif", heights, "EPSG:4326", 3e-4)
    expected = np.zeros((32, 32), np.int16)
    with rasterio.open(dem) as file:
        reproject(
            rasterio.band(file, 1),
            expected,
            dst_transform=TRANSFORM,
            dst_crs=CRS,
            resampling=Resampling.nearest,
        )
    found = values(stack={"june": "a.tif", "dem": dem})
    assert found.shape == (5, 32, 32)
    assert (np.nan_to_num(found[4]) == expected).mean() > 0.99


def test_dates_in_a_stack_each_get_their_index(project):
    project.raster("july.tif", image(seed=1)[::-1], BANDS[::-1])
    project.raster("dem.tif", np.arange(1024, dtype="float32").reshape(32, 32) % 7)
    stack = {"2023_06": "a.tif", "july": "july.tif", "dem": "dem.tif"}
    features = {
        "bands": ["july_nir", "dem"],
        "indices": ["ndvi", {"odd": "'2023_06_red' / july_red"}],
    }
    project.run(scenes={"a": {"stack": stack}}, features=features)
    assert project.summary["model"]["features"] == [
        "july_nir",
        "dem",
        "2023_06_ndvi",
        "july_ndvi",
        "odd",
    ]
    np.testing.assert_array_equal(project.map(), TRUTH)


def test_one_date_in_other_units_is_refused(project):
    project.raster("july.tif", (image() / 1e4).astype("float32"))
    good = {"may": "a.tif", "june": "a.tif", "july": "a.tif"}
    project.run(scenes={"a": {"stack": good}, "b": {"stack": good | {"july": "july.tif"}}})
    assert "other units than the training data: july_" in project.summary["failed"]["b"]


def test_an_unused_entry_causes_no_refusal(project):
    stack = {"thermal": "missing.tif", **band_files(project, "bands", image())}
    assert "missing.tif" in project.refusal(scenes={"a": {"stack": stack}})
    np.testing.assert_array_equal(project.run(features={"exclude": "thermal"}).map(), TRUTH)


def test_entries_that_cannot_be_stacked(project, values):
    project.raster("far.tif", image(), transform=at(0, 100))
    project.raster("nowhere.tif", image(), crs=None, transform=None)
    with pytest.raises(InputError, match="To join neighbours, use `mosaic`"):
        values(stack={"a": "a.tif", "b": "far.tif"})
    with pytest.raises(InputError, match="both need a CRS"):
        values(stack={"a": "a.tif", "b": "nowhere.tif"})


def test_four_overlapping_pieces_give_the_whole_scenes_map_and_areas(project):
    whole = image(np.random.default_rng(0).integers(1, 4, (70, 90)), noise=500)
    project.target(whole, allow_drift=True)  # It is another landscape on the same ground.
    for k, (top, bottom, left, right) in enumerate(
        [(30, 70, 40, 90), (0, 41, 0, 50), (0, 35, 45, 90), (33, 70, 0, 47)]
    ):
        order = slice(None, None, -1 if k == 2 else 1)
        project.raster(
            f"pieces/{k}.tif",
            whole[order, top:bottom, left:right],
            BANDS[order],
            transform=at(top, left),
        )
    project.config["scenes"]["joined"] = {"mosaic": {"glob": "pieces/*.tif"}, "allow_drift": True}
    project.run(features={"texture": {"windows": 5}}, compute={"tile": 16})
    np.testing.assert_array_equal(project.map("joined"), project.map("b"))
    maps = project.summary["maps"]
    assert str(maps["joined"]).replace("'joined'", "'b'") == str(maps["b"])
    with rasterio.open(project.output / "maps/joined.tif") as file:
        assert file.transform == TRANSFORM


def test_the_first_valid_pixel_wins_and_gaps_stay_empty(project, values):
    project.raster("one.tif", np.array([[1, 0, 1]], "uint8"), nodata=0)
    project.raster("two.tif", np.array([[2.5, 2.5, 2.5]], "float32"), transform=at(0, 1))
    project.raster("three.tif", np.array([[3]], "uint8"), transform=at(0, -2))
    found = values(mosaic=["one.tif", "two.tif", "three.tif"])
    np.testing.assert_array_equal(found, [[[3, np.nan, 1, 2.5, 1, 2.5]]])


def test_a_mosaic_across_utm_zones(project):
    project.raster("west.tif", image()[:, :, :16])
    warped(project, "east.tif", image(), "EPSG:32634", 10)
    project.config["scenes"]["b"] = {"mosaic": ["west.tif", "east.tif"]}
    with rasterio.open(project.run().output / "maps/b.tif") as file:
        assert file.crs == CRS
        found = file.read(1, window=file.window(500_000, 4_999_680, 500_320, 5_000_000))
    assert (found == TRUTH).mean() > 0.95


def test_a_mosaic_of_mixed_units_is_refused(project):
    project.raster("east.tif", (image() / 1e4).astype("float32"), transform=at(0, 32))
    project.config["scenes"]["b"] = {"mosaic": ["a.tif", "east.tif"]}
    assert "different units" in project.run().summary["failed"]["b"]
    project.config["scenes"]["b"] = {"mosaic": ["a.tif", {"path": "east.tif", "scale": 1e4}]}
    np.testing.assert_array_equal(project.run().map("b"), np.hstack([TRUTH, TRUTH]))


def test_a_band_of_each_date_and_a_whole_date(project):
    names = ("coastal_blue", "blue", "red", "nir")
    for seed, date in enumerate(("d1", "d2", "d2_late")):
        project.raster(f"{date}.tif", image(seed=seed), names)
    features = {"bands": "blue", "exclude": "d2", "indices": "ndvi"}
    project.run(scenes={"a": {"stack": {"glob": "d[12]*.tif"}}}, features=features)
    expected = "d1_blue d2_late_blue d1_ndvi d2_late_ndvi"
    assert project.summary["model"]["features"] == expected.split()
    project.run(scenes={"a": {"stack": {"glob": "d?.tif"}}}, features={"bands": "d2"})
    assert project.summary["model"]["features"] == [f"d2_{name}" for name in names]
    masked = {"glob": "d?.tif", "mask": {"band": "coastal_blue", "invalid": 0}}
    project.run(scenes={"a": {"stack": masked}})
    assert project.summary["model"]["features"] == [f"d2_{name}" for name in names[1:]]
    assert b"entries" not in np.load(project.output / "model.npz")["header"].tobytes()
    project.raster("a.tif", image(), ("coastal_blue", "green", "far_red", "nir"))
    assert "no band 'red'" in project.refusal(scenes={"a": "a.tif"}, features={"bands": "red"})


def test_a_glob_of_dates_takes_its_band_names_once(project):
    for seed, date in enumerate(("june", "july")):
        project.raster(f"dates/{date}.tif", image(seed=seed), None)
    dates = {"glob": "dates/*.tif", "band_names": list(BANDS)}
    features = {"bands": ["Red", "nir"], "exclude": "july_nir", "indices": "ndvi"}
    project.run(scenes={"a": {"stack": dates}}, features=features)
    expected = "july_red june_red june_nir july_ndvi june_ndvi"
    assert project.summary["model"]["features"] == expected.split()
    beside = {"stack": {"glob": "dates/*.tif"}, "band_names": list(BANDS)}
    assert "inside the `stack`" in project.refusal(scenes={"a": beside})


@pytest.mark.filterwarnings("ignore:All-NaN")
def test_a_composite_is_the_median_of_the_clear_dates(project, values):
    rng = np.random.default_rng(0)
    dates = rng.integers(1, 9999, (4, 3, 20, 20)).astype("uint16")
    dates[:, 2] = rng.choice([4, 9], (4, 20, 20))
    files = [project.raster(f"{k}.tif", date) for k, date in enumerate(dates)]
    keys = {
        "band_names": ["red", "nir", "scl"],
        "mask": {"band": "scl", "invalid": 9},
        "scale": 0.5,
    }
    expected = np.nanmedian(np.where(dates[:, 2:] == 9, np.nan, dates[:, :2] / 2), axis=0)
    assert np.isnan(expected).any()
    np.testing.assert_array_equal(values(composite=files, **keys), expected)


def test_a_mask_file_on_another_grid(project, values):
    flags = np.zeros((16, 16), np.uint16)
    flags[0, :4] = 1, 8, 16, 2
    project.raster("qa.tif", flags, transform=at(0, 0, 2), nodata=0)
    for rule, columns in [({"bits": [3, 4]}, [2, 3, 4, 5]), ({"invalid": [1, 2]}, [0, 1, 6, 7])]:
        hidden = np.isnan(values("a.tif", mask={"path": "qa.tif", **rule})[0])
        assert np.argwhere(hidden).tolist() == [
            [row, column] for row in (0, 1) for column in columns
        ]


def test_a_masks_own_nodata_hides_and_its_band_is_not_counted(project, values):
    project.raster("qa.tif", np.where(CORNER, 255, 0).astype("uint8"), nodata=255)
    np.testing.assert_array_equal(
        np.isnan(values("a.tif", mask={"path": "qa.tif", "invalid": 1})[0]), CORNER
    )
    project.target(np.vstack([CORNER[None], image()]), mask={"band": 1, "invalid": 1})
    np.testing.assert_array_equal(project.run().map("b"), np.where(CORNER, 0, TRUTH))


def test_a_mask_band_of_a_stack_is_no_feature(project):
    project.raster("scl.tif", np.where(CORNER, 9, 4).astype("uint8"))
    stack = band_files(project, "bands", image()) | {"scl": "scl.tif"}
    project.run(scenes={"a": {"stack": stack, "scale": 1e-4, "mask": {"band": 5, "invalid": 9}}})
    assert project.summary["model"]["features"] == list(BANDS)
    np.testing.assert_array_equal(project.map(), np.where(CORNER, 0, TRUTH))


def test_a_clip_crops_and_masks(project):
    district = shapely.union(box(4, 2, 10, 27), box(14, 2, 6, 5)).difference(box(6, 6, 2, 2))
    project.vector("district.gpkg", [(district, 1)])
    project.target(image(), clip="district.gpkg")
    expected = TRUTH.copy()
    expected[14:, 7:], expected[6:8, 6:8] = 0, 0
    np.testing.assert_array_equal(project.run(compute={"tile": 5}).map("b"), expected[4:20, 2:29])
    assert sum(project.summary["maps"]["b"]["hectares"].values()) == pytest.approx(
        district.area / 1e4, rel=1e-3
    )
    project.vector("district.gpkg", [(box(100, 100), 1)])
    assert "misses the scene's" in project.run().summary["failed"]["b"]


def test_a_resolution_in_the_wrong_units(values):
    with pytest.raises(InputError, match="in the units of that CRS"):
        values("a.tif", resolution=0.0001)


def test_a_glob_of_folders(project):
    for folder in ("2023/06.01", "2023/07.01", "2023/broken"):
        band_files(project, folder, image(seed=1))
        project.raster(f"{folder}/X_qa.tif", (CORNER * (folder == "2023/07.01")).astype("uint8"))
    (project.folder / "2023/broken/X_nir.tif").unlink()
    project.raster("dem.tif", image(seed=2)[0])
    stack = {name: f"*_{name}.tif" for name in BANDS} | {"dem": "dem.tif"}
    scenes = {
        "all": {"glob": "2023/*/", "stack": stack, "mask": {"path": "*_qa.tif", "invalid": 1}}
    }
    project.run(scenes=scenes, training={"scene": "06.01", "labels": "mask.tif"})
    np.testing.assert_array_equal(project.map("06.01"), TRUTH)
    np.testing.assert_array_equal(project.map("07.01"), np.where(CORNER, 0, TRUTH))
    assert "broken/*_nir.tif" in project.summary["failed"]["broken"]
    project.raster(
        "X_nir.tif", image()[3]
    )  # Beside the config, but not shared: others have theirs.
    stack["nir"] = "X_nir.tif"
    assert "broken/X_nir.tif" in project.run().summary["failed"]["broken"]
    project.raster("2023/06.01/Y_red.tif", image()[2])
    assert "matches X_red.tif, Y_red.tif" in project.refusal()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("b.jp2", {"driver": "JP2OpenJPEG", "reversible": True, "quality": 100}),
        ("b.img", {"driver": "ENVI"}),
        ("b.vrt", {"driver": "VRT"}),
    ],
)
def test_other_formats(project, name, options):
    rasterio.shutil.copy(project.folder / "a.tif", project.folder / name, **options)
    project.config["scenes"]["b"] = name.replace(".img", ".hdr")
    np.testing.assert_array_equal(project.run().map("b"), TRUTH)


def test_a_truncated_envi_file_is_refused(project, values):
    rasterio.shutil.copy("a.tif", "b.img", driver="ENVI")
    (project.folder / "b.img").write_bytes((project.folder / "b.img").read_bytes()[:7000])
    with pytest.raises(InputError, match="has 7,000 bytes, and its header promises 8,192"):
        values("b.img")


def test_netcdf_variables_are_bands(project, values):
    scene = svmap.open_scene("a.tif").compute()
    scene[:, 0, 0] = np.nan
    dataset = scene.to_dataset("band").drop_attrs().isel(y=slice(None, None, -1))
    dataset = dataset.rio.write_crs(CRS).rio.write_coordinate_system()
    packed = {"dtype": "int16", "add_offset": 1000.0, "scale_factor": 0.5, "_FillValue": -32768}
    for name in BANDS:
        dataset[name].encoding |= packed
    dataset.to_netcdf("b.nc", engine="scipy")
    np.testing.assert_array_equal(values("b.nc"), scene)
    np.testing.assert_array_equal(values('NETCDF:"b.nc":red'), scene[2:3])
    project.config["scenes"]["b"] = "b.nc"
    np.testing.assert_array_equal(project.run().map("b").flat[1:], TRUTH.flat[1:])


def test_any_window_of_a_nested_scene_reads_the_same(project):
    noisy = image(np.random.default_rng(0).integers(1, 4, (300, 280)), noise=400)
    tiled = {"tiled": True, "blockxsize": 128, "blockysize": 128, "compress": "deflate"}
    straight = project.raster("straight.tif", noisy, transform=at(-20.5, 3.25), **tiled)
    turned = project.raster("turned.tif", noisy, transform=TRANSFORM @ Affine.rotation(20))
    degrees = warped(project, "degrees.tif", noisy, "EPSG:4326")
    clip = project.vector("clip.gpkg", [(box(100, 100).buffer(1200), 1)])
    stack = {"x": {"composite": [straight, turned, degrees]}, "y": {"mosaic": [degrees, straight]}}
    stack = {
        key: {form: list(map(str, paths))}
        for key, scene in stack.items()
        for form, paths in scene.items()
    }
    view = open_spec(
        SceneSpec.model_validate({"stack": stack, "resolution": 25, "clip": str(clip)})
    ).view([7, 0, 2])
    whole = view.read(view.grid.window)
    assert 0.5 < whole.valid.mean() < 0.9
    for window in tiles(view.grid.window, 23, 37):
        part, inner = view.read(window), slices(window, view.grid.window)
        np.testing.assert_array_equal(part.valid, whole.valid[inner])
        np.testing.assert_array_equal(
            part.values[:, part.valid], whole.values[:, *inner][:, part.valid]
        )


def test_halos_decode_each_block_once(project, monkeypatch):
    project.target(
        image(np.tile(TRUTH, (12, 12))),
        profile={"tiled": True, "blockxsize": 128, "blockysize": 128, "compress": "lzw"},
    )
    opens, real = [], blocks.opened
    monkeypatch.setattr(blocks, "opened", lambda path: opens.append(path) or real(path))
    project.run(2, features={"texture": {}}, compute={"tile": 128}, maps={"scenes": "b"})
    assert len(opens) == 9


def test_a_stack_of_a_glob(project):
    for name, band in zip(BANDS, image(), strict=True):
        project.raster(f"bands/{name}.tif", band)
    project.run(scenes={"a": {"stack": {"glob": "bands/*.tif"}}})
    assert project.summary["model"]["features"] == sorted(BANDS)
    np.testing.assert_array_equal(project.map(), TRUTH)


def test_a_composite_of_folders_that_each_have_a_mask(project, values):
    for date in range(3):
        project.raster(f"dates/{date}/image.tif", np.full((4, 32, 32), 100 * 2**date, "uint16"))
        project.raster(f"dates/{date}/cloud.tif", (date + 1 == TRUTH).astype("uint8"))
    each = {
        "glob": "dates/*/",
        "mosaic": ["image.tif"],
        "mask": {"path": "cloud.tif", "invalid": 1},
    }
    with contextlib.chdir(project.folder):
        np.testing.assert_array_equal(
            values(composite=each)[0], np.array([300, 250, 150])[TRUTH - 1]
        )
