"""The parts of a cross-validation: its folds, its data, and its result for each candidate."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from svmap.classifiers.method import Method, Params

Split = tuple[np.ndarray, np.ndarray]  # indices to train on, indices to test on
MAX_SAMPLES = 20_000  # two float32 matrices of this side take 3.2 GB


def assign_folds(labels: np.ndarray, groups: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """Give each sample a fold. No group is divided, and classes spread as evenly as they can.

    A fold may lack a class, and with fewer groups than folds some folds stay empty.
    """
    _, group_of = np.unique(groups, return_inverse=True)
    sizes = np.zeros((group_of.max() + 1, labels.max() + 1))
    np.add.at(sizes, (group_of, labels), 1)
    shares = sizes / np.maximum(sizes.sum(axis=0), 1)

    shuffled = np.random.default_rng(seed).permutation(len(sizes))
    held, totals = np.zeros((folds, sizes.shape[1])), np.zeros(folds)
    fold_of = np.empty(len(sizes), np.int64)
    for group in shuffled[np.argsort(-shares[shuffled].max(axis=1), kind="stable")]:
        # The fold with least of this group's classes, and of those the smallest.
        fold = np.lexsort((totals, (held * shares[group]).sum(axis=1)))[0]
        fold_of[group] = fold
        held[fold] += shares[group]
        totals[fold] += sizes[group].sum()
    return fold_of[group_of]


def as_splits(folds: np.ndarray) -> list[Split]:
    """Make one split for each fold that has samples."""
    return [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in np.unique(folds)]


@dataclass(frozen=True, eq=False)
class CVData:
    samples: np.ndarray  # (n, features)
    labels: np.ndarray  # every class 0 … M-1 occurs
    splits: Sequence[Split]

    @cached_property
    def n_classes(self) -> int:
        return int(self.labels.max()) + 1

    @cached_property
    def tested(self) -> np.ndarray:
        """List the held-out samples, fold after fold. Results come in this order."""
        return np.concatenate([test for _, test in self.splits])

    @cached_property
    def truth(self) -> np.ndarray:
        return self.labels[self.tested]

    @cached_property
    def spans(self) -> list[slice]:
        """List each fold's part of `tested`."""
        ends = np.cumsum([len(test) for _, test in self.splits])
        return [slice(start, end) for start, end in pairwise([0, *ends])]


class CVResult(NamedTuple):
    params: Params
    predicted: np.ndarray
    converged: bool = True
    impossible: str = ""  # why there is no such classifier, which voids the rest
    # For a lone candidate: `own_decision_values`, and NaN where a fold lacked either class.
    decision_values: np.ndarray | None = None


def largest_nu(method: Method, data: CVData) -> float:
    """Return the largest nu that all the samples, and every fold, allow."""
    subsets = (data.labels, *(data.labels[train] for train, _ in data.splits))
    return min(map(method.largest_nu, subsets))


def score(metric: str, predicted: np.ndarray, truth: np.ndarray) -> float:
    """Score as scikit-learn's scorer of that name does, but without its costly input checks."""
    right = predicted == truth
    if metric == "accuracy":
        return float(right.mean())
    count = partial(np.bincount, minlength=max(predicted.max(), truth.max()) + 1)
    totals = (
        count(truth) if metric == "balanced_accuracy" else (count(truth) + count(predicted)) / 2
    )
    return float(np.mean(count(truth[right])[totals > 0] / totals[totals > 0]))
