"""The files behind a set of labels. Planning needs this, so it loads no vector library."""

import contextlib
import hashlib
from pathlib import Path
from typing import Any

from svmap.errors import InputError
from svmap.files import stamp
from svmap.imagery import gdal

_COMPANIONS = (".dbf", ".shx", ".prj", ".cpg", ".csvt", ".dat", ".map", ".mid", ".gpkg-wal")


def fingerprint(labels: str) -> list[Any]:
    """Changes whenever the labels do, through a shapefile's other files too."""
    path = Path(labels)
    others = [path.with_suffix(case(end)) for end in _COMPANIONS for case in (str.lower, str.upper)]
    others += sorted(path.iterdir()) if path.is_dir() else []
    found: list[Any] = [[str(other), stamp(other)] for other in others if other.exists()]
    with contextlib.suppress(InputError), gdal.opened(labels) as dataset:
        looks = repr((gdal.category_names(dataset), gdal.palette(dataset)))
        found.append(hashlib.sha256(looks.encode()).hexdigest())
    return [*found, gdal.fingerprint(labels)]
