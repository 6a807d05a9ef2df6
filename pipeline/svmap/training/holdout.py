"""Set whole regions aside before training, and test a map on them afterwards."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from rasterio.windows import Window

from svmap.analysis.design import ReferenceSample
from svmap.analysis.reference import Reference
from svmap.labels.extractor import LabelExtractor
from svmap.labels.legend import Key, LabelInventory, Legend
from svmap.labels.raster import UNLABELLED, LabelRaster, mix
from svmap.labels.sampling import LabelledPixels
from svmap.raster.source import SceneReader


def hold_out(samples: LabelledPixels, share: float, seed: int) -> np.ndarray:
    """Mark about that share of each class, in whole regions. Every class keeps a region."""
    _, first, regions = np.unique(samples.regions, return_index=True, return_inverse=True)
    sizes = np.zeros((len(first), samples.classes.max() + 1), np.int32)
    np.add.at(sizes, (regions, samples.classes), 1)
    held, left = np.zeros(len(sizes), np.bool_), sizes.sum(axis=0)
    order = np.argsort(mix(seed, samples.regions[first]))

    def take(region: int) -> None:
        if not held[region] and (left > sizes[region]).all():
            held[region], left[:] = True, left - sizes[region]

    for label, total in enumerate(sizes.sum(axis=0)):
        own = order[sizes[order, label] > 0]
        for region in own:
            if sizes[region, label] < 2 * (left[label] - (1 - share) * total):
                take(region)
        for region in own[np.argsort(sizes[own, label], kind="stable")]:
            if left[label] == total:
                take(region)
    return held[regions]


@dataclass
class _HeldOut:
    """The held-out pixels of one scene, as a source of labels."""

    samples: LabelledPixels
    inventory: LabelInventory = field(default_factory=lambda: LabelInventory("the holdout"))
    notes: list[str] = field(default_factory=list)

    def extent(self) -> str:
        return "the training labels"

    def rasterize(self, window: Window, positions: Mapping[Key, int]) -> LabelRaster | None:
        at = self.samples.pixels - (window.row_off, window.col_off)
        shape = (window.height, window.width)
        if not (inside := ((at >= 0) & (at < shape)).all(axis=1)).any():
            return None
        found = LabelRaster(np.full(shape, UNLABELLED, np.int16), np.zeros(shape, np.uint64))
        found.classes[*at[inside].T] = self.samples.classes[inside]
        found.regions[*at[inside].T] = self.samples.regions[inside]
        return found


def holdout_reference(
    held: LabelledPixels, legend: Legend, maps: Sequence[SceneReader]
) -> Reference:
    """Return the holdout as reference labels on the map of each training scene."""
    samples = [
        ReferenceSample(LabelExtractor(maps[k], [_HeldOut(held[held.scenes == k])]), None, None)
        for k in np.unique(held.scenes)
    ]
    return Reference(samples, legend, [entry.name for entry in legend.classes], {}, [])
