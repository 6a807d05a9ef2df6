"""Map those scenes of a project's job whose maps are missing or stale."""

import itertools
from pathlib import Path

from svmap.analysis.estimates import MapSummary
from svmap.errors import InputError
from svmap.maps.geotiff import set_aside
from svmap.maps.make import MapJob, make_maps
from svmap.model.model import Model
from svmap.notes import Note
from svmap.output import layout
from svmap.output.digests import sha256
from svmap.progress import ProgressFactory
from svmap.project.project import PICTURED, Project
from svmap.project.state import Done, failure_of, map_state
from svmap.record import Array


class SceneResult(Done):
    summary: MapSummary
    notes: list[Note]
    preview: dict[str, Array] | None


def result_of(project: Project, scene: str) -> Path:
    return project.output / layout.WORK / "scenes" / f"{scene}.json"


def classify_batch(
    project: Project, job: str, model: Model, forced: bool, threads: int, progress: ProgressFactory
) -> list[Path]:
    """Return the files of every scene. For one that failed, some of them will be missing."""
    model_digest, names = sha256((project.output / layout.MODEL).read_bytes()), project.batches[job]
    states, stale = {name: model_digest + map_state(project, name) for name in names}, []
    config, owner, pictured = project.config, project.owner, project.pictured
    for name in names:
        done = None if forced else SceneResult.read_if_whole(result_of(project, name))
        if done and done.holds(project, states[name]) and (done.preview or name not in pictured):
            continue
        result_of(project, name).unlink(missing_ok=True)
        failure_of(project, name).unlink(missing_ok=True)
        to = project.destination(name)
        stale.append(MapJob(name, project.scenes[name], to, owner, config.maps.filters, True))
    uncovered = itertools.count()
    for (name, _, to, *_), outcome in make_maps(model, stale, config.compute, threads, progress):
        if isinstance(outcome, InputError):
            set_aside(to, owner)
            failure_of(project, name).parent.mkdir(exist_ok=True)
            failure_of(project, name).write_text(str(outcome), "utf-8")
            continue
        summary, notes, preview = outcome
        shown = name in pictured or (summary.covered is False and next(uncovered) < PICTURED)
        picture = preview.finish(model.nodata) if shown else None
        SceneResult.of(
            project, states[name], to.files(), summary=summary, notes=notes, preview=picture
        ).write(result_of(project, name))
    return [f for n in names for f in (result_of(project, n), *project.destination(n).files())]
