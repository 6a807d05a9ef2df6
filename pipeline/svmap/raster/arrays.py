"""Pass between sources of pixels and xarray, with a CRS in rioxarray's convention."""

import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import dask.array
import numpy as np
import pyproj
import xarray
from affine import Affine
from rasterio.windows import Window

from svmap.errors import InputError
from svmap.raster.bands import Bands
from svmap.raster.file import Raster
from svmap.raster.gdal import equals
from svmap.raster.grid import Grid
from svmap.raster.mosaic import Joined
from svmap.raster.source import Pixels, View, Wrapper
from svmap.raster.stack import Stacked

UNNAMED = "svmap_unnamed"  # marks a `band` coordinate that holds only numbers
CATEGORICAL = "svmap_categorical"  # on that coordinate, the names of the bands of class codes


def lazy(
    read: Callable[[Window], np.ndarray],
    tiles: Sequence[Window],
    dtype: Any,
    lead: tuple[int, ...] = (),
) -> dask.array.Array:
    """Make an array of the shape `lead` + (rows, columns), with a chunk for each tile."""
    heights = tuple(tile.height for tile in tiles if tile.col_off == 0)
    widths = tuple(tile.width for tile in tiles if tile.row_off == 0)
    name = f"svmap-{os.urandom(16).hex()}"
    graph = {
        (name, *(0 for _ in lead), *divmod(number, len(widths))): (partial(read, tile),)
        for number, tile in enumerate(tiles)
    }
    return dask.array.Array(graph, name, (*((size,) for size in lead), heights, widths), dtype)


def georeferenced(data: dask.array.Array, grid: Grid) -> xarray.DataArray:
    """Attach the pixel centres as coordinates. On a rotated grid they are the 2-D `xc` and `yc`."""
    a, b, c, d, e, f = grid.transform[:6]
    reference = {"GeoTransform": " ".join(map(repr, grid.transform.to_gdal()))}
    if grid.crs and not grid.gcps:
        reference |= {**pyproj.CRS(grid.crs).to_cf(), "spatial_ref": grid.crs}
    columns, rows = np.arange(grid.width) + 0.5, np.arange(grid.height) + 0.5
    coords: dict[str, Any] = {"y": f + e * rows, "x": c + a * columns}
    if b or d:
        across = dask.array.from_array(columns[None], (1, data.chunks[-1]))
        down = dask.array.from_array(rows[:, None], (data.chunks[-2], 1))
        x, y = grid.transform @ (across, down)
        coords = {"xc": (("y", "x"), x), "yc": (("y", "x"), y)}
    coords["spatial_ref"] = xarray.Variable((), 0, reference)
    array = xarray.DataArray(data, coords, ("band", "y", "x")[-data.ndim :])
    array.name, array.encoding["grid_mapping"] = None, "spatial_ref"
    return array


def grid_of(array: xarray.DataArray) -> Grid:
    """Find an array's place from its coordinates. With none, it is in pixel space."""
    name = array.encoding.get("grid_mapping", array.attrs.get("grid_mapping", "spatial_ref"))
    told = array.attrs | (array.coords[name].attrs if name in array.coords else {})
    crs = told.get("crs_wkt") or told.get("spatial_ref") or told.get("crs")
    stated = Affine(*told["transform"][:6]) if "transform" in told else Affine.identity()
    if "GeoTransform" in told:
        stated = Affine.from_gdal(*map(float, told["GeoTransform"].split()))
    if {"x", "y"} <= set(array.coords):
        # A stated transform may predate a crop. It only settles what the coordinates leave open.
        cornered = "transform" in told
        a, c = _axis(array["x"].values, stated.a, stated.c, cornered)
        e, f = _axis(array["y"].values, stated.e, stated.f, cornered)
        stated = Affine(a, 0, c, 0, e, f)
    elif {"xc", "yc"} <= set(array.coords) and min(array["xc"].shape) > 1:
        x, y = (array[axis].transpose("y", "x")[:2, :2].values for axis in ("xc", "yc"))
        steps = [(own[0, 1] - own[0, 0], own[1, 0] - own[0, 0], own[0, 0]) for own in (x, y)]
        stated = Affine(*steps[0], *steps[1]) @ Affine.translation(-0.5, -0.5)
    return Grid(array.sizes["y"], array.sizes["x"], stated, crs and pyproj.CRS(crs).to_wkt())


