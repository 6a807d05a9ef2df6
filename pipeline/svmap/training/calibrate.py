"""Calibrate probabilities and the area of applicability on the held-out samples of the folds."""

import numpy as np
from scipy.special import expit

from svmap.classifiers.expansion import pairs
from svmap.training.applicability import Nearest, spread_of
from svmap.training.cv import CVData

_LEAST_THRESHOLD = 0.01  # standard deviations; labels that are copies of each other would give 0


def fit_platt(decision_values: np.ndarray, truth: np.ndarray, centred: bool = False) -> np.ndarray:
    """Fit Platt's slope and offset, as (pairs, 2), to held-out `CVResult.decision_values`."""
    classes = decision_values.shape[1]
    members, platt_coef = [decision_values[truth == label] for label in range(classes)], []
    for first, second in pairs(classes):
        ours, theirs = members[first][:, second], -members[second][:, first]
        if centred:  # Mirrored values give no offset, so the odds are even on the boundary.
            ours, theirs = np.r_[ours, -theirs], np.r_[theirs, -ours]
        platt_coef.append(_platt(ours[np.isfinite(ours)], theirs[np.isfinite(theirs)]))
    return np.array(platt_coef)


def _platt(ours: np.ndarray, theirs: np.ndarray) -> tuple[float, float]:
    """Fit a logistic curve with no negative slope to Platt's targets, by Newton's method."""
    if not len(ours) or not len(theirs):
        return 1.0, 0.0  # No fold could test this pair, so its decision value stands as it is.
    values, sizes = np.r_[ours, theirs], (len(ours), len(theirs))
    targets = np.repeat([(sizes[0] + 1) / (sizes[0] + 2), 1 / (sizes[1] + 2)], sizes)
    unit, even = np.abs(values).mean() + 1e-30, np.log((sizes[0] + 1) / (sizes[1] + 1))
    design, found = np.column_stack([values / unit, np.ones(len(values))]), np.array([0.0, even])

    def loss(at: np.ndarray) -> float:
        return float((np.logaddexp(0, design @ at) - targets * (design @ at)).sum())

    for _ in range(100):
        fitted = expit(design @ found)
        gradient = design.T @ (fitted - targets)
        curvature = (design.T * (fitted * (1 - fitted))) @ design + 1e-9 * np.eye(2)
        step, before = np.linalg.solve(curvature, gradient), loss(found)
        if gradient @ step < 1e-9:
            break
        while loss(found - step) > before and np.abs(step).max() > 1e-12:
            step /= 2
        found -= step
    return (float(found[0] / unit), float(found[1])) if found[0] > 0 else (0.0, float(even))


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
