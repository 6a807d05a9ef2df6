"""Refuse the damaged files that GDAL would read without complaint."""

import math
import os
import re
import zipfile
import zlib
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

import numpy as np

from svmap.errors import InputError
from svmap.files import stamp
from svmap.settings import file_behind

_TAIL = 1 << 16
_JPEG_2000 = (".jp2", ".j2k", ".jpx")
_TILE_BEGINS, _IMAGE_ENDS = b"\xff\x90\x00\x0a", b"\xff\xd9"  # Neither occurs in coded pixels.
_NETCDF_SIZES = dict(enumerate((1, 1, 2, 4, 4, 8, 1, 2, 4, 8, 8), 1))  # of each type, in bytes


def require_length(dataset: Any, path: str) -> None:
    """Check the size of an ENVI or classic netCDF file, whose missing end would read as zeros."""
    if dataset.driver not in ("ENVI", "netCDF") or "/vsi" in path:
        return
    file, needed = Path(file_behind(path)), 0
    if dataset.driver == "netCDF":
        with file.open("rb") as stream:
            needed = _netcdf_length(stream)
    elif (header := dataset.tags(ns="ENVI")).get("file_compression", "0") == "0":
        values = dataset.count * dataset.height * dataset.width
        needed = int(header.get("header_offset", 0)) + values * np.dtype(dataset.dtypes[0]).itemsize
    if (size := file.stat().st_size) < needed:
        raise InputError(
            f"{file} has {size:,} bytes, and its header promises {needed:,}. Copy it again."
        )


def _netcdf_length(file: IO[bytes]) -> int:
    """Return where the data end, by the header. netCDF-4 gives 0, since HDF5 makes this check."""
    if (magic := file.read(4))[:3] != b"CDF":
        return 0
    wide = 8 if magic[3] == 5 else 4

    def number(size: int = wide) -> int:
        return int.from_bytes(file.read(size))

    def skip(size: int) -> None:
        file.seek(size + -size % 4, os.SEEK_CUR)

    def entries() -> range:
        skip(4)  # The tag that says what is listed.
        return range(number())

    def skip_attributes() -> None:
        for _ in entries():
            skip(number())
            skip(_NETCDF_SIZES.get(number(4), 0) * number())

    records, lengths = number(), []
    for _ in entries():
        skip(number())
        lengths.append(number())
    skip_attributes()
    fixed, recorded = [0], list[tuple[int, int]]()
    for _ in entries():
        skip(number())
        shape = [lengths[number()] for _ in range(number())]
        skip_attributes()
        size = _NETCDF_SIZES.get(number(4), 0) * math.prod(filter(None, shape))
        skip(wide)
        begin = number(4 if magic[3] == 1 else 8)
        if 0 in shape:  # The record dimension's length is stored as 0.
            recorded.append((begin, size))
        else:
            fixed.append(begin + size)
    if not 0 < records < 256**wide - 1:  # A file that was streamed does not count its records.
        return max(fixed)
    # Records are padded to four bytes, unless they hold only one variable.
    step = sum(size + (-size % 4 if len(recorded) > 1 else 0) for _, size in recorded)
    return max(fixed + [begin + (records - 1) * step + size for begin, size in recorded])


def require_intact(path: str) -> None:
    """Check the checksum of a file in a zip, and the end of a JPEG 2000 file."""
    if "/vsizip/" in path:
        archive = file_behind(path)
        inner = re.split('[":]', path.partition(archive)[2].lstrip("}/"))[0]
        _require_checksums(archive, inner, repr(stamp(Path(archive))))
    elif path.lower().endswith(_JPEG_2000) and Path(path).is_file():
        with Path(path).open("rb") as file:
            file.seek(max(0, Path(path).stat().st_size - _TAIL))
            _require_end(path, file.read())


@lru_cache(maxsize=4096)
def _require_checksums(archive: str, inner: str, state: str) -> None:
    """Read the members at `inner` to their end, once for each `state` of the archive."""
    try:
        with zipfile.ZipFile(archive) as zipped:
            stem = inner.removesuffix(Path(inner).suffix)
            for name in zipped.namelist():
                if not inner or name == inner or name.startswith((f"{stem}.", f"{inner}/")):
                    tail = b""
                    with zipped.open(name) as member:
                        while chunk := member.read(1 << 20):
                            tail = tail[-_TAIL:] + chunk[-_TAIL:]
                    if name.lower().endswith(_JPEG_2000):
                        _require_end(f"{name} in {archive}", tail)
    except NotImplementedError:  # Deflate64, which GDAL reads and Python does not.
        return
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError) as error:
        raise InputError(f"{archive} is damaged: {error}. Download it again.") from None


def _require_end(title: str, tail: bytes) -> None:
    if tail.endswith(b"\0") and tail.rfind(_IMAGE_ENDS) <= tail.rfind(_TILE_BEGINS):
        raise InputError(
            f"{title} ends in zeros where its pixels should be, as after a download that broke "
            "off. Download it again."
        )
