"""Sentinel-2 and Landsat products, by their path."""

import shutil

import numpy as np
import pytest
from affine import Affine

import svmap
from basecase import SPECTRA, TRANSFORM, TRUTH, image, write_raster
from products import S2_BANDS, landsat, sentinel2
from svmap.errors import InputError
from svmap.project.state import state_of

SURFACE = [
    "blue",
    "green",
    "red",
    "rededge1",
    "rededge2",
    "rededge3",
    "nir",
    "nir08",
    "swir1",
    "swir2",
]
# Stripes twelve pixels wide, so that 20 m and 60 m pixels are pure.
STRIPES = np.tile(np.repeat([1, 2, 3], 12), (36, 1))


def by_band(band):
    return np.full((12, 24), 100 * (S2_BANDS.index(band) + 1))


def striped(band):
    return image(STRIPES, S2_BANDS.index(band))[S2_BANDS.index(band) % 4].astype(int)


@pytest.mark.parametrize(("level", "offset"), [("2A", -1000), ("2A", 0), ("1C", -1000), ("1C", 0)])
@pytest.mark.parametrize("given", ["folder", "zip", "metadata", "outer folder"])
def test_sentinel2_reflectance(tmp_path, level, offset, given):
    # The date in the name is from before offsets began, as it is for reprocessed products.
    folder = sentinel2(tmp_path / "in" / f"S2A_MSIL{level}_20190101.SAFE", by_band, level, offset)
    path = {
        "folder": folder,
        "metadata": folder / f"MTD_MSIL{level}.xml",
        "outer folder": folder.parent,
    }.get(given)
    scene = svmap.open_scene(
        path or shutil.make_archive(tmp_path / "it's {x}", "zip", folder.parent)
    )
    assert (scene.shape, scene.band.values.tolist()) == ((10, 12, 24), SURFACE)
    expected = np.array([2, 3, 4, 5, 6, 7, 8, 9, 12, 13]) / 100
    np.testing.assert_allclose(scene.values, np.broadcast_to(expected[:, None, None], scene.shape))


def test_sentinel2_cloud_shadow_fill_and_saturation(tmp_path):
    def values(band):
        reflectance = by_band(band)
        reflectance[0, 8], reflectance[0, 10] = 0, 64535
        return reflectance

    scl = np.tile(np.arange(12, dtype=np.uint8).repeat(2), (12, 1))
    folder = sentinel2(tmp_path / "p.SAFE", values, scl=scl)

    def hidden(**keys):
        return np.flatnonzero(svmap.open_scene(folder, **keys).isnull()[0, -1, ::2]).tolist()

    assert hidden() == [0, 1, 3, 8, 9, 10]
    assert hidden(mask="none") == []
    assert hidden(mask={"invalid": [9, 11]}) == [9, 11]
    assert np.flatnonzero(svmap.open_scene(folder, bands="red", mask="none").isnull()).tolist() == [
        8,
        10,
    ]


def test_the_grid_follows_the_bands_in_use(tmp_path):
    folder = sentinel2(tmp_path / "p.SAFE", by_band)
    assert svmap.open_scene(folder, bands=["swir1", "coastal"]).shape == (2, 6, 12)
    assert svmap.open_scene(folder, bands=["coastal"]).shape == (1, 2, 4)
    for band in ("B02", "B03", "B04"):  # At 20 m, the product's own 20 m files are read.
        next(folder.rglob(f"*{band}_10m.jp2")).unlink()
    coarse = svmap.open_scene(folder, resolution=20)
    assert (coarse.shape, coarse.x.values[0]) == ((10, 6, 12), 500_010)
    np.testing.assert_allclose(coarse.sel(band=["red", "nir"]).mean(["y", "x"]), [0.04, 0.08])


def test_products_from_before_and_after_the_offset_give_one_map(project):
    sentinel2(project.folder / "old.SAFE", striped, offset=0)
    shutil.make_archive(
        project.folder / "new/S2B_new.SAFE", "zip", sentinel2(project.folder / "x", striped)
    )
    project.raster("mask.tif", STRIPES.astype("uint8"))
    features = {"indices": ["ndvi", "evi"], "texture": {"windows": 3, "stats": "mean"}}
    project.run(scenes={"a": "old.SAFE", "new": {"glob": "new/*.zip"}}, features=features)
    np.testing.assert_array_equal(project.map(), STRIPES)
    np.testing.assert_array_equal(project.map("S2B_new"), STRIPES)


def test_a_missing_file_matters_only_if_its_band_is_in_use(project):
    folder = sentinel2(project.folder / "p.SAFE", striped)
    project.raster("mask.tif", STRIPES.astype("uint8"))
    project.config["scenes"] = {"a": "p.SAFE"}
    before = state_of(project.load(), "sample")
    next(folder.rglob("*B01_60m.jp2")).unlink()
    np.testing.assert_array_equal(project.run().map(), STRIPES)
    assert state_of(project.load(), "sample") != before

    next(folder.rglob("*B11_20m.jp2")).unlink()
    assert "T33_B11_20m.jp2" in project.refusal()
    assert project.run(features={"exclude": "swir1"}).map().all()
    next(folder.rglob("*SCL_20m.jp2")).unlink()
    assert "`mask: none`" in project.refusal()


def test_level_1c_says_that_it_masks_no_cloud(project):
    sentinel2(project.folder / "p.SAFE", striped, "1C")
    project.raster("mask.tif", STRIPES.astype("uint8"))
    assert "p.SAFE has no cloud mask" in project.run(scenes={"a": "p.SAFE"}).notes


def constant(**by_number):
    return {number: np.full((2, 8), by_number.get(f"b{number}", 8000)) for number in range(1, 8)}


