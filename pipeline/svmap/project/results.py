"""Test a project's maps, and write its report, tables and summary."""

from collections.abc import Mapping
from pathlib import Path

from svmap.analysis.classmap import ClassMap
from svmap.analysis.estimates import MapSummary
from svmap.errors import listing
from svmap.model.model import Model
from svmap.model.prediction import predicted_map
from svmap.notes import merge_notes
from svmap.output import layout
from svmap.output.layout import LAYERS
from svmap.output.ownership import remove_results, write_results
from svmap.progress import ProgressFactory
from svmap.project import provenance
from svmap.project.batch import SceneResult, result_of
from svmap.project.project import PICTURED, Project
from svmap.project.state import failure_of
from svmap.project.testing import open_test
from svmap.raster.source import SceneReader
from svmap.report import tables
from svmap.report.explain import explain
from svmap.report.page import render
from svmap.report.summary import Summary, Test
from svmap.training.holdout import holdout_reference
from svmap.training.record import Comparison, Tuned
from svmap.training.training_set import TrainingSet


def write_report(
    project: Project,
    model: Model,
    training: TrainingSet | None,
    threads: int,
    progress: ProgressFactory,
) -> list[Path]:
    """Return the files that were written. A saved model has no `training`."""
    output, failures = project.output, {name: failure_of(project, name) for name in project.maps}
    failed = {name: path.read_text("utf-8") for name, path in failures.items() if path.exists()}
    results = {n: SceneResult.read(result_of(project, n)) for n in project.maps if n not in failed}
    maps = {name: result.summary for name, result in results.items()}
    test, notes = _test(project, model, training, maps, threads, progress)
    said = {*notes, *(model.notes if training else ())}
    notes += merge_notes(n for own in results.values() for n in own.notes if str(n) not in said)
    if others := sorted({path.stem for path in (output / layout.MAPS).glob("*.tif")} - set(maps)):
        rasters = (project.destination(n)._replace(layers=LAYERS).rasters() for n in others)
        left = (p.relative_to(output) for own in rasters for p in own.values() if p.exists())
        notes.append(f"These files are not from this run: {listing(left)}.")
    baselines = Comparison.read(output / layout.COMPARISON).baselines if project.compares else None
    found = dict(comparison=baselines, test=test, maps=maps, failed=failed)
    summary = Summary.of(model, project.config.model.file, notes, **found)

    files, insight = {}, None
    if training:
        insight, files[layout.PIXELS] = explain(model, training, Tuned.read(output / layout.TUNED))
    for name, table in tables.of_run(summary, model, insight).items():
        files[layout.TABLES[name]] = tables.as_csv(table)
    featured = [name for name in project.pictured if name in maps]
    shown = dict.fromkeys([*featured[:1], *summary.uncovered, *featured])
    previews = [(name, preview) for name in shown if (preview := results[name].preview)]
    about = provenance.as_yaml(project), provenance.inputs(project)
    page = render(summary, model.training.tuning, insight, dict(previews[:PICTURED]), *about)
    files[layout.REPORT] = page.encode()
    files[layout.SUMMARY] = (summary.model_dump_json(indent=2) + "\n").encode()
    unwanted = {layout.PIXELS, *layout.TABLES.values()} - set(files)
    remove_results((output / name for name in unwanted), project.owner)
    return write_results({output / name: data for name, data in files.items()}, project.owner)


def _test(
    project: Project,
    model: Model,
    training: TrainingSet | None,
    maps: Mapping[str, MapSummary],
    threads: int,
    progress: ProgressFactory,
) -> tuple[Test | None, list[str]]:
    """Score the finished maps against the test labels or the holdout, and give notes."""
    config, notes, areas = project.config, list[str](), {}

    def map_of(name: str) -> SceneReader:
        if name in maps:
            return SceneReader(name, ClassMap(project.destination(name).map).scene.view)
        scene, found = predicted_map(model, name, project.scenes[name], config.maps.filters)
        notes.extend(map(str, found))
        return scene

    if training and config.validation.holdout:
        scenes = list(map(map_of, training.scenes))
        reference = holdout_reference(training.held_out, model.legend, scenes)
    elif config.test:
        reference = open_test(project, model, {e.scene: map_of(e.scene) for e in config.test})
        areas = {name: summary.areas for name, summary in maps.items()}
    else:
        return None, []
    found = reference.compare(areas, threads, progress)
    notes += found.notes
    if not (independent := bool(model.places or found.design)):
        notes.append(
            "A model from svmap 0.3 or earlier does not know where it was trained. If the test "
            "labels overlap its training labels, the test accuracy is too high."
        )
    source = "labels" if config.test else "holdout"
    return Test(**dict(found), source=source, independent=independent), notes
