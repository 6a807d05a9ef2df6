"""Keep decoded blocks for the neighbouring tiles.

A tile with a halo, or on another grid, cuts through up to nine blocks of a compressed file. Without
this, each would be decoded that often, and for JPEG 2000 decoding is most of the work.
"""

import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache, cached
from rasterio.windows import Window

from svmap.raster.gdal import opened
from svmap.raster.grid import slices, tiles

_CAPACITY = 512 << 20  # three rows of blocks across a Sentinel-2 product
_SMALLEST, _LARGEST = 128 * 128, _CAPACITY // 4  # in pixels, and in bytes


class Blocks(NamedTuple):
    """A compressed file, read through the cache of blocks."""

    path: str
    token: bytes  # new each time that a scene is opened, so that a changed file is read again
    shape: tuple[int, int]
    block: tuple[int, int]

    def suits(self, window: Window, bytes_per_pixel: int) -> bool:
        """Tell whether the window cuts through blocks of a size that is worth caching."""
        pixels = self.block[0] * self.block[1]
        axes = zip(window.toranges(), self.block, self.shape, strict=True)
        cuts = any(start % step or (stop % step and stop < n) for (start, stop), step, n in axes)
        return cuts and pixels >= _SMALLEST and pixels * bytes_per_pixel <= _LARGEST

    def read(self, indexes: tuple[int, ...], dtype: str, window: Window) -> np.ndarray:
        values = np.empty((len(indexes), window.height, window.width), dtype)
        rows, columns = self.block
        for part in tiles(window, rows, columns):
            top, left = part.row_off // rows * rows, part.col_off // columns * columns
            block = Window(left, top, columns, rows).crop(*self.shape)
            decoded = _decode(self, indexes, block)
            values[:, *slices(part, window)] = decoded[:, *slices(part, block)]
        return values


def _decoded(file: Blocks, indexes: tuple[int, ...], block: Window) -> np.ndarray:
    with opened(file.path) as dataset:
        return dataset.read(indexes, window=block)


def _caching(capacity: int) -> Callable[..., np.ndarray]:
    kept: LRUCache = LRUCache(capacity, getsizeof=lambda array: array.nbytes)
    return cached(kept, condition=threading.Condition())(_decoded)


def shrink_cache() -> None:
    """Keep fewer blocks, in a process that reads here and there and has caches of its own."""
    global _decode
    _decode = _caching(_LARGEST)


_decode = _caching(_CAPACITY)
