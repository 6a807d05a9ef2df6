"""Predict a scene tile by tile, on local threads or a cluster, as a stream for the writer."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from rasterio.windows import Window

from svmap.maps.cluster import Cluster
from svmap.maps.geotiff import Tiles
from svmap.maps.preview import Preview, thin, thin_image
from svmap.model.model import Model
from svmap.model.prediction import Mapper
from svmap.output.layout import MAP, UNSMOOTHED
from svmap.parallel import prefetch_map
from svmap.progress import Progress
from svmap.raster.source import SceneReader
from svmap.spatial.filters import Filters
from svmap.spatial.margins import with_margins


class _Predicted(NamedTuple):
    """What is left of a tile once its bands are dropped."""

    values: Any  # planes, or the finished values
    novel: np.ndarray
    filled: bool
    image: dict[str, np.ndarray]


class MapTiles:
    """Makes a map's tiles, and keeps count of what they show as they pass."""

    def __init__(self, mapper: Mapper, scene: SceneReader, previewed: bool) -> None:
        self._mapper, self._scene, self._previewed = mapper, scene, previewed
        self.preview, self.novel = Preview(scene.grid), np.zeros(2, np.int64)
        self.filled, self.changed = False, 0

    def run(
        self, side: int | None, cluster: Cluster | None, threads: int, report: Progress
    ) -> Tiles:
        mapper, scene = self._mapper, self._scene
        windows = scene.tiles(side, extra_bands=len(mapper.model.legend) if mapper.layers else 0)
        # A cluster's workers predict each margin again, since planes are too large to send.
        shared = bool(mapper.margin) and not cluster
        work = partial(_predict, scene, mapper.filters, mapper.layers, self._previewed, not shared)
        local = prefetch_map(partial(work, mapper.model), windows, threads, 2 * threads)
        tiles = self._counted(windows, cluster.map(work, windows) if cluster else local, report)
        if shared:
            planes = with_margins(tiles, scene.grid, mapper.margin)
            tiles = prefetch_map(lambda own: (own[0], mapper.finish(own[1])), planes, threads)
        for window, values in tiles:
            yield window, values
            if UNSMOOTHED in values:
                self.changed += int(np.count_nonzero(values[MAP] != values[UNSMOOTHED]))
            if self._previewed:
                shown = {name: own[0] for name, own in values.items() if name != "probabilities"}
                self.preview.add(window, thin(shown, window, scene.grid))

    def _counted(
        self, windows: list[Window], results: Iterable[_Predicted], report: Progress
    ) -> Iterator[tuple[Window, Any]]:
        for done, (window, result) in enumerate(zip(windows, results, strict=True), 1):
            self.novel += result.novel
            self.filled |= result.filled
            self.preview.add(window, result.image)
            report(done, len(windows))
            yield window, result.values


def _predict(
    scene: SceneReader,
    filters: Filters,
    layers: tuple[str, ...],
    previewed: bool,
    finished: bool,
    model: Model,
    window: Window,
) -> _Predicted:
    mapper, image = Mapper(model, filters, layers), {}
    planes, pixels, novel = mapper.read(scene, window, mapper.margin if finished else 0)
    if previewed:
        image = thin_image(pixels.values, model.feature_set.bands, window, scene.grid)
    return _Predicted(mapper.finish(planes) if finished else planes, novel, pixels.filled, image)
