"""Prepare samples for training: place them, set some aside, and refine their features."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from svmap.errors import InputError, listing
from svmap.features import expressions
from svmap.features.feature_set import FeatureSet, Scaling
from svmap.labels.legend import Class, Legend, build_legend
from svmap.labels.sampling import LabelledPixels, allowance, lowest, priorities_of
from svmap.labels.spec import SamplingSettings
from svmap.record import Array, Record
from svmap.training.compatibility import band_ranges, compare_units
from svmap.training.holdout import hold_out
from svmap.training.samples import Samples

_FAR_OUT = 3  # interquartile ranges: Tukey's outer fences
_MOST_REFLECTANCE = 2


class TrainingSet(Record):
    feature_set: FeatureSet
    classes: list[Class]
    scenes: list[str]
    samples: LabelledPixels
    held_out: LabelledPixels
    xy: Array  # (samples, 2) in `crs`
    crs: str | None
    cells: Array  # (samples, 2): see `Places`
    labelled: list[int]  # the usable pixels of each class, before sampling
    ranges: Array  # `band_ranges` of the training scenes
    probe: Array  # (n, features), unscaled: pixels from all over those scenes
    seed: int
    notes: list[str]

    @classmethod
    def of(cls, drawn: Samples, sampling: SamplingSettings | None, holdout: float | None) -> Self:
        """Prepare the drawn samples. Without `sampling`, every one of them is kept."""
        legend, notes = build_legend(drawn.classes, drawn.inventories)
        notes, seed, places = notes + drawn.notes, (sampling or drawn).seed, drawn.places
        samples = replace(
            drawn.pixels, regions=places.regions, priorities=np.empty(len(drawn), np.uint64)
        )
        for number in range(len(drawn.scenes)):  # Samples that were added up have new numbers.
            own = samples.scenes == number
            samples.priorities[own] = priorities_of(seed, number, samples.pixels[own])
        held = np.zeros(len(samples), np.bool_)
        if holdout:
            held = hold_out(samples, holdout, seed)
            notes += _holdout_notes(samples, held, legend)
        rows = np.flatnonzero(~held)
        quotas = allowance(sampling, drawn.labelled) if sampling else drawn.labelled
        rows = rows[lowest(samples.classes[rows], samples.priorities[rows], quotas)]
        training, seen = samples[rows], list[np.ndarray]()
        for number, scene in enumerate(drawn.scenes):
            if seen:
                units = band_ranges(seen[0]), drawn.feature_set.bands, scene.allows_drift
                notes += map(str, compare_units(scene.name, scene.bands.T, *units))
            values = np.vstack([training.bands[training.scenes == number], scene.bands]).T
            seen += [values] if values.size else []
        # In a large scene, the patches can miss a few valid pixels that lie on their edges.
        probe = np.vstack([scene.features for scene in drawn.scenes])
        refined = refine(drawn.feature_set, training)
        return cls(
            feature_set=refined.feature_set,
            classes=list(legend.classes),
            scenes=[scene.name for scene in drawn.scenes],
            samples=refined.apply(training),
            held_out=samples[held],
            xy=places.xy[rows],
            crs=drawn.scenes[0].ground.grid.crs,
            cells=places.cells[rows],
            labelled=drawn.labelled.tolist(),
            ranges=band_ranges(np.hstack(seen))[refined.bands],
            probe=refined.select(probe if len(probe) else training.features),
            seed=seed,
            notes=notes + refined.notes,
        )

    @cached_property
    def legend(self) -> Legend:
        return Legend(self.classes)

    def regions(self) -> list[int]:
        """Count each class's regions in the sample."""
        regions, classes = self.samples.regions, self.samples.classes
        return [len(np.unique(regions[classes == at])) for at in range(len(self.legend))]

    def scaled(self, method: str) -> tuple[Scaling, np.ndarray]:
        scaling = Scaling.fit(self.samples.features.T, method)
        return scaling, scaling(self.samples.features.T, len(self.samples))


