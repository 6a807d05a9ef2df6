"""What a cross-validation is given, and what it finds for each cell of a grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from svmap.classifiers.method import Method, ParamGrid, Params
from svmap.progress import Progress
from svmap.training.folds import Split

MAX_SAMPLES = 20_000  # two float32 matrices of this side take 3.2 GB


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
        """The held-out samples, fold after fold. Results come in this order."""
        return np.concatenate([test for _, test in self.splits])

    @cached_property
    def truth(self) -> np.ndarray:
        return self.labels[self.tested]

    @cached_property
    def spans(self) -> list[slice]:
        """Each fold's part of `tested`."""
        ends = np.cumsum([len(test) for _, test in self.splits])
        return [
            slice(end - len(test), end) for end, (_, test) in zip(ends, self.splits, strict=True)
        ]


class CVResult(NamedTuple):
    params: Params
    predicted: np.ndarray
    converged: bool = True
    impossible: str = ""  # why there is no such classifier, which voids the rest
    # For a grid of one cell: `expansion.decision_values`, and NaN where a fold lacked either class.
    decision_values: np.ndarray | None = None


class Validator(Protocol):
    def __call__(self, grid: ParamGrid, report: Progress) -> list[CVResult]:
        """A trial for each cell, in any order. The thread count changes no result."""


def largest_nu(method: Method, data: CVData) -> float:
    """Return the largest nu that all the samples, and every fold, allow."""
    subsets = (data.labels, *(data.labels[train] for train, _ in data.splits))
    return min(map(method.largest_nu, subsets))
