"""Stage: score the model on the test set, and gather every figure into summary.json."""

from pathlib import Path
from typing import Any

import numpy as np

from svmap import __version__
from svmap.accuracy.confusion import confusion, scores
from svmap.errors import listing
from svmap.files import write_json
from svmap.model.file import load_model
from svmap.model.model import NO_CLASS, Model
from svmap.workflow import layout, receipts
from svmap.workflow.job import Job
from svmap.workflow.settings import Assess
from svmap.workflow.training_set import TrainingSet


def run(job: Job) -> None:
    settings, model = Assess.read(job.settings), load_model(layout.MODEL)
    training, classes = model.training, model.legend.classes
    test, test_notes = _test(settings, model, job)
    results = {name: receipts.read(name) for name in settings.maps}
    maps = {name: result.summary for name, result in results.items() if result.summary}

    notes = [*training.notes, *training.tuning.notes, *test_notes]
    notes += [note for summary in maps.values() for note in summary.notes]
    if earlier := sorted({path.stem for path in layout.MAPS.glob("*.tif")} - set(maps)):
        notes.append(
            f"These files in maps/ are not from this run: {listing(f'{n}.tif' for n in earlier)}."
        )
    summary = {
        "version": __version__,
        "classes": [
            {
                "code": c.code,
                "name": c.name,
                "color": c.color,
                "training_pixels": pixels,
                "training_regions": regions,
            }
            for c, pixels, regions in zip(classes, training.pixels, training.regions, strict=True)
        ],
        "model": {
            "classifier": "svm",
            "params": training.tuning.params,
            "features": model.recipe.names,
            "support_vectors": len(model.svm.vectors),
            "file": settings.test.model_file and Path(settings.test.model_file).name,
        },
        "validation": training.tuning.validation.model_dump(),
        "test": test,
        "maps": {name: summary.model_dump(exclude={"notes"}) for name, summary in maps.items()},
        "failed": {name: result.error for name, result in results.items() if not result.summary},
        "notes": list(dict.fromkeys(notes)),
    }
    write_json(layout.SUMMARY, summary)


def _test(settings: Assess, model: Model, job: Job) -> tuple[dict[str, Any] | None, list[str]]:
    names, notes = [entry.name for entry in model.legend.classes], []
    if settings.holdout:
        held = TrainingSet.load(layout.SAMPLES).held_out
        scaled = model.scaling(held.features.T, len(held))
        matrix = _confusion(model.predict_scaled(scaled), held.classes, len(names))
    elif settings.test.test:
        from svmap.workflow.testing import (
            TestLabels,
        )  # Vector libraries take half a second to load.

        labels = TestLabels.open(settings.test, model.recipe, model.ranges, model.legend)
        names += labels.unknown
        matrix = np.zeros((len(names), len(names)), np.int64)
        for survey in labels.surveys:
            for piece in survey.pieces(
                labels.positions, job.watch(f"Testing on {survey.scene.name}")
            ):
                matrix += _confusion(
                    model.predict(piece.patch, piece.at), piece.classes, len(names)
                )
        notes = labels.all_notes()
    else:
        return None, []
    return {
        "source": "holdout" if settings.holdout else "labels",
        "pixels": int(matrix.sum()),
        "accuracy": scores(matrix).overall,
        "classes": names,
        "confusion": matrix.tolist(),
    }, notes


def _confusion(mapped: np.ndarray, reference: np.ndarray, size: int) -> np.ndarray:
    return confusion(mapped[mapped != NO_CLASS], reference[mapped != NO_CLASS], size)
