"""The area of applicability: how far from the training pixels the validation still speaks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from svmap.classifiers.nearest import Nearest, spread_of

# Layers hold hundredths. In the novelty layer, 100 is the threshold.
ONE = 100
NO_VALUE = 255
_COVERED = 0.8  # of the training scenes' familiar share, which a scene must keep


@dataclass(frozen=True, eq=False)
class ApplicabilityDomain:
    samples: np.ndarray  # (n, features) float32: the training pixels, scaled
    labels: np.ndarray  # (n,) positions in the legend
    aoa_threshold: float  # the distance from `samples` beyond which a pixel is novel
    novel_fraction: float = 0.0  # of the training scenes

    @cached_property
    def _nearest(self) -> Nearest:
        return Nearest(self.samples, spread_of(self.samples))

    @np.errstate(over="ignore")
    def novelty(self, samples: np.ndarray) -> np.ndarray:
        """(n,) uint8, rounded up so that a pixel is novel exactly if it is over ONE."""
        distances = self._nearest(samples, limit=self.aoa_threshold * NO_VALUE / ONE)
        return np.minimum(np.ceil(distances * (ONE / self.aoa_threshold)), NO_VALUE - 1).astype(
            np.uint8
        )

    def covers(self, novel_fraction: float) -> bool:
        """Whether the validation still speaks for a scene with that share of novel pixels."""
        return 1 - novel_fraction >= _COVERED * (1 - self.novel_fraction)
