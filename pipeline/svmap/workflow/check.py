"""Stage: refuse bad test labels, a bad saved model or a silent scheduler, before the long work."""

from svmap.errors import InputError
from svmap.files import write_text
from svmap.workflow import layout
from svmap.workflow.job import Job
from svmap.workflow.settings import Test


def run(job: Job) -> None:
    settings = Test.read(job.settings)
    if address := job.compute.scheduler:
        from svmap.maps.schedule import connect

        connect(address).close()
    if settings.test or settings.model_file:
        _check(settings, job)
    write_text(layout.CHECKED, "")


def _check(settings: Test, job: Job) -> None:
    # Imported here, because most of this stage's time would go on imports that it does not need.
    from svmap.workflow.testing import TestLabels
    from svmap.workflow.training_set import TrainingSet

    if settings.model_file:
        from svmap.model.file import load_model

        model = load_model(settings.model_file)
        labels = TestLabels.open(settings, model.recipe, model.ranges, model.legend)
    else:
        training = TrainingSet.load(layout.SAMPLES)
        labels = TestLabels.open(settings, training.facts.recipe, training.ranges, training.legend)
    pieces = (
        piece
        for survey in labels.surveys
        for piece in survey.pieces(labels.positions, job.watch("Checking the test labels"))
    )
    if not sum(len(piece.at) for piece in pieces) and settings.test:
        raise InputError(
            " ".join(
                [
                    "No test pixel is left.",
                    *labels.all_notes(),
                    "Give `test` labels of its own, on valid pixels.",
                ]
            )
        )
