"""From a scene's pixels to the numbers that a classifier sees, in training and mapping alike."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from svmap.config.schema import FeatureSettings
from svmap.imagery.bands import Bands
from svmap.imagery.scene import Named, Pixels, Scene


@dataclass(frozen=True)
class Recipe:
    source: Bands  # all bands of the first training scene
    bands: tuple[str, ...]  # those in use

    @classmethod
    def from_settings(cls, settings: FeatureSettings, source: Bands) -> Self:
        chosen = source.choose(settings.bands, settings.exclude)
        return cls(source, tuple(source.names[band] for band in chosen))

    @property
    def names(self) -> tuple[str, ...]:
        """Of the features."""
        return self.bands

    def keeping(self, features: Sequence[int]) -> Self:
        return replace(self, bands=tuple(self.bands[feature] for feature in features))

    def bind(self, name: str, scene: Scene) -> Named:
        """The scene's bands that this recipe uses, in its order."""
        positions = self.source.match(self.bands, scene.bands, name)
        return Named(name, scene.view(positions), len(positions))

    def features(self, pixels: Pixels, at: np.ndarray | slice) -> np.ndarray:
        """(features, n), unscaled and unrounded, at flat positions of the window."""
        values = pixels.values.reshape(len(pixels.values), -1)
        return values[:, at] if isinstance(at, slice) else values.take(at, axis=1)


@dataclass(frozen=True, eq=False)
class Scaling:
    """scaled = (feature - centre) / spread, in float64, then rounded once to float32."""

    centre: np.ndarray
    spread: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray, method: str) -> Self:
        """From (features, n) training values, none of them constant."""
        if method == "standard":
            return cls(features.mean(axis=1), features.std(axis=1))
        low, high = features.min(axis=1) / 2, features.max(axis=1) / 2
        return cls(high + low, high - low)

    @np.errstate(over="ignore")
    def __call__(self, features: np.ndarray) -> np.ndarray:
        """(n, features) float32, laid out feature by feature. What overflows becomes infinite."""
        scaled = np.empty(features.shape, np.float32)
        for row, values, centre, spread in zip(
            scaled, features, self.centre, self.spread, strict=True
        ):
            np.divide(
                np.subtract(values, centre, dtype=np.float64), spread, out=row, casting="same_kind"
            )
        return scaled.T
