"""The true ground area of pixels, in any projection."""

from functools import lru_cache

import numpy as np
import pyproj
from rasterio.windows import Window

from svmap.raster.grid import Grid, transformer

_KNOTS = 17
_SQUARE_METRES = 10_000


def pixel_hectares(grid: Grid, window: Window) -> np.ndarray | float | None:
    """Each pixel's area on the ellipsoid: one number if they hardly differ, None with no CRS."""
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
    """The side of a square with the area of the middle pixel."""
    hectares = pixel_hectares(grid, Window(grid.width // 2, grid.height // 2, 1, 1))
    return None if hectares is None else float(np.sqrt(np.mean(hectares) * _SQUARE_METRES))


@lru_cache(maxsize=64)
def _earth_centred(crs: str) -> str | None:
    """Cartesian metres about the centre of the CRS's ellipsoid, where poles are nothing special."""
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
    """(size, knots): linear weights from evenly spaced knots to pixels."""
    position = np.linspace(0, _KNOTS - 1, size)
    return np.maximum(1 - np.abs(position[:, None] - np.arange(_KNOTS)), 0)
