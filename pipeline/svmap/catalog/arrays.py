"""Open scenes as lazy xarray arrays, and take arrays as scenes."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray

from svmap.catalog.globs import Globs, scene_name
from svmap.catalog.scenes import open_spec
from svmap.catalog.spec import SceneSpec
from svmap.errors import InputError
from svmap.notes import as_keywords, mistakes_spelt
from svmap.raster.arrays import (
    CATEGORICAL,
    UNNAMED,
    ArrayScene,
    georeferenced,
    grid_of,
    lazy,
    read_with_nan,
)
from svmap.raster.source import SceneReader
from svmap.settings import file_behind, parse_settings

_ORIGIN = "svmap_origin"

SceneLike = str | os.PathLike[str] | Mapping[str, Any] | xarray.DataArray


@mistakes_spelt(as_keywords)
def open_scene(
    scene: str | os.PathLike[str] | Mapping[str, Any] | None = None,
    *,
    bands: Sequence[str | int] | None = None,
    **keys: Any,
) -> xarray.DataArray:
    """Open a scene as a lazy (band, y, x) float64 array, with NaN where a band has no data.

    `scene` is a path, and `keys` are those that a scene has in a config, such as `stack` or
    `scale`. `bands` chooses bands by name, number or range.
    """
    spec = _spec((dict(scene) if isinstance(scene, Mapping) else {"path": scene}) | keys)
    opened = open_spec(spec)
    wanted = None if bands is None else list(map(str, np.atleast_1d(np.array(bands, object))))
    chosen = opened.bands.choose(wanted, (), "bands")
    names = [opened.bands.names[band] for band in chosen]
    coded = [row for row, name in enumerate(names) if name in opened.bands.categorical]
    reader = SceneReader("scene", opened.view(chosen, coded))

    data = lazy(partial(read_with_nan, reader.view), reader.tiles(), np.float64, (len(chosen),))
    array = georeferenced(data, reader.grid).assign_coords(band=names)
    array.attrs["_FillValue"] = np.nan
    if not opened.bands.named:
        array["band"].attrs[UNNAMED] = "these names are only the bands' numbers in the file"
    if coded:
        array["band"].attrs[CATEGORICAL] = [names[row] for row in coded]
    if bands is None:
        array.encoding[_ORIGIN] = spec, data.name, array.coords.copy()
    return array


def as_scene(
    given: SceneLike, allow_drift: bool = False, placed: bool = True
) -> tuple[str, SceneSpec | ArrayScene]:
    """Return a name and a scene for an argument. Unless it must be `placed`, an array has no place.

    An array that is still as `open_scene` made it is read straight from its files.
    """
    if isinstance(given, str | os.PathLike | Mapping):
        spec = _spec(dict(given) if isinstance(given, Mapping) else {"path": given})
    elif isinstance(given, xarray.DataArray) and set(given.dims) == {"band", "y", "x"}:
        spec, name, coords = given.encoding.get(_ORIGIN, (None, None, None))
        if not (spec and getattr(given.data, "name", None) == name and given.coords.equals(coords)):
            grid = grid_of(given if placed else xarray.DataArray(given.data, dims=given.dims))
            return "array", ArrayScene.of(given, grid, allow_drift)
    else:
        raise InputError(
            "`scene` takes an xarray.DataArray with the dimensions band, y and x, such as "
            "`open_scene` gives, or a path."
        )
    name = scene_name(Path(file_behind(spec.path))) if spec.path else "scene"
    return name, spec.model_copy(update={"allow_drift": allow_drift or spec.allow_drift})


def _spec(keys: Mapping[str, Any]) -> SceneSpec:
    described = parse_settings(SceneSpec, keys)
    if described.glob:
        raise InputError("A `glob` stands for many scenes. Open each, or put it in a `mosaic`.")
    return Globs(Path.cwd()).scenes("scene", described)[0][1]