def _holdout_notes(samples: LabelledPixels, held: np.ndarray, legend: Legend) -> list[str]:
    if not held.any():
        raise InputError(
            "`validation.holdout` sets whole regions aside, but no class has more than one. "
            "Label more places, or remove `holdout`."
        )
    if untested := np.setdiff1d(samples.classes, samples.classes[held]).tolist():
        return [f"The holdout lacks class {legend.names(untested)}, which has only one region."]
    return []


@dataclass(frozen=True)
class Refined:
    """A feature set fitted to the training pixels: indices limited, and constants dropped."""

    feature_set: FeatureSet
    features: list[int]  # the positions of those that are kept
    bands: list[int]
    notes: list[str]

    def apply(self, samples: LabelledPixels) -> LabelledPixels:
        """Return the samples as the refined feature set would have given them."""
        features = self.select(samples.features)
        return replace(samples, features=features, bands=samples.bands[:, self.bands])

    def select(self, features: np.ndarray) -> np.ndarray:
        limits = [feature.limits or (-np.inf, np.inf) for feature in self.feature_set.features]
        return features[:, self.features].clip(*np.transpose(limits))


def refine(feature_set: FeatureSet, training: LabelledPixels) -> Refined:
    _require_reflectance(feature_set, training)
    kept, features, notes = [], [], []
    for at, feature in enumerate(feature_set.features):
        values = training.features[:, at]
        if _is_constant(feature_set, at, training):
            continue
        if feature.kind == "index" and (limits := _limits(values, training.classes)):
            feature = replace(feature, limits=limits)
            notes.append(
                f"{feature.name} was limited to between {limits[0]:.3g} and {limits[1]:.3g}, "
                "because a few extreme values, as from a denominator near 0, would have "
                "flattened the rest."
            )
        kept.append(at)
        features.append(feature)
    if not kept:
        raise InputError(
            f"Every training pixel has the same values in {listing(feature_set.names)}. "
            "Check that the labels lie on the scene's data."
        )
    if constant := np.delete(feature_set.names, kept).tolist():
        notes.append(f"Left out {listing(constant)}, for having one value in all training pixels.")
    refined = replace(feature_set, features=tuple(features))
    return Refined(refined, kept, [feature_set.bands.index(band) for band in refined.bands], notes)


def _is_constant(feature_set: FeatureSet, at: int, training: LabelledPixels) -> bool:
    feature, values = feature_set.features[at], training.features[:, at]
    if feature.kind == "std":  # In a constant band it is rounding, which scaling would blow up.
        band = training.bands[:, feature_set.bands.index(feature.bands[0])]
        if values.max() < 1e-6 * np.abs(band).max():
            return True
    return bool(np.ptp(values) <= 1e-12 * np.abs(values).max())


def _limits(values: np.ndarray, classes: np.ndarray) -> tuple[float, float] | None:
    """Find bounds that hold the bulk of every class, if the rest would take most of the scale."""
    q1, q3 = np.array([np.percentile(values[classes == k], (25, 75)) for k in np.unique(classes)]).T
    low = max(values.min(), (q1 - _FAR_OUT * (q3 - q1)).min())
    high = min(values.max(), (q3 + _FAR_OUT * (q3 - q1)).max())
    return (float(low), float(high)) if 0 < 2 * (high - low) < np.ptp(values) else None


def _require_reflectance(feature_set: FeatureSet, training: LabelledPixels) -> None:
    needy = {expressions.NAMED[name] for name in expressions.NEED_REFLECTANCE}
    for feature in feature_set.features:
        for band in feature.bands if feature.expression in needy else ():
            typical = np.median(training.bands[:, feature_set.bands.index(band)])
            if typical > _MOST_REFLECTANCE:
                raise InputError(
                    f"`features.indices`: {feature.name} needs reflectance from 0 to 1, and {band} "
                    f"is typically {typical:.4g}. If the values are reflectance × 10,000, set "
                    "the scene's `scale` to 0.0001. If they are radiance, leave the index out."
                )
