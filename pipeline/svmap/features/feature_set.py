"""Define, compute and scale the features of a pixel, by one route for training and mapping."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from svmap.errors import InputError, listing
from svmap.features.expressions import Tree, names_in, parse
from svmap.features.settings import STATISTICS, FeatureSettings
from svmap.raster.bands import Bands
from svmap.raster.matching import match_bands
from svmap.raster.source import Patch, Scene, SceneReader
from svmap.settings import MAX_FEATURES, MAX_WINDOW

if TYPE_CHECKING:
    from svmap.features.texture import Neighbourhoods


@dataclass(frozen=True)
class Feature:
    name: str
    kind: str  # band, index, codes, category, or one of STATISTICS
    bands: tuple[str, ...]  # for an index, those that its names stand for, in order of first use
    window: int = 1
    expression: str | None = None
    limits: tuple[float, float] | None = None  # an index is clipped to these
    # A band of `codes` is sampled as it is. Training turns it into a `category` for each code in
    # the sample, which is 1 for that `code`, 0 for the others, and `share` for one that is new.
    code: float | None = None
    share: float = 0.0  # of the training pixels

    def indicate(self, codes: np.ndarray, is_known: np.ndarray) -> np.ndarray:
        """Compute a category. A new code lies among the known ones, so the other bands decide."""
        return np.where(is_known, codes == self.code, self.share)

    def is_sound(self) -> bool:
        """Tell whether a feature that was read from a model file can be computed."""
        if self.kind == "index":
            names = names_in(parse(self.expression or ""))
            return len(names) == len(self.bands) and self.window == 1
        if self.kind == "category":
            is_complete = self.code is not None and 0 <= self.share <= 1
            return is_complete and len(self.bands) == 1 and self.window == 1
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
        coded = set[str]()
        if settings.categorical != "none":
            listed = source.some("features.categorical", settings.categorical)
            coded = {*source.categorical, *(source.names[band] for band in listed)}
        features = [Feature(name, "codes" if name in coded else "band", (name,)) for name in chosen]
        for name, expression in settings.indices.items():
            for index in _indices(name, expression, source, settings.exclude):
                if codes := sorted(coded.intersection(index.bands)):
                    raise InputError(
                        f"`features.indices`: {name} uses {listing(codes)}, which holds class "
                        "codes. If they are measurements, set `features.categorical: none`."
                    )
                features.append(index)
        if texture := settings.texture:
            features += [
                Feature(f"{name}_{stat}{window}", stat, (name,), window)
                for window in dict.fromkeys(texture.windows)
                for name in chosen
                if name not in coded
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
        """The names of the bands that have to be read."""
        return tuple(dict.fromkeys(band for feature in self.features for band in feature.bands))

    @property
    def categorical(self) -> tuple[str, ...]:
        """The names of those bands that hold class codes, and not measurements."""
        coded = (own for own in self.features if own.kind in ("codes", "category"))
        return tuple(dict.fromkeys(feature.bands[0] for feature in coded))

    @property
    def indicators(self) -> list[int]:
        """The positions of the features that say whether a pixel has one code."""
        return [at for at, feature in enumerate(self.features) if feature.kind == "category"]

    def codes_of(self, band: str) -> list[float]:
        """List the codes of a categorical band that training saw."""
        return [own.code for own in self.features if own.code is not None and band in own.bands]

    @property
    def halo(self) -> int:
        return max(feature.window for feature in self.features) // 2

    def bind(self, name: str, scene: Scene) -> SceneReader:
        """Make a reader of the scene that gives `bands`, in that order."""
        bands = match_bands(self.source, self.bands, scene.bands, name)
        view = scene.view(bands, [self.bands.index(band) for band in self.categorical])
        return SceneReader(name, view, self.halo)


def _indices(
    name: str, expression: str, source: Bands, excluded: Sequence[str]
) -> Iterator[Feature]:
    """Yield the index once for the scene, or for each entry of a stack that has the bands."""
    needed = names_in(parse(expression))
    if not (sets := source.find_sets(needed)):
        raise InputError(
            f"`features.indices`: {name} needs the bands {listing(needed)}, and the scene has "
            f"{listing(source.names)}. Name them with `band_names`. {source.trouble}".strip()
        )
    source.require_in_each_date([prefix + needed[0] for prefix in sets if prefix], excluded)
    left_out = set(filter(None, map(source.entry, excluded)))
    for prefix, positions in sets.items():
        if not prefix or source.entry_of(prefix + name) not in left_out:
            bands = tuple(source.names[at] for at in positions)
            yield Feature(prefix + name, "index", bands, expression=expression)


def band_values(patch: Patch, at: np.ndarray) -> np.ndarray:
    """Return the (bands, n) values at flat positions of the window."""
    return patch.values[:, *np.divmod(at, patch.valid.shape[1])]


def compute(feature_set: FeatureSet, patch: Patch, at: np.ndarray) -> Iterator[np.ndarray]:
    """Yield each feature, unscaled and unrounded, at flat positions of valid pixels."""
    width, halo = patch.valid.shape[1], patch.halo
    top, bottom = (at.min() // width, at.max() // width + 1) if len(at) else (0, 0)
    at = at - top * width
    unbroken = len(at) and at[-1] - at[0] == len(at) - 1 and (np.diff(at) == 1).all()
    where = slice(at[0], at[-1] + 1) if unbroken else at
    rows = dict(zip(feature_set.bands, patch.values[:, top:bottom], strict=True))
    padded = dict(zip(rows, patch.padded.values, strict=True))

    @lru_cache(maxsize=1)  # A band's statistics follow each other, and share their work.
    def neighbours(band: str, side: int) -> "Neighbourhoods":
        from svmap.features.texture import Neighbourhoods  # Only this needs numba.

        skip = halo - side // 2
        around = np.s_[top + skip : bottom + 2 * halo - skip, skip : width + 2 * halo - skip]
        return Neighbourhoods(padded[band][around], patch.padded.valid[around], side)

    @lru_cache(maxsize=1)  # A band's categories follow each other too.
    def codes(band: str) -> tuple[np.ndarray, np.ndarray]:
        values = rows[band].ravel()[where].astype(np.float64)
        return values, np.isin(values, feature_set.codes_of(band))

    for feature in feature_set.features:
        if feature.kind in ("band", "codes"):
            yield rows[feature.bands[0]].ravel()[where]
        elif feature.kind == "category":
            yield feature.indicate(*codes(feature.bands[0]))
        elif feature.kind == "index":
            tree = parse(str(feature.expression))
            inputs = (rows[band].ravel()[where].astype(np.float64) for band in feature.bands)
            values = index_values(tree, dict(zip(names_in(tree), inputs, strict=True)))
            yield values.clip(*feature.limits) if feature.limits else values
        else:
            values = STATISTICS[feature.kind](neighbours(feature.bands[0], feature.window))
            yield values.ravel()[where]


@np.errstate(all="ignore")
def index_values(tree: Tree, bands: Mapping[str, np.ndarray]) -> np.ndarray:
    """Evaluate an index, with 0 where it is undefined, as for 0/0."""
    values = _value(tree, bands)
    return np.where(np.isfinite(values), values, 0.0)


def _value(node: Tree, bands: Mapping[str, np.ndarray]) -> Any:
    if isinstance(node, tuple):
        return getattr(np, node[0])(*(_value(child, bands) for child in node[1:]))
    return bands[node] if isinstance(node, str) else node


@dataclass(frozen=True, eq=False)
class Scaling:
    """Computes (feature - centre) / spread in float64, and rounds it once to float32."""

    centre: np.ndarray
    spread: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray, method: str, indicators: Sequence[int] = ()) -> Self:
        """Fit to (features, n) training values, of which no feature is constant.

        `indicators` of a code are only centred, or a rare code would outweigh every band.
        """
        if method == "standard":
            centre, spread = features.mean(axis=1), features.std(axis=1)
        else:
            low, high = features.min(axis=1) / 2, features.max(axis=1) / 2
            centre, spread = high + low, high - low
        spread[list(indicators)] = 1
        return cls(centre, spread)

    @np.errstate(over="ignore")
    def __call__(self, features: Iterator[np.ndarray] | np.ndarray, count: int) -> np.ndarray:
        """Return (count, features) float32 in column-major order. What overflows is infinite."""
        scaled = np.empty((len(self.centre), count), np.float32)
        for k, values in zip(range(len(scaled)), features, strict=True):
            centred = np.subtract(values, self.centre[k], dtype=np.float64)
            np.divide(centred, self.spread[k], out=scaled[k], casting="same_kind")
        return scaled.T
