"""Say where a raster's pixels lie on the ground, and how large they are there."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise, product
from typing import Any, Self

import numpy as np
import pyproj
from affine import Affine
from rasterio.control import GroundControlPoint
from rasterio.transform import GCPTransformer
from rasterio.windows import Window

from svmap.errors import InputError

MAX_PIXELS = 10**11

Coordinates = tuple[np.ndarray, np.ndarray]
_KNOTS = 17
_SQUARE_METRES = 10_000


@dataclass(frozen=True)
class Grid:
    """A raster's size and place. Pixel coordinates are (column, row) from its outer corner."""

    height: int
    width: int
    transform: Affine
    crs: str | None  # WKT
    gcps: tuple[tuple[float, ...], ...] = ()  # (row, column, x, y, z), in place of `transform`

    @classmethod
    def of(cls, dataset: Any) -> Self:
        crs, points = dataset.crs, []
        if dataset.transform.is_identity and dataset.gcps[0]:
            points, crs = dataset.gcps
        gcps = tuple((point.row, point.col, point.x, point.y, point.z or 0.0) for point in points)
        wkt = crs.to_wkt(version="WKT2_2019") if crs else None
        return cls(dataset.height, dataset.width, dataset.transform, wkt, gcps)

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def window(self) -> Window:
        return Window(0, 0, self.width, self.height)

    @property
    def is_placed(self) -> bool:
        return bool(self.gcps) or not self.transform.is_identity

    @property
    def has_lattice(self) -> bool:
        """Whether a geotransform places the pixels."""
        return not self.gcps and not self.transform.is_identity

    @property
    def lap(self) -> float | None:
        """The number of columns once round the globe, if the columns are longitudes."""
        a, b, _, d, _, _ = self.transform[:6]
        turn = full_turn(self.crs) if self.has_lattice and a and not (b or d) else None
        return turn and turn / abs(a)

    def scaled(self, across: float, down: float) -> Self:
        """Cover the same extent with pixels that many times the size. The last may overhang."""
        width, height = math.ceil(self.width / across - 1e-6), math.ceil(self.height / down - 1e-6)
        return self._moved(Affine.scale(across, down), max(1, height), max(1, width))

    def at_resolution(self, size: float) -> Self:
        a, b, _, d, e, _ = self.transform[:6]
        across, down = size / math.hypot(a, d), size / math.hypot(b, e)
        if self.gcps or across > self.width or down > self.height or min(across, down) < 0.01:
            raise InputError(
                f"`resolution: {size:g}` does not suit a scene of {self.width} × {self.height} "
                f"pixels that covers {self.extent()}. Give it in the units of that CRS."
            )
        return self if abs(across - 1) + abs(down - 1) < 1e-9 else self.scaled(across, down)

    def cropped(self, window: Window) -> Self:
        """Return the grid of a window, which may reach beyond this grid."""
        shift = Affine.translation(window.col_off, window.row_off)
        return self._moved(shift, window.height, window.width)

    def _moved(self, to_old: Affine, height: int, width: int) -> Self:
        if height * width > MAX_PIXELS:
            raise InputError(
                f"The scene would be {width:,} × {height:,} pixels, and the limit is "
                f"{MAX_PIXELS:.0e}. Check its `resolution`, and that its entries are neighbours."
            )
        gcps = tuple(
            (*(~to_old @ (column, row))[::-1], *world) for row, column, *world in self.gcps
        )
        transform = self.transform if gcps else self.transform @ to_old
        return replace(self, height=height, width=width, transform=transform, gcps=gcps)

    def profile(self) -> dict[str, Any]:
        """Return the keywords that give a new rasterio dataset this grid."""
        place: dict[str, Any] = {"transform": self.transform} if self.is_placed else {}
        if self.gcps:
            place = {"gcps": self._control_points()}
        return {"height": self.height, "width": self.width, "crs": self.crs, **place}

    def to_world(self, columns: np.ndarray, rows: np.ndarray) -> Coordinates:
        if not self.gcps:
            affine: Any = self.transform  # It takes arrays, although it is annotated for floats.
            return affine @ (columns, rows)
        with GCPTransformer(self._control_points()) as transformer:
            x, y = transformer.xy(rows.ravel(), columns.ravel(), offset="ul")
        return np.reshape(x, rows.shape), np.reshape(y, rows.shape)

    def to_pixels(self, x: np.ndarray, y: np.ndarray, crs: str | None) -> Coordinates:
        """Convert points in `crs` to pixel coordinates. An unknown CRS equals any other."""
        columns, rows = self.to_unwrapped_pixels(x, y, crs)
        return self.wrapped(columns), rows

    def wrapped(self, columns: np.ndarray) -> np.ndarray:
        """Move columns round the globe where that brings them nearer, as from 10° W to 350° E."""
        if not (lap := self.lap) or (within := (columns >= 0) & (columns < self.width)).all():
            return columns
        laps = np.clip(np.floor((columns - self.width / 2) / lap + 0.5), -1, 1)
        return np.where(within, columns, columns - lap * laps)

    def to_unwrapped_pixels(self, x: np.ndarray, y: np.ndarray, crs: str | None) -> Coordinates:
        """Convert points as `to_pixels` does, but take each longitude as it comes."""
        x, y = reproject(x, y, crs, self.crs)
        if not self.gcps:
            with np.errstate(invalid="ignore"):  # A point outside the projection is infinite.
                return ~self.transform @ (x, y)
        with GCPTransformer(self._control_points()) as transformer:
            rows, columns = transformer.rowcol(x.ravel(), y.ravel(), op=float)
        return np.reshape(columns, x.shape), np.reshape(rows, x.shape)

    def extent(self) -> str:
        """Describe the bounds and the CRS for a message."""
        x, y = self.to_world(*np.meshgrid([0, self.width], [0, self.height]))
        return describe_extent((x.min(), y.min(), x.max(), y.max()), self.crs)

    def _control_points(self) -> list[GroundControlPoint]:
        return [GroundControlPoint(*point, id=str(k + 1)) for k, point in enumerate(self.gcps)]


