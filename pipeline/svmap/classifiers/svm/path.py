"""Solve one machine for every C and fold, and evaluate it on the held-out samples.

The problem on all samples walks C upward from its last solution, scaled. Each fold starts from
that solution at the same C, with the held-out samples' bounds closed to zero, and is then solved
to the full tolerance.
"""

from typing import NamedTuple

import numpy as np
from numba import uintp

from svmap.classifiers.svm.newton import FreeSet, free_set
from svmap.classifiers.svm.smo import WorkingSet, working_set
from svmap.classifiers.svm.solver import Problem, make_feasible, solve
from svmap.simd import DOUBLE_LANES, aligned, fma, jit, load, round_up, store

# The effort, in rough CPU cycles, after which one problem is reported as not converged.
BUDGET = 2e10
BUDGET_PER_SAMPLE = 2e7


class SolutionPath(NamedTuple):
    """Solutions by fold and C. The C axis is padded to whole vectors."""

    betas: np.ndarray  # (folds, variables, Cs)
    offsets: np.ndarray  # (folds, Cs): b
    converged: np.ndarray  # (folds, Cs)
    bounded: np.ndarray  # (Cs,): whether, on all the samples, some multiplier is at its bound


class Workspace:
    """One thread's scratch space, for machines of up to `capacity` samples."""

    def __init__(self, capacity: int) -> None:
        self.work = working_set(capacity + 2 * DOUBLE_LANES)
        self.free = free_set(capacity + 2 * DOUBLE_LANES)


def solve_path(
    H: np.ndarray,
    runs: tuple[range, range],
    positive: range,
    costs: np.ndarray,
    Cs: np.ndarray,
    hard: bool,
    space: Workspace,
) -> tuple[np.ndarray, SolutionPath]:
    """Solve the machine on two `runs` of H's columns, of which those in `positive` have y = +1.

    `costs` holds each sample's bound in units of C: a row for all the samples, and then one for
    each fold, with 0 for a held-out sample. `Cs` ascend. If `hard`, the last C's folds are solved
    only if no bound is in the way. Returns each variable's column in H, and the solutions.
    """
    split = round_up(len(runs[0]), DOUBLE_LANES)
    size = split + round_up(len(runs[1]), DOUBLE_LANES)
    columns, y = np.zeros(size, np.int64), np.zeros(size)
    for start, run in zip((0, split), runs, strict=True):
        own = columns[start : start + len(run)] = np.arange(run.start, run.stop)
        y[start : start + len(run)] = 2 * ((own >= positive.start) & (own < positive.stop)) - 1
    lower, upper = np.zeros((2, size))
    moved, change = np.zeros(size + 3, np.int64), np.zeros(size + 3)
    problem = Problem(H, columns, split, y, lower, upper, moved, change)

    costs, folds = costs.take(columns, axis=1), len(costs) - 1
    # A large C is reached far sooner by way of smaller ones than from nothing.
    warm_up = Cs[0] / 4.0 ** np.arange(int(np.log(max(Cs[0], 1.0)) / np.log(4.0)), 0, -1)
    path = SolutionPath(
        betas=aligned((folds, size, round_up(len(Cs), DOUBLE_LANES)), np.float64),
        offsets=np.zeros((folds, round_up(len(Cs), DOUBLE_LANES))),
        converged=np.zeros((folds, len(Cs)), np.bool_),
        bounded=np.zeros(len(Cs), np.bool_),
    )
    state, budget = aligned((4, size), np.float64), BUDGET + BUDGET_PER_SAMPLE * size
    steps = np.concatenate([warm_up, Cs])
    _walk(problem, space.work, space.free, costs[1:], costs[0], steps, hard, budget, state, path)
    return columns, path


@jit
def _walk(
    problem: Problem,
    work: WorkingSet,
    free: FreeSet,
    fold_costs: np.ndarray,
    costs: np.ndarray,
    steps: np.ndarray,
    hard: bool,
    budget: float,
    state: np.ndarray,
    path: SolutionPath,
) -> None:
    """`steps` are the values of C, and the last of them are those that `path` has room for."""
    beta, residual, fold_beta, fold_residual = state[0], state[1], state[2], state[3]
    for k in range(len(beta)):
        residual[k] = problem.y[k]
    for step in range(len(steps)):
        C, c = steps[step], step - len(steps) + path.converged.shape[1]
        if step > 0 and _touches_bound(beta, costs, steps[step - 1]):
            _rescale(problem, beta, residual, costs, steps[step - 1], C)
        _set_bounds(problem, costs, C)
        _, _, effort = solve(problem, work, free, beta, residual, 0.0, budget)
        if c < 0:
            continue
        path.bounded[c] = _touches_bound(beta, costs, C)
        if hard and path.bounded[c] and step == len(steps) - 1:
            return
        for fold in range(len(fold_costs)):
            betas, offsets, converged = path.betas[fold], path.offsets[fold], path.converged[fold]
            for k in range(len(beta)):
                fold_beta[k] = betas[k, max(c - 1, 0)]
            if (
                c > 0
                and converged[c - 1]
                and not _touches_bound(fold_beta, fold_costs[fold], steps[step - 1])
            ):
                # No bound was in the way, so a wider one changes nothing.
                converged[c], offsets[c] = True, offsets[c - 1]
            else:
                for k in range(len(beta)):
                    fold_beta[k], fold_residual[k] = beta[k], residual[k]
                _set_bounds(problem, fold_costs[fold], C)
                make_feasible(problem, fold_beta, fold_residual)
                converged[c], offsets[c], _ = solve(
                    problem, work, free, fold_beta, fold_residual, effort, budget
                )
            for k in range(len(beta)):
                betas[k, c] = fold_beta[k]


@jit
def _set_bounds(problem: Problem, costs: np.ndarray, C: float) -> None:
    for k in range(len(costs)):
        bound = problem.y[k] * (costs[k] * C)
        problem.lower[k], problem.upper[k] = min(bound, 0.0), max(bound, 0.0)


@jit
def _touches_bound(beta: np.ndarray, costs: np.ndarray, C: float) -> bool:
    touches = False
    for k in range(len(beta)):
        touches |= (beta[k] != 0.0) & (abs(beta[k]) >= costs[k] * C)
    return touches


@jit
def _rescale(
    problem: Problem,
    beta: np.ndarray,
    residual: np.ndarray,
    costs: np.ndarray,
    old: float,
    new: float,
) -> None:
    """Stretch a solution from one C to another. What was at its bound lands on it exactly."""
    for k in range(len(beta)):
        y, stretched = problem.y[k], min(abs(beta[k]) * (new / old), costs[k] * new)
        beta[k] = y * (costs[k] * new if abs(beta[k]) >= costs[k] * old else stretched)
        residual[k] = y + (residual[k] - y) * (new / old)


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
    """Write the (held, padded Cs) `values`. It overwrites `path.betas` and `support`.

    `spans` is (folds, 2): where each fold starts and ends among the `held` samples.
    """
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
    """Sum four rows at a time, so that the additions do not wait for each other."""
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
