"""Open rasters and read their metadata, with GDAL's failures put in users' words."""

import warnings
from collections.abc import Iterator, Sequence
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
from rasterio.windows import Window

from svmap.errors import InputError
from svmap.settings import file_behind

GDAL_ERRORS = (RasterioError, CPLE_BaseError)  # rasterio has no public name for the second.
CLASS_TAG = "SVMAP_CLASS_"  # with a code, for the name of that class
_READING = {
    "GDAL_NUM_THREADS": "1",  # Tiles are already spread over the cores.
    "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE",  # A folder may hold thousands of files.
    "CPL_VSIL_GZIP_WRITE_PROPERTIES": "NO",  # Leave nothing beside an input.
    "GDAL_NETCDF_IGNORE_XY_AXIS_NAME_CHECKS": "YES",  # xarray writes x and y with no attributes.
}

# Pixel space is supported. The filter is global because catch_warnings is not thread-safe.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)


@contextmanager
def opened(path: str) -> Iterator[Any]:
    """Open a dataset for this thread alone. Closing frees its blocks, so memory stays flat."""
    try:
        with rasterio.Env(**_READING), rasterio.open(path) as dataset:
            yield dataset
    except GDAL_ERRORS as error:
        advice = "Check that it is a raster, and that it was copied or downloaded whole."
        if not (file := file_behind(path)).startswith("/vsi") and not Path(file).exists():
            raise InputError(f"{file} does not exist. Check its name and folder.") from None
        if Path(path).is_dir():
            advice = (
                "It holds no Sentinel-2, Landsat or Planet product. For band files, use `stack`."
            )
        elif path.lower().endswith((".shp", ".gpkg", ".geojson", ".kml")):
            advice = "Check that it is whole. A shapefile needs its .shx and .dbf beside it."
        raise InputError(f"Cannot read {path}: {reason(error)}. {advice}") from None


def dataset_at(path: str) -> str:
    """Turn the path of an ENVI header, or of a zip of one raster, into what GDAL opens."""
    file = Path(path)
    if file.suffix.lower() == ".hdr":
        ends = ("", ".img", ".dat", ".bsq", ".bil", ".bip", ".raw", ".bin", ".envi")
        return next((name for end in ends if Path(name := path[:-4] + end).is_file()), path)
    return f"/vsizip/{path}" if file.suffix.lower() == ".zip" and file.is_file() else path


def sample_rows(dataset: Any, indexes: Sequence[int]) -> np.ndarray:
    """Read (bands, n) values from a few whole rows. A decimated read would decode every block."""
    rows = np.unique(np.linspace(0, dataset.height - 1, 9).astype(int))
    windows = (Window(0, row, dataset.width, 1) for row in rows)
    if len({dataset.dtypes[index - 1] for index in indexes}) > 1:  # One read takes one type.
        return np.vstack([sample_rows(dataset, [index]) for index in indexes])
    return np.hstack([dataset.read(indexes, window=window)[:, 0] for window in windows])


def reason(error: BaseException) -> str:
    """Return GDAL's own words for a failure."""
    while error.__cause__ is not None:
        error = error.__cause__
    return str(error).strip().rstrip(".")


def equals(stored: np.ndarray, value: float) -> np.ndarray:
    """Mark where `stored` holds `value`, compared in the file's own type."""
    if stored.dtype.kind == "f":
        with np.errstate(over="ignore"):
            return stored == stored.dtype.type(value)
    return stored == (int(value) if float(value).is_integer() else value)


def as_vrt(dataset: Any) -> ElementTree.Element:
    """Describe a dataset as a VRT, since rasterio has no call for categories or their tables."""
    with MemoryFile(ext=".vrt") as memory:
        rasterio.shutil.copy(dataset, memory.name, driver="VRT")
        return ElementTree.fromstring(memory.read())
