"""Stage: score the model on the test set, and gather every figure into summary.json."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from svmap import __version__
from svmap.analysis.confusion import GroupedConfusion, accuracy_metrics
from svmap.catalog.scenes import open_spec
from svmap.classifiers.svm.machine import SVM
from svmap.errors import listing
from svmap.files import write_text
from svmap.labels.raster import Lattice
from svmap.maps.paths import LAYERS
from svmap.maps.summary import MapSummary, merged_notes
from svmap.model.file import load_model
from svmap.model.model import Model
from svmap.model.prediction import delivered_at
from svmap.project import layout
from svmap.report.content import ClassSummary, Comparison, ModelSummary, Summary, Test
from svmap.workflow import receipts
from svmap.workflow.check import open_test
from svmap.workflow.job import Job
from svmap.workflow.settings import Assess
from svmap.workflow.training_set import TrainingSet


def run(job: Job) -> None:
    settings, model = Assess.read(job.settings), load_model(layout.MODEL)
    training, classes, classifier = model.training, model.legend.classes, model.classifier
    results = {name: receipts.read(name) for name in settings.maps}
    maps = {name: result.summary for name, result in results.items() if result.summary}
    test, test_notes = _test(settings, model, maps, job)

    of_training = [*training.notes, *training.tuning.notes]
    notes = [*test_notes, *merged_notes(maps, said=[*of_training, *test_notes])]
    if not settings.test.model_file:
        notes[:0] = of_training
    if earlier := sorted({path.stem for path in layout.MAPS.glob("*.tif")} - set(maps)):
        files = (path for n in earlier for path in layout.destination(n, LAYERS).paths().values())
        notes.append(
            f"These files are not from this run: {listing(f for f in files if f.exists())}."
        )
    if not model.evidence:
        notes.append(
            "The model was saved by svmap 0.1, so no scene was checked for novelty, and its "
            "validation has no intervals. Train it again for those."
        )
    if settings.test.model_file:  # What concerns this run comes first.
        notes += [f"From the model's training: {note}" for note in of_training]
    summary = Summary(
        version=__version__,
        classes=[
            ClassSummary(
                code=c.code, name=c.name, color=str(c.color), training_pixels=n, training_regions=k
            )
            for c, n, k in zip(classes, training.pixels, training.regions, strict=True)
        ],
        model=ModelSummary(
            **dict(training.tuning.kind),
            params=training.tuning.params,
            features=list(model.feature_set.names),
            support_vectors=len(classifier.vectors) if isinstance(classifier, SVM) else None,
            file=settings.test.model_file and Path(settings.test.model_file).name,
            novel_fraction=model.evidence.novel_fraction if model.evidence else None,
        ),
        validation=training.tuning.validation,
        comparison=Comparison.read(layout.COMPARISON).baselines if settings.compared else None,
        test=test,
        maps=maps,
        failed={name: result.error for name, result in results.items() if not result.summary},
        notes=list(dict.fromkeys(notes)),
    )
    write_text(layout.SUMMARY, summary.model_dump_json(indent=2) + "\n")


def _test(
    settings: Assess, model: Model, maps: Mapping[str, MapSummary], job: Job
) -> tuple[Test | None, list[str]]:
    """Of the map as it is delivered, although the test scenes need not be mapped."""
    if settings.held_out_of:
        return _held_out(settings, model), []
    if not settings.test.test:
        return None, []
    reference = open_test(
        settings.test, model.feature_set, model.ranges, model.legend, regions=True
    )
    found = reference.compare(
        lambda scene, piece: delivered_at(model, scene, piece.window, settings.majority, piece.at),
        {name: summary.areas for name, summary in maps.items()},
        job.threads,
        job.progress,
    )
    notes = reference.all_notes()
    if settings.test.model_file and not found.design:
        notes.append(
            "A saved model does not know where it was trained. If the test labels overlap its "
            "training labels, the test accuracy is too high."
        )
    return Test(**dict(found), source="labels"), notes


def _held_out(settings: Assess, model: Model) -> Test:
    held, tally = TrainingSet.load(layout.SAMPLES).held_out, GroupedConfusion(len(model.legend))
    for number, (name, spec) in enumerate(settings.held_out_of.items()):
        scene, own = model.feature_set.bind(name, open_spec(spec)), held[held.scenes == number]
        rows, columns = (own.places - Lattice.of(scene.grid, name)[1:]).T
        for window in scene.tiles():
            down, across = rows - window.row_off, columns - window.col_off
            inside = (down >= 0) & (down < window.height) & (across >= 0) & (across < window.width)
            if inside.any():
                at, here = (down * window.width + across)[inside], own[inside]
                mapped = delivered_at(model, scene, window, settings.majority, at)
                tally.add(*(values[mapped >= 0] for values in (here.regions, mapped, here.classes)))
    found, names = accuracy_metrics(tally), [entry.name for entry in model.legend.classes]
    return Test(**dict(found), pixels=int(np.sum(found.confusion)), classes=names, source="holdout")
