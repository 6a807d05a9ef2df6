"""Fit a feature set to the training pixels: limit indices, list codes, and drop constants."""

from dataclasses import dataclass, replace

import numpy as np

from svmap.errors import InputError, listing
from svmap.features import expressions
from svmap.features.feature_set import Feature, FeatureSet
from svmap.labels.sampling import LabelledPixels
from svmap.settings import MAX_FEATURES

_FAR_OUT = 3  # interquartile ranges: Tukey's outer fences
_MOST_REFLECTANCE = 2
_MOST_CODES = 256


@dataclass(frozen=True)
class Refined:
    """A feature set fitted to the training pixels: indices limited, and codes made categories."""

    feature_set: FeatureSet
    features: list[int]  # for each, the position of the feature that it was made from
    bands: list[int]
    notes: list[str]
    from_codes: list[int]  # the positions of the categories that were made from a band of codes

    def apply(self, samples: LabelledPixels) -> LabelledPixels:
        """Return the samples as the refined feature set would have given them."""
        features = self.select(samples.features)
        return replace(samples, features=features, bands=samples.bands[:, self.bands])

    def select(self, features: np.ndarray) -> np.ndarray:
        limits = [feature.limits or (-np.inf, np.inf) for feature in self.feature_set.features]
        selected = features[:, self.features].clip(*np.transpose(limits))
        for at in self.from_codes:
            feature, codes = self.feature_set.features[at], selected[:, at]
            is_known = np.isin(codes, self.feature_set.codes_of(feature.bands[0]))
            selected[:, at] = feature.indicate(codes, is_known)
        return selected


def refine(feature_set: FeatureSet, training: LabelledPixels) -> Refined:
    _require_reflectance(feature_set, training)
    kept, features, notes, from_codes = list[int](), list[Feature](), [], list[int]()
    for at, feature in enumerate(feature_set.features):
        values = training.features[:, at]
        if _is_constant(feature_set, at, training):
            continue
        if feature.kind == "codes":
            categories = _categories(feature, values)
            from_codes += range(len(kept), len(kept) + len(categories))
            kept += [at] * len(categories)
            features += categories
            notes.append(
                f"{feature.name} holds class codes, and was used as {len(categories)} categories. "
                "Where it has a code that training lacks, the other bands decide."
            )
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
    if len(features) > MAX_FEATURES:
        raise InputError(
            f"The codes of {listing(refined.categorical)} make {len(features):,} features, and a "
            f"model takes up to {MAX_FEATURES:,}. Leave some out with `features.exclude`."
        )
    bands = [feature_set.bands.index(band) for band in refined.bands]
    return Refined(refined, kept, bands, notes, from_codes)


def _categories(feature: Feature, values: np.ndarray) -> list[Feature]:
    codes, counts = np.unique(values, return_counts=True)
    if len(codes) > _MOST_CODES:
        raise InputError(
            f"{feature.name} has {len(codes):,} different values under the labels, and a band of "
            f"class codes may have {_MOST_CODES}. Merge its codes. If it holds measurements, set "
            "`features.categorical: none`."
        )
    return [
        Feature(f"{feature.name}={code:.15g}", "category", feature.bands, code=code, share=share)
        for code, share in zip(codes.tolist(), (counts / len(values)).tolist(), strict=True)
    ]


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
