"""Opening rasters, with GDAL's failures put in users' words."""

import hashlib
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import rasterio
import rasterio.shutil
from rasterio._err import CPLE_BaseError
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import MemoryFile

from svmap.errors import InputError
from svmap.files import stamp

GDAL_ERRORS = (RasterioError, CPLE_BaseError)

# Pixel space is supported. The filter is global because catch_warnings is not thread-safe.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)


@contextmanager
def opened(path: str) -> Iterator[Any]:
    """A dataset for this thread alone. Closing it frees its blocks, so memory stays flat."""
    try:
        # Tiles are already spread over the cores, and a folder may hold thousands of files.
        with (
            rasterio.Env(GDAL_NUM_THREADS="1", GDAL_DISABLE_READDIR_ON_OPEN="TRUE"),
            rasterio.open(Path(path)) as dataset,
        ):
            yield dataset
    except GDAL_ERRORS as error:
        raise InputError(
            f"Cannot read {path}: {reason(error)}. "
            "Check that it is a raster, and that it was copied or downloaded whole."
        ) from None


def reason(error: BaseException) -> str:
    """GDAL's own words for a failure."""
    while error.__cause__ is not None:
        error = error.__cause__
    return str(error).strip().rstrip(".")


def equals(stored: np.ndarray, value: float) -> np.ndarray:
    """Where `stored` holds `value`, compared in the file's own type."""
    if stored.dtype.kind == "f":
        with np.errstate(over="ignore"):
            return stored == stored.dtype.type(value)
    return stored == (int(value) if float(value).is_integer() else value)


def category_names(dataset: Any) -> dict[int, str]:
    """GDAL's class names. rasterio has no call for them, but a VRT copy spells them out."""
    with MemoryFile(ext=".vrt") as memory:
        rasterio.shutil.copy(dataset, memory.name, driver="VRT")
        names = ElementTree.fromstring(memory.read()).iterfind(".//CategoryNames/Category")
    return {code: name.text for code, name in enumerate(names) if name.text}


def palette(dataset: Any) -> dict[int, str]:
    try:
        entries = dataset.colormap(1)
    except ValueError:
        return {}
    return {code: "#{:02x}{:02x}{:02x}".format(*color) for code, color in entries.items()}


def fingerprint(path: str) -> list[Any]:
    """Changes whenever the raster does, through a sidecar or a VRT's source too.

    A GIS writes statistics and overviews beside any file that it shows. So of those sidecars,
    only what they say about the pixels counts.
    """
    found: dict[str, Any] = {}
    pending = [path]
    while pending:
        name = pending.pop()
        if name in found or name.lower().endswith((".aux.xml", ".ovr")):
            continue
        found[name] = [stamp(Path(name))]
        try:
            with opened(name) as data:
                facts = [data.crs and data.crs.to_wkt(), data.transform, data.nodatavals]
                facts += [data.descriptions, data.scales, data.offsets, data.colorinterp]
                found[name].append(hashlib.sha256(repr(facts).encode()).hexdigest())
                pending += data.files
        except InputError:  # A header or world file; or a damaged raster, which its reader reports.
            continue
    return sorted(map(list, found.items()))
