"""Read the names and colours of a raster's classes, from its categories or attribute table."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from svmap.errors import InputError
from svmap.raster.gdal import CLASS_TAG, as_vrt

CLASS_LIKE = re.compile(r"class|cover|label|lulc|land.?use|categ|crop|type|code", re.IGNORECASE)
# GDAL's numbers for what a column is for. ArcGIS says that only by the column's name.
_USAGES = {"2": "name", "3": "value", "5": "value", "6": "red", "7": "green", "8": "blue"}


class Categories(NamedTuple):
    names: dict[int, str]  # by code
    colors: dict[int, str]


def categories(dataset: Any) -> Categories:
    """Read the first band's classes. Category names and a palette come before a table's."""
    vrt = as_vrt(dataset)
    table = _gdal_table(vrt) or _arcgis_table(dataset)
    codes = _numbers(table.pop("value", []))
    title = min(_texts(table), key=lambda t: (t != "name", not CLASS_LIKE.search(t)), default="")
    tags = ((re.fullmatch(rf"{CLASS_TAG}(\d+)", key), name) for key, name in dataset.tags().items())
    sources: list[Iterable[tuple[float, str]]] = [
        enumerate(name.text or "" for name in vrt.iterfind(".//CategoryNames/Category")),
        zip(codes, table.get(title, []), strict=False),
        ((int(code[1]), name) for code, name in tags if code),  # Our maps keep them there too.
    ]
    named = ({int(code): name.strip() for code, name in rows if name.strip()} for rows in sources)
    names = next(filter(None, named), {})

    colors, parts = {}, [_numbers(table.get(part, [])) for part in ("red", "green", "blue")]
    if codes and all(parts):
        levels = np.clip(np.multiply(parts, 255 if np.max(parts) <= 1 else 1), 0, 255).round()
        for code, color in zip(codes, levels.astype(np.uint8).T, strict=True):
            colors[int(code)] = f"#{color.tobytes().hex()}"
    return Categories(names, _palette(dataset) or colors)


def has_arcgis_names(dataset: Any) -> bool:
    return bool(_texts(_arcgis_table(dataset)))


def _texts(table: dict[str, list[str]]) -> list[str]:
    return [title for title, cells in table.items() if any(cells) and not _numbers(cells)]


def _palette(dataset: Any) -> dict[int, str]:
    try:
        entries = dataset.colormap(1)
    except ValueError:
        return {}
    return {code: "#{:02x}{:02x}{:02x}".format(*color) for code, color in entries.items()}


def _gdal_table(vrt: ElementTree.Element) -> dict[str, list[str]]:
    table = vrt.find(".//GDALRasterAttributeTable")
    if table is None:
        return {}
    rows = [[cell.text or "" for cell in row] for row in table.iterfind("Row")]
    columns: dict[str, list[str]] = {}
    for at, field in enumerate(table.iterfind("FieldDefn")):
        title = _USAGES.get(field.findtext("Usage", "")) or field.findtext("Name", "").lower()
        columns.setdefault(title, [row[at] for row in rows])
    # With no column of codes, as in ERDAS Imagine, the rows are the codes in order.
    first, step = float(table.get("Row0Min", 0)), float(table.get("BinSize", 1))
    return {"value": [str(round(first + step * k)) for k in range(len(rows))]} | columns


def _arcgis_table(dataset: Any) -> dict[str, list[str]]:
    """Read the table beside a raster, which GDAL does by itself only from version 3.11."""
    if not (path := Path(f"{dataset.name}.vat.dbf")).is_file():
        return {}
    from svmap.raster.ogr import read_layer  # Vector libraries take long to load.

    try:
        meta, _, _, columns = read_layer(str(path), read_geometry=False)
    except RuntimeError:
        raise InputError(f"Cannot read {path}. Copy it again, or delete it.") from None
    cells = (["" if cell is None else str(cell) for cell in column] for column in columns)
    return dict(zip(map(str.lower, meta["fields"]), cells, strict=True))


def _numbers(cells: list[str]) -> list[float]:
    """Convert a column to numbers, or to an empty list if it has anything else."""
    try:
        numbers = np.array(cells, float)
    except ValueError:
        return []
    return list(np.nan_to_num(numbers))