@pytest.mark.parametrize("form", ["txt", "xml", "json"])
@pytest.mark.parametrize("given", ["folder", "metadata", "tar", "gztar"])
def test_landsat_surface_reflectance(tmp_path, form, given):
    folder = landsat(tmp_path / "p", constant(b4=10_000, b5=20_000), form=form)
    path = {"folder": folder, "metadata": folder / f"LC_MTL.{form}"}.get(given)
    scene = svmap.open_scene(path or shutil.make_archive(tmp_path / "LC08", given, folder))
    assert scene.band.values.tolist() == ["blue", "green", "red", "nir", "swir1", "swir2"]
    np.testing.assert_allclose(scene.sel(band=["red", "nir"])[:, 0, 0], [0.075, 0.35])


def test_landsat_5_bands_and_level_1(tmp_path):
    folder = landsat(tmp_path, constant(b3=10_000, b4=20_000), "TM", level=1)
    # Top of the atmosphere, with the sun at 30 degrees.
    np.testing.assert_allclose(svmap.open_scene(folder, bands=["red", "nir"])[:, 0, 0], [0.2, 0.6])


def test_landsat_fill_cloud_and_shadow(tmp_path):
    stored = constant()
    stored[2][1, 7] = 0
    quality = np.tile(1 << np.arange(8), (2, 1))
    hidden = svmap.open_scene(landsat(tmp_path, stored, quality=quality)).isnull()[0].values
    assert hidden.tolist() == [[True] * 5 + [False] * 3, [True] * 5 + [False, False, True]]


def test_a_landsat_product_makes_a_map(project):
    stored = {
        number: (image(noise=5)[(number - 2) % 4] / 1e4 + 0.2) / 2.75e-5 for number in range(1, 8)
    }
    landsat(project.folder / "LC08", stored)
    project.run(scenes={"a": "LC08"}, features={"bands": [], "indices": ["ndvi"]})
    np.testing.assert_array_equal(project.map(), TRUTH)
    scaling, (_, _, red, nir) = svmap.load_model(project.output / "model.npz").scaling, SPECTRA[0]
    assert scaling.centre + scaling.spread == pytest.approx((nir - red) / (nir + red), abs=0.05)


def test_damaged_products_are_named(tmp_path):
    folder = landsat(tmp_path / "p", constant())
    metadata = (folder / "LC_MTL.txt").read_text()
    for text in (metadata[: len(metadata) // 2], metadata.replace("SENSOR_ID", "X"), "<a"):
        (folder / "LC_MTL.txt").write_text(text)
        with pytest.raises(InputError, match=r"Cannot understand the metadata LC_MTL\.txt"):
            svmap.open_scene(folder)
    (folder / "other_MTL.txt").touch()
    with pytest.raises(InputError, match="several products"):
        svmap.open_scene(folder)
    (tmp_path / "cut.zip").write_bytes(b"PK\3\4")
    with pytest.raises(InputError, match="not a whole archive"):
        svmap.open_scene(tmp_path / "cut.zip")
    with pytest.raises(InputError, match="For band files, use `stack`"):
        svmap.open_scene(tmp_path)


def test_a_sentinel2_product_of_geotiffs(tmp_path):
    tiffs, jp2s = (sentinel2(tmp_path / f"{k}.SAFE", striped, geotiff=k) for k in (True, False))
    assert not list(tiffs.rglob("*.jp2"))
    np.testing.assert_array_equal(svmap.open_scene(tiffs), svmap.open_scene(jp2s))


@pytest.mark.parametrize("zipped", [False, True])
def test_level_1c_hides_cloud_and_cirrus_but_not_snow(tmp_path, zipped):
    folder = sentinel2(tmp_path / "in/p.SAFE", by_band, "1C")
    write_raster(
        folder / "GRANULE/L1C_T33/QI_DATA/MSK_CLASSI_B00.jp2",
        np.eye(3, 4, dtype="uint8")[:, None].repeat(2, axis=1),
        driver="JP2OpenJPEG",
        transform=TRANSFORM @ Affine.scale(6),
        reversible=True,
        quality=100,
    )
    path = shutil.make_archive(tmp_path / "p", "zip", folder.parent) if zipped else folder
    assert (svmap.open_scene(path).isnull().values == (np.arange(24) < 12)).all()
    assert not svmap.open_scene(path, mask="none").isnull().any()


def test_landsat_saturation_counts_in_the_bands_in_use(tmp_path):
    flags = np.tile([0, 1 << 0, 1 << 1, 1 << 3, 1 << 6, 1 << 8, 1 << 9, 1 << 11], (2, 1))
    folder = landsat(tmp_path, constant(), radsat=flags)

    def hidden(**keys):
        return np.flatnonzero(svmap.open_scene(folder, **keys).isnull()[0, 0]).tolist()

    assert hidden() == hidden(mask={"bits": 3}) == [2, 3, 4, 6, 7]
    assert hidden(bands=["coastal", "red"]) == [1, 3, 6, 7]
    assert hidden(mask="none") == []
    (folder / "LC_QA_RADSAT.TIF").unlink()
    assert hidden() == []


@pytest.mark.parametrize(("craft", "first"), [(1, 4), (3, 4), (4, 1), (5, 1)])
def test_the_multispectral_scanner_numbers_its_bands_in_two_ways(tmp_path, craft, first):
    stored = {first + k: np.full((2, 8), 10_000 + 2500 * k) for k in range(4)}
    scene = svmap.open_scene(landsat(tmp_path, stored, "MSS", level=1, craft=craft))
    assert scene.band.values.tolist() == ["green", "red", "rededge2", "nir"]
    np.testing.assert_allclose(scene[:, 0, 0], [0.2, 0.3, 0.4, 0.5])
