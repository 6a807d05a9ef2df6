"""A machine's decisions on the held-out samples of its folds, with one C in each vector lane.

`spans` is (folds, 2): where each fold starts and ends among the held-out samples.
"""

import numpy as np
from numba import uintp

from svmap.classifiers.svm.path import SolutionPath
from svmap.simd import DOUBLE_LANES, fma, jit, load, store


@jit
def decide(
    H: np.ndarray,
    columns: np.ndarray,
    path: SolutionPath,
    held: np.ndarray,
    spans: np.ndarray,
    support: np.ndarray,
    values: np.ndarray,
) -> None:
    """Write those spans of the (held, padded Cs) `values`. Spoils `path.betas` and `support`."""
    for fold in range(len(spans)):
        betas, (start, end) = path.betas[fold], spans[fold]
        count = _keep_support(columns, betas, support)
        _sum_terms(H, support[:count], betas, path.offsets[fold], held[start:end], values[start:])


@jit
def add_votes(values: np.ndarray, spans: np.ndarray, first: np.ndarray, second: np.ndarray) -> None:
    """Count those spans of `values` into the (held, Cs) votes of a pair's two classes."""
    for start, end in spans:
        for row in range(start, end):
            for c in range(first.shape[1]):
                won = values[uintp(row), c] > 0
                first[uintp(row), c] += np.float32(won)
                second[uintp(row), c] += np.float32(not won)


@jit
def _keep_support(columns: np.ndarray, betas: np.ndarray, support: np.ndarray) -> int:
    """Move the variables that any C uses to the top of `betas`, and list their columns."""
    width, count = betas.shape[1], 0
    for k in range(len(columns)):
        used = False
        for c in range(width):
            used |= betas[k, c] != 0.0
        support[count] = columns[k]
        for c in range(0, width, DOUBLE_LANES):
            store(betas, count * width + c, load(betas, k * width + c))
        count += used
    return count


@jit
def _sum_terms(
    H: np.ndarray,
    support: np.ndarray,
    betas: np.ndarray,
    offsets: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
) -> None:
    """Four rows at a time, whose sums do not wait for each other."""
    width, last = len(offsets), len(rows) - 1
    for lane in range(0, width, DOUBLE_LANES):
        for p in range(0, len(rows), 4):
            q, r, s = min(p + 1, last), min(p + 2, last), min(p + 3, last)
            of_p, of_q, of_r, of_s = H[rows[p]], H[rows[q]], H[rows[r]], H[rows[s]]
            a = b = c = d = load(offsets, lane)
            for k in range(len(support)):
                weights, column = 0.0 - load(betas, k * width + lane), uintp(support[k])
                a, b = fma(weights, of_p[column], a), fma(weights, of_q[column], b)
                c, d = fma(weights, of_r[column], c), fma(weights, of_s[column], d)
            store(values, p * width + lane, a)
            store(values, q * width + lane, b)
            store(values, r * width + lane, c)
            store(values, s * width + lane, d)
