"""Edge-aware smoothing: a pixel's class is put to the vote of neighbours that look like it.

How alike two pixels look is measured in a guide image: their features on the few axes that best
separate the training classes. docs/method.md has the formulas.
"""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

from svmap.simd import SINGLE_LANES
from svmap.spatial.vote import AXES, NO_CLASS, decide, discount, project, spread

_STRIDES = (8, 4, 2, 1)
MARGIN = sum(_STRIDES)  # how far a pixel's vote reaches
_BLOCK = 128, 256  # The shares of a block stay in the CPU's cache, and few classes occur in it.

_SHRINKAGE = 0.3  # of the covariance within classes, which few regions estimate badly
_WIDTH = 0.85  # of a neighbour's weight, in the guide's standard deviations
_LEAST_CONFUSION = 0.02  # No pair of classes is taken to be told apart without fail.
# Where the noise of adjacent pixels is less correlated than this, their errors are nearly
# independent. Fewer neighbours then settle a pixel's class, and their votes deserve more belief.
_CORRELATED, _FEWEST_PAIRS = (0.2, 0.6), 30


@dataclass(frozen=True, eq=False)
class Smoothing:
    guide_axes: np.ndarray  # (features, AXES) float32. A neighbour weighs 2**-distance² on them.
    vote_factors: np.ndarray  # (M, M) float32: what votes for b count at a pixel of class a
    strides: np.ndarray  # of the passes. They add up to at most MARGIN.

    @classmethod
    def fit(
        cls, samples: np.ndarray, labels: np.ndarray, pixels: np.ndarray, confusion: np.ndarray
    ) -> Self:
        """Fit to scaled (n, features) samples and the held-out (mapped, labelled) counts.

        `pixels` has each sample's scene, row and column.
        """
        samples = samples.astype(np.float64)
        means = np.array([samples[labels == label].mean(axis=0) for label in range(len(confusion))])
        axes = _discriminant_axes(samples, labels, means) / (_WIDTH * np.sqrt(2 * np.log(2)))
        correlation = _adjacent_correlation((samples - means[labels]) @ axes, pixels)
        factors = _vote_factors(confusion) ** np.interp(correlation, _CORRELATED, (0.25, 1))
        strides = _STRIDES if correlation > np.mean(_CORRELATED) else _STRIDES[1:]
        return cls(axes.astype(np.float32, "C"), factors.astype(np.float32, "C"), np.array(strides))

    def guide(self, samples: np.ndarray) -> np.ndarray:
        """Project (n, features) float32 samples to (AXES, n). No row affects another's rounding."""
        found = np.zeros((AXES, len(samples)), np.float32)
        project(np.ascontiguousarray(samples.T), self.guide_axes, found)
        return found

    def __call__(
        self, classes: np.ndarray, guide: np.ndarray, probabilities: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Smooth (row, column) uint8 classes, and their probabilities unless there are none.

        Where there is no data, the class is NO_CLASS and the rest is NaN. The results lack MARGIN
        pixels on every side.
        """
        core = (slice(MARGIN, -MARGIN),) * 2
        smoothed = classes[core].copy()
        shares = np.full((len(probabilities), *smoothed.shape), np.nan, np.float32)
        rows, columns = _BLOCK
        for top, left in product(*map(range, (0, 0), smoothed.shape, _BLOCK)):
            block = np.s_[top : top + rows + 2 * MARGIN, left : left + columns + 2 * MARGIN]
            own = np.ascontiguousarray(classes[block])
            present = np.flatnonzero(np.bincount(own.ravel())[:NO_CLASS])
            if len(present) > (0 if len(probabilities) else 1):
                means = self._means(own, present, guide[:, *block], probabilities[:, *block])
                decide(own, means, present, MARGIN, top, left, smoothed, shares)
        return smoothed, shares

    def _means(
        self, classes: np.ndarray, present: np.ndarray, guide: np.ndarray, probabilities: np.ndarray
    ) -> np.ndarray:
        """Return each present class's share of the votes, and then the mean probabilities.

        Each is a flat row. Only the pixels that lie MARGIN from the edge are right.
        """
        size, width = classes.size, classes.shape[1]
        planes = len(present) + len(probabilities)
        work = np.zeros((2 * planes + AXES, size + SINGLE_LANES), np.float32)
        source, target, flat_guide = np.split(work, [planes, 2 * planes])
        images = work[:, :size].reshape(-1, *classes.shape)
        images[: len(present)] = classes == present.astype(np.uint8)[:, None, None]
        np.fmax(probabilities, 0, out=images[len(present) : planes])
        images[2 * planes :] = guide
        skipped = 0
        for number, stride in enumerate(self.strides.tolist(), 1):
            if number == len(self.strides):  # A pass after it keeps speckle from showing through.
                discount(classes.ravel(), present, self.vote_factors, source)
            skipped += stride * (width + 1)
            spread(flat_guide, source, target, skipped, size - skipped, stride, stride * width)
            source, target = target, source
        return source


def _discriminant_axes(samples: np.ndarray, labels: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Find Fisher's axes. Their unit lies between the spread within classes and of them all."""
    counts = np.bincount(labels)
    offsets, count = samples - means[labels], samples.shape[1]
    within = offsets.T @ offsets / len(samples)
    between = (means - samples.mean(axis=0)) * np.sqrt(counts / len(samples))[:, None]
    least = 1e-4 * samples.var(axis=0).mean() + 1e-30  # for classes with no spread
    within += least * np.eye(count)
    factor = np.linalg.cholesky(within + _SHRINKAGE * within.trace() / count * np.eye(count))
    directions = np.linalg.svd(np.linalg.solve(factor, between.T), full_matrices=False)[0]
    axes = np.linalg.solve(factor.T, directions[:, : min(AXES, len(counts) - 1)])
    inner = np.trace(axes.T @ within @ axes)
    axes /= (inner * (inner + np.square(between @ axes).sum())) ** 0.25
    return np.pad(axes, [(0, 0), (0, AXES - axes.shape[1])])


def _adjacent_correlation(offsets: np.ndarray, pixels: np.ndarray) -> float:
    """Correlate the (n, AXES) offsets of samples that share an edge. With too few, assume 1."""
    shape = pixels.max(axis=0).astype(np.int64) + 2
    keys = np.ravel_multi_index(tuple(pixels.T), tuple(shape))
    found = [np.intersect1d(keys, keys + step, return_indices=True)[1:] for step in (1, shape[2])]
    first, second = offsets[np.hstack(found)]
    squares = np.square(first).sum() + np.square(second).sum()
    if len(first) < _FEWEST_PAIRS or not squares:
        return 1.0
    return float(2 * (first * second).sum() / squares)


def _vote_factors(confusion: np.ndarray) -> np.ndarray:
    """Discount the votes between two classes that the validation seldom mixed up.

    The more often the model is right, the more that counts, so a good model is smoothed gently.
    """
    rates = confusion / np.maximum(confusion.sum(axis=0), 1)
    mixed, right = (rates + rates.T) / 2, np.add.outer(rates.diagonal(), rates.diagonal()) / 2
    accuracy = confusion.trace() / confusion.sum()
    ratios = (mixed + _LEAST_CONFUSION) / (right + _LEAST_CONFUSION)
    return np.minimum(ratios, 1) ** (accuracy**2)
