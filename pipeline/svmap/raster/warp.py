"""Read a view on another grid: the nearest pixel where that is finer, and the mean where coarser.

A pixel's source follows from its place in the whole grid alone. GDAL's warper approximates along
the rows of each request, so with it the tile size could change a map.
"""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np
from affine import Affine
from rasterio.windows import Window, intersect

from svmap.errors import InputError
from svmap.raster.codes import commonest
from svmap.raster.grid import Coordinates, Grid, slices, span, tiles
from svmap.raster.source import Pixels, View, nothing

_KNOT_SPACING = 16  # between the pixels that are transformed exactly
_MOST_ERROR = 0.125  # of interpolating between them, in source pixels, as in gdalwarp
_MOST_SOURCE_PIXELS = 1 << 22
_NUDGE = 1e-6  # A centre on the edge between two source pixels always takes the later one.
_MOST_STEPS = 32  # samples along a pixel's side
_MOST_FINE_VALUES = 1 << 23


@dataclass(frozen=True)
class Alignment:
    """Maps the pixels of a target grid to the nearest pixels of a source grid."""

    source: Grid
    target: Grid

    @cached_property
    def affine(self) -> Affine | None:
        """The map from target to source pixels, if the grids share a projection by any name."""
        if self.source == self.target:
            return Affine.identity()
        if self.source.gcps or self.target.gcps:
            return None
        affine = ~self.source.transform @ self.target.transform
        columns, rows = np.meshgrid(*(np.linspace(0, n, 3) for n in self.target.shape[::-1]))
        same = np.allclose(affine @ (columns, rows), self._exact(columns, rows), rtol=0, atol=1e-3)
        return affine if same else None

    @cached_property
    def pixel_size(self) -> tuple[float, float]:
        """A source pixel's width and height in target pixels."""
        centre = np.array(self.source.shape[::-1]) / 2
        corners = self._in_one_piece(*(centre + np.eye(3, 2, -1)).T)
        across, down = np.hypot(*(np.array(axis[1:]) - axis[0] for axis in corners))
        if not np.isfinite(across * down):
            return 1.0, 1.0
        if self.affine is None:  # Pixels in degrees are oblong, and the target's should not be.
            across = down = np.sqrt(across * down)
        return _simple(across), _simple(down)

    @cached_property
    def bounds(self) -> np.ndarray:
        """The (top, bottom, left, right) of the target pixels that the source may cover.

        It may go beyond the target, and is not finite where the source leaves the projection.
        """
        steps = [np.linspace(0, n, 41) for n in self.source.shape[::-1]]
        columns, rows = self._in_one_piece(*np.meshgrid(*steps))
        edges = np.array([rows.min(), rows.max(), columns.min(), columns.max()])
        return np.floor(edges + np.tile([0.499, 0.501], 2))

    @cached_property
    def footprint(self) -> Window | None:
        """A window of the target that holds all that the source covers."""
        if not np.isfinite(self.bounds).all():
            return self.target.window
        top, bottom, left, right = self.bounds
        if (lap := self.target.lap) and (right > lap or left + lap < self.target.width):
            left, right = 0, self.target.width  # It leaves by one side and returns by the other.
        if self.affine is None:
            # Edges bulge between the points that were tried. And far from its home a projection
            # folds, so that the source's outline bounds nothing.
            margin = 2 + 0.002 * max(bottom - top, right - left)
            columns, rows = np.meshgrid(*(np.linspace(0, n, 5) for n in self.target.shape[::-1]))
            x, y = self._exact(columns, rows)
            covered = self._inside(self.source.wrapped(x), y)
            rows, columns = np.r_[top, bottom, rows[covered]], np.r_[left, right, columns[covered]]
            top, bottom = min(rows) - margin, max(rows) + margin
            left, right = min(columns) - margin, max(columns) + margin
        top, bottom = np.clip([top, bottom], 0, self.target.height).astype(int)
        left, right = np.clip([left, right], 0, self.target.width).astype(int)
        return span(top, bottom, left, right) if top < bottom and left < right else None

    def read(self, reader: Callable[[Window], Pixels], window: Window) -> Pixels | None:
        """Read a window of the target through the source's `reader`, or None outside the source."""
        if self.source == self.target:
            return reader(window)
        columns, rows = self._positions(window)
        columns, rows = self.source.wrapped(columns + _NUDGE), rows + _NUDGE
        inside = self._inside(columns, rows)
        return _gather(reader, columns, rows, inside) if inside.any() else None

    def _exact(self, columns: np.ndarray, rows: np.ndarray) -> Coordinates:
        x, y = self.target.to_world(columns, rows)
        return self.source.to_unwrapped_pixels(x, y, self.target.crs)

    @np.errstate(invalid="ignore")
    def _in_one_piece(self, columns: np.ndarray, rows: np.ndarray) -> Coordinates:
        """Convert neighbouring source pixels to the target's, unbroken by the antimeridian."""
        columns, rows = Alignment(self.target, self.source)._exact(columns, rows)
        if lap := self.target.lap:
            for axis in range(columns.ndim):
                columns = np.unwrap(columns, period=lap, axis=axis)
            columns = columns + (self.target.wrapped(middle := columns.mean()) - middle)
        return columns, rows

    def _inside(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        height, width = self.source.shape
        return ((columns >= 0) & (columns < width)) & ((rows >= 0) & (rows < height))

    def _positions(self, window: Window) -> Coordinates:
        """Return the source coordinates of the pixel centres, in shapes that broadcast."""
        rows, columns = np.ogrid[window.toslices()]
        if (affine := self.affine) is not None:
            x, y = affine.a * (columns + 0.5) + affine.c, affine.e * (rows + 0.5) + affine.f
            if affine.b or affine.d:
                x, y = x + affine.b * (rows + 0.5), y + affine.d * (columns + 0.5)
            return x, y

        row, down = np.divmod(rows[:, 0], _KNOT_SPACING)
        column, across = np.divmod(columns[0], _KNOT_SPACING)
        knots = [np.arange(k[0] - 1, k[-1] + 3) * _KNOT_SPACING + 0.5 for k in (column, row)]
        row, column = row - row[0], column - column[0]

        @np.errstate(invalid="ignore")
        def between(exact: np.ndarray) -> np.ndarray:
            lines = exact[:, column] + np.diff(exact, axis=1)[:, column] * (across / _KNOT_SPACING)
            return lines[row] + np.diff(lines, axis=0)[row] * (down[:, None] / _KNOT_SPACING)

        at_knots = np.array(self._exact(*np.meshgrid(*knots)))
        x, y = map(between, at_knots[:, 1:-1, 1:-1])
        # Interpolation fails across the antimeridian, round a pole and at a projection's edge.
        if not (smooth := _is_bilinear(at_knots)).all():
            at = np.nonzero(~smooth[row][:, column])
            x[at], y[at] = self._exact(columns[0, at[1]] + 0.5, rows[at[0], 0] + 0.5)
        return x, y


@np.errstate(invalid="ignore")
def _is_bilinear(knots: np.ndarray) -> np.ndarray:
    """Mark the squares between the inner knots of (axis, row, column) that can be interpolated."""
    bends = np.diff(knots[:, :, 1:-1], 2, axis=1), np.diff(knots[:, 1:-1], 2, axis=2)
    straight = np.abs(bends).max(axis=(0, 1)) < 8 * _MOST_ERROR  # A chord is off by an eighth.
    sides = straight[1:] & straight[:-1]
    return sides[:, 1:] & sides[:, :-1]


def _gather(
    reader: Callable[[Window], Pixels], columns: np.ndarray, rows: np.ndarray, wanted: np.ndarray
) -> Pixels:
    """Read the source at the `wanted` positions, in halves if they span too much of it."""
    down, top, bottom = _indices(rows, wanted)
    across, left, right = _indices(columns, wanted)
    if (bottom - top) * (right - left) <= max(_MOST_SOURCE_PIXELS, 4 * wanted.size):
        values, valid, filled = reader(span(top, bottom, left, right))
        return Pixels(_pick(values, down, across), _pick(valid, down, across) & wanted, filled)
    is_wide = right - left > bottom - top
    half = columns < (left + right) // 2 if is_wide else rows < (top + bottom) // 2
    first, second = (_gather(reader, columns, rows, wanted & own) for own in (half, ~half))
    return first.patched(second, (slice(None), slice(None)))


def _simple(ratio: float) -> float:
    """Prefer 1/3 to 0.3333333334, so that a grid scaled by it keeps its edges in place."""
    fraction = float(Fraction(ratio).limit_denominator(100))
    return fraction if abs(fraction / ratio - 1) < 1e-6 else float(ratio)


def _indices(positions: np.ndarray, inside: np.ndarray) -> tuple[np.ndarray, int, int]:
    """Return indices from the first source pixel in use, and the range of those in use."""
    axes = tuple(axis for axis in (0, 1) if positions.shape[axis] == 1)
    used = inside.any(axis=axes, keepdims=True)
    first, last = int(positions[used].min()), int(positions[used].max())
    return np.where(used, positions, first).astype(np.intp) - first, first, last + 1


def _pick(array: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    if rows.shape[1] == 1 and columns.shape[0] == 1:
        return array.take(columns[0], axis=-1).take(rows[:, 0], axis=-2)
    return array[..., rows, columns]


def on_grid(view: View, grid: Grid, coded: Collection[int] = ()) -> View:
    return view if view.grid == grid else Regridded(view, grid, tuple(coded))


def footprint_of(view: View) -> Window | None:
    """Return a window that holds all of a view's data, or None if its source misses its grid."""
    return view.footprint if isinstance(view, Regridded) else view.grid.window


def require_alignable(grid: Grid, frame: Grid, what: str) -> None:
    by_transform = grid.has_lattice and frame.has_lattice
    if grid != frame and not (by_transform and bool(grid.crs) == bool(frame.crs)):
        raise InputError(
            f"{what} covers {grid.extent()}, and the scene {frame.extent()}. To be aligned, both "
            "need a CRS and a geotransform. Georeference or warp it."
        )


@dataclass(frozen=True)
class Regridded:
    source: View
    grid: Grid
    coded: tuple[int, ...] = ()  # the bands that take the commonest value in place of the mean

    @property
    def count(self) -> int:
        return self.source.count

    @property
    def parts(self) -> tuple[View]:
        return (self.source,)

    @property
    def block(self) -> tuple[int, int]:
        rows, columns = self.source.block
        if columns >= self.source.grid.width:  # Strips, which are read at any height.
            return 1, self.grid.width
        return max(1, rows // self._steps), max(1, columns // self._steps)

    @cached_property
    def footprint(self) -> Window | None:
        return Alignment(self.source.grid, self.grid).footprint

    @cached_property
    def _steps(self) -> int:
        fineness = 1 / math.sqrt(math.prod(Alignment(self.source.grid, self.grid).pixel_size))
        return min(max(1, math.floor(fineness + 0.51)), _MOST_STEPS)

    @cached_property
    def _alignment(self) -> Alignment:
        fine = self.grid if self._steps == 1 else self.grid.scaled(1 / self._steps, 1 / self._steps)
        return Alignment(self.source.grid, fine)

    def read(self, window: Window) -> Pixels:
        if not (self.footprint and intersect(window, self.footprint)):
            return nothing(self.count, window)
        if self._steps == 1:
            return self._nearest(window)
        values = np.empty((self.count, window.height, window.width))
        valid, filled = np.empty(values.shape[1:], np.bool_), False
        side = max(1, math.isqrt(_MOST_FINE_VALUES // max(1, self.count)) // self._steps)
        for part in tiles(window, side, side):
            fine = self._nearest(Window(*(self._steps * n for n in part.flatten())))
            inner, filled = slices(part, window), filled or fine.filled
            values[:, *inner], valid[inner] = _means(fine, self._steps)
            for band in self.coded:
                values[band, *inner] = _modes(fine.values[band], fine.valid, self._steps)
        return Pixels(values, valid, filled)

    def _nearest(self, window: Window) -> Pixels:
        return self._alignment.read(self.source.read, window) or nothing(self.count, window)


def _means(fine: Pixels, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Average the valid samples, added in a fixed order. A pixel needs half to be valid."""
    values = np.where(fine.valid, fine.values, 0)
    totals = np.zeros(values[:, ::steps, ::steps].shape)
    counts = np.zeros(totals.shape[1:], np.int16)
    for row in range(steps):
        for column in range(steps):
            totals += values[:, row::steps, column::steps]
            counts += fine.valid[row::steps, column::steps]
    return totals / np.maximum(counts, 1), 2 * counts >= steps * steps


def _modes(codes: np.ndarray, valid: np.ndarray, steps: int) -> np.ndarray:
    rows, columns = (size // steps for size in codes.shape)
    samples = np.where(valid, codes, np.inf).reshape(rows, steps, columns, steps).swapaxes(1, 2)
    return commonest(samples.reshape(rows, columns, -1))
