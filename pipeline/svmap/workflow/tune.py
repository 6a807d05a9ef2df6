"""Stage: cross-validate the grid, choose a cell, and learn from its held-out results."""

import numpy as np

from svmap.accuracy.figures import Agreement
from svmap.errors import describe, listing
from svmap.labels.legend import Legend
from svmap.learn.calibrate import fit_odds, fit_reach
from svmap.learn.fit import Impossible
from svmap.learn.search import Cell, Search, best_cell
from svmap.model.record import GridCell, Kind, Tuning, Validation
from svmap.workflow import layout
from svmap.workflow.folding import Folding
from svmap.workflow.job import Job
from svmap.workflow.settings import Tune
from svmap.workflow.training_set import TrainingSet
from svmap.workflow.tuned import Tuned

_HARDLY = 0.1


def run(job: Job) -> None:
    settings, training = Tune.read(job.settings), TrainingSet.load(layout.SAMPLES)
    folding, validation = Folding.of(settings, training), settings.validation
    folding.require_searchable()
    method, data = folding.method, folding.folded()
    search = Search(method, data, job.threads, validation.metric, watch=job.watch)
    cells = search.run(settings.model.axes())
    best = best_cell(cells)
    leads = best.trial.leads
    if leads is None:  # Only a grid of one cell keeps them.
        leads = search.alone(best.params).trial.leads
    assert leads is not None
    notes = [*folding.notes, *_notes(search, cells, settings)]
    found = folding.agreement(data, best.trial.predicted)
    notes += _missed(found, training.legend)
    del search  # Its matrices are large.

    shuffled: float | None = found.accuracy
    if validation.split != "pixels":
        again = Search(method, folding.folded(shuffled=True), job.threads, watch=job.watch)
        try:
            shuffled = again.alone(best.params).score
        except Impossible:  # On those other folds. The figure is only for comparison.
            shuffled = None
    tuning = Tuning(
        kind=Kind(
            classifier=settings.model.classifier,
            kernel=settings.model.kernel if method.is_svm else None,
            multiclass=settings.model.multiclass if method.is_svm else None,
            class_weight=method.class_weight,
        ),
        params=best.params,
        grid=[GridCell(params=c.params, score=c.score, converged=c.trial.converged) for c in cells],
        validation=Validation(
            **dict(found),
            split=validation.split,
            folds=len(data.splits),
            pixel_split_accuracy=shuffled,
            metric=validation.metric,
            score=best.score,
        ),
        notes=notes,
    )
    rivals = np.where(np.arange(data.n_classes) == data.truth[:, None], np.nan, leads)
    Tuned(
        tuning=tuning,
        scaling=settings.scaling,
        odds=fit_odds(leads, data.truth).tolist(),
        reach=fit_reach(data, job.threads),
        rows=folding.rows[data.tested].tolist(),
        predicted=best.trial.predicted.tolist(),
        leads=np.nan_to_num(np.fmin.reduce(rivals, axis=1)).tolist(),
    ).write(layout.TUNING)


def _notes(search: Search, cells: list[Cell], settings: Tune) -> list[str]:
    notes, folds = [search.note()] if search.left_out else [], len(search.data.splits)
    if folds < settings.validation.folds:
        notes.append(
            f"The labels have too few {settings.validation.split} for more than {folds} folds."
        )
    if stuck := [f"({describe(c.params) or 'all'})" for c in cells if not c.trial.converged]:
        notes.append(
            f"The solver did not converge at {listing(stuck, 4)}, so the score there is rough."
        )
    return notes


def _missed(found: Agreement, legend: Legend) -> list[str]:
    missed = [at for at, own in enumerate(found.producers) if own and own.value < _HARDLY]
    return [
        f"In validation, the model finds under {_HARDLY:.0%} of class {legend.names(missed)}. "
        "To map more of a rare class, label more of it, or set `model.class_weight` and "
        "`validation.metric`."
    ] * bool(missed)
