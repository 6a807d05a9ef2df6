"""A trained support vector machine as plain arrays, and its definition in float64."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from svmap.classifiers.expansion import (
    GAUSSIAN,
    POWER,
    TANH,
    Expansion,
    Part,
    linear,
    pairs,
    pairs_of,
)

_BLOCK_VALUES = 1 << 21
_CACHED_VALUES = 1 << 17

# The class that a positive value speaks for, and the other, or None for all the rest.
Machine = tuple[int, int | None]


def machines(classes: int, by_vote: bool) -> list[Machine]:
    if by_vote:
        return [(first, second) for first, second in pairs(classes).tolist()]
    return [(label, None) for label in range(classes)]


@dataclass(frozen=True)
class Kernel:
    """A kernel is exp(-gamma·‖x - z‖²), xᵀz, u^degree or tanh(u), for u = gamma·xᵀz + coef0."""

    name: Literal["rbf", "linear", "polynomial", "sigmoid"]
    gamma: float = 1.0
    coef0: float = 0.0
    degree: int = 1

    @property
    def is_inner_product(self) -> bool:
        """Tell whether it is one in some space, so that lengths and margins mean something."""
        return self.name != "sigmoid" and self.coef0 >= 0

    @np.errstate(over="ignore", invalid="ignore")
    def __call__(self, samples: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """Compute (samples, vectors) values. A row's rounding does not depend on the others."""
        if self.name != "rbf":
            return self._of_products(np.einsum("nf,sf->ns", samples, vectors))
        offsets = samples[:, None, :] - vectors
        return np.exp(-self.gamma * np.einsum("nsf,nsf->ns", offsets, offsets))

    def matrix(self, samples: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """Compute the same values through BLAS, whose rounding depends on the batch."""
        values = np.empty((len(samples), len(vectors)))
        if self.name == "rbf":  # With two more columns, the product is the whole exponent.
            own, other = (np.square(points).sum(axis=1) for points in (samples, vectors))
            samples = np.column_stack([2 * samples, -own, -np.ones(len(own))]) * self.gamma
            vectors = np.column_stack([vectors, np.ones(len(other)), other])
        step, columns = max(16, _CACHED_VALUES // len(vectors)), np.ascontiguousarray(vectors.T)
        for start in range(0, len(samples), step):
            block = np.matmul(samples[start : start + step], columns, values[start : start + step])
            if self.name == "rbf":
                np.exp(block, out=block)
            else:
                self._of_products(block)
        return values

    def _of_products(self, values: np.ndarray) -> np.ndarray:
        values *= self.gamma
        values += self.coef0
        if self.name == "sigmoid":
            return np.tanh(values, out=values)
        base = values.copy() if self.degree > 1 else values
        for _ in range(self.degree - 1):  # np.power takes ten times as long.
            values *= base
        return values


@dataclass(frozen=True, eq=False)
class SVM:
    """A machine's decision value is Σ weight·kernel(x, vector) + intercept.

    One-vs-one is LIBSVM's layout, with a machine for each pair of classes: a vector has a weight
    against each other class, in order. One-vs-all has a machine and a row of weights a class.
    """

    kernel: Kernel
    vectors: np.ndarray  # (S, features) float64, ordered by class
    counts: np.ndarray  # (M,) support vectors of each class
    weights: np.ndarray  # (M - 1, S), or (M, S)
    intercepts: np.ndarray  # (machines,)
    support: np.ndarray | None = None  # (S,): which training sample each vector is

    @property
    def n_classes(self) -> int:
        return len(self.counts)

    @property
    def by_vote(self) -> bool:
        return len(self.weights) < self.n_classes

    @property
    def machines(self) -> list[Machine]:
        return machines(self.n_classes, self.by_vote)

    def members(self, label: int) -> slice:
        """Return the rows of `vectors` that belong to a class."""
        return slice(self.counts[:label].sum(), self.counts[: label + 1].sum())

    def machines_of(self, label: int) -> np.ndarray:
        """Return the machine that each row of `weights` stands for, for a class's vectors."""
        return pairs_of(label, self.n_classes) if self.by_vote else np.arange(self.n_classes)

    def weights_in(self, machines: np.ndarray) -> np.ndarray:
        """Return each vector's weight in those ascending machines, as (S, machines)."""
        weights = np.zeros((len(self.vectors), len(machines)))
        for label in range(self.n_classes):
            own = self.machines_of(label)
            _, rows, columns = np.intersect1d(own, machines, return_indices=True)
            weights[self.members(label), columns] = self.weights[rows, self.members(label)].T
        return weights

    def weighted_sums(self, by_vector: np.ndarray) -> np.ndarray:
        """Compute each machine's Σ weight·value, as (n, machines), from (n, S) values."""
        sums = np.zeros((len(by_vector), len(self.intercepts)))
        for label in range(self.n_classes):
            own = self.members(label)
            # Unlike BLAS, einsum gives a row the same rounding whatever rows come with it.
            part = np.einsum("ns,ms->nm", by_vector[:, own], self.weights[:, own])
            sums[:, self.machines_of(label)] += part
        return sums

    @cached_property
    def slopes(self) -> np.ndarray:
        """Return the w of each machine, as (machines, features), if the kernel is linear."""
        return self.weighted_sums(self.vectors.T).T

    @np.errstate(invalid="ignore")
    def decision_values(self, samples: np.ndarray) -> np.ndarray:
        step = max(1, _BLOCK_VALUES // self.vectors.size)
        blocks = np.split(samples, range(step, len(samples), step))
        sums = [self.weighted_sums(self.kernel(block, self.vectors)) for block in blocks]
        return np.vstack(sums) + self.intercepts

    def batch_decision_values(self, samples: np.ndarray) -> np.ndarray:
        """Compute the same values far sooner, with rounding that depends on the batch."""
        step = max(1, _BLOCK_VALUES // len(self.vectors))
        blocks = np.split(samples, range(step, len(samples), step))
        sums = [self.weighted_sums(self.kernel.matrix(block, self.vectors)) for block in blocks]
        return np.vstack(sums) + self.intercepts

    @cached_property
    def expansion(self) -> Expansion:
        kernel = self.kernel
        if kernel.name == "linear":
            return linear(self.slopes, self.intercepts)
        if kernel.name == "rbf":
            origin, scale = self.vectors.mean(axis=0), float(np.sqrt(kernel.gamma * np.log2(np.e)))
            parts = self._parts((self.vectors - origin) * scale)
            return Expansion(parts, self.intercepts, GAUSSIAN, origin=origin, scale=scale)
        curve = TANH if kernel.name == "sigmoid" else POWER
        parts = self._parts(self.vectors * kernel.gamma)
        return Expansion(parts, self.intercepts, curve, kernel.degree)

    def _parts(self, points: np.ndarray) -> list[Part]:
        constants = np.full(len(points), self.kernel.coef0)
        return [
            Part(points[own], constants[own], self.weights[:, own], self.machines_of(label))
            for label, own in enumerate(map(self.members, range(self.n_classes)))
        ]
