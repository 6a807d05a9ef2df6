"""Give tiles the margins that a filter needs, from their neighbours, with nothing done twice."""

from collections.abc import Iterable, Iterator

import numpy as np
from rasterio.windows import Window

from svmap.raster.grid import Grid, span


def with_margins(
    tiles: Iterable[tuple[Window, np.ndarray]], grid: Grid, margin: int
) -> Iterator[tuple[Window, np.ndarray]]:
    """Cut (band, row, column) tiles anew, with `margin` more on every side and NaN beyond the grid.

    The tiles come row by row. Each new window lies `margin` above and to the left of an old one, so
    it needs only a strip of the tiles that came before.
    """
    strip, above, before = 2 * margin, None, np.empty(0)
    for window, values in tiles:
        (top, bottom), (left, right) = window.toranges()
        bands, height, width = values.shape
        below, after = margin * (bottom == grid.height), margin * (right == grid.width)
        if above is None:
            above = np.full((bands, strip, grid.width), np.nan, values.dtype)
        joined = np.empty((bands, strip + height + below, strip + width + after), values.dtype)
        columns = slice(strip, strip + width)
        joined[:, :strip, columns] = above[:, :, left:right]
        joined[:, strip : strip + height, columns] = values
        joined[:, strip + height :] = joined[:, :, strip + width :] = np.nan
        joined[:, :, :strip] = before if left else np.nan
        above[:, :, left:right] = joined[:, height : height + strip, columns]
        before = joined[:, :, width : width + strip]
        down, across = max(0, margin - top), max(0, margin - left)  # These lie off the grid.
        if down < height + below and across < width + after:
            rows = top - margin + down, bottom - margin + below
            shifted = span(*rows, left - margin + across, right - margin + after)
            yield shifted, joined[:, down:, across:]
