"""Read labels from a raster on any grid. Its regions are its connected patches."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.enums import MaskFlags
from rasterio.windows import Window, intersect
from scipy import ndimage

from svmap.errors import InputError, counted
from svmap.labels.legend import Key, LabelInventory, key_of
from svmap.labels.raster import UNLABELLED, LabelRaster, Lattice, crs_notes, mix
from svmap.labels.spec import LabelSpec
from svmap.raster.gdal import category_names, equals, opened, palette
from svmap.raster.grid import Grid, around, grown, slices
from svmap.raster.source import Pixels, block_tiles
from svmap.raster.warp import Alignment
from svmap.settings import MAX_CLASSES

_MOST_VALUES = 16 * MAX_CLASSES
PATCH_SIDE = 128  # A patch up to this many pixels across stays whole. Also the side of a block.


class ZeroOrNodata(InputError):
    """A mask in which 0 may or may not be a class."""


class MaskLabels:
    def __init__(
        self, spec: LabelSpec, crs: str | None, grid: Grid, zero_is_class: bool, regions: bool
    ) -> None:
        self._path, self._target = spec.labels, grid
        self._file = spec.data.name if spec.data else spec.labels
        self.inventory, self.notes = LabelInventory(spec.labels), list[str]()
        if unused := [key for key in ("field", "layer", "where") if getattr(spec, key)]:
            raise InputError(
                f"{self._path} is a raster, so `{unused[0]}` does not apply. Remove it."
            )
        with opened(self._file) as dataset:
            if dataset.count != 1:
                raise InputError(
                    f"{self._path} has {counted(dataset.count, 'band')}. "
                    "A mask has one band, of class codes."
                )
            self._own, block = Grid.of(dataset), dataset.block_shapes[0]
            names, colors = category_names(dataset), palette(dataset)
        self._alignment = Alignment(self._placed(crs), grid)

        values, self.has_nodata, total = self._scan(block)
        self._lattice = Lattice.of(grid, f"{self._own.shape} {total}") if regions else None
        ignored = set(map(key_of, spec.ignore))
        if 0 in values and 0 not in ignored and not zero_is_class:
            if self.has_nodata:
                raise ZeroOrNodata(
                    f"{self._path} has both zeros and nodata pixels, so 0 could mean either. "
                    "If 0 is not labelled, add `ignore: [0]` beside `labels`. "
                    "If it is a class, add `classes: {0: NAME}`."
                )
            ignored.add(0)
        self._keys = self.inventory.add(dict.fromkeys(values, 1), ignored)
        used = self.inventory.spellings
        self.inventory.names = {code: name for code, name in names.items() if code in used}
        self.inventory.colors = {code: color for code, color in colors.items() if code in used}

    def extent(self) -> str:
        return self._alignment.source.extent()

    def rasterize(self, window: Window, positions: Mapping[Key, int]) -> LabelRaster | None:
        footprint = self._alignment.footprint
        if not (self._keys and footprint and intersect(window, footprint)):
            return None
        # With this halo, a patch that is small enough to stay whole is seen whole.
        padded = grown(window, PATCH_SIDE if self._lattice else 0, self._target)
        if (read := self._alignment.read(self._read, padded)) is None:
            return None
        (stored,), valid, _ = read
        classes = np.full(stored.shape, UNLABELLED, np.int16)
        for value, key in self._keys.items():
            np.putmask(classes, valid & (stored == value), positions[key])

        core, labelled = slices(window, padded), classes != UNLABELLED
        if not labelled[core].any():
            return None
        regions = np.zeros(classes.shape, np.uint64)
        if self._lattice:
            busy = around(labelled, padded)
            part = slices(busy, padded)
            regions[part] = patch_regions(classes[part], busy, self._lattice)
        return LabelRaster(classes[core], regions[core])

    def _placed(self, crs: str | None) -> Grid:
        own, target = replace(self._own, crs=crs or self._own.crs), self._target
        name = Path(self._path).name
        if not (own.is_placed and target.is_placed):
            if own.shape != target.shape:
                raise InputError(
                    f"{self._path} is {own.width} × {own.height} pixels and its scene "
                    f"{target.width} × {target.height}, and without georeferencing on both they "
                    "cannot be aligned. Georeference them, or give them one size."
                )
            if own.is_placed or target.is_placed:
                self.notes.append(
                    f"Only one of {name} and its scene is georeferenced. "
                    "They have one size, and were matched pixel for pixel."
                )
            return target
        self.notes += crs_notes(name, own.crs, target)
        return own

    def _read(self, window: Window) -> Pixels:
        with opened(self._file) as dataset:
            stored = dataset.read(window=window)
            valid = np.isfinite(stored[0])
            if dataset.mask_flag_enums[0] == [MaskFlags.per_dataset]:
                valid &= dataset.read_masks(1, window=window) > 0
            if dataset.nodata is not None:
                valid &= ~equals(stored[0], dataset.nodata)
        return Pixels(stored, valid)

    def _scan(self, block: tuple[int, int]) -> tuple[list[Any], bool, float]:
        """Return the distinct values, whether any pixel is nodata, and the values' sum."""
        values: set[Any] = set()
        has_nodata, total = False, 0.0
        for window in block_tiles(self._own, block, 1):
            (stored,), valid, _ = self._read(window)
            has_nodata |= not valid.all()
            run = stored[valid]
            total += 0 if self._target.has_lattice else run.sum(dtype=np.float64)
            values.update(np.unique(np.r_[run[:1], run[1:][run[1:] != run[:-1]]]).tolist())
            if len(values) > _MOST_VALUES:
                raise InputError(
                    f"{self._path} has more than {_MOST_VALUES:,} different values, so it is no "
                    "mask of class codes. Check that `labels` does not name the image."
                )
        return sorted(values), has_nodata, total


