"""Opening rasters, with GDAL's failures put in users' words."""

import hashlib
import math
import re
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
_READING = {
    "GDAL_NUM_THREADS": "1",  # Tiles are already spread over the cores.
    "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE",  # A folder may hold thousands of files.
    "CPL_VSIL_GZIP_WRITE_PROPERTIES": "NO",  # Leave nothing beside an input.
}
_COMPANIONS = (".dbf", ".shx", ".prj", ".cpg", ".csvt", ".dat", ".map", ".mid", ".gpkg-wal")

# Pixel space is supported. The filter is global because catch_warnings is not thread-safe.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)


@contextmanager
def opened(path: str) -> Iterator[Any]:
    """A dataset for this thread alone. Closing it frees its blocks, so memory stays flat."""
    try:
        with rasterio.Env(**_READING), rasterio.open(path) as dataset:
            yield dataset
    except GDAL_ERRORS as error:
        advice = "Check that it is a raster, and that it was copied or downloaded whole."
        if not path.startswith(("/vsi", "NETCDF:", "HDF5:")) and not Path(path).exists():
            raise InputError(f"{path} does not exist. Check its name and folder.") from None
        if Path(path).is_dir():
            advice = "It has no Sentinel-2 or Landsat metadata. For band files, use `stack`."
        elif path.lower().endswith((".shp", ".gpkg", ".geojson", ".kml")):
            advice = "Check that it is whole. A shapefile needs its .shx and .dbf beside it."
        raise InputError(f"Cannot read {path}: {reason(error)}. {advice}") from None


def dataset_at(path: str) -> str:
    """What GDAL opens for a path that names an ENVI header, or an archive of one raster."""
    file = Path(path)
    if file.suffix.lower() == ".hdr":
        ends = ("", ".img", ".dat", ".bsq", ".bil", ".bip", ".raw", ".bin", ".envi")
        return next((name for end in ends if Path(name := path[:-4] + end).is_file()), path)
    return f"/vsizip/{path}" if file.suffix.lower() == ".zip" else path


def variables(dataset: Any) -> dict[str, str]:
    """By name, the largest grids of a netCDF or HDF file. The rest are not images."""
    paths = {}
    for key, path in dataset.tags(ns="SUBDATASETS").items():
        if key.endswith("_NAME"):
            with opened(path) as part:
                paths[path] = part.shape
    largest = max(paths.values(), key=math.prod, default=None)
    return {re.split("[:/]", path)[-1]: path for path, shape in paths.items() if shape == largest}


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
    """Changes whenever a raster or vector file does, through a sidecar or a VRT's source too.

    Each entry starts with a file's name and its `stamp`.

    A GIS writes statistics and overviews beside any file that it shows. So of those sidecars,
    only what they say about the pixels counts.
    """
    found: dict[str, Any] = {}
    file, pending = Path(path), [path]
    if file.is_dir():
        pending += map(str, file.iterdir())
    elif file.suffix.lower() in (".shp", ".csv", ".tab", ".mif", ".gpkg"):
        others = (
            file.with_suffix(case(end)) for end in _COMPANIONS for case in (str.lower, str.upper)
        )
        pending += [str(other) for other in others if other.exists()]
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
    return [[name, *found[name]] for name in sorted(found)]
