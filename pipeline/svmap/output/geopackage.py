"""Writing points for a GIS."""

import io
import warnings
from collections.abc import Mapping

import numpy as np
import pyogrio.raw
import shapely


def points_geopackage(xy: np.ndarray, crs: str | None, fields: Mapping[str, np.ndarray]) -> bytes:
    """Return a GeoPackage with one layer of (n, 2) points."""
    memory, shapes = io.BytesIO(), shapely.to_wkb(shapely.points(xy))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided")
        # An older QGIS warns of any later version.
        options = dict(driver="GPKG", VERSION="1.2", layer="points", geometry_type="Point", crs=crs)
        pyogrio.raw.write(memory, shapes, list(fields.values()), list(fields), **options)
    return memory.getvalue()
