"""Read a scene that is one raster file."""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.windows import Window

from svmap.errors import InputError, listing
from svmap.raster import cubes
from svmap.raster.bands import Bands
from svmap.raster.blocks import Blocks
from svmap.raster.codes import coded_bands
from svmap.raster.damage import require_intact, require_length
from svmap.raster.fill import NEGATIVE_FILL, Fill, darkest_white
from svmap.raster.gdal import equals, opened, sample_rows
from svmap.raster.grid import Grid
from svmap.raster.source import Pixels, View, walk
from svmap.settings import MAX_FEATURES, file_behind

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
    cache: Blocks | None
    sources: tuple[str, ...]  # the files that a VRT reads
    fill: Fill | None = None  # where nothing marks missing data
    notes: tuple[str, ...] = ()
    parts: tuple[View, ...] = ()

    @classmethod
    def of(cls, dataset: Any, path: str, overrides: Mapping[str, Any], crs: str | None) -> Self:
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
        require_length(dataset, path)
        own_nodata = "nodata" not in overrides
        given = {**overrides, "nodata": None} if overrides.get("nodata") == "none" else overrides
        columns = dataset.dtypes, dataset.nodatavals, dataset.scales, dataset.offsets
        stored_bands = tuple(
            replace(StoredBand(index, *(column[index - 1] for column in columns)), **given)
            for index in indexes
        )
        # With both flags, GDAL masks the pixels that have the file's NODATA_VALUES in all bands.
        flags = set(dataset.mask_flag_enums[0]) - ({MaskFlags.nodata} if own_nodata else set())
        has_mask = flags == {MaskFlags.per_dataset}
        grid, notes = _grid(dataset, path, crs)
        descriptions = dataset.descriptions
        if dataset.driver == "Zarr" and not any(descriptions):
            descriptions = cubes.band_labels(dataset)
        bands = _bands(dataset, indexes, descriptions)
        uncompressed = dataset.driver == "GTiff" and not dataset.compression
        block, token = dataset.block_shapes[0], os.urandom(16)
        raster = cls(
            path=path,
            grid=grid,
            block=block,
            bands=bands,
            stored_bands=stored_bands,
            alpha=alpha,
            has_mask=has_mask,
            cache=None if uncompressed else Blocks(path, token, dataset.shape, block),
            sources=tuple(dataset.files[1:]) if dataset.driver == "VRT" else (),
            notes=(*notes, *_band_notes(Path(file_behind(path)).name, bands)),
        )
        if not own_nodata or alpha or has_mask or _has_nodata(dataset):
            return raster
        plain = tuple(StoredBand(band.index, band.dtype, None, 1, 0) for band in stored_bands)
        stored, texts = replace(raster, stored_bands=plain), tuple(d or "" for d in descriptions)
        return replace(raster, fill=Fill(stored, path, token, texts, darkest_white(dataset)))

    @property
    def count(self) -> int:
        return len(self.stored_bands)

    def view(self, bands: Sequence[int], coded: Collection[int] = ()) -> Self:
        for file in (self.path, *self.sources):
            require_intact(file)
        chosen = [self.stored_bands[band] for band in bands]
        for row in coded:
            chosen[row] = replace(chosen[row], scale=1, offset=0)
        return replace(self, stored_bands=tuple(chosen))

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
            gaps = ~np.array(masks) | (bool(self.fill) & np.isin(values, NEGATIVE_FILL))
            values = np.where(gaps, np.float64(np.nan), values)
        elif self.fill:  # The file has no alpha band, so its bands are numbered without a gap.
            fill = valid & self.fill.find(values, [b.index - 1 for b in self.stored_bands], window)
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


def files_of(view: View) -> list[Raster]:
    return [leaf for leaf in walk(view) if isinstance(leaf, Raster)]


def blank_of(view: View) -> float | None:
    """Return what 0 reads as in bands with no nodata. It is fill if other bands are 0 too."""
    files = files_of(view)
    blanks = {band.offset if file.fill else None for file in files for band in file.stored_bands}
    return blanks.pop() if len(blanks) == 1 else None


def _has_nodata(dataset: Any) -> bool:
    if dataset.driver == "netCDF":  # GDAL reports the format's default for a file that has none.
        return bool({"_FillValue", "missing_value"} & dataset.tags(1).keys())
    return any(value is not None for value in dataset.nodatavals)


def _grid(dataset: Any, path: str, crs: str | None) -> tuple[Grid, list[str]]:
    grid = cubes.placed(dataset, path) if dataset.driver in cubes.DRIVERS else Grid.of(dataset)
    if crs and not grid.is_placed:
        raise InputError(f"{path} has no coordinates for `crs` to apply to. Georeference it.")
    if crs or dataset.crs or grid.gcps or not grid.crs:
        return replace(grid, crs=crs or grid.crs), []
    name = Path(file_behind(path)).name
    return grid, [f"{name} has degrees and no CRS, so WGS 84 was taken. If it is wrong, set `crs`."]


def _bands(dataset: Any, indexes: list[int], descriptions: Sequence[str | None]) -> Bands:
    bands = Bands.described([descriptions[index - 1] for index in indexes])
    names, coded = dict(zip(indexes, bands.names, strict=True)), coded_bands(dataset)
    # ENVI's "bad band list" has a 0 for each. The EnMAP-Box keeps it in GeoTIFFs too.
    flags = re.findall(r"[^\s{},]+", dataset.tags(ns="ENVI").get("bbl", ""))
    if not flags and "bbl" in dataset.tags(1):
        flags = [dataset.tags(index).get("bbl", "1") for index in dataset.indexes]
    zeros = [index for index, flag in enumerate(flags, 1) if re.fullmatch(r"0[.0e+]*", flag, re.I)]
    is_usable = len(zeros) < len(flags) == dataset.count
    bad = tuple(names[index] for index in zeros if is_usable and index in names)
    categorical = tuple(names[index] for index in coded if index in names)
    return replace(bands, optional=bad, bad=bad, categorical=categorical)


def _band_notes(file: str, bands: Bands) -> Iterator[str]:
    if bands.bad:
        yield (
            f"The bands that the header of {file} marks as bad are left out, unless "
            f"`features.bands` names them: {listing(bands.bad, 5)}."
        )


def _true_alpha(dataset: Any) -> int | None:
    """Find the transparency band. GDAL tags the fourth 8-bit band so, even when it is nir."""
    if ColorInterp.alpha not in dataset.colorinterp:
        return None
    index = dataset.colorinterp.index(ColorInterp.alpha) + 1
    seen = sample_rows(dataset, [index])
    if not seen.any():
        seen = dataset.read(index, out_shape=np.minimum(dataset.shape, 1024).tolist())
    seen = seen[seen != 0]
    return index if np.isin(seen, (255, 65535)).sum() >= 0.9 * len(seen) else None
