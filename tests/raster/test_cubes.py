"""netCDF and Zarr cubes, GDAL's paths to parts of files, and the `crs` key."""

import json
import zipfile

import numpy as np
import pyproj
import pytest
import rasterio
import xarray

import svmap
from basecase import BANDS, CRS, TRANSFORM, TRUTH, image
from svmap.errors import InputError

X, Y = 500_005 + 10 * np.arange(32.0), 4_999_995 - 10 * np.arange(32.0)


def save(cube, path):
    """Write a netCDF file, or an uncompressed Zarr store as xarray lays it out."""
    if path.suffix == ".nc":
        cube.to_netcdf(path, engine="scipy")
        return path
    path.mkdir()
    (path / ".zgroup").write_text('{"zarr_format": 2}')
    for name, array in cube.variables.items():
        (folder := path / name).mkdir()
        layout = dict(zarr_format=2, shape=array.shape, chunks=array.shape, dtype=array.dtype.str)
        layout |= dict(compressor=None, filters=None, fill_value=None, order="C")
        (folder / ".zarray").write_text(json.dumps(layout))
        (folder / ".zattrs").write_text(
            json.dumps({"_ARRAY_DIMENSIONS": array.dims, **array.attrs})
        )
        (folder / (".".join("0" * array.ndim) or "0")).write_bytes(array.values.tobytes())
    return path


def projected(mapping=True):
    attrs = {"grid_mapping": "spatial_ref"} if mapping else {}
    bands = zip(BANDS, image().astype("float32"), strict=True)
    cube = xarray.Dataset(
        {name: (("y", "x"), band, attrs) for name, band in bands}, {"x": X, "y": Y}
    )
    return cube.assign(spatial_ref=((), 0, pyproj.CRS(CRS).to_cf())) if mapping else cube


@pytest.mark.parametrize("name", ["c.nc", "c.zarr"])
@pytest.mark.parametrize("order", ["yx", "xy"])
def test_a_projected_cube(project, name, order):
    save(projected().transpose(*order), project.folder / name)
    np.testing.assert_array_equal(project.run(scenes={"a": name}).map(), TRUTH)
    with rasterio.open(project.output / "maps/a.tif") as file:
        assert (file.crs, file.transform) == (CRS, TRANSFORM)


@pytest.mark.parametrize("name", ["c.nc", "c.zarr"])
@pytest.mark.parametrize("order", [("lat", "lon"), ("lon", "lat")])
@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("names", [["red"], ["nir", "red"]])
def test_degrees_with_no_grid_mapping(tmp_path, name, order, step, names):
    values = np.arange(1, 25, dtype="float32").reshape(2, 3, 4)
    place = {"lat": [45.7, 45.6, 45.5], "lon": [10, 10.2, 10.4, 10.6]}
    cube = xarray.Dataset(dict.fromkeys(names, (("time", "lat", "lon"), values)), place)
    cube = cube.isel(lat=slice(None, None, step)).transpose("time", *order)
    scene = svmap.open_scene(save(cube, tmp_path / name))
    np.testing.assert_array_equal(scene[-2:], values)
    np.testing.assert_allclose([*scene.y, *scene.x], place["lat"] + place["lon"])
    assert pyproj.CRS(scene.spatial_ref.crs_wkt) == pyproj.CRS(4326)


@pytest.mark.parametrize("name", ["c.nc", "c.zarr"])
def test_bands_that_come_last_are_refused(tmp_path, name):
    cube = projected().to_dataarray("time")[:4].drop_vars("time").to_dataset(name="image")
    with pytest.raises(InputError, match="dimension y before its bands"):
        svmap.open_scene(save(cube.transpose("y", "x", "time"), tmp_path / name))


def test_a_zarr_arrays_band_labels(tmp_path):
    cube = xarray.Dataset({"sr": (("band", "y", "x"), image())}, {"band": [*BANDS], "x": X, "y": Y})
    scene = svmap.open_scene(save(cube, tmp_path / "c.zarr"))
    assert scene.band.values.tolist() == [*BANDS] and "crs_wkt" not in scene.spatial_ref.attrs


def test_the_crs_key(project):
    save(projected(mapping=False), project.folder / "c.nc")
    project.raster("wrong.tif", image(), crs="EPSG:32733")
    project.raster("qa.tif", (TRUTH == 0).astype("uint8"), crs=None)
    scenes = {
        "a": {"path": "c.nc", "crs": CRS, "mask": {"path": "qa.tif", "invalid": 1}},
        "b": {"mosaic": ["wrong.tif"], "crs": 32633},
    }
    project.run(scenes=scenes)
    for name in scenes:
        with rasterio.open(project.output / f"maps/{name}.tif") as file:
            assert (file.crs, file.transform) == (CRS, TRANSFORM)
    assert "coordinate system" in project.refusal(scenes={"a": {"path": "c.nc", "crs": "utm"}})


def test_parts_of_files_in_a_folder_with_an_awkward_name(project):
    (folder := project.folder / "Done!").mkdir()
    save(projected(), folder / "c.zarr")
    project.raster("Done!/ref.tif", image()[:, :, ::-1])
    with zipfile.ZipFile(folder / "a.zip", "w") as archive:
        archive.write(project.raster("Done!/new!ref.tif", image()), "in/b.tif")
        archive.write(folder / "ref.tif", "c.tif")
    scenes = {
        "a": {"stack": {name: f'ZARR:"Done!/c.zarr":/{name}' for name in BANDS}},
        "plain": "Done!/new!ref.tif",
        "absolute": f"/vsizip/{folder}/a.zip/in/b.tif",
        "relative": "/vsizip/Done!/a.zip/in/b.tif",
        "braces": "/vsizip/{Done!/a.zip}/in/b.tif",
    }
    project.run(scenes=scenes)
    for name in scenes:
        np.testing.assert_array_equal(project.map(name), TRUTH)
    assert "b.zip does not exist" in project.refusal(scenes={"a": "/vsizip/b.zip/b.tif"})
