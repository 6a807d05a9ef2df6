"""Take labels that a program gives as a path, a GeoDataFrame or an array."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray
from rasterio.io import MemoryFile

from svmap.errors import InputError
from svmap.labels.spec import Spec
from svmap.raster.arrays import grid_of
from svmap.raster.gdal import CLASS_TAG
from svmap.settings import parse_settings


def as_labels(name: str, given: Any, scene: str, keys: Mapping[str, Any], kind: type[Spec]) -> Spec:
    """Describe the labels in the argument called `name`, with the other `keys` of their entry."""
    is_path = isinstance(given, str | os.PathLike)
    spec = parse_settings(kind, {"scene": scene, "labels": given if is_path else name, **keys})
    if is_path:
        return spec
    if hasattr(given, "geometry") and hasattr(given, "crs"):
        if spec.where or spec.layer:
            raise InputError(
                f"`where` and `layer` are for files. Choose the rows of `{name}` first."
            )
        return spec.holding(f"`{name}`", given)
    return spec.holding(f"`{name}`", as_raster(name, given))


def as_raster(name: str, given: Any) -> MemoryFile:
    """Write an array of class codes as a GeoTIFF in memory, with its CRS and class names."""
    if isinstance(given, np.ndarray) and given.ndim == 2:
        masked = np.ma.is_masked(given)
        given = xarray.DataArray(given.astype(float) if masked else given, dims=("y", "x"))
    if isinstance(given, xarray.DataArray) and given.sizes.get("band") == 1:
        given = given.isel(band=0)
    is_grid = isinstance(given, xarray.DataArray) and set(given.dims) == {"y", "x"}
    if not is_grid or given.dtype.kind not in "biuf":
        raise InputError(
            f"`{name}` is a {type(given).__name__}. Give a path, a GeoDataFrame of labels, or an "
            "array of class codes with the dimensions y and x."
        )
    values, memory = given.transpose("y", "x").values, MemoryFile()
    values = values.astype(np.result_type(values, np.uint8), copy=False)
    profile = grid_of(given).profile() | {"count": 1, "dtype": values.dtype, "tiled": True}
    nodata = given.attrs.get("_FillValue", given.attrs.get("nodata"))
    with memory.open(driver="GTiff", nodata=nodata, **profile) as dataset:
        dataset.write(values, 1)
        dataset.update_tags(**{k: v for k, v in given.attrs.items() if k.startswith(CLASS_TAG)})
    return memory
