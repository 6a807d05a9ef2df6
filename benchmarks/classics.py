"""The classic classifiers' predictions, on the float32 samples that a scene gives."""

import time
from functools import partial

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression, Perceptron
from sklearn.neighbors import NearestCentroid

import tables
from harness import Table, timed, times
from svmap.classifiers.fit import fit
from svmap.classifiers.method import Method
from svmap.classifiers.predictor.predictor import Predictor

PEERS = {
    "maximum-likelihood": QuadraticDiscriminantAnalysis(tol=1e-12),
    "minimum-distance": NearestCentroid(),
    "lda": LinearDiscriminantAnalysis(),
    "logistic": LogisticRegression(max_iter=1000),
    "perceptron": Perceptron(),
}
CASES = {
    "Raleigh, 5 features": tables.raleigh,
    "Statlog, 36": tables.statlog,
    "Mixture, 200 †": partial(tables.mixture, 12_000, 200, 16, 3.0),
}


def run(cores):
    table = Table("Classic classifiers, million pixels a second", ["Classifier", *CASES])
    for name, peer in PEERS.items():
        cells = []
        for load in CASES.values():
            X, y, pixels = load()
            X, y = X.astype(float), np.unique(y, return_inverse=True)[1]
            predictor = Predictor(
                fit(Method(name), {"C": 1.0} if name == "logistic" else {}, X, y).classifier
            )
            pixels = np.asfortranarray(pixels)
            time.sleep(0.5)  # The fit's BLAS threads spin for a while, and would take the cores.
            labels, ours = timed(partial(predictor, pixels, cores), 7)
            _, theirs = timed(partial(peer.fit(X, y).predict, pixels), 3)
            right = table.require(np.array_equal(labels, peer.predict(pixels.astype(float))))
            cells.append(f"{len(pixels) / ours / 1e6:.1f} ({times(theirs / ours)}){right}")
        table.add(f"`{name}`", *cells)
    return table
