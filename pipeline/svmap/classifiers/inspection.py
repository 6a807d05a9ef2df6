"""Look inside a classifier: its margins, the features that it relies on, and its boundaries."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from svmap.classifiers.svm.machine import SVM

ROLES = ("outside the margin", "on the margin", "inside the margin", "on the wrong side")
_TOLERANCE = 2e-3  # twice the solver's
_BLOCK_VALUES = 1 << 22
_GROUPS = 30
_SHUFFLED = 4096  # samples for each group, which repeat if there are fewer


class Margins(NamedTuple):
    """The margin of each machine. Lengths are in the kernel's space, and NaN if there is none."""

    widths: np.ndarray  # 2/‖w‖
    hull_distances: np.ndarray  # 2‖w‖/Σα: between the classes' hulls, reduced by the bounds on α
    counts: np.ndarray  # (machines, ROLES)
    roles: np.ndarray  # by training sample: its furthest in any machine


def margins(svm: SVM, samples: np.ndarray, labels: np.ndarray) -> Margins:
    assert svm.support is not None
    step, machines = max(1, _BLOCK_VALUES // len(svm.vectors)), len(svm.intercepts)
    firsts = np.array([first for first, _ in svm.machines])
    squares, masses = np.zeros((2, machines))
    counts, roles = np.zeros((machines, len(ROLES)), np.int64), np.zeros(len(labels), np.int64)
    for label in range(svm.n_classes):
        rows = np.flatnonzero(labels == label)
        members, own = svm.members(label), svm.machines_of(label)
        weights = np.zeros((len(rows), len(own)))
        weights[np.searchsorted(rows, svm.support[members])] = svm.weights[:, members].T
        blocks = np.split(samples[rows].astype(np.float64), range(step, len(rows), step))
        by_vector = svm.weights_in(own)
        sums = np.vstack([svm.kernel.matrix(block, svm.vectors) @ by_vector for block in blocks])
        squares[own] += (weights * sums).sum(axis=0)
        masses[own] += np.abs(weights).sum(axis=0)

        signed = np.where(firsts[own] == label, 1, -1) * (sums + svm.intercepts[own])
        # A nu-SVM's tolerance is looser. There, only a multiplier at its bound, which is the
        # class's largest, tells a sample that is just inside from one that is on the margin.
        bounded = (np.abs(weights) >= np.abs(weights).max(axis=0) * (1 - 1e-9)) & (weights != 0)
        inside = signed < np.where(bounded, 1 - _TOLERANCE, 0.9)
        found = np.select([signed < 0, inside, weights != 0], [3, 2, 1])
        roles[rows] = found.max(axis=1)
        counts[own] += (found[:, :, None] == np.arange(len(ROLES))).sum(axis=0)
    lengths = np.sqrt(np.where(svm.kernel.is_inner_product & (squares > 0), squares, np.nan))
    return Margins(2 / lengths, 2 * lengths / masses, counts, roles)


def permutation_importance(
    predict: Callable[[np.ndarray], np.ndarray], samples: np.ndarray, labels: np.ndarray, seed: int
) -> list[tuple[np.ndarray, float]]:
    """Return groups of neighbouring features, and the accuracy lost when each is shuffled.

    Up to 30 features stand alone. One of hundreds of bands would never be missed.
    """
    rng, features = np.random.default_rng(seed), samples.shape[1]
    rows = np.resize(rng.permutation(len(samples)), _SHUFFLED)
    others, chosen, truth = samples[rng.permutation(rows)], samples[rows], labels[rows]
    before, found = np.mean(predict(chosen) == truth), []
    for group in np.array_split(np.arange(features), min(features, _GROUPS)):
        mixed = chosen.copy()
        mixed[:, group] = others[:, group]
        found.append((group, float(before - np.mean(predict(mixed) == truth))))
    return found


def plane(samples: np.ndarray, axes: list[int], points: np.ndarray) -> np.ndarray:
    """Make whole samples of (n, 2) points on those two features. The rest follow by regression."""
    known, wanted = (
        np.column_stack([own, np.ones(len(own))]) for own in (samples[:, axes], points)
    )
    filled = wanted @ np.linalg.lstsq(known, samples)[0]
    filled[:, axes] = points
    return np.asfortranarray(filled, np.float32)
