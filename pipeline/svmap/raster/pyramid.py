"""Read any view quickly at any zoom. The level with step s holds every s-th row and column."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from cachetools import LRUCache, cached
from rasterio.windows import Window

from svmap.parallel import prefetch_map
from svmap.raster.grid import Grid, slices, span, tiles
from svmap.raster.source import Pixels, View, block_tiles

_OVERVIEW_BYTES, _CACHE_BYTES = 128 << 20, 256 << 20
_CHUNK_PIXELS = 1 << 18


class Pyramid:
    """The coarse levels come from an overview in memory, which has no data until it is built.

    The finer ones are read when they are needed, and the latest are kept.
    """

    def __init__(self, view: View) -> None:
        self.view, self.coarse, self.built = view, 1, 0.0
        while np.prod(self.shape(self.coarse)) * view.count * 4 > _OVERVIEW_BYTES:
            self.coarse *= 2
        shape = self.shape(self.coarse)
        self._overview = Pixels(
            np.zeros((view.count, *shape), np.float32), np.zeros(shape, np.bool_)
        )
        pixels = _CHUNK_PIXELS if view.count <= 32 else _CHUNK_PIXELS // 4
        columns = int(np.clip(view.block[1], pixels**0.5, 4096))
        self._chunk = max(pixels // columns, min(view.block[0], 1024)), columns
        kept: LRUCache = LRUCache(_CACHE_BYTES, lambda own: own.values.nbytes + own.valid.nbytes)
        self._cached = cached(kept, condition=threading.Condition())(self._thinned)

    def shape(self, step: int) -> tuple[int, int]:
        height, width = self.view.grid.shape
        return -(-height // step), -(-width // step)

    def build(self, threads: int) -> Iterator[float]:
        """Read the whole view once, and yield the share that is done."""
        windows = block_tiles(self.view.grid, self.view.block, self.view.count)
        parts = prefetch_map(lambda window: self._thinned(window, self.coarse), windows, threads)
        for done, (window, part) in enumerate(zip(windows, parts, strict=True), 1):
            at = thinned(window, self.coarse).toslices()
            self._overview.values[:, *at], self._overview.valid[at] = part.values, part.valid
            self.built = done / len(windows)
            yield self.built

    def read(self, window: Window, step: int, bands: Sequence[int]) -> Pixels:
        """Read a window of a level, as float32. `step` is a power of two."""
        (top, bottom), (left, right) = window.toranges()
        if step >= self.coarse:
            k = step // self.coarse
            at = np.s_[top * k : bottom * k : k, left * k : right * k : k]
            return Pixels(
                self._overview.values[:, *at][list(bands)], self._overview.valid[at].copy()
            )
        shape, (rows, columns) = (window.height, window.width), self._chunk
        found = Pixels(np.empty((len(bands), *shape), np.float32), np.empty(shape, np.bool_))
        whole = span(top * step, bottom * step, left * step, right * step)
        for part in tiles(whole.crop(*self.view.grid.shape), rows, columns):
            corner = part.col_off // columns * columns, part.row_off // rows * rows
            chunk = Window(*corner, columns, rows).crop(*self.view.grid.shape)
            pixels, own = self._cached(chunk, step), thinned(part, step)
            source, target = slices(own, thinned(chunk, step)), slices(own, window)
            found.values[:, *target] = pixels.values[:, *source][list(bands)]
            found.valid[target] = pixels.valid[source]
        return found

    @np.errstate(over="ignore")  # Only values that mean no data overflow.
    def _thinned(self, window: Window, step: int) -> Pixels:
        values, valid, _ = self.view.read(window)
        at = np.s_[-window.row_off % step :: step, -window.col_off % step :: step]
        dtype = values.dtype if values.itemsize < 4 else np.float32
        return Pixels(values[:, *at].astype(dtype, "C"), valid[at].copy())


def thinned(window: Window, step: int) -> Window:
    """Return the window of a level that holds a full-size window's pixels."""
    return span(*(-(-end // step) for ends in window.toranges() for end in ends))


@dataclass(frozen=True)
class Level:
    """A view of some bands in one window of a level."""

    pyramid: Pyramid
    step: int
    window: Window
    bands: Sequence[int]
    block: tuple[int, int] = (1, 1)
    parts: tuple[View, ...] = ()

    @property
    def grid(self) -> Grid:
        return self.pyramid.view.grid.scaled(self.step, self.step).cropped(self.window)

    @property
    def count(self) -> int:
        return len(self.bands)

    def read(self, window: Window) -> Pixels:
        left, top = window.col_off + self.window.col_off, window.row_off + self.window.row_off
        return self.pyramid.read(
            Window(left, top, window.width, window.height), self.step, self.bands
        )
