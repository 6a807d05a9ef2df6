"""A small picture of a scene and its map, gathered from the tiles as they pass."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
from rasterio.windows import Window

from svmap.output.layout import MAP
from svmap.raster.bands import Bands
from svmap.raster.grid import Grid

_SIDE = 900
_CHANNELS = ("red", "green", "blue")
_NANOMETRES = 650, 550, 470
_BRIGHTENING = 0.65  # Most land is dark beside roofs and cloud.


def _step(grid: Grid) -> int:
    return -(-max(grid.shape) // _SIDE)


def display_bands(names: Sequence[str]) -> list[int]:
    """Choose true colour if the names allow it, else three bands from across the list."""
    bands = Bands(tuple(names), named=True)
    for choice in (("red", "green", "blue"), ("nir", "red", "green")):
        if sets := bands.find_sets(choice):
            return next(iter(sets.values()))
    lengths = [re.search(r"(\d+(?:\.\d+)?) ?(?:nm|nanomet)", name, re.I) for name in names]
    nanometres = np.array([float(own[1]) if own else 0 for own in lengths])
    distances = np.abs(nanometres - np.array(_NANOMETRES)[:, None])
    if distances.min(axis=1).max() < 40:
        return distances.argmin(axis=1).tolist()
    return [int(share * len(names)) for share in (0.7, 0.45, 0.2)]


def stretched(values: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Turn the values between a low and a high limit into brightness, as uint8."""
    return (255 * np.interp(values, limits, (0, 1)) ** _BRIGHTENING).astype(np.uint8)


def thin(layers: Mapping[str, np.ndarray], window: Window, grid: Grid) -> dict[str, np.ndarray]:
    """Take every few pixels of some (row, column) layers."""
    step = _step(grid)
    chosen = np.s_[-window.row_off % step :: step, -window.col_off % step :: step]
    return {name: values[chosen].copy() for name, values in layers.items()}


@np.errstate(over="ignore")  # Only values that mean no data overflow.
def thin_image(
    values: np.ndarray, bands: Sequence[str], window: Window, grid: Grid
) -> dict[str, np.ndarray]:
    channels = {name: values[at] for name, at in zip(_CHANNELS, display_bands(bands), strict=True)}
    return {name: own.astype(np.float32) for name, own in thin(channels, window, grid).items()}


class Preview:
    def __init__(self, grid: Grid) -> None:
        self._step = _step(grid)
        self._shape = [-(-size // self._step) for size in grid.shape]
        self._layers: dict[str, np.ndarray] = {}

    def add(self, window: Window, thinned: dict[str, np.ndarray]) -> None:
        top, left = -(-window.row_off // self._step), -(-window.col_off // self._step)
        for name, part in thinned.items():
            if name not in self._layers:
                self._layers[name] = np.zeros(self._shape, part.dtype)
            self._layers[name][top : top + len(part), left : left + part.shape[1]] = part

    def finish(self, nodata: int) -> dict[str, np.ndarray]:
        """Return the layers as stored, and an RGBA `image` from the 2nd to the 98th percentile."""
        valid = self._layers[MAP] != nodata
        image = np.zeros((*valid.shape, 4), np.uint8)
        image[valid, 3] = 255
        for channel, name in enumerate(_CHANNELS):
            if len(values := self._layers.pop(name)[valid]):
                image[valid, channel] = stretched(values, np.percentile(values, (2, 98)))
        return {"image": image, **self._layers}