def _axis(values: np.ndarray, step: float, edge: float, cornered: bool) -> tuple[float, float]:
    """Return the pixel size and the first edge. stackstac's coordinates are `cornered`."""
    if not np.allclose(np.diff(values), step, rtol=1e-6, atol=0):
        step = float(values[-1] - values[0]) / (len(values) - 1)
    if np.abs(values - values[0] - step * np.arange(len(values))).max() >= 0.1 * abs(step):
        raise InputError(
            "The array's x and y are not evenly spaced. Resample it to a regular grid."
        )
    pixels = (values[0] - edge) / step
    for shift in (0.5, 0.0) if cornered else (0.5,):
        if abs(pixels - shift - round(pixels - shift)) < 1e-6:
            return step, edge + step * round(pixels - shift)
    return step, float(values[0]) - step / 2


def finite_pixels(values: np.ndarray) -> Pixels:
    return Pixels(values, np.isfinite(values).all(axis=0))


@dataclass(frozen=True, eq=False)
class ArrayScene:
    """Any (band, y, x) array, as both a scene and its view."""

    data: dask.array.Array  # floats, with NaN for no data
    bands: Bands
    grid: Grid
    allows_drift: bool = False
    notes: tuple[str, ...] = ()
    parts: tuple[Any, ...] = ()

    @classmethod
    def of(cls, array: xarray.DataArray, grid: Grid, allows_drift: bool = False) -> Self:
        array, attrs = array.transpose("band", "y", "x"), array.attrs
        stored = array.data
        if not array.chunks:
            stored = dask.array.from_array(stored, (-1, 512, 512), name=False)
        data = stored.astype(np.result_type(stored.dtype, np.float32))
        if (fill := attrs.get("_FillValue", attrs.get("nodata"))) is not None:
            data = dask.array.where(equals(stored, float(fill)), np.nan, data)
        elif stored.dtype.kind in "iu" and len(stored) > 1:
            data = dask.array.where(stored.any(axis=0), data, np.nan)
        scale, offset = attrs.get("scale_factor", 1), attrs.get("add_offset", 0)
        if (scale, offset) != (1, 0):
            data = data.astype(np.float64) * scale + offset

        names = [name if isinstance(name, str) else None for name in array["band"].values.tolist()]
        if None in names and np.size(attrs.get("long_name", ())) == len(names):
            names = np.ravel(attrs["long_name"]).tolist()  # Where rioxarray puts descriptions.
        names = [None] * len(names) if UNNAMED in array["band"].attrs else names
        bands, coded = Bands.described(names), np.ravel(array["band"].attrs.get(CATEGORICAL, ()))
        labels = zip(bands.names, array["band"].values.tolist(), strict=True)
        categorical = tuple(name for name, label in labels if label in coded.tolist())
        return cls(data, replace(bands, categorical=categorical), grid, allows_drift)

    def view(self, bands: Sequence[int], coded: Collection[int] = ()) -> Self:
        return replace(self, data=self.data[list(bands)].rechunk({0: -1}))

    @property
    def block(self) -> tuple[int, int]:
        return int(self.data.chunksize[1]), int(self.data.chunksize[2])

    @property
    def count(self) -> int:
        return len(self.data)

    def read(self, window: Window) -> Pixels:
        return finite_pixels(self.data[:, *window.toslices()].compute())


def read_with_nan(view: View, window: Window) -> np.ndarray:
    """Return (band, row, column) float64. A band keeps its value where only others have a gap."""
    values, valid, _ = view.read(window)
    values = np.where(valid, values, np.float64(np.nan))
    if valid.all() or view.count == 1:
        return values
    if isinstance(view, Stacked):
        own, kept = np.empty(values.shape), np.ones_like(valid)
        for part, rows in zip(view.parts, view.rows, strict=True):
            own[rows] = read_with_nan(part, window)
    elif isinstance(view, Raster):
        own, kept, _ = view.read(window, by_band=True)
    else:
        own, kept, _ = _with_gaps(view).read(window)
    # A pixel in which no band is to blame, as with fill, has no data in any.
    return np.where(~valid & kept & ~np.isfinite(own).all(axis=0), own, values)


def _with_gaps(view: Any) -> View:
    if isinstance(view, Joined):
        return replace(view, parts=tuple(map(_Gappy, view.parts)))
    return replace(view, source=_Gappy(view.source))


class _Gappy(Wrapper):
    """A view that is valid where any band is."""

    def read(self, window: Window) -> Pixels:
        values = read_with_nan(self.source, window)
        return Pixels(values, np.isfinite(values).any(axis=0))
