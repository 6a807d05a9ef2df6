"""Held-out predictions for a whole grid of C and gamma, on all cores."""

import itertools
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np

from svmap.learn import gram
from svmap.learn.folds import Split
from svmap.learn.path import Workspace, decide, solve_path
from svmap.progress import Report

MAX_SAMPLES = 20_000  # two float32 matrices of this side take 3.2 GB
_MATRIX_BYTES = 2e9  # more than those two are kept only within this
_FOLDS_PER_TASK = 20
_ROWS_PER_TASK = 256

# Gives each class's weight, from the labels of a training set.
Weighting = Callable[[np.ndarray], np.ndarray]


@dataclass
class _Round:
    """The work on one gamma."""

    H: np.ndarray
    votes: np.ndarray  # (classes, held-out samples, Cs)
    converged: np.ndarray  # (Cs,)
    filled: list[Future[None]] = field(default_factory=list)
    solved: list[Future[None]] = field(default_factory=list)


class CrossValidation:
    """Fixed samples and folds, whose distances are computed once for any number of grids.

    Every task is deterministic and votes are integers, so the thread count changes no result.
    """

    def __init__(
        self,
        samples: np.ndarray,
        labels: np.ndarray,
        splits: Sequence[Split],
        threads: int = 1,
        weighting: Weighting | None = None,
    ) -> None:
        """`samples` is (n, features) and `labels` holds every class 0 … M-1."""
        if len(samples) > MAX_SAMPLES:
            raise ValueError(
                f"A search takes at most {MAX_SAMPLES:,} samples, and got {len(samples):,}. "
                "Search on a subsample, then fit all samples with one C and one gamma."
            )
        self._threads = threads
        order = np.argsort(labels, kind="stable")
        place = np.argsort(order)
        ends = np.cumsum(np.bincount(labels))
        self._classes = [range(start, end) for start, end in itertools.pairwise([0, *ends])]

        def costs(train: np.ndarray) -> np.ndarray:
            weights = 1.0 if weighting is None else weighting(labels[train])[labels]
            return (np.bincount(train, minlength=len(labels)) * np.float64(weights))[order]

        self._costs = costs(np.arange(len(labels)))
        self._fold_costs = np.array([costs(train) for train, _ in splits])
        self._present = np.add.reduceat(self._fold_costs, [0, *ends[:-1]], axis=1) > 0
        self._tests = [place[test] for _, test in splits]
        self.starts = np.cumsum([0, *map(len, self._tests)])  # of each fold, in `truth`
        self.truth = np.concatenate([labels[test] for _, test in splits])

        ordered = np.ascontiguousarray(samples[order], np.float64)
        panels, self._distances = gram.in_panels(ordered), gram.square(len(samples))

        def fill(rows: slice) -> None:
            gram.fill_distances(ordered[rows], panels, self._distances[rows])

        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(fill, self._row_chunks()))
        self._lock, self._local = threading.Lock(), threading.local()

    def predict(
        self, Cs: Sequence[float], gammas: Sequence[float], report: Report
    ) -> tuple[np.ndarray, np.ndarray]:
        """Labels (gammas, Cs, samples of `truth`), and whether each cell converged. `Cs` ascend."""
        depth, tasks = self._plan(len(gammas))
        labels = np.empty((len(gammas), len(Cs), len(self.truth)), np.int16)
        converged = np.empty((len(gammas), len(Cs)), np.bool_)
        # A class that a fold lacks must lose even to a lone class, which gets no vote either.
        no_votes = np.repeat(self._present.T - 1, np.diff(self.starts), axis=1).astype(np.int16)
        running: deque[tuple[int, _Round]] = deque()
        done = itertools.count(1)

        def finish_oldest() -> np.ndarray:
            index, oldest = running.popleft()
            for future in oldest.solved:
                future.result()
                report(next(done), len(gammas) * len(tasks))
            labels[index], converged[index] = oldest.votes.argmax(axis=0).T, oldest.converged
            return oldest.H

        pool = ThreadPoolExecutor(self._threads)
        try:
            # Large gammas take longest, so they go first and the cheap ones fill the gaps.
            for index in np.argsort(gammas)[::-1]:
                H = finish_oldest() if len(running) == depth else gram.square(len(self._costs))
                votes = np.repeat(no_votes[:, :, None], len(Cs), axis=2)
                new = _Round(H, votes, np.ones(len(Cs), np.bool_))
                new.filled += [
                    pool.submit(
                        gram.fill_complement, self._distances[r], float(gammas[index]), H[r]
                    )
                    for r in self._row_chunks()
                ]
                new.solved += [
                    pool.submit(self._solve, new, np.array(Cs, float), *t) for t in tasks
                ]
                running.append((index, new))
            while running:
                finish_oldest()
        finally:
            pool.shutdown(cancel_futures=True)
        return labels, converged

    def _row_chunks(self) -> list[slice]:
        return [slice(k, k + _ROWS_PER_TASK) for k in range(0, len(self._costs), _ROWS_PER_TASK)]

    def _plan(self, n_gammas: int) -> tuple[int, list[tuple[int, int, np.ndarray]]]:
        """How many gammas run at once, and each one's tasks: two classes and some folds."""
        pairs = sorted(
            itertools.combinations(range(len(self._classes)), 2),
            key=lambda pair: -len(self._classes[pair[0]]) * len(self._classes[pair[1]]),
        )
        wanted = max(2, -(-2 * self._threads // len(pairs))) if self._threads > 1 else 1
        depth = max(1, min(wanted, n_gammas, int(_MATRIX_BYTES // self._distances.nbytes) - 1))
        tasks = []
        for first, second in pairs:
            folds = np.flatnonzero(self._present[:, first] & self._present[:, second])
            parts = max(
                -(-self._threads // (depth * len(pairs))), -(-len(folds) // _FOLDS_PER_TASK)
            )
            tasks += [(first, second, part) for part in np.array_split(folds, parts) if len(part)]
        return depth, tasks

    def _solve(
        self, at: _Round, Cs: np.ndarray, first: int, second: int, folds: np.ndarray
    ) -> None:
        for future in at.filled:  # Queued before this task, so they are running or done.
            future.result()
        if not hasattr(self._local, "space"):
            self._local.space = Workspace(sum(sorted(map(len, self._classes))[-2:]))
        columns, path = solve_path(
            at.H,
            self._classes[first],
            self._classes[second],
            self._costs,
            self._fold_costs[folds],
            Cs,
            self._local.space,
        )
        for fold, betas, offsets in zip(folds, path.betas, path.offsets, strict=True):
            values = np.empty((len(self._tests[fold]), len(offsets)))
            decide(at.H, columns.copy(), betas, offsets, self._tests[fold], values)
            wins, held = values[:, : len(Cs)] > 0, slice(*self.starts[fold : fold + 2])
            with self._lock:
                at.votes[first, held] += wins
                at.votes[second, held] += ~wins
        with self._lock:
            at.converged &= path.converged.all(axis=0)
