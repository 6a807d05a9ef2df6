"""Reading a vector file: one geometry and one class value for each feature."""

import warnings
from typing import NamedTuple

import numpy as np
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from svmap.config.schema import LabelSpec
from svmap.errors import InputError, listing, suggestion
from svmap.imagery.gdal import reason


class Table(NamedTuple):
    geometries: np.ndarray  # shapely, or None
    values: list[object]
    crs: str | None


def read_table(spec: LabelSpec, layers: list[str]) -> Table:
    path = spec.labels
    layer = _pick(path, "layer", spec.layer, layers)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # About heights and measures, which are not used.
            fields = pyogrio.read_info(path, layer=layer)["fields"].tolist()
            field = _pick(path, "field", spec.field, fields)
            # Some drivers filter only on the columns that they are asked for.
            meta, _, shapes, columns = pyogrio.raw.read(
                path,
                layer=layer,
                columns=None if spec.where else [field],
                where=spec.where,
                force_2d=True,
            )
    except InputError:
        raise
    except (DataSourceError, DataLayerError, ValueError) as error:
        advice = f"Check `where: {spec.where}`." if spec.where else "Check that the file is whole."
        raise InputError(f"Cannot read {path}: {reason(error)}. {advice}") from None
    values = columns[meta["fields"].tolist().index(field)].tolist()
    return Table(shapely.from_wkb(shapes, on_invalid="fix"), values, meta["crs"])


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
