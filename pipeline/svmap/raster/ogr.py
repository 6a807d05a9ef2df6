"""Open vector files and spreadsheets by any name, and in the encoding that they have."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pyogrio
from pyogrio.errors import DataSourceError

from svmap.errors import InputError


def ogr_path(path: str) -> str:
    """Spell a path for pyogrio, which cuts any at '!' or ';' unless it begins with /vsi."""
    if path.startswith("/vsi") or not re.search("[!;]", path):
        return path
    if path.lower().endswith(".zip"):
        return f"/vsizip/{path}"
    return "/vsicached?file=" + re.sub("[%&+]", lambda match: quote(match[0]), path)


def spatial_layers(path: str) -> list[str]:
    """List the layers that have geometry. A file that is not vector data has none."""
    if path.lower().endswith(".shp") and Path(path).is_file():
        # GDAL reads the shapes that are cut off as empty ones. The header has the true length.
        with Path(path).open("rb") as file:
            if 2 * int.from_bytes(file.read(28)[24:]) > Path(path).stat().st_size:
                raise InputError(f"{path} is cut short. Copy or save it again.")
    try:
        return [name for name, geometry in pyogrio.list_layers(ogr_path(path)) if geometry]
    except DataSourceError:
        return []


def read_layer(path: str, layer: str | None = None, **options: Any) -> tuple[Any, Any, Any, Any]:
    """Return a layer's metadata, feature ids, 2D shapes as WKB, and columns."""
    path, options = ogr_path(path), {"layer": layer, "force_2d": True, **options}
    return pyogrio.raw.read(path, encoding=_encoding(path, layer), **options)


def _encoding(path: str, layer: str | None) -> str | None:
    """Choose UTF-8 for a dBASE table that names no encoding, unless its text cannot be that."""
    if Path(path).suffix.lower() not in (".shp", ".dbf", ".zip", ".shz", ""):
        return None
    if pyogrio.read_info(path, layer=layer)["encoding"] != "ISO-8859-1":  # pyogrio's own default
        return None
    try:
        pyogrio.raw.read(path, layer=layer, encoding="UTF-8", read_geometry=False)
    except UnicodeDecodeError:
        return None
    return "UTF-8"
