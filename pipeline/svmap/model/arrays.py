"""Predict a map or a layer as a lazy xarray array."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

import dask.array
import numpy as np
import xarray
from pyproj.exceptions import CRSError

from svmap.catalog.arrays import SceneLike, as_scene
from svmap.errors import InputError
from svmap.model.model import Model
from svmap.model.prediction import Mapper
from svmap.model.transfer import admit
from svmap.notes import as_keywords, mistakes_spelt, warn_of
from svmap.output.layout import MAP
from svmap.output.styles import class_tags
from svmap.raster.arrays import ArrayScene, finite_pixels, georeferenced, lazy
from svmap.raster.source import Patch
from svmap.spatial.filters import Filters


@mistakes_spelt(as_keywords)
def predict_array(
    model: Model, given: SceneLike, layer: str, smooth: bool, allow_drift: bool
) -> xarray.DataArray:
    if layer != MAP:
        model.require_layers()
    try:
        name, spec = as_scene(given, allow_drift)
    except (InputError, CRSError):  # An array on any coordinates can be classified.
        name, spec = as_scene(given, allow_drift, placed=False)
    scene, notes, *_ = admit(model, name, spec)
    warn_of(notes)
    mapper = Mapper(model, Filters(smooth), () if layer == MAP else (layer,))
    names = [entry.name for entry in model.legend.classes]
    count = len(names) if layer == "probabilities" else 1
    dtype = model.codes.dtype if layer == MAP else np.dtype(np.float32)

    def predict(patch: Patch) -> np.ndarray:
        return mapper.planes(patch, np.full(patch.valid.shape, layer == "novelty"))

    def finished(planes: dask.array.Array) -> dask.array.Array:
        finish = partial(mapper.finish, rounded=False)
        return _map_overlap(lambda own: finish(own)[layer], planes, mapper.margin, count, dtype)

    form = mapper.n_planes, np.dtype(np.float32)
    if isinstance(scene.view, ArrayScene) and isinstance(given, xarray.DataArray):
        bands, halo = scene.view.data, scene.halo
        data = _map_overlap(
            lambda own: predict(Patch(finite_pixels(own), halo)), bands, halo, *form
        )
        coords = {key: own for key, own in given.coords.items() if "band" not in own.dims}
        found = xarray.DataArray(finished(data), coords, ("band", "y", "x"))
        if "spatial_ref" in coords:
            found.encoding["grid_mapping"] = "spatial_ref"
    else:
        data = lazy(lambda window: predict(scene.read(window)), scene.tiles(), form[1], form[:1])
        found = georeferenced(finished(data), scene.grid)
    found.name = layer
    found.attrs = {"_FillValue": dtype.type(model.nodata if layer == MAP else np.nan)}
    if layer == MAP:
        meanings = " ".join(name.replace(" ", "_") for name in names)
        found.attrs |= {"flag_values": model.codes.copy(), "flag_meanings": meanings}
        found.attrs |= class_tags(model.legend)
    return found[0] if count == 1 else found.rename(band="class").assign_coords({"class": names})


def _map_overlap(
    work: Callable[[np.ndarray], np.ndarray],
    data: dask.array.Array,
    halo: int,
    count: int,
    dtype: Any,
) -> dask.array.Array:
    """Turn each chunk, with a halo that is NaN beyond the edge, into `count` bands without one."""
    _, height, width = data.shape
    if min(height, width) < halo:  # dask cannot overlap by more than an array has.
        data = dask.array.pad(data, [(0, 0), (0, halo), (0, halo)], constant_values=np.nan)
    if halo:
        data = dask.array.overlap.overlap(
            data, {0: 0, 1: halo, 2: halo}, {0: "none", 1: np.nan, 2: np.nan}
        )
    return data.map_blocks(
        work,
        chunks=((count,), *(tuple(size - 2 * halo for size in axis) for axis in data.chunks[1:])),
        meta=np.empty((0, 0, 0), dtype),
        name=f"svmap-{os.urandom(16).hex()}",
    )[:, :height, :width]
