"""Held-out predictions of C-SVMs for a whole grid, from svmap's own solver, on all cores."""

import itertools
import math
import threading
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np

from svmap.classifiers.expansion import own_score_differences
from svmap.classifiers.method import Method, ParamGrid, Params, candidates_of, finite, inseparable
from svmap.classifiers.svm import gram
from svmap.classifiers.svm.heldout import add_votes, decide
from svmap.classifiers.svm.machine import Machine
from svmap.classifiers.svm.path import Workspace, solve_path
from svmap.progress import Progress
from svmap.training.cv import CVData, CVResult

_MATRIX_BYTES = 2e9  # more than two matrices are kept only within this
_FOLDS_PER_TASK = 20


@dataclass
class _Round:
    """The work on one kernel."""

    params: Params
    Cs: list[float]
    H: np.ndarray
    tally: np.ndarray  # (classes, held-out samples, Cs): votes, or decision values
    converged: np.ndarray  # (Cs,)
    decision_values: np.ndarray | None
    entangled: set[Machine] = field(default_factory=set)  # those with no hard margin
    filled: list[Future[None]] = field(default_factory=list)
    solved: list[Future[None]] = field(default_factory=list)


class CrossValidation:
    """A `Validator` whose distances are computed once, for any number of grids."""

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
        self._chunks = gram.row_chunks(len(ordered))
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
        running, results, done = deque[_Round](), list[CVResult](), itertools.count(1)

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
                new = self._round(params, Cs, H, with_values=len(kernels) == len(Cs) == 1)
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
        """Each sample's bound in units of C: a row for all the samples, and one for each fold."""
        labels = self._data.labels
        rows = [
            np.bincount(train, self._method.weights(labels[train], against_all), len(labels))
            for train in (np.arange(len(labels)), *(train for train, _ in self._data.splits))
        ]
        return np.array(rows).take(self._order, axis=1)

    def _plan(self, n_kernels: int) -> tuple[int, list[tuple[Machine, np.ndarray]]]:
        """How many kernels run at once, and each one's tasks: a machine and some folds."""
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

    def _round(self, params: Params, Cs: list[float], H: np.ndarray, with_values: bool) -> _Round:
        # A class that a fold lacks must lose even to a lone class, which has no machine either.
        start = np.where(self._present.T, np.float32(0), np.float32(-np.inf))
        tally = start.repeat(np.diff(self._spans).ravel(), axis=1)[:, :, None]
        decision_values = np.full(tally.shape[1::-1], np.nan) if with_values else None
        return _Round(
            params, Cs, H, tally.repeat(len(Cs), 2), np.ones(len(Cs), np.bool_), decision_values
        )

    def _results(self, at: _Round) -> list[CVResult]:
        decision_values, truth = at.decision_values, self._data.truth
        if decision_values is not None and not self._by_vote:
            values = at.tally[:, :, 0].T
            decision_values = own_score_differences(
                np.where(np.isinf(values), np.nan, values), truth
            )
        why = inseparable(self._method, sorted(at.entangled)) if at.entangled else ""
        return [
            CVResult(
                {"C": C, **at.params}, labels, bool(converged), why * math.isinf(C), decision_values
            )
            for C, labels, converged in zip(
                at.Cs, at.tally.argmax(axis=0).T.astype(np.int16), at.converged, strict=True
            )
        ]

    def _solve(self, at: _Round, machine: Machine, folds: np.ndarray) -> None:
        for future in at.filled:  # Queued before this task, so they are running or done.
            future.result()
        (first, second), classes, count = machine, self._classes, len(self._norms)
        if not hasattr(self._local, "space"):
            largest = sorted(map(len, classes))[-2 if self._by_vote else 0 :]
            self._local.space = Workspace(sum(largest))
        if second is None:
            runs, costs = (classes[0], range(classes[1].start, count)), self._costs_for(first)
        else:
            runs, costs = (classes[first], classes[second]), self._costs
        Cs, hard = np.array([finite(C) for C in at.Cs]), math.isinf(at.Cs[-1])
        columns, path = solve_path(
            at.H, runs, classes[first], costs[np.r_[0, folds + 1]], Cs, hard, self._local.space
        )
        spans, values = self._spans[folds], np.empty((len(self._held), path.offsets.shape[1]))
        decide(at.H, columns, path, self._held, spans, np.empty_like(columns), values)
        with self._lock:
            self._enter(at, machine, spans, values)
            at.converged &= path.converged.all(axis=0)
            if hard and path.bounded[-1]:
                at.entangled.add(machine)

    def _enter(self, at: _Round, machine: Machine, spans: np.ndarray, values: np.ndarray) -> None:
        first, second = machine
        if second is None:
            for start, end in spans:
                at.tally[first, start:end] = values[start:end, : len(at.Cs)]
            return
        add_votes(values, spans, at.tally[first], at.tally[second])
        if at.decision_values is not None:
            held = np.concatenate([np.arange(*span) for span in spans])
            for own, other, sign in ((first, second, 1), (second, first, -1)):
                rows = held[self._data.truth[held] == own]
                at.decision_values[rows, other] = sign * values[rows, 0]
