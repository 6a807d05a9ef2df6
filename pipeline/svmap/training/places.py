"""Where a model was trained, and what it saw there, so that other scenes can be compared."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Self

import numpy as np
import pyproj
from affine import Affine
from pydantic import Field, field_validator
from rasterio.windows import Window

from svmap.errors import InputError
from svmap.labels.ground import Ground
from svmap.raster.grid import Grid, pixel_metres
from svmap.raster.source import Pixels, View
from svmap.record import Record

_MARGIN = 1.5  # sample spacings round a training pixel, which reach all but 1% of those not drawn


class SceneGround(Record):
    """A training scene's `Ground`, as it is saved."""

    height: Annotated[int, Field(ge=1)]
    width: Annotated[int, Field(ge=1)]
    transform: tuple[float, float, float, float, float, float]
    crs: str | None
    gcps: tuple[tuple[float, float, float, float, float], ...]
    frame: Annotated[int, Field(ge=0)]

    @classmethod
    def of(cls, ground: Ground) -> Self:
        given = vars(ground.grid) | {"transform": ground.grid.transform[:6], "frame": ground.frame}
        return cls.model_validate(given)

    @field_validator("crs")
    @classmethod
    def _readable(cls, crs: str | None) -> str | None:
        if crs:
            pyproj.CRS.from_wkt(crs)
        return crs

    @cached_property
    def grid(self) -> Grid:
        return Grid(self.height, self.width, Affine(*self.transform), self.crs, self.gcps)


@dataclass(frozen=True, eq=False)
class TrainingPlaces:
    """The training pixels, followed by probes: other pixels from all over the training scenes."""

    scenes: tuple[SceneGround, ...]
    pixels: np.ndarray  # (n, 3) int32: scene, row and column
    classes: np.ndarray  # (n,) a training pixel's label, or the class that the model gave a probe
    sums: np.ndarray  # (n,) float32: of each pixel's scaled features, to recognise the image by
    spacing: np.ndarray  # by class, in pixels: 1 where every labelled pixel was drawn
    n_training: int

    def on(self, ground: Ground) -> np.ndarray:
        """Return (n, 2) rows and columns on another grid, with NaN for those that have none."""
        found = np.full((len(self.pixels), 2), np.nan)
        for number, scene in enumerate(self.scenes):
            if scene.frame != ground.frame:
                continue
            rows, columns = self.pixels[own := self.pixels[:, 0] == number, 1:].T + 0.5
            try:
                x, y = ground.grid.to_pixels(*scene.grid.to_world(columns, rows), scene.crs)
            except InputError:  # Their coordinate systems have nothing in common.
                continue
            found[own] = np.column_stack([y, x])
        return np.where(np.isfinite(found), found, np.nan)

    def labelled_area(self, ground: Ground) -> View:
        """Mark the ground that the training labels cover, as far as their sample shows it."""
        size, rows = pixel_metres(ground.grid), slice(self.n_training)
        sizes = (pixel_metres(scene.grid) for scene in self.scenes)
        scales = np.array([own / size if own and size else 1.0 for own in sizes])
        radii = np.where(self.spacing > 1, _MARGIN * self.spacing, 0.5)[self.classes[rows]]
        radii = np.maximum(radii * scales[self.pixels[rows, 0]], 0.5)[:, None]
        centres = self.on(ground)[rows] - 0.5
        corners = np.hstack([np.ceil(centres - radii), np.floor(centres + radii) + 1])
        return _Squares(corners[np.isfinite(corners).all(axis=1)], ground.grid)


def feature_sums(samples: np.ndarray) -> np.ndarray:
    """Reduce (n, features) scaled samples to one float32 each."""
    return samples.sum(axis=1, dtype=np.float64).clip(-1e30, 1e30).astype(np.float32)


@dataclass(frozen=True, eq=False)
class _Squares:
    """A view of one band, which is 1 within the squares and 0 elsewhere."""

    corners: np.ndarray  # (n, 4): top, left, and one past the bottom and the right
    grid: Grid
    block: tuple[int, int] = (1, 1)
    count: int = 1
    parts: tuple[View, ...] = ()

    def read(self, window: Window) -> Pixels:
        shape, origin = (window.height, window.width), (window.row_off, window.col_off)
        top, left, bottom, right = (self.corners - 2 * origin).clip(0, 2 * shape).astype(int).T
        steps = np.zeros(np.add(shape, 1), np.int32)
        for sign, corners in (
            (1, [(top, left), (bottom, right)]),
            (-1, [(top, right), (bottom, left)]),
        ):
            np.add.at(steps, tuple(np.hstack(corners)), sign)
        inside = steps.cumsum(axis=0).cumsum(axis=1)[None, :-1, :-1] > 0
        return Pixels(inside.astype(np.uint8), np.ones(shape, np.bool_))
