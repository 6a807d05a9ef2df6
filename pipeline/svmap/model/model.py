"""The one route from a scene's pixels to class labels."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from svmap.imagery.features import Scaling, compute
from svmap.imagery.recipe import Recipe
from svmap.imagery.scene import Patch
from svmap.labels.legend import Legend
from svmap.model.record import Training
from svmap.predict.predictor import CHUNK, Predictor
from svmap.predict.svm import SVM

if TYPE_CHECKING:
    from xarray import DataArray

NO_CLASS = -1
_CHUNK_VALUES = 1 << 22  # Features exist only for this many values at a time.


@dataclass(frozen=True, eq=False)
class Model:
    recipe: Recipe
    scaling: Scaling
    ranges: np.ndarray  # (bands, 3): `drift.ranges` of the training scenes
    legend: Legend
    svm: SVM
    training: Training

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self.svm)

    @cached_property
    def nodata(self) -> int:
        """The value for no data in a map: 0, unless that is a class."""
        codes = {entry.code for entry in self.legend.classes}
        return next(value for value in (0, 255, 65_535) if value not in codes)

    @cached_property
    def codes(self) -> np.ndarray:
        """Each class's code in the map's type, and then `nodata`, where NO_CLASS points."""
        codes = [*(entry.code for entry in self.legend.classes), self.nodata]
        return np.array(codes, np.min_scalar_type(max(codes)))

    def classify(self, scene: "DataArray", *, allow_drift: bool = False) -> "DataArray":
        """Lazy (y, x) class codes for a (band, y, x) array, such as `open_scene` gives.

        A few patches are read at once, to refuse a scene in other units than the training data.
        """
        from svmap.model.arrays import classify  # xarray takes half a second to load.

        return classify(self, scene, allow_drift)

    def classify_patch(self, patch: Patch, wanted: np.ndarray | None = None) -> np.ndarray:
        """(row, column) class codes, with `nodata` where pixels are not valid or not wanted."""
        valid = patch.valid if wanted is None else patch.valid & wanted
        tile = np.full(valid.shape, self.nodata, self.codes.dtype)
        tile[valid] = self.codes[self._predict(patch, np.flatnonzero(valid))]
        return tile

    def _predict(self, patch: Patch, at: np.ndarray) -> np.ndarray:
        """Positions in the legend for ascending flat positions of valid pixels."""
        classes = np.empty(len(at), np.int16)
        step = min(CHUNK, _CHUNK_VALUES // len(self.scaling.centre))
        for start in range(0, len(at), step):
            part = at[start : start + step]
            scaled = self.scaling(compute(self.recipe, patch, part), len(part))
            classes[start : start + step] = self.predict_scaled(scaled)
        return classes

    def predict_scaled(self, samples: np.ndarray) -> np.ndarray:
        """Positions in the legend for (n, features) samples."""
        if np.isfinite(samples).all():
            return self._predictor(samples)
        # A value beyond float32 once scaled is no measurement.
        finite = np.isfinite(samples).all(axis=1)
        classes = np.full(len(samples), NO_CLASS, np.int16)
        classes[finite] = self._predictor(samples[finite])
        return classes
