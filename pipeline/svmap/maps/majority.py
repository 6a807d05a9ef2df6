"""A window of the map as it is delivered: classified, and smoothed by a majority filter."""

import numpy as np
from rasterio.windows import Window

from svmap.imagery.grid import grown, slices
from svmap.imagery.scene import Named, Patch, Pixels
from svmap.model.model import Model


def delivered(
    model: Model,
    scene: Named,
    window: Window,
    majority: int | None,
    wanted: np.ndarray | None = None,
) -> tuple[np.ndarray, Pixels]:
    """The window's class codes and its pixels. With `wanted`, codes are right only where it is."""
    outer = grown(window, (majority or 1) // 2, scene.grid)
    patch, inner = scene.read(outer), slices(window, outer)
    needed = None
    if wanted is not None:
        needed = np.zeros(patch.valid.shape, np.bool_)
        needed[inner] = wanted
        needed = _counts(needed, majority or 1) > 0
    codes = model.classify_patch(patch, needed)
    if majority:
        codes = majority_filter(codes, model.nodata, majority)
    return codes[inner], _cropped(patch, inner)


def majority_filter(codes: np.ndarray, nodata: int, side: int) -> np.ndarray:
    """Each pixel's most common class in a square. On a tie it keeps its own, else the lowest code.

    Nodata stays, and has no vote.
    """
    result, best = codes.copy(), np.zeros(codes.shape, np.uint16)
    for code in np.flatnonzero(np.bincount(codes.ravel())):
        if code != nodata:
            own = codes == code
            score = 2 * _counts(own, side) + own
            np.copyto(result, code, casting="unsafe", where=score > best)
            np.maximum(best, score, out=best)
    return np.where(codes == nodata, codes, result)


def _counts(where: np.ndarray, side: int) -> np.ndarray:
    height, width = where.shape
    padded = np.pad(where, side // 2).astype(np.uint16)
    down = sum((padded[row : row + height] for row in range(1, side)), padded[:height])
    return sum((down[:, column : column + width] for column in range(1, side)), down[:, :width])


def _cropped(patch: Patch, inner: tuple[slice, slice]) -> Pixels:
    return Pixels(patch.values[:, *inner], patch.valid[inner], patch.padded.filled)
