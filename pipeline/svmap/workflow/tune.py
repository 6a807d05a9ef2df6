"""Stage: cross-validate the grid, choose a cell, and learn from its held-out results."""

import numpy as np

from svmap.analysis.estimates import AccuracyMetrics
from svmap.classifiers.fit import Impossible
from svmap.errors import describe, listing
from svmap.labels.legend import Legend
from svmap.project import layout
from svmap.training.calibrate import fit_aoa_threshold, fit_platt
from svmap.training.record import CandidateScore, Kind, Tuning, Validation
from svmap.training.search import Candidate, Search, best_candidate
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
    search = Search(method, data, job.threads, validation.metric, progress=job.progress)
    candidates = search.run(settings.model.axes())
    best = best_candidate(candidates)
    decision_values = best.result.decision_values
    if decision_values is None:  # Only a grid of one cell keeps them.
        decision_values = search.alone(best.params).result.decision_values
    assert decision_values is not None
    notes = [*folding.notes, *_notes(search, candidates, settings)]
    found = folding.accuracy_metrics(data, best.result.predicted)
    notes += _missed(found, training.legend)
    del search  # Its matrices are large.

    shuffled: float | None = found.accuracy
    if validation.split != "pixels":
        again = Search(method, folding.folded(shuffled=True), job.threads, progress=job.progress)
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
        grid=[
            CandidateScore(params=c.params, score=c.score, converged=c.result.converged)
            for c in candidates
        ],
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
    baselines = np.where(np.arange(data.n_classes) == data.truth[:, None], np.nan, decision_values)
    Tuned(
        tuning=tuning,
        scaling=settings.scaling,
        platt_coef=fit_platt(decision_values, data.truth).tolist(),
        reach=fit_aoa_threshold(data, job.threads),
        rows=folding.rows[data.tested].tolist(),
        predicted=best.result.predicted.tolist(),
        decision_values=np.nan_to_num(np.fmin.reduce(baselines, axis=1)).tolist(),
    ).write(layout.TUNING)


def _notes(search: Search, candidates: list[Candidate], settings: Tune) -> list[str]:
    notes, folds = [search.note()] if search.left_out else [], len(search.data.splits)
    if folds < settings.validation.folds:
        notes.append(
            f"The labels have too few {settings.validation.split} for more than {folds} folds."
        )
    if stuck := [f"({describe(c.params) or 'all'})" for c in candidates if not c.result.converged]:
        notes.append(
            f"The solver did not converge at {listing(stuck, 4)}, so the score there is rough."
        )
    return notes


def _missed(found: AccuracyMetrics, legend: Legend) -> list[str]:
    missed = [at for at, own in enumerate(found.producers) if own and own.value < _HARDLY]
    return [
        f"In validation, the model finds under {_HARDLY:.0%} of class {legend.names(missed)}. "
        "To map more of a rare class, label more of it, or set `model.class_weight` and "
        "`validation.metric`."
    ] * bool(missed)
