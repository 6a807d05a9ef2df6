"""The one route from a scene's pixels to its map and layers."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from rasterio.windows import Window

from svmap.catalog.spec import SceneSpec
from svmap.features.feature_set import compute
from svmap.model.model import Model
from svmap.notes import Note
from svmap.output.layout import MAP
from svmap.parallel import CHUNK
from svmap.raster.grid import Grid, grown, slices
from svmap.raster.source import Patch, Pixels, SceneReader, Wrapper
from svmap.spatial.majority import majority_filter
from svmap.training.applicability import NO_VALUE, ONE
from svmap.training.compatibility import check_compatible

if TYPE_CHECKING:
    from svmap.raster.arrays import ArrayScene

_CHUNK_VALUES = 1 << 22  # Features exist only for this many values at a time.
_PROBES = 10_000  # pixels of a scene whose novelty is always measured


class Tile(NamedTuple):
    values: dict[str, np.ndarray]  # (band, row, column), for the map and each layer
    pixels: Pixels
    novel: np.ndarray  # how many of the probed pixels are novel, and how many were probed


@dataclass(frozen=True)
class Prediction(Wrapper):
    """A scene's map as a view, for a map that is not written."""

    model: Model
    majority: int | None

    @property
    def count(self) -> int:
        return 1

    def read(self, window: Window) -> Pixels:
        scene = SceneReader("", self.source, self.model.feature_set.halo)
        codes = predict_tile(self.model, scene, window, self.majority).values[MAP]
        return Pixels(codes, codes[0] != self.model.nodata)


def predicted_map(
    model: Model, name: str, spec: "SceneSpec | ArrayScene", majority: int | None
) -> tuple[SceneReader, list[Note]]:
    """Open a map to be scored. Another season is not refused, since the score will show it."""
    scene, notes, _ = check_compatible(model.feature_set, model.ranges, name, spec)
    return SceneReader(name, Prediction(scene.view, model, majority)), notes


def predict_tile(
    model: Model,
    scene: SceneReader,
    window: Window,
    majority: int | None,
    layers: Collection[str] = (),
) -> Tile:
    """Predict a window as it is written: after the majority filter, with layers in hundredths."""
    outer = grown(window, (majority or 1) // 2, scene.grid)
    patch, inner, probes = scene.read(outer), slices(window, outer), _probes(scene.grid, window)
    measured = np.zeros(patch.valid.shape, np.bool_)
    measured[inner][... if "novelty" in layers else probes] = True
    values = predict_patch(model, patch, layers, measured, majority)
    values = {name: own[:, *inner] for name, own in values.items()}
    probed = values["novelty"][:, *probes]
    return Tile(
        {name: values[name] for name in (MAP, *layers)},
        Pixels(patch.values[:, *inner], patch.valid[inner], patch.padded.filled),
        np.array([np.sum((probed > ONE) & (probed != NO_VALUE)), np.sum(probed != NO_VALUE)]),
    )


def predict_patch(
    model: Model,
    patch: Patch,
    layers: Collection[str],
    measured: np.ndarray,
    majority: int | None = None,
    rounded: bool = True,
) -> dict[str, np.ndarray]:
    """Return the map and layers by name, each (band, row, column), with NO_VALUE for no data.

    Novelty is only `measured` where that is true. Probabilities are float32 unless `rounded`.
    """
    shape, size = patch.valid.shape, patch.valid.size
    platt_coef = model.platt_coef if {"probabilities", "confidence"} & set(layers) else None
    codes = np.full(size, model.nodata, model.codes.dtype)
    novelty = np.full(size, NO_VALUE, np.uint8)
    count = 0 if platt_coef is None else len(model.legend)
    shares = np.full((count, size), NO_VALUE, np.uint8 if rounded else np.float32)
    for at, samples in _scaled(model, patch):
        # Slices are several times quicker than indexes.
        where = slice(at[0], at[-1] + 1) if at[-1] - at[0] == len(at) - 1 else at
        if platt_coef is None:
            labels = model.predictor(samples)
        else:
            labels, found = model.predictor.with_probabilities(samples, platt_coef)
            found *= ONE
            if rounded:
                np.rint(found, out=found)
            for row, own in zip(shares, found, strict=True):
                row[where] = own
        codes[where] = model.codes[labels]
        if model.domain and (asked := measured.ravel()[where]).any():
            chosen = samples if asked.all() else np.asfortranarray(samples[asked])
            novelty[at[asked]] = model.domain.novelty(chosen)
    codes = majority_filter(codes.reshape(shape), model.nodata, majority)[None]
    values = {
        MAP: codes,
        "probabilities": shares.reshape(count, *shape),
        "novelty": novelty.reshape(1, *shape),
    }
    if "confidence" in layers:
        written = np.searchsorted(model.codes, codes).clip(max=count - 1)
        values["confidence"] = np.take_along_axis(values["probabilities"], written, 0)
    return values


def _scaled(model: Model, patch: Patch) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the flat positions of some valid pixels at a time, and their (n, features) samples."""
    at = np.flatnonzero(patch.valid)
    step = min(CHUNK, _CHUNK_VALUES // max(len(model.scaling.centre), len(model.legend)))
    for start in range(0, len(at), step):
        part = at[start : start + step]
        samples = model.scaling(compute(model.feature_set, patch, part), len(part))
        if not np.isfinite(samples).all():  # A value beyond float32 is no measurement.
            finite = np.isfinite(samples).all(axis=1)
            part, samples = part[finite], np.asfortranarray(samples[finite])
        if len(part):
            yield part, samples


def _probes(grid: Grid, window: Window) -> tuple[slice, slice]:
    """Pick pixels on a lattice over the whole scene, so that tiles do not move them."""
    pixels = grid.height * grid.width
    # A small scene gets fewer than _PROBES.
    step = max(1, math.isqrt(pixels // _PROBES), min(5, math.isqrt(pixels // 400)))
    down, across = (min(step, size) // 2 for size in grid.shape)
    return np.s_[(down - window.row_off) % step :: step, (across - window.col_off) % step :: step]
