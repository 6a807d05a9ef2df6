"""LIBSVM's labels, each from the cheapest arithmetic that can prove it."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import numpy as np

from svmap.predict import kernels
from svmap.predict.layout import Layout, involved, lay_out
from svmap.predict.svm import SVM

CHUNK = 1 << 16  # samples; enough for each class's share to outweigh the calls that it takes
_FEW = 2048  # samples, for which guessing and trials do not pay
_FEW_VECTORS = 200
# With wrong guesses counted in, a class's duels pay if they need less than this share of the work.
_DUEL_SHARE = 0.75
# Float64 takes about 2.5 times as long, so float32 pays while it leaves less than this share open.
_OPEN_SHARE = 0.6

_building = threading.Lock()


class Predictor:
    """Guesses each sample's class, and proves it by showing that it wins all its duels.

    A wrong guess is followed by the class that beat it, and then by the full vote. All of that is
    tried in float32, then in float64, and what is still open goes to the plain definition. A label
    is accepted only when it is proven, so the route that a sample takes never shows.
    Safe to share between threads.
    """

    def __init__(self, svm: SVM) -> None:
        self.svm = svm
        self._layouts: dict[tuple[Any, int | None], Layout] = {}

    def __call__(self, samples: np.ndarray, threads: int = 1) -> np.ndarray:
        """(n,) int16 classes 0 … M-1 for finite (n, features) samples, in any memory order."""
        count, features = samples.shape
        if features != self.svm.vectors.shape[1]:
            raise ValueError(
                f"The machine takes {self.svm.vectors.shape[1]} features, not {features}."
            )
        labels = np.full(count, ~0, np.int16)
        rounds = max(1, -(-count // (CHUNK * threads)))
        size = max(256, -(-count // (rounds * threads)))

        def label_chunk(start: int) -> None:
            self._label(samples, np.arange(start, min(start + size, count)), labels)

        with ThreadPoolExecutor(threads) as pool:
            list((pool.map if threads > 1 else map)(label_chunk, range(0, count, size)))
        return labels

    def _label(self, samples: np.ndarray, rows: np.ndarray, labels: np.ndarray) -> None:
        """While a sample is open, its label is ~c for the class c to try next."""
        single, double = (
            kernels.scratch(samples.shape[1], self.svm.n_classes, dtype)
            for dtype in (np.float32, np.float64)
        )

        def attempt(rows: np.ndarray, work: kernels.Scratch, champion: int | None = None) -> None:
            if len(rows):
                layout = self._layout(work.block.dtype, champion)
                kernels.classify(samples, rows, self.svm.space, layout, work, labels)

        def duels(rows: np.ndarray, work: kernels.Scratch) -> np.ndarray:
            """Returns the rows whose guess was beaten."""
            guesses = labels[rows]
            ways = np.where(self._has_duels[~guesses], ~guesses, np.int16(-1))
            ordered, ends = rows[np.argsort(ways, kind="stable")], np.cumsum(np.bincount(ways + 1))
            for way, part in enumerate(np.split(ordered, ends[:-1]), -1):
                attempt(part, work, way if way >= 0 else None)
            after = labels[rows]
            return rows[(after < 0) & (after != guesses) & (ways >= 0)]

        precisions = [single, double]
        if len(rows) >= _FEW:
            # With a large C and a small gamma the sums cancel, and float32 proves next to nothing.
            trial = rows[:: len(rows) // 64][:64].copy()
            attempt(trial, single)
            precisions = precisions[bool(np.mean(labels[trial] < 0) > _OPEN_SHARE) :]
        guessing = len(rows) >= _FEW and self._has_duels.any()
        if guessing:
            kernels.best_scores(samples, self.svm.space, self._guesser, rows, single, labels)
        for work in precisions:
            attempt(duels(duels(rows, work), work) if guessing else rows, work)
            rows = rows[labels[rows] < 0]
        attempt(rows if guessing else rows[:0], double)
        rows = rows[labels[rows] < 0]
        for start in range(0, len(rows), 256):
            part = rows[start : start + 256]
            labels[part] = self.svm.vote(self.svm.decision_values(samples[part]))

    def _layout(self, dtype: Any, champion: int | None) -> Layout:
        with _building:
            if (dtype, champion) not in self._layouts:
                self._layouts[dtype, champion] = lay_out(self.svm, dtype, champion)
            return self._layouts[dtype, champion]

    @cached_property
    def _has_duels(self) -> np.ndarray:
        """The classes that are worth guessing."""
        classes, vectors = range(self.svm.n_classes), len(self.svm.vectors)
        needed = np.array([sum(len(involved(self.svm, k, c)[1]) for k in classes) for c in classes])
        return (needed > 0) & (needed < _DUEL_SHARE * vectors) & (vectors > _FEW_VECTORS)

    @cached_property
    @np.errstate(all="ignore")
    def _guesser(self) -> np.ndarray:
        """Linear discriminants, fitted to the labels that the machine gives its own vectors."""
        step = 1 + len(self.svm.vectors) // (_FEW - 1)
        points, labels = self.svm.points[::step], self(self.svm.vectors[::step])
        members = labels == np.arange(self.svm.n_classes)[:, None]
        means = members @ points / np.maximum(members.sum(axis=1), 1)[:, None]
        scatter = np.nan_to_num(np.atleast_2d(np.cov((points - means[labels]).T)))
        scatter += np.eye(len(scatter)) * (0.01 * scatter.diagonal().mean() + 1e-30)
        slopes = np.linalg.solve(scatter, means.T).T
        levels = np.log(members.sum(axis=1)) - (slopes * means).sum(axis=1) / 2
        return np.column_stack([levels, slopes]).astype(np.float32)
