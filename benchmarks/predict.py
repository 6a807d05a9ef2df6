"""Pixels a second from an array in memory, through TunedSVC.predict."""

from functools import partial

import numpy as np
from sklearn.svm import SVC

import peers
import tables
from harness import Table, timed, times
from svmap import TunedSVC

PEER_PIXELS = 20_000

# The first three have the parameters that score best, or Statlog's known ones.
CASES = [
    ("Raleigh", tables.raleigh, 0.5, 8),
    ("Statlog", tables.statlog, 16, 1),
    ("Indian Pines", tables.pines, 32, 2**-5),
    ("Raleigh, C = 2^15", tables.raleigh, 2**15, 0.5),
    ("Mixture, 40 classes", partial(tables.mixture, 10_000, 10, 40, 0.6), 8, 0.5),
    ("Mixture, small", partial(tables.mixture, 400, 4, 2), 8, 0.5),
    ("Mixture, 8 features †", partial(tables.mixture, 4000, 8, 5), 32, 0.5),
    ("Mixture, 16 features †", partial(tables.mixture, 6000, 16, 15, 1.4), 2, 2),
    ("Mixture, 80 features †", partial(tables.mixture, 3000, 80, 9, 3.0), 8, 0.125),
]


def run(cores):
    columns = ["Data", "Features", "Classes", "SVs", "svmap", "scikit-learn", "intelex", "ONNX"]
    table = Table(
        "Prediction, thousand pixels a second",
        [*columns, "Against scikit-learn", "Against the fastest", "Labels that differ"],
    )
    for name, load, C, gamma in CASES:
        if (data := load()) is None:
            table.add(name, "data missing")
            continue
        svc = SVC(C=C, gamma=gamma).fit(data.X, data.y)
        ours = TunedSVC(C, gamma, n_jobs=cores).fit(data.X, data.y)
        intelex = peers.intelex_svc(cores, C=C, gamma=gamma)
        step = len(data.pixels) // PEER_PIXELS
        part = np.ascontiguousarray(data.pixels[::step])
        runs = {
            "svmap": (ours.predict, data.pixels, 7),
            "scikit-learn": (peers.on_all_cores(svc.predict, cores), part, 2),
            "intelex": (intelex is not None and intelex.fit(data.X, data.y).predict, part, 3),
            "ONNX": (peers.onnx_predict(svc, data.X, cores), part, 2),
        }
        rates, labels = {}, {}
        for who, (predict, pixels, repeats) in runs.items():
            if predict:
                labels[who], seconds = timed(partial(predict, pixels), repeats)
                rates[who] = len(pixels) / seconds
        labels["svmap"], expected = labels["svmap"][::step], labels.pop("scikit-learn")
        wrong = {who: int((found != expected).sum()) for who, found in labels.items()}
        ratios = {who: rates["svmap"] / rate for who, rate in rates.items() if who != "svmap"}
        table.ratios[f"Predict: {name}"] = ratios
        table.add(
            name,
            data.X.shape[1],
            len(svc.classes_),
            f"{len(svc.support_):,}",
            *(f"{rates[who] / 1000:,.1f}" if who in rates else "missing" for who in runs),
            times(ratios["scikit-learn"]),
            times(min(ratios.values())),
            " / ".join(map(str, wrong.values())) + table.require(wrong["svmap"] == 0),
        )
    return table
