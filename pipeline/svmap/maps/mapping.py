"""Classifying scenes into maps. A scene that fails costs only its own map."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rasterio.windows import Window

from svmap.analysis.areas import ClassAreas
from svmap.catalog.globs import check_names, scene_name
from svmap.catalog.scenes import open_spec
from svmap.catalog.spec import SceneSpec
from svmap.errors import InputError, counted
from svmap.maps.cluster import Scheduler, Threads, started
from svmap.maps.geotiff import Write, write_map
from svmap.maps.paths import Destination
from svmap.maps.preview import Preview, thin
from svmap.maps.settings import ComputeSettings
from svmap.maps.summary import MapSummary
from svmap.model.model import Model
from svmap.model.prediction import predict_tile
from svmap.progress import ProgressFactory, no_progress
from svmap.raster.source import SceneReader, fill_note
from svmap.training.compatibility import check_compatible

# In a batch, scenes up to this size get one thread each, since opening and finishing files is
# then much of the work.
_SMALL_PIXELS = 1 << 21


@dataclass(frozen=True)
class MapJob:
    name: str
    spec: SceneSpec
    to: Destination
    preview: Callable[[MapSummary, Preview], None] | None = None  # gets the finished one
    majority: int | None = None


Outcome = MapSummary | InputError


@dataclass(frozen=True)
class _Admitted:
    job: MapJob
    scene: SceneReader
    notes: list[str]


@dataclass(frozen=True)
class _TileJob:
    scene: SceneReader
    window: Window
    majority: int | None
    layers: tuple[str, ...]
    previewed: bool


class _Tile(NamedTuple):
    window: Window
    values: dict[str, np.ndarray]
    novel: np.ndarray
    filled: bool
    thinned: dict[str, np.ndarray]


def jobs_for_files(
    scenes: Sequence[Path],
    folder: Path,
    allow_drift: bool,
    majority: int | None,
    layers: tuple[str, ...],
) -> list[MapJob]:
    """A job for each file, with a map in `folder` that is named after it."""
    paths = dict.fromkeys(scene.absolute() for scene in scenes)
    named = [
        (scene_name(path), SceneSpec(path=str(path), allow_drift=allow_drift)) for path in paths
    ]
    check_names(named)
    return [
        MapJob(name, spec, Destination(folder / f"{name}.tif", folder, layers), majority=majority)
        for name, spec in named
    ]


def make_maps(
    model: Model,
    jobs: Sequence[MapJob],
    compute: ComputeSettings,
    threads: int,
    finished: Callable[[MapJob, Outcome], None],
    progress: ProgressFactory = no_progress,
) -> None:
    """Make each job's map, and tell `finished` how it went, in this thread."""
    if any(job.to.layers for job in jobs):
        model.require_evidence("a layer")
    with started(model, threads, compute.scheduler) as scheduler:
        alone = scheduler if compute.scheduler else Threads(model, 1)
        large: list[_Admitted] = []

        def admit_and_map_if_small(model: Model, job: MapJob) -> tuple[MapJob, Outcome | _Admitted]:
            try:
                scene, allowed = open_spec(job.spec), job.spec.allows_drift
                admitted = _Admitted(
                    job,
                    *check_compatible(model.feature_set, model.ranges, job.name, scene, allowed),
                )
            except InputError as error:
                return job, error
            if len(jobs) < threads or math.prod(admitted.scene.grid.shape) > _SMALL_PIXELS:
                return job, admitted
            return job, _make_map(model, admitted, compute.tile, alone, 1, no_progress)

        def sort(result: tuple[MapJob, Outcome | _Admitted]) -> None:
            job, outcome = result
            report(next(done), len(jobs))
            if isinstance(outcome, _Admitted):
                large.append(outcome)
            else:
                finished(job, outcome)

        report, done = progress(f"Classifying {counted(len(jobs), 'scene')}"), itertools.count(1)
        Threads(model, threads).each(admit_and_map_if_small, jobs, sort)
        for admitted in large:
            finished(
                admitted.job, _make_map(model, admitted, compute.tile, scheduler, threads, progress)
            )


def _make_map(
    model: Model,
    admitted: _Admitted,
    side: int | None,
    scheduler: Scheduler,
    threads: int,
    progress: ProgressFactory,
) -> Outcome:
    job, scene, notes = admitted.job, admitted.scene, dict.fromkeys(admitted.notes)
    tiles = [
        _TileJob(scene, window, job.majority, job.to.layers, job.preview is not None)
        for window in scene.tiles(side, extra_bands=len(model.legend) * bool(job.to.layers))
    ]
    picture, novel = Preview(scene.grid), np.zeros(2, np.int64)
    report, done = progress(f"Classifying {job.name}"), itertools.count(1)

    def produce(write: Write) -> None:
        def consume(tile: _Tile) -> None:
            write(tile.window, tile.values)
            picture.add(tile.window, tile.thinned)
            novel[:] += tile.novel
            if tile.filled:
                notes[fill_note(job.name)] = None
            report(next(done), len(tiles))

        scheduler.each(_classify_tile, tiles, consume)

    try:
        class_areas = write_map(job.to, scene.grid, model, produce, threads)
    except InputError as error:
        return error
    summary = _summary(model, job.name, class_areas, novel, list(notes))
    if job.preview:
        job.preview(summary, picture)
    return summary


def _classify_tile(model: Model, job: _TileJob) -> _Tile:
    tile, thinned = predict_tile(model, job.scene, job.window, job.majority, job.layers), {}
    if job.previewed:
        thinned = thin(tile, job.window, job.scene.grid, model.feature_set.bands)
    return _Tile(job.window, tile.values, tile.novel, tile.pixels.filled, thinned)


def _summary(
    model: Model, name: str, class_areas: ClassAreas, novel: np.ndarray, notes: list[str]
) -> MapSummary:
    (pixels, hectares), codes = class_areas, model.codes.tolist()
    if not pixels[codes].any():
        notes.append(f"Scene '{name}' has no valid pixel, so its map is empty.")
    fraction = covered = None
    if model.evidence and novel[1]:
        fraction = round(novel[0] / novel[1], 4)
        if not (covered := model.evidence.covers(fraction)):
            notes.append(
                f"The validation does not cover scene '{name}': {fraction:.0%} of its pixels are "
                f"unlike any training pixel, against {model.evidence.novel_fraction:.0%} in the "
                "training scenes. Its map may be far less accurate. Add labels from it."
            )
    return MapSummary(
        pixels={code: int(pixels[code]) for code in codes},
        hectares=None if hectares is None else {code: round(hectares[code], 6) for code in codes},
        novel_fraction=fraction,
        covered=covered,
        notes=tuple(notes),
    )
