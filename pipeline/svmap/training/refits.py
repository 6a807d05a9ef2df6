"""Cross-validate with one scikit-learn fit for each candidate and fold.

This serves whatever svmap's own solver does not: nu-SVMs, kernels that are no inner product, and
the classic classifiers. On a fold, every C or nu shares one kernel matrix.
"""

import itertools
from collections.abc import Sequence
from functools import partial

import numpy as np
import sklearn

from svmap.classifiers.expansion import own_decision_values, winners
from svmap.classifiers.fit import Impossible, fit, repeatable
from svmap.classifiers.method import Method, ParamGrid, Params, candidates_of, infeasible
from svmap.classifiers.svm.machine import Kernel
from svmap.parallel import prefetch_map
from svmap.progress import Progress
from svmap.training.cv import CVData, CVResult, largest_nu
from svmap.training.folds import Split

_LARGEST_GRAM = 6000  # samples; beyond this, LIBSVM computes the kernel values as it needs them
_GRAM_BYTES = 2e9  # for all threads together


class Refits:
    """A `Validator` for any classifier."""

    def __init__(self, method: Method, data: CVData, threads: int = 1) -> None:
        self._method, self._data = method, data
        self._shares_gram = method.is_svm and len(data.labels) <= _LARGEST_GRAM
        room = int(_GRAM_BYTES / 8 / len(data.labels) ** 2)
        self._threads = min(threads, room) if self._shares_gram else threads

    def __call__(self, grid: ParamGrid, report: Progress) -> list[CVResult]:
        results, candidates, splits = [], candidates_of(grid), self._data.splits
        limit, by_kernel = largest_nu(self._method, self._data), dict[Kernel, list[Params]]()
        for params in candidates:
            if params.get("nu", 0) > limit:
                why = infeasible(self._method, self._data.labels, limit)
                results.append(CVResult(params, np.empty(0), impossible=why))
            else:
                by_kernel.setdefault(self._method.kernel_at(params), []).append(params)
        tasks = list(itertools.product(by_kernel.values(), splits))
        run, by_fold = partial(self._fold, with_values=len(candidates) == 1), []
        with repeatable():
            for done, found in enumerate(prefetch_map(run, tasks, self._threads, len(tasks)), 1):
                report(done, len(tasks))
                by_fold.append(found)
                if len(by_fold) == len(splits):
                    results += map(_joined, zip(*by_fold, strict=True))
                    by_fold = []
        return results

    def _fold(self, task: tuple[list[Params], Split], with_values: bool) -> list[CVResult]:
        """Fit candidates that share a kernel. A fold's classes are those that it trains on."""
        (group, (train, test)), data, method = task, self._data, self._method
        present, labels = np.unique(data.labels[train], return_inverse=True)
        own = np.full((len(test), data.n_classes), np.nan) if with_values else None
        if len(present) == 1:
            return [CVResult(p, present.repeat(len(test)), decision_values=own) for p in group]
        if method.by_vote(data.n_classes):  # LIBSVM sorts by class too, and reads faster this way.
            train, labels = train[np.argsort(labels, kind="stable")], np.sort(labels)
        method, kernel = method.restricted_to(present), method.kernel_at(group[0])
        samples, held = (data.samples[rows].astype(np.float64) for rows in (train, test))
        gram = kernel.matrix(samples, samples) if self._shares_gram else None
        if gram is not None and kernel.name == "rbf":
            np.fill_diagonal(
                gram, 1.0
            )  # LIBSVM rounds the rest to float32, but here each bit counts.

        def validate(params: Params) -> CVResult:
            try:
                with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
                    classifier, converged = fit(method, params, samples, labels, 1, gram)
            except Impossible as error:
                return CVResult(params, np.empty(0), impossible=str(error))
            values = classifier.batch_decision_values(held)
            if own is not None:
                rows = np.flatnonzero(np.isin(data.labels[test], present))
                truth = np.searchsorted(present, data.labels[test[rows]])
                own[np.ix_(rows, present)] = own_decision_values(classifier, values[rows], truth)
            predicted = present[winners(classifier, values)]
            return CVResult(params, predicted, converged, decision_values=own)

        return list(map(validate, group))


def _joined(folds: Sequence[CVResult]) -> CVResult:
    if failed := [fold for fold in folds if fold.impossible]:
        return failed[0]
    values = [fold.decision_values for fold in folds if fold.decision_values is not None]
    return CVResult(
        folds[0].params,
        np.concatenate([fold.predicted for fold in folds]).astype(np.int16),
        all(fold.converged for fold in folds),
        decision_values=np.vstack(values) if values else None,
    )
