"""From an entry of the config's `training` or `test` to its labels."""

import pyproj

from svmap.errors import InputError
from svmap.labels.mask import MaskLabels
from svmap.labels.raster import LabelSource
from svmap.labels.spec import LabelSpec
from svmap.labels.table import has_features, read_table
from svmap.labels.vector import VectorLabels
from svmap.raster.grid import Grid


def open_labels(
    spec: LabelSpec, grid: Grid, zero_is_class: bool, *, regions: bool = True
) -> LabelSource:
    """Without `regions`, a mask does not spend time on finding its patches."""
    crs = _crs(spec)
    if has_features(spec):
        return VectorLabels(spec, read_table(spec, crs), grid)
    return MaskLabels(spec, crs, grid, zero_is_class, regions)


def _crs(spec: LabelSpec) -> str | None:
    try:
        return spec.crs and pyproj.CRS(spec.crs).to_wkt()
    except pyproj.exceptions.CRSError:
        raise InputError(
            f"`crs: {spec.crs}` for {spec.labels} is not a coordinate system. "
            "Write it like EPSG:4326."
        ) from None
