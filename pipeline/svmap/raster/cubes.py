"""Find the variables of a netCDF, HDF or Zarr cube, and place them where GDAL does not."""

import math
import re
from dataclasses import replace
from typing import Any

import numpy as np
import pyproj
from affine import Affine

from svmap.errors import InputError
from svmap.raster.gdal import opened
from svmap.raster.grid import Grid

DRIVERS = ("netCDF", "Zarr")
_LONGITUDES = ("lon", "longitude", "long", "Lon", "Longitude", "LON", "LONGITUDE")
_EASTINGS = ("x", "X", "easting")
_NORTHINGS = ("y", "northing", "lat", "latitude")
_MEANS_EAST = ("X", "degrees_east", "longitude", "projection_x_coordinate")  # in CF's attributes
_NO_IMAGE = ("number of dimensions", "numeric data types")  # in GDAL's reasons


def variables(dataset: Any) -> dict[str, str]:
    """Find the largest grids of a cube, by name. The rest are not images."""
    paths = [path for key, path in dataset.tags(ns="SUBDATASETS").items() if key.endswith("_NAME")]
    shapes = {}
    for path in sorted(paths) if dataset.driver == "Zarr" else paths:  # A folder has no order.
        try:
            with opened(path) as part:
                if min(part.shape) > 1 or dataset.driver != "Zarr":  # It lists coordinates too.
                    shapes[path] = part.shape
        except InputError as error:
            if not any(words in str(error) for words in _NO_IMAGE):
                raise
    largest = max(shapes.values(), key=math.prod, default=None)
    return {re.split("[:/]", path)[-1]: path for path, shape in shapes.items() if shape == largest}


def band_labels(dataset: Any) -> list[str | None]:
    """Read the text of a Zarr array's `band` coordinate, which GDAL leaves in its tags."""
    labels = (dataset.tags(index).get("DIM_band_VALUE", "") for index in dataset.indexes)
    return [label if re.search(r"[^\W\d]", label) else None for label in labels]


def placed(dataset: Any, path: str) -> Grid:
    """Return a variable's grid, allowing for (x, y) order and for degrees with no grid mapping."""
    grid, tags = Grid.of(dataset), dataset.tags()
    extra = re.findall(r"DIM_(\w+?)(?:_INDEX)?\b", " ".join(dataset.tags(1)))
    if ground := [name for name in extra if name.lower() in _LONGITUDES + _EASTINGS + _NORTHINGS]:
        raise InputError(
            f"{path} has its dimension {ground[0]} before its bands or dates. Put those first, "
            "with xarray's transpose, and save it again."
        )
    if not grid.has_lattice:
        return grid
    said = [key.partition("#")[0] for key, value in tags.items() if value in _MEANS_EAST]
    for name in (*said, *_EASTINGS, *_LONGITUDES):
        if coordinate := _coordinate(path, dataset.driver, name):
            break
    else:
        return grid
    x, units = coordinate
    a, _, c, _, e, f = grid.transform[:6]
    if not _spans(x, c, a, grid.width) and _spans(x, f, e, grid.height):
        grid = replace(grid, transform=Affine(0, e, f, a, 0, c))
    if not grid.crs and (name in _LONGITUDES or re.fullmatch("degrees?_?(east|E)", units)):
        east, north = grid.to_world(*np.meshgrid([0.5, grid.width - 0.5], [0.5, grid.height - 0.5]))
        if np.abs(east).max() <= 360.001 and np.abs(north).max() <= 90.001:
            grid = replace(grid, crs=pyproj.CRS(4326).to_wkt())
    return grid


def _coordinate(path: str, driver: str, name: str) -> tuple[np.ndarray, str] | None:
    """Read the values and units of the coordinate that has this name beside a variable."""
    part = re.fullmatch(r'(\w+:".*":(?:.*/)?)[^/:]+(?::\d+)*', path)
    group = part[1] if part else f'{driver.upper()}:"{path}":/'
    try:
        with opened(group + name) as axis:
            units = axis.units[0] or axis.tags(1).get("units", "")
            return (axis.read(1)[0], units) if axis.height == 1 else None
    except InputError:
        return None


def _spans(centres: np.ndarray, edge: float, step: float, count: int) -> bool:
    ends = sorted(edge + step * np.array([0.5, count - 0.5]))
    found = centres.min(), centres.max()
    return len(centres) == count and np.allclose(found, ends, rtol=0, atol=abs(step) / 4)


def upright(grid: Grid) -> Grid:
    """Return the north-up grid of the same pixels. A rotated grid stays as it is."""
    a, b, _, d, e, _ = grid.transform[:6]
    if not grid.has_lattice or ((a or e) and (b or d)) or (a > 0 > e):
        return grid
    x, y = grid.to_world(np.array([0, grid.width]), np.array([0, grid.height]))
    transform = Affine(abs(a + b), 0, x.min(), 0, -abs(d + e), y.max())
    return Grid(*(grid.shape if a else grid.shape[::-1]), transform, grid.crs)
