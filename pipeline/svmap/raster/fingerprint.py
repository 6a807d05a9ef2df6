"""Tell when a raster or vector data set has changed, through any of its files."""

import contextlib
import hashlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from svmap.errors import InputError
from svmap.files import stamp
from svmap.raster.categories import categories
from svmap.raster.codes import coded_bands
from svmap.raster.gdal import opened
from svmap.raster.grid import Grid

_IN_PARTS = (".shp", ".csv", ".tab", ".mif", ".gpkg")
_PARTS = (".dbf", ".shx", ".prj", ".cpg", ".csvt", ".dat", ".map", ".mid", ".gpkg-wal")
# A GIS writes these beside any file that it shows, so only what they say of the pixels counts.
_CACHES = (".aux.xml", ".ovr")


def fingerprint(path: str) -> list[Any]:
    """List the files of a data set, each as its name, its `stamp` and any digest of its header."""
    files: dict[str, Any] = {}
    pending = [path]
    while pending:
        name = pending.pop()
        if name in files or name.lower().endswith(_CACHES):
            continue
        files[name] = [stamp(Path(name))]
        if Path(name).is_dir():  # A Zarr store or a geodatabase.
            inside = Path(name).rglob("*")
            files |= {str(p): [stamp(p)] for p in inside if not p.name.endswith(_CACHES)}
        pending += _behind(name)
        # A file that is no raster has nothing more, and a damaged one is reported by its reader.
        with contextlib.suppress(InputError), opened(name) as data:
            facts = Grid.of(data), data.nodatavals, data.descriptions, data.scales, data.offsets
            meanings = data.colorinterp, data.tags().get("NODATA_VALUES"), coded_bands(data)
            files[name].append(hashlib.sha256(repr((facts, meanings)).encode()).hexdigest())
            pending += data.files
    return [[name, *files[name]] for name in sorted(files)]


def _behind(name: str) -> Iterator[str]:
    """Yield the files that GDAL's own list leaves out."""
    file = Path(name)
    if archived := re.match(r"/vsi(?:zip|tar|gzip)/(.*)", name):
        inner = Path(archived[1].replace("{", "").replace("}", ""))
        yield from (str(path) for path in (inner, *inner.parents) if path.is_file())
    elif file.suffix.lower() in _IN_PARTS:
        parts = (file.with_suffix(case(end)) for end in _PARTS for case in (str.lower, str.upper))
        yield from (str(part) for part in parts if part.exists())
    elif file.suffix.lower() == ".vrt":
        with contextlib.suppress(OSError, ElementTree.ParseError):
            sources = ElementTree.parse(file).iterfind(".//SrcDataSource")
            yield from (str(file.parent / (source.text or "").strip()) for source in sources)


def fingerprint_labels(labels: str) -> list[Any]:
    """Return a value that changes whenever the labels do, or a mask's class names or colours."""
    files = fingerprint(labels)
    with contextlib.suppress(InputError), opened(labels) as dataset:
        files.append(repr(categories(dataset)))
    return files
