"""The two-class C-SVM dual, solved from any feasible start to LIBSVM's stopping rule.

With β = y·α, LIBSVM's problem is

    minimise ½ βᵀKβ - yᵀβ   subject to   Σβ = 0,   lower ≤ β ≤ upper,

with bounds [0, C] for y = +1, [-C, 0] for y = -1, and [0, 0] for a sample that is held out. As
Σβ = 0, K may be replaced by -H, where H is half the squared distance in kernel space: 1 - K for
the RBF kernel. In float32, H keeps the digits that K loses when gamma is small.

The residual is r = y + Hβ, and the decision value at x is b - Σ β·H(x, ·). β is optimal when the
highest residual that can rise exceeds the lowest that can fall by less than TOLERANCE; b lies
between the two.

Each round picks the variables near the margin, optimises them in float32, and then brings every
residual up to date in float64. Only those float64 residuals decide when to stop.
"""

from typing import NamedTuple

import numpy as np
from numba import intp

from svmap.classifiers.svm.newton import MAX_FREE, FreeSet, newton_steps
from svmap.classifiers.svm.smo import WorkingSet, padded, set_beta, smo_steps
from svmap.simd import DOUBLE_LANES, fma, jit, load, load_widened, store

TOLERANCE = 1e-3  # the default of LIBSVM and scikit-learn
_INNER_TOLERANCE = 0.9 * TOLERANCE  # room for the float32 rounding within a round
_SHRINK = 0.05  # an SMO round ends at this share of its first gap, as its working set goes stale


class Problem(NamedTuple):
    """One machine, on two runs of H's columns. Each is padded with y = 0 to whole vectors."""

    H: np.ndarray  # float32, over all samples, with a vector of spare columns
    columns: np.ndarray  # each variable's column
    second: int  # where the second run starts
    y: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    # Scratch space, three longer than the rest
    moved: np.ndarray  # rows of H whose beta has changed since the residuals were updated
    change: np.ndarray  # and by how much


@jit
def solve(
    problem: Problem,
    work: WorkingSet,
    free: FreeSet,
    beta: np.ndarray,
    residual: np.ndarray,
    head_start: float,
    budget: float,
) -> tuple[bool, float, float]:
    """Improve `beta` and its `residual` in place. Returns (converged, b, effort spent in SMO).

    Effort is counted in rough CPU cycles, never measured, so every run takes the same steps.
    Newton takes over once SMO has spent what Newton would cost. `head_start` is what SMO spent on
    a similar problem, and the solver gives up after `budget`.
    """
    smo_effort = effort = 0.0
    while True:
        top, bottom, offset, n_free = _margin(problem, beta, residual)
        gap = top - bottom
        if gap < TOLERANCE or effort >= budget:
            return gap < TOLERANCE, offset, smo_effort
        size = _choose(problem, work, beta, residual, offset, min(0.3 * gap, 0.1))
        _gather(problem, work, size, beta, residual, offset)

        smo_cost, newton_cost = 0.7 * size + 200, (n_free + 20.0) * (n_free + size)
        saving = n_free**3 / 8 + 20 * newton_cost - smo_effort - head_start
        if saving <= 0 and n_free < MAX_FREE and (n_free + 64) * padded(size) < len(work.rows):
            for k in range(size):
                free.residual[k] = residual[work.members[k]] - offset
            steps = newton_steps(problem.H, work, free, size, _INNER_TOLERANCE, 10 * size)
            effort += n_free**3 / 8 + steps * newton_cost
            for k in range(size):
                work.residual[k] = free.residual[k]
                set_beta(work, k, work.beta[k])
        target = max(_INNER_TOLERANCE, _SHRINK * gap)
        steps = smo_steps(problem.H, work, size, target, int(max(size, saving / smo_cost + 1)))
        smo_effort += steps * smo_cost

        count = intp(0)
        for k in range(size):
            count = _move(problem, beta, intp(work.members[k]), work.beta[k], count)
        _update_residual(problem, residual, count)
        effort += steps * smo_cost + (count + 50) * len(beta) / 4 + 1000


