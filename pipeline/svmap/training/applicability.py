"""The area of applicability: how far from the training pixels the validation still holds.

For the nearest-neighbour search, training pixels lie in compact panels, one in each vector lane, on
their principal axes. A pixel first visits the panel whose box is nearest, and then only those whose
box is nearer than its best so far. A visit ends once the leading axes alone rule out the panel.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from svmap.classifiers.predictor.layout import compact_groups
from svmap.parallel import in_chunks
from svmap.simd import (
    SINGLE_LANES,
    aligned,
    fma,
    if_greater,
    jit,
    largest,
    load,
    maximum,
    plus_lane,
    round_up,
    smallest,
    splat,
    store,
)

# Layers hold hundredths. In the novelty layer, 100 is the threshold.
ONE = 100
NO_VALUE = 255
_COVERED = 0.8  # of the training scenes' share inside the area, which a scene must keep
_MOST_NOVEL = 0.4  # of any scene, even a training scene
_BLOCK = 64  # pixels that share a panel while it is in the first-level cache
_BOX_AXES = 8
_AXES_PER_CHECK = 8
_FAR = 1e15  # where the lanes that hold nothing lie


class _Index(NamedTuple):
    centre: np.ndarray  # (features,)
    rotation: np.ndarray  # (features, axes padded to whole vectors), with the scaling in it
    panels: np.ndarray  # (panels, axes padded to a pair, lanes)
    boxes: np.ndarray  # (panels / lanes, leading axes, low and high, lanes)


class Nearest:
    """Finds the Euclidean distance to the nearest reference, in units of `spread`. Thread-safe."""

    def __init__(self, references: np.ndarray, spread: np.ndarray) -> None:
        centre, features = references.mean(axis=0, dtype=np.float64), references.shape[1]
        points = (references - centre) / spread
        axes = np.linalg.eigh(points.T @ points)[1][:, ::-1]
        rotation = aligned((features, round_up(features, SINGLE_LANES)), np.float32)
        rotation[:, :features] = axes / spread[:, None]
        points = np.pad(points @ axes, ((0, 0), (0, features % 2)))
        leading = points[:, :_BOX_AXES]

        groups = list(compact_groups(leading, np.arange(len(points)), SINGLE_LANES, SINGLE_LANES))
        members = np.array([np.resize(group, SINGLE_LANES) for group in groups])
        panels = aligned((len(groups), points.shape[1], SINGLE_LANES), np.float32)
        panels[:] = points[members].transpose(0, 2, 1)
        ends = np.full((round_up(len(groups), SINGLE_LANES), leading.shape[1], 2), _FAR)
        ends[: len(groups)] = np.stack([leading[members].min(1), leading[members].max(1)], axis=2)
        boxes = aligned((len(ends) // SINGLE_LANES, *ends.shape[1:], SINGLE_LANES), np.float32)
        boxes[:] = ends.reshape(len(boxes), SINGLE_LANES, -1, 2).transpose(0, 2, 3, 1)
        self._index = _Index(centre.astype(np.float32), rotation, panels, boxes)

    def __call__(self, samples: np.ndarray, limit: float = 1e9, threads: int = 1) -> np.ndarray:
        """Return (n,) float32 distances, of at most `limit`, for (n, features) float32 samples."""
        index, squares = self._index, np.empty(len(samples), np.float32)

        def search(rows: range) -> None:
            points = aligned((_BLOCK, index.rotation.shape[1]), np.float32)
            bounds = aligned((_BLOCK, len(index.boxes) * SINGLE_LANES), np.float32)
            _search(samples, rows.start, rows.stop, index, limit**2, points, bounds, squares)

        in_chunks(len(samples), threads, search)
        return np.sqrt(squares, out=squares)


@dataclass(frozen=True, eq=False)
class ApplicabilityDomain:
    samples: np.ndarray  # (n, features) float32: the training pixels, scaled
    labels: np.ndarray  # (n,) positions in the legend
    aoa_threshold: float  # the distance from `samples` beyond which a pixel is novel
    novel_fraction: float = 0.0  # of the training scenes

    @cached_property
    def _nearest(self) -> Nearest:
        return Nearest(self.samples, spread_of(self.samples))

    @np.errstate(over="ignore")
    def novelty(self, samples: np.ndarray) -> np.ndarray:
        """Return (n,) uint8, rounded up so that a pixel is novel exactly if it is over ONE."""
        distances = self._nearest(samples, limit=self.aoa_threshold * NO_VALUE / ONE)
        hundredths = np.ceil(distances * (ONE / self.aoa_threshold))
        return np.minimum(hundredths, NO_VALUE - 1).astype(np.uint8)

    def covers(self, novel_fraction: float) -> bool:
        """Tell whether the validation still holds for a scene with that share of novel pixels."""
        return bool(novel_fraction <= min(_MOST_NOVEL, 1 - _COVERED * (1 - self.novel_fraction)))


def spread_of(samples: np.ndarray) -> np.ndarray:
    """Return each feature's standard deviation, or 1 for a constant."""
    deviations = samples.std(axis=0, dtype=np.float64)
    return np.where(deviations > 0, deviations, 1.0)


