"""Whether a scene's values are in the units that the model was trained on."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from svmap.errors import InputError, listing
from svmap.features.compute import band_values
from svmap.notes import SCENE, Note
from svmap.parallel import prefetch_map
from svmap.raster.grid import grown
from svmap.raster.mosaic import Joined
from svmap.raster.source import Patch, SceneReader, View, block_tiles, walk
from svmap.raster.warp import Regridded

_QUANTILES = (0.001, 0.5, 0.999)
_PATCH_PIXELS = 1 << 16
_VALUES_PER_PROBE = 2000
_ADVICE = "Set `scale` and `offset`, or `allow_drift: true` to use the scene as it is."

# How far a band may lie beyond the training range, and below the training median. A season or a
# sensor stays within the first pair in most bands. Cloud or water stays within the second in all.
_SEASON, _ANY_COVER = (3, 500), (30, 2000)


def patches(scene: SceneReader, count: int, threads: int = 1) -> Iterator[tuple[Patch, np.ndarray]]:
    """That many with data, spread over the scene, and the flat positions of some valid pixels."""
    windows = block_tiles(scene.grid, scene.view.block, scene.view.count, _PATCH_PIXELS)
    # Steps of the golden ratio visit the scene evenly however early they stop.
    order = np.argsort((np.arange(len(windows)) * 0.6180339887 + 0.5) % 1)
    # In a large scene the halo comes out of the window, or eight more blocks would be decoded.
    inset = scene.halo * (len(windows) > 2 * count)
    inner = (
        grown(window, -inset * (min(window.height, window.width) > 4 * inset), scene.grid)
        for window in map(windows.__getitem__, order)
    )
    read = prefetch_map(scene.read, inner, threads)
    for patch in itertools.islice((patch for patch in read if patch.valid.any()), count):
        at = np.flatnonzero(patch.valid)
        yield patch, at[:: 1 + len(at) // _VALUES_PER_PROBE]


def probe(view: View, count: int) -> np.ndarray:
    """(bands, n) valid values from that many `patches`."""
    found = itertools.starmap(band_values, patches(SceneReader("", view), count))
    return np.hstack([np.empty((view.count, 0)), *found])


def ranges(values: np.ndarray) -> np.ndarray:
    """(bands, 3): the low end, the median and the high end of (bands, n) values."""
    return np.quantile(values, _QUANTILES, axis=1).T


def check_units(
    scene: SceneReader, reference: np.ndarray, bands: Sequence[str], allowed: bool
) -> list[Note]:
    """Refuse a scene in other units than the `ranges` of the training scenes. Returns notes."""
    values = probe(scene.view, 3)
    if values.size and _shifted(ranges(values), reference).any() and len(scene.tiles()) > 1:
        values = probe(scene.view, 12)  # The first patches may all have been cloud or water.
    return compare_units(scene.name, values, reference, bands, allowed)


def compare_units(
    name: str, values: np.ndarray, reference: np.ndarray, bands: Sequence[str], allowed: bool
) -> list[Note]:
    """Do the same for (bands, n) values that have been read."""
    if not values.size or not (shifted := _shifted(found := ranges(values), reference)).any():
        return []
    far, extreme = _far(found, reference, _SEASON), _far(found, reference, _ANY_COVER)
    band = int(np.argmax(shifted * 1 + far + extreme))
    comparison = (
        f"{bands[band]} runs {_span(found[band])} there, and {_span(reference[band])} in training"
    )
    if (far.mean() >= 0.5 or extreme.any()) and not allowed:
        raise InputError(
            f"Scene '{name}' seems to be in other units than the training data: "
            f"{comparison}. {_ADVICE}"
        )
    text = (
        f"In scene {SCENE}, most values of {listing(np.array(bands)[shifted])} lie outside "
        f"the training data's range ({comparison}). The accuracy figures may not hold there."
    )
    return [Note(text, name)]


def check_joins(scene: SceneReader) -> None:
    """Refuse a mosaic or composite whose entries differ in units, which the whole would hide."""
    for joined in walk(scene.view):
        if not isinstance(joined, Joined) or len(joined.parts) == 1:
            continue
        sources = (part.source if isinstance(part, Regridded) else part for part in joined.parts)
        probes = zip(joined.titles, (probe(source, 1) for source in sources), strict=True)
        found = [(title, ranges(values)) for title, values in probes if values.size]
        for title, own in found[1:]:
            first, usual = found[0]
            # In every band, since a patch of water is far darker than land in some.
            if (_far(own, usual, _ANY_COVER) | _far(usual, own, _ANY_COVER)).all():
                raise InputError(
                    f"The entries of scene '{scene.name}' seem to be in different units: a band "
                    f"runs {_span(own[0])} in {title}, and {_span(usual[0])} in {first}. {_ADVICE}"
                )


def _span(band: np.ndarray) -> str:
    return f"from {band[0]:.4g} to {band[2]:.4g}"


def _far(found: np.ndarray, reference: np.ndarray, factors: tuple[int, int]) -> np.ndarray:
    """The bands whose sizes differ by more than those factors."""
    size, usual = np.abs(found).max(axis=1), np.abs(reference)
    least = np.maximum(reference[:, 0] / factors[0], usual[:, 1] / factors[1])
    return (size < least) | (np.abs(found[:, 1]) > factors[0] * usual.max(axis=1))


def _shifted(found: np.ndarray, reference: np.ndarray) -> np.ndarray:
    outside = (found[:, 1] < reference[:, 0]) | (found[:, 1] > reference[:, 2])
    return outside | _far(found, reference, _SEASON)
