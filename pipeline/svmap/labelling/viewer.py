"""Pictures of a scene and of a model's map of it, for any window and zoom."""

import io
import logging
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageColor
from rasterio.windows import Window

from svmap.errors import InputError
from svmap.features.feature_set import Feature, FeatureSet, band_values, compute
from svmap.maps.preview import display_bands, stretched
from svmap.maps.tiling import MapTiles
from svmap.model.model import Model
from svmap.model.prediction import Mapper
from svmap.output.layout import MAP
from svmap.progress import ProgressFactory, no_progress
from svmap.raster.grid import grown, slices
from svmap.raster.pyramid import Level, Pyramid, thinned
from svmap.raster.source import Pixels, SceneReader, Wrapper
from svmap.spatial.filters import Filters
from svmap.training.applicability import NO_VALUE, ONE
from svmap.training.compatibility import sample_patches

TILE = 256
_MOST_PIXELS, _MOST_VALUES = 1_500_000, 48 << 20  # in one picture of a map
# Each layer's colours at some of its stored values. What is as it should be is clear.
RAMPS = {
    "confidence": {30: "#5b0f6bff", 60: "#e8590ccc", 90: "#ffd43b00"},
    "novelty": {ONE - 1: "#ffd43b00", ONE: "#ffd43b00", ONE + 1: "#ffd43bcc", 2 * ONE: "#c2185bff"},
}


class Overlay(NamedTuple):
    png: bytes
    window: Window  # of the level
    step: int


class Inspected(NamedTuple):
    bands: dict[str, float]
    code: int | None
    confidence: float | None


