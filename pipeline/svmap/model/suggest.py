"""Suggest where a label would teach a model the most.

Places are drawn where the map is in doubt and the surface is even enough to label. They are then
ordered so that each is the one most like many others, and least like anything already labelled or
suggested. So the first few of any list are the best few.
"""

import math
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rasterio.windows import Window
from scipy.ndimage import maximum_filter, uniform_filter
from scipy.spatial.distance import cdist
from scipy.stats import rankdata

from svmap.errors import InputError
from svmap.labels.ground import Ground
from svmap.model.model import Model
from svmap.model.prediction import Mapper, scaled_chunks
from svmap.output.geopackage import points_geopackage
from svmap.output.ownership import Owner, write_results
from svmap.parallel import prefetch_map
from svmap.raster.grid import Grid, grown, slices, span
from svmap.raster.source import Patch, Pixels, SceneReader, View
from svmap.spatial.filters import Filters
from svmap.training.compatibility import Sampled, patch_windows, sample_patches

_DECODED, _PREDICTED, _SEEN, _POOL = 1 << 23, 1 << 19, 40_000, 2000  # pixels at each step
_AXES = 12  # of the features, on which places are compared
_SIDE = 5  # of a place, in pixels
_DOUBT_SIDE = 9  # Doubt over a wider area is more than the mixed pixels along an edge.
# A place's chance falls by e to these powers, from the most doubtful or even one to the least.
_BY_MARGIN, _BY_UNEVENNESS = 3.3, 2.0
_BY_POSITION = 0.5  # how much distance on the ground counts beside distance in the features


class Suggestions(NamedTuple):
    """Parallel arrays, with the best place first."""

    pixels: np.ndarray  # (n, 2) rows and columns
    mapped: np.ndarray  # the map's class there, as a position in the legend
    confidence: np.ndarray

    def columns(self, model: Model, grid: Grid) -> dict[str, np.ndarray]:
        """Describe each place. `class` is blank, to be filled in."""
        x, y = grid.to_world(*(self.pixels.T[::-1] + 0.5))
        return {
            "x": x,
            "y": y,
            "id": np.arange(1, len(x) + 1),
            "class": np.full(len(x), None, object),
            "mapped": np.array([entry.name for entry in model.legend.classes], object)[self.mapped],
            "confidence": self.confidence.astype(np.float64).round(2),
        }

    def write(self, model: Model, grid: Grid, path: Path) -> None:
        fields = self.columns(model, grid)
        xy = np.column_stack([fields.pop("x"), fields.pop("y")])
        write_results({path: points_geopackage(xy, grid.crs, fields)}, Owner())


