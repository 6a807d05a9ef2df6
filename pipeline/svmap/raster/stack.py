"""Stack the bands of several scenes, such as band files, dates or terrain."""

import math
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from rasterio.windows import Window

from svmap.errors import InputError
from svmap.raster.bands import Bands
from svmap.raster.collar import WHITE, Collar
from svmap.raster.file import blank_of, files_of
from svmap.raster.grid import Grid
from svmap.raster.names import dates_in
from svmap.raster.source import Pixels, Scene, View
from svmap.raster.warp import Alignment, Regridded, footprint_of, on_grid, require_alignable

_FEWEST_BLANKS = 3  # Height and slope are both 0 at sea.


class Blanks(NamedTuple):
    """Some bands of files that mark no fill. A pixel is fill if at least `fewest` of them are 0."""

    values: Mapping[int, float]  # by band, what a stored 0 reads as
    fewest: int


@dataclass(frozen=True)
class Unreadable:
    """An entry that failed to open. Its error is raised only if it is used."""

    error: InputError
    notes: tuple[str, ...] = ()

    @property
    def bands(self) -> Bands:
        return Bands(("b1",), named=False, trouble=str(self.error), unreadable=("b1",))

    def view(self, bands: Sequence[int], coded: Collection[int] = ()) -> View:
        raise self.error


@dataclass(frozen=True)
class Stack:
    entries: Mapping[str, Scene]
    resolution: float | None = None

    @cached_property
    def bands(self) -> Bands:
        return Bands.stacked({key: entry.bands for key, entry in self.entries.items()})

    @property
    def notes(self) -> list[str]:
        return [note for entry in self.entries.values() for note in entry.notes]

    def view(self, bands: Sequence[int], coded: Collection[int] = ()) -> View:
        """Stack the bands on the first entry's extent, at the finest resolution among them."""
        views, codes, rows, start = dict[str, View](), dict[str, list[int]](), [], 0
        for key, entry in self.entries.items():
            stop = start + len(entry.bands.names)
            if own := [at for at, band in enumerate(bands) if start <= band < stop]:
                codes[key] = [k for k, at in enumerate(own) if at in coded]
                views[key] = entry.view([bands[at] - start for at in own], codes[key])
                rows.append(own)
            start = stop
        grid = self._frame(views)
        for key, view in views.items():
            require_alignable(view.grid, grid, f"The stack's entry '{key}'")
        unmarked = [
            (key, own, blank)
            for (key, view), own in zip(views.items(), rows, strict=True)
            if not codes[key] and (blank := blank_of(view)) is not None
        ]
        blanks = _blanks([self.bands.names[band] for band in bands], unmarked)
        white = {own[0]: key for key, own, _ in unmarked if _is_plain_byte(views[key])}
        wanted = grid.at_resolution(self.resolution) if self.resolution else None
        if wanted and not blanks:  # Fill has to be found before it is averaged with its neighbours.
            grid = wanted
        else:
            measured = [view for key, view in views.items() if len(codes[key]) < view.count]
            sizes = (Alignment(view.grid, grid).pixel_size for view in measured or views.values())
            if abs(math.prod(finest := min(sizes, key=math.prod)) - 1) > 0.02:
                grid = grid.scaled(*finest)
        parts = {key: on_grid(view, grid, codes[key]) for key, view in views.items()}
        for key, part in parts.items():
            if not footprint_of(part):
                raise InputError(
                    f"The stack's entry '{key}' covers {views[key].grid.extent()}, which misses "
                    f"the first entry's {grid.extent()}. To join neighbours, use `mosaic`."
                )
        collar = None
        if len(white) >= _FEWEST_BLANKS:
            files = tuple(parts[key] for key in white.values())
            image = Stacked(grid, files, [[k] for k in range(len(files))])
            collar = Collar(image, os.urandom(16)), min(white)
        stacked = Stacked(grid, tuple(parts.values()), rows, blanks, collar)
        return on_grid(stacked, wanted or grid, coded)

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
    blanks: Sequence[Blanks] = ()
    collar: tuple[Collar, int] | None = None  # with one of its bands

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
        fill = np.zeros_like(valid)
        for blanks, fewest in self.blanks:
            fill |= (
                np.sum([values[row] == blank for row, blank in blanks.items()], axis=0) >= fewest
            )
        if self.collar and (values[self.collar[1]] == WHITE).any():
            fill |= self.collar[0].covers(window)
        return Pixels(values, valid & ~fill, filled or bool((valid & fill).any()))


def _blanks(names: Sequence[str], unmarked: Sequence[tuple[str, list[int], float]]) -> list[Blanks]:
    """Say which zeros are fill, from each unmarked entry's key, bands and stored 0."""
    found = []
    lone = {own[0]: blank for _, own, blank in unmarked if len(own) == 1}
    if len(lone) >= max(2, fewest := min(_FEWEST_BLANKS, len(names))):
        # In most of them, since terrain has values beyond the edge of an image.
        found.append(Blanks(lone, max(len(lone) // 2 + 1, fewest)))
    owners = {row: (key, blank) for key, own, blank in unmarked for row in own}
    dates = dates_in(names) if len(unmarked) > 1 else []
    for date in dates if len(dates) > 1 else ():
        # A file finds the fill of the dates that lie within it.
        if set(date) <= owners.keys() and len({owners[row][0] for row in date}) > 1:
            found.append(Blanks({row: owners[row][1] for row in date}, len(date)))
    return found


def _is_plain_byte(view: View) -> bool:
    bands = [band for file in files_of(view) for band in file.stored_bands]
    return [(band.dtype, band.scale, band.offset) for band in bands] == [("uint8", 1, 0)]