class SceneViewer:
    """A zoomed-out picture shows every few pixels, and its map is smoothed to match."""

    def __init__(self, reader: SceneReader, feature_set: FeatureSet, threads: int) -> None:
        self.reader, self.bands, self._threads = reader, feature_set.bands, threads
        self.problem: str | None = None
        texture = tuple(feature for feature in feature_set.features if feature.window > 1)
        self._names = [*self.bands, *(feature.name for feature in texture)]
        view = _WithTexture(reader.view, feature_set) if texture else reader.view
        self.pyramid, self._closed = Pyramid(view), False

    def start(self, changed: Callable[[], None]) -> None:
        """Build the overview in another thread."""

        def build() -> None:
            told = time.monotonic()
            try:
                for _ in self.pyramid.build(self._threads):
                    if self._closed:
                        return
                    if time.monotonic() > told + 1:
                        told = time.monotonic()
                        changed()
            except InputError as error:
                self.problem = str(error)
            except Exception:
                if not self._closed:
                    logging.getLogger("svmap").exception("Unexpected failure")
            changed()

        threading.Thread(target=build, daemon=True).start()

    def close(self) -> None:
        self._closed = True

    @property
    def usual_bands(self) -> list[int]:
        return display_bands(self.bands)

    def limits(self, bands: Sequence[int], clip: float, window: Window | None) -> list[list[float]]:
        """Find each band's values at `clip` percent from both ends, in a window or the scene."""
        values = self._probes[self._checked(bands)]
        if window:
            step = self._step_for(window := self._inside(window), 1, TILE**2)
            pixels = self.pyramid.read(thinned(window, step), step, bands)
            values = pixels.values[:, pixels.valid] if pixels.valid.any() else values
        if not values.size:
            return [[0, 1]] * len(bands)
        return np.percentile(values, (clip, 100 - clip), axis=1).T.tolist()

    def tile(
        self, step: int, row: int, column: int, bands: Sequence[int], limits: np.ndarray
    ) -> bytes:
        window = Window(column * TILE, row * TILE, TILE, TILE).crop(*self.pyramid.shape(step))
        image = np.zeros((TILE, TILE, 4), np.uint8)
        if window.width and window.height:
            values, valid, _ = self.pyramid.read(window, step, self._checked(bands))
            channels = [*map(stretched, np.where(valid, values, 0), limits), 255 * valid]
            image[: window.height, : window.width] = np.dstack(channels)
        return _png(Image.fromarray(image))

    def overlay(
        self,
        model: Model,
        filters: Filters,
        layer: str,
        colors: Mapping[int, str],
        window: Window,
        step: int,
        progress: ProgressFactory = no_progress,
    ) -> Overlay:
        """Draw the map or a layer, at that step or a coarser one."""
        window = self._inside(window)
        step = self._step_for(window, step, min(_MOST_PIXELS, _MOST_VALUES // len(self._names)))
        level = thinned(grown(window, step, self.reader.grid), step)
        values = self._predict(
            model, filters, (layer,) if layer != MAP else (), level, step, progress
        )[layer]
        if layer == MAP:
            lookup = np.full(int(max(model.codes.max(), model.nodata)) + 1, NO_VALUE, np.uint8)
            lookup[model.codes] = np.arange(len(model.codes))
            values, palette = lookup.take(values), np.zeros((256, 4))
            for at, entry in enumerate(model.legend.classes):
                palette[at] = ImageColor.getcolor(
                    colors.get(entry.code) or str(entry.color), "RGBA"
                )
        else:
            stops = np.array([ImageColor.getrgb(color) for color in RAMPS[layer].values()])
            palette = np.array([np.interp(range(256), [*RAMPS[layer]], own) for own in stops.T]).T
            palette[NO_VALUE] = 0
        image = Image.fromarray(values)
        image.putpalette(palette.astype(np.uint8).tobytes(), "RGBA")
        return Overlay(_png(image), level, step)

    def inspect(self, model: Model | None, filters: Filters, row: int, column: int) -> Inspected:
        patch = self.reader.read(window := self._inside(Window(column, row, 1, 1)))
        if not patch.valid.any():
            raise InputError("The image has no data there.")
        bands = dict(zip(self.bands, patch.values.ravel().tolist(), strict=True))
        if model is None:
            return Inspected(bands, None, None)
        found = self._predict(model, filters, ("confidence",), window, 1)
        return Inspected(bands, found[MAP].item(), found["confidence"].item() / ONE)

    def _predict(
        self,
        model: Model,
        filters: Filters,
        layers: tuple[str, ...],
        window: Window,
        step: int,
        progress: ProgressFactory = no_progress,
    ) -> dict[str, np.ndarray]:
        mapper = _thinned_mapper(model, filters, layers, step)
        outer = grown(window, mapper.margin, self.reader.grid.scaled(step, step))
        bands = [self._names.index(name) for name in mapper.model.feature_set.bands]
        scene = SceneReader(self.reader.name, Level(self.pyramid, step, outer, bands))
        found = {name: np.empty(scene.grid.shape, np.uint8) for name in layers}
        found[MAP] = np.empty(scene.grid.shape, model.codes.dtype)
        for part, values in MapTiles(mapper, scene, False).run(
            None, None, self._threads, progress("")
        ):
            for name, whole in found.items():
                whole[part.toslices()] = values[name][0]
        return {name: whole[slices(window, outer)] for name, whole in found.items()}

    @cached_property
    def _probes(self) -> np.ndarray:
        patches = sample_patches(SceneReader("", self.reader.view), 12, self._threads)
        return np.hstack(
            [np.empty((len(self.bands), 0)), *(band_values(*own[1:]) for own in patches)]
        )

    def _checked(self, bands: Sequence[int]) -> list[int]:
        if not all(0 <= band < len(self.bands) for band in bands):
            raise InputError(f"The scene has {len(self.bands)} bands.")
        return list(bands)

    def _inside(self, window: Window) -> Window:
        window = window.crop(*self.reader.grid.shape)
        if not (window.width and window.height):
            raise InputError("That lies outside the image.")
        return window

    def _step_for(self, window: Window, step: int, most: int) -> int:
        while window.width * window.height > most * step**2:
            step *= 2
        return step


def _thinned_mapper(model: Model, filters: Filters, layers: tuple[str, ...], step: int) -> Mapper:
    """Take texture from bands that were computed at full size, and filter over the same ground."""
    features = tuple(
        Feature(own.name, "band", (own.name,)) if own.window > 1 else own
        for own in model.feature_set.features
    )
    smoothing = model.smoothing
    if smoothing and len(strides := smoothing.strides[smoothing.strides >= step] // step):
        smoothing = replace(smoothing, strides=strides)
    else:
        smoothing = None
    thin = replace(
        model, feature_set=replace(model.feature_set, features=features), smoothing=smoothing
    )
    vars(thin)["predictor"] = model.predictor  # It keeps what it has worked out.
    reach = (filters.majority or 1) // 2 // step
    return Mapper(thin, filters._replace(majority=2 * reach + 1 if reach else None), layers)


@dataclass(frozen=True)
class _WithTexture(Wrapper):
    """A view's bands, followed by the features that need a pixel's neighbours."""

    feature_set: FeatureSet

    @property
    def count(self) -> int:
        return self.source.count + sum(own.window > 1 for own in self.feature_set.features)

    @np.errstate(over="ignore")
    def read(self, window: Window) -> Pixels:
        patch = SceneReader("", self.source, self.feature_set.halo).read(window)
        values = np.zeros((self.count, *patch.valid.shape), np.float32)
        values[: self.source.count] = patch.values
        if len(at := np.flatnonzero(patch.valid)):
            found = zip(
                self.feature_set.features, compute(self.feature_set, patch, at), strict=True
            )
            for band, own in enumerate((v for f, v in found if f.window > 1), self.source.count):
                values[band].flat[at] = own
        return Pixels(values, patch.valid.copy())


def _png(image: Image.Image) -> bytes:
    image.save(buffer := io.BytesIO(), "PNG", compress_level=0)  # It does not leave this computer.
    return buffer.getvalue()
