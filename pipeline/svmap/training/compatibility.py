"""Check that a scene has the bands, units and pixel size that a model needs."""

import itertools
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from rasterio.windows import Window

from svmap.catalog.scenes import open_spec
from svmap.catalog.spec import SceneSpec
from svmap.errors import InputError, listing
from svmap.features.feature_set import FeatureSet, band_values
from svmap.notes import SCENE, Note
from svmap.parallel import prefetch_map
from svmap.raster.grid import grown, pixel_metres
from svmap.raster.mosaic import Joined
from svmap.raster.source import Patch, SceneReader, View, block_tiles, walk
from svmap.raster.warp import Regridded

if TYPE_CHECKING:
    from svmap.raster.arrays import ArrayScene
_QUANTILES = (0.001, 0.5, 0.999)
_PATCH_PIXELS = 1 << 16
_VALUES_PER_PROBE = 2000

# How far a band may lie beyond the training range, and below the training median. A season or a
# sensor stays within the first pair in most bands. Cloud or water stays within the second in all.
_SEASON, _ANY_COVER = (3, 500), (30, 2000)
_DECIBELS = (-45, -3)  # where the median of radar backscatter lies


class Sampled(NamedTuple):
    window: Window
    patch: Patch
    at: np.ndarray  # some flat positions of valid pixels, in random order


def check_compatible(
    feature_set: FeatureSet, ranges: np.ndarray | None, name: str, spec: "SceneSpec | ArrayScene"
) -> tuple[SceneReader, list[Note], list[Sampled]]:
    """Open a scene for a feature set, or refuse it. `ranges` are those of the training scenes.

    The patches that were read are returned too, to spare other checks the time.
    """
    scene, source = open_spec(spec), feature_set.source
    reader, texts = feature_set.bind(name, scene), list(scene.notes)
    if source.named != scene.bands.named:
        texts.append(
            f"Only one of scene {SCENE} and the training scene names its bands, so they were "
            f"matched by position, as {listing((source if source.named else scene.bands).names)}."
        )
    if nameless := [name for name in scene.bands.nameless if name not in scene.bands.optional]:
        texts.append(
            f"Only some bands of scene {SCENE} have a description of their own. The rest are "
            f"matched by position: {listing(nameless)}."
        )
    trained, size = feature_set.pixel_metres, feature_set.halo and pixel_metres(reader.grid)
    if trained and size and not 0.8 < size / trained < 1.25:
        texts.append(
            f"Scene {SCENE} has pixels of {size:.3g} m, and the texture was learnt at "
            f"{trained:.3g} m, so it means something else there. Set the scene's `resolution`."
        )
    notes = [Note(text, name) for text in texts]
    if not spec.allows_drift:
        _check_joins(reader)
    if ranges is None:
        return reader, notes, []
    values = _values(reader.view, patches := list(sample_patches(reader, 3)))
    if values.size and _shifted(band_ranges(values), ranges).any() and len(reader.tiles()) > 1:
        values = _probe(reader.view, 12)  # The first patches may all have been cloud or water.
    notes += compare_units(name, values, ranges, feature_set, spec.allows_drift)
    return reader, notes, patches


def sample_patches(scene: SceneReader, count: int, threads: int = 1) -> Iterator[Sampled]:
    """Read `count` patches that hold data, spread evenly over the scene."""
    windows = patch_windows(scene)
    # Steps of the golden ratio visit the scene evenly however early they stop.
    order = np.argsort((np.arange(len(windows)) * 0.6180339887 + 0.5) % 1)
    # In a large scene the halo comes out of the window, or eight more blocks would be decoded.
    inset = scene.halo if len(windows) > 2 * count else 0
    inner = (
        grown(window, -inset if min(window.height, window.width) > 4 * inset else 0, scene.grid)
        for window in map(windows.__getitem__, order)
    )
    read = prefetch_map(lambda window: (window, scene.read(window)), inner, threads)
    rng = np.random.default_rng(0)
    for window, patch in itertools.islice((own for own in read if own[1].valid.any()), count):
        at = np.flatnonzero(patch.valid)
        yield Sampled(window, patch, rng.choice(at, min(len(at), _VALUES_PER_PROBE), replace=False))


def patch_windows(scene: SceneReader) -> list[Window]:
    """Cut a scene into the smallest windows that are worth reading."""
    return block_tiles(scene.grid, scene.view.block, scene.view.count, _PATCH_PIXELS)


def _probe(view: View, count: int) -> np.ndarray:
    return _values(view, sample_patches(SceneReader("", view), count))


