"""Compute the mean and deviation of the valid pixels in a square round each pixel of a band.

Each sum adds its terms in one fixed order, down and then across, so a pixel's value does not depend
on the tile. Running sums would be quicker for large windows, but round differently in each tile.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from svmap.simd import jit


@dataclass(frozen=True, eq=False)
class Neighbourhoods:
    """A band's squares. The arrays have side // 2 more pixels on every side than a statistic."""

    values: np.ndarray
    valid: np.ndarray
    side: int

    @cached_property
    def moments(self) -> np.ndarray:
        """The means and the standard deviations, as (2, row, column)."""
        height, width = (size - self.side + 1 for size in self.valid.shape)
        down, across = np.empty((3, self.valid.shape[1])), np.empty((3, width))
        values, moments = (
            np.ascontiguousarray(self.values, np.float64),
            np.empty((2, height, width)),
        )
        _statistics(values, np.ascontiguousarray(self.valid), self.side, down, across, moments)
        return moments


@jit
def _statistics(
    values: np.ndarray,
    valid: np.ndarray,
    window: int,
    down: np.ndarray,
    across: np.ndarray,
    moments: np.ndarray,
) -> None:
    """Fill `moments`. `down` and `across` are scratch rows: count, sum and sum of squares."""
    for row in range(moments.shape[1]):
        for term in range(3):
            _clear(down[term])
            _clear(across[term])
        for other in range(row, row + window):
            _add_row(values[other], valid[other], down[0], down[1], down[2])
        for term in range(3):
            for shift in range(window):
                _add(down[term, shift:], across[term])
        _finish(across[0], across[1], across[2], moments[0, row], moments[1, row])


@jit
def _clear(totals: np.ndarray) -> None:
    for k in range(len(totals)):
        totals[k] = 0.0


@jit
def _add_row(
    values: np.ndarray, valid: np.ndarray, counts: np.ndarray, sums: np.ndarray, squares: np.ndarray
) -> None:
    for k in range(len(values)):
        stored = values[k]
        value = stored if valid[k] else 0.0
        counts[k] += valid[k]
        sums[k] += value
        squares[k] += value * value


@jit
def _add(terms: np.ndarray, totals: np.ndarray) -> None:
    for k in range(len(totals)):
        totals[k] += terms[k]


@jit
def _finish(
    counts: np.ndarray,
    sums: np.ndarray,
    squares: np.ndarray,
    means: np.ndarray,
    deviations: np.ndarray,
) -> None:
    for k in range(len(means)):
        mean = means[k] = sums[k] / counts[k]
        deviations[k] = math.sqrt(max(squares[k] / counts[k] - mean * mean, 0.0))
