"""Read a scene that is one raster file."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.windows import Window

from svmap.errors import InputError
from svmap.raster.bands import Bands
from svmap.raster.blocks import Blocks
from svmap.raster.gdal import equals, opened
from svmap.raster.grid import Grid
from svmap.raster.source import Pixels, View, walk
from svmap.settings import MAX_FEATURES

_NEGATIVE_FILL = (-9999, -32_768)
_NO_MEASUREMENT = np.float32(1e30)  # Fill values lie beyond it, as do NaN and infinity.


@dataclass(frozen=True)
class StoredBand:
    """How a band is stored, and what its stored values mean."""

    index: int  # from 1, as GDAL counts
    dtype: str
    nodata: float | None
    scale: float
    offset: float
    valid_range: tuple[float, float] | None = None


@dataclass(frozen=True)
class Raster:
    """A raster file. It is both a scene and, with fewer `stored_bands`, a view of it."""

    path: str
    grid: Grid
    block: tuple[int, int]
    bands: Bands
    stored_bands: tuple[StoredBand, ...]
    alpha: int | None  # a band that is 0 where there is no data
    has_mask: bool
    is_unmarked: bool  # nothing marks missing data, so the usual fill values are taken to
    cache: Blocks | None
    notes: tuple[str, ...] = ()
    parts: tuple[View, ...] = ()

    @classmethod
    def of(cls, dataset: Any, path: str, overrides: Mapping[str, Any]) -> Self:
        """Describe a dataset. `overrides` replace fields of every `StoredBand`."""
        if dataset.count > MAX_FEATURES:
            raise InputError(
                f"{path} has {dataset.count:,} bands, and the limit is {MAX_FEATURES:,}. "
                "Make a VRT of the bands that you need."
            )
        alpha = _true_alpha(dataset)
        indexes = [index for index in dataset.indexes if index != alpha]
        if not indexes or any("complex" in dtype for dtype in dataset.dtypes):
            raise InputError(f"{path} has no bands of real numbers to classify.")
        if dataset.driver == "ENVI":
            _require_whole(dataset, path)
        given = {**overrides, "nodata": None} if overrides.get("nodata") == "none" else overrides
        columns = dataset.dtypes, dataset.nodatavals, dataset.scales, dataset.offsets
        stored_bands = tuple(
            replace(StoredBand(index, *(column[index - 1] for column in columns)), **given)
            for index in indexes
        )
        has_mask = dataset.mask_flag_enums[0] == [MaskFlags.per_dataset]
        marked = alpha or has_mask or any(band.nodata is not None for band in stored_bands)
        uncompressed = dataset.driver == "GTiff" and not dataset.compression
        block, descriptions = dataset.block_shapes[0], dataset.descriptions
        return cls(
            path=path,
            grid=Grid.of(dataset),
            block=block,
            bands=Bands.described([descriptions[index - 1] for index in indexes]),
            stored_bands=stored_bands,
            alpha=alpha,
            has_mask=has_mask,
            is_unmarked="nodata" not in overrides and not marked,
            cache=None if uncompressed else Blocks(path, os.urandom(16), dataset.shape, block),
        )

    @property
    def count(self) -> int:
        return len(self.stored_bands)

    def view(self, bands: Sequence[int]) -> Self:
        return replace(self, stored_bands=tuple(self.stored_bands[band] for band in bands))

    def read(self, window: Window, by_band: bool = False) -> Pixels:
        """Read a window. With `by_band`, a gap in only some bands is NaN there, and still valid."""
        valid = np.ones((window.height, window.width), np.bool_)
        if self.alpha or self.has_mask:
            with opened(self.path) as dataset:
                read = dataset.read if self.alpha else dataset.read_masks
                valid = read(self.alpha or 1, window=window) > 0
        stored: Any
        if len({band.dtype for band in self.stored_bands}) == 1:
            stored = self._stored(self.stored_bands, window)
        else:
            stored = [self._stored([band], window)[0] for band in self.stored_bands]

        masks = [valid.copy() if by_band else valid for _ in self.stored_bands]
        for array, band, own in zip(stored, self.stored_bands, masks, strict=True):
            if band.nodata is not None:
                own &= ~equals(array, band.nodata)
            if array.dtype.kind == "f":
                own &= np.abs(array) < _NO_MEASUREMENT
            if band.valid_range:
                own &= (array >= band.valid_range[0]) & (array <= band.valid_range[1])
        values, filled = np.asarray(stored), False
        if by_band:
            gaps = ~np.array(masks) | (self.is_unmarked & np.isin(values, _NEGATIVE_FILL))
            values = np.where(gaps, np.float64(np.nan), values)
        elif self.is_unmarked:
            fill = valid & _usual_fill(values)
            valid, filled = valid & ~fill, bool(fill.any())
        return Pixels(self._in_units(values), valid, filled)

    def _stored(self, bands: Sequence[StoredBand], window: Window) -> np.ndarray:
        indexes, dtype = tuple(band.index for band in bands), bands[0].dtype
        if self.cache and self.cache.suits(window, len(bands) * np.dtype(dtype).itemsize):
            return self.cache.read(indexes, dtype, window)
        with opened(self.path) as dataset:
            return dataset.read(indexes, window=window)

    @np.errstate(over="ignore", invalid="ignore")  # Only values that mean no data overflow.
    def _in_units(self, stored: np.ndarray) -> np.ndarray:
        if all(band.scale == 1 and band.offset == 0 for band in self.stored_bands):
            return stored
        values = stored.astype(np.float64)
        for array, band in zip(values, self.stored_bands, strict=True):
            array *= band.scale
            array += band.offset
        return values


def blank_of(view: View) -> float | None:
    """Return what 0 reads as in a lone band with no nodata. It is fill if others are 0 too."""
    files = [leaf for leaf in walk(view) if isinstance(leaf, Raster)]
    blanks = {file.stored_bands[0].offset if file.is_unmarked else None for file in files}
    return blanks.pop() if view.count == len(blanks) == 1 else None


def _usual_fill(stored: np.ndarray) -> np.ndarray:
    fill = np.zeros(stored.shape[1:], np.bool_)
    for value in (0, 65_535) if len(stored) > 1 else ():
        if (stored[0] == value).any():
            fill |= (stored == value).all(axis=0)
    if stored.dtype.kind != "u" and (stored <= -9999).any():
        fill |= np.isin(stored, _NEGATIVE_FILL).any(axis=0)
    return fill


def _require_whole(dataset: Any, path: str) -> None:
    """Check an ENVI file's size, because GDAL reads a missing end as zeros."""
    header = dataset.tags(ns="ENVI")
    values = dataset.count * dataset.height * dataset.width
    needed = int(header.get("header_offset", 0)) + values * np.dtype(dataset.dtypes[0]).itemsize
    is_plain = Path(path).is_file() and header.get("file_compression", "0") == "0"
    if is_plain and (size := Path(path).stat().st_size) < needed:
        raise InputError(
            f"{path} has {size:,} bytes, and its header promises {needed:,}. Copy it again."
        )


def _true_alpha(dataset: Any) -> int | None:
    """Find the transparency band. GDAL tags the fourth 8-bit band so, even when it is nir."""
    if ColorInterp.alpha not in dataset.colorinterp:
        return None
    index = dataset.colorinterp.index(ColorInterp.alpha) + 1
    # Whole rows, spread over the image: a decimated read would decode every block.
    rows = np.unique(np.linspace(0, dataset.height - 1, 9).astype(int))
    lines = [dataset.read(index, window=Window(0, row, dataset.width, 1)) for row in rows]
    seen = np.concatenate(lines, axis=None)
    if not seen.any():
        seen = dataset.read(index, out_shape=np.minimum(dataset.shape, 1024).tolist())
    seen = seen[seen != 0]
    return index if np.isin(seen, (255, 65535)).sum() >= 0.9 * len(seen) else None
