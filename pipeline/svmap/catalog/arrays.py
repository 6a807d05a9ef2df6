"""Scenes as lazy xarray arrays, with coordinates and a CRS in rioxarray's convention."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import dask.array
import numpy as np
import pyproj
import xarray
from pydantic import ValidationError
from rasterio.windows import Window

from svmap.catalog.globs import Globs
from svmap.catalog.scenes import open_spec
from svmap.catalog.spec import SceneSpec
from svmap.errors import InputError
from svmap.raster.grid import Grid, apply
from svmap.raster.source import SceneReader, View
from svmap.settings import explain_mistakes

UNNAMED = "svmap_unnamed"
_ORIGIN = "svmap_origin"


def open_scene(
    scene: str | os.PathLike[str] | Mapping[str, Any] | None = None,
    *,
    bands: Sequence[str | int] | None = None,
    **keys: Any,
) -> xarray.DataArray:
    """A lazy (band, y, x) float64 array of a scene, with NaN where any of its bands has no data.

    `scene` and `keys` are a path and the keys that a scene has in a config, such as `stack` or
    `scale`. `bands` chooses bands as `features.bands` does.
    """
    given = dict(scene) if isinstance(scene, Mapping) else {"path": scene}
    try:
        described = SceneSpec.model_validate(
            _with_text_paths(given | keys), context={"folder": str(Path.cwd())}
        )
    except ValidationError as error:
        raise InputError(" ".join(explain_mistakes(error, SceneSpec))) from None
    if described.glob:
        raise InputError("A `glob` stands for many scenes. Open each, or put it in a `mosaic`.")
    ((_, spec),) = Globs(Path.cwd()).scenes("scene", described)
    opened = open_spec(spec)
    wanted = (
        None if bands is None else [str(band) for band in np.atleast_1d(np.array(bands, object))]
    )
    chosen = opened.bands.choose(wanted, ())
    named = SceneReader("scene", opened.view(chosen))

    data = lazy(partial(_with_nan, named.view), named.tiles(), np.float64, (len(chosen),))
    names = [opened.bands.names[band] for band in chosen]
    array = georeferenced(data, named.grid).assign_coords(band=names)
    array.attrs["_FillValue"] = np.nan
    if not opened.bands.named:
        array["band"].attrs[UNNAMED] = "these names are only the bands' numbers in the file"
    if bands is None:
        array.encoding[_ORIGIN] = spec, data.name, array.coords.copy()
    return array


def origin(array: xarray.DataArray) -> SceneSpec | None:
    """The scene behind an array that is still as `open_scene` made it, with its usual bands."""
    spec, name, coords = array.encoding.get(_ORIGIN, (None, None, None))
    untouched = spec and getattr(array.data, "name", None) == name and array.coords.equals(coords)
    return spec if untouched else None


def _with_text_paths(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _with_text_paths(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_with_text_paths(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _with_nan(view: View, window: Window) -> np.ndarray:
    pixels = view.read(window)
    return np.where(pixels.valid, pixels.values, np.float64(np.nan))


def lazy(
    read: Callable[[Window], np.ndarray],
    tiles: Sequence[Window],
    dtype: Any,
    lead: tuple[int, ...] = (),
) -> dask.array.Array:
    """An array with a chunk for each tile, of the shape `lead` + (rows, columns)."""
    heights = tuple(tile.height for tile in tiles if tile.col_off == 0)
    widths = tuple(tile.width for tile in tiles if tile.row_off == 0)
    name = f"svmap-{os.urandom(16).hex()}"
    graph = {
        (name, *(0 for _ in lead), *divmod(number, len(widths))): (partial(read, tile),)
        for number, tile in enumerate(tiles)
    }
    return dask.array.Array(graph, name, (*((size,) for size in lead), heights, widths), dtype)


def georeferenced(data: dask.array.Array, grid: Grid) -> xarray.DataArray:
    """Coordinates are pixel centres. On a rotated grid they are the 2-D `xc` and `yc`."""
    a, b, c, d, e, f = grid.transform[:6]
    reference = {"GeoTransform": " ".join(map(repr, grid.transform.to_gdal()))}
    if grid.crs and not grid.gcps:
        reference |= {**pyproj.CRS(grid.crs).to_cf(), "spatial_ref": grid.crs}
    columns, rows = np.arange(grid.width) + 0.5, np.arange(grid.height) + 0.5
    coords: dict[str, Any] = {"y": f + e * rows, "x": c + a * columns}
    if b or d:
        across = dask.array.from_array(columns[None], (1, data.chunks[-1]))
        down = dask.array.from_array(rows[:, None], (data.chunks[-2], 1))
        coords = {
            name: (("y", "x"), at)
            for name, at in zip(("xc", "yc"), apply(grid.transform, across, down), strict=True)
        }
    coords["spatial_ref"] = xarray.Variable((), 0, reference)
    array = xarray.DataArray(data, coords, ("band", "y", "x")[-data.ndim :])
    array.name, array.encoding["grid_mapping"] = None, "spatial_ref"
    return array
