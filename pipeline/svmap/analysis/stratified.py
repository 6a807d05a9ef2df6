"""Accuracies and areas from a stratified random sample of points.

These are the estimators of Olofsson et al. (2014), in the form of Stehman (2014), where the strata
need not be the map's classes.
"""

from dataclasses import dataclass

import numpy as np

from svmap.analysis.confusion import GroupedConfusion, accuracy_metrics
from svmap.analysis.estimates import AccuracyMetrics, Estimate, Z

_WIDER = 1.15


@dataclass(frozen=True)
class Stratified:
    tally: GroupedConfusion  # whose groups are the strata
    sizes: np.ndarray  # each stratum's area; every one that has any has a point

    def accuracy_metrics(self) -> AccuracyMetrics:
        return accuracy_metrics(self.tally, self._ratio)

    def areas(self, strata: range | None = None) -> list[Estimate]:
        """The true area of each class, within those strata."""
        groups, _, reference, _ = self.tally.entries()
        strata = strata or range(len(self.sizes))
        within, whole = np.isin(groups, strata), self.sizes[strata].sum()
        figures = [self._ratio(reference == k, within, whole) for k in range(self.tally.size)]
        return [figure for figure in figures if figure]

    def shaky(self) -> list[int]:
        """The classes whose intervals rest on too few points for the normal approximation.

        One more point of the class and one more of another, in each stratum, would widen them much.
        """
        groups, _, reference, counts = self.tally.entries()
        seen = np.zeros((len(self.sizes), self.tally.size))
        np.add.at(seen, (groups, reference), counts)
        points = np.maximum(seen.sum(axis=1, keepdims=True), 1)
        weights = self.sizes**2 / np.maximum(points.ravel() - 1, 1)
        found, padded = (
            weights @ (p * (1 - p)) for p in (seen / points, (seen + 1) / (points + 2))
        )
        return np.flatnonzero(seen.any(axis=0) & (padded > _WIDER**2 * found)).tolist()

    def _ratio(self, hits: np.ndarray, cases: np.ndarray, unit: float = 1.0) -> Estimate | None:
        groups, _, _, counts = self.tally.entries()

        def by_stratum(values: np.ndarray) -> np.ndarray:
            return np.bincount(groups, counts * values, len(self.sizes))

        points = np.maximum(by_stratum(np.ones(len(counts))), 1)
        if not (total := self.sizes @ (by_stratum(cases) / points)):
            return None
        share = self.sizes @ (by_stratum(hits & cases) / points) / total
        residuals = (hits - share) * cases
        squares = by_stratum(residuals**2) - by_stratum(residuals) ** 2 / points
        # One point says nothing of its stratum's variance, so that gets the largest there can be.
        variances = np.where(points > 1, squares / np.maximum(points - 1, 1), by_stratum(cases) / 4)
        error = np.sqrt(max(0.0, self.sizes**2 @ (variances / points))) / total
        if error < 1e-7:  # A sample with no such error cannot say how rare they are.
            return Estimate(value=unit * share)
        interval = unit * max(0, share - Z * error), unit * min(1, share + Z * error)
        return Estimate(value=unit * share, interval=interval, standard_error=unit * error)
