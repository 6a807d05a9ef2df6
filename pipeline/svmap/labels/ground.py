"""Decide which labelled pixels are one place on the ground, whatever their files and grids."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from rasterio.windows import Window

from svmap.labels.raster import UNLABELLED, LabelSource, Lattice, hash64
from svmap.labels.sampling import LabelledPixels
from svmap.raster.grid import Grid, grown, pixel_metres, reproject
from svmap.raster.source import Pixels, View, walk
from svmap.raster.warp import Alignment


class Ground(NamedTuple):
    """Where a scene lies. Only grids of one `frame` can be compared."""

    grid: Grid
    frame: int  # 0 for a georeferenced scene, and else a hash of its pixels, which a copy shares

    @classmethod
    def of(cls, view: View) -> Self:
        file = next(leaf for leaf in walk(view) if not leaf.parts)
        if file.grid.is_placed:
            return cls(view.grid, 0)
        centre = Window(file.grid.width // 2, file.grid.height // 2, 1, 1)
        values, valid, _ = file.read(grown(centre, 128, file.grid))
        content = np.r_[file.grid.shape, values[0][valid]].astype(float)
        return cls(view.grid, hash64(content.tobytes()))

    def overlaps(self, other: "Ground") -> bool:
        return self.frame == other.frame and bool(Alignment(other.grid, self.grid).footprint)


@dataclass(frozen=True)
class LabelledArea:
    """A view of one band, which is 1 where a source has a label and 0 elsewhere."""

    source: LabelSource
    grid: Grid
    block: tuple[int, int] = (1, 1)
    count: int = 1
    parts: tuple[View, ...] = ()

    def read(self, window: Window) -> Pixels:
        values = np.zeros((1, window.height, window.width), np.uint8)
        one_class = dict.fromkeys(self.source.inventory.spellings, 0)
        if labels := self.source.rasterize(window, one_class):
            values[0] = labels.classes != UNLABELLED
        return Pixels(values, np.ones(values.shape[1:], np.bool_))


class Places(NamedTuple):
    """Where each sample lies. Samples of one place have the same region and `cells`."""

    regions: np.ndarray
    xy: np.ndarray  # (n, 2) in the first scene's CRS
    cells: np.ndarray  # (n, 2) row and column on the first scene's `Lattice`


def locate(samples: LabelledPixels, scenes: Sequence[Ground], labelled: np.ndarray) -> Places:
    """Join the regions of scenes that overlap. `labelled` counts each class before sampling."""
    own, first = np.empty((len(samples), 2)), scenes[0].grid
    for number in np.unique(samples.scenes):
        rows, columns = samples.pixels[chosen := samples.scenes == number].T + 0.5
        own[chosen] = np.column_stack(scenes[number].grid.to_world(columns, rows))
    systems, system_of = np.unique([s.grid.crs or "" for s in scenes], return_inverse=True)

    def coordinates(chosen: np.ndarray, crs: str | None) -> np.ndarray:
        xy, system = own[chosen], system_of[samples.scenes[chosen]]
        for k in np.unique(system):
            x, y = xy[system == k].T
            xy[system == k] = np.column_stack(reproject(x, y, str(systems[k]), crs))
        return xy

    def positions(chosen: np.ndarray, grid: Grid) -> np.ndarray:
        x, y = coordinates(chosen, grid.crs).T
        columns, rows = grid.to_pixels(x, y, grid.crs)
        return np.nan_to_num(np.column_stack([rows, columns]), nan=-1e9, posinf=1e9, neginf=-1e9)

    everyone, regions, cells = np.arange(len(samples)), samples.regions, samples.pixels
    if len(scenes) > 1:
        # In a sparse sample, a pixel speaks for the labelled pixels round it that were not drawn.
        radii = np.sqrt(labelled / np.maximum(np.bincount(samples.classes), 1)) - 0.5
        regions, anchors = _join(samples, scenes, radii[samples.classes], positions)
        cells = np.floor(positions(everyone, first)).astype(np.int64)[anchors]
    return Places(regions, coordinates(everyone, first.crs), cells + Lattice.of(first)[1:])


def _join(
    samples: LabelledPixels,
    scenes: Sequence[Ground],
    radii: np.ndarray,
    positions: Callable[[np.ndarray, Grid], np.ndarray],
) -> tuple[np.ndarray, np.ndarray]:
    """Return the joined regions, and for each sample the coarsest sample that it lies in.

    A region joins only the one in each other scene that it shares most with. If every overlap
    counted, wall-to-wall labels on two grids would become a single region.
    """
    from scipy.sparse import coo_array  # These are slow to load, and one scene needs none.
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    names, regions = np.unique(samples.regions, return_inverse=True)
    anchors, links = np.arange(len(samples)), [np.empty((2, 0), np.intp)]
    frames = np.array([scene.frame for scene in scenes], np.uint64)[samples.scenes]
    waiting = np.ones(len(samples), np.bool_)
    sizes = [pixel_metres(grid) or abs(grid.transform.determinant) ** 0.5 for grid, _ in scenes]
    for number in np.argsort(-np.round(sizes, 1), kind="stable"):
        waiting[mine := np.flatnonzero(samples.scenes == number)] = False
        others = np.flatnonzero(waiting & (frames == scenes[number].frame))
        if not (len(mine) and len(others)):
            continue
        tree = KDTree(samples.pixels[mine] + 0.5)
        distances, nearest = tree.query(positions(others, scenes[number].grid), p=np.inf)
        pairs = np.array([mine[nearest], others])
        same = pairs[:, distances <= 0.5 + 1e-6]
        anchors[same[1]] = anchors[same[0]]
        near = pairs[:, distances <= radii[pairs].max(axis=0) + 1e-6]
        shared, counts = np.unique(
            [*regions[near], samples.scenes[near[1]]], axis=1, return_counts=True
        )
        shared = shared[:, np.argsort(-counts, kind="stable")]
        for side in ([0, 2], [1, 2]):
            links.append(shared[:2, np.unique(shared[side], axis=1, return_index=True)[1]])
    ends = np.hstack(links)
    graph = coo_array((np.ones(ends.shape[1]), tuple(ends)), (len(names),) * 2)
    _, first, joined = np.unique(connected_components(graph, directed=False)[1], True, True)
    return names[first][joined][regions][anchors], anchors
