"""Whether a GeoTIFF is svmap's own, and still holds what svmap wrote."""

import contextlib
import errno
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.windows import Window

from svmap.errors import InputError
from svmap.maps.paths import MAP
from svmap.raster.gdal import opened
from svmap.raster.grid import tiles

_SOFTWARE = "svmap"
_CHECKSUM = "SVMAP_CHECKSUM"


class Checksum:
    """Of the sums of the rows and of the columns, which do not depend on the tiles.

    Users' maps hold it, so another formula needs another tag, or they would all look edited.
    """

    def __init__(self, shape: tuple[int, int]) -> None:
        self._rows, self._columns = (np.zeros(size, "<u4") for size in shape)

    def add(self, window: Window, values: np.ndarray) -> None:
        rows, columns = window.toslices()
        self._rows[rows] += values.sum(axis=(0, 2), dtype=np.uint32)
        self._columns[columns] += values.sum(axis=(0, 1), dtype=np.uint32)

    def __str__(self) -> str:
        return f"{zlib.crc32(self._rows.tobytes() + self._columns.tobytes()):08x}"


def tags(name: str, checksum: Checksum) -> dict[str, str]:
    layer = {} if name == MAP else {"LAYER": name}
    return {"TIFFTAG_SOFTWARE": _SOFTWARE, _CHECKSUM: str(checksum), **layer}


def is_ours(path: Path, name: str) -> bool:
    with contextlib.suppress(InputError), opened(str(path)) as dataset:
        found = dataset.tags()
        return (found.get("TIFFTAG_SOFTWARE"), found.get("LAYER", MAP)) == (_SOFTWARE, name)
    return False


def require_replaceable(path: Path, name: str) -> None:
    if not path.exists():
        return
    if not is_ours(path, name):  # It may be a source of some VRT.
        raise InputError(
            f"{path} is not one of svmap's maps, and would be replaced. Move it, or choose "
            "another output folder."
        )
    if name == MAP and _was_edited(path):
        raise InputError(
            f"{path} has been edited since svmap wrote it, and would be replaced. Move it to keep "
            "the edits, or delete it."
        )


def read_back(path: Path) -> Iterator[tuple[Window, np.ndarray]]:
    """GDAL does not always report a write that fails while a file is being closed."""
    with contextlib.suppress(InputError), opened(str(path)) as dataset:
        yield from _summed(dataset, found := Checksum(dataset.shape))
        if dataset.tags().get(_CHECKSUM) == str(found):
            return
    raise OSError(errno.EIO, "the map did not reach the disk whole", str(path.parent))


def _was_edited(path: Path) -> bool:
    """A map that is too damaged to read has nothing to lose."""
    with contextlib.suppress(InputError), opened(str(path)) as dataset:
        if written := dataset.tags().get(_CHECKSUM):  # Versions before 0.3 wrote none.
            for _ in _summed(dataset, found := Checksum(dataset.shape)):
                pass
            return bool(written != str(found))
    return False


def _summed(dataset: Any, checksum: Checksum) -> Iterator[tuple[Window, np.ndarray]]:
    for window in tiles(Window(0, 0, dataset.width, dataset.height), 512, 512):
        checksum.add(window, values := dataset.read(window=window))
        yield window, values
