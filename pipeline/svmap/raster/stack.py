"""Stack the bands of several scenes, such as band files, dates or terrain."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from rasterio.windows import Window

from svmap.errors import InputError
from svmap.raster.bands import Bands
from svmap.raster.file import blank_of
from svmap.raster.grid import Grid
from svmap.raster.source import Pixels, Scene, View
from svmap.raster.warp import Alignment, Regridded, footprint_of, on_grid, require_alignable

_FEWEST_BLANKS = 3  # Height and slope are both 0 at sea.


@dataclass(frozen=True)
class Unreadable:
    """An entry that failed to open. Its error is raised only if it is used."""

    error: InputError
    notes: tuple[str, ...] = ()

    @property
    def bands(self) -> Bands:
        return Bands(("b1",), named=False, trouble=str(self.error))

    def view(self, bands: Sequence[int]) -> View:
        raise self.error


@dataclass(frozen=True)
class Stack:
    entries: Mapping[str, Scene]
    resolution: float | None = None

    @cached_property
    def bands(self) -> Bands:
        names, optional = list[str](), list[str]()
        for key, entry in self.entries.items():
            own = entry.bands
            renamed = {name: key if len(own.names) == 1 else f"{key}_{name}" for name in own.names}
            names += renamed.values()
            optional += [renamed[name] for name in own.optional]
        if len({name.casefold() for name in names}) < len(names):
            raise InputError(
                f"The entries {', '.join(self.entries)} give two bands one name. Rename one."
            )
        trouble = next(filter(None, (entry.bands.trouble for entry in self.entries.values())), "")
        several = tuple(key for key, entry in self.entries.items() if len(entry.bands.names) > 1)
        return Bands(tuple(names), True, tuple(optional), trouble, several)

    @property
    def notes(self) -> list[str]:
        return [note for entry in self.entries.values() for note in entry.notes]

    def view(self, bands: Sequence[int]) -> View:
        """Stack the bands on the first entry's extent, at the finest resolution among them."""
        views, rows, start = dict[str, View](), [], 0
        for key, entry in self.entries.items():
            stop = start + len(entry.bands.names)
            if own := [at for at, band in enumerate(bands) if start <= band < stop]:
                views[key] = entry.view([bands[at] - start for at in own])
                rows.append(own)
            start = stop
        grid = self._frame(views)
        for key, view in views.items():
            require_alignable(view.grid, grid, f"The stack's entry '{key}'")
        blanks = {
            row: blank
            for (row, *_), view in zip(rows, views.values(), strict=True)
            if (blank := blank_of(view)) is not None
        }
        if len(blanks) < max(2, min(_FEWEST_BLANKS, len(bands))):
            blanks = {}
        wanted = grid.at_resolution(self.resolution) if self.resolution else None
        if wanted and not blanks:  # Fill has to be found before it is averaged into its neighbours.
            grid = wanted
        else:
            sizes = (Alignment(view.grid, grid).pixel_size for view in views.values())
            if abs(math.prod(finest := min(sizes, key=math.prod)) - 1) > 0.02:
                grid = grid.scaled(*finest)
        parts = {key: on_grid(view, grid) for key, view in views.items()}
        for key, part in parts.items():
            if not footprint_of(part):
                raise InputError(
                    f"The stack's entry '{key}' covers {views[key].grid.extent()}, which misses "
                    f"the first entry's {grid.extent()}. To join neighbours, use `mosaic`."
                )
        return on_grid(Stacked(grid, tuple(parts.values()), rows, blanks), wanted or grid)

    def _frame(self, views: Mapping[str, View]) -> Grid:
        key = next(key for key, entry in self.entries.items() if not isinstance(entry, Unreadable))
        first = self.entries[key]
        try:
            return (views.get(key) or first.view(first.bands.usual[:1])).grid
        except InputError:  # It is not in use.
            return next(iter(views.values())).grid


@dataclass(frozen=True)
class Stacked:
    """A view of a `Stack`."""

    grid: Grid
    parts: tuple[View, ...]
    rows: Sequence[list[int]]  # where each part's bands go
    blanks: Mapping[int, float]  # by band, what a stored 0 reads as in a file that marks no fill

    @property
    def count(self) -> int:
        return sum(map(len, self.rows))

    @property
    def block(self) -> tuple[int, int]:
        return min(self.parts, key=lambda part: isinstance(part, Regridded)).block

    def read(self, window: Window) -> Pixels:
        values, valid, filled = None, np.ones((window.height, window.width), np.bool_), False
        for part, rows in zip(self.parts, self.rows, strict=True):
            pixels = part.read(window)
            if values is None:
                values = np.empty((self.count, *valid.shape), pixels.values.dtype)
            values = values.astype(np.result_type(values, pixels.values), copy=False)
            values[rows] = pixels.values
            valid &= pixels.valid
            filled |= pixels.filled
        assert values is not None
        if self.blanks:
            # In most of them, since terrain has values beyond the edge of an image.
            zeros = np.sum([values[row] == blank for row, blank in self.blanks.items()], axis=0)
            fewest = max(len(self.blanks) // 2 + 1, min(_FEWEST_BLANKS, self.count))
            fill = valid & (zeros >= fewest)
            valid, filled = valid & ~fill, filled or bool(fill.any())
        return Pixels(values, valid, filled)
