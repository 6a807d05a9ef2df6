"""Cross-validate the grid, choose its best parameters, and learn from their held-out results."""

from collections.abc import Iterator

import numpy as np

from svmap.analysis.estimates import AccuracyMetrics
from svmap.classifiers.fit import Impossible
from svmap.errors import describe, listing
from svmap.progress import ProgressFactory
from svmap.training.calibrate import fit_aoa_threshold, fit_platt
from svmap.training.folding import Folding
from svmap.training.record import CandidateScore, Kind, Tuned, Tuning, Validation
from svmap.training.search import Candidate, Search, best_candidate

_HARDLY = 0.1  # the share of a class, below which the model is said to miss it


def tune(folding: Folding, threads: int, progress: ProgressFactory) -> Tuned:
    folding.require_searchable()
    method, settings, data = folding.method, folding.settings, folding.data()
    search = Search(method, data, threads, settings.metric, progress=progress)
    candidates = search.run(folding.model.axes())
    best = best_candidate(candidates)
    values = best.result.decision_values
    if values is None:  # Only a grid of one candidate keeps them.
        values = search.held_out_values(best.params)
    metrics = folding.metrics(data, best.result.predicted)
    notes = [*folding.notes, *_notes(folding, search, candidates, metrics)]
    del search  # Its matrices are large.

    shuffled: float | None = metrics.accuracy
    if settings.split != "pixels":
        again = Search(method, folding.data(shuffled=True), threads, progress=progress)
        try:
            shuffled = again.alone(best.params).score
        except Impossible:  # On those other folds. The figure is only for comparison.
            shuffled = None
    tuning = Tuning(
        kind=Kind(
            classifier=method.classifier,
            kernel=method.kernel if method.is_svm else None,
            multiclass=folding.model.multiclass if method.is_svm else None,
            class_weight=method.class_weight,
        ),
        params=best.params,
        grid=[
            CandidateScore(params=c.params, score=c.score, converged=c.result.converged)
            for c in candidates
        ],
        validation=Validation(
            **dict(metrics),
            split=settings.split,
            folds=len(data.splits),
            pixel_split_accuracy=shuffled,
            metric=settings.metric,
            score=best.score,
        ),
        notes=notes,
    )
    others = np.where(np.arange(data.n_classes) == data.truth[:, None], np.nan, values)
    return Tuned(
        tuning=tuning,
        scaling=folding.scaling,
        platt_coef=fit_platt(values, data.truth),
        aoa_threshold=fit_aoa_threshold(data, threads),
        rows=folding.rows[data.tested],
        predicted=best.result.predicted,
        margins=np.nan_to_num(np.fmin.reduce(others, axis=1)),
    )


def _notes(
    folding: Folding, search: Search, candidates: list[Candidate], metrics: AccuracyMetrics
) -> Iterator[str]:
    if search.left_out:
        yield search.note()
    if (folds := len(search.data.splits)) < folding.settings.folds:
        yield f"The labels have too few {folding.settings.split} for more than {folds} folds."
    if stuck := [f"({describe(c.params) or 'all'})" for c in candidates if not c.result.converged]:
        yield f"The solver did not converge at {listing(stuck, 4)}, so the score there is rough."
    if missed := [at for at, own in enumerate(metrics.producers) if own and own.value < _HARDLY]:
        yield (
            f"In validation, the model finds under {_HARDLY:.0%} of class "
            f"{folding.training.legend.names(missed)}. To map more of a rare class, label more of "
            "it, or set `model.class_weight` and `validation.metric`."
        )
