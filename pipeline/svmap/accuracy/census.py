"""Counting a class map's pixels and their ground area."""

from typing import NamedTuple

import numpy as np

from svmap.imagery.area import pixel_hectares
from svmap.imagery.gdal import opened
from svmap.imagery.grid import Grid, tiles

_SIDE = 512


class Census(NamedTuple):
    """Both by stored value, nodata included."""

    pixels: np.ndarray
    hectares: np.ndarray | None  # None without a CRS


def count_values(codes: np.ndarray) -> np.ndarray:
    return np.bincount(codes.ravel(), minlength=np.iinfo(codes.dtype).max + 1)


def take_census(path: str) -> Census:
    """Of a uint8 or uint16 map."""
    with opened(path) as dataset:
        grid, size = Grid.of(dataset), np.iinfo(dataset.dtypes[0]).max + 1
        pixels, hectares, areas = np.zeros(size, np.int64), np.zeros(size), None
        for window in tiles(grid.window, _SIDE, _SIDE):
            codes = dataset.read(1, window=window)
            counts, areas = count_values(codes), pixel_hectares(grid, window)
            pixels += counts
            if isinstance(areas, np.ndarray):
                hectares += np.bincount(codes.ravel(), areas.ravel(), size)
            elif areas is not None:
                hectares += counts * areas
    return Census(pixels, None if areas is None else hectares)
