"""Read labels from a raster on any grid. Its regions are its connected patches."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.windows import Window, intersect

from svmap.errors import InputError, counted
from svmap.labels.legend import Key, LabelInventory, key_of
from svmap.labels.painted import OUTLINE, Paint, grey_levels, has_outlines, packed
from svmap.labels.patches import PATCH_SIDE, patch_regions
from svmap.labels.raster import UNLABELLED, LabelRaster, Lattice, crs_notes
from svmap.labels.spec import LabelSpec
from svmap.raster.categories import categories
from svmap.raster.gdal import equals, opened
from svmap.raster.grid import Grid, around, grown, slices
from svmap.raster.source import Pixels, block_tiles
from svmap.raster.warp import Alignment
from svmap.settings import MAX_CLASSES

_MOST_VALUES = 16 * MAX_CLASSES


class ZeroOrNodata(InputError):
    """A mask in which 0 may or may not be a class."""

    path = ""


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
            self._is_picture = _is_picture(dataset, self._path)
            self._own, self._block = Grid.of(dataset), dataset.block_shapes[0]
            names, colors = categories(dataset)
        self._alignment = Alignment(self._placed(crs), grid)

        values, self.has_nodata, total = self._scan()
        self._lattice = Lattice.of(grid, f"{self._own.shape} {total}") if regions else None
        ignored = set(map(key_of, spec.ignore))
        codes = grey_levels(values) if self._is_picture else {value: value for value in values}
        if codes is None:
            labels = self._colors(values, ignored)
        else:
            labels = codes
            ignored |= {0} if spec.class_ else set()
            self._judge_codes(set(codes.values()), ignored, zero_is_class, names)
        optional = self.inventory.optional
        labels = {value: label for value, label in labels.items() if key_of(label) not in ignored}
        if spec.class_:
            labels = {
                v: spec.class_ for v, label in labels.items() if key_of(label) not in optional
            }
            names, colors, self.inventory.colors = {}, {}, {}
            optional.clear()
        self._keys: dict[Any, Any] = {value: key_of(label) for value, label in labels.items()}
        self.inventory.add(dict.fromkeys(labels.values(), 1), optional)
        used = self.inventory.spellings
        self.inventory.names = {code: name for code, name in names.items() if code in used}
        self.inventory.colors |= {code: color for code, color in colors.items() if code in used}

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
            if key in positions:  # An optional one may not be.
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

    def _judge_codes(
        self, codes: set[Any], ignored: set[Any], zero_is_class: bool, names: Mapping[int, str]
    ) -> None:
        """Add a background of zeros to `ignored`, and make an outline optional."""
        if 0 in codes and 0 not in ignored and not zero_is_class:
            if self.has_nodata:
                error = ZeroOrNodata(
                    f"{self._path} has both zeros and nodata pixels, so 0 could mean either. "
                    "If 0 is not labelled, add `ignore: [0]` beside `labels`. "
                    "If it is a class, add `classes: {0: NAME}`."
                )
                error.path = self._path
                raise error
            ignored.add(0)
        if OUTLINE in codes - ignored and len(codes) > 2 and OUTLINE not in names:
            tiles = (np.where(t < 0, t, t & 255) if self._is_picture else t for t in self._tiles())
            if has_outlines(tiles):
                self._make_optional(OUTLINE, "only outlines the classes")

    def _colors(self, values: list[int], ignored: set[Any]) -> dict[Any, Any]:
        """Name each painted colour as #rrggbb, and make the background optional."""
        paint = Paint(self._tiles())
        if blends := paint.blends:
            self.notes.append(
                f"Skipped {counted(len(blends), 'colour')} in {Path(self._path).name} that only "
                "edges have, as from a soft brush."
            )
        labels = {color: f"#{color:06x}" for color in values if color not in blends}
        self.inventory.colors = {label: label for label in labels.values()}
        if paint.background is not None and labels[paint.background] not in ignored:
            self._make_optional(labels[paint.background], "is the background")
        return labels

    def _make_optional(self, key: Key, why: str) -> None:
        self.inventory.optional.add(key)
        name = Path(self._path).name
        self.notes.append(f"In {name}, {key} {why}, so it is a class only if `classes` lists it.")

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
            if self._is_picture:
                stored = packed(dataset.read([1, 2, 3], window=window))[None]
                return Pixels(stored, dataset.dataset_mask(window=window) > 0)
            stored = dataset.read([1], window=window)
            valid = np.isfinite(stored[0])
            if MaskFlags.per_dataset in dataset.mask_flag_enums[0]:
                valid &= dataset.read_masks(1, window=window) > 0
            if dataset.nodata is not None:
                valid &= ~equals(stored[0], dataset.nodata)
        return Pixels(stored, valid)

    def _tiles(self) -> Iterator[np.ndarray]:
        """Yield the whole mask in tiles, with -1 where it has no data."""
        for window in block_tiles(self._own, self._block, 1):
            (stored,), valid, _ = self._read(window)
            yield np.where(valid, stored, np.int8(-1))

    def _scan(self) -> tuple[list[Any], bool, float]:
        """Return the distinct values, whether any pixel is nodata, and the values' sum."""
        values: set[Any] = set()
        has_nodata, total = False, 0.0
        for window in block_tiles(self._own, self._block, 1):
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


def _is_picture(dataset: Any, path: str) -> bool:
    """Tell a picture of colours from a band of codes. Either may have an alpha band."""
    bands = dataset.count - (dataset.count > 1 and dataset.colorinterp[-1] == ColorInterp.alpha)
    if bands != 1 and (bands != 3 or set(dataset.dtypes) != {"uint8"}):
        raise InputError(
            f"{path} has {counted(dataset.count, 'band')}. A mask has one band, of class codes, "
            "or is a picture in 8-bit RGB with a colour for each class."
        )
    if bands == 3 and (dataset.driver == "JPEG" or "jpeg" in str(dataset.compression).lower()):
        raise InputError(
            f"{path} is a JPEG, which blurs the colours of classes. Save the mask as a PNG, and "
            "check that `labels` does not name the image."
        )
    return bool(bands == 3)
