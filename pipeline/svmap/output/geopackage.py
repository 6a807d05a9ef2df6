"""Writing points for a GIS."""

import io
import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyogrio.raw
import shapely

from svmap.errors import InputError


def require_new(path: Path, option: str) -> None:
    """Check the name of a file of points that is to be filled in."""
    if path.suffix.lower() != ".gpkg":
        raise InputError(f"{option} {path} should end in .gpkg: it will be a GeoPackage.")
    if path.exists():
        raise InputError(f"{path} exists, and may hold your labels. Move it, or give {option}.")


def points_geopackage(xy: np.ndarray, crs: str | None, fields: Mapping[str, np.ndarray]) -> bytes:
    """Return a GeoPackage with one layer of (n, 2) points."""
    memory, shapes = io.BytesIO(), shapely.to_wkb(shapely.points(xy))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided")
        # An older QGIS warns of any later version.
        options = dict(driver="GPKG", VERSION="1.2", layer="points", geometry_type="Point", crs=crs)
        pyogrio.raw.write(memory, shapes, list(fields.values()), list(fields), **options)
    return memory.getvalue()
