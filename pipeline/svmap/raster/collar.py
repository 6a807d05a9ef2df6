"""Find the white collar of an 8-bit image: the white that is joined to its outer edge."""

import threading
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache, cached
from rasterio.windows import Window

from svmap.raster.source import View, block_tiles

WHITE = 255
# The white that runs along the edge must be longer than any roof: that share of the image's shorter
# side, or that many pixels.
_SHORTEST_SHARE, _LONG_ENOUGH = 0.3, 256


class _Runs(NamedTuple):
    """Stretches of a row, in order. A pixel's number is row × (width + 1) + column."""

    starts: np.ndarray
    stops: np.ndarray


@dataclass(frozen=True)
class Collar:
    image: View  # its bands as they are stored
    token: bytes  # the same for equal collars, and new each time that a scene is opened
    darkest: int = WHITE  # Lossy compression leaves a collar's rim a little darker.

    def covers(self, window: Window) -> np.ndarray:
        """Mark a window's pixels that are in the collar. The first call may read the image."""
        starts, stops = _find(self)
        rows, columns = np.ogrid[window.toslices()]
        pixels = rows * (self.image.grid.width + 1) + columns
        return np.searchsorted(starts, pixels, "right") > np.searchsorted(stops, pixels, "right")


@cached(LRUCache(256), key=lambda collar: collar.token, condition=threading.Condition())
def _find(collar: Collar) -> _Runs:
    height, width = collar.image.grid.shape
    rows, columns = np.array([0, 0, height - 1, height - 1]), np.array([0, width - 1] * 2)
    corners = (Window(int(x), int(y), 1, 1) for y, x in zip(rows, columns, strict=True))
    is_white = np.array([(collar.image.read(at).values == WHITE).all() for at in corners])
    if not is_white.any():
        return _Runs(np.empty(0), np.empty(0))
    starts, stops = runs = _white_runs(collar)
    patches, (row, column) = _patches(runs, width + 1), np.divmod(starts, width + 1)
    along = np.isin(row, (0, height - 1)) * (stops - starts)
    along += (column == 0).astype(int) + (column + stops - starts == width)
    is_long = np.bincount(patches, along) > min(_SHORTEST_SHARE * min(height, width), _LONG_ENOUGH)
    at_corners = np.searchsorted(starts, (rows * (width + 1) + columns)[is_white], "right") - 1
    if not is_long[patches[at_corners]].any():  # It is a roof, or a road that crosses the image.
        return _Runs(np.empty(0), np.empty(0))
    is_long[patches[at_corners]] = True
    return _Runs(starts[is_long[patches]], stops[is_long[patches]])


def _white_runs(collar: Collar) -> _Runs:
    grid, edges = collar.image.grid, []
    for window in block_tiles(grid, collar.image.block, collar.image.count):
        white = (collar.image.read(window).values >= collar.darkest).all(axis=0)
        rows, columns = np.nonzero(np.diff(white, axis=1, prepend=False, append=False))
        edges.append((rows + window.row_off) * (grid.width + 1) + columns + window.col_off)
    # Where a run crosses from one tile to the next, it stops and starts at one place.
    places, counts = np.unique(np.concatenate(edges), return_counts=True)
    return _Runs(*places[counts == 1].reshape(-1, 2).T)


def _patches(runs: _Runs, stride: int) -> np.ndarray:
    """Number the runs, with one number for all that are joined."""
    from scipy.sparse import csgraph, csr_array  # Few images need it, and it is slow to load.

    first = np.searchsorted(runs.stops, runs.starts + stride, "right")
    counts = np.searchsorted(runs.starts, runs.stops + stride) - first
    ends = np.cumsum(counts)
    below = np.arange(ends[-1]) + np.repeat(first - (ends - counts), counts)
    links = csr_array((np.ones(len(below), np.bool_), below, np.r_[0, ends]), (len(ends),) * 2)
    return csgraph.connected_components(links, directed=False)[1]
