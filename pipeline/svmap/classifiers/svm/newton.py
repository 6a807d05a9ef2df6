"""Active-set Newton steps on a working set, for the ill-conditioned problems where SMO crawls.

The free variables F move together along the d that solves (K_FF + ridge·I)·d = r_F - b with
Σd = 0. A variable that reaches its bound on the way leaves F. After a full step, the worst
violator joins it. The symbols are those of `solver.py`.

As Σd = 0, K may be measured from any point and raised by any constant. From the working set's first
member a, that is K_ij = H_ia + H_ja - H_ij + the largest H of a, which needs nothing but H.
"""

from typing import NamedTuple

import numpy as np
from numba import intp

from svmap.classifiers.svm import cholesky
from svmap.classifiers.svm.smo import WorkingSet, has_room, row_of
from svmap.simd import DOUBLE_LANES, aligned, fma, jit, load, load_widened, store

MAX_FREE = 1024
# Relative to the largest H. It must outweigh H's float32 rounding, which can make K indefinite.
# It only shortens steps, and does not move the optimum.
_RIDGE = 1e-6


class FreeSet(NamedTuple):
    factor: np.ndarray  # R, where RᵀR = K_FF + ridge·I
    members: np.ndarray  # positions in the working set
    solved: np.ndarray  # two rows: R⁻ᵀ·r_F and R⁻ᵀ·1
    vector: np.ndarray  # scratch
    is_free: np.ndarray  # by position in the working set, like the next two
    settled: np.ndarray  # the beta that `residual` stands for
    residual: np.ndarray


