"""Classify scenes into maps. A scene that fails costs only its own map."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from svmap.analysis.estimates import MapSummary
from svmap.catalog.globs import check_names, scene_name
from svmap.catalog.spec import SceneSpec
from svmap.errors import InputError, counted
from svmap.maps.cluster import Cluster, ClusterError, connect
from svmap.maps.geotiff import write_cogs
from svmap.maps.preview import Preview
from svmap.maps.settings import ComputeSettings, MapSettings
from svmap.maps.tiling import MapTiles
from svmap.model.model import Model
from svmap.model.prediction import Mapper
from svmap.model.transfer import Admitted, admit
from svmap.notes import SCENE, Note
from svmap.output.layout import Destination
from svmap.output.ownership import Owner
from svmap.parallel import prefetch_map
from svmap.progress import ProgressFactory, no_progress
from svmap.raster.source import FILL_NOTE
from svmap.spatial.filters import Filters

if TYPE_CHECKING:
    from svmap.raster.arrays import ArrayScene

# In a batch, scenes up to this size get one thread each, since opening and finishing files is
# then much of the work.
_SMALL_PIXELS = 1 << 21
_CANNOT_SMOOTH = "A model from svmap 0.3 or earlier cannot smooth a map. Train it again for that."


class MapJob(NamedTuple):
    name: str
    scene: "SceneSpec | ArrayScene"
    to: Destination
    owner: Owner
    filters: Filters
    previewed: bool = False


class Mapped(NamedTuple):
    summary: MapSummary
    notes: list[Note]
    preview: Preview


def jobs_for_files(
    scenes: Sequence[Path], folder: Path, allow_drift: bool, settings: MapSettings
) -> list[MapJob]:
    """Return a job for each file, with a map in `folder` that is named after it."""
    paths = dict.fromkeys(scene.absolute() for scene in scenes)
    named = [(scene_name(p), SceneSpec(path=str(p), allow_drift=allow_drift)) for p in paths]
    check_names(named)
    where = {
        name: Destination(folder / f"{name}.tif", folder, settings.layers) for name, _ in named
    }
    return [MapJob(n, s, where[n], Owner(file=str(s.path)), settings.filters) for n, s in named]


def make_maps(
    model: Model,
    jobs: Sequence[MapJob],
    compute: ComputeSettings,
    threads: int,
    progress: ProgressFactory,
) -> Iterator[tuple[MapJob, Mapped | InputError]]:
    """Make each job's map, and yield what became of it. The small scenes come first."""
    if any(job.to.layers for job in jobs):
        model.require_layers()
    client = compute.scheduler and connect(compute.scheduler)
    with contextlib.closing(client) if client else contextlib.nullcontext():
        make = partial(_make_map, model, compute.tile, Cluster(client, model) if client else None)

        def open_and_map_if_small(job: MapJob) -> Mapped | InputError | Admitted:
            try:
                found = admit(model, job.name, job.scene, max(1, threads // len(jobs)))
            except InputError as error:
                return error
            small = len(jobs) >= threads and math.prod(found.scene.grid.shape) <= _SMALL_PIXELS
            return make(job, found, 1, no_progress) if small else found

        report, large = progress(f"Classifying {counted(len(jobs), 'scene')}"), []
        outcomes = prefetch_map(open_and_map_if_small, jobs, threads, 2 * threads)
        for done, (job, outcome) in enumerate(zip(jobs, outcomes, strict=True), 1):
            report(done, len(jobs))
            if isinstance(outcome, Admitted):
                large.append((job, outcome))
            else:
                yield job, outcome
        yield from ((job, make(job, found, threads, progress)) for job, found in large)


def _make_map(
    model: Model,
    side: int | None,
    cluster: Cluster | None,
    job: MapJob,
    admitted: Admitted,
    threads: int,
    progress: ProgressFactory,
) -> Mapped | InputError:
    scene, notes = admitted.scene, admitted.notes
    mapper = Mapper(model, job.filters, job.to.layers)
    tiles = MapTiles(mapper, scene, job.previewed)
    try:
        stream = tiles.run(side, cluster, threads, progress(f"Classifying {job.name}"))
        pixels, hectares = write_cogs(job.to, job.owner, scene.grid, model, stream, threads)
    except ClusterError:
        raise
    except InputError as error:
        return error
    codes, fraction, covered = model.codes.tolist(), None, None
    novel, mapped = tiles.novel, int(pixels[codes].sum())
    if job.filters.smooth and not mapper.smoothing:
        notes.append(Note(_CANNOT_SMOOTH, job.name))
    if tiles.filled:
        notes.append(Note(FILL_NOTE, job.name))
    if not mapped:
        notes.append(Note(f"Scene {SCENE} has no valid pixel, so its map is empty.", job.name))
    if model.domain and novel[1]:
        fraction = round(novel[0] / novel[1], 4)
        if not (covered := model.domain.covers(fraction)):
            text = (
                f"The validation does not cover scene {SCENE}: {fraction:.0%} of its pixels are "
                "unlike any training pixel, so its map may be far less accurate. Add labels there; "
                "the novelty layer shows where."
            )
            notes.append(Note(text, job.name))
    summary = MapSummary(
        pixels={code: int(pixels[code]) for code in codes},
        hectares=None if hectares is None else {code: round(hectares[code], 6) for code in codes},
        novel_fraction=fraction,
        smoothed_fraction=round(tiles.changed / mapped, 4) if mapper.smoothing and mapped else None,
        covered=False if admitted.drifted else covered,
        labelled=admitted.labelled,
        notes=tuple(dict.fromkeys(map(str, notes))),
    )
    return Mapped(summary, list(dict.fromkeys(notes)), tiles.preview)
