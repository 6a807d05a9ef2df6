"""A view on another grid: the nearest pixel where that is finer, and the mean where coarser."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from rasterio.windows import Window, intersect

from svmap.raster.align import Alignment
from svmap.raster.grid import Grid, slices, tiles
from svmap.raster.source import Pixels, View, nothing

_MOST_STEPS = 32  # samples along a pixel's side
_MOST_FINE_VALUES = 1 << 23


def on_grid(view: View, grid: Grid) -> View:
    return view if view.grid == grid else Regridded(view, grid)


@dataclass(frozen=True)
class Regridded:
    source: View
    grid: Grid

    @property
    def count(self) -> int:
        return self.source.count

    @property
    def parts(self) -> tuple[View]:
        return (self.source,)

    @property
    def block(self) -> tuple[int, int]:
        rows, columns = self.source.block
        if columns >= self.source.grid.width:  # Strips, which are read at any height.
            return 1, self.grid.width
        return max(1, rows // self._steps), max(1, columns // self._steps)

    @cached_property
    def footprint(self) -> Window | None:
        return Alignment(self.source.grid, self.grid).footprint

    @cached_property
    def _steps(self) -> int:
        fineness = 1 / math.sqrt(math.prod(Alignment(self.source.grid, self.grid).pixel_size))
        return min(max(1, math.floor(fineness + 0.51)), _MOST_STEPS)

    @cached_property
    def _alignment(self) -> Alignment:
        steps = self._steps
        return Alignment(
            self.source.grid, self.grid if steps == 1 else self.grid.scaled(1 / steps, 1 / steps)
        )

    def read(self, window: Window) -> Pixels:
        if not (self.footprint and intersect(window, self.footprint)):
            return nothing(self.count, window)
        if self._steps == 1:
            return self._nearest(window)
        values = np.empty((self.count, window.height, window.width))
        valid, filled = np.empty(values.shape[1:], np.bool_), False
        side = max(1, math.isqrt(_MOST_FINE_VALUES // max(1, self.count)) // self._steps)
        for part in tiles(window, side, side):
            fine = self._nearest(Window(*(self._steps * n for n in part.flatten())))
            inner, filled = slices(part, window), filled or fine.filled
            values[:, *inner], valid[inner] = _means(fine, self._steps)
        return Pixels(values, valid, filled)

    def _nearest(self, window: Window) -> Pixels:
        filled = []

        def reader(part: Window) -> tuple[np.ndarray, np.ndarray]:
            pixels = self.source.read(part)
            filled.append(pixels.filled)
            return pixels.values, pixels.valid

        found = self._alignment.read(reader, window)
        return nothing(self.count, window) if found is None else Pixels(*found, any(filled))


def _means(fine: Pixels, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Of the valid samples, added in a fixed order. A pixel needs half of them to be valid."""
    values = np.where(fine.valid, fine.values, 0)
    totals = np.zeros(values[:, ::steps, ::steps].shape)
    counts = np.zeros(totals.shape[1:], np.int16)
    for row in range(steps):
        for column in range(steps):
            totals += values[:, row::steps, column::steps]
            counts += fine.valid[row::steps, column::steps]
    return totals / np.maximum(counts, 1), 2 * counts >= steps * steps
