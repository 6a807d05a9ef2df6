"""Each machine's margin, and where the training samples lie in it."""

from typing import NamedTuple

import numpy as np

from svmap.classifiers.svm.machine import SVM

ROLES = ("outside the margin", "on the margin", "inside the margin", "on the wrong side")
_TOLERANCE = 2e-3  # twice the solver's
_BLOCK_VALUES = 1 << 22


class Margins(NamedTuple):
    """By machine. Lengths are in the kernel's space, and NaN if there is none."""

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
        rows, members, own = (
            np.flatnonzero(labels == label),
            svm.members(label),
            svm.machines_of(label),
        )
        weights = np.zeros((len(rows), len(own)))
        weights[np.searchsorted(rows, svm.support[members])] = svm.weights[:, members].T
        blocks = np.split(samples[rows].astype(np.float64), range(step, len(rows), step))
        by_vector = _weights_in(svm, own)
        sums = np.vstack([svm.kernel.matrix(block, svm.vectors) @ by_vector for block in blocks])
        squares[own] += (weights * sums).sum(axis=0)
        masses[own] += np.abs(weights).sum(axis=0)

        ahead = np.where(firsts[own] == label, 1, -1) * (sums + svm.intercepts[own])
        # A nu-SVM's tolerance is looser. There, only a multiplier at its bound, which is the
        # class's largest, tells a sample that is just inside from one that is on the margin.
        bounded = (np.abs(weights) >= np.abs(weights).max(axis=0) * (1 - 1e-9)) & (weights != 0)
        inside = ahead < np.where(bounded, 1 - _TOLERANCE, 0.9)
        found = np.select([ahead < 0, inside, weights != 0], [3, 2, 1])
        roles[rows] = found.max(axis=1)
        counts[own] += (found[:, :, None] == np.arange(len(ROLES))).sum(axis=0)
    lengths = np.sqrt(np.where(svm.kernel.is_inner_product & (squares > 0), squares, np.nan))
    return Margins(2 / lengths, 2 * lengths / masses, counts, roles)


def _weights_in(svm: SVM, machines: np.ndarray) -> np.ndarray:
    """(S, machines): each vector's weight in those ascending machines."""
    weights = np.zeros((len(svm.vectors), len(machines)))
    for label in range(svm.n_classes):
        _, rows, columns = np.intersect1d(svm.machines_of(label), machines, return_indices=True)
        weights[svm.members(label), columns] = svm.weights[rows, svm.members(label)].T
    return weights
