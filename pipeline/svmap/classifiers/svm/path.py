"""One machine with one kernel: every C and fold, each started from a solution close by.

The problem on all samples walks C upward from its last solution, scaled. Each fold starts from
that solution at the same C, with the held-out samples' bounds closed to zero, and is then solved
to the full tolerance.
"""

from typing import NamedTuple

import numpy as np

from svmap.classifiers.svm.newton import FreeSet, free_set
from svmap.classifiers.svm.smo import WorkingSet, working_set
from svmap.classifiers.svm.solver import Problem, make_feasible, solve
from svmap.simd import DOUBLE_LANES, aligned, jit, whole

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
    split = whole(len(runs[0]), DOUBLE_LANES)
    size = split + whole(len(runs[1]), DOUBLE_LANES)
    columns, y = np.zeros(size, np.int64), np.zeros(size)
    for start, run in zip((0, split), runs, strict=True):
        own = columns[start : start + len(run)] = np.arange(run.start, run.stop)
        y[start : start + len(run)] = 2 * ((own >= positive.start) & (own < positive.stop)) - 1
    lower, upper = np.zeros((2, size))
    moved, change = np.zeros(size + 3, np.int64), np.zeros(size + 3)
    problem = Problem(H, columns, split, y, lower, upper, moved, change)

    costs, folds = costs.take(columns, axis=1), len(costs) - 1
    # A large C is reached far sooner by way of smaller ones than from nothing.
    ladder = Cs[0] / 4.0 ** np.arange(int(np.log(max(Cs[0], 1.0)) / np.log(4.0)), 0, -1)
    path = SolutionPath(
        betas=aligned((folds, size, whole(len(Cs), DOUBLE_LANES)), np.float64),
        offsets=np.zeros((folds, whole(len(Cs), DOUBLE_LANES))),
        converged=np.zeros((folds, len(Cs)), np.bool_),
        bounded=np.zeros(len(Cs), np.bool_),
    )
    state, budget = aligned((4, size), np.float64), BUDGET + BUDGET_PER_SAMPLE * size
    rungs = np.concatenate([ladder, Cs])
    _walk(problem, space.work, space.free, costs[1:], costs[0], rungs, hard, budget, state, path)
    return columns, path


@jit
def _walk(
    problem: Problem,
    work: WorkingSet,
    free: FreeSet,
    fold_costs: np.ndarray,
    costs: np.ndarray,
    rungs: np.ndarray,
    hard: bool,
    budget: float,
    state: np.ndarray,
    path: SolutionPath,
) -> None:
    """`rungs` are the values of C, and the last of them are those that `path` has room for."""
    beta, residual, fold_beta, fold_residual = state[0], state[1], state[2], state[3]
    for k in range(len(beta)):
        residual[k] = problem.y[k]
    for rung in range(len(rungs)):
        C, c = rungs[rung], rung - len(rungs) + path.converged.shape[1]
        if rung > 0 and _touches_bound(beta, costs, rungs[rung - 1]):
            _rescale(problem, beta, residual, costs, rungs[rung - 1], C)
        _set_bounds(problem, costs, C)
        _, _, effort = solve(problem, work, free, beta, residual, 0.0, budget)
        if c < 0:
            continue
        path.bounded[c] = _touches_bound(beta, costs, C)
        if hard and path.bounded[c] and rung == len(rungs) - 1:
            return
        for fold in range(len(fold_costs)):
            betas, offsets, converged = path.betas[fold], path.offsets[fold], path.converged[fold]
            for k in range(len(beta)):
                fold_beta[k] = betas[k, max(c - 1, 0)]
            if (
                c > 0
                and converged[c - 1]
                and not _touches_bound(fold_beta, fold_costs[fold], rungs[rung - 1])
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
