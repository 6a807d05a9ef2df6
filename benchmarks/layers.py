"""Probabilities against scikit-learn's calibrated SVC, and novelty against its neighbour search."""

from functools import partial

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import StratifiedKFold
from sklearn.neighbors import NearestNeighbors
from sklearn.svm import SVC

import peers
from harness import Table, timed, times
from predict import CASES, PEER_PIXELS
from svmap.classifiers.fit import fit
from svmap.classifiers.method import Method
from svmap.classifiers.predictor.predictor import Predictor
from svmap.training.applicability import Nearest, spread_of
from svmap.training.calibrate import fit_platt
from svmap.training.cv import CVData
from svmap.training.search import Search


def run(cores):
    columns = ["Probabilities", "scikit-learn", "Ratio", "Novelty", "scikit-learn", "Ratio"]
    table = Table("Layers, thousand pixels a second", ["Data", *columns])
    for name, load, C, gamma in (*CASES[:3], *CASES[6:]):
        if (data := load()) is None:
            table.add(name, "data missing")
            continue
        X, y, pixels = data.X, np.unique(data.y, return_inverse=True)[1], data.pixels
        step, params = len(pixels) // PEER_PIXELS, {"C": C, "gamma": gamma}
        part, cv = (
            np.ascontiguousarray(pixels[::step]),
            StratifiedKFold(3, shuffle=True, random_state=0),
        )

        folded = CVData(X, y, list(cv.split(X, y)))
        platt_coef = fit_platt(
            Search(Method(), folded, cores).alone(params).result.decision_values, folded.truth
        )
        predictor = Predictor(fit(Method(), params, X, y).classifier)
        calibrated = CalibratedClassifierCV(SVC(**params), cv=cv, ensemble=False).fit(X, y)
        _, ours = timed(partial(predictor.with_probabilities, pixels, platt_coef, cores), 5)
        _, theirs = timed(partial(peers.on_all_cores(calibrated.predict_proba, cores), part), 2)
        cells = _rates(len(pixels) / ours, len(part) / theirs)

        spread = spread_of(X)
        found, ours = timed(partial(Nearest(X, spread), pixels, threads=cores), 5)
        known, asked, searches = (X / spread).astype("f4"), (part / spread).astype("f4"), []
        for algorithm in ("kd_tree", "brute"):  # whichever is quicker
            search = NearestNeighbors(n_neighbors=1, algorithm=algorithm, n_jobs=cores).fit(known)
            searches.append(timed(partial(search.kneighbors, asked), 2))
        (expected, _), theirs = min(searches, key=lambda search: search[1])
        cells += _rates(len(pixels) / ours, len(part) / theirs)
        cells[-1] += table.require(np.allclose(found[::step], expected[:, 0], 1e-3, 1e-3))
        table.add(name, *cells)
    return table


def _rates(ours, theirs):
    return [f"{ours / 1000:,.0f}", f"{theirs / 1000:,.0f}", times(ours / theirs)]
