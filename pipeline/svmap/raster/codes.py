"""Recognise bands of class codes, such as soil types, and combine codes without averaging them."""

from pathlib import Path
from typing import Any

import numpy as np
from rasterio.enums import ColorInterp

from svmap.raster.categories import has_arcgis_names
from svmap.raster.cubes import DRIVERS
from svmap.raster.gdal import as_vrt, sample_rows

_TEXT = "2"  # the type of a column in an attribute table
_KEEP_NAMES_APART = ("GTiff", "JP2OpenJPEG", *DRIVERS)  # in a sidecar, if they have any
_FAINTEST_STEP = 16  # of 255, between the colours of two classes


def coded_bands(dataset: Any) -> list[int]:
    """List the bands, from 1, whose values have names or unrelated colours."""
    if not dataset.count:
        return []
    named: set[int] = set()
    if dataset.driver not in _KEEP_NAMES_APART or Path(f"{dataset.name}.aux.xml").exists():
        for band in as_vrt(dataset).iterfind("VRTRasterBand"):
            # A table of numbers alone is a histogram, which any band may have.
            columns = (field.findtext("Type") for field in band.iterfind(".//FieldDefn"))
            if _TEXT in columns or any(name.text for name in band.iterfind(".//Category")):
                named.add(int(band.attrib["band"]))
    if dataset.driver in DRIVERS and "flag_meanings" in dataset.tags() | dataset.tags(1):
        named.update(dataset.indexes)
    if dataset.count == 1 and has_arcgis_names(dataset):
        named.add(1)
    return [
        index
        for index, look in zip(dataset.indexes, dataset.colorinterp, strict=True)
        if index in named or (look == ColorInterp.palette and not _is_ramp(dataset, index))
    ]


def _is_ramp(dataset: Any, index: int) -> bool:
    """Tell whether a colour table only displays measurements, so that near values look alike."""
    try:
        table = dataset.colormap(index)
    except ValueError:
        return True
    colors = [table[value] for value in np.unique(sample_rows(dataset, [index])) if value in table]
    if len(colors) < 2:
        colors = list(dict.fromkeys(table.values()))
    steps = np.abs(np.diff(colors, axis=0)).max(axis=1)
    return len(steps) == 0 or np.median(steps) < _FAINTEST_STEP


def commonest(codes: np.ndarray) -> np.ndarray:
    """Return the mode along the last axis, the lowest in a tie. Infinity stands for no data."""
    codes, places = np.sort(codes, axis=-1), np.arange(codes.shape[-1])
    begins = np.ones(codes.shape, np.bool_)
    begins[..., 1:] = codes[..., 1:] != codes[..., :-1]
    so_far = places - np.maximum.accumulate(np.where(begins, places, 0), axis=-1)
    best = np.where(np.isfinite(codes), so_far, -1).argmax(axis=-1)
    return np.take_along_axis(codes, best[..., None], axis=-1)[..., 0]
