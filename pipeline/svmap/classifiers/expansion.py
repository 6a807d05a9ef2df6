"""The one form in which every classifier but the forest reaches the fast predictor.

    output = intercept + Σ weight · curve(term)

Under GAUSSIAN a term is 2**-‖x - point‖². Under POWER and TANH it is point·x + constant, raised to
`degree` or put through tanh. x is a sample in `space`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple, Protocol

import numpy as np

GAUSSIAN, POWER, TANH = range(3)
_LEAD = 0.0101  # enough to show in a layer of hundredths


class Part(NamedTuple):
    """Some terms of an expansion. The weights that they give one output all have the same sign."""

    points: np.ndarray  # (terms, features)
    constants: np.ndarray  # (terms,)
    weights: np.ndarray  # (rows, terms)
    outputs: np.ndarray  # (rows,): the output that each row adds to


@dataclass(frozen=True, eq=False)
class Expansion:
    parts: Sequence[Part]
    intercepts: np.ndarray
    curve: int = POWER
    degree: int = 1
    origin: np.ndarray | None = None
    scale: float = 1.0

    @cached_property
    def space(self) -> tuple[np.ndarray, float]:
        """Return (origin, scale): a sample enters as (sample - origin)·scale."""
        features = self.parts[0].points.shape[1]
        return np.zeros(features) if self.origin is None else self.origin, self.scale


class Scorer(Protocol):
    """Classes are 0 … M-1. There is an output for each pair if `by_vote`, else for each class."""

    @property
    def n_classes(self) -> int: ...

    @property
    def by_vote(self) -> bool: ...


class Expanded(Scorer, Protocol):
    @property
    def expansion(self) -> Expansion: ...


class Classifier(Expanded, Protocol):
    def decision_values(self, samples: np.ndarray) -> np.ndarray:
        """Compute (n, outputs) float64 for (n, features) samples, from the definition."""


@cache
def pairs(classes: int) -> np.ndarray:
    """List the (pairs, 2) classes in LIBSVM's order: (0, 1), (0, 2) … (M-2, M-1)."""
    return np.column_stack(np.triu_indices(classes, 1))


@cache
def pairs_of(label: int, classes: int) -> np.ndarray:
    """List the M - 1 pairs in which a class meets each other class, in order."""
    return np.flatnonzero((pairs(classes) == label).any(axis=1))


def winners(classifier: Scorer, values: np.ndarray) -> np.ndarray:
    """Choose (n,) classes by (n, outputs) decision values. The lowest class wins a tie.

    In a pair, a positive value is a vote for the first class, and any other for the second.
    """
    if not classifier.by_vote:
        return values.argmax(axis=1)
    classes = classifier.n_classes
    chosen = np.where(values > 0, *pairs(classes).T) + classes * np.arange(len(values))[:, None]
    votes = np.bincount(chosen.ravel(), minlength=classes * len(values))
    return votes.reshape(-1, classes).argmax(axis=1)


def own_decision_values(classifier: Scorer, values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Turn (n, outputs) values into (n, M): each sample's own class against each class."""
    rows, classes = np.arange(len(labels)), classifier.n_classes
    if not classifier.by_vote:
        return own_score_differences(values, labels)
    (first, second), pair = pairs(classes).T, np.zeros((classes, classes), np.intp)
    pair[first, second] = pair[second, first] = np.arange(len(first))
    return values[rows[:, None], pair[labels]] * np.sign(np.arange(classes) - labels[:, None])


def own_score_differences(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Subtract (n, M) scores from the score of each sample's own class."""
    return scores[np.arange(len(labels)), labels][:, None] - scores


def linear(slopes: np.ndarray, intercepts: np.ndarray) -> Expansion:
    """Expand (outputs, features) slopes. Points of length 1 keep the error bound tight."""
    lengths, parts = np.linalg.norm(slopes, axis=1), []
    lengths[lengths == 0] = 1
    for outputs in np.array_split(np.arange(len(slopes)), -(-len(slopes) // 64)):
        points = slopes[outputs] / lengths[outputs, None]
        parts.append(Part(points, np.zeros(len(outputs)), np.diag(lengths[outputs]), outputs))
    return Expansion(parts, intercepts)


def put_winner_first(probabilities: np.ndarray, labels: np.ndarray) -> None:
    """Where needed, raise each sample's class in (M, n) probabilities to just above the others.

    A vote can go to a class that is not the most probable, and the map has the last word.
    """
    at = labels, np.arange(len(labels))
    own = probabilities[at]
    probabilities[at] = 0
    lift = np.maximum(probabilities.max(axis=0) - own + _LEAD, 0) / (1 - _LEAD)
    probabilities[at] = own + lift
    probabilities /= 1 + lift
