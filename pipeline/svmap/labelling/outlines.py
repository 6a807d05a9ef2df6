"""Outline the pixels that a project's own label files mark, whatever their format."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from affine import Affine
from rasterio.features import shapes

from svmap.labels.extractor import label_windows
from svmap.labels.legend import Legend
from svmap.labels.raster import LabelSource, overlay
from svmap.raster.grid import Grid

_MOST_CORNERS = 200_000  # about as many as a browser redraws without delay


def outlines(
    sources: Sequence[LabelSource], legend: Legend, grid: Grid
) -> Iterator[tuple[int, Any]]:
    """Yield class codes and GeoJSON polygons, in pixels. Intricate labels are coarsened."""
    windows, left = label_windows(grid) if sources else [], _MOST_CORNERS
    for done, window in enumerate(windows):
        if not (found := overlay([own.rasterize(window, legend.positions) for own in sources])):
            continue
        classes, step = found.classes, 1
        while (corners := _corners(classes)) > max(left / (len(windows) - done), left / 10, 100):
            classes, step = _halved(classes), 2 * step
        left -= corners
        place = Affine.translation(window.col_off, window.row_off) @ Affine.scale(step)
        for polygon, position in shapes(classes, classes >= 0, transform=place):
            yield legend.classes[int(position)].code, polygon


def _corners(classes: np.ndarray) -> int:
    return int(np.count_nonzero(np.diff(np.diff(classes, axis=0), axis=1)))


def _halved(classes: np.ndarray) -> np.ndarray:
    """Any label outweighs none, so that a point stays in sight."""
    even = np.pad(classes, [(0, size % 2) for size in classes.shape], "edge")
    corners = even[::2, ::2], even[1::2, ::2], even[::2, 1::2], even[1::2, 1::2]
    return np.select([own >= 0 for own in corners], corners, corners[0])
