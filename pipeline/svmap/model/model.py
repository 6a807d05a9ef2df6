"""A trained model, with the methods that users call on it."""

from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from svmap.analysis.estimates import Assessment
from svmap.classifiers.kinds import Fitted, predictor_for
from svmap.classifiers.predictor.predictor import Predictor
from svmap.classifiers.predictor.trees import ForestPredictor
from svmap.errors import InputError, listing
from svmap.features.feature_set import FeatureSet, Scaling
from svmap.labels.legend import Legend
from svmap.output.layout import MAP
from svmap.output.ownership import Owner, write_results
from svmap.spatial.smoothing import Smoothing
from svmap.training.applicability import ApplicabilityDomain
from svmap.training.places import TrainingPlaces
from svmap.training.record import Training, Validation

if TYPE_CHECKING:
    from xarray import DataArray

    from svmap.catalog.arrays import SceneLike


@dataclass(frozen=True, eq=False)
class Model:
    """A trained model. Its maps and layers are lazy arrays on the scene's coordinates.

    Each reads a few patches at once, to refuse a scene in other units or from another season,
    unless `allow_drift`. With `smooth=False`, each pixel is classified alone.
    """

    feature_set: FeatureSet
    scaling: Scaling
    ranges: np.ndarray  # (bands, 3): `band_ranges` of the training scenes
    legend: Legend
    classifier: Fitted
    training: Training
    platt_coef: np.ndarray | None  # (pairs, 2). Format 1 has neither this nor a domain.
    domain: ApplicabilityDomain | None
    places: TrainingPlaces | None  # Formats 1 and 2 have none.
    smoothing: Smoothing | None  # Nor have they this.
    winner_first: bool  # whether a pixel's class is always its most probable; not in those formats
    test: Assessment | None = None  # on a holdout, where `svmap.train` set one aside; never saved

    def __repr__(self) -> str:
        classes = listing(f"{entry.code} {entry.name}" for entry in self.legend.classes)
        return f"<svmap model from {listing(self.feature_set.names)} to {classes}>"

    @cached_property
    def predictor(self) -> Predictor | ForestPredictor:
        return predictor_for(self.classifier)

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

    @property
    def validation(self) -> Validation:
        """The accuracy on training regions that were held out in turn.

        It describes areas like the training areas, and only if it is `independent`. For a map's
        own accuracy, use `assess` with a probability sample.
        """
        return self.training.tuning.validation

    @property
    def params(self) -> dict[str, float]:
        return dict(self.training.tuning.params)

    @property
    def notes(self) -> list[str]:
        """All that training dropped, assumed or could not validate."""
        return [*self.training.notes, *self.training.tuning.notes]

    def classify(
        self, scene: "SceneLike", *, smooth: bool = True, allow_drift: bool = False
    ) -> "DataArray":
        """Return (y, x) class codes, with `nodata` where the scene has none."""
        return self._predict(scene, MAP, smooth, allow_drift)

    def probabilities(
        self, scene: "SceneLike", *, smooth: bool = True, allow_drift: bool = False
    ) -> "DataArray":
        """Return (class, y, x) float32 probabilities, with NaN for no data."""
        return self._predict(scene, "probabilities", smooth, allow_drift)

    def confidence(
        self, scene: "SceneLike", *, smooth: bool = True, allow_drift: bool = False
    ) -> "DataArray":
        """Return the (y, x) float32 probability of the class that `classify` gives."""
        return self._predict(scene, "confidence", smooth, allow_drift)

    def novelty(self, scene: "SceneLike", *, allow_drift: bool = False) -> "DataArray":
        """Return the (y, x) float32 distance from the training pixels. Over 1 is novel."""
        return self._predict(scene, "novelty", False, allow_drift)

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write a file for `load_model`. It replaces only an earlier `save`, unless `overwrite`."""
        from svmap.model.file import model_bytes

        write_results({Path(path).expanduser(): model_bytes(self)}, Owner(overwrites=overwrite))

    def require_layers(self) -> None:
        if self.domain is None:
            raise InputError(
                "This model was saved by svmap 0.1, without what a layer needs. Train it again."
            )

    def _predict(
        self, scene: "SceneLike", layer: str, smooth: bool, allow_drift: bool
    ) -> "DataArray":
        from svmap.model.arrays import predict_array  # xarray takes half a second to load.

        return predict_array(self, scene, layer, smooth, allow_drift)
