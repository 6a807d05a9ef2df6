"""Stage: cross-validate the grid of C and gamma, and choose a cell."""

import numpy as np

from svmap.accuracy.confusion import confusion
from svmap.errors import InputError, listing
from svmap.files import write_text
from svmap.labels.groups import fold_groups
from svmap.labels.sampling import lowest, quotas
from svmap.learn.crossval import MAX_SAMPLES, CrossValidation
from svmap.learn.folds import as_splits, assign_folds
from svmap.learn.search import best_cell, search
from svmap.model.record import GridCell, Tuning, Validation
from svmap.workflow import layout
from svmap.workflow.job import Job
from svmap.workflow.settings import Tune
from svmap.workflow.training_set import TrainingSet


def run(job: Job) -> None:
    settings, training = Tune.read(job.settings), TrainingSet.load(layout.SAMPLES)
    _, features = training.scaled(settings.scaling)
    samples, notes = training.samples, []
    if len(samples) > MAX_SAMPLES:
        if not (
            settings.C and settings.gamma and len({*settings.C}) == len({*settings.gamma}) == 1
        ):
            raise InputError(
                f"A search takes at most {MAX_SAMPLES:,} pixels, and the sample has "
                f"{len(samples):,}. Lower `sampling.total`, or give `model.C` and `model.gamma` "
                "one value each."
            )
        notes.append(f"Validation used {MAX_SAMPLES:,} of the {len(samples):,} training pixels.")
        kept = lowest(
            samples.classes, samples.priorities, quotas(np.bincount(samples.classes), MAX_SAMPLES)
        )
        samples, features = samples[kept], features[kept]

    def folded(groups: np.ndarray) -> CrossValidation:
        folds = assign_folds(samples.classes, groups, settings.validation.folds, settings.seed)
        if not folds.any():
            raise InputError("All training pixels fall in one fold. Label more than one place.")
        return CrossValidation(features, samples.classes, as_splits(folds), job.threads)

    groups, group_notes = fold_groups(samples, settings.validation, training.legend)
    validation = folded(groups)
    cells = search(validation, settings.C, settings.gamma, watch=job.watch)
    best, truth, folds = best_cell(cells), validation.truth, len(validation.starts) - 1
    del validation  # Its matrices are large.
    shuffled = best
    if settings.validation.split != "pixels":
        (shuffled,) = search(
            folded(np.arange(len(samples))), [best.C], [best.gamma], watch=job.watch
        )

    if folds < settings.validation.folds:
        notes.append(
            f"The labels have too few {settings.validation.split} for more than {folds} folds."
        )
    if stuck := [
        f"C = {cell.C:g} with gamma = {cell.gamma:g}" for cell in cells if not cell.converged
    ]:
        notes.append(
            f"The solver did not converge at {listing(stuck, 4)}, so the score there is rough."
        )
    tuning = Tuning(
        params={"C": best.C, "gamma": best.gamma},
        grid=[
            GridCell(
                params={"C": cell.C, "gamma": cell.gamma},
                score=cell.score,
                converged=cell.converged,
            )
            for cell in cells
        ],
        validation=Validation(
            split=settings.validation.split,
            folds=folds,
            accuracy=best.score,
            pixel_split_accuracy=shuffled.score,
            confusion=confusion(best.predicted, truth, len(training.legend)).tolist(),
        ),
        notes=group_notes + notes,
    )
    write_text(layout.TUNING, tuning.model_dump_json())
