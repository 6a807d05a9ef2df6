"""Stage: cross-validate the grid of C and gamma, and choose a cell."""

from typing import NamedTuple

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


class ValidationSet(NamedTuple):
    rows: np.ndarray  # of the training samples
    groups: np.ndarray
    notes: list[str]


def validation_set(settings: Tune, training: TrainingSet) -> ValidationSet:
    samples, rows, notes = training.samples, np.arange(len(training.samples)), []
    if len(samples) > MAX_SAMPLES:
        if not all(axis and len(set(axis)) == 1 for axis in (settings.C, settings.gamma)):
            raise InputError(
                f"A search takes at most {MAX_SAMPLES:,} pixels, and the sample has "
                f"{len(samples):,}. Lower `sampling.total`, or give `model.C` and `model.gamma` "
                "one value each."
            )
        notes.append(f"Validation used {MAX_SAMPLES:,} of the {len(samples):,} training pixels.")
        shares = quotas(np.bincount(samples.classes), MAX_SAMPLES)
        rows = lowest(samples.classes, samples.priorities, shares)
    groups, group_notes = fold_groups(samples[rows], settings.validation, training.legend)
    if len(np.unique(groups)) == 1:
        raise InputError("All training pixels fall in one block. Lower `validation.block_size`.")
    return ValidationSet(rows, groups, group_notes + notes)


def run(job: Job) -> None:
    settings, training = Tune.read(job.settings), TrainingSet.load(layout.SAMPLES)
    rows, groups, notes = validation_set(settings, training)
    samples, features = training.samples[rows], training.scaled(settings.scaling)[1][rows]

    def folded(groups: np.ndarray) -> CrossValidation:
        folds = assign_folds(samples.classes, groups, settings.validation.folds, settings.seed)
        return CrossValidation(features, samples.classes, as_splits(folds), job.threads)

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
        notes=notes,
    )
    write_text(layout.TUNING, tuning.model_dump_json())