def free_set(capacity: int) -> FreeSet:
    side = (min(capacity, MAX_FREE) // DOUBLE_LANES + 3) * DOUBLE_LANES
    return FreeSet(
        factor=aligned((side, side), np.float64),
        members=np.zeros(side, np.int64),
        solved=aligned((2, side), np.float64),
        vector=aligned((side,), np.float64),
        is_free=np.zeros(capacity, np.bool_),
        settled=np.zeros(capacity),
        residual=aligned((capacity + DOUBLE_LANES,), np.float64),
    )


@jit
def newton_steps(
    H: np.ndarray, work: WorkingSet, free: FreeSet, size: int, tolerance: float, limit: int
) -> int:
    """Step until the gap is under `tolerance` or space runs out. Returns the number of steps.

    `free.residual` must hold the working set's residuals in float64.
    """
    first_row = row_of(H, work, size, intp(0))
    ridge = 1e-14
    for k in range(size):
        ridge = max(ridge, _RIDGE * work.rows[first_row + k])
        free.is_free[k], free.settled[k] = False, work.beta[k]
    count = steps = intp(0)
    for k in range(size):
        if work.lower[k] < work.beta[k] < work.upper[k]:
            count = _join(H, work, free, size, count, k, ridge)

    while steps < limit and count < MAX_FREE and has_room(work, size):
        steps += 1
        if count > 0:
            _solve_residual(free, count)
            blocked = _step(work, free, count)
            while blocked >= 0:
                count = _leave(free, count, blocked)
                blocked = _step(work, free, count)
                steps += 1
            _settle(work, free, size)
        i, j = _worst_pair(work, free, size, np.bool_(False))
        if i < 0 or j < 0 or free.residual[i] - free.residual[j] < tolerance:
            break
        if count == 0:
            count = _join(H, work, free, size, count, j, ridge)
        # One at a time: several newcomers can block each other for ever.
        i, j = _worst_pair(work, free, size, np.bool_(True))
        level = free.residual[free.members[0]]
        up = free.residual[i] - level if i >= 0 else 0.0
        down = level - free.residual[j] if j >= 0 else 0.0
        if max(up, down) >= tolerance / 4:
            count = _join(H, work, free, size, count, i if up > down else j, ridge)

    while count > 0:  # Leave the factor all zero for the next call.
        count -= 1
        free.factor[: count + 1, count] = 0.0
        free.solved[:, count] = 0.0
    return steps


@jit
def _join(
    H: np.ndarray, work: WorkingSet, free: FreeSet, size: int, count: int, k: int, ridge: float
) -> int:
    if count == MAX_FREE or not has_room(work, size):
        return count
    row = row_of(H, work, size, k)
    column, ones, anchor = free.vector, free.solved[1], work.rows[work.row_start[0] :]
    own = ridge / _RIDGE + anchor[k]
    for q in range(count):
        column[q] = own + anchor[free.members[q]] - work.rows[row + free.members[q]]
    store(column, count, 0.0)
    cholesky.append(free.factor, count, column, own + anchor[k] + ridge, ridge)
    ones[count] = (1.0 - cholesky.dot(column, ones, intp(0), count)) / free.factor[count, count]
    free.members[count], free.is_free[k] = k, True
    return count + 1


@jit
def _leave(free: FreeSet, count: int, gone: int) -> int:
    cholesky.delete(free.factor, count, gone, free.solved)
    free.is_free[free.members[gone]] = False
    for q in range(gone, count - 1):
        free.members[q] = free.members[q + 1]
    return count - 1


@jit
def _solve_residual(free: FreeSet, count: int) -> None:
    solved, level = free.solved[0], free.residual[free.members[0]]
    for q in range(count):
        solved[q] = free.residual[free.members[q]] - level
    cholesky.solve_lower(free.factor, count, solved)


@jit
def _step(work: WorkingSet, free: FreeSet, count: int) -> int:
    """Go as far toward the optimum over F as the bounds allow. Returns who blocked it, or -1."""
    if count < 2:
        return -1
    solved, ones, direction = free.solved[0], free.solved[1], free.vector
    offset = cholesky.dot(solved, ones, intp(0), count) / cholesky.dot(ones, ones, intp(0), count)
    for q in range(0, count, DOUBLE_LANES):
        value = fma(load(ones, q), -offset, load(solved, q))
        store(solved, q, value)
        store(direction, q, value)
    cholesky.solve_upper(free.factor, count, direction)

    length, blocked, edge = 1.0, -1, 0.0
    for q in range(count):
        k = free.members[q]
        bound = work.upper[k] if direction[q] > 0 else work.lower[k]
        if abs(bound - work.beta[k]) < length * abs(direction[q]):
            length, blocked, edge = abs((bound - work.beta[k]) / direction[q]), q, bound
    for q in range(count):
        k = free.members[q]
        work.beta[k] = min(max(work.beta[k] + length * direction[q], work.lower[k]), work.upper[k])
        solved[q] *= 1.0 - length
    if blocked >= 0:
        work.beta[free.members[blocked]] = edge
    return blocked


@jit
def _settle(work: WorkingSet, free: FreeSet, size: int) -> None:
    """Bring the working set's residuals up to date with its beta."""
    for k in range(size):
        change = work.beta[k] - free.settled[k]
        if change != 0.0:
            free.settled[k], row = work.beta[k], work.row_start[k]
            for q in range(0, size, DOUBLE_LANES):
                value = fma(load_widened(work.rows, row + q), change, load(free.residual, q))
                store(free.residual, q, value)


@jit
def _worst_pair(work: WorkingSet, free: FreeSet, size: int, outside: bool) -> tuple[int, int]:
    """Find who has the highest residual that can rise and the lowest that can fall, or -1.

    With `outside`, F is passed over.
    """
    i, j, top, bottom = -1, -1, -np.inf, np.inf
    for k in range(size):
        residual, allowed = free.residual[k], not (outside & free.is_free[k])
        if allowed & (residual > top) & (work.beta[k] < work.upper[k]):
            i, top = k, residual
        if allowed & (residual < bottom) & (work.beta[k] > work.lower[k]):
            j, bottom = k, residual
    return i, j