def _values(view: View, patches: Iterable[Sampled]) -> np.ndarray:
    """Gather (bands, n) valid values."""
    return np.hstack([np.empty((view.count, 0)), *(band_values(p, at) for _, p, at in patches)])


def band_ranges(values: np.ndarray) -> np.ndarray:
    """Return (bands, 3): the low end, the median and the high end of (bands, n) values."""
    return np.quantile(values, _QUANTILES, axis=1).T


def compare_units(
    name: str, values: np.ndarray, reference: np.ndarray, feature_set: FeatureSet, allowed: bool
) -> list[Note]:
    """Refuse (bands, n) values in other units than the `reference` ranges, or return notes."""
    measured = ~np.isin(feature_set.bands, feature_set.categorical)  # Class codes have no units.
    bands, values, reference = (
        np.array(feature_set.bands)[measured],
        values[measured],
        reference[measured],
    )
    if not values.size or not (shifted := _shifted(found := band_ranges(values), reference)).any():
        return []
    far, extreme = _far(found, reference, _SEASON), _far(found, reference, _ANY_COVER)
    band = int(np.argmax(shifted.astype(int) + far + extreme))
    comparison = (
        f"{bands[band]} runs {_span(found[band])} there, and {_span(reference[band])} in training"
    )
    if (far.mean() >= 0.5 or extreme.any()) and not allowed:
        raise InputError(
            f"Scene '{name}' seems to be in other units than the training data: "
            f"{comparison}. {_advice(found[band], reference[band])}"
        )
    text = (
        f"In scene {SCENE}, most values of {listing(bands[shifted])} lie outside "
        f"the training data's range ({comparison}). The accuracy figures may not hold there. "
        "Check its `scale` and `offset`."
    )
    return [Note(text, name)]


def _check_joins(scene: SceneReader) -> None:
    """Refuse a mosaic or composite whose entries differ in units, which the whole would hide."""
    for joined in walk(scene.view):
        if not isinstance(joined, Joined) or len(joined.parts) == 1:
            continue
        sources = (part.source if isinstance(part, Regridded) else part for part in joined.parts)
        probes = zip(joined.titles, (_probe(source, 1) for source in sources), strict=True)
        measured = ((title, np.delete(values, list(joined.coded), 0)) for title, values in probes)
        found = [(title, band_ranges(values)) for title, values in measured if values.size]
        for title, own in found[1:]:
            first, usual = found[0]
            # In every band, since a patch of water is far darker than land in some.
            if (_far(own, usual, _ANY_COVER) | _far(usual, own, _ANY_COVER)).all():
                raise InputError(
                    f"The entries of scene '{scene.name}' seem to be in different units: a band "
                    f"runs {_span(own[0])} in {title}, and {_span(usual[0])} in {first}. "
                    f"{_advice(own[0], usual[0])}"
                )


def _span(band: np.ndarray) -> str:
    return f"from {band[0]:.4g} to {band[2]:.4g}"


def _far(found: np.ndarray, reference: np.ndarray, factors: tuple[int, int]) -> np.ndarray:
    """Mark the bands whose sizes differ by more than those factors."""
    size, usual = np.abs(found).max(axis=1), np.abs(reference)
    least = np.maximum(reference[:, 0] / factors[0], usual[:, 1] / factors[1])
    too_large = np.abs(found[:, 1]) > factors[0] * usual.max(axis=1)
    # Only a band that stays under 1 is surely linear power. Heights are positive as well.
    most = np.inf if factors == _SEASON else 1
    return (size < least) | too_large | _decibels_and_linear(found, reference, most)


def _decibels_and_linear(one: np.ndarray, other: np.ndarray, most: float) -> np.ndarray:
    """Mark the bands that look like decibels in one, and like power up to `most` in the other."""
    low, median, _ = np.stack([one.T, other.T], axis=1)
    decibels = (median > _DECIBELS[0]) & (median < _DECIBELS[1])
    linear = (low > -0.05) & (median > 0) & (median <= most)  # Noise removal leaves some under 0.
    return (decibels[0] & linear[1]) | (decibels[1] & linear[0])


def _advice(band: np.ndarray, usual: np.ndarray) -> str:
    cure = "Set `scale` and `offset`"
    if _decibels_and_linear(band, usual, 1):
        cure = "One looks like decibels and the other like linear power. Convert one of them"
    return f"{cure}, or set `allow_drift: true` to use the scene as it is."


def _shifted(found: np.ndarray, reference: np.ndarray) -> np.ndarray:
    outside = (found[:, 1] < reference[:, 0]) | (found[:, 1] > reference[:, 2])
    return outside | _far(found, reference, _SEASON)
