"""A classifier's exact labels, each from the cheapest arithmetic that can prove it."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import numpy as np

from svmap.predict import verdicts
from svmap.predict.expansion import Classifier, winners
from svmap.predict.layout import Layout, involved, lay_out, outputs_for
from svmap.predict.scores import Scores
from svmap.predict.svm import SVM
from svmap.predict.values import Scratch, scratch

CHUNK = 1 << 16  # samples; enough for each class's share to outweigh the calls that it takes
_FEW = 2048  # samples, for which guessing and trials do not pay
_FEW_TERMS = 200
# With wrong guesses counted in, a class's duels pay if they need less than this share of the work.
_DUEL_SHARE = 0.75
# Float64 takes about 2.5 times as long, so float32 pays while it leaves less than this share open.
_OPEN_SHARE = 0.6
_NO_PROBABILITIES = np.empty((0, 2)), np.empty((0, 0), np.float32)

_building = threading.Lock()


class Predictor:
    """In a vote, guesses each sample's class, and proves it by showing that it wins all its duels.

    A wrong guess is followed by the class that beat it, and then by all the outputs. All of that is
    tried in float32, then in float64, and what is still open goes to the plain definition. A label
    is accepted only when it is proven, so the route that a sample takes never shows.
    Safe to share between threads.
    """

    def __init__(self, classifier: Classifier) -> None:
        self.classifier = classifier
        self._layouts: dict[tuple[Any, int | None], Layout] = {}

    def __call__(self, samples: np.ndarray, threads: int = 1) -> np.ndarray:
        """(n,) int16 classes 0 … M-1 for finite (n, features) samples, in any memory order."""
        return self._run(samples, threads, _NO_PROBABILITIES)

    def with_probabilities(
        self, samples: np.ndarray, odds: np.ndarray, threads: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """The same labels, and (M, n) float32 probabilities.

        `odds` is (pairs, 2): the log-odds of a pair's first class are slope·lead + offset.
        """
        probabilities = np.empty((self.classifier.n_classes, len(samples)), np.float32)
        coupling = np.ascontiguousarray(odds / np.log(2)), probabilities
        return self._run(samples, threads, coupling), probabilities

    def _run(self, samples: np.ndarray, threads: int, coupling: tuple[Any, Any]) -> np.ndarray:
        features = len(self.classifier.expansion.space[0])
        if samples.shape[1] != features:
            raise ValueError(f"The classifier takes {features} features, not {samples.shape[1]}.")
        labels = np.full(len(samples), ~0, np.int16)
        in_chunks(len(samples), threads, lambda rows: self._label(samples, rows, labels, coupling))
        return labels

    def _label(
        self, samples: np.ndarray, rows: np.ndarray, labels: np.ndarray, coupling: tuple[Any, Any]
    ) -> None:
        """While a sample is open, its label is ~c for the class c to try next."""
        classifier, expansion = self.classifier, self.classifier.expansion
        single, double = (
            scratch(samples.shape[1], classifier.n_classes, len(expansion.intercepts), dtype)
            for dtype in (np.float32, np.float64)
        )

        def attempt(rows: np.ndarray, work: Scratch, champion: int | None = None) -> None:
            if len(rows):
                layout = self._layout(work.block.dtype, champion)
                verdicts.classify(samples, rows, expansion.space, layout, work, labels, *coupling)

        def duels(rows: np.ndarray, work: Scratch) -> np.ndarray:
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
        guessing = len(rows) >= _FEW and not len(coupling[0]) and self._has_duels.any()
        if guessing:
            unmoved = np.zeros(samples.shape[1]), 1.0
            verdicts.classify(samples, rows, unmoved, self._guesser, single, labels, *coupling)
            guesses = labels[rows[0] : rows[-1] + 1]
            np.minimum(guesses, ~guesses, out=guesses)
        for work in precisions:
            attempt(duels(duels(rows, work), work) if guessing else rows, work)
            rows = rows[labels[rows] < 0]
        attempt(rows if guessing else rows[:0], double)
        rows = rows[labels[rows] < 0]
        for start in range(0, len(rows), 256):
            part = rows[start : start + 256]
            labels[part] = winners(classifier, classifier.decision_values(samples[part]))

    def _layout(self, dtype: Any, champion: int | None) -> Layout:
        with _building:
            if (dtype, champion) not in self._layouts:
                self._layouts[dtype, champion] = lay_out(self.classifier, dtype, champion)
            return self._layouts[dtype, champion]

    @cached_property
    def _has_duels(self) -> np.ndarray:
        """The classes that are worth guessing."""
        classifier, parts = self.classifier, self.classifier.expansion.parts
        terms = sum(len(part.points) for part in parts)
        if not classifier.by_vote or terms <= _FEW_TERMS:
            return np.zeros(classifier.n_classes, np.bool_)
        duels = (outputs_for(classifier, label) for label in range(classifier.n_classes))
        needed = np.array([sum(len(involved(part, own)[1]) for part in parts) for own in duels])
        return (needed > 0) & (needed < _DUEL_SHARE * terms)

    @cached_property
    @np.errstate(all="ignore")
    def _guesser(self) -> Layout:
        """Linear discriminants, fitted to the labels that the machine gives its own vectors."""
        svm = self.classifier
        assert isinstance(svm, SVM)
        points = svm.vectors[:: 1 + len(svm.vectors) // (_FEW - 1)]
        labels = self(points)
        members = labels == np.arange(svm.n_classes)[:, None]
        means = members @ points / np.maximum(members.sum(axis=1), 1)[:, None]
        scatter = np.nan_to_num(np.atleast_2d(np.cov((points - means[labels]).T)))
        scatter += np.eye(len(scatter)) * (0.01 * scatter.diagonal().mean() + 1e-30)
        slopes = np.linalg.solve(scatter, means.T).T
        levels = np.log(members.sum(axis=1) + 1e-30) - (slopes * means).sum(axis=1) / 2
        return lay_out(Scores(slopes, levels), np.float32)


def in_chunks(count: int, threads: int, work: Callable[[np.ndarray], None]) -> None:
    """Call `work` on runs of the rows 0 … count-1, an equal number of them for each thread."""
    rounds = max(1, -(-count // (CHUNK * threads)))
    size = max(256, -(-count // (rounds * threads)))
    chunks = (np.arange(start, min(start + size, count)) for start in range(0, count, size))
    with ThreadPoolExecutor(threads) as pool:
        list((pool.map if threads > 1 else map)(work, chunks))
