"""Each machine's margin, and where the training samples lie in it."""

from typing import NamedTuple

import numpy as np

from svmap.predict.svm import SVM

ROLES = ("outside the margin", "on the margin", "inside the margin", "on the wrong side")
_TOLERANCE = 2e-3  # twice the solver's
_BLOCK_VALUES = 1 << 22


class Margins(NamedTuple):
    """By machine. Lengths are in the kernel's space, and NaN if there is none."""

    widths: np.ndarray  # 2/‖w‖
    hull_distances: np.ndarray  # 2‖w‖/Σα: between the classes' hulls, reduced by the bounds on α
    counts: np.ndarray  # (machines, ROLES)
    roles: np.ndarray  # by training sample: its furthest in any machine


def margins(svm: SVM, labels: np.ndarray) -> Margins:
    """A sample with no weight in a machine is outside its margin, so only vectors are evaluated."""
    assert svm.support is not None
    step, machines = max(1, _BLOCK_VALUES // len(svm.vectors)), len(svm.intercepts)
    squares, masses = np.zeros((2, machines))
    counts, roles = np.zeros((machines, len(ROLES)), np.int64), np.zeros(len(labels), np.int64)
    for label, size in enumerate(np.bincount(labels)):
        members, own = svm.members(label), svm.machines_of(label)
        weights, blocks = svm.weights[:, members].T, svm.vectors[members]
        sums = np.vstack(
            [
                svm.weighted_sums(svm.kernel.matrix(block, svm.vectors))[:, own]
                for block in np.split(blocks, range(step, len(blocks), step))
            ]
        )
        squares[own] += (weights * sums).sum(axis=0)
        masses[own] += np.abs(weights).sum(axis=0)
        ahead = np.sign(weights) * (sums + svm.intercepts[own])
        # Only a multiplier at its bound, which is the class's largest, lets a sample in.
        bounded = np.abs(weights) >= np.abs(weights).max(axis=0, initial=0) * (1 - 1e-9)
        found = (weights != 0) * (1 + bounded * (1 * (ahead < 1 - _TOLERANCE) + (ahead < 0)))
        roles[svm.support[members]] = found.max(axis=1)
        counts[own] += (found[:, :, None] == np.arange(len(ROLES))).sum(axis=0)
        counts[own, 0] += size - len(found)
    lengths = np.sqrt(np.where(svm.kernel.is_inner_product & (squares > 0), squares, np.nan))
    return Margins(2 / lengths, 2 * lengths / masses, counts, roles)
