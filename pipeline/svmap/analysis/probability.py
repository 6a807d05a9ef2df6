"""Estimate accuracies and areas from a probability sample of points, if it covers the map.

These are the estimators of Olofsson et al. (2014), in the form of Stehman (2014), where the strata
need not be the map's classes.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from svmap.analysis.confusion import GroupedConfusion, accuracy_metrics
from svmap.analysis.design import SIZE, ReferenceSample
from svmap.analysis.estimates import AccuracyMetrics, Areas, Estimate, Z
from svmap.errors import listing

_MOST_LOST = 0.05  # of the points
_AREA_TOLERANCE = 0.02
_WIDER = 1.15


class NoEstimate(Exception):
    """The sample does not cover the map."""


class SamplePoints(NamedTuple):
    """These are a sample's usable points. Classes are positions in the legend."""

    sample: ReferenceSample
    strata: np.ndarray
    mapped: np.ndarray
    reference: np.ndarray
    titles: Sequence[str]  # of the strata

    @property
    def file(self) -> str:
        return Path(self.sample.extractor.sources[0].inventory.path).name


def estimate(
    samples: Sequence[SamplePoints], areas: Mapping[str, Areas], classes: Sequence[str]
) -> tuple[AccuracyMetrics, dict[str, Areas], list[str]]:
    """Return the accuracies, each scene's areas, and notes. All their strata form one sample."""
    tally, sizes, spans, notes = GroupedConfusion(len(classes)), np.empty(0), {}, []
    for points in samples:
        name, drawn = points.sample.extractor.scene.name, points.sample.drawn
        if name not in areas:
            raise NoEstimate(f"Scene '{name}' has no map.")
        _require_complete(points, areas[name])
        strata, own = _strata(points, areas[name])
        tally.add(strata + len(sizes), points.mapped, points.reference)
        spans[name], sizes = range(len(sizes), len(sizes) + len(own)), np.r_[sizes, own]
        if drawn and _too_many(drawn.passed_over, len(strata)):
            notes.append(
                f"In {points.file}, {drawn.passed_over:,} points before the last labelled one are "
                "blank. If they were passed over for being hard, the estimates flatter the map."
            )
    whole = Stratified(tally, sizes)
    if shaky := [f"'{classes[label]}'" for label in whole.shaky()]:
        notes.append(
            f"The intervals of {listing(shaky)} may be too narrow: there are too few points to "
            "show how much of such a class hides within the others. A larger sample would."
        )
    found = {
        name: areas[name].model_copy(update={"estimated": whole.areas(span)})
        for name, span in spans.items()
    }
    return whole.accuracy_metrics(), found, notes


def _too_many(lost: int, kept: int) -> bool:
    return lost > max(2, _MOST_LOST * (lost + kept))


def _require_complete(points: SamplePoints, areas: Areas) -> None:
    """Points from elsewhere may well lie beyond the map, but points drawn on it may not."""
    (extractor, _, drawn), kept, mapped = points.sample, len(points.strata), sum(areas.mapped)
    lost = extractor.disputed
    if drawn:
        if abs(drawn.sizes.sum() - mapped) > _AREA_TOLERANCE * mapped:
            raise NoEstimate(
                f"The strata of {points.file} cover {drawn.sizes.sum():,.0f} {areas.unit}, and the "
                f"map {mapped:,.0f}. Either they were drawn on another area, or `{SIZE}` has "
                "changed, as by a thousands separator."
            )
        spellings = extractor.sources[0].inventory.spellings
        lost = sum(seen.total() for seen in spellings.values()) - kept
    if _too_many(lost, kept):
        raise NoEstimate(
            f"{lost:,} points of {points.file} are repeats, or lie off the map or on training "
            "pixels, and the rest do not represent the map. If they fell on training pixels by "
            "chance, use `svmap assess`, which keeps them."
        )


def _strata(points: SamplePoints, areas: Areas) -> tuple[np.ndarray, np.ndarray]:
    """Return each point's stratum, and each stratum's size."""
    _, design, drawn = points.sample
    sizes = drawn.sizes if drawn else np.array(areas.mapped)
    counts = np.bincount(points.strata, minlength=len(sizes))
    # Stratifying a random sample afterwards is sharper, if every class has points to go by.
    if design == "random" and counts.any() and (counts[sizes > 0] < 2).any():
        return 0 * points.strata, sizes.sum(keepdims=True)
    if empty := [points.titles[int(k)] for k in np.flatnonzero((sizes > 0) & (counts == 0))]:
        raise NoEstimate(f"{points.file} has no usable point in the stratum {listing(empty)}.")
    return points.strata, sizes


@dataclass(frozen=True)
class Stratified:
    tally: GroupedConfusion  # whose groups are the strata
    sizes: np.ndarray  # each stratum's area; every one that has any has a point

    def accuracy_metrics(self) -> AccuracyMetrics:
        return accuracy_metrics(self.tally, self._ratio)

    def areas(self, strata: range | None = None) -> list[Estimate]:
        """Estimate the true area of each class, within those strata."""
        groups, _, reference, _ = self.tally.entries()
        strata = strata or range(len(self.sizes))
        within, whole = np.isin(groups, strata), self.sizes[strata].sum()
        figures = [self._ratio(reference == k, within, whole) for k in range(self.tally.size)]
        return [figure for figure in figures if figure]

    def shaky(self) -> list[int]:
        """List the classes whose intervals rest on too few points for the normal approximation.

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
