"""The classic classifiers' one stored form: a linear or quadratic score for each class."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from svmap.classifiers.expansion import Expansion, Part, linear


@dataclass(frozen=True, eq=False)
class DiscriminantModel:
    """The highest score wins.

    A class's score is intercept + coefficients·x, or with `whitening`, where the coefficients are
    the class's mean, intercept - ½‖whitening·(x - coefficients)‖².
    """

    coefficients: np.ndarray  # (M, features)
    intercepts: np.ndarray  # (M,)
    whitening: np.ndarray | None = None  # (M, features, features); quickest if lower triangular

    by_vote = False

    @property
    def n_classes(self) -> int:
        return len(self.intercepts)

    @np.errstate(over="ignore", invalid="ignore")
    def decision_values(self, samples: np.ndarray) -> np.ndarray:
        if self.whitening is None:
            return np.einsum("nf,mf->nm", samples, self.coefficients) + self.intercepts
        squares = [
            np.square(np.einsum("nf,wf->nw", samples - mean, matrix)).sum(axis=1)
            for mean, matrix in zip(self.coefficients, self.whitening, strict=True)
        ]
        return self.intercepts - np.column_stack(squares) / 2

    batch_decision_values = decision_values

    @cached_property
    def expansion(self) -> Expansion:
        if self.whitening is None:
            return linear(self.coefficients, self.intercepts)
        halves = np.full((1, self.coefficients.shape[1]), -0.5)
        parts = [
            Part(matrix, -matrix @ self.coefficients[label], halves, np.array([label]))
            for label, matrix in enumerate(self.whitening)
        ]
        return Expansion(parts, self.intercepts, degree=2)
