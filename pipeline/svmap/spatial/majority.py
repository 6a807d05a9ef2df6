"""The majority filter."""

import numpy as np


def majority_filter(codes: np.ndarray, nodata: int, side: int | None) -> np.ndarray:
    """Give each pixel the most common class in a square: on a tie its own, else the lowest.

    Nodata stays, and has no vote.
    """
    if not side:
        return codes
    result, best = codes.copy(), np.zeros(codes.shape, np.uint16)
    for code in np.flatnonzero(np.bincount(codes.ravel())):
        if code != nodata:
            own = codes == code
            score = 2 * _window_counts(own, side) + own
            np.copyto(result, code, casting="unsafe", where=score > best)
            np.maximum(best, score, out=best)
    return np.where(codes == nodata, codes, result)


def _window_counts(where: np.ndarray, side: int) -> np.ndarray:
    height, width = where.shape
    padded = np.pad(where, side // 2).astype(np.uint16)
    down = sum((padded[row : row + height] for row in range(1, side)), padded[:height])
    return sum((down[:, column : column + width] for column in range(1, side)), down[:, :width])
