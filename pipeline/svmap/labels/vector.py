"""Read labels that are polygons, lines or points. Each part of a feature is one region."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from affine import Affine
from rasterio.features import rasterize
from rasterio.windows import Window

from svmap.errors import counted
from svmap.labels.legend import Key, LabelInventory, key_of
from svmap.labels.raster import CONTESTED, UNLABELLED, LabelRaster, crs_notes, hash64
from svmap.labels.spec import LabelSpec
from svmap.labels.table import VectorTable, is_numbering
from svmap.raster.grid import Grid
from svmap.raster.shapes import extent_of, place, single_parts

_SURELY_COVERS = 64  # pixels of area, above which a polygon is not checked for covering a centre


class VectorLabels:
    def __init__(self, spec: LabelSpec, table: VectorTable, grid: Grid, unfinished: bool) -> None:
        name = Path(spec.labels).name  # Notes go into a report that may be sent on.
        self.inventory, self.notes = LabelInventory(spec.labels), list[str]()
        values = table.values
        keys = self.inventory.add(Counter(values), set(map(key_of, spec.ignore)))
        if not spec.field and is_numbering(field := next(iter(table.columns)), values):
            self.inventory.numbering = spec.layer, field
        labelled = np.array([value in keys for value in values], np.bool_)
        blank = sum(key_of(value) is None for value in values if value not in keys)
        drawn = ~(shapely.is_missing(table.geometries) | shapely.is_empty(table.geometries))
        features = np.flatnonzero(labelled & drawn)

        parts, owners = single_parts(table.geometries[features], table.crs)
        self._extent = extent_of(parts, table.crs)
        self._shapes, on_scene = place(parts, table.crs, grid)
        owners = features[owners[on_scene]]
        self._regions = np.fromiter(map(hash64, shapely.to_wkb(parts[on_scene])), np.uint64)
        self._keys = list(self.inventory.spellings)
        numbers = {key: number for number, key in enumerate(self._keys)}
        self._key_numbers = np.array([numbers[keys[values[f]]] for f in owners], int)
        self.only_points = bool((shapely.get_dimensions(parts) == 0).all())
        self._touching = _by_touch(self._shapes)
        self._tree = shapely.STRtree(self._shapes)

        for count, why in (
            (0 if unfinished else blank, "with no class"),
            (int((labelled & ~drawn).sum()), "with no geometry"),
            (len(features) - len(np.unique(owners)), f"outside scene '{spec.scene}'"),
        ):
            if count:
                self.notes.append(f"Skipped {counted(count, 'feature')} {why} in {name}.")
        self.notes += crs_notes(name, table.crs, grid)

    def extent(self) -> str:
        return self._extent

    def within(self, window: Window) -> set[tuple[Any, Key]] | None:
        """Return the region and label of each shape that may touch a window, if any does."""
        near = self._near(window)
        return {(self._regions[at], self._keys[self._key_numbers[at]]) for at in near} or None

    def _near(self, window: Window) -> np.ndarray:
        (top, bottom), (left, right) = window.toranges()
        return self._tree.query(shapely.box(left, top, right, bottom))

    def rasterize(self, window: Window, positions: Mapping[Key, int]) -> LabelRaster | None:
        if not len(near := self._near(window)):
            return None
        class_of_key = np.array([positions[key] for key in self._keys], np.int16)
        classes = class_of_key[self._key_numbers[near]]
        order = np.lexsort((self._regions[near], classes))
        near, classes = near[order], np.r_[np.int16(UNLABELLED), classes[order]]
        # In class order, the first and last shape on a pixel agree only if all of them do.
        first, last = _burn(self._shapes[near], self._touching[near], window)
        burnt = classes[first]
        burnt[burnt != classes[last]] = CONTESTED
        return LabelRaster(burnt, np.r_[np.uint64(0), self._regions[near]][first])


def _by_touch(shapes: np.ndarray) -> np.ndarray:
    """Mark the shapes that hold no pixel centre, and so label every pixel that they touch."""
    areas = shapely.area(shapes)
    touching = areas < 1 - 1e-6
    doubtful = np.flatnonzero(~touching & (areas < _SURELY_COVERS))
    centres = np.floor(shapely.get_coordinates(shapely.point_on_surface(shapes[doubtful]))) + 0.5
    for index in doubtful[~shapely.contains_xy(shapes[doubtful], *centres.T)]:
        left, top, right, bottom = shapes[index].bounds
        rows, columns = np.ogrid[np.floor(top) + 0.5 : bottom, np.floor(left) + 0.5 : right]
        touching[index] = not shapely.intersects_xy(shapes[index], columns, rows).any()
    return touching


def _burn(
    shapes: np.ndarray, touching: np.ndarray, window: Window
) -> tuple[np.ndarray, np.ndarray]:
    """Return the first and the last shape on each pixel, counted from 1, with 0 for none."""
    size, none = (window.height, window.width), len(shapes) + 1
    first, last = np.full(size, none, np.int32), np.zeros(size, np.int32)
    numbers = np.arange(1, none, dtype=np.int32)

    points = shapely.get_type_id(shapes) == shapely.GeometryType.POINT
    corner = window.row_off, window.col_off
    at = np.floor(shapely.get_coordinates(shapes[points])[:, ::-1]) - corner
    inside = ((at >= 0) & (at < size)).all(axis=1)
    pixels = tuple(at[inside].astype(np.intp).T)
    np.minimum.at(first, pixels, numbers[points][inside])
    np.maximum.at(last, pixels, numbers[points][inside])

    shift = Affine.translation(window.col_off, window.row_off)
    for by_touch in (False, True):
        if (chosen := ~points & (touching == by_touch)).any():
            geojson = [shape.__geo_interface__ for shape in shapes[chosen]]
            pairs = list(zip(geojson, numbers[chosen], strict=True))
            options = {"transform": shift, "all_touched": by_touch, "dtype": "int32"}
            np.minimum(first, rasterize(pairs[::-1], size, fill=none, **options), out=first)
            np.maximum(last, rasterize(pairs, size, **options), out=last)
    first[first == none] = 0
    return first, last