@jit
def make_feasible(problem: Problem, beta: np.ndarray, residual: np.ndarray) -> None:
    """Clip `beta` to new bounds, and restore Σβ = 0 through the variables keenest to move."""
    count, excess = intp(0), 0.0
    for k in range(len(beta)):
        clipped = min(max(beta[k], problem.lower[k]), problem.upper[k])
        excess += clipped - beta[k]
        count = _move(problem, beta, k, clipped, count)
    _update_residual(problem, residual, count)

    count, sign, wanted = intp(0), -np.sign(excess), abs(excess)
    bounds = problem.upper if sign > 0 else problem.lower
    while wanted > 0:
        keenest, best = -1, -np.inf
        for k in range(len(beta)):
            if (sign * residual[k] > best) & (beta[k] != bounds[k]):
                keenest, best = k, sign * residual[k]
        if keenest < 0:
            break
        room = abs(bounds[keenest] - beta[keenest])
        if wanted < 1e-9 * room:  # Only rounding is left, which must not free a variable.
            break
        value = bounds[keenest] if wanted > (1 - 1e-9) * room else beta[keenest] + sign * wanted
        count = _move(problem, beta, keenest, value, count)
        wanted -= room
    _update_residual(problem, residual, count)


@jit
def _margin(
    problem: Problem, beta: np.ndarray, residual: np.ndarray
) -> tuple[float, float, float, int]:
    """Return the top residual that can rise, the lowest that can fall, b, and the free count."""
    top, bottom, total, free = -np.inf, np.inf, 0.0, 0
    for k in range(len(beta)):
        rises, falls = beta[k] < problem.upper[k], beta[k] > problem.lower[k]
        top = max(top, residual[k] if rises else -np.inf)
        bottom = min(bottom, residual[k] if falls else np.inf)
        total += residual[k] if rises & falls else 0.0
        free += rises & falls
    return top, bottom, total / free if free else (top + bottom) / 2, free


@jit
def _move(problem: Problem, beta: np.ndarray, k: int, value: float, count: int) -> int:
    """Set beta[k], and queue the change behind `count` others. Returns the new count."""
    if value == beta[k]:
        return count
    problem.moved[count], problem.change[count] = problem.columns[k], value - beta[k]
    beta[k] = value
    return count + 1


@jit
def _update_residual(problem: Problem, residual: np.ndarray, count: int) -> None:
    """Apply the queued changes, four rows of H at a time."""
    H, moved, change = problem.H, problem.moved, problem.change
    moved[count : count + 3], change[count : count + 3] = 0, 0.0
    for q in range(0, count, 4):
        a, b, c, d = H[moved[q]], H[moved[q + 1]], H[moved[q + 2]], H[moved[q + 3]]
        by_a, by_b, by_c, by_d = change[q], change[q + 1], change[q + 2], change[q + 3]
        for first, last in ((0, problem.second), (problem.second, len(residual))):
            shift = problem.columns[first] - first
            for k in range(first, last, DOUBLE_LANES):
                value = fma(load_widened(a, k + shift), by_a, load(residual, k))
                value = fma(load_widened(b, k + shift), by_b, value)
                value = fma(load_widened(c, k + shift), by_c, value)
                store(residual, k, fma(load_widened(d, k + shift), by_d, value))


@jit
def _choose(
    problem: Problem,
    work: WorkingSet,
    beta: np.ndarray,
    residual: np.ndarray,
    offset: float,
    near: float,
) -> int:
    """Fill `work.members` with the variables that violate optimality, or are `near` to it."""
    size = 0
    for k in range(len(beta)):
        wants_up = (beta[k] < problem.upper[k]) & (residual[k] >= offset - near)
        wants_down = (beta[k] > problem.lower[k]) & (residual[k] <= offset + near)
        work.members[size] = k
        size += wants_up | wants_down
    return size


@jit
def _gather(
    problem: Problem,
    work: WorkingSet,
    size: int,
    beta: np.ndarray,
    residual: np.ndarray,
    offset: float,
) -> None:
    for k in range(size):
        member = work.members[k]
        work.columns[k], work.residual[k] = problem.columns[member], residual[member] - offset
        work.lower[k], work.upper[k] = problem.lower[member], problem.upper[member]
        set_beta(work, k, beta[member])
    for k in range(size, padded(size)):
        work.columns[k], work.residual[k] = work.columns[0], 0.0
        work.rise[k], work.fall[k] = -np.inf, np.inf
    work.row_start[:size] = -1
    work.row_start[-1] = 0
