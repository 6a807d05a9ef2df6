"""Held-out predictions from one scikit-learn fit for each cell and fold.

This serves whatever svmap's own solver does not: nu-SVMs, kernels that are no inner product, and
the classic classifiers. A fold's kernel matrix is shared by every C or nu.
"""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import sklearn

from svmap.learn.fit import Impossible, fit, infeasible, repeatable
from svmap.learn.method import Grid, Method, Params, cells_of
from svmap.learn.trial import Folded, Trial
from svmap.predict.expansion import leads, winners
from svmap.predict.svm import SVM
from svmap.progress import Report

_MATRIX_BYTES = 3e9  # of all threads together


def largest_nu(method: Method, data: Folded) -> float:
    """That all the samples and every fold allow."""
    subsets = (data.labels, *(data.labels[train] for train, _ in data.splits))
    return min(map(method.largest_nu, subsets))


class Refits:
    """A `Validator`."""

    def __init__(self, method: Method, data: Folded, threads: int = 1) -> None:
        fitting = int(_MATRIX_BYTES // (8 * len(data.labels) ** 2)) if method.is_svm else threads
        self._method, self._data, self._threads = method, data, max(1, min(threads, fitting))
        self._local = threading.local()

    def __call__(self, grid: Grid, report: Report) -> list[Trial]:
        limit, cells = largest_nu(self._method, self._data), cells_of(grid)
        trials = [
            Trial(
                params, np.empty(0), impossible=infeasible(self._method, self._data.labels, limit)
            )
            for params in cells
            if params.get("nu", 0) > limit
        ]
        sharing: dict[object, list[Params]] = {}
        for params in reversed(cells):  # Large gammas take longest, and the rest fill the gaps.
            if params.get("nu", 0) <= limit:
                sharing.setdefault(self._method.kernel_at(params), []).append(params)
        folds, done = range(len(self._data.splits)), itertools.count(1)
        pool = ThreadPoolExecutor(self._threads)
        with repeatable():
            try:
                futures = [
                    [pool.submit(self._fold, group, fold, len(cells) == 1) for fold in folds]
                    for group in sharing.values()
                ]
                for group in futures:
                    by_fold = []
                    for future in group:
                        by_fold.append(future.result())
                        report(next(done), len(futures) * len(folds))
                    trials += map(_joined, zip(*by_fold, strict=True))
            finally:
                pool.shutdown(cancel_futures=True)
        return trials

    def _room(self, rows: int, columns: int) -> np.ndarray:
        """This thread's own. Fresh memory would cost more than the values that go in it."""
        if getattr(self._local, "room", np.empty(0)).size < rows * columns:
            self._local.room = None  # Freed before the next is taken.
            self._local.room = np.empty(rows * columns)
        return self._local.room[: rows * columns].reshape(rows, columns)

    def _fold(self, cells: list[Params], fold: int, with_leads: bool) -> list[Trial]:
        data, method, (train, test) = self._data, self._method, self._data.splits[fold]
        if method.by_vote(data.n_classes):
            # LIBSVM groups by class anyway, and this way it reads the matrix in order.
            train = train[np.argsort(data.labels[train], kind="stable")]
        present, labels = np.unique(data.labels[train], return_inverse=True)
        if isinstance(method.class_weight, tuple):
            method = replace(method, class_weight=tuple(method.class_weight[k] for k in present))
        method = replace(method, names=[method.names[k] for k in present] if method.names else ())
        samples, held = (data.samples[rows].astype(np.float64) for rows in (train, test))
        known = np.flatnonzero(np.isin(data.labels[test], present))
        own = np.searchsorted(present, data.labels[test][known])
        ahead = np.full((len(test), data.n_classes), np.nan) if with_leads else None
        if len(present) == 1:
            return [Trial(params, present.repeat(len(test)), leads=ahead) for params in cells]

        kernel, trials = method.kernel_at(cells[0]), []
        matrix, across = None, held
        if method.is_svm:
            both = np.vstack([samples, held])
            values = kernel.matrix(both, samples, self._room(len(both), len(samples)))
            matrix, across = np.split(values, [len(samples)])
        for params in cells:
            try:
                with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
                    classifier, converged = fit(method, params, samples, labels, matrix=matrix)
            except Impossible as error:
                trials.append(Trial(params, np.empty(0), impossible=str(error)))
                continue
            if isinstance(classifier, SVM):
                values = classifier.weighted_sums(across[:, classifier.support])
                values += classifier.intercepts
            else:
                values = classifier.decision_values(held)
            if ahead is not None:
                ahead[np.ix_(known, present)] = leads(classifier, values[known], own)
            predicted = present[winners(classifier, values)]
            trials.append(Trial(params, predicted, converged, leads=ahead))
        return trials


def _joined(folds: tuple[Trial, ...]) -> Trial:
    if failed := [fold for fold in folds if fold.impossible]:
        return failed[0]
    ahead = [fold.leads for fold in folds if fold.leads is not None]
    return Trial(
        folds[0].params,
        np.concatenate([fold.predicted for fold in folds]).astype(np.int16),
        all(fold.converged for fold in folds),
        leads=np.vstack(ahead) if ahead else None,
    )
