"""A window of the map as it is delivered: classified, smoothed, and with its layers."""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from rasterio.windows import Window

from svmap.maps.paths import MAP
from svmap.model.model import Model
from svmap.raster.grid import Grid, grown, slices
from svmap.raster.source import Pixels, SceneReader
from svmap.spatial.majority import majority_filter, window_counts
from svmap.training.applicability import NO_VALUE, ONE

_PROBES = 10_000  # pixels of a scene whose novelty is always measured


class Tile(NamedTuple):
    values: dict[str, np.ndarray]  # (band, row, column), for the map and each layer
    pixels: Pixels
    novel: np.ndarray  # how many of the probed pixels are novel, and how many were probed


def predict_tile(
    model: Model,
    scene: SceneReader,
    window: Window,
    majority: int | None,
    layers: Collection[str] = (),
) -> Tile:
    outer = grown(window, (majority or 1) // 2, scene.grid)
    patch, inner, probes = scene.read(outer), slices(window, outer), _probes(scene.grid, window)
    measured = np.zeros(patch.valid.shape, np.bool_)
    measured[inner][... if "novelty" in layers else probes] = True
    codes, shares, novelty = model.classify_patch(
        patch,
        probabilities="probabilities" in layers or "confidence" in layers,
        novelty=measured if model.evidence else None,
    )
    codes = majority_filter(codes, model.nodata, majority)[inner]
    values = {MAP: codes[None], "probabilities": shares[:, *inner], "novelty": novelty[:, *inner]}
    if "confidence" in layers:
        written = np.searchsorted(model.codes, codes).clip(max=len(model.codes) - 1)
        values["confidence"] = np.take_along_axis(values["probabilities"], written[None], 0)
    probed = values["novelty"][:, *probes]
    probed = probed[probed != NO_VALUE]
    return Tile(
        {name: values[name] for name in (MAP, *layers)},
        Pixels(patch.values[:, *inner], patch.valid[inner], patch.padded.filled),
        np.array([np.count_nonzero(probed > ONE), len(probed)]),
    )


def delivered_at(
    model: Model, scene: SceneReader, window: Window, majority: int | None, at: np.ndarray
) -> np.ndarray:
    """The map's classes at flat positions of a window, as positions in the legend, or -1."""
    outer = grown(window, (majority or 1) // 2, scene.grid)
    patch, inner = scene.read(outer), slices(window, outer)
    wanted = np.zeros(patch.valid.shape, np.bool_)
    wanted[inner][np.divmod(at, window.width)] = True
    codes = model.classify_patch(patch, window_counts(wanted, majority or 1) > 0).codes
    codes = majority_filter(codes, model.nodata, majority)[inner].ravel()[at]
    return np.where(codes == model.nodata, -1, np.searchsorted(model.codes, codes))


def _probes(grid: Grid, window: Window) -> tuple[slice, slice]:
    """A lattice over the whole scene, so that tiles do not move it. A small scene gets fewer."""
    pixels = grid.height * grid.width
    step = max(1, math.isqrt(pixels // _PROBES), min(5, math.isqrt(pixels // 400)))
    down, across = (min(step, size) // 2 for size in grid.shape)
    return np.s_[(down - window.row_off) % step :: step, (across - window.col_off) % step :: step]
