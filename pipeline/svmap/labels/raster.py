"""Hold labels as they fall on a window of a scene, whatever file they came from."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from rasterio.windows import Window

from svmap.labels.legend import Key, LabelInventory
from svmap.raster.grid import Grid

UNLABELLED = -1
CONTESTED = -2


class LabelRaster(NamedTuple):
    classes: np.ndarray  # (row, column) int16: position in the legend, UNLABELLED or CONTESTED
    regions: np.ndarray  # uint64, the same for a region in every window and every scene


class LabelSource(Protocol):
    """One label file, placed on one scene's grid."""

    inventory: LabelInventory
    notes: list[str]

    def extent(self) -> str:
        """Describe where the labels lie, for a message."""

    def rasterize(self, window: Window, positions: Mapping[Key, int]) -> LabelRaster | None:
        """Put the labels on a window, as new arrays. None means that it certainly has none."""


def overlay(rasters: Sequence[LabelRaster | None]) -> LabelRaster | None:
    """Combine labels. Where they disagree the pixel is contested, whatever their order."""
    layers = [raster for raster in rasters if raster is not None]
    if not layers:
        return None
    classes, regions = layers[0]
    for other in layers[1:]:
        ours, theirs = classes != UNLABELLED, other.classes != UNLABELLED
        regions = np.where(~ours | (theirs & (other.regions < regions)), other.regions, regions)
        clash = ours & theirs & (classes != other.classes)
        classes = np.where(clash, np.int16(CONTESTED), np.where(ours, classes, other.classes))
    return LabelRaster(classes, regions)


def crs_notes(name: str, crs: str | None, scene: Grid) -> list[str]:
    """Say what is assumed when only one of a label file and its scene has a CRS."""
    if bool(crs) == bool(scene.crs):
        return []
    return [f"Only one of {name} and its scene has a CRS. They were taken to share it."]


def hash64(data: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest())


def mix(salt: int, *numbers: Any) -> np.ndarray:
    """Hash arrays of integers to uint64, element by element, with SplitMix64's finaliser."""
    state = np.array([salt], np.uint64)
    for number in numbers:
        state = state + np.asarray(number).astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            state ^= state >> np.uint64(shift)
            state *= np.uint64(factor)
        state ^= state >> np.uint64(31)
    return state


class Lattice(NamedTuple):
    """Pixel numbers that the scenes of one place share, so that a region is one on every date."""

    salt: int
    row: int  # the numbers of the scene's first pixel
    column: int

    @classmethod
    def of(cls, grid: Grid, mask: str = "") -> "Lattice":
        """Number a grid's pixels. Scenes with no geotransform are one place if `mask` is equal."""
        if not grid.has_lattice:
            return cls(hash64(mask.encode()), 0, 0)
        column, row = ~grid.transform @ (0, 0)
        # Origins lie on whole or half pixels, so the rounding is kept away from both.
        return cls(0, -int(np.floor(row + 0.25)), -int(np.floor(column + 0.25)))
