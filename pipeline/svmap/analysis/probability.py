"""Whether points represent their maps, and if so, what they say of them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from svmap.analysis.confusion import GroupedConfusion
from svmap.analysis.design import SIZE
from svmap.analysis.estimates import AccuracyMetrics, Areas
from svmap.analysis.reference_sample import ReferenceSample
from svmap.analysis.stratified import Stratified
from svmap.errors import listing

_MOST_LOST = 0.05  # of the points
_AREA_TOLERANCE = 0.02


class NoEstimate(Exception):
    """The sample does not cover the map."""


class SamplePoints(NamedTuple):
    """The usable ones of a site. Classes are positions in the legend."""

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
    """Also gives notes. The scenes' strata together are the strata of one sample."""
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
        lost = (
            sum(seen.total() for seen in extractor.sources[0].inventory.spellings.values()) - kept
        )
    if _too_many(lost, kept):
        raise NoEstimate(
            f"{lost:,} points of {points.file} are repeats, or lie off the map or on training "
            "pixels, and the rest do not represent the map. If they fell on training pixels by "
            "chance, use `svmap assess`, which keeps them."
        )


def _strata(points: SamplePoints, areas: Areas) -> tuple[np.ndarray, np.ndarray]:
    """Each point's stratum, and each stratum's size."""
    _, design, drawn = points.sample
    sizes = drawn.sizes if drawn else np.array(areas.mapped)
    counts = np.bincount(points.strata, minlength=len(sizes))
    # Stratifying a random sample afterwards is sharper, if every class has points to go by.
    if design == "random" and counts.any() and (counts[sizes > 0] < 2).any():
        return 0 * points.strata, sizes.sum(keepdims=True)
    if empty := [points.titles[int(k)] for k in np.flatnonzero((sizes > 0) & (counts == 0))]:
        raise NoEstimate(f"{points.file} has no usable point in the stratum {listing(empty)}.")
    return points.strata, sizes
