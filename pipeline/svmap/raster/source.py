"""Define what every kind of scene offers, and read one tile by tile."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np
from rasterio.windows import Window

from svmap.notes import SCENE
from svmap.raster.bands import Bands
from svmap.raster.grid import Grid, grown, slices, tiles

FILL_NOTE = (
    f"In scene {SCENE}, pixels that are 0 in every band of a date, lie in a white collar, or hold "
    "another usual fill value were taken as no data. If they are real, set `nodata: none`."
)
_TILE_PIXELS = 1 << 19
_TILE_VALUES = 1 << 24


class Pixels(NamedTuple):
    values: np.ndarray  # (band, row, column), in any real type; meaningless where not valid
    valid: np.ndarray  # (row, column)
    filled: bool = False  # whether some pixels were taken as no data for holding a usual fill value

    def patched(self, other: "Pixels", at: tuple[slice, slice]) -> "Pixels":
        """Fill the gaps in the part `at` from `other`. The arrays may be changed in place."""
        values = self.values.astype(np.result_type(self.values, other.values), copy=False)
        np.copyto(values[:, *at], other.values, where=other.valid & ~self.valid[at])
        self.valid[at] |= other.valid
        return Pixels(values, self.valid, self.filled or other.filled)


class View(Protocol):
    """Some bands of a scene on one grid. It holds no open file, so it can be pickled."""

    @property
    def grid(self) -> Grid: ...

    @property
    def block(self) -> tuple[int, int]:
        """The rows and columns that are decoded together."""

    @property
    def count(self) -> int:
        """The number of bands. A mask is a view with none."""

    @property
    def parts(self) -> Sequence["View"]:
        """The views that it is made of."""

    def read(self, window: Window) -> Pixels:
        """Read a window into arrays that the caller may change."""


class Scene(Protocol):
    @property
    def bands(self) -> Bands: ...

    @property
    def notes(self) -> Sequence[str]:
        """Sentences for the user on what had to be assumed."""

    def view(self, bands: Sequence[int], coded: Collection[int] = ()) -> View:
        """Choose bands, counted from 0. The others cannot cause an error.

        `coded` has the positions in `bands` of class codes, which are never scaled or averaged.
        """


@dataclass(frozen=True)
class Wrapper:
    """A base for views that take their grid, blocks and band count from another."""

    source: View

    @property
    def grid(self) -> Grid:
        return self.source.grid

    @property
    def block(self) -> tuple[int, int]:
        return self.source.block

    @property
    def count(self) -> int:
        return self.source.count

    @property
    def parts(self) -> tuple[View]:
        return (self.source,)


class Patch(NamedTuple):
    """A window's pixels, with `halo` more on every side. Beyond the scene, those are not valid."""

    padded: Pixels
    halo: int

    @property
    def values(self) -> np.ndarray:
        return self.padded.values[:, *self._core]

    @property
    def valid(self) -> np.ndarray:
        return self.padded.valid[self._core]

    @property
    def _core(self) -> tuple[slice, slice]:
        return (slice(self.halo, -self.halo or None),) * 2


@dataclass(frozen=True)
class SceneReader:
    """Reads a view with the halo that its features need. The name is for messages."""

    name: str
    view: View
    halo: int = 0
    whole: Patch | None = field(default=None, compare=False)  # a small scene that was read already

    @property
    def grid(self) -> Grid:
        return self.view.grid

    def tiles(self, side: int | None = None, extra_bands: int = 0) -> list[Window]:
        """Cut the scene into squares of that side, or by default into `block_tiles`."""
        if side:
            return list(tiles(self.grid.window, side, side))
        return block_tiles(self.grid, self.view.block, self.view.count + extra_bands)

    def read(self, window: Window) -> Patch:
        if self.whole and window == self.grid.window:
            return self.whole
        outer = grown(window, self.halo, self.grid)
        values, valid, filled = self.view.read(outer)
        lacking = [
            (self.halo - inner.start, self.halo - (size - inner.stop))
            for inner, size in zip(slices(window, outer), valid.shape, strict=True)
        ]
        if np.any(lacking):
            values, valid = np.pad(values, [(0, 0), *lacking]), np.pad(valid, lacking)
        return Patch(Pixels(values, valid, filled), self.halo)


def block_tiles(
    grid: Grid, block: tuple[int, int], bands: int, pixels: int = _TILE_PIXELS
) -> list[Window]:
    """Cut a grid into tiles of about `pixels`, in whole blocks so that none is decoded twice.

    Tiles are smaller when there are many bands, for memory, and in a small scene, for the cores.
    """
    most = min(pixels, _TILE_VALUES // bands, max(1 << 16, grid.height * grid.width // 16))
    rows, columns = min(block[0], grid.height), min(block[1], grid.width)
    rows = max(1, min(rows, 4 * _TILE_VALUES // (columns * bands)))
    columns = min(grid.width, columns * max(1, math.isqrt(most) // columns))
    rows *= max(1, most // (rows * columns))
    return list(tiles(grid.window, rows, columns))


def walk(view: View) -> Iterator[View]:
    yield view
    for part in view.parts:
        yield from walk(part)


def nothing(count: int, window: Window) -> Pixels:
    """Make a window's worth of invalid pixels, in the narrowest type."""
    shape = window.height, window.width
    return Pixels(np.zeros((count, *shape), np.uint8), np.zeros(shape, np.bool_))
