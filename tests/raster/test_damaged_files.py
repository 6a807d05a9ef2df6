"""Damage that GDAL would read as zeros or noise."""

import zipfile

import numpy as np
import pytest
import rasterio.shutil
import xarray

import svmap
from basecase import BANDS, image
from svmap.errors import InputError

LOSSLESS = {"driver": "JP2OpenJPEG", "reversible": True, "quality": 100}


@pytest.mark.parametrize(
    "features",
    [
        {"bands": ["red", "nir"]},
        {"bands": [3, 7]},
        {"bands": [], "indices": "ndvi"},
        {"bands": "may", "indices": "ndvi"},
    ],
)
def test_a_date_that_is_cut_off(project, features):
    (project.folder / "cut.tif").write_bytes((project.folder / "a.tif").read_bytes()[:100])
    scenes = {"a": {"stack": {"may": "a.tif", "june": "cut.tif", "july": "a.tif"}}}
    assert "cut.tif" in project.refusal(scenes=scenes, features=features)
    if features["bands"] != [3, 7]:
        found = project.run(features=features | {"exclude": "june"}).map()
        project.run(scenes={"a": {"stack": {"may": "a.tif", "july": "a.tif"}}}, features=features)
        np.testing.assert_array_equal(found, project.map())


def test_a_date_that_has_lost_its_band_names(project):
    project.raster("bare.tif", image(), None)
    scenes = {"a": {"stack": {"may": "a.tif", "june": "bare.tif"}}}
    assert "'june' has no band names" in project.refusal(scenes=scenes, features={"bands": "red"})


@pytest.mark.parametrize("form", ["NETCDF3_CLASSIC", "NETCDF3_64BIT"])
@pytest.mark.parametrize("unlimited", [[], ["time"]])
@pytest.mark.parametrize("names", [BANDS[:1], BANDS])
def test_a_netcdf_file_that_lacks_its_last_bytes(tmp_path, form, unlimited, names):
    values, path = image()[:3, :5, :7].astype("int16"), tmp_path / "c.nc"
    cube = xarray.Dataset(dict.fromkeys(names, (("time", "y", "x"), values)), attrs={"a": "odd"})
    cube.to_netcdf(path, engine="scipy", format=form, unlimited_dims=unlimited)
    assert svmap.open_scene(path).sum() == len(names) * values.sum()
    path.write_bytes(path.read_bytes()[:-4])
    with pytest.raises(InputError, match=r"c\.nc has .* bytes, and its header promises"):
        svmap.open_scene(path)


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_zip_that_fails_its_checksum(project, method):
    with zipfile.ZipFile(path := project.folder / "a.zip", "w", method, compresslevel=0) as archive:
        archive.write(project.folder / "a.tif", "a.tif")
    np.testing.assert_array_equal(svmap.open_scene(path), image())
    whole = path.read_bytes()
    path.write_bytes(whole[:4000] + bytes(50) + whole[4050:])
    for given in (path, f"/vsizip/{path}/a.tif"):
        with pytest.raises(InputError, match=r"a\.zip is damaged: Bad CRC-32"):
            svmap.open_scene(given)


def test_a_jp2_that_ends_in_zeros(project):
    path = project.raster("a.jp2", image(), **LOSSLESS)
    rasterio.shutil.copy(path, vrt := project.folder / "a.vrt", driver="VRT")
    whole = path.read_bytes()
    path.write_bytes(whole + b"\0\0\0\x10free" + bytes(8))  # A box may follow the pixels.
    np.testing.assert_array_equal(svmap.open_scene(path), image())
    path.write_bytes(whole[:-500] + bytes(500))
    with zipfile.ZipFile(zipped := project.folder / "a.zip", "w") as archive:
        archive.write(path, "a.jp2")
    for given in (path, vrt, zipped):
        with pytest.raises(InputError, match=r"a\.jp2.* ends in zeros"):
            svmap.open_scene(given)
