"""A Cholesky factor G = RᵀR that follows G as it gains and loses a row and column.

R is the top left `size` × `size` corner of a square array whose side is a whole number of vectors.
Every other entry stays zero, as do the entries of right-hand sides from `size` on, so loops may
run over whole vectors.
"""

import math

import numpy as np
from numba import intp

from svmap.simd import DOUBLE_LANES, fma, jit, load, splat, store, total


@jit
def dot(a: np.ndarray, b: np.ndarray, first: int, size: int) -> float:
    """Compute Σ a·b, where the terms before `first` are known to be zero."""
    products = splat(a, 0.0)
    for k in range(first - first % DOUBLE_LANES, size, DOUBLE_LANES):
        products = fma(load(a, k), load(b, k), products)
    return total(products)


@jit
def solve_lower(R: np.ndarray, size: int, x: np.ndarray) -> None:
    """Replace x by R⁻ᵀx."""
    for i in range(size):
        row = R[i]
        value = x[i] / row[i]
        for k in range(i - i % DOUBLE_LANES, size, DOUBLE_LANES):
            store(x, k, fma(load(row, k), -value, load(x, k)))
        x[i] = value


@jit
def solve_upper(R: np.ndarray, size: int, x: np.ndarray) -> None:
    """Replace x by R⁻¹x."""
    for i in range(size - 1, -1, -1):
        # The dot product takes in R[i, i]·x[i] too, which the first term gives back.
        x[i] += (x[i] - dot(R[i], x, i, size)) / R[i, i]


@jit
def append(R: np.ndarray, size: int, column: np.ndarray, diagonal: float, least: float) -> None:
    """Border G with `column` and `diagonal`, which is raised until the pivot² is at least `least`.

    `column` ends as R's new column above the diagonal.
    """
    solve_lower(R, size, column)
    for i in range(size):
        R[i, size] = column[i]
    R[size, size] = math.sqrt(max(diagonal - dot(column, column, intp(0), size), least))


@jit
def delete(R: np.ndarray, size: int, gone: int, solved: np.ndarray) -> None:
    """Take row and column `gone` out of G. Each row R⁻ᵀx of `solved` follows."""
    for i in range(size):
        row = R[i]
        for k in range(max(gone, i - 1), size, DOUBLE_LANES):
            store(row, k, load(row, k + 1))
    # Givens rotations clear the entries that are now below the diagonal.
    for i in range(gone, size - 1):
        upper, lower = R[i], R[i + 1]
        length = math.sqrt(upper[i] ** 2 + lower[i] ** 2)
        cos, sin = upper[i] / length, lower[i] / length
        for k in range(i - i % DOUBLE_LANES, size - 1, DOUBLE_LANES):
            a, b = load(upper, k), load(lower, k)
            store(upper, k, fma(a, cos, b * sin))
            store(lower, k, fma(a, -sin, b * cos))
        lower[i] = 0.0
        for x in solved:
            x[i], x[i + 1] = cos * x[i] + sin * x[i + 1], cos * x[i + 1] - sin * x[i]
    for x in solved:
        x[size - 1] = 0.0
