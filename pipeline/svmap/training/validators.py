"""Two ways to predict the held-out samples for every candidate of a grid search.

Each is called with a grid, and returns a result for each candidate, in any order. The thread count
changes no result.
"""

import itertools
import math
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import sklearn

from svmap.classifiers.expansion import own_decision_values, own_score_differences, winners
from svmap.classifiers.fit import Impossible, fit, repeatable
from svmap.classifiers.method import (
    Method,
    ParamGrid,
    Params,
    candidates_of,
    finite,
    infeasible,
    inseparable,
)
from svmap.classifiers.svm import gram
from svmap.classifiers.svm.machine import Kernel, Machine
from svmap.classifiers.svm.path import Workspace, add_votes, decide, solve_path
from svmap.parallel import prefetch_map
from svmap.progress import Progress
from svmap.training.cv import CVData, CVResult, Split, largest_nu

_MATRIX_BYTES = 2e9  # more than two matrices are kept only within this
_FOLDS_PER_TASK = 20
_LARGEST_GRAM = 6000  # samples; beyond this, LIBSVM computes the kernel values as it needs them
_GRAM_BYTES = 2e9  # for all threads together


@dataclass
class _KernelRun:
    """The work on one kernel."""

    params: Params
    Cs: list[float]
    H: np.ndarray
    scores: np.ndarray  # (classes, held-out samples, Cs): votes, or decision values
    converged: np.ndarray  # (Cs,)
    decision_values: np.ndarray | None
    overlapping: set[Machine] = field(default_factory=set)  # those with no hard margin
    filled: list[Future[None]] = field(default_factory=list)
    solved: list[Future[None]] = field(default_factory=list)


