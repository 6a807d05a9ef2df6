"""Calibrate probabilities and the area of applicability on the held-out samples of the folds."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from svmap.classifiers.expansion import pairs
from svmap.training.applicability import Nearest, spread_of
from svmap.training.cv import CVData

_SLOPES = 0.1, 1000.0  # the least and the most log-odds at a decision value of the usual size
_PULL = 10.0  # the precision of a normal prior on the logarithm of a pair's slope
_LEAST_THRESHOLD = 0.01  # standard deviations; labels that are copies of each other would give 0


def fit_platt(decision_values: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Fit Platt's slope and offset, as (pairs, 2), to held-out `CVResult.decision_values`.

    So that few regions are enough, each pair's slope is drawn towards that of all pairs, and the
    offset is 0: the odds are even on the boundary.
    """
    classes = decision_values.shape[1]
    every = decision_values[np.arange(classes) != truth[:, None]]
    every = every[np.isfinite(every)]
    if not every.any():  # No fold could test a pair, so the decision values stand as they are.
        return np.tile([1.0, 0.0], (len(pairs(classes)), 1))
    unit = np.abs(every).mean()
    common = _log_slope(every / unit, len(truth), 0.0, 0.0)
    members, slopes = [decision_values[truth == label] / unit for label in range(classes)], []
    for first, second in pairs(classes):
        values = np.r_[members[first][:, second], members[second][:, first]]
        values = values[np.isfinite(values)]
        slopes.append(_log_slope(values, len(values), common, _PULL))
    return np.column_stack([np.exp(slopes) / unit, np.zeros(len(slopes))])


def _log_slope(values: np.ndarray, count: int, centre: float, pull: float) -> float:
    """Fit a logistic curve to the values of `count` samples, which are right where positive."""
    target = 1 - 1 / (count + 2)  # Platt's, which keeps the slope finite if all are right

    def gradient(log_slope: float) -> float:
        odds = np.exp(log_slope) * values
        return float(np.sum((expit(odds) - target) * odds)) + pull * (log_slope - centre)

    least, most = np.log(_SLOPES)
    if gradient(least) < 0 < gradient(most):
        return float(brentq(gradient, least, most, xtol=1e-6))
    return float(least if gradient(least) >= 0 else most)


def fit_aoa_threshold(data: CVData, threads: int = 1) -> float:
    """Find the distance from the training samples within which the validation holds.

    Of each held-out sample's distance to its fold's training samples, it is the upper whisker: the
    third quartile and 1.5 interquartile ranges (Meyer and Pebesma 2021).
    """
    samples, spread = data.samples, spread_of(data.samples)
    distances = np.concatenate(
        [
            Nearest(samples[train], spread)(samples[test], threads=threads)
            for train, test in data.splits
        ]
    )
    low, high = np.percentile(distances, (25, 75))
    return max(float(high + 1.5 * (high - low)), _LEAST_THRESHOLD)
