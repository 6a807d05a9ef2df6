"""A trained one-vs-one RBF machine as plain arrays, and its definition in float64."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

_BLOCK_VALUES = 1 << 21


@dataclass(frozen=True, eq=False)
class SVM:
    """LIBSVM's layout. Classes are 0 … M-1, and pairs run (0, 1), (0, 2) … (M-2, M-1).

    Pair (i, j) has the decision value Σ weight·exp(-gamma·‖x - vector‖²) + intercept. A positive
    value is a vote for i and any other a vote for j. Most votes win, and the lowest class on a tie.
    """

    gamma: float
    vectors: np.ndarray  # (S, features) float64, ordered by class
    counts: np.ndarray  # (M,) support vectors of each class
    weights: np.ndarray  # (M - 1, S): a vector's weight against each other class, in order
    intercepts: np.ndarray  # (pairs,)

    @property
    def n_classes(self) -> int:
        return len(self.counts)

    @cached_property
    def pairs(self) -> np.ndarray:
        """(pairs, 2): the two classes of each pair."""
        return np.column_stack(np.triu_indices(self.n_classes, 1))

    @cached_property
    def space(self) -> tuple[np.ndarray, float]:
        """(origin, scale): in (x - origin)·scale, the kernel is 2**-distance²."""
        return self.vectors.mean(axis=0), float(np.sqrt(self.gamma * np.log2(np.e)))

    @cached_property
    def points(self) -> np.ndarray:
        """The vectors in that space."""
        return (self.vectors - self.space[0]) * self.space[1]

    def members(self, label: int) -> np.ndarray:
        """The rows of `vectors` that belong to a class."""
        return np.arange(self.counts[label]) + self.counts[:label].sum()

    def pairs_of(self, label: int) -> np.ndarray:
        """(M - 1,): the pair that each row of `weights` stands for, for vectors of this class."""
        return np.flatnonzero((self.pairs[:, 0] == label) | (self.pairs[:, 1] == label))

    @np.errstate(over="ignore")
    def decision_values(self, samples: np.ndarray) -> np.ndarray:
        """(n, pairs) float64 for (n, features) samples, straight from the definition."""
        values = np.tile(self.intercepts, (len(samples), 1))
        for label in range(self.n_classes):
            members, pairs = self.members(label), self.pairs_of(label)
            vectors, weights = self.vectors[members], self.weights[:, members].T
            step = max(1, _BLOCK_VALUES // max(1, vectors.size))
            for start in range(0, len(samples), step):
                offsets = samples[start : start + step, None, :] - vectors
                kernel = np.exp(-self.gamma * np.einsum("nsf,nsf->ns", offsets, offsets))
                # Unlike BLAS, einsum gives a row the same rounding whatever rows come with it.
                values[start : start + step, pairs] += np.einsum("ns,sp->np", kernel, weights)
        return values

    def vote(self, values: np.ndarray) -> np.ndarray:
        """(n,) classes for (n, pairs) decision values."""
        chosen = np.where(values > 0, self.pairs[:, 0], self.pairs[:, 1])
        votes = [(chosen == label).sum(axis=1) for label in range(self.n_classes)]
        return np.argmax(votes, axis=0)
