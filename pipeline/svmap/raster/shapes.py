"""Put vector shapes in a grid's pixel coordinates, and use a polygon file as a mask."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import shapely
from affine import Affine
from rasterio.features import rasterize
from rasterio.windows import Window

from svmap.errors import InputError, listing
from svmap.raster.grid import Grid, describe_extent, full_turn, span
from svmap.raster.ogr import read_layer, spatial_layers
from svmap.raster.source import Pixels


def single_parts(geometries: np.ndarray, crs: str | None) -> tuple[np.ndarray, np.ndarray]:
    """Split geometries into valid single shapes, and return also the index of each one's owner."""
    geometries = _rejoined(geometries, full_turn(crs))
    broken = ~shapely.is_valid(geometries)
    geometries[broken] = shapely.make_valid(geometries[broken], method="structure")
    owners = np.arange(len(geometries))
    while (shapely.get_type_id(geometries) >= shapely.GeometryType.MULTIPOINT).any():
        geometries, index = shapely.get_parts(geometries, return_index=True)
        owners = owners[index]
    kept = ~(shapely.is_empty(geometries) | shapely.is_missing(geometries))
    return geometries[kept], owners[kept]


def place(shapes: np.ndarray, crs: str | None, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Return the shapes that touch the grid, in its pixel coordinates, and the index of each.

    A shape comes twice if it lies on both ends of a grid that goes round the globe.
    """
    xy, owners = shapely.get_coordinates(shapes, return_index=True)
    xy = np.column_stack(grid.to_unwrapped_pixels(xy[:, 0], xy[:, 1], crs))
    lost = ~np.isfinite(xy).all(axis=1)
    xy[lost] = 0  # GEOS cannot close a ring of NaN.
    kept = np.delete(np.arange(len(shapes)), owners[lost])
    placed = _rejoined(shapely.set_coordinates(shapes.copy(), xy)[kept], grid.lap)
    found, indices = [], []
    for shift in (0, -grid.lap, grid.lap) if grid.lap else (0,):
        touch = shapely.intersects(placed, shapely.box(shift, 0, shift + grid.width, grid.height))
        found.append(shapely.transform(placed[touch], partial(np.add, (-shift, 0))))
        indices.append(kept[touch])
    return np.concatenate(found), np.concatenate(indices)


def _rejoined(shapes: np.ndarray, period: float | None) -> np.ndarray:
    """Copy shapes, so that one that is drawn from 179° to -179° runs from 179° to 181°."""
    shapes = shapes.copy()
    if period:
        left, _, right, _ = shapely.bounds(shapes).T
        for at in np.flatnonzero(right - left > 0.75 * period):
            xy = shapely.get_coordinates(shapes[at])
            xy[xy[:, 0] < left[at] + period / 2, 0] += period
            if 1e-9 * period < np.ptp(xy[:, 0]) < period / 4:  # Any other does span the globe.
                shapes[at] = shapely.set_coordinates(shapes[at], xy)
    return shapes


def extent_of(shapes: np.ndarray, crs: str | None) -> str:
    """Describe where shapes lie, for a message."""
    if not len(shapes):
        return "nothing"
    _, south, _, north = bounds = shapely.total_bounds(shapes)
    extent, turn = describe_extent(bounds, crs), full_turn(crs)
    if turn and max(-south, north) > turn / 4:
        return f"{extent}, where y is no latitude, so the CRS is wrong or x and y are swapped"
    return extent


@dataclass(frozen=True, eq=False)
class Outline:
    """A view that is valid where a pixel's centre is inside some polygon."""

    grid: Grid
    polygons: np.ndarray
    origin: tuple[int, int]  # the grid's first column and row, in the polygons' coordinates
    block: tuple[int, int] = (1, 1)
    count: int = 0
    parts: tuple[Any, ...] = ()

    def read(self, window: Window) -> Pixels:
        height, width = size = window.height, window.width
        left, top = window.col_off + self.origin[0], window.row_off + self.origin[1]
        # Only what is near is handed over, since a border may have a million vertices.
        margin = left - 2, top - 2, left + width + 2, top + height + 2
        near = self.polygons[~shapely.is_empty(shapely.clip_by_rect(self.polygons, *margin))]
        inside = np.zeros(size, np.uint8)
        if len(near):
            rasterize(near, out=inside, transform=Affine.translation(left, top))
        return Pixels(np.empty((0, *size), np.uint8), inside > 0)


def outline(path: str, grid: Grid) -> Outline:
    """Read the polygons of a file as a mask, on the part of `grid` that they cover."""
    layers = spatial_layers(path)
    if len(layers) != 1:
        found = f"has the layers {listing(layers)}" if layers else "is not a vector file"
        raise InputError(f"`clip` takes a file with one layer of polygons, and {path} {found}.")
    meta, _, geometries, _ = read_layer(path, layers[0], columns=[])
    parts, _ = single_parts(shapely.from_wkb(geometries, on_invalid="fix"), meta["crs"])
    parts = parts[shapely.area(parts) > 0]
    polygons, _ = place(parts, meta["crs"], grid)
    left, top, right, bottom = shapely.total_bounds(polygons) if len(polygons) else (0, 0, 0, 0)
    # Out to the pixels whose centres may be inside.
    rows = np.clip(np.floor([top + 0.499, bottom + 0.501]), 0, grid.height)
    columns = np.clip(np.floor([left + 0.499, right + 0.501]), 0, grid.width)
    window = span(rows[0], rows[1], columns[0], columns[1])
    if not (window.width and window.height):
        raise InputError(
            f"The polygons of {path} cover {extent_of(parts, meta['crs'])}, which misses the "
            f"scene's {grid.extent()}. Check `clip`."
        )
    return Outline(grid.cropped(window), polygons, (window.col_off, window.row_off))
