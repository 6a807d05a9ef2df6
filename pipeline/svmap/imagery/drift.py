"""Whether a scene's values are in the units that the model was trained on."""

from collections.abc import Sequence

import numpy as np

from svmap.errors import InputError, listing
from svmap.imagery.scene import Named

_QUANTILES = (0.001, 0.5, 0.999)
_PATCH_PIXELS = 1 << 16
_VALUES_PER_PROBE = 2000
# A season or a sensor shifts values within these factors; a change of units does not.
_BEYOND_RANGE, _BELOW_MEDIAN = 3, 500


def probe(scene: Named, patches: int) -> np.ndarray:
    """(bands, n) valid values from that many patches, spread over the scene."""
    windows = scene.tiles(pixels=_PATCH_PIXELS)
    # Steps of the golden ratio visit the scene evenly however early they stop.
    order = np.argsort((np.arange(len(windows)) * 0.6180339887 + 0.5) % 1)
    found = [np.empty((scene.count, 0))]
    for index in order:
        pixels = scene.view.read(windows[index])
        if len(at := np.flatnonzero(pixels.valid)):
            found.append(
                pixels.values.reshape(scene.count, -1)[:, at[:: 1 + len(at) // _VALUES_PER_PROBE]]
            )
        if len(found) > patches:
            break
    return np.concatenate(found, axis=1)


def ranges(values: np.ndarray) -> np.ndarray:
    """(bands, 3): the low end, the median and the high end of (bands, n) values."""
    return np.quantile(values, _QUANTILES, axis=1).T


def check(scene: Named, reference: np.ndarray, bands: Sequence[str], allowed: bool) -> list[str]:
    """Refuse a scene in other units than the `ranges` of the training scenes. Returns notes."""
    values = probe(scene, 3)
    if values.size and _shifted(ranges(values), reference).any():
        values = probe(scene, 32)  # The first patches may all have been cloud or water.
    if not values.size:
        return []
    found = ranges(values)
    far, shifted = _far(found, reference), _shifted(found, reference)
    if not shifted.any():
        return []
    band = int(np.argmax(far if far.any() else shifted))
    comparison = (
        f"{bands[band]} runs from {found[band, 0]:.4g} to {found[band, 2]:.4g} there, and from "
        f"{reference[band, 0]:.4g} to {reference[band, 2]:.4g} in training"
    )
    if far.mean() >= 0.5 and not allowed:
        raise InputError(
            f"Scene '{scene.name}' seems to be in other units than the training data: "
            f"{comparison}. Set the scene's `scale` and `offset`, or `allow_drift: true` to use it "
            "as it is."
        )
    return [
        f"In scene '{scene.name}', most values of {listing(np.array(bands)[shifted])} lie outside "
        f"the training data's range ({comparison}). The accuracy figures may not hold there."
    ]


def _far(found: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """The bands whose sizes differ by more than any land cover explains."""
    size, usual = np.abs(found).max(axis=1), np.abs(reference)
    least = np.maximum(reference[:, 0] / _BEYOND_RANGE, usual[:, 1] / _BELOW_MEDIAN)
    return (size < least) | (np.abs(found[:, 1]) > _BEYOND_RANGE * usual.max(axis=1))


def _shifted(found: np.ndarray, reference: np.ndarray) -> np.ndarray:
    outside = (found[:, 1] < reference[:, 0]) | (found[:, 1] > reference[:, 2])
    return outside | _far(found, reference)
