"""Find the fill in a file that marks none: in all the bands of a pixel, or in those of one date."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from cachetools import LRUCache, cached
from rasterio.windows import Window

from svmap.raster.collar import WHITE, Collar
from svmap.raster.gdal import opened, sample_rows
from svmap.raster.names import dates_in, role_of
from svmap.raster.source import Scene

NEGATIVE_FILL = (-9999, -32_768)
_BLANKS = (0, 65_535)
_DATE_SIZES = range(3, 17)  # how many bands a date may have, where names do not tell
_LOSSY, _LOSSY_WHITE = ("JPEG", "YCbCr JPEG", "WEBP", "JP2OpenJPEG"), 240
_MOST_LONE_ZEROS = 0.001  # as a share of the pixels
_MOST_CHANGE = 3  # in a band's median, from one date to another


@dataclass(frozen=True)
class Fill:
    """A file's fill. Bands are counted from 0, among those of `stored`."""

    stored: Scene  # the file with nothing masked or scaled
    path: str
    token: bytes  # new each time that a scene is opened
    descriptions: tuple[str, ...]
    darkest_white: int

    def find(self, values: np.ndarray, bands: Sequence[int], window: Window) -> np.ndarray:
        """Mark the fill in a window, of which `values` are the stored values of `bands`."""
        fill = np.zeros(values.shape[1:], np.bool_)
        if values.dtype.kind != "u" and (values <= -9999).any():
            fill |= np.isin(values, NEGATIVE_FILL).any(axis=0)
        if len(self.descriptions) == 1:
            return fill
        for blank in _BLANKS[: 1 if values.dtype.itemsize == 1 else None]:
            for date, where in self._dates_with(values == blank, bands):
                if len(set(date) & set(bands)) > 1:
                    fill |= where
                elif date in self._named_dates:
                    # One band cannot tell, but those of the same date can.
                    others = [band for band in date if band not in bands][:2]
                    fill |= where & (self.stored.view(others).read(window).values == blank).all(0)
        if values.dtype == np.uint8:
            for date, _ in self._dates_with(values >= self.darkest_white, bands):
                if len(date) >= 3:
                    token = self.token + repr(date).encode()
                    fill |= Collar(self.stored.view(date), token, self.darkest_white).covers(window)
        return fill

    def _dates_with(
        self, marks: np.ndarray, bands: Sequence[int]
    ) -> Iterator[tuple[tuple[int, ...], np.ndarray]]:
        """Yield the whole file or a date of it, if its bands in use are all marked somewhere."""
        marked = set(np.compress(marks.any(axis=(1, 2)), bands).tolist())
        for date in self._candidates if marked else ():
            if (in_use := set(date).intersection(bands)) and in_use <= marked:
                where = np.logical_and.reduce(marks[np.isin(bands, date)])
                is_sure = len(date) == len(self.descriptions) or date in self._named_dates
                if where.any() and (is_sure or _is_date(self, date)):
                    yield date, where

    @cached_property
    def _named_dates(self) -> list[tuple[int, ...]]:
        return list(map(tuple, dates_in(self.descriptions)))

    @cached_property
    def _candidates(self) -> list[tuple[int, ...]]:
        """The whole file and its dates or, if names do not tell, all its equal shares."""
        bands, dates = tuple(range(len(self.descriptions))), self._named_dates
        if len(dates) < 2 and not any(map(role_of, self.descriptions)):
            sizes = (size for size in _DATE_SIZES if size < len(bands) and len(bands) % size == 0)
            return [bands, *(bands[at : at + size] for size in sizes for at in bands[::size])]
        return [bands, *dates] if len(dates) > 1 else [bands]


def darkest_white(dataset: Any) -> int:
    compression = dataset.tags(ns="IMAGE_STRUCTURE").get("COMPRESSION")
    return _LOSSY_WHITE if compression in _LOSSY or dataset.driver in _LOSSY else WHITE


@cached(LRUCache(4096), key=lambda fill, date: (fill.token, date), lock=threading.Lock())
def _is_date(fill: Fill, date: tuple[int, ...]) -> bool:
    """Tell from the values whether an equal share of a file's bands is one date.

    Infrared that is clipped to 0 over water is often 0 in only some of its bands. Terrain is 0 in
    all its bands at sea, but unlike a date it resembles no other share of the file.
    """
    with opened(fill.path) as dataset:
        sample = np.abs(sample_rows(dataset, dataset.indexes).astype(np.float64))
    shares, number = sample.reshape(-1, len(date), sample.shape[1]), date[0] // len(date)
    own = shares[number]
    if np.mean(own.any(axis=0) & ~own.all(axis=0)) > _MOST_LONE_ZEROS:
        return False
    is_blank = np.isin(shares, (WHITE, *_BLANKS)).all(axis=1)
    has_data = np.asarray((shares > 0).all(axis=1) & ~is_blank)
    for other, both in enumerate(has_data & has_data[number]):
        if other != number and both.any():
            change = np.median(own[:, both], axis=1) / np.median(shares[other][:, both], axis=1)
            if (np.abs(np.log(change)) < np.log(_MOST_CHANGE)).all():
                return True
    return False
