"""Pixels a second through a random forest of 100 trees, from an array in memory."""

from functools import partial

import numpy as np
from sklearn.ensemble import RandomForestClassifier

import peers
import tables
from harness import Table, timed, times
from svmap.classifiers.forest import Forest
from svmap.classifiers.kinds import predictor_for

CASES = [
    ("Raleigh", tables.raleigh),
    ("Statlog", tables.statlog),
    ("Indian Pines", tables.pines),
    ("Mixture, 8 features †", partial(tables.mixture, 4000, 8, 5)),
    ("Mixture, 16 features †", partial(tables.mixture, 6000, 16, 15, 1.4)),
    ("Mixture, 30,000 samples †", partial(tables.mixture, 30_000, 10, 8)),
]


def run(cores):
    columns = ["Data", "Nodes", "svmap", "scikit-learn", "intelex", "ONNX", "Against scikit-learn"]
    table = Table(
        "Random forest, thousand pixels a second",
        [*columns, "Against the fastest", "Labels that differ"],
    )
    for name, load in CASES:
        if (data := load()) is None:
            table.add(name, "data missing")
            continue
        labels = np.unique(data.y, return_inverse=True)[1]
        fitted = RandomForestClassifier(random_state=0, n_jobs=cores).fit(data.X, labels)
        forest, intelex = Forest.from_sklearn(fitted), peers.intelex_forest(cores)
        runs = {
            "svmap": (
                partial(predictor_for(forest), threads=cores),
                np.asfortranarray(data.pixels),
            ),
            "scikit-learn": (fitted.predict, data.pixels),
            "intelex": (intelex is not None and intelex.fit(data.X, labels).predict, data.pixels),
            "ONNX": (peers.onnx_predict(fitted, data.X, cores), data.pixels),
        }
        rates = {
            who: len(pixels) / timed(partial(predict, pixels), 3)[1]
            for who, (predict, pixels) in runs.items()
            if predict
        }
        # With several jobs, scikit-learn adds the trees in any order, which can tip a tie.
        expected = fitted.set_params(n_jobs=1).predict(data.pixels)
        wrong = int((runs["svmap"][0](data.pixels) != expected).sum())
        ratios = {who: rates["svmap"] / rate for who, rate in rates.items() if who != "svmap"}
        table.add(
            name,
            f"{len(forest.links):,}",
            *(f"{rates[who] / 1000:,.0f}" if who in rates else "missing" for who in runs),
            times(ratios["scikit-learn"]),
            times(min(ratios.values())),
            f"{wrong}{table.require(not wrong)}",
        )
    return table
