"""Reading a vector or CSV file: one geometry and one class value for each feature."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError
from rasterio.io import MemoryFile

from svmap.errors import InputError, listing, suggestion
from svmap.labels import points
from svmap.labels.spec import LabelSpec
from svmap.raster.gdal import reason
from svmap.raster.shapes import spatial_layers


class Table(NamedTuple):
    geometries: np.ndarray  # shapely, or None
    values: list[Any]
    crs: str | None


def is_table(path: str) -> bool:
    """As against a raster."""
    if path.lower().endswith((".xlsx", ".xls", ".ods")):
        raise InputError(f"{path} is a spreadsheet. Save its points as 'CSV UTF-8'.")
    return path.lower().endswith(points.SUFFIXES) or bool(spatial_layers(path))


def has_features(spec: LabelSpec) -> bool:
    return is_table(spec.labels) if spec.data is None else not isinstance(spec.data, MemoryFile)


def fields_of(spec: LabelSpec) -> list[str]:
    if spec.data is not None:
        return [str(name) for name in spec.data.columns.drop(spec.data.geometry.name)]
    if spec.labels.lower().endswith(points.SUFFIXES):
        return points.Sheet(spec.labels, None).fields
    with _reading(spec):
        return list(pyogrio.read_info(spec.labels, layer=_layer(spec))["fields"])


def read_table(spec: LabelSpec, crs: str | None) -> Table:
    """`crs` overrides the file's own."""
    path, frame = spec.labels, spec.data
    if frame is not None:
        column = frame.rename(columns=str)[_pick(path, "field", spec.field, fields_of(spec))]
        values = column.astype(object).where(column.notna(), None).tolist()
        shapes = shapely.force_2d(frame.geometry.to_numpy())
        return Table(shapes, values, crs or (frame.crs and frame.crs.to_wkt()))
    with _reading(spec):
        if path.lower().endswith(points.SUFFIXES):
            sheet = points.Sheet(path, crs)
            values = sheet.values(_pick(path, "field", spec.field, sheet.fields))
            _require_known(spec, sheet.header)
            rows = sheet.rows_where(spec.where) if spec.where else np.arange(len(values))
            return Table(sheet.geometries[rows], [values[row] for row in rows], crs or sheet.crs)
        field = _pick(path, "field", spec.field, fields := fields_of(spec))
        _require_known(spec, [*fields, "fid"])
        # Some drivers filter only on the columns that they are asked for.
        wanted = None if spec.where else [field]
        meta, _, shapes, columns = pyogrio.raw.read(
            path, layer=_layer(spec), columns=wanted, where=spec.where, force_2d=True
        )
    values = columns[meta["fields"].tolist().index(field)].tolist()
    return Table(shapely.from_wkb(shapes, on_invalid="fix"), values, crs or meta["crs"])


@contextmanager
def _reading(spec: LabelSpec) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # About heights and measures, which are not used.
            yield
    except InputError:
        raise
    except (DataSourceError, DataLayerError, ValueError) as error:
        advice = f"Check `where: {spec.where}`." if spec.where else "Check that the file is whole."
        raise InputError(f"Cannot read {spec.labels}: {reason(error)}. {advice}") from None


def _require_known(spec: LabelSpec, fields: list[str]) -> None:
    """SQLite takes a misspelt name in double quotes as text, and the filter then passes all."""
    for name in re.findall(r"""'[^']*'|"([^"]*)\"""", spec.where or ""):
        if name and name.casefold() not in map(str.casefold, fields):
            raise InputError(
                f"`where: {spec.where}`: {spec.labels} has no field '{name}'. "
                f"{suggestion(name, fields)} Text goes in single quotes."
            )


def _layer(spec: LabelSpec) -> str:
    return _pick(spec.labels, "layer", spec.layer, spatial_layers(spec.labels))


def _pick(path: str, key: str, given: str | None, choices: list[str]) -> str:
    if not choices:
        raise InputError(f"{path} has no {key}. Add one that holds each feature's class.")
    if given is None and len(choices) == 1:
        return choices[0]
    if given is None:
        raise InputError(f"{path} has the {key}s {listing(choices, 40)}. Choose one with `{key}`.")
    if given in choices:
        return given
    if match := [choice for choice in choices if choice.casefold() == given.casefold()]:
        return match[0]
    hint = suggestion(given, choices)
    raise InputError(
        f"{path} has no {key} '{given}'. Its {key}s are {listing(choices, 40)}. "
        + (hint if hint.endswith("?") else f"Set `{key}` to one of them.")
    )
