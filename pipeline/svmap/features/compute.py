"""From a scene's pixels to the numbers that a classifier sees, in training and mapping alike."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from svmap.features.expressions import Tree, names_in, parse
from svmap.features.feature_set import FeatureSet
from svmap.features.texture import STATISTICS
from svmap.raster.source import Patch

if TYPE_CHECKING:
    from svmap.features.windows import Windows


def band_values(patch: Patch, at: np.ndarray) -> np.ndarray:
    """(bands, n) at flat positions of the window."""
    return patch.values[:, *np.divmod(at, patch.valid.shape[1])]


def compute(feature_set: FeatureSet, patch: Patch, at: np.ndarray) -> Iterator[np.ndarray]:
    """Each feature in turn, unscaled and unrounded, at flat positions of valid pixels."""
    width, halo = patch.valid.shape[1], patch.halo
    top, bottom = (at.min() // width, at.max() // width + 1) if len(at) else (0, 0)
    at = at - top * width
    unbroken = len(at) and at[-1] - at[0] == len(at) - 1 and (np.diff(at) == 1).all()
    where = slice(at[0], at[-1] + 1) if unbroken else at
    rows = dict(zip(feature_set.bands, patch.values[:, top:bottom], strict=True))
    padded = dict(zip(rows, patch.padded.values, strict=True))

    @lru_cache(maxsize=1)  # A band's statistics follow each other, and share their work.
    def windows(band: str, side: int) -> "Windows":
        from svmap.features.windows import Windows  # Only this needs numba.

        skip = halo - side // 2
        around = np.s_[top + skip : bottom + 2 * halo - skip, skip : width + 2 * halo - skip]
        return Windows(padded[band][around], patch.padded.valid[around], side)

    for feature in feature_set.features:
        if feature.kind == "band":
            yield rows[feature.bands[0]].ravel()[where]
        elif feature.kind == "index":
            tree = parse(str(feature.expression))
            inputs = (rows[band].ravel()[where].astype(np.float64) for band in feature.bands)
            values = index_values(tree, dict(zip(names_in(tree), inputs, strict=True)))
            yield values.clip(*feature.limits) if feature.limits else values
        else:
            yield STATISTICS[feature.kind](windows(feature.bands[0], feature.window)).ravel()[where]


@np.errstate(all="ignore")
def index_values(tree: Tree, bands: Mapping[str, np.ndarray]) -> np.ndarray:
    """0 where the result is undefined, as for 0/0."""
    values = _value(tree, bands)
    return np.where(np.isfinite(values), values, 0.0)


def _value(node: Tree, bands: Mapping[str, np.ndarray]) -> Any:
    if isinstance(node, tuple):
        return getattr(np, node[0])(*(_value(child, bands) for child in node[1:]))
    return bands[node] if isinstance(node, str) else node
