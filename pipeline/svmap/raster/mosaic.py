"""Join scenes of the same bands, by the first valid pixel or by the median."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from rasterio.windows import Window, intersect, intersection

from svmap.errors import InputError
from svmap.raster.bands import Bands
from svmap.raster.codes import commonest
from svmap.raster.file import blank_of
from svmap.raster.grid import Grid, around, slices, span, tiles
from svmap.raster.matching import match_bands
from svmap.raster.source import Pixels, Scene, View, nothing
from svmap.raster.warp import Alignment, footprint_of, on_grid, require_alignable

_MOST_LAYERED_VALUES = 1 << 25
_Read = Callable[[View, Window], Pixels]


@dataclass(frozen=True)
class Mosaic:
    entries: Sequence[tuple[str, Scene]]  # each with a title for messages
    median: bool
    resolution: float | None = None

    @property
    def bands(self) -> Bands:
        return self.entries[0][1].bands

    @property
    def notes(self) -> list[str]:
        return [note for _, entry in self.entries for note in entry.notes]

    def view(self, bands: Sequence[int], coded: Collection[int] = ()) -> View:
        """Join the bands on the first entry's grid, extended to cover every entry."""
        names = [self.bands.names[band] for band in bands]
        views = [
            entry.view(match_bands(self.bands, names, entry.bands, title), coded)
            for title, entry in self.entries
        ]
        lattice = views[0].grid.at_resolution(self.resolution) if self.resolution else views[0].grid
        for (title, _), view in zip(self.entries, views, strict=True):
            require_alignable(view.grid, views[0].grid, title)
        bounds = np.array([Alignment(view.grid, lattice).bounds for view in views])
        if not np.isfinite(bounds).all():
            raise InputError(
                f"Some entries lie outside the CRS of {self.entries[0][0]}. Map them apart."
            )
        (top, _, left, _), (_, bottom, _, right) = bounds.min(axis=0), bounds.max(axis=0)
        grid = lattice.cropped(span(top, bottom, left, right))
        titles = tuple(title for title, _ in self.entries)
        parts = tuple(on_grid(view, grid, coded) for view in views)
        return Joined(grid, parts, titles, self.median, tuple(coded))


@dataclass(frozen=True)
class Joined:
    """A view of a `Mosaic`."""

    grid: Grid
    parts: tuple[View, ...]
    titles: tuple[str, ...]
    median: bool
    coded: tuple[int, ...]  # the bands that take the commonest value in place of the median

    @property
    def count(self) -> int:
        return self.parts[0].count

    @property
    def block(self) -> tuple[int, int]:
        return self.parts[0].block

    def read(self, window: Window) -> Pixels:
        join = self._median if self.median else self._first
        blank = blank_of(self) if self.count == 1 else None
        if blank is None:
            return join(window, lambda part, window: part.read(window))
        # In a lone band, 0 may be fill or data. It counts only where no entry has anything else.
        zero = np.zeros((window.height, window.width), np.bool_)

        def without_zeros(part: View, inner: Window) -> Pixels:
            values, valid, filled = part.read(inner)
            zero[slices(inner, window)] |= valid & (values[0] == blank)
            return Pixels(values, valid & (values[0] != blank), filled)

        values, valid, filled = join(window, without_zeros)
        return Pixels(np.where(valid, values, blank), valid | zero, filled)

    def _overlaps(self, window: Window) -> Iterator[tuple[View, Window]]:
        for part in self.parts:
            if (footprint := footprint_of(part)) and intersect(window, footprint):
                yield part, intersection(window, footprint)

    def _first(self, window: Window, read: _Read) -> Pixels:
        joined = nothing(self.count, window)
        for part, overlap in self._overlaps(window):
            if (lacking := ~joined.valid[slices(overlap, window)]).any():
                needed = around(lacking, overlap)
                joined = joined.patched(read(part, needed), slices(needed, window))
        return joined

    def _median(self, window: Window, read: _Read) -> Pixels:
        values = np.zeros((self.count, window.height, window.width))
        valid, filled = np.zeros(values.shape[1:], np.bool_), False
        depth = max(1, len(list(self._overlaps(window))))
        rows = max(1, _MOST_LAYERED_VALUES // (depth * self.count * window.width))
        for strip in tiles(window, rows, self.grid.width):
            # Infinity sorts last, so each pixel's valid values come first.
            layers = np.full((self.count, strip.height, strip.width, depth), np.inf)
            counts = np.zeros((strip.height, strip.width), np.intp)
            for layer, (part, overlap) in enumerate(self._overlaps(strip)):
                pixels, inner = read(part, overlap), slices(overlap, strip)
                np.copyto(layers[:, *inner, layer], pixels.values, where=pixels.valid)
                counts[inner] += pixels.valid
                filled |= pixels.filled
            layers.sort(axis=-1)
            low, high = (
                np.take_along_axis(layers, middle[None, :, :, None], axis=-1)[..., 0]
                for middle in (np.maximum(counts - 1, 0) // 2, counts // 2)
            )
            inner = slices(strip, window)
            values[:, *inner], valid[inner] = low / 2 + high / 2, counts > 0
            for band in self.coded:
                values[band, *inner] = commonest(layers[band])
        return Pixels(values, valid, filled)
