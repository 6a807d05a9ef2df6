"""Digests of what a file holds, which a GIS does not change just by showing the file."""

import contextlib
import hashlib
import sqlite3
import zlib
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self
from xml.etree import ElementTree

import numpy as np
from rasterio.enums import ColorInterp
from rasterio.windows import Window

from svmap.errors import InputError
from svmap.raster.gdal import opened
from svmap.raster.grid import tiles


class Checksum:
    """A checksum of a raster's row sums and column sums, which do not depend on its tiles."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self._rows, self._columns = (np.zeros(size, "<u4") for size in shape)

    def add(self, window: Window, values: np.ndarray) -> None:
        rows, columns = window.toslices()
        self._rows[rows] += values.sum(axis=(0, 2), dtype=np.uint32)
        self._columns[columns] += values.sum(axis=(0, 1), dtype=np.uint32)

    def read(self, dataset: Any) -> Iterator[tuple[Window, np.ndarray]]:
        """Yield all of a dataset's tiles, and add each."""
        for window in tiles(Window(0, 0, dataset.width, dataset.height), 512, 512):
            self.add(window, values := dataset.read(window=window))
            yield window, values

    @classmethod
    def of(cls, dataset: Any) -> Self:
        deque((checksum := cls(dataset.shape)).read(dataset), maxlen=0)
        return checksum

    def __str__(self) -> str:
        return f"{zlib.crc32(self._rows.tobytes() + self._columns.tobytes()):08x}"


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def raster_digest(dataset: Any, checksum: Checksum) -> str:
    """Digest a raster's pixels, place and colours, but not its overviews or statistics."""
    colors = dataset.colormap(1) if dataset.colorinterp[0] == ColorInterp.palette else None
    facts = dataset.transform[:6], dataset.nodata, dataset.descriptions, dataset.scales, colors
    return sha256(f"{checksum} {facts}".encode())


def content_digest(path: Path, name: str) -> str | None:
    """Digest a file of the kind that `name` shows. None means that it holds nothing to lose."""
    if name.lower().endswith((".tif", ".tiff")):
        with contextlib.suppress(InputError), opened(str(path)) as dataset:
            return raster_digest(dataset, Checksum.of(dataset))
        return None
    with contextlib.suppress(ElementTree.ParseError, sqlite3.Error):
        if name.endswith(".aux.xml"):  # GDAL rewrites it, to add statistics and histograms.
            kept = ("Category", "F", "Entry", "NoDataValue", "GeoTransform", "SRS")
            found = [(e.text, e.attrib) for e in ElementTree.parse(path).iter() if e.tag in kept]
            return sha256(repr(found).encode()) if found else None
        if name.endswith(".gpkg"):  # SQLite may change the header of a file that it only opens.
            with contextlib.closing(sqlite3.connect(path)) as database:
                return sha256("".join(database.iterdump()).encode())
    return sha256(path.read_bytes())
