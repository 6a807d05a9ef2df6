"""Reading a raster on another grid, by nearest neighbour from its full resolution.

A pixel's source follows from its place in the whole grid alone. GDAL's warper approximates along
the rows of each request, so with it the tile size could change a map.
"""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np
from affine import Affine
from rasterio.windows import Window

from svmap.raster.grid import Grid, Points, slices, span, tiles

# Gives (layers, rows, columns) values and (rows, columns) validity for a window of the source.
Reader = Callable[[Window], tuple[np.ndarray, np.ndarray]]

_KNOT_SPACING = 16  # between the pixels that are transformed exactly
_MOST_SOURCE_PIXELS = 1 << 22
_NUDGE = 1e-6  # A centre on the edge between two source pixels always takes the later one.


@dataclass(frozen=True)
class Alignment:
    source: Grid
    target: Grid

    @cached_property
    def affine(self) -> Affine | None:
        """From target to source pixels, if the grids share a projection under whatever name."""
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
        corners = Alignment(self.target, self.source)._exact(*(centre + np.eye(3, 2, -1)).T)
        across, down = np.hypot(*(np.array(axis[1:]) - axis[0] for axis in corners))
        if not np.isfinite(across * down):
            return 1.0, 1.0
        if self.affine is None:  # Pixels in degrees are oblong, and the target's should not be.
            across = down = np.sqrt(across * down)
        return _simple(across), _simple(down)

    @cached_property
    def reach(self) -> np.ndarray:
        """(top, bottom, left, right): the target pixels whose centres the source may cover.

        It may go beyond the target, and is not finite where the source leaves the projection.
        """
        steps = [np.linspace(0, n, 41) for n in self.source.shape[::-1]]
        columns, rows = Alignment(self.target, self.source)._exact(*np.meshgrid(*steps))
        edges = np.array([rows.min(), rows.max(), columns.min(), columns.max()])
        return np.floor(edges + np.tile([0.499, 0.501], 2))

    @cached_property
    def footprint(self) -> Window | None:
        """A window of the target that holds all that the source covers."""
        if not np.isfinite(self.reach).all():
            return self.target.window
        top, bottom, left, right = self.reach
        if self.affine is None:
            # Edges bulge between the points that were tried. And far from its home a projection
            # folds, so that the source's outline bounds nothing.
            margin = 2 + 0.002 * max(bottom - top, right - left)
            columns, rows = np.meshgrid(*(np.linspace(0, n, 5) for n in self.target.shape[::-1]))
            covered = self._inside(*self._exact(columns, rows))
            rows, columns = np.r_[top, bottom, rows[covered]], np.r_[left, right, columns[covered]]
            top, bottom = min(rows) - margin, max(rows) + margin
            left, right = min(columns) - margin, max(columns) + margin
        top, bottom = np.clip([top, bottom], 0, self.target.height).astype(int)
        left, right = np.clip([left, right], 0, self.target.width).astype(int)
        return span(top, bottom, left, right) if top < bottom and left < right else None

    def read(self, reader: Reader, window: Window) -> tuple[np.ndarray, np.ndarray] | None:
        """What `reader` gives, on a window of the target. None where the source is not."""
        if self.source == self.target:
            return reader(window)
        columns, rows = self._positions(window)
        inside = self._inside(columns, rows)
        if not inside.any():
            return None
        (rows, top, bottom), (columns, left, right) = (
            _indices(rows, inside),
            _indices(columns, inside),
        )
        if (bottom - top) * (right - left) > max(_MOST_SOURCE_PIXELS, 4 * inside.size):
            return self._read_in_quarters(reader, window)
        values, valid = reader(span(top, bottom, left, right))
        return _pick(values, rows, columns), _pick(valid, rows, columns) & inside

    def _read_in_quarters(self, reader: Reader, window: Window) -> tuple[np.ndarray, np.ndarray]:
        values, valid = None, np.zeros((window.height, window.width), np.bool_)
        for part in tiles(window, -(-window.height // 2), -(-window.width // 2)):
            if found := self.read(reader, part):
                if values is None:
                    values = np.zeros((len(found[0]), *valid.shape), found[0].dtype)
                values = values.astype(np.result_type(values, found[0]), copy=False)
                values[:, *slices(part, window)], valid[slices(part, window)] = found
        assert values is not None
        return values, valid

    def _exact(self, columns: np.ndarray, rows: np.ndarray) -> Points:
        return self.source.to_pixels(*self.target.to_world(columns, rows), self.target.crs)

    def _inside(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return ((columns >= 0) & (columns < self.source.width)) & (
            (rows >= 0) & (rows < self.source.height)
        )

    def _positions(self, window: Window) -> Points:
        """The source coordinates of the window's pixel centres, in shapes that broadcast."""
        rows, columns = np.ogrid[window.toslices()]
        if (affine := self.affine) is not None:
            x, y = affine.a * (columns + 0.5) + affine.c, affine.e * (rows + 0.5) + affine.f
            if affine.b or affine.d:
                x, y = x + affine.b * (rows + 0.5), y + affine.d * (columns + 0.5)
            return x + _NUDGE, y + _NUDGE

        (row, down), (column, across) = (
            np.divmod(rows[:, 0], _KNOT_SPACING),
            np.divmod(columns[0], _KNOT_SPACING),
        )
        knots = [np.arange(k[0], k[-1] + 2) * _KNOT_SPACING + 0.5 for k in (column, row)]
        row, column = row - row[0], column - column[0]

        @np.errstate(invalid="ignore")
        def between(exact: np.ndarray) -> np.ndarray:
            lines = exact[:, column] + np.diff(exact, axis=1)[:, column] * (across / _KNOT_SPACING)
            return lines[row] + np.diff(lines, axis=0)[row] * (down[:, None] / _KNOT_SPACING)

        x, y = self._exact(*np.meshgrid(*knots))
        return between(x) + _NUDGE, between(y) + _NUDGE


def _simple(ratio: float) -> float:
    """1/3 rather than 0.3333333334, so that a grid scaled by it keeps its edges in place."""
    fraction = float(Fraction(ratio).limit_denominator(100))
    return fraction if abs(fraction / ratio - 1) < 1e-6 else float(ratio)


def _indices(positions: np.ndarray, inside: np.ndarray) -> tuple[np.ndarray, int, int]:
    """Indices from the first source pixel in use, and the range of those in use."""
    axes = tuple(axis for axis in (0, 1) if positions.shape[axis] == 1)
    used = inside.any(axis=axes, keepdims=True)
    first, last = int(positions[used].min()), int(positions[used].max())
    return np.where(used, positions, first).astype(np.intp) - first, first, last + 1


def _pick(array: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    if rows.shape[1] == 1 and columns.shape[0] == 1:
        return array.take(columns[0], axis=-1).take(rows[:, 0], axis=-2)
    return array[..., rows, columns]
