"""The whole default grid with ten folds, and the final fit, through TunedSVC.fit."""

import contextlib
import signal
from functools import partial

import numpy as np
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.svm import SVC

import peers
import tables
from harness import Table, timed, times
from svmap import TunedSVC
from svmap.classifiers.method import DEFAULT_CS, DEFAULT_GAMMAS

CASES = [("Raleigh", tables.raleigh), ("Statlog", tables.statlog), ("Digits †", tables.digits)]
GRID = {"C": DEFAULT_CS, "gamma": DEFAULT_GAMMAS}
CV = StratifiedKFold(10, shuffle=True, random_state=0)


def run(cores):
    columns = ["Data", "Samples", "svmap", "scikit-learn", "intelex", "Against scikit-learn"]
    columns += ["Against the fastest", "svmap on 1 core", "Largest score difference"]
    table = Table(
        "Search, seconds for 110 parameter pairs × 10 folds", [*columns, "Winner's shortfall"]
    )
    for name, load in CASES:
        X, y, _ = load()
        ours, seconds = timed(partial(TunedSVC(**GRID, cv=CV, n_jobs=cores).fit, X, y), 3)
        _, alone = timed(partial(TunedSVC(**GRID, cv=CV, n_jobs=1).fit, X, y), 2)
        theirs, plain = timed(partial(GridSearchCV(SVC(), GRID, cv=CV, n_jobs=cores).fit, X, y))
        ratios, intelex = {"scikit-learn": plain / seconds}, "missing"
        if (svc := peers.intelex_svc(1)) is not None:
            intelex = f"over {plain:.0f}"
            with _at_most(plain):  # From then on it cannot be the fastest peer.
                _, taken = timed(partial(GridSearchCV(svc, GRID, cv=CV, n_jobs=cores).fit, X, y))
                ratios["intelex"], intelex = taken / seconds, f"{taken:.0f}"
        table.ratios[f"Search: {name}"] = ratios

        expected = theirs.cv_results_["mean_test_score"]
        difference = np.abs(ours.cv_results_["mean_test_score"] - expected).max()
        shortfall = expected.max() - expected[ours.best_index_]
        table.add(
            name,
            f"{len(X):,} × {X.shape[1]}",
            f"{seconds:.2f}",
            f"{plain:.0f}",
            intelex,
            times(ratios["scikit-learn"]),
            times(min(ratios.values())),
            f"{alone:.2f} ({alone / seconds:.2f}×)",
            f"{difference:.4f}" + table.require(difference <= 0.005),
            f"{shortfall:.4f}" + table.require(shortfall <= 0.002),
        )
    return table


class _TimeIsUp(BaseException):
    pass


@contextlib.contextmanager
def _at_most(seconds):
    """joblib ends its workers when the caller is interrupted."""

    def interrupt(*_):
        raise _TimeIsUp

    signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    with contextlib.suppress(_TimeIsUp):
        yield
    signal.setitimer(signal.ITIMER_REAL, 0)
