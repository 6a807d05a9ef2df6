"""Read a view with NaN in just those bands that have no data."""

from dataclasses import replace
from typing import Any

import numpy as np
from rasterio.windows import Window

from svmap.raster.adjust import Wrapper
from svmap.raster.file import Raster
from svmap.raster.mosaic import Joined
from svmap.raster.source import Pixels, View
from svmap.raster.stack import Stacked


def read_with_nan(view: View, window: Window) -> np.ndarray:
    """Return (band, row, column) float64. A band keeps its value where only others have a gap."""
    values, valid, _ = view.read(window)
    values = np.where(valid, values, np.float64(np.nan))
    if valid.all() or view.count == 1:
        return values
    if isinstance(view, Stacked):
        own, kept = np.empty(values.shape), np.ones_like(valid)
        for part, rows in zip(view.parts, view.rows, strict=True):
            own[rows] = read_with_nan(part, window)
    elif isinstance(view, Raster):
        own, kept, _ = view.read(window, by_band=True)
    else:
        own, kept, _ = _with_gaps(view).read(window)
    # A pixel in which no band is to blame, as with fill, has no data in any.
    return np.where(~valid & kept & ~np.isfinite(own).all(axis=0), own, values)


def _with_gaps(view: Any) -> View:
    if isinstance(view, Joined):
        return replace(view, parts=tuple(map(_Gappy, view.parts)))
    return replace(view, source=_Gappy(view.source))


class _Gappy(Wrapper):
    """A view that is valid where any band is."""

    def read(self, window: Window) -> Pixels:
        values = read_with_nan(self.source, window)
        return Pixels(values, np.isfinite(values).any(axis=0))
