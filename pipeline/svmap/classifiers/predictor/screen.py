"""Stand in for an RBF SVM with a few of its support vectors, within a proven distance.

A pixel's image φ(x) in the kernel's space has length 1. So if a machine's w is replaced by any w',
no decision value moves by more than ‖w - w'‖. With a small gamma, some dozens of landmarks span
nearly all of every w, and their values prove most labels.
"""

from dataclasses import dataclass, replace

import numpy as np

from svmap.classifiers.expansion import Expansion, Part, pairs
from svmap.classifiers.svm.machine import SVM

_SIZES = (32, 48, 64, 96, 128, 192, 256)
_RIDGE = 1e-9  # keeps the landmarks' weights, and so the rounding of ‖w - w'‖, small
_BLOCK = 64
_LEAST_GAIN = 1.4


@dataclass(frozen=True, eq=False)
class Screen:
    n_classes: int
    by_vote: bool
    expansion: Expansion
    errors: np.ndarray  # (outputs,): no decision value is further than this from the SVM's


def fit_screen(svm: SVM, samples: np.ndarray, terms: float) -> Screen | None:
    """Choose the quickest screen for samples like these, or None if `terms` exact ones will do."""
    (origin, scale), count = svm.expansion.space, len(svm.vectors)
    points, features = svm.vectors - origin, len(origin)
    # A landmark is in float64, and adds to each of a class's machines.
    cost = 2 * (features + 12 + svm.n_classes) / (features + 14)
    if not (sizes := [size for size in _SIZES if size * cost * _LEAST_GAIN < terms]):
        return None
    outputs = np.arange(len(svm.intercepts))
    weights = svm.weights_in(outputs)
    products = np.zeros_like(weights)  # of each vector and each w
    for start in range(0, count, _BLOCK):
        block = slice(start, start + _BLOCK)
        products += svm.kernel.matrix(points, points[block]) @ weights[block]
    order, values = _landmarks(svm, points, products, sizes[-1]), svm.batch_decision_values(samples)
    exponent = 4 * svm.kernel.gamma * np.square(points).sum(axis=1).max() * (features + 4)
    squares, masses = (weights * products).sum(axis=0), np.abs(weights).sum(axis=0)

    best, least = None, terms / _LEAST_GAIN
    for chosen in (order[:size] for size in sizes):
        gram = svm.kernel.matrix(points[chosen], points[chosen])
        own = np.linalg.solve(gram + _RIDGE * np.eye(len(chosen)), products[chosen])
        missed = squares + (own * (gram @ own - 2 * products[chosen])).sum(axis=0)
        steps = _BLOCK + count / _BLOCK + len(chosen) + exponent + 4
        rounding = steps * np.square(masses + np.abs(own).sum(axis=0))
        rounding += count * (np.abs(weights * products).sum(axis=0))
        errors = np.sqrt(np.abs(missed) + np.finfo(float).eps * rounding)
        if (total := len(chosen) * cost + terms * _open_share(svm, values, errors)) < least:
            # Each row of weights must have one sign.
            rows = np.vstack([own.T.clip(0), own.T.clip(max=0)])
            part = Part(points[chosen] * scale, np.zeros(len(chosen)), rows, np.tile(outputs, 2))
            expansion = replace(svm.expansion, parts=[part])
            best, least = Screen(svm.n_classes, svm.by_vote, expansion, errors), total
    return best


def _landmarks(svm: SVM, points: np.ndarray, products: np.ndarray, count: int) -> np.ndarray:
    """Order points by pivoted Cholesky. Each takes in the most of what is left of the w's."""
    factor, left, order = np.zeros((count, len(points))), np.ones(len(points)), list[int]()
    while len(order) < count and left.max() > _RIDGE:
        gains = np.einsum("sp,sp->s", products, products) / (left.clip(0) + _RIDGE)
        done, at = factor[: len(order)], int(np.where(left > _RIDGE, gains, -1).argmax())
        length = np.sqrt(left[at])
        column = (svm.kernel(points[[at]], points)[0] - done[:, at] @ done) / length
        products = products - np.outer(column, products[at] / length)
        factor[len(order)], left = column, left - np.square(column)
        order.append(at)
    return np.array(order)


def _open_share(svm: SVM, values: np.ndarray, errors: np.ndarray) -> float:
    """Estimate the share of samples whose winner such errors would leave in doubt."""
    if not svm.by_vote:
        rivals = values + errors >= (values - errors).max(axis=1, keepdims=True)
        return float(np.mean(rivals.sum(axis=1) != 1))
    first, second = np.eye(svm.n_classes)[pairs(svm.n_classes).T]
    wins = (values > errors) @ first + (values < -errors) @ second
    return float(np.mean(wins.max(axis=1) < svm.n_classes - 1))
