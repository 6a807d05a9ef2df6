"""Sequential minimal optimisation on a working set, in float32 vectors.

Each step moves weight from one variable to another: the pair chosen by LIBSVM's second-order
rule. The problem and its symbols are set out in `solver.py`.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import intp, uintp

from svmap.simd import (
    SINGLE_LANES,
    aligned,
    fma,
    if_greater,
    jit,
    largest,
    load,
    maximum,
    plus_lane,
    splat,
    store,
)

FLAT = 1e-12  # stands in for the zero curvature between duplicate points
_ROW_SPACE = 1 << 24  # 64 MB of rows a thread; a round ends early when they are used up


class WorkingSet(NamedTuple):
    """The variables being optimised, packed densely. Rows of H are gathered on first use."""

    members: np.ndarray  # position in the pair's problem
    columns: np.ndarray  # row and column in H
    beta: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    residual: np.ndarray  # float32, less a constant
    rise: np.ndarray  # float32: 0 where beta can rise, else -inf
    fall: np.ndarray  # float32: 0 where beta can fall, else +inf
    row_start: np.ndarray  # where a member's row lies in `rows`, or -1; last, the next free place
    rows: np.ndarray  # float32, flat


def working_set(capacity: int) -> WorkingSet:
    size = padded.py_func(capacity)
    beta, lower, upper = np.zeros((3, size))
    residual, rise, fall = aligned((3, size), np.float32)
    members, columns = np.zeros((2, size), np.uint32)
    row_start = np.zeros(size + 1, np.int64)
    rows = aligned((min(size * (size + 2), _ROW_SPACE),), np.float32)
    return WorkingSet(members, columns, beta, lower, upper, residual, rise, fall, row_start, rows)


@jit
def padded(size: int) -> int:
    return (size + SINGLE_LANES - 1) // SINGLE_LANES * SINGLE_LANES


@jit
def set_beta(work: WorkingSet, k: int, value: float) -> None:
    work.beta[k] = value
    work.rise[k] = 0.0 if value < work.upper[k] else -np.inf
    work.fall[k] = 0.0 if value > work.lower[k] else np.inf


@jit
def has_room(work: WorkingSet, size: int) -> bool:
    """Tell whether two more rows fit."""
    return work.row_start[-1] + 2 * padded(size) <= len(work.rows)


@jit
def row_of(H: np.ndarray, work: WorkingSet, size: int, k: int) -> int:
    """Return where member k's row of H starts in `work.rows`, and gather it if need be."""
    if work.row_start[k] < 0:
        start = work.row_start[k] = work.row_start[-1]
        work.row_start[-1] += padded(size)
        source, target = H[work.columns[k]], work.rows[start:]
        for other in range(padded(size)):
            target[other] = source[work.columns[other]]
    return work.row_start[k]


@jit
def _position(best: Any, starts: Any, value: float) -> int:
    """Find the index of `value`, given each lane's best and where in the array it was met."""
    return int(largest(if_greater(value, best, -1.0, plus_lane(starts))))


@jit
def _shift_and_find_top(
    work: WorkingSet, size: int, gaining: int, losing: int, amount: float
) -> tuple[int, float]:
    """Update the residuals for a step between two rows, and find the highest that can rise."""
    best, starts = splat(work.residual, -np.inf), splat(work.residual, 0.0)
    for start in range(0, size, SINGLE_LANES):
        change = load(work.rows, gaining + start) - load(work.rows, losing + start)
        residual = fma(change, amount, load(work.residual, start))
        store(work.residual, start, residual)
        candidate = residual + load(work.rise, start)
        starts = if_greater(candidate, best, start, starts)
        best = maximum(candidate, best)
    top = largest(best)
    return _position(best, starts, top), top


@jit
def _find_partner(work: WorkingSet, size: int, row: int, top: float) -> tuple[int, float]:
    """Find the variable whose fall gains most against the top one's rise, and the gap."""
    best = starts = gap = splat(work.residual, 0.0)
    for start in range(0, size, SINGLE_LANES):
        slope = maximum(top - load(work.residual, start) - load(work.fall, start), 0.0)
        gain = slope * slope / maximum(load(work.rows, row + start), FLAT)
        starts = if_greater(gain, best, start, starts)
        best = maximum(gain, best)
        gap = maximum(slope, gap)
    return _position(best, starts, largest(best)), largest(gap)


@jit
def smo_steps(H: np.ndarray, work: WorkingSet, size: int, tolerance: float, limit: int) -> int:
    """Step until the gap is under `tolerance`. Returns the number of steps, at most `limit`."""
    i, top = _shift_and_find_top(work, size, intp(0), intp(0), 0.0)
    for step in range(limit):
        if top == -np.inf or not has_room(work, size):
            return step
        row_i = row_of(H, work, size, i)
        j, gap = _find_partner(work, size, row_i, top)
        if gap < tolerance:
            return step
        row_j = row_of(H, work, size, j)
        curvature = 2.0 * max(work.rows[uintp(row_i + j)], FLAT)
        room_i, room_j = work.upper[i] - work.beta[i], work.beta[j] - work.lower[j]
        amount = min((top - work.residual[j]) / curvature, room_i, room_j)
        set_beta(work, i, work.upper[i] if amount == room_i else work.beta[i] + amount)
        set_beta(work, j, work.lower[j] if amount == room_j else work.beta[j] - amount)
        i, top = _shift_and_find_top(work, size, row_i, row_j, amount)
    return limit
