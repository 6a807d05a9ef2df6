"""A classifier's exact labels, each from the cheapest arithmetic that can prove it."""

import threading
from functools import cached_property
from typing import Any

import numpy as np

from svmap.classifiers.expansion import Classifier, winners
from svmap.classifiers.predictor import verdicts
from svmap.classifiers.predictor.guess import guesser
from svmap.classifiers.predictor.layout import Layout, involved, lay_out, outputs_for
from svmap.classifiers.predictor.values import Scratch, make_scratch
from svmap.classifiers.svm.machine import SVM
from svmap.parallel import in_chunks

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
        self, samples: np.ndarray, platt_coef: np.ndarray, threads: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """The same labels, and (M, n) float32 probabilities.

        `platt_coef` is (pairs, 2): the log-odds of a pair's first class are slope·lead + offset.
        """
        probabilities = np.empty((self.classifier.n_classes, len(samples)), np.float32)
        coupling = np.ascontiguousarray(platt_coef / np.log(2)), probabilities
        return self._run(samples, threads, coupling), probabilities

    def _run(self, samples: np.ndarray, threads: int, coupling: tuple[Any, Any]) -> np.ndarray:
        features = len(self.classifier.expansion.space[0])
        if samples.shape[1] != features:
            raise ValueError(f"The classifier takes {features} features, not {samples.shape[1]}.")
        labels = np.full(len(samples), ~0, np.int16)
        in_chunks(
            len(samples),
            threads,
            lambda rows: self._label(samples, np.arange(rows.start, rows.stop), labels, coupling),
        )
        return labels

    def _label(
        self, samples: np.ndarray, rows: np.ndarray, labels: np.ndarray, coupling: tuple[Any, Any]
    ) -> None:
        """While a sample is open, its label is ~c for the class c to try next."""
        classifier, expansion = self.classifier, self.classifier.expansion
        first, own = rows[0], labels[rows[0] : rows[-1] + 1]
        single, double = (
            make_scratch(samples.shape[1], classifier.n_classes, len(expansion.intercepts), dtype)
            for dtype in (np.float32, np.float64)
        )

        def attempt(rows: np.ndarray, work: Scratch, champion: int | None = None) -> None:
            if len(rows):
                layout = self._layout(work.block.dtype, champion)
                verdicts.classify(samples, rows, expansion.space, layout, work, labels, *coupling)

        def duels(rows: np.ndarray, work: Scratch) -> np.ndarray:
            """Returns the rows whose guess was beaten."""
            guesses = labels[rows]
            ways = np.where(self._duel_terms[~guesses], ~guesses, np.int16(-1))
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
        guessing = len(rows) >= _FEW and not len(coupling[0]) and self._duel_terms.any()
        if guessing:
            verdicts.classify(samples, rows, *self._guesser, single, labels, *coupling)
            np.minimum(own, ~own, out=own)
        for work in precisions:
            attempt(duels(duels(rows, work), work) if guessing else rows, work)
            if not len(rows := first + np.flatnonzero(own < 0)):
                return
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
    def _duel_terms(self) -> np.ndarray:
        """How many terms each class's duels need, or 0 where the class is not worth guessing."""
        classifier, parts = self.classifier, self.classifier.expansion.parts
        terms = sum(len(part.points) for part in parts)
        if not classifier.by_vote or terms <= _FEW_TERMS:
            return np.zeros(classifier.n_classes, np.intp)
        duels = (outputs_for(classifier, label) for label in range(classifier.n_classes))
        needed = np.array([sum(len(involved(part, own)[1]) for part in parts) for own in duels])
        return needed * (needed < _DUEL_SHARE * terms)

    @cached_property
    def _guesser(self) -> tuple[tuple[np.ndarray, float], Layout]:
        """Its space and layout."""
        svm = self.classifier
        assert isinstance(svm, SVM)
        points = svm.vectors[:: 1 + len(svm.vectors) // (_FEW - 1)]
        found = guesser(points, self(points), self._duel_terms)
        return found.expansion.space, lay_out(found, np.float32)