def patch_regions(classes: np.ndarray, window: Window, lattice: Lattice) -> np.ndarray:
    """Give a uint64 region to each labelled pixel of `classes`, which covers `window`.

    A small patch is known by its class and bounding box, and part of a large one by its class and
    block. Neither depends on the window, for pixels at least PATCH_SIDE from where it cuts a mask.
    """
    regions = np.zeros(classes.shape, np.uint64)
    for position, box in enumerate(ndimage.find_objects(classes + 1)):
        if box is None:
            continue
        members = classes[box] == position
        patches, count = ndimage.label(members, structure=np.ones((3, 3)))
        # Patches are measured on their horizontal runs, which are far fewer than their pixels.
        changes = np.diff(members, axis=1, prepend=False, append=False)
        rows, edges = np.divmod(np.flatnonzero(changes), changes.shape[1])
        rows, first, last = rows[::2], edges[::2], edges[1::2] - 1
        owner = patches[rows, first]
        top, left = np.full((2, count + 1), classes.size)
        bottom, right = np.zeros((2, count + 1), np.int64)
        np.minimum.at(top, owner, rows)
        np.minimum.at(left, owner, first)
        np.maximum.at(bottom, owner, rows)
        np.maximum.at(right, owner, last)

        row = top + box[0].start + window.row_off + lattice.row
        column = left + box[1].start + window.col_off + lattice.column
        names = mix(lattice.salt, position, row, column, bottom - top, right - left)
        names[np.maximum(bottom - top, right - left) >= PATCH_SIDE] = 0
        regions[box][members] = names[owner].repeat(last - first + 1)

    rows, columns = np.ogrid[window.toslices()]
    rows, columns = (rows + lattice.row) // PATCH_SIDE, (columns + lattice.column) // PATCH_SIDE
    blocks = mix(lattice.salt, np.unique(rows)[:, None], np.unique(columns))
    by_block = blocks[(rows - rows.min())[:, 0]][:, (columns - columns.min())[0]]
    return np.where(regions != 0, regions, by_block + classes.astype(np.uint64))
