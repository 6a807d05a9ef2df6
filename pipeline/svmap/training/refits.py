"""Held-out predictions from one scikit-learn fit for each cell and fold.

This serves whatever svmap's own solver does not: nu-SVMs, kernels that are no inner product, and
the classic classifiers. One kernel matrix is shared by every fold, and by every C or nu.
"""

import itertools
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property

import numpy as np
import sklearn

from svmap.classifiers.expansion import own_decision_values, winners
from svmap.classifiers.fit import Impossible, fit, infeasible, repeatable
from svmap.classifiers.method import Method, ParamGrid, Params, candidates_of
from svmap.classifiers.precomputed import Precomputed
from svmap.classifiers.svm.gram import row_chunks
from svmap.classifiers.svm.machine import SVM, Kernel
from svmap.progress import Progress
from svmap.training.cv import CVData, CVResult


def largest_nu(method: Method, data: CVData) -> float:
    """That all the samples and every fold allow."""
    subsets = (data.labels, *(data.labels[train] for train, _ in data.splits))
    return min(map(method.largest_nu, subsets))


class Refits:
    """A `Validator`."""

    def __init__(self, method: Method, data: CVData, threads: int = 1) -> None:
        self._method, self._data, self._threads = method, data, threads
        self._limit = largest_nu(method, data)
        self._room = np.empty(0)  # Fresh memory would cost more than the values that go in it.

    def __call__(self, grid: ParamGrid, report: Progress) -> list[CVResult]:
        results, candidates = [], candidates_of(grid)
        sharing: dict[Kernel, list[Params]] = {}
        for params in reversed(
            candidates
        ):  # A large C or nu takes longest, and the rest fill the gaps.
            if params.get("nu", 0) > self._limit:
                why = infeasible(self._method, self._data.labels, self._limit)
                results.append(CVResult(params, np.empty(0), impossible=why))
            else:
                sharing.setdefault(self._method.kernel_at(params), []).append(params)
        done, fits = itertools.count(1), (len(candidates) - len(results)) * len(self._data.splits)
        pool = ThreadPoolExecutor(self._threads)
        with repeatable():
            try:
                for which, group in sharing.items():
                    by_cell: list[list[CVResult]] = [[] for _ in group]
                    for matrix, folds in self._matrices(which, pool):
                        futures = [
                            (found, pool.submit(fold.result, params, matrix, len(candidates) == 1))
                            for params, found in zip(group, by_cell, strict=True)
                            for fold in folds
                        ]
                        for found, future in futures:
                            found.append(future.result())
                            report(next(done), fits)
                    results += map(_joined, by_cell)
            finally:
                pool.shutdown(cancel_futures=True)
        return results

    @cached_property
    def _arrangements(self) -> list[tuple[np.ndarray, list["_Fold"]]]:
        """The samples of each matrix that a kernel needs, and the folds that it serves.

        Where the problem has no single solution, LIBSVM's depends on the order of the samples. So
        folds share a matrix only if they keep that order, as all but shuffled splits do.
        """
        method, data = self._method, self._data

        def grouped(rows: np.ndarray) -> np.ndarray:
            """LIBSVM groups by class anyway, and this way it reads the matrix in order."""
            voting = method.by_vote(data.n_classes)
            return rows[np.argsort(data.labels[rows] * voting, kind="stable")]

        if all((np.diff(train) > 0).all() for train, _ in data.splits):
            order = grouped(np.arange(len(data.labels)))
            place = np.argsort(order)
            places = [(np.sort(place[train]), place[test]) for train, test in data.splits]
            return [(order, [_Fold(method, data, order, *split) for split in places])]
        arrangements = []
        for train, test in data.splits:
            order = np.r_[grouped(train), test]
            split = np.split(np.arange(len(order)), [len(train)])
            arrangements.append((order, [_Fold(method, data, order, *split)]))
        return arrangements

    def _matrices(
        self, which: Kernel, pool: Executor
    ) -> Iterator[tuple[np.ndarray, list["_Fold"]]]:
        """Each overwrites the one before. The classic classifiers get an empty one."""
        for order, folds in self._arrangements:
            side = len(order) * self._method.is_svm
            if self._room.size < side**2:
                self._room = np.empty(side**2)
            matrix = self._room[: side**2].reshape(side, side)
            samples = self._data.samples[order[:side]].astype(np.float64)
            jobs = [(samples[rows], samples, matrix[rows]) for rows in row_chunks(side)]
            list(pool.map(lambda job: which.matrix(*job), jobs))
            if which.name == "rbf":  # LIBSVM rounds the rest to float32, but here each bit counts.
                np.fill_diagonal(matrix, 1.0)
            yield matrix, folds


class _Fold:
    """Its classes are those that it trains on. `train` and `test` are positions in `order`."""

    def __init__(
        self, method: Method, data: CVData, order: np.ndarray, train: np.ndarray, test: np.ndarray
    ) -> None:
        self._data, self._order, self._train, self._test = data, order, train, test
        present, self._labels = np.unique(data.labels[order[train]], return_inverse=True)
        if isinstance(method.class_weight, tuple):
            method = replace(method, class_weight=tuple(method.class_weight[k] for k in present))
        names = [method.names[k] for k in present] if method.names else ()
        self._method, self._present = replace(method, names=names), present

    def result(self, params: Params, matrix: np.ndarray, with_values: bool) -> CVResult:
        data, present, tested = self._data, self._present, self._order[self._test]
        ahead = np.full((len(tested), data.n_classes), np.nan) if with_values else None
        if len(present) == 1:
            return CVResult(params, present.repeat(len(tested)), decision_values=ahead)
        samples = data.samples.take(self._order[self._train], axis=0)
        known = Precomputed(matrix, self._train)
        try:
            with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
                classifier, converged = fit(self._method, params, samples, self._labels, 1, known)
        except Impossible as error:
            return CVResult(params, np.empty(0), impossible=str(error))
        if isinstance(classifier, SVM):
            values = known.decision_values(classifier, self._test)
        else:
            values = classifier.decision_values(data.samples[tested].astype(np.float64))
        if ahead is not None:
            rows = np.flatnonzero(np.isin(data.labels[tested], present))
            own = np.searchsorted(present, data.labels[tested[rows]])
            ahead[np.ix_(rows, present)] = own_decision_values(classifier, values[rows], own)
        return CVResult(
            params, present[winners(classifier, values)], converged, decision_values=ahead
        )


def _joined(folds: list[CVResult]) -> CVResult:
    if failed := [fold for fold in folds if fold.impossible]:
        return failed[0]
    ahead = [fold.decision_values for fold in folds if fold.decision_values is not None]
    return CVResult(
        folds[0].params,
        np.concatenate([fold.predicted for fold in folds]).astype(np.int16),
        all(fold.converged for fold in folds),
        decision_values=np.vstack(ahead) if ahead else None,
    )
