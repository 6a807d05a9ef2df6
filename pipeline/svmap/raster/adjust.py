"""Rename the bands of a scene of any form, and mask, resample and clip it."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from rasterio.windows import Window

from svmap.errors import InputError
from svmap.raster.bands import Bands
from svmap.raster.cubes import upright
from svmap.raster.gdal import equals
from svmap.raster.source import Pixels, Scene, View, Wrapper, nothing
from svmap.raster.warp import footprint_of, on_grid, require_alignable

# Opens the masks for some bands, which happens only when the scene is used.
Masks = Callable[[Sequence[int]], Iterable[View]]


@dataclass(frozen=True)
class Adjusted:
    scene: Scene
    bands: Bands
    notes: Sequence[str]
    masks: Masks | None = None
    resolution: float | None = None
    clip: str | None = None
    north_up: bool = False

    def view(self, bands: Sequence[int], coded: Collection[int] = ()) -> View:
        view = self.scene.view(bands, coded)
        if self.north_up:
            view = on_grid(view, upright(view.grid), coded)
        for mask in self.masks(bands) if self.masks else ():
            require_alignable(mask.grid, view.grid, "The mask")
            placed = on_grid(mask, view.grid)
            if not footprint_of(placed):
                raise InputError(
                    f"The mask covers {mask.grid.extent()}, which misses the scene's "
                    f"{view.grid.extent()}. Check `mask.path`."
                )
            view = Masked(view, placed)
        if self.resolution:
            view = on_grid(view, view.grid.at_resolution(self.resolution), coded)
        if self.clip:
            from svmap.raster.shapes import outline  # Vector libraries take long to load.

            inside = outline(self.clip, view.grid)
            view = Masked(on_grid(view, inside.grid), inside)
        return view


@dataclass(frozen=True)
class Masked(Wrapper):
    mask: View  # on the same grid

    def read(self, window: Window) -> Pixels:
        clear = self.mask.read(window).valid
        if not clear.any():
            return nothing(self.count, window)
        values, valid, filled = self.source.read(window)
        return Pixels(values, valid & clear, filled)


@dataclass(frozen=True)
class Flags(Wrapper):
    """A mask made from bands of quality values, any of which can hide a pixel."""

    invalid: tuple[float, ...]
    bits: tuple[int, ...]

    @property
    def count(self) -> int:
        return 0

    def read(self, window: Window) -> Pixels:
        values, valid, _ = self.source.read(window)
        for value in self.invalid:
            valid &= ~equals(values, value).any(axis=0)
        if self.bits:
            flags = np.bitwise_or.reduce(np.where(valid, values, 0).astype(np.int64))
            valid &= flags & sum(1 << bit for bit in set(self.bits)) == 0
        return Pixels(values[:0], valid)
