"""Predict a classifier's exact labels, each from the cheapest arithmetic that can prove it."""

import math
import threading
from functools import cached_property
from typing import Any

import numpy as np

from svmap.classifiers.discriminant import DiscriminantModel
from svmap.classifiers.expansion import Classifier, winners
from svmap.classifiers.predictor.blocks import Scratch, classify, make_scratch
from svmap.classifiers.predictor.layout import Layout, involved, lay_out, outputs_for
from svmap.classifiers.predictor.screen import Screen, fit_screen
from svmap.classifiers.svm.machine import SVM, Kernel
from svmap.parallel import in_chunks

_FEW = 2048  # samples, for which guessing and probing do not pay
_FEW_TERMS = 200
# With wrong guesses counted in, guessing a class pays if its pairs need under this share of terms.
_GUESS_SHARE = 0.75
# Float64 takes about 2.5 times as long, so float32 pays while it leaves less than this share open.
_OPEN_SHARE = 0.6
# A screen takes about as long to fit as 20 samples for each support vector do to predict.
_SAMPLES_PER_VECTOR, _MOST_SCREENED_WEIGHTS = 100, 1 << 22
_NO_PROBABILITIES = np.empty((0, 2)), np.empty((0, 0), np.float32)

_building = threading.Lock()
_LANDMARKS = 32