class PathValidator:
    """Cross-validate C-SVMs with svmap's own solver. All grids share one matrix of distances."""

    def __init__(self, method: Method, data: CVData, threads: int = 1) -> None:
        self._method, self._data, self._threads = method, data, threads
        self._by_vote = method.by_vote(data.n_classes)
        self._order = np.argsort(data.labels, kind="stable")
        place, ends = np.argsort(self._order), np.cumsum(np.bincount(data.labels))
        self._classes = [range(start, end) for start, end in itertools.pairwise([0, *ends])]
        self._held = place[data.tested]
        self._spans = np.array([(span.start, span.stop) for span in data.spans])
        self._costs = self._costs_for(None)
        self._present = np.add.reduceat(self._costs[1:], [0, *ends[:-1]], axis=1) > 0

        ordered = np.ascontiguousarray(data.samples[self._order], np.float64)
        self._chunks = [slice(start, start + 256) for start in range(0, len(ordered), 256)]
        self._norms = np.square(ordered).sum(axis=1)
        panels, self._distances = gram.in_panels(ordered), gram.square(len(ordered))

        def fill(rows: slice) -> None:
            gram.fill_distances(ordered[rows], panels, self._distances[rows])

        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(fill, self._chunks))
        self._lock, self._local = threading.Lock(), threading.local()

    def __call__(self, grid: ParamGrid, report: Progress) -> list[CVResult]:
        # Large gammas take longest, so they go first and the cheap ones fill the gaps.
        kernels, Cs = candidates_of(grid, without=["C"])[::-1], grid["C"]
        depth, tasks = self._plan(len(kernels))
        running, results, done = deque[_KernelRun](), list[CVResult](), itertools.count(1)

        def finish_oldest() -> np.ndarray:
            oldest = running.popleft()
            for future in oldest.solved:
                future.result()
                report(next(done), len(kernels) * len(tasks))
            results.extend(self._results(oldest))
            return oldest.H

        pool = ThreadPoolExecutor(self._threads)
        try:
            for params in kernels:
                H = finish_oldest() if len(running) == depth else gram.square(len(self._norms))
                new = self._start(params, Cs, H, with_values=len(kernels) == len(Cs) == 1)
                shared = self._method.kernel_at(params), self._distances, self._norms, H
                new.filled += [pool.submit(gram.fill, *shared, r) for r in self._chunks]
                new.solved += [pool.submit(self._solve, new, *task) for task in tasks]
                running.append(new)
            while running:
                finish_oldest()
        finally:
            pool.shutdown(cancel_futures=True)
        return results

    def _costs_for(self, against_all: int | None) -> np.ndarray:
        """Return each sample's bound in units of C: a row for all of them, and one a fold."""
        labels = self._data.labels
        rows = [
            np.bincount(train, self._method.weights(labels[train], against_all), len(labels))
            for train in (np.arange(len(labels)), *(train for train, _ in self._data.splits))
        ]
        return np.array(rows).take(self._order, axis=1)

    def _plan(self, n_kernels: int) -> tuple[int, list[tuple[Machine, np.ndarray]]]:
        """Decide how many kernels run at once, and each one's tasks: a machine and some folds."""
        sizes, present = [len(members) for members in self._classes], self._present
        machines: dict[Machine, np.ndarray] = {}
        if self._by_vote:
            pairs = itertools.combinations(range(len(sizes)), 2)
            for first, second in sorted(pairs, key=lambda pair: -sizes[pair[0]] * sizes[pair[1]]):
                machines[first, second] = present[:, first] & present[:, second]
        else:
            for label in sorted(range(len(sizes)), key=lambda label: -sizes[label]):
                machines[label, None] = present[:, label] & (present.sum(axis=1) > 1)
        wanted = max(2, -(-2 * self._threads // len(machines))) if self._threads > 1 else 1
        depth = max(1, min(wanted, n_kernels, int(_MATRIX_BYTES // self._distances.nbytes) - 1))
        tasks, least = [], -(-self._threads // (depth * len(machines)))
        for machine, needed in machines.items():
            folds = np.flatnonzero(needed)
            parts = np.array_split(folds, max(least, -(-len(folds) // _FOLDS_PER_TASK)))
            tasks += [(machine, part) for part in parts if len(part)]
        return depth, tasks

    def _start(
        self, params: Params, Cs: list[float], H: np.ndarray, with_values: bool
    ) -> _KernelRun:
        # A class that a fold lacks must lose even to a lone class, which has no machine either.
        start = np.where(self._present.T, np.float32(0), np.float32(-np.inf))
        scores = start.repeat(np.diff(self._spans).ravel(), axis=1)[:, :, None]
        values = np.full(scores.shape[1::-1], np.nan) if with_values else None
        return _KernelRun(params, Cs, H, scores.repeat(len(Cs), 2), np.ones(len(Cs), bool), values)

    def _results(self, run: _KernelRun) -> Iterator[CVResult]:
        values = run.decision_values
        if values is not None and not self._by_vote:
            scores = run.scores[:, :, 0].T
            scores = np.where(np.isinf(scores), np.nan, scores)
            values = own_score_differences(scores, self._data.truth)
        predicted = run.scores.argmax(axis=0).T.astype(np.int16)
        for C, labels, converged in zip(run.Cs, predicted, run.converged.tolist(), strict=True):
            failed = run.overlapping and math.isinf(C)
            why = inseparable(self._method, sorted(run.overlapping)) if failed else ""
            yield CVResult({"C": C, **run.params}, labels, converged, why, values)

    def _solve(self, run: _KernelRun, machine: Machine, folds: np.ndarray) -> None:
        for future in run.filled:  # Queued before this task, so they are running or done.
            future.result()
        (first, second), classes, count = machine, self._classes, len(self._norms)
        if not hasattr(self._local, "space"):
            largest = sorted(map(len, classes))[-2 if self._by_vote else 0 :]
            self._local.space = Workspace(sum(largest))
        if second is None:
            runs, costs = (classes[0], range(classes[1].start, count)), self._costs_for(first)
        else:
            runs, costs = (classes[first], classes[second]), self._costs
        Cs, hard = np.array([finite(C) for C in run.Cs]), math.isinf(run.Cs[-1])
        columns, path = solve_path(
            run.H, runs, classes[first], costs[np.r_[0, folds + 1]], Cs, hard, self._local.space
        )
        spans, values = self._spans[folds], np.empty((len(self._held), path.offsets.shape[1]))
        decide(run.H, columns, path, self._held, spans, np.empty_like(columns), values)
        with self._lock:
            self._enter(run, machine, spans, values)
            run.converged &= path.converged.all(axis=0)
            if hard and path.bounded[-1]:
                run.overlapping.add(machine)

    def _enter(
        self, run: _KernelRun, machine: Machine, spans: np.ndarray, values: np.ndarray
    ) -> None:
        first, second = machine
        if second is None:
            for start, end in spans:
                run.scores[first, start:end] = values[start:end, : len(run.Cs)]
            return
        add_votes(values, spans, run.scores[first], run.scores[second])
        if run.decision_values is not None:
            held = np.concatenate([np.arange(*span) for span in spans])
            for own, other, sign in ((first, second, 1), (second, first, -1)):
                rows = held[self._data.truth[held] == own]
                run.decision_values[rows, other] = sign * values[rows, 0]


class RefitValidator:
    """Cross-validate with one scikit-learn fit for each candidate and fold.

    This serves whatever svmap's own solver does not: nu-SVMs, kernels that are no inner product,
    and the classic classifiers. On a fold, every C or nu shares one kernel matrix.
    """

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
            np.fill_diagonal(gram, 1.0)  # LIBSVM keeps these in float64, so each bit counts.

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
