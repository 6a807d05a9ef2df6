"""Stage: refuse bad test labels, a bad saved model or a silent scheduler, before the long work."""

import numpy as np

from svmap.errors import InputError
from svmap.files import write_text
from svmap.imagery.recipe import Recipe
from svmap.labels.legend import Legend
from svmap.progress import Watch
from svmap.workflow import layout
from svmap.workflow.job import Job
from svmap.workflow.settings import Test
from svmap.workflow.training_set import TrainingSet


def run(job: Job) -> None:
    # Most of this stage's time would go on imports, so each comes only when it is needed.
    settings = Test.read(job.settings)
    if address := job.compute.scheduler:
        from svmap.maps.schedule import connect

        connect(address).close()
    if settings.model_file:
        from svmap.model.file import load_model

        model = load_model(settings.model_file)
        known = model.recipe, model.ranges, model.legend
    else:
        training = TrainingSet.load(layout.SAMPLES)
        known = training.facts.recipe, training.ranges, training.legend
    if settings.test:
        count_test_pixels(settings, *known, job.watch)
    write_text(layout.CHECKED, "")


def count_test_pixels(
    settings: Test, recipe: Recipe, ranges: np.ndarray, legend: Legend, watch: Watch
) -> tuple[np.ndarray, list[str]]:
    """By class, with notes."""
    from svmap.workflow.testing import TestLabels

    labels = TestLabels.open(settings, recipe, ranges, legend)
    counts = np.zeros(len(legend) + len(labels.unknown), np.int64)
    for survey in labels.surveys:
        for piece in survey.pieces(labels.positions, watch("Checking the test labels")):
            counts += np.bincount(piece.classes, minlength=len(counts))
    if not counts.any():
        advice = "Give `test` labels of its own, on valid pixels."
        raise InputError(" ".join(["No test pixel is left.", *labels.all_notes(), advice]))
    return counts, labels.all_notes()
