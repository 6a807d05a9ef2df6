"""Counting a class map's pixels and their ground area."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from rasterio.windows import Window

from svmap.raster.grid import Grid, pixel_hectares

STORED_VALUES = 1 << 16


class ClassAreas(NamedTuple):
    """Both arrays are indexed by stored value, nodata included."""

    pixels: np.ndarray
    hectares: np.ndarray | None  # None without a CRS

    @property
    def sizes(self) -> np.ndarray:
        return self.pixels if self.hectares is None else self.hectares

    @property
    def unit(self) -> str:
        return "pixels" if self.hectares is None else "ha"


def measure_areas(grid: Grid, tiles: Iterable[tuple[Window, np.ndarray]]) -> ClassAreas:
    """Add up uint8 or uint16 tiles."""
    pixels, hectares, areas = np.zeros(STORED_VALUES, np.int64), np.zeros(STORED_VALUES), None
    for window, codes in tiles:
        counts, areas = np.bincount(codes.ravel()), pixel_hectares(grid, window)
        pixels[: len(counts)] += counts
        if isinstance(areas, np.ndarray):
            hectares[: len(counts)] += np.bincount(codes.ravel(), areas.ravel())
        elif areas is not None:
            hectares[: len(counts)] += counts * areas
    return ClassAreas(pixels, None if areas is None else hectares)
