"""The compiled loops of smoothing. A pixel's result does not depend on where its tile begins."""

from typing import Any

import numpy as np
from numba import uintp

from svmap.simd import SINGLE_LANES, exp2, fma, if_greater, jit, load, store

AXES = 3
NO_CLASS = 255
_FARTHEST = 20.0  # Smaller weights than 2**-20 would multiply to subnormal numbers, which are slow.


@jit
def project(features: np.ndarray, axes: np.ndarray, guide: np.ndarray) -> None:
    """Add the product of (features, n) values and (features, AXES) axes to (AXES, n) `guide`."""
    for feature in range(len(features)):
        for axis in range(AXES):
            slope = axes[feature, axis]
            for at in range(features.shape[1]):
                guide[axis, at] += slope * features[feature, at]


@jit
def _weight(guide: np.ndarray, at: int, offset: int) -> Any:
    """Weigh the neighbours at that offset. One with no data is NaN, and gets 0."""
    row = guide.shape[1]
    first = load(guide, at) - load(guide, at + offset)
    second = load(guide, row + at) - load(guide, row + at + offset)
    third = load(guide, 2 * row + at) - load(guide, 2 * row + at + offset)
    squared = fma(first, first, fma(second, second, third * third))
    return if_greater(_FARTHEST, squared, exp2(0.0 - squared), 0.0)


@jit
def spread(
    guide: np.ndarray,
    source: np.ndarray,
    target: np.ndarray,
    start: int,
    end: int,
    across: int,
    down: int,
) -> None:
    """Take the weighted mean of each pixel and eight neighbours, in images that are flat rows."""
    falling, rising = down + across, down - across
    for at in range(start, end, SINGLE_LANES):
        west, east = _weight(guide, at, -across), _weight(guide, at, across)
        north, south = _weight(guide, at, -down), _weight(guide, at, down)
        northwest, southeast = _weight(guide, at, -falling), _weight(guide, at, falling)
        northeast, southwest = _weight(guide, at, -rising), _weight(guide, at, rising)
        total = 1.0 + west + east + north + south + northwest + southeast + northeast + southwest
        scale = 1.0 / total
        for own in range(at, source.size, source.shape[1]):
            sides = fma(load(source, own - across), west, load(source, own))
            sides = fma(load(source, own + across), east, sides)
            sides = fma(load(source, own - down), north, sides)
            sides = fma(load(source, own + down), south, sides)
            corners = load(source, own - falling) * northwest
            corners = fma(load(source, own + falling), southeast, corners)
            corners = fma(load(source, own - rising), northeast, corners)
            corners = fma(load(source, own + rising), southwest, corners)
            store(target, own, (sides + corners) * scale)


@jit
def discount(
    classes: np.ndarray, present: np.ndarray, vote_factors: np.ndarray, votes: np.ndarray
) -> None:
    """Multiply each pixel's votes by the factors of its own class, and make them add up to 1."""
    for at in range(len(classes)):
        if classes[at] != NO_CLASS:
            total = np.float32(1e-30)
            for k in range(len(present)):
                votes[k, at] *= vote_factors[classes[at], uintp(present[k])]
                total += votes[k, at]
            scale = np.float32(1) / total
            for k in range(len(present)):
                votes[k, at] *= scale


@jit
def decide(
    classes: np.ndarray,
    means: np.ndarray,
    present: np.ndarray,
    margin: int,
    top: int,
    left: int,
    smoothed: np.ndarray,
    probabilities: np.ndarray,
) -> None:
    """Write the winners inside a block's margin to `smoothed`, from the row `top` and `left` on.

    A class's probability is half its share of the vote, and half its mean probability.
    """
    height, width = classes.shape
    for row in range(height - 2 * margin):
        for column in range(width - 2 * margin):
            if classes[uintp(row + margin), uintp(column + margin)] == NO_CLASS:
                continue
            at = uintp((row + margin) * width + column + margin)
            y, x = uintp(top + row), uintp(left + column)
            winner, most = 0, np.float32(0)
            for k in range(len(present)):
                winner, most = (
                    present[k] if means[k, at] > most else winner,
                    max(most, means[k, at]),
                )
            smoothed[y, x] = winner
            if len(probabilities):
                for label in range(len(probabilities)):
                    probabilities[label, y, x] = means[uintp(len(present) + label), at] / 2
                for k in range(len(present)):
                    probabilities[uintp(present[k]), y, x] += means[k, at] / 2
