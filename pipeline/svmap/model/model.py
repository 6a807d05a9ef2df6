"""The one route from a scene's pixels to class labels."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from svmap.classifiers.discriminant import DiscriminantModel
from svmap.classifiers.predictor.predictor import Predictor
from svmap.classifiers.svm.machine import SVM
from svmap.errors import InputError, listing
from svmap.features.compute import compute
from svmap.features.feature_set import FeatureSet
from svmap.features.scaling import Scaling
from svmap.labels.legend import Legend
from svmap.parallel import CHUNK
from svmap.raster.source import Patch
from svmap.training.applicability import NO_VALUE, ONE, ApplicabilityDomain
from svmap.training.record import Training

if TYPE_CHECKING:
    from xarray import DataArray

_CHUNK_VALUES = 1 << 22  # Features exist only for this many values at a time.


class Classified(NamedTuple):
    """The layers are (bands, row, column) uint8, with no band if they were not asked for."""

    codes: np.ndarray  # (row, column)
    probabilities: np.ndarray
    novelty: np.ndarray


@dataclass(frozen=True, eq=False)
class Model:
    feature_set: FeatureSet
    scaling: Scaling
    ranges: np.ndarray  # (bands, 3): `drift.ranges` of the training scenes
    legend: Legend
    classifier: SVM | DiscriminantModel
    training: Training
    evidence: ApplicabilityDomain | None  # Format 1 has none.

    def __repr__(self) -> str:
        classes = listing(f"{entry.code} {entry.name}" for entry in self.legend.classes)
        return f"<svmap model from {listing(self.feature_set.names)} to {classes}>"

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.classifier)

    @cached_property
    def nodata(self) -> int:
        """The value for no data in a map: 0, unless that is a class."""
        codes = {entry.code for entry in self.legend.classes}
        return next(value for value in (0, 255, 65_535) if value not in codes)

    @cached_property
    def codes(self) -> np.ndarray:
        """Each class's code in the map's type."""
        codes = [entry.code for entry in self.legend.classes]
        return np.array(codes, np.min_scalar_type(max(*codes, self.nodata)))

    def classify(self, scene: "DataArray", *, allow_drift: bool = False) -> "DataArray":
        """Lazy (y, x) class codes for a (band, y, x) array, such as `open_scene` gives.

        A few patches are read at once, to refuse a scene in other units than the training data.
        """
        from svmap.model.arrays import classify  # xarray takes half a second to load.

        return classify(self, scene, allow_drift)

    def require_evidence(self, purpose: str) -> ApplicabilityDomain:
        if self.evidence is None:
            raise InputError(
                f"This model was saved by svmap 0.1, without what {purpose} needs. Train it again."
            )
        return self.evidence

    def classify_patch(
        self,
        patch: Patch,
        wanted: np.ndarray | None = None,
        *,
        probabilities: bool = False,
        novelty: np.ndarray | None = None,
    ) -> Classified:
        """Of the valid pixels that are `wanted`. `novelty` says where to measure that."""
        valid = patch.valid if wanted is None else patch.valid & wanted
        codes = np.full(valid.size, self.nodata, self.codes.dtype)
        shares = np.full((len(self.legend) * probabilities, valid.size), NO_VALUE, np.uint8)
        distances = np.full(valid.size * (novelty is not None), NO_VALUE, np.uint8)
        for at, samples in self._scaled(patch, np.flatnonzero(valid)):
            # Slices are several times quicker than indexes.
            where = slice(at[0], at[-1] + 1) if at[-1] - at[0] == len(at) - 1 else at
            if probabilities:
                platt_coef = self.require_evidence("a layer").platt_coef
                labels, found = self.predictor.with_probabilities(samples, platt_coef)
                found *= ONE
                for row, values in zip(shares, np.rint(found, out=found), strict=True):
                    row[where] = values
            else:
                labels = self.predictor(samples)
            codes[where] = self.codes[labels]
            if novelty is not None and (asked := novelty.ravel()[where]).any():
                measured = samples if asked.all() else np.asfortranarray(samples[asked])
                distances[at[asked]] = self.require_evidence("a layer").novelty(measured)
        return Classified(
            codes.reshape(valid.shape),
            shares.reshape(-1, *valid.shape),
            distances.reshape(-1, *valid.shape),
        )

    def _scaled(self, patch: Patch, at: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Some of the ascending flat positions `at`, and their (n, features) samples, in turn."""
        step = min(CHUNK, _CHUNK_VALUES // max(len(self.scaling.centre), len(self.legend)))
        for start in range(0, len(at), step):
            part = at[start : start + step]
            samples = self.scaling(compute(self.feature_set, patch, part), len(part))
            if not np.isfinite(samples).all():  # A value beyond float32 is no measurement.
                finite = np.isfinite(samples).all(axis=1)
                part, samples = part[finite], np.asfortranarray(samples[finite])
            if len(part):
                yield part, samples
