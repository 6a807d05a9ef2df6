"""A small picture of a scene and its map, gathered from the tiles as they pass."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from rasterio.windows import Window

from svmap.files import atomic
from svmap.imagery.grid import Grid

_SIDE = 900
_BRIGHTENING = 0.65  # Most land is dark beside roofs and cloud.


def step_for(grid: Grid) -> int:
    return -(-max(grid.shape) // _SIDE)


def display_bands(names: Sequence[str]) -> list[int]:
    """True colour if the names allow it, else three bands from across the list."""
    folded = [name.casefold() for name in names]
    prefixes = [name.removesuffix("red") for name in folded if name.endswith("red")]  # of dates
    for choice in (("red", "green", "blue"), ("nir", "red", "green")):
        for prefix in prefixes:
            if all(prefix + name in folded for name in choice):
                return [folded.index(prefix + name) for name in choice]
    return [int(share * len(names)) for share in (0.7, 0.45, 0.2)]


def thin(
    values: np.ndarray, codes: np.ndarray, window: Window, step: int, bands: list[int]
) -> np.ndarray:
    """(4, rows, columns): three bands and the class, at every `step`th pixel of the scene."""
    chosen = np.s_[-window.row_off % step :: step, -window.col_off % step :: step]
    with np.errstate(over="ignore"):  # Only values that mean no data overflow.
        return np.array([*(values[band][chosen] for band in bands), codes[chosen]], np.float32)


class Preview:
    def __init__(self, grid: Grid) -> None:
        self._step = step_for(grid)
        self._layers = np.zeros((4, *(-(-size // self._step) for size in grid.shape)), np.float32)

    def add(self, window: Window, thinned: np.ndarray) -> None:
        top, left = -(-window.row_off // self._step), -(-window.col_off // self._step)
        self._layers[:, top : top + thinned.shape[1], left : left + thinned.shape[2]] = thinned

    def save(self, path: Path, nodata: int) -> None:
        """`image` is RGBA, stretched from the 2nd to the 98th percentile, and `codes` the map."""
        codes = self._layers[3].astype(np.uint16)
        valid = codes != nodata
        image = np.zeros((*codes.shape, 4), np.uint8)
        image[valid, 3] = 255
        for channel in range(3 if valid.any() else 0):
            values = self._layers[channel][valid]
            stretched = np.interp(values, np.percentile(values, (2, 98)), (0, 1))
            image[valid, channel] = 255 * stretched**_BRIGHTENING
        with atomic(path) as partial, partial.open("wb") as file:
            np.savez(file, image=image, codes=codes)
