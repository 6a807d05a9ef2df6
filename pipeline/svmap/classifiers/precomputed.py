"""scikit-learn's SVMs on part of a kernel matrix, for searches of many short fits."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import uintp
from sklearn.svm import SVC, NuSVC

from svmap.classifiers.svm.machine import SVM
from svmap.simd import jit

_CACHE_MB = 100  # Little is lost when a row must be read again.


class _KnownTargets:
    """Checking that the targets are 0 … M-1 would take a third of a short fit."""

    def _validate_targets(self, y: np.ndarray) -> np.ndarray:
        self.classes_ = np.arange(int(y.max()) + 1)
        self.class_weight_ = np.ones(len(self.classes_))
        return y


class _SVC(_KnownTargets, SVC):
    pass


class _NuSVC(_KnownTargets, NuSVC):
    pass


class Precomputed(NamedTuple):
    """The kernel of some samples, of which those in the ascending `rows` are for training."""

    matrix: np.ndarray
    rows: np.ndarray

    def fitted(self, options: dict[str, Any], targets: np.ndarray, weights: np.ndarray) -> Any:
        """As if on those rows alone. LIBSVM drops samples of no weight, which saves a copy."""
        all_targets, all_weights = np.zeros((2, len(self.matrix)))
        all_targets[self.rows], all_weights[self.rows] = targets, weights
        kind = _NuSVC if "nu" in options else _SVC
        svc = kind(**options, kernel=lambda *_: self.matrix, cache_size=_CACHE_MB)
        svc.fit(self.matrix, all_targets, all_weights)
        if _support_counts_dropped_samples():
            svc.support_ = np.searchsorted(self.rows, svc.support_)
        return svc

    def decision_values(self, svm: SVM, held: np.ndarray) -> np.ndarray:
        """(held, machines) for those rows of the matrix, from an SVM that was fitted on `rows`."""
        order, values = np.argsort(held), svm.intercepts[:, None].repeat(len(held), axis=1)
        machines = np.array([svm.machines_of(label) for label in range(svm.n_classes)])
        terms = self.rows[svm.support], svm.weights.T.copy(), machines.repeat(svm.counts, axis=0)
        _add_terms(self.matrix, held[order], *terms, np.empty(len(held)), values)
        unsorted = np.empty(values.shape[::-1])
        unsorted[order] = values.T
        return unsorted


@cache
def _support_counts_dropped_samples() -> bool:
    """In scikit-learn 1.9 it does not. That is a reported fault, which a release may mend."""
    return bool(SVC().fit([[0], [1], [2]], [0, 0, 1], [0, 1, 1]).support_[0])


@jit
def _add_terms(
    matrix: np.ndarray,
    held: np.ndarray,
    vectors: np.ndarray,
    weights: np.ndarray,
    machines: np.ndarray,
    across: np.ndarray,
    values: np.ndarray,
) -> None:
    """`weights` and `machines` have a row for each vector. `across` is scratch space."""
    for vector in range(len(vectors)):
        for sample in range(len(held)):
            across[sample] = matrix[uintp(vectors[vector]), uintp(held[sample])]
        for row in range(weights.shape[1]):
            weight, sums = weights[vector, row], values[machines[vector, row]]
            for sample in range(len(held) if weight else 0):
                sums[sample] += weight * across[sample]
