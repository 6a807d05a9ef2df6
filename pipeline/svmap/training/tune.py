"""Choose a model's parameters by cross-validation, and score other classifiers beside it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from svmap.analysis.estimates import AccuracyMetrics
from svmap.classifiers.fit import Impossible
from svmap.classifiers.method import Params
from svmap.classifiers.registry import BASELINES
from svmap.errors import counted, describe, listing
from svmap.progress import ProgressFactory
from svmap.training.calibrate import fit_aoa_threshold, fit_platt
from svmap.training.choice import stable_candidate
from svmap.training.cv import score
from svmap.training.folding import Folding
from svmap.training.record import (
    Baseline,
    CandidateScore,
    Comparison,
    Kind,
    Tuned,
    Tuning,
    Validation,
)
from svmap.training.search import Candidate, Search, best_candidate

_LEAST_RECALL = 0.1  # the share of a class, below which the model is said to miss it
_BASELINE_C = 10.0  # one value: a search would cost more than the SVM's own
_SAMPLES_PER_TREE = 5000


def tune(
    folding: Folding,
    threads: int,
    progress: ProgressFactory,
    params: Params | None = None,
    aoa_threshold: float | None = None,
) -> Tuned:
    """Search the grid, and calibrate the chosen candidate on its held-out results.

    With `params`, only those are validated, and only once. A given threshold is kept.
    """
    folding.require_searchable()
    method, settings, data = folding.method, folding.settings, folding.data()
    search = Search(method, data, threads, settings.metric, progress=progress)
    candidates = search.run(folding.model.axes()) if params is None else [search.alone(params)]
    chosen = stable_candidate(candidates, data.truth, folding.units(data), settings.metric)
    values = chosen.result.decision_values
    if values is None:  # Only a grid of one candidate keeps them.
        values = search.held_out_values(chosen.params)
    metrics = folding.metrics(data, chosen.result.predicted)
    notes = [*folding.notes, *_notes(folding, search, candidates, metrics)]
    del search  # Its matrices are large.

    shuffled: float | None = metrics.accuracy if params is None else None
    if settings.split != "pixels" and params is None:
        again = Search(method, folding.data(shuffled=True), threads, progress=progress)
        try:
            shuffled = again.alone(chosen.params).score
        except Impossible:  # On those other folds. The figure is only for comparison.
            shuffled = None
    tuning = Tuning(
        kind=Kind(
            classifier=method.classifier,
            kernel=method.kernel if method.is_svm else None,
            multiclass=folding.model.multiclass if method.is_svm else None,
            class_weight=method.class_weight,
        ),
        params=chosen.params,
        best=best_candidate(candidates).params,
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
            score=chosen.score,
            independent=len(folding.dependent) < data.n_classes,
            dependent_classes=[folding.training.classes[at].name for at in folding.dependent],
        ),
        notes=notes,
    )
    others = np.where(np.arange(data.n_classes) == data.truth[:, None], np.nan, values)
    return Tuned(
        tuning=tuning,
        scaling=folding.scaling,
        platt_coef=fit_platt(values, data.truth),
        aoa_threshold=aoa_threshold or fit_aoa_threshold(data, threads),
        rows=folding.rows[data.tested],
        predicted=chosen.result.predicted,
        margins=np.nan_to_num(np.fmin.reduce(others, axis=1)),
    )


def _notes(
    folding: Folding, search: Search, candidates: list[Candidate], metrics: AccuracyMetrics
) -> Iterator[str]:
    if left_out := search.left_out:
        yield (
            f"The search left out {counted(len(left_out), 'parameter setting')}, such as "
            f"{describe(left_out[0].params)}. {left_out[0].impossible}"
        )
    if (folds := len(search.data.splits)) < folding.settings.folds:
        yield f"The labels have too few {folding.settings.split} for more than {folds} folds."
    if stuck := [f"({describe(c.params) or 'all'})" for c in candidates if not c.result.converged]:
        yield f"The solver did not converge at {listing(stuck, 4)}, so the score there is rough."
    recalls = enumerate(metrics.producers)
    if missed := [at for at, recall in recalls if recall and recall.value < _LEAST_RECALL]:
        yield (
            f"In validation, the model finds under {_LEAST_RECALL:.0%} of class "
            f"{folding.training.legend.names(missed)}. To map more of a rare class, label more of "
            "it, or set `model.class_weight` and `validation.metric`."
        )


def compare(folding: Folding, threads: int, progress: ProgressFactory) -> Comparison:
    """Score the classic classifiers and a random forest, with the model's class weights."""
    data, found, report = folding.data(), {}, progress("Comparing other classifiers")
    for name in BASELINES:
        method = replace(folding.method, classifier=name, samples_per_tree=_SAMPLES_PER_TREE)
        candidates = Search(method, data, threads).run({"C": [_BASELINE_C]})
        predicted = best_candidate(candidates).result.predicted
        found[name] = Baseline(
            accuracy=folding.metrics(data, predicted).overall,
            score=score(folding.settings.metric, predicted, data.truth),
        )
        report(len(found), len(BASELINES))
    return Comparison(baselines=found)
