"""Stage: score the model on the test set, and gather every figure into summary.json."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.windows import Window

from svmap import __version__
from svmap.accuracy.confusion import confusion, scores
from svmap.errors import listing
from svmap.files import write_json
from svmap.imagery.scene import Named
from svmap.imagery.sources import open_spec
from svmap.labels.paint import Lattice
from svmap.maps.majority import delivered
from svmap.model.file import load_model
from svmap.model.model import Model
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
    """Of the map as it is delivered, although the test scenes need not be mapped."""
    names, labels = [entry.name for entry in model.legend.classes], None
    if settings.held_out_of:
        references = _held_out(settings, model)
    elif settings.test.test:
        # Vector libraries take half a second to load.
        from svmap.workflow.testing import TestLabels

        labels = TestLabels.open(settings.test, model.recipe, model.ranges, model.legend)
        names += labels.unknown
        references = (
            (survey.scene, piece.window, piece.at, piece.classes)
            for survey in labels.surveys
            for piece in survey.pieces(
                labels.positions, job.watch(f"Testing on {survey.scene.name}")
            )
        )
    else:
        return None, []

    matrix = np.zeros((len(names), len(names)), np.int64)
    for scene, window, at, classes in references:
        wanted = np.zeros((window.height, window.width), np.bool_)
        wanted.flat[at] = True
        codes = delivered(model, scene, window, settings.majority, wanted)[0].ravel()[at]
        mapped = codes != model.nodata
        matrix += confusion(
            np.searchsorted(model.codes[:-1], codes[mapped]), classes[mapped], len(names)
        )
    return {
        "source": "labels" if labels else "holdout",
        "pixels": int(matrix.sum()),
        "accuracy": scores(matrix).overall,
        "classes": names,
        "confusion": matrix.tolist(),
    }, labels.all_notes() if labels else []


def _held_out(
    settings: Assess, model: Model
) -> Iterator[tuple[Named, Window, np.ndarray, np.ndarray]]:
    """Windows, with the flat positions and the classes of their held-out pixels."""
    held = TrainingSet.load(layout.SAMPLES).held_out
    for number, (name, spec) in enumerate(settings.held_out_of.items()):
        scene, own = model.recipe.bind(name, open_spec(spec)), held[held.scenes == number]
        rows, columns = (own.places - Lattice.of(scene.grid, name)[1:]).T
        for window in scene.tiles():
            down, across = rows - window.row_off, columns - window.col_off
            inside = (down >= 0) & (down < window.height) & (across >= 0) & (across < window.width)
            if inside.any():
                yield scene, window, (down * window.width + across)[inside], own.classes[inside]
