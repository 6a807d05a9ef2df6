"""The files behind a set of labels. Planning needs this, so it loads no vector library."""

import contextlib
from typing import Any

from svmap.errors import InputError
from svmap.raster import gdal
from svmap.raster.fingerprint import fingerprint


def fingerprint_labels(labels: str) -> list[Any]:
    """Changes whenever the labels do, or a mask's class names or colours."""
    found = fingerprint(labels)
    with contextlib.suppress(InputError), gdal.opened(labels) as dataset:
        found.append(repr((gdal.category_names(dataset), gdal.palette(dataset))))
    return found