class Predictor:
    """In a vote, guess each sample's class, and prove it by showing that it wins all its pairs.

    A wrong guess is followed by the class that beat it, and then by all the outputs. All of that is
    tried on a `Screen`, in float32 and in float64, and what is still open goes to the plain
    definition. A label is accepted only when it is proven, so the route that a sample takes never
    shows. Safe to share between threads.
    """

    def __init__(self, classifier: Classifier) -> None:
        self.classifier = classifier
        self._layouts: dict[tuple[Any, int | None, Screen | None], Layout] = {}
        self._screen: Screen | None = None
        self._until_screen = math.inf  # samples to predict before one is worth fitting
        if isinstance(classifier, SVM) and classifier.kernel.name == "rbf":
            count = len(classifier.vectors)
            if count * len(classifier.intercepts) <= _MOST_SCREENED_WEIGHTS:
                self._until_screen = _SAMPLES_PER_VECTOR * count

    def __call__(self, samples: np.ndarray, threads: int = 1) -> np.ndarray:
        """Predict (n,) int16 classes 0 … M-1 for finite (n, features) samples of any layout."""
        return self._run(samples, threads, _NO_PROBABILITIES)

    def with_probabilities(
        self, samples: np.ndarray, platt_coef: np.ndarray, threads: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """Predict the same labels, and (M, n) float32 probabilities.

        `platt_coef` is (pairs, 2): the log-odds of a pair's first class are slope·value + offset.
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
        """Set `labels[rows]`. While unproven, a label is ~c for the class c to try next."""
        classifier, expansion = self.classifier, self.classifier.expansion
        first, own = rows[0], labels[rows[0] : rows[-1] + 1]
        single, double = (
            make_scratch(samples.shape[1], classifier.n_classes, len(expansion.intercepts), dtype)
            for dtype in (np.float32, np.float64)
        )

        def attempt(
            rows: np.ndarray, work: Scratch, guess: int | None = None, screen: Screen | None = None
        ) -> None:
            if len(rows):
                layout = self._layout(work.block.dtype, guess, screen)
                classify(samples, rows, expansion.space, layout, work, labels, *coupling)

        def check_guesses(rows: np.ndarray, work: Scratch, screen: Screen | None) -> np.ndarray:
            """Try to prove each row's guess, and return the rows whose guess was beaten."""
            guesses = labels[rows]
            ways = ~guesses  # With a screen, every guess pays.
            if not screen:
                ways = np.where(self._guess_costs[ways], ways, np.int16(-1))
            ordered, ends = rows[np.argsort(ways, kind="stable")], np.cumsum(np.bincount(ways + 1))
            for way, part in enumerate(np.split(ordered, ends[:-1]), -1):
                attempt(part, work, way if way >= 0 else None, screen)
            after = labels[rows]
            return rows[(after < 0) & (after != guesses) & (ways >= 0)]

        stages: list[tuple[Scratch, Screen | None]] = [(single, None), (double, None)]
        if len(rows) >= _FEW:
            # With a large C and a small gamma the sums cancel, and float32 proves next to nothing.
            probe = rows[:: len(rows) // 64][:64].copy()
            attempt(probe, single)
            if np.mean(labels[probe] < 0) > _OPEN_SHARE:
                del stages[0]
        shortcuts = len(rows) >= _FEW and not len(coupling[0])
        guessing = shortcuts and self._guess_costs.any()
        if guessing:
            classify(samples, rows, *self._guesser, single, labels, *coupling)
            np.minimum(own, ~own, out=own)
        if shortcuts and (screen := self._screened(samples, rows)):
            stages.insert(0, (single if screen.dtype == np.float32 else double, screen))
        for work, screen in stages:
            if guessing:
                rows = check_guesses(check_guesses(rows, work, screen), work, screen)
            attempt(rows, work, None, screen)
            if not len(rows := first + np.flatnonzero(own < 0)):
                return
        if guessing:
            attempt(rows, double)
        rows = rows[labels[rows] < 0]
        for start in range(0, len(rows), 256):
            part = rows[start : start + 256]
            labels[part] = winners(classifier, classifier.decision_values(samples[part]))

    def _layout(self, dtype: Any, guess: int | None, screen: Screen | None) -> Layout:
        with _building:
            if (key := (dtype, guess, screen)) not in self._layouts:
                self._layouts[key] = lay_out(screen or self.classifier, dtype, guess)
            return self._layouts[key]

    def _screened(self, samples: np.ndarray, rows: np.ndarray) -> Screen | None:
        """Return the screen, if there is one. It is fitted once enough samples have come."""
        with _building:
            self._until_screen -= len(rows)
            if is_due := self._until_screen <= 0:
                self._until_screen = math.inf
        if is_due and isinstance(svm := self.classifier, SVM):
            terms = np.where(self._guess_costs, self._guess_costs, len(svm.vectors))
            some = samples[rows[:: len(rows) // 256]].astype(np.float64)
            usual = terms[winners(svm, svm.batch_decision_values(some))].mean()
            self._screen = fit_screen(svm, some, usual)
        return self._screen

    @cached_property
    def _guess_costs(self) -> np.ndarray:
        """Count the terms that each class's pairs need, or give 0 if it is not worth guessing."""
        classifier, parts = self.classifier, self.classifier.expansion.parts
        terms = sum(len(part.points) for part in parts)
        if not classifier.by_vote or terms <= _FEW_TERMS:
            return np.zeros(classifier.n_classes, np.intp)
        outputs = (outputs_for(classifier, label) for label in range(classifier.n_classes))
        needed = np.array([sum(len(involved(part, own)[1]) for part in parts) for own in outputs])
        return np.where(needed < _GUESS_SHARE * terms, needed, 0)

    @cached_property
    def _guesser(self) -> tuple[tuple[np.ndarray, float], Layout]:
        svm = self.classifier
        assert isinstance(svm, SVM)
        points = svm.vectors[:: 1 + len(svm.vectors) // (_FEW - 1)]
        found = guesser(points, self(points), self._guess_costs)
        return found.expansion.space, lay_out(found, np.float32)


@np.errstate(all="ignore")
def guesser(
    points: np.ndarray, labels: np.ndarray, guess_costs: np.ndarray
) -> SVM | DiscriminantModel:
    """Fit a cheap stand-in to the labels that an SVM gives some points, to guess its answers.

    A wrong guess costs only time: `guess_costs` holds that of each class, in terms.
    """
    members = labels == np.arange(len(guess_costs))[:, None]
    linear, curved = _discriminants(points, members), _network(points, members)

    def wasted(candidate: SVM | DiscriminantModel) -> float:
        guesses = winners(candidate, candidate.decision_values(points))
        return float(np.mean(guess_costs[guesses] * (guesses != labels)))

    # A landmark adds to every class's score, which takes about a tenth of a term each.
    extra = _LANDMARKS * (1 + len(members) / 10)
    return curved if wasted(curved) + extra < wasted(linear) else linear


def _discriminants(points: np.ndarray, members: np.ndarray) -> DiscriminantModel:
    means = members @ points / np.maximum(members.sum(axis=1), 1)[:, None]
    scatter = np.nan_to_num(np.atleast_2d(np.cov((points - members.T @ means).T)))
    scatter += np.eye(len(scatter)) * (0.01 * scatter.diagonal().mean() + 1e-30)
    slopes = np.linalg.solve(scatter, means.T).T
    return DiscriminantModel(
        slopes, np.log(members.sum(axis=1) + 1e-30) - (slopes * means).sum(axis=1) / 2
    )


def _network(points: np.ndarray, members: np.ndarray) -> SVM:
    """Fit wide Gaussians around a few of the points by least squares, as a one-vs-all SVM."""
    kernel = Kernel("rbf", 1 / (points.var(axis=0).sum() + 1e-30))
    landmarks = points[np.linspace(0, len(points) - 1, _LANDMARKS).astype(int)]
    values = np.nan_to_num(kernel.matrix(points, landmarks)).clip(0, 1)
    values = np.column_stack([values, np.ones(len(points))])
    normal = values.T @ values + 1e-5 * np.eye(_LANDMARKS + 1)
    weights = np.linalg.solve(normal, (members @ values).T).T
    counts = np.bincount([0] * _LANDMARKS, minlength=len(members))
    return SVM(kernel, landmarks, counts, weights[:, :-1], weights[:, -1])
