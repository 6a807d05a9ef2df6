"""Writing points for a GIS."""

import io
import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyogrio.raw
import shapely

from svmap.files import atomic


def write_points(
    path: Path, x: np.ndarray, y: np.ndarray, crs: str | None, fields: Mapping[str, np.ndarray]
) -> None:
    memory, shapes = io.BytesIO(), shapely.to_wkb(shapely.points(x, y))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided")
        pyogrio.raw.write(
            memory,
            shapes,
            list(fields.values()),
            list(fields),
            layer="points",
            driver="GPKG",
            geometry_type="Point",
            crs=crs,
            dataset_options={"VERSION": "1.2"},  # An older QGIS warns of anything later.
        )
    with atomic(path) as partial:
        partial.write_bytes(memory.getvalue())
