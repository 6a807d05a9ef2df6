"""Which features a classifier sees: bands, indices and neighbourhood statistics."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from svmap.errors import InputError, listing
from svmap.features import expressions
from svmap.features.settings import FeatureSettings
from svmap.features.texture import STATISTICS
from svmap.raster.bands import Bands
from svmap.raster.source import Scene, SceneReader
from svmap.settings import MAX_FEATURES, MAX_WINDOW


@dataclass(frozen=True)
class Feature:
    name: str
    kind: str  # band, index, or one of STATISTICS
    bands: tuple[str, ...]  # for an index, those that its names stand for, in order of first use
    window: int = 1
    expression: str | None = None
    limits: tuple[float, float] | None = None  # an index is clipped to these

    def is_sound(self) -> bool:
        """For one that was read from a file."""
        if self.kind == "index":
            names = expressions.names_in(expressions.parse(self.expression or ""))
            return len(names) == len(self.bands) and self.window == 1
        windows = [1] if self.kind == "band" else range(3, MAX_WINDOW + 1, 2)
        known = self.kind == "band" or self.kind in STATISTICS
        return known and len(self.bands) == 1 and self.window in windows


@dataclass(frozen=True)
class FeatureSet:
    source: Bands  # all bands of the first training scene
    features: tuple[Feature, ...]
    pixel_metres: float | None = None  # of that scene, since a window's meaning depends on it

    @classmethod
    def from_settings(cls, settings: FeatureSettings, source: Bands) -> Self:
        chosen = [source.names[band] for band in source.choose(settings.bands, settings.exclude)]
        features = [Feature(name, "band", (name,)) for name in chosen]
        left_out = set(filter(None, map(source.entry, settings.exclude)))
        for name, expression in settings.indices.items():
            features += [
                index
                for index in _indices(name, expression, source)
                if index.name == name or source.entry_of(index.name) not in left_out
            ]
        if texture := settings.texture:
            features += [
                Feature(f"{name}_{stat}{window}", stat, (name,), window)
                for window in dict.fromkeys(texture.windows)
                for name in chosen
                for stat in dict.fromkeys(texture.stats)
            ]
        if not 1 <= len(features) <= MAX_FEATURES:
            raise InputError(
                f"`features` gives {len(features):,} features, and a model takes 1 to "
                f"{MAX_FEATURES:,}. Change `bands`, `exclude` or `texture`."
            )
        return cls(replace(source, trouble=""), tuple(features))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self.features)

    @property
    def bands(self) -> tuple[str, ...]:
        """Those that are read."""
        return tuple(dict.fromkeys(band for feature in self.features for band in feature.bands))

    @property
    def halo(self) -> int:
        return max(feature.window for feature in self.features) // 2

    def bind(self, name: str, scene: Scene) -> SceneReader:
        """The scene's bands that this recipe reads, in its order."""
        return SceneReader(
            name, scene.view(self.source.match(self.bands, scene.bands, name)), self.halo
        )


def _indices(name: str, expression: str, source: Bands) -> Iterator[Feature]:
    """One for the scene, or one for each entry of a stack that has the bands."""
    needed = expressions.names_in(expressions.parse(expression))
    if not (found := source.find_sets(needed)):
        raise InputError(
            f"`features.indices`: {name} needs the bands {listing(needed)}, and the scene has "
            f"{listing(source.names)}. Name them with `band_names`. {source.trouble}".strip()
        )
    for prefix, positions in found.items():
        bands = tuple(source.names[at] for at in positions)
        yield Feature(prefix + name, "index", bands, expression=expression)
