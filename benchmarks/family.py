"""The other SVMs through TunedSVC: the search over each default grid, and then prediction."""

from functools import partial

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC, NuSVC

import peers
import tables
from harness import Table, timed, times
from svmap import TunedSVC
from svmap.classifiers.method import DEFAULT_CS, DEFAULT_GAMMAS

CV = StratifiedKFold(5, shuffle=True, random_state=0)
VARIANTS = {
    "Linear": ({"kernel": "linear"}, SVC(kernel="linear")),
    "Polynomial": ({"kernel": "poly"}, SVC(kernel="poly")),
    "Sigmoid": ({"kernel": "sigmoid"}, SVC(kernel="sigmoid")),
    "nu, RBF": ({"nu": "auto", "gamma": DEFAULT_GAMMAS}, NuSVC()),
    # With a larger C, scikit-learn's search would take most of an hour.
    "One-vs-all, RBF": (
        {"multiclass": "one-vs-all", "C": DEFAULT_CS[:7]},
        OneVsRestClassifier(SVC()),
    ),
}


def run(cores):
    columns = ["Data", "Variant", "Candidates", "Search, s", "scikit-learn, s", "Ratio"]
    columns += ["Largest score difference", "Thousand pixels a second", "scikit-learn", "Ratio"]
    table = Table("The SVM family", [*columns, "Labels that differ"])
    for name, load in (("Raleigh", tables.raleigh), ("Statlog", tables.statlog)):
        X, y, pixels = load()
        for variant, (options, svc) in VARIANTS.items():
            fit = partial(TunedSVC(**options, cv=CV, n_jobs=cores).fit, X, y)
            ours, seconds = timed(fit, 3)
            prefix = "estimator__" * isinstance(svc, OneVsRestClassifier)
            grid = [{prefix + k: [v] for k, v in c.items()} for c in ours.cv_results_["params"]]
            search = partial(GridSearchCV(svc, grid, cv=CV, n_jobs=cores).fit, X, y)
            theirs, plain = timed(search)
            if plain < 10:  # Then noise matters, so it gets as many tries.
                plain = min(plain, timed(search, 2)[1])
            scores = [search.cv_results_["mean_test_score"] for search in (ours, theirs)]
            difference = np.abs(scores[0] - scores[1]).max()

            same = clone(svc).set_params(**{prefix + k: v for k, v in ours.best_params_.items()})
            step, predict = len(pixels) // 20_000, peers.on_all_cores(same.fit(X, y).predict, cores)
            labels, quick = timed(partial(ours.predict, pixels), 7)
            expected, slow = timed(partial(predict, pixels[::step]), 2)
            rates, wrong = (len(labels) / quick, len(expected) / slow), labels[::step] != expected
            table.add(
                name,
                variant,
                len(grid),
                f"{seconds:.2f}",
                f"{plain:.1f}",
                times(plain / seconds),
                f"{difference:.4f}" + table.require(difference <= 0.005),
                *(f"{rate / 1000:,.0f}" for rate in rates),
                times(rates[0] / rates[1]),
                f"{wrong.sum()}" + table.require(not wrong.any()),
            )
    return table
