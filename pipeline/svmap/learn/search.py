"""The grid of C and gamma: its defaults, its best cell, and growing it past an edge."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from svmap.learn.crossval import CrossValidation
from svmap.progress import Watch, unwatched

DEFAULT_CS = tuple(2.0**k for k in range(-5, 16, 2))
DEFAULT_GAMMAS = tuple(2.0**k for k in range(-15, 4, 2))
MAX_EXTENSIONS = 3
_STEP = 4.0


@dataclass(frozen=True)
class Cell:
    C: float
    gamma: float
    score: float
    fold_scores: np.ndarray
    predicted: np.ndarray  # for each held-out sample, in the order of `CrossValidation.truth`
    converged: bool


def best_cell(cells: Sequence[Cell]) -> Cell:
    """The highest score. Ties go to the smoother model: the smaller gamma, then the smaller C."""
    return min(cells, key=lambda cell: (-round(cell.score, 12), cell.gamma, cell.C))


def search(
    validation: CrossValidation,
    Cs: Sequence[float] | None,
    gammas: Sequence[float] | None,
    *,
    pooled: bool = True,
    watch: Watch = unwatched,
) -> list[Cell]:
    """Score every cell, in order of C and then gamma.

    None stands for a default axis, which grows past an edge that holds the best cell for as long
    as that raises the score. A score is the accuracy over all held-out samples if `pooled`, else
    the mean of the folds' accuracies.
    """

    def scored(Cs: Sequence[float], gammas: Sequence[float], title: str) -> list[Cell]:
        predicted, converged = validation.predict(Cs, gammas, watch(title))
        hits = predicted == validation.truth
        sizes = np.diff(validation.starts)
        by_fold = np.add.reduceat(hits, validation.starts[:-1], axis=2, dtype=np.int64) / sizes
        scores = hits.mean(axis=2) if pooled else by_fold.mean(axis=2)
        return [
            Cell(
                C, gamma, float(scores[g, c]), by_fold[g, c], predicted[g, c], bool(converged[g, c])
            )
            for c, C in enumerate(Cs)
            for g, gamma in enumerate(gammas)
        ]

    c_axis = sorted({float(C) for C in (DEFAULT_CS if Cs is None else Cs)})
    gamma_axis = sorted({float(g) for g in (DEFAULT_GAMMAS if gammas is None else gammas)})
    cells = scored(c_axis, gamma_axis, "Searching C and gamma")
    for _ in range(MAX_EXTENSIONS):
        best = best_cell(cells)
        if best.score == 1:
            break
        if gammas is None and (beyond := _beyond(gamma_axis, best.gamma)):
            cells += scored(c_axis, beyond, "Extending gamma")
            gamma_axis = sorted(gamma_axis + beyond)
        if Cs is None and (beyond := _beyond(c_axis, best.C)):
            cells += scored(beyond, gamma_axis, "Extending C")
            c_axis = sorted(c_axis + beyond)
        if best_cell(cells).score <= best.score:
            break
    return sorted(cells, key=lambda cell: (cell.C, cell.gamma))


def _beyond(axis: list[float], value: float) -> list[float]:
    """The next value outward if `value` is at an end of the axis, else nothing."""
    if value == axis[-1]:
        return [value * _STEP]
    return [value / _STEP] if value == axis[0] else []
