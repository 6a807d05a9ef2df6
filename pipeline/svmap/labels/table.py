"""Read the geometries and classes of a vector or CSV file, and guess its class field."""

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
from svmap.labels.legend import is_fraction, key_of
from svmap.labels.points import CSV_SUFFIXES, CsvTable
from svmap.labels.spec import LabelSpec
from svmap.raster.gdal import reason
from svmap.raster.shapes import spatial_layers
from svmap.settings import MAX_CLASSES, MAX_CODE

_CLASS_LIKE = re.compile(r"class|cover|label|lulc|land.?use|categ|crop|type|code", re.IGNORECASE)
_NOT_A_CLASS = re.compile(r"no.?data|un(known|labell?ed|classified)|background", re.IGNORECASE)


class VectorTable(NamedTuple):
    geometries: np.ndarray  # shapely, or None
    values: list[Any]
    crs: str | None


def is_table(path: str) -> bool:
    """Tell a vector or CSV file from a raster."""
    if path.lower().endswith((".xlsx", ".xls", ".ods")):
        raise InputError(f"{path} is a spreadsheet. Save its points as 'CSV UTF-8'.")
    return path.lower().endswith(CSV_SUFFIXES) or bool(spatial_layers(path))


def has_features(spec: LabelSpec) -> bool:
    return is_table(spec.labels) if spec.data is None else not isinstance(spec.data, MemoryFile)


def fields_of(spec: LabelSpec) -> list[str]:
    if spec.data is not None:
        return [str(name) for name in spec.data.columns.drop(spec.data.geometry.name)]
    if spec.labels.lower().endswith(CSV_SUFFIXES):
        return CsvTable(spec.labels, None).fields
    with _reading(spec):
        return list(pyogrio.read_info(spec.labels, layer=_layer(spec))["fields"])


def read_table(spec: LabelSpec, crs: str | None) -> VectorTable:
    """Read each feature's geometry and class. `crs` overrides the file's own."""
    path, frame = spec.labels, spec.data
    if frame is not None:
        column = frame.rename(columns=str)[_pick(path, "field", spec.field, fields_of(spec))]
        values = column.astype(object).where(column.notna(), None).tolist()
        shapes = shapely.force_2d(frame.geometry.to_numpy())
        return VectorTable(shapes, values, crs or (frame.crs and frame.crs.to_wkt()))
    with _reading(spec):
        if path.lower().endswith(CSV_SUFFIXES):
            csv = CsvTable(path, crs)
            values = csv.values(_pick(path, "field", spec.field, csv.fields))
            _require_known(spec, csv.header)
            rows = csv.rows_where(spec.where) if spec.where else np.arange(len(values))
            return VectorTable(csv.geometries[rows], [values[row] for row in rows], crs or csv.crs)
        field = _pick(path, "field", spec.field, fields := fields_of(spec))
        _require_known(spec, [*fields, "fid"])
        # Some drivers filter only on the columns that they are asked for.
        wanted = None if spec.where else [field]
        meta, _, shapes, columns = pyogrio.raw.read(
            path, layer=_layer(spec), columns=wanted, where=spec.where, force_2d=True
        )
    values = columns[meta["fields"].tolist().index(field)].tolist()
    return VectorTable(shapely.from_wkb(shapes, on_invalid="fix"), values, crs or meta["crs"])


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


class FieldGuess(NamedTuple):
    field: str
    names: dict[Any, str]  # for the field's values, where the file has them
    others: list[str]  # fields that could hold the class too
    unused: list[Any]  # values that seem to mean "not labelled"


class _Column:
    def __init__(self, spec: LabelSpec, name: str) -> None:
        self.name = name
        self.values = read_table(spec.model_copy(update={"field": name}), None).values
        self.keys = [key_of(value) for value in self.values]
        self.distinct = set(self.keys)
        self.is_text = any(isinstance(key, str) for key in self.distinct)
        self.sounds_right = bool(_CLASS_LIKE.search(name))

    def could_be_the_class(self) -> bool:
        has_fractions = any(map(is_fraction, self.distinct))
        return 2 <= len(self.distinct - {None}) <= MAX_CLASSES and not has_fractions

    def goes_with(self, other: "_Column") -> bool:
        pairs = set(zip(self.keys, other.keys, strict=True))
        return len(pairs) == len(self.distinct) == len(other.distinct)

    def could_be_codes(self) -> bool:
        """Rule out the likes of areas, which go with the names if each class has one feature."""
        return not self.is_text and (self.sounds_right or len(self.distinct) < len(self.keys))


def guess_field(spec: LabelSpec, given: str | None) -> FieldGuess:
    """Guess the class field. Where codes and names go together, the map gets both."""
    columns = [c for name in fields_of(spec) if (c := _Column(spec, name)).could_be_the_class()]
    if not columns and not given:
        raise InputError(
            f"No field of {spec.labels} holds 2 to {MAX_CLASSES} classes. Its fields are "
            f"{listing(fields_of(spec)) or 'none'}."
        )
    ranked = sorted(columns, key=lambda c: (not c.sounds_right, not c.is_text, len(c.distinct)))
    best = _Column(spec, given) if given else ranked[0]
    twins = [column for column in columns if column.goes_with(best)]
    coded = best if given or not best.is_text else next(filter(_Column.could_be_codes, twins), best)
    named = next((column for column in (best, *twins) if column.is_text), None)

    names = {}
    if named:
        rows = zip(coded.keys, named.keys, named.values, strict=True)
        names = {code: str(name).strip() for code, key, name in rows if None not in (code, key)}
    unused = [
        key
        for key in dict.fromkeys(coded.keys)
        if _NOT_A_CLASS.fullmatch(names.get(key, ""))
        or (key == 0 and named and key not in names)
        or (isinstance(key, int) and not 0 <= key <= MAX_CODE)
    ]
    return FieldGuess(coded.name, names, [c.name for c in columns if c not in twins], unused)