@jit
def _search(
    samples: np.ndarray,
    first: int,
    last: int,
    index: _Index,
    limit: float,
    points: np.ndarray,
    bounds: np.ndarray,
    squares: np.ndarray,
) -> None:
    for start in range(first, last, _BLOCK):
        best = squares[start : min(start + _BLOCK, last)]
        for pixel in range(len(best)):
            _rotate(samples, start + pixel, index, points[pixel])
            nearest = min(_bound(points[pixel], index.boxes, bounds[pixel]), len(index.panels) - 1)
            best[pixel] = _visit(points[pixel], index.panels[nearest], np.float32(limit))
            bounds[pixel, nearest] = np.inf
        for panel in range(len(index.panels)):
            for pixel in range(len(best)):
                if bounds[pixel, panel] < best[pixel]:
                    best[pixel] = _visit(points[pixel], index.panels[panel], best[pixel])


@jit
def _rotate(samples: np.ndarray, row: int, index: _Index, point: np.ndarray) -> None:
    for axis in range(0, len(point), SINGLE_LANES):
        turned = splat(point, 0.0)
        for feature in range(len(index.centre)):
            offset = samples[row, feature] - index.centre[feature]
            turned = fma(load(index.rotation[feature], axis), offset, turned)
        store(point, axis, turned)


@jit
def _bound(point: np.ndarray, boxes: np.ndarray, bounds: np.ndarray) -> int:
    """Set the squared distance to each panel's box, and return the nearest panel."""
    least, starts = splat(point, np.inf), splat(point, 0.0)
    for vector in range(len(boxes)):
        squared, own = splat(point, 0.0), boxes[vector]
        for axis in range(len(own)):
            below = load(own, 2 * axis * SINGLE_LANES) - point[axis]
            above = point[axis] - load(own, (2 * axis + 1) * SINGLE_LANES)
            gap = maximum(maximum(below, above), 0.0)
            squared = fma(gap, gap, squared)
        store(bounds, vector * SINGLE_LANES, squared)
        starts = if_greater(least, squared, vector * SINGLE_LANES, starts)
        least = if_greater(least, squared, squared, least)
    return int(largest(if_greater(least, smallest(least), 0.0, plus_lane(starts))))


@jit
def _visit(point: np.ndarray, panel: np.ndarray, best: Any) -> Any:
    """Return the smaller of `best` and the squared distance to the panel's nearest point."""
    even = odd = splat(point, 0.0)
    axis, end, nearest = 0, 0, np.float32(0.0)
    while axis < len(panel) and nearest < best:
        end = min(max(2 * end, _AXES_PER_CHECK), end + 4 * _AXES_PER_CHECK, len(panel))
        while axis < end:
            this = load(panel, axis * SINGLE_LANES) - point[axis]
            following = load(panel, (axis + 1) * SINGLE_LANES) - point[axis + 1]
            even, odd = fma(this, this, even), fma(following, following, odd)
            axis += 2
        nearest = smallest(even + odd)
    return nearest if nearest < best else best
