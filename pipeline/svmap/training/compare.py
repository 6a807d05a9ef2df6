"""Other classifiers on the same folds, to show whether the chosen one was worth it."""

from dataclasses import replace

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from svmap.classifiers.registry import CLASSICS
from svmap.parallel import prefetch_map
from svmap.progress import ProgressFactory
from svmap.training.folding import Folding
from svmap.training.folds import Split
from svmap.training.metrics import score
from svmap.training.record import Baseline, Comparison
from svmap.training.search import Search, best_candidate

_C = 10.0  # one value: a search would cost more than the SVM's own
_TREES, _SAMPLES_PER_TREE = 100, 5000


def compare(folding: Folding, threads: int, progress: ProgressFactory) -> Comparison:
    """Score the classic classifiers and a random forest, with the model's class weights."""
    method, data, names = folding.method, folding.data(), (*CLASSICS, "random-forest")
    found, report = {}, progress("Comparing other classifiers")

    def forest(split: Split) -> np.ndarray:
        (train, test), labels = split, data.labels[split[0]]
        weights = dict(zip(labels.tolist(), method.weights(labels), strict=True))
        trees = RandomForestClassifier(
            _TREES,
            max_samples=_SAMPLES_PER_TREE if len(train) > _SAMPLES_PER_TREE else None,
            class_weight=weights if method.class_weight else None,
            random_state=folding.training.seed % 2**32,
        )
        return trees.fit(data.samples[train], labels).predict(data.samples[test])

    for name in names:
        if name in CLASSICS:
            search = Search(replace(method, classifier=name), data, threads)
            predicted = best_candidate(search.run({"C": [_C]})).result.predicted
        else:
            predicted = np.concatenate(
                list(prefetch_map(forest, data.splits, threads, 2 * threads))
            )
        found[name] = Baseline(
            accuracy=folding.metrics(data, predicted).overall,
            score=score(folding.settings.metric, predicted, data.truth),
        )
        report(len(found), len(names))
    return Comparison(baselines=found)
