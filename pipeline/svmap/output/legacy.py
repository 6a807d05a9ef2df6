"""Recognise the results of svmap 0.3 and earlier, which have no receipts."""

import contextlib
import json
import re
from collections.abc import Collection
from pathlib import Path

from svmap.errors import InputError
from svmap.labels.legend import Class, Legend
from svmap.output.digests import Checksum
from svmap.output.styles import sidecars
from svmap.raster.categories import categories
from svmap.raster.gdal import opened


def written_before_receipts(path: Path, scenes: Collection[str], copies: bool) -> bool:
    """Tell whether such a version wrote the file for these scenes, with no edit that shows."""
    if path.name.endswith((".tif", ".tif.aux.xml", ".qml")):
        return _is_map(path.with_name(path.name.removesuffix(".aux.xml")).with_suffix(".tif"))
    if not scenes or path.suffix not in (".csv", ".gpkg", ".html", ".json", ".npz"):
        return False
    import pyogrio  # It is slow to load, and classifying does not need it.

    folder = path.parent if (path.parent / "summary.json").exists() else path.parent.parent
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError, RuntimeError):
        # A run replaces summary.json last, so that speaks for the other files until then.
        summary = json.loads((folder / "summary.json").read_bytes())
        return bool(
            re.match(r"0\.[123]\.", summary["version"])
            and set(scenes) & {*summary["maps"], *summary["failed"]}
            and (summary["model"]["file"] or not copies)
            and (path.suffix != ".gpkg" or len(pyogrio.list_layers(path)) == 1)
        )
    return False


def _is_map(path: Path) -> bool:
    with contextlib.suppress(InputError), opened(str(path)) as dataset:
        tags, style = dataset.tags(), path.with_suffix(".qml")
        if tags.get("TIFFTAG_SOFTWARE") != "svmap":
            return False
        if "LAYER" not in tags and style.exists():
            names, colors = categories(dataset)
            legend = Legend(Class(k, name, colors.get(k, "#000000")) for k, name in names.items())
            if style.read_bytes() != sidecars(path, legend)[style]:
                return False
        return tags.get("SVMAP_CHECKSUM") in (None, str(Checksum.of(dataset)))
    return False