def suggest_places(
    model: Model, scene: SceneReader, filters: Filters, count: int, threads: int
) -> Suggestions:
    """Choose up to `count` places. Of a large scene, only patches from all over it are read."""
    model.require_layers()
    assert model.domain
    known, windows = model.domain.samples, patch_windows(scene)
    axes = np.linalg.eigh(np.atleast_2d(np.cov(known.T)))[1][:, -_AXES:].astype(np.float32)
    patches = min(len(windows), max(16, _DECODED // (windows[0].height * windows[0].width)))
    ground, places = Ground.of(scene.view), model.places
    labelled = places.labelled_area(ground) if places else None
    mapper = Mapper(model, filters, ("probabilities",))
    survey = partial(_survey, mapper, axes, labelled, scene.grid, patches)
    found = list(prefetch_map(survey, sample_patches(scene, patches, threads), threads))
    if not sum(len(part[0]) for part in found):
        raise InputError(f"Scene '{scene.name}' has no valid pixel that is away from the labels.")
    pixels, looks, shares, margins, unevenness = map(np.concatenate, zip(*found, strict=True))

    ranks = rankdata([margins, unevenness], axis=1) / len(pixels)
    chances = np.exp(-np.array([_BY_MARGIN, _BY_UNEVENNESS]) @ ranks)
    pool = np.argsort(np.random.default_rng(0).exponential(size=len(pixels)) / chances)[:_POOL]
    units = math.sqrt(looks[pool].var(axis=0).sum()) or 1.0
    reach = (math.sqrt(pixels.var(axis=0).sum()) or 1.0) / _BY_POSITION
    positions = places.on(ground)[: len(known)] if places else np.full((len(known), 2), np.nan)
    candidates = np.hstack([looks[pool] / units, pixels[pool] / reach])
    taught = np.hstack([known @ axes / units, positions / reach])
    taught = taught[np.isfinite(taught).all(axis=1)]
    chosen = pool[_cover(candidates, taught[:: 1 + len(taught) // _POOL], pixels[pool], count)]
    return Suggestions(pixels[chosen], shares[chosen].argmax(axis=1), shares[chosen].max(axis=1))


def _survey(
    mapper: Mapper,
    axes: np.ndarray,
    labelled: View | None,
    grid: Grid,
    patches: int,
    sampled: Sampled,
) -> tuple[np.ndarray, ...]:
    """Describe some of a patch's places: pixel, look, probabilities, margin and unevenness."""
    window, patch = _cropped(sampled, _PREDICTED // patches)
    planes = mapper.padded(mapper.planes(patch, np.zeros(patch.valid.shape, np.bool_)))
    shares = mapper.finish(planes, rounded=False)["probabilities"]
    valid, looks = np.isfinite(shares[0]), np.zeros((axes.shape[1], patch.valid.size), np.float32)
    for at, samples in scaled_chunks(mapper.model, patch):
        looks[:, at] = (samples.clip(-1e6, 1e6) @ axes).T
    looks, free = looks.reshape(-1, *valid.shape), valid.copy()
    if labelled:
        outer = grown(window, _SIDE // 2, grid)
        free &= ~maximum_filter(labelled.read(outer).values[0] > 0, _SIDE)[slices(window, outer)]
    seen = np.argwhere(free)
    wanted = math.ceil(len(seen) * _SEEN / patches / valid.size)
    seen = np.random.default_rng(0).permutation(seen)[:wanted]

    def mean(values: np.ndarray, side: int) -> np.ndarray:
        sums = uniform_filter(np.where(valid, values, 0), side, axes=(-2, -1))[..., *seen.T]
        return sums / uniform_filter(valid.astype(np.float32), side)[*seen.T]

    second, first = np.sort(shares, axis=0)[-2:]
    means = mean(looks, _SIDE)
    unevenness = mean(np.square(looks).sum(axis=0), _SIDE) - np.square(means).sum(axis=0)
    pixels = seen + np.array([window.row_off, window.col_off])
    return pixels, means.T, shares[:, *seen.T].T, mean(first - second, _DOUBT_SIDE), unevenness


def _cropped(sampled: Sampled, most: int) -> tuple[Window, Patch]:
    """Keep about `most` pixels of a patch, around one that is valid."""
    window, patch, at = sampled
    height = min(window.height, math.isqrt(most))
    size, room = np.array([height, min(window.width, most // height)]), patch.valid.shape
    if math.prod(room) <= 2 * most:
        return window, patch
    top, left = np.clip(np.divmod(at[0], window.width) - size // 2, 0, room - size)
    rows, columns = size + 2 * patch.halo
    part = np.s_[top : top + rows, left : left + columns]
    pixels = Pixels(patch.padded.values[:, *part], patch.padded.valid[part])
    top, left = top + window.row_off, left + window.col_off
    return span(top, top + size[0], left, left + size[1]), Patch(pixels, patch.halo)


def _cover(points: np.ndarray, taught: np.ndarray, pixels: np.ndarray, count: int) -> list[int]:
    """Choose points in turn, each to bring the others nearest to a chosen or taught one."""
    distances = cdist(points, points)
    nearest = cdist(points, taught).min(axis=1, initial=2 * distances.mean())
    gains, chosen = (nearest - distances).clip(0).sum(axis=1), list[int]()
    while len(chosen) < count and np.isfinite(gains[best := int(gains.argmax())]):
        chosen.append(best)
        served = np.flatnonzero(distances[best] < nearest)
        before, after = nearest[served, None], distances[best, served, None]
        gains -= (before - np.maximum(distances[served], after)).clip(0).sum(axis=0)
        nearest[served] = distances[best, served]
        gains[np.abs(pixels - pixels[best]).max(axis=1) < _SIDE] = -np.inf
    return chosen
