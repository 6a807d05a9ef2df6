"""Read the geometries and classes of a vector file, a table or a GeoDataFrame."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import shapely
from pyogrio.errors import DataLayerError, DataSourceError
from rasterio.io import MemoryFile

from svmap.errors import InputError, listing, suggestion
from svmap.labels.points import SheetTable
from svmap.labels.sheet import SHEET_SUFFIXES, read_sheets
from svmap.labels.spec import LabelSpec
from svmap.raster.foreign import refuse_foreign
from svmap.raster.gdal import reason
from svmap.raster.ogr import read_layer, spatial_layers

_ID = re.compile(r"(ogc_?)?[fgo]?id|object_?id|no|nr|index", re.IGNORECASE)


class VectorTable(NamedTuple):
    geometries: np.ndarray  # shapely, or None
    columns: dict[str, list[Any]]
    crs: str | None

    @property
    def values(self) -> list[Any]:
        """The first column, which in the result of `read_table` is each feature's class."""
        return next(iter(self.columns.values()))


def is_table(path: str) -> bool:
    """Tell a vector file or a table from a raster."""
    refuse_foreign(path)
    return _is_sheet(path) or bool(spatial_layers(path))


def has_features(spec: LabelSpec) -> bool:
    return is_table(spec.labels) if spec.data is None else not isinstance(spec.data, MemoryFile)


def is_numbering(field: str, values: Sequence[Any]) -> bool:
    """Tell whether a field seems only to number the features, as `id` does in QGIS."""
    given = [value for value in values if value is not None and value == value]
    return bool(_ID.fullmatch(field)) and len(set(given)) == len(given)


def layers_of(spec: LabelSpec) -> list[str]:
    """List the layers, KML folders or sheets that hold shapes."""
    with _reading(spec):
        path = spec.labels
        return list(read_sheets(path)) if _is_sheet(path) else spatial_layers(path)


def fields_of(spec: LabelSpec) -> list[str]:
    if spec.data is not None:
        return [str(name) for name in spec.data.columns.drop(spec.data.geometry.name)]
    with _reading(spec):
        if _is_sheet(spec.labels):
            return _sheet(spec, None).fields
        return list(read_layer(spec.labels, _layer(spec), max_features=1)[0]["fields"])


def read_table(spec: LabelSpec, crs: str | None) -> VectorTable:
    """Read each feature's geometry and class. `crs` overrides the file's own."""
    if spec.class_:
        table = read_columns(spec, [], crs)
        return table._replace(columns={"": [spec.class_] * len(table.geometries)})
    if not (fields := fields_of(spec)):
        raise InputError(
            f"{spec.labels} has no field. Add one that holds each feature's class or, if all are "
            "of one class, name it with `class`."
        )
    table = read_columns(spec, [field := pick(spec.labels, "field", spec.field, fields)], crs)
    if any(map(is_list, table.values)):
        raise InputError(
            f"In {spec.labels}, the field '{field}' holds lists, and a feature has one class. "
            "Choose another `field`, or add one with a single name or code for each feature."
        )
    return table


def is_list(value: Any) -> bool:
    """Tell a list from a label. GDAL gives those of mixed types as JSON text."""
    if isinstance(value, str):
        return value.startswith(('["', '[ "', '{"', '{ "')) or bool(re.match(r"\[ .* \]$", value))
    return isinstance(value, list | tuple | set | dict | np.ndarray)


def read_columns(spec: LabelSpec, fields: Sequence[str], crs: str | None) -> VectorTable:
    """Read the geometries and some fields of the features that `where` chooses."""
    if (frame := spec.data) is not None:
        series = ((name, frame.rename(columns=str)[name]) for name in fields)
        columns = {name: s.astype(object).where(s.notna(), None).tolist() for name, s in series}
        shapes = shapely.force_2d(frame.geometry.to_numpy())
        return VectorTable(shapes, columns, crs or (frame.crs and frame.crs.to_wkt()))
    with _reading(spec):
        if _is_sheet(spec.labels):
            sheet = _sheet(spec, crs)
            _require_known(spec, sheet.header)
            rows = sheet.rows_where(spec.where) if spec.where else slice(None)
            columns = {name: np.array(sheet.values(name), object)[rows].tolist() for name in fields}
            return VectorTable(sheet.geometries()[rows], columns, crs or sheet.crs)
        if spec.where:
            _require_known(spec, [*fields_of(spec), "fid"])
        # Some drivers filter only on the columns that they are asked for.
        options = {"where": spec.where, "columns": None if spec.where else fields}
        meta, _, shapes, arrays = read_layer(spec.labels, _layer(spec), **options)
    columns = {name: arrays[list(meta["fields"]).index(name)].tolist() for name in fields}
    return VectorTable(shapely.from_wkb(shapes, on_invalid="fix"), columns, crs or meta["crs"])


def _is_sheet(path: str) -> bool:
    return path.lower().endswith(SHEET_SUFFIXES)


def _sheet(spec: LabelSpec, crs: str | None) -> SheetTable:
    sheets = read_sheets(spec.labels)
    return SheetTable(spec.labels, sheets[pick(spec.labels, "layer", spec.layer, [*sheets])], crs)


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
    """Check quoted names: SQLite takes a misspelt one as text, and the filter then passes all."""
    for name in re.findall(r"""'[^']*'|"([^"]*)\"""", spec.where or ""):
        if name and name.casefold() not in map(str.casefold, fields):
            raise InputError(
                f"`where: {spec.where}`: {spec.labels} has no field '{name}'. "
                f"{suggestion(name, fields)} Text goes in single quotes."
            )


def _layer(spec: LabelSpec) -> str:
    return pick(spec.labels, "layer", spec.layer, spatial_layers(spec.labels))


def pick(path: str, key: str, given: str | None, choices: list[str]) -> str:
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
