"""Cheap stand-ins for an SVM, which say whose duels to try first. A wrong guess costs only time."""

import numpy as np

from svmap.classifiers.discriminant import DiscriminantModel
from svmap.classifiers.expansion import winners
from svmap.classifiers.svm.machine import SVM, Kernel

_LANDMARKS = 32


@np.errstate(all="ignore")
def guesser(
    points: np.ndarray, labels: np.ndarray, duel_terms: np.ndarray
) -> SVM | DiscriminantModel:
    """Fitted to the labels that the SVM gives some points.

    `duel_terms` is the work of each class's duels, and so of a wrong guess.
    """
    members = labels == np.arange(len(duel_terms))[:, None]
    linear, curved = _discriminants(points, members), _network(points, members)

    def wasted(candidate: SVM | DiscriminantModel) -> float:
        guesses = winners(candidate, candidate.decision_values(points))
        return float(np.mean(duel_terms[guesses] * (guesses != labels)))

    # A landmark adds to every class's score, which takes about a tenth of a term each.
    extra = _LANDMARKS * (1 + len(members) / 10)
    return curved if wasted(curved) + extra < wasted(linear) else linear


def _discriminants(points: np.ndarray, members: np.ndarray) -> DiscriminantModel:
    means = members @ points / np.maximum(members.sum(axis=1), 1)[:, None]
    scatter = np.nan_to_num(np.atleast_2d(np.cov((points - members.T @ means).T)))
    scatter += np.eye(len(scatter)) * (0.01 * scatter.diagonal().mean() + 1e-30)
    slopes = np.linalg.solve(scatter, means.T).T
    return DiscriminantModel(
        slopes, np.log(members.sum(axis=1) + 1e-30) - (slopes * means).sum(axis=1) / 2
    )


def _network(points: np.ndarray, members: np.ndarray) -> SVM:
    """Least squares on wide Gaussians around a few of the points, in a one-vs-all SVM's form."""
    kernel = Kernel("rbf", 1 / (points.var(axis=0).sum() + 1e-30))
    landmarks = points[np.linspace(0, len(points) - 1, _LANDMARKS).astype(int)]
    values = np.nan_to_num(kernel.matrix(points, landmarks)).clip(0, 1)
    values = np.column_stack([values, np.ones(len(points))])
    normal = values.T @ values + 1e-5 * np.eye(_LANDMARKS + 1)
    weights = np.linalg.solve(normal, (members @ values).T).T
    counts = np.bincount([0] * _LANDMARKS, minlength=len(members))
    return SVM(kernel, landmarks, counts, weights[:, :-1], weights[:, -1])
