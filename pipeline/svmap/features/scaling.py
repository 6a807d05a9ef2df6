"""Scale features to the range that a classifier is trained on."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class Scaling:
    """scaled = (feature - centre) / spread, in float64, then rounded once to float32."""

    centre: np.ndarray
    spread: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray, method: str) -> Self:
        """From (features, n) training values, none of them constant."""
        if method == "standard":
            return cls(features.mean(axis=1), features.std(axis=1))
        low, high = features.min(axis=1) / 2, features.max(axis=1) / 2
        return cls(high + low, high - low)

    @np.errstate(over="ignore")
    def __call__(self, features: Iterator[np.ndarray] | np.ndarray, count: int) -> np.ndarray:
        """(count, features) float32, laid out feature by feature. What overflows is infinite."""
        scaled = np.empty((len(self.centre), count), np.float32)
        for row, values, centre, spread in zip(
            scaled, features, self.centre, self.spread, strict=True
        ):
            np.divide(
                np.subtract(values, centre, dtype=np.float64), spread, out=row, casting="same_kind"
            )
        return scaled.T
