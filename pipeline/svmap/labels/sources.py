"""From an entry of the config's `training` or `test` to its labels."""

import pyproj

from svmap.config.schema import LabelSpec
from svmap.errors import InputError
from svmap.imagery.grid import Grid
from svmap.labels.mask import Mask
from svmap.labels.paint import Source
from svmap.labels.table import is_table, read_table
from svmap.labels.vector import Vector


def open_labels(
    spec: LabelSpec, grid: Grid, zero_is_class: bool, *, regions: bool = True
) -> Source:
    """Without `regions`, a mask does not spend time on finding its patches."""
    crs = _crs(spec)
    if is_table(spec.labels):
        return Vector(spec, read_table(spec, crs), grid)
    return Mask(spec, crs, grid, zero_is_class, regions)


def _crs(spec: LabelSpec) -> str | None:
    try:
        return spec.crs and pyproj.CRS(spec.crs).to_wkt()
    except pyproj.exceptions.CRSError:
        raise InputError(
            f"`crs: {spec.crs}` for {spec.labels} is not a coordinate system. "
            "Write it like EPSG:4326."
        ) from None
