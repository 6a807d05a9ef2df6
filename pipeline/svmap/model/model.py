"""The one route from a scene's pixels to class labels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from svmap.imagery.features import Recipe, Scaling
from svmap.imagery.scene import Pixels
from svmap.labels.legend import Legend
from svmap.model.record import Training
from svmap.predict.predictor import CHUNK, Predictor
from svmap.predict.svm import SVM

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

    def predict(self, pixels: Pixels, at: np.ndarray) -> np.ndarray:
        """Positions in the legend for ascending flat positions of valid pixels."""
        classes = np.empty(len(at), np.int16)
        step = min(CHUNK, _CHUNK_VALUES // len(self.scaling.centre))
        for start in range(0, len(at), step):
            part = at[start : start + step]
            unbroken = part[-1] - part[0] == len(part) - 1
            where = slice(part[0], part[-1] + 1) if unbroken else part
            classes[start : start + step] = self.predict_features(
                self.recipe.features(pixels, where)
            )
        return classes

    def predict_features(self, features: np.ndarray) -> np.ndarray:
        """Positions in the legend for unscaled (features, n) values."""
        samples = self.scaling(features)
        if np.isfinite(samples).all():
            return self._predictor(samples)
        # Only a fill value that nothing declares is beyond float32 once scaled.
        classes, finite = (
            np.full(len(samples), NO_CLASS, np.int16),
            np.isfinite(samples).all(axis=1),
        )
        classes[finite] = self._predictor(samples[finite])
        return classes

    def classify_pixels(self, pixels: Pixels) -> np.ndarray:
        """(row, column) class codes, with `nodata` where the pixels are not valid."""
        tile = np.full(pixels.valid.shape, self.nodata, self.codes.dtype)
        tile[pixels.valid] = self.codes[self.predict(pixels, np.flatnonzero(pixels.valid))]
        return tile
