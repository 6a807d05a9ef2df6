"""Classifying xarray arrays, lazily."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import dask.array
import numpy as np
import xarray
from affine import Affine
from dask.array.overlap import overlap
from rasterio.windows import Window

from svmap.catalog.arrays import UNNAMED, georeferenced, lazy, origin
from svmap.catalog.scenes import open_spec
from svmap.errors import InputError
from svmap.raster.bands import Bands
from svmap.raster.gdal import equals
from svmap.raster.grid import Grid
from svmap.raster.source import Patch, Pixels, SceneReader
from svmap.training.compatibility import check_compatible

if TYPE_CHECKING:
    from svmap.model.model import Model


def classify(model: "Model", array: xarray.DataArray, allow_drift: bool) -> xarray.DataArray:
    if not isinstance(array, xarray.DataArray) or set(array.dims) != {"band", "y", "x"}:
        raise InputError(
            "classify takes an xarray.DataArray with the dimensions band, y and x, such as "
            "`open_scene` gives."
        )
    if spec := origin(array):
        # Straight from its files, so that bands which the model does not use mask nothing.
        scene, notes = check_compatible(
            model.feature_set,
            model.ranges,
            "scene",
            open_spec(spec),
            allow_drift or spec.allows_drift,
        )
        labels = georeferenced(
            lazy(partial(_from_file, model, scene), scene.tiles(), model.codes.dtype), scene.grid
        )
    else:
        scene, notes = check_compatible(
            model.feature_set, model.ranges, "array", _Array.of(array), allow_drift
        )
        assert isinstance(scene.view, _Array)
        coords = {
            name: values for name, values in array.coords.items() if "band" not in values.dims
        }
        labels = xarray.DataArray(_from_array(model, scene.view.data), coords, ("y", "x"))
        if "spatial_ref" in coords:
            labels.encoding["grid_mapping"] = "spatial_ref"
    for note in notes:
        warnings.warn(note, stacklevel=3)
    labels.name = "class"
    labels.attrs = {
        "_FillValue": model.codes.dtype.type(model.nodata),
        "flag_values": model.codes.copy(),
        "flag_meanings": " ".join(entry.name.replace(" ", "_") for entry in model.legend.classes),
    }
    return labels


def _from_file(model: "Model", scene: SceneReader, window: Window) -> np.ndarray:
    return model.classify_patch(scene.read(window)).codes


def _from_array(model: "Model", data: dask.array.Array) -> dask.array.Array:
    halo, (_, height, width) = model.feature_set.halo, data.shape
    if min(height, width) < halo:  # dask cannot overlap by more than an array has.
        data = dask.array.pad(data, [(0, 0), (0, halo), (0, halo)], constant_values=np.nan)
    if halo:
        data = overlap(data, {0: 0, 1: halo, 2: halo}, {0: "none", 1: np.nan, 2: np.nan})
    chunks = tuple(tuple(size - 2 * halo for size in axis) for axis in data.chunks[1:])
    meta, name = np.empty((0, 0), model.codes.dtype), f"classify-{data.name}-{id(model)}"
    labels = data.map_blocks(
        partial(_from_block, model), drop_axis=0, chunks=chunks, meta=meta, name=name
    )
    return labels[:height, :width]


def _from_block(model: "Model", values: np.ndarray) -> np.ndarray:
    return model.classify_patch(Patch(_pixels(values), model.feature_set.halo)).codes


def _pixels(values: np.ndarray) -> Pixels:
    return Pixels(values, np.isfinite(values).all(axis=0))


@dataclass(frozen=True, eq=False)
class _Array:
    """Any (band, y, x) array as a scene and its view, so that it passes the same checks."""

    data: dask.array.Array  # floats, with NaN for no data
    bands: Bands
    notes: tuple[str, ...] = ()
    parts: tuple[Any, ...] = ()

    @classmethod
    def of(cls, array: xarray.DataArray) -> Self:
        array, attrs = array.transpose("band", "y", "x"), array.attrs
        stored = (
            array.data
            if array.chunks
            else dask.array.from_array(array.data, (-1, 512, 512), name=False)
        )
        data = stored.astype(np.result_type(stored.dtype, np.float32))
        if (fill := attrs.get("_FillValue", attrs.get("nodata"))) is not None:
            data = dask.array.where(equals(stored, float(fill)), np.nan, data)
        elif stored.dtype.kind in "iu" and len(stored) > 1:
            data = dask.array.where(stored.any(axis=0), data, np.nan)
        if (attrs.get("scale_factor", 1), attrs.get("add_offset", 0)) != (1, 0):
            data = data.astype(np.float64) * attrs.get("scale_factor", 1) + attrs.get(
                "add_offset", 0
            )

        names = [name if isinstance(name, str) else None for name in array["band"].values.tolist()]
        if None in names and np.size(attrs.get("long_name", ())) == len(names):
            names = np.ravel(attrs["long_name"]).tolist()  # Where rioxarray puts descriptions.
        numbered = UNNAMED in array["band"].attrs
        return cls(data, Bands.described([None] * len(names) if numbered else names))

    def view(self, bands: Sequence[int]) -> Self:
        return replace(self, data=self.data[list(bands)].rechunk({0: -1}))

    @property
    def grid(self) -> Grid:
        return Grid(self.data.shape[1], self.data.shape[2], Affine.identity(), None)

    @property
    def block(self) -> tuple[int, int]:
        return int(self.data.chunksize[1]), int(self.data.chunksize[2])

    @property
    def count(self) -> int:
        return len(self.data)

    def read(self, window: Window) -> Pixels:
        return _pixels(self.data[:, *window.toslices()].compute())
