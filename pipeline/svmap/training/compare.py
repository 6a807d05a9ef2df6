"""Other classifiers on the same folds, to show whether the chosen one was worth it."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from svmap.classifiers.method import Method
from svmap.classifiers.registry import CLASSICS
from svmap.training.cv import CVData
from svmap.training.folds import Split
from svmap.training.search import Search, best_candidate

BASELINES = (*CLASSICS, "random-forest")
_C = 10.0  # one value: a search would cost more than the SVM's own
_TREES, _SAMPLES_PER_TREE = 100, 5000


def baselines(method: Method, data: CVData, seed: int, threads: int) -> Iterator[np.ndarray]:
    """Held-out labels from each of RIVALS in turn, with `method`'s class weights."""
    for name in CLASSICS:
        search = Search(replace(method, classifier=name), data, threads)
        yield best_candidate(search.run({"C": [_C]})).result.predicted

    def forest(split: Split) -> np.ndarray:
        (train, test), labels = split, data.labels[split[0]]
        weights = dict(zip(labels.tolist(), method.weights(labels), strict=True))
        trees = RandomForestClassifier(
            _TREES,
            max_samples=_SAMPLES_PER_TREE if len(train) > _SAMPLES_PER_TREE else None,
            class_weight=weights if method.class_weight else None,
            random_state=seed % 2**32,
        )
        return trees.fit(data.samples[train], labels).predict(data.samples[test])

    with ThreadPoolExecutor(threads) as pool:
        yield np.concatenate(list(pool.map(forest, data.splits)))
