"""The one route from a scene's pixels to its map and layers.

It has two steps. Each pixel is first predicted alone, into float32 planes that are NaN where there
is no data. The planes of a window and its margin are then filtered into the finished values.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from rasterio.windows import Window

from svmap.catalog.spec import SceneSpec
from svmap.classifiers.expansion import put_winner_first
from svmap.features.feature_set import compute
from svmap.model.model import Model
from svmap.notes import Note
from svmap.output.layout import MAP, UNSMOOTHED
from svmap.parallel import CHUNK
from svmap.raster.grid import Grid, grown, slices
from svmap.raster.source import Patch, Pixels, SceneReader, Wrapper
from svmap.spatial.filters import Filters
from svmap.spatial.majority import majority_filter
from svmap.spatial.smoothing import MARGIN, Smoothing
from svmap.spatial.vote import AXES, NO_CLASS
from svmap.training.applicability import NO_VALUE, ONE
from svmap.training.compatibility import check_compatible

if TYPE_CHECKING:
    from svmap.raster.arrays import ArrayScene

_CHUNK_VALUES = 1 << 22  # Features exist only for this many values at a time.
_PROBES = 10_000  # pixels of a scene whose novelty is always measured


class Tile(NamedTuple):
    planes: np.ndarray
    pixels: Pixels
    novel: np.ndarray  # how many of the probed pixels are novel, and how many were probed


@dataclass(frozen=True)
class Mapper:
    """Predicts a map and some layers. Its planes are class, novelty, guide and probabilities."""

    model: Model
    filters: Filters
    layers: tuple[str, ...] = ()

    @property
    def smoothing(self) -> Smoothing | None:
        return None if self.filters.smooth is False else self.model.smoothing

    @property
    def margin(self) -> int:
        return (MARGIN if self.smoothing else 0) + (self.filters.majority or 1) // 2

    @property
    def n_planes(self) -> int:
        weighs = {"probabilities", "confidence"} & set(self.layers)
        return self._guide.stop + (len(self.model.legend) if weighs else 0)

    def window(self, scene: SceneReader, window: Window) -> dict[str, np.ndarray]:
        """Take both steps for one window."""
        return self.finish(self.read(scene, window, self.margin).planes)

    def read(self, scene: SceneReader, window: Window, margin: int = 0) -> Tile:
        """Predict the planes of a window and a margin, and probe the window for novelty."""
        outer = grown(window, margin, scene.grid)
        patch, inner = scene.read(outer), slices(window, outer)
        measured, probes = np.zeros(patch.valid.shape, np.bool_), _probes(scene.grid, window)
        measured[inner][... if "novelty" in self.layers else probes] = True
        planes = self.planes(patch, measured)
        probed = planes[1][inner][probes]
        if margin:
            sides = zip(inner, patch.valid.shape, strict=True)
            lacking = [(margin - own.start, margin - size + own.stop) for own, size in sides]
            planes = np.pad(planes, [(0, 0), *lacking], constant_values=np.nan)
        pixels = Pixels(patch.values[:, *inner], patch.valid[inner], patch.padded.filled)
        return Tile(planes, pixels, np.array([np.sum(probed > ONE), np.sum(probed >= 0)]))

    def planes(self, patch: Patch, measured: np.ndarray) -> np.ndarray:
        """Predict each pixel alone. Novelty is only `measured` where that is true."""
        model, guide = self.model, self._guide
        planes = np.full((self.n_planes, patch.valid.size), np.nan, np.float32)
        for at, samples in scaled_chunks(model, patch):
            # Slices are several times quicker than indexes.
            where = slice(at[0], at[-1] + 1) if at[-1] - at[0] == len(at) - 1 else at
            found = [*self.smoothing.guide(samples)] if self.smoothing else []
            if len(planes) > guide.stop and model.platt_coef is not None:
                labels, shares = model.predictor.with_probabilities(samples, model.platt_coef)
                found.extend(shares)
            else:
                labels = model.predictor(samples)
            planes[0][where] = labels
            for plane, own in zip(planes[guide.start :], found, strict=True):
                plane[where] = own
            if model.domain and (asked := measured.ravel()[where]).any():
                chosen = samples if asked.all() else np.asfortranarray(samples[asked])
                planes[1][at[asked]] = model.domain.novelty(chosen)
        return planes.reshape(-1, *patch.valid.shape)

    def padded(self, planes: np.ndarray) -> np.ndarray:
        """Give planes a margin of no data, for `finish`."""
        return np.pad(planes, [(0, 0), *[(self.margin,) * 2] * 2], constant_values=np.nan)

    def finish(self, planes: np.ndarray, rounded: bool = True) -> dict[str, np.ndarray]:
        """Filter planes that have `margin` to spare, into (band, row, column) values by name.

        Layers are in hundredths with NO_VALUE for no data, or else plain float32 with NaN.
        """
        own = classes = np.fmin(planes[0], NO_CLASS).astype(np.uint8)
        shares, side = planes[self._guide.stop :], self.filters.majority
        if self.smoothing:
            classes, shares = self.smoothing(classes, planes[self._guide], shares)
        if len(shares) and self.model.winner_first:
            flat = (shares if self.smoothing else shares.copy()).reshape(len(shares), -1)
            put_winner_first(flat, np.minimum(classes, len(shares) - 1).ravel())
            shares = flat.reshape(shares.shape)
        classes = _inside(majority_filter(classes, NO_CLASS, side), (side or 1) // 2)
        values = {MAP: self._codes.take(classes)[None]}
        if self.smoothing:
            values[UNSMOOTHED] = self._codes.take(_inside(own, self.margin))[None]
        for name in self.layers:
            found, unit = _inside(shares, (side or 1) // 2), ONE
            if name == "confidence":
                found = np.take_along_axis(found, np.minimum(classes, len(found) - 1)[None], 0)
            elif name == "novelty":
                found, unit = _inside(planes[1:2], self.margin), 1
            values[name] = _rounded(found * unit) if rounded else found / np.float32(ONE / unit)
        return values

    @property
    def _guide(self) -> slice:
        return slice(2, 2 + (AXES if self.smoothing else 0))

    @cached_property
    def _codes(self) -> np.ndarray:
        """Look up the code of each class, and of NO_CLASS."""
        codes, nodata = self.model.codes, self.model.nodata
        return np.pad(codes, (0, NO_CLASS + 1 - len(codes)), constant_values=nodata)


@dataclass(frozen=True)
class Prediction(Wrapper):
    """A scene's map as a view, for a map that is not written."""

    mapper: Mapper

    @property
    def count(self) -> int:
        return 1

    def read(self, window: Window) -> Pixels:
        model = self.mapper.model
        scene = SceneReader("", self.source, model.feature_set.halo)
        codes = self.mapper.window(scene, window)[MAP]
        return Pixels(codes, codes[0] != model.nodata)


def predicted_map(
    model: Model, name: str, spec: "SceneSpec | ArrayScene", filters: Filters
) -> tuple[SceneReader, list[Note]]:
    """Open a map to be scored. Another season is not refused, since the score will show it."""
    scene, notes, _ = check_compatible(model.feature_set, model.ranges, name, spec)
    return SceneReader(name, Prediction(scene.view, Mapper(model, filters))), notes


def _inside(values: np.ndarray, margin: int) -> np.ndarray:
    return values[..., margin : -margin or None, margin : -margin or None]


def _rounded(hundredths: np.ndarray) -> np.ndarray:
    np.fmin(np.rint(hundredths, out=hundredths), NO_VALUE, out=hundredths)
    return hundredths.astype(np.uint8)


def scaled_chunks(model: Model, patch: Patch) -> Iterator[tuple[np.ndarray, np.ndarray]]:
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
