"""The whole default grid with ten folds, and the final fit, through TunedSVC.fit."""

from functools import partial

import numpy as np
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.svm import SVC

import peers
import tables
from harness import Table, timed, times
from svmap import TunedSVC
from svmap.learn.search import DEFAULT_CS, DEFAULT_GAMMAS

CASES = [("Raleigh", tables.raleigh), ("Statlog", tables.statlog), ("Digits †", tables.digits)]


def run(cores):
    columns = ["Data", "Samples", "svmap", "scikit-learn", "intelex", "Against scikit-learn"]
    table = Table(
        "Search, seconds for 110 cells × 10 folds",
        [
            *columns,
            "Against the fastest",
            "svmap on 1 core",
            "Largest score difference",
            "Winner's shortfall",
        ],
    )
    grid = {"C": DEFAULT_CS, "gamma": DEFAULT_GAMMAS}
    cv = StratifiedKFold(10, shuffle=True, random_state=0)
    for name, load in CASES:
        X, y, _ = load()
        ours, seconds = timed(partial(TunedSVC(**grid, cv=cv, n_jobs=cores).fit, X, y), 3)
        _, alone = timed(partial(TunedSVC(**grid, cv=cv, n_jobs=1).fit, X, y), 2)
        theirs, taken = {}, {}
        for who, svc in (("scikit-learn", SVC()), ("intelex", peers.intelex_svc(1))):
            if svc is not None:
                theirs[who], taken[who] = timed(
                    partial(GridSearchCV(svc, grid, cv=cv, n_jobs=cores).fit, X, y)
                )
        expected = theirs["scikit-learn"].cv_results_["mean_test_score"]
        difference = np.abs(ours.cv_results_["mean_test_score"] - expected).max()
        shortfall = expected.max() - expected[ours.best_index_]
        ratios = table.ratios[f"Search: {name}"] = {
            who: time / seconds for who, time in taken.items()
        }
        table.add(
            name,
            f"{len(X):,} × {X.shape[1]}",
            f"{seconds:.2f}",
            *(
                f"{taken[who]:.0f}" if who in taken else "missing"
                for who in ("scikit-learn", "intelex")
            ),
            times(ratios["scikit-learn"]),
            times(min(ratios.values())),
            f"{alone:.2f} ({alone / seconds:.2f}×)",
            f"{difference:.4f}" + table.require(difference <= 0.005),
            f"{shortfall:.4f}" + table.require(shortfall <= 0.002),
        )
    return table
