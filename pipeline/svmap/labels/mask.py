"""Labels in a raster, on any grid."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.enums import MaskFlags
from rasterio.windows import Window, intersect

from svmap.errors import InputError, counted
from svmap.labels.keys import Key, keys_of
from svmap.labels.legend import LabelInventory
from svmap.labels.patches import PATCH_SIDE, patch_regions
from svmap.labels.raster import UNLABELLED, LabelRaster, Lattice, crs_notes, tally
from svmap.labels.spec import LabelSpec
from svmap.raster.align import Alignment
from svmap.raster.gdal import category_names, equals, opened, palette
from svmap.raster.grid import Grid, around, grown, slices
from svmap.raster.source import block_tiles
from svmap.settings import MAX_CLASSES

_MOST_VALUES = 16 * MAX_CLASSES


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
        ignored = keys_of(spec.ignore)
        if 0 in values and 0 not in ignored and not zero_is_class:
            if self.has_nodata:
                raise ZeroOrNodata(
                    f"{self._path} has both zeros and nodata pixels, so 0 could mean either. "
                    "If 0 is not labelled, add `ignore: [0]` beside `labels`. "
                    "If it is a class, add `classes: {0: NAME}`."
                )
            ignored.add(0)
        self._keys = tally(self.inventory, dict.fromkeys(values, 1), ignored)
        self.inventory.names = {
            code: names[code] for code in names if code in self.inventory.spellings
        }
        self.inventory.colors = {
            code: colors[code] for code in colors if code in self.inventory.spellings
        }

    def extent(self) -> str:
        return self._alignment.source.extent()

    def paint(self, window: Window, positions: Mapping[Key, int]) -> LabelRaster | None:
        footprint = self._alignment.footprint
        if not (self._keys and footprint and intersect(window, footprint)):
            return None
        # With this halo, a patch that is small enough to stay whole is seen whole.
        padded = grown(window, PATCH_SIDE if self._lattice else 0, self._target)
        if (read := self._alignment.read(self._read, padded)) is None:
            return None
        (stored,), valid = read
        values = np.array(list(self._keys), stored.dtype)
        table = np.array([positions[key] for key in self._keys.values()], np.int16)
        classes = np.full(stored.shape, UNLABELLED, np.int16)
        for value, position in zip(values, table, strict=True):
            np.putmask(classes, valid & (stored == value), position)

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

    def _read(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        with opened(self._file) as dataset:
            stored = dataset.read(window=window)
            valid = np.isfinite(stored[0])
            if dataset.mask_flag_enums[0] == [MaskFlags.per_dataset]:
                valid &= dataset.read_masks(1, window=window) > 0
            if dataset.nodata is not None:
                valid &= ~equals(stored[0], dataset.nodata)
        return stored, valid

    def _scan(self, block: tuple[int, int]) -> tuple[list[Any], bool, float]:
        """Return the distinct values, whether any pixel is nodata, and the values' sum."""
        values: set[Any] = set()
        has_nodata, total = False, 0.0
        for window in block_tiles(self._own, block, 1):
            (stored,), valid = self._read(window)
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
