"""The scores that a search can maximise."""

import numpy as np


def score(metric: str, predicted: np.ndarray, truth: np.ndarray) -> float:
    """As scikit-learn's scorers of the names accuracy, balanced_accuracy and f1_macro."""
    right = predicted == truth
    if metric == "accuracy":
        return float(right.mean())
    size = max(predicted.max(), truth.max()) + 1
    hits, actual, called = (
        np.bincount(k, minlength=size) for k in (truth[right], truth, predicted)
    )
    totals = actual if metric == "balanced_accuracy" else (actual + called) / 2
    return float(np.mean(hits[totals > 0] / totals[totals > 0]))
