"""What every kind of scene offers, and how to walk over one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from rasterio.windows import Window

from svmap.imagery.bands import Bands
from svmap.imagery.grid import Grid, tiles

_TILE_PIXELS = 1 << 20
_TILE_VALUES = 1 << 24


class Pixels(NamedTuple):
    values: np.ndarray  # (band, row, column), in any real type; meaningless where not valid
    valid: np.ndarray  # (row, column)
    filled: bool = False  # whether some pixels were taken as no data for being 0 in every band


class View(Protocol):
    """Some bands of a scene, on one grid. A recipe: it holds no open file, and it pickles."""

    @property
    def grid(self) -> Grid: ...

    @property
    def block(self) -> tuple[int, int]:
        """The rows and columns that are decoded together."""

    def read(self, window: Window) -> Pixels: ...


class Scene(Protocol):
    @property
    def bands(self) -> Bands: ...

    def view(self, bands: Sequence[int]) -> View:
        """Those bands, counted from 0. The others are never read."""


@dataclass(frozen=True)
class Named:
    """A view with what messages and tiles need to know."""

    name: str
    view: View
    count: int  # of bands

    @property
    def grid(self) -> Grid:
        return self.view.grid

    def tiles(self, side: int | None = None, pixels: int = _TILE_PIXELS) -> list[Window]:
        """Square tiles of that side, or by default `block_tiles`."""
        if side:
            return list(tiles(self.grid.window, side, side))
        return block_tiles(self.grid, self.view.block, self.count, pixels)


def block_tiles(
    grid: Grid, block: tuple[int, int], bands: int, pixels: int = _TILE_PIXELS
) -> list[Window]:
    """Tiles of about that many pixels, in whole blocks so that none is decoded twice.

    Tiles are smaller when there are many bands, for memory, and in a small scene, for the cores.
    """
    most = min(pixels, _TILE_VALUES // bands, max(1 << 16, grid.height * grid.width // 16))
    rows, columns = min(block[0], grid.height), min(block[1], grid.width)
    rows = max(1, min(rows, 8 * _TILE_VALUES // (columns * bands)))
    columns = min(grid.width, columns * max(1, math.isqrt(most) // columns))
    rows *= max(1, most // (rows * columns))
    return list(tiles(grid.window, rows, columns))


def fill_note(scene: str) -> str:
    return (
        f"In scene '{scene}', pixels that are 0 in every band were taken as no data. "
        "If they are real, set `nodata: none`."
    )