def describe_extent(bounds: Any, crs: str | None) -> str:
    name = pyproj.CRS(crs).name if crs else "no CRS"
    left, bottom, right, top = bounds
    return f"x {left:.8g} to {right:.8g}, y {bottom:.8g} to {top:.8g} ({name})"


@lru_cache(maxsize=64)
def full_turn(crs: str | None) -> float | None:
    """Return 360° in the units of a CRS of longitudes, and None for any other."""
    if not crs or not (system := pyproj.CRS(crs)).is_geographic:
        return None
    return round(math.tau / system.axis_info[0].unit_conversion_factor, 6)


def reproject(x: np.ndarray, y: np.ndarray, source: str | None, target: str | None) -> Coordinates:
    if not source or not target or source == target:
        return x, y
    return transformer(source, target).transform(x, y)


@lru_cache(maxsize=64)
def transformer(source: str, target: str) -> pyproj.Transformer:
    try:
        return pyproj.Transformer.from_crs(source, target, always_xy=True)
    except pyproj.exceptions.ProjError:
        names = pyproj.CRS(source).name, pyproj.CRS(target).name
        raise InputError(
            "There is no way from the coordinate system '{}' to '{}'. "
            "Assign each file its true one.".format(*names)
        ) from None


def tiles(within: Window, height: int, width: int) -> Iterator[Window]:
    """Cut a window, row by row, at the multiples of `height` and `width` from pixel (0, 0)."""
    (top, bottom), (left, right) = within.toranges()
    rows = [top, *range(top - top % height + height, bottom, height), bottom]
    columns = [left, *range(left - left % width + width, right, width), right]
    return (span(*down, *across) for down, across in product(pairwise(rows), pairwise(columns)))


def span(top: int, bottom: int, left: int, right: int) -> Window:
    return Window(int(left), int(top), int(right - left), int(bottom - top))


def grown(window: Window, halo: int, grid: Grid) -> Window:
    """Add `halo` pixels to every side of a window, as far as the grid goes."""
    (top, bottom), (left, right) = window.toranges()
    return span(top - halo, bottom + halo, left - halo, right + halo).crop(*grid.shape)


def slices(inner: Window, outer: Window) -> tuple[slice, slice]:
    """Locate `inner` in an array that covers `outer`."""
    top, left = inner.row_off - outer.row_off, inner.col_off - outer.col_off
    return slice(top, top + inner.height), slice(left, left + inner.width)


def around(where: np.ndarray, window: Window) -> Window:
    """Return the smallest window that holds every True of `where`, which covers `window`."""
    rows = np.flatnonzero(where.any(axis=1)) + window.row_off
    columns = np.flatnonzero(where.any(axis=0)) + window.col_off
    return span(rows[0], rows[-1] + 1, columns[0], columns[-1] + 1)


def pixel_hectares(grid: Grid, window: Window) -> np.ndarray | float | None:
    """Measure each pixel on the ellipsoid: one number if they hardly differ, None with no CRS."""
    if not grid.crs or not grid.is_placed or not (space := _earth_centred(grid.crs)):
        return None
    (top, bottom), (left, right) = window.toranges()
    rows, columns = np.linspace(top + 0.5, bottom - 0.5, 3), np.linspace(left + 0.5, right - 0.5, 3)
    areas = _areas(grid, space, *np.meshgrid(columns, rows))
    if np.ptp(areas) < 2e-4 * areas.mean():
        return float(areas.mean())
    rows, columns = (np.linspace(ends[0], ends[-1], _KNOTS) for ends in (rows, columns))
    areas = _areas(grid, space, *np.meshgrid(columns, rows))
    return _interpolation(window.height) @ areas @ _interpolation(window.width).T


def pixel_metres(grid: Grid) -> float | None:
    """Return the side of a square with the area of the middle pixel."""
    hectares = pixel_hectares(grid, Window(grid.width // 2, grid.height // 2, 1, 1))
    return None if hectares is None else float(np.sqrt(np.mean(hectares) * _SQUARE_METRES))


@lru_cache(maxsize=64)
def _earth_centred(crs: str) -> str | None:
    """Return a CRS of metres from the ellipsoid's centre, in which poles are nothing special."""
    ellipsoid = pyproj.CRS(crs).ellipsoid
    if ellipsoid is None:
        return None
    return f"+proj=geocent +a={ellipsoid.semi_major_metre} +b={ellipsoid.semi_minor_metre}"


def _areas(grid: Grid, space: str, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    assert grid.crs is not None
    x, y = grid.to_world(
        np.stack([columns + 0.5, columns - 0.5, columns, columns]),
        np.stack([rows, rows, rows + 0.5, rows - 0.5]),
    )
    right, left, down, up = np.stack(transformer(grid.crs, space).transform(x, y, 0 * x), axis=-1)
    with np.errstate(invalid="ignore"):  # Pixels beyond the projection's edge have no area.
        areas = np.linalg.norm(np.cross(right - left, down - up), axis=-1)
    return np.nan_to_num(areas, posinf=0.0) / _SQUARE_METRES


def _interpolation(size: int) -> np.ndarray:
    """Return the (size, knots) weights that interpolate from evenly spaced knots to pixels."""
    position = np.linspace(0, _KNOTS - 1, size)
    return np.maximum(1 - np.abs(position[:, None] - np.arange(_KNOTS)), 0)
