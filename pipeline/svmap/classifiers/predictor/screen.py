"""Stand in for an RBF SVM with a few of its support vectors, within a proven distance.

A machine's w is replaced by its projection w' on the landmarks, in the kernel's space. The rest,
w - w', is at right angles to each landmark. A pixel's image φ(x) has length 1, and lies √(1 - k²)
from the line of a landmark with the kernel value k. So its decision value moves by at most
‖w - w'‖·√(1 - k²). With a small gamma, both factors are small for some dozens of landmarks.
"""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from svmap.classifiers.expansion import Expansion, Part, pairs
from svmap.classifiers.svm.machine import SVM

_SIZES = (16, 24, 32, 48, 64, 96, 128, 192, 256)
# A ridge keeps the landmarks' weights small enough for their sum to be rounded in that type.
_RIDGE = 1e-9
_RIDGES: dict[Any, float] = {np.float32: 1e-7, np.float64: _RIDGE}
_ROUNDINGS = 30  # about how many of them a kernel value goes through
_BLOCK = 64
_LEAST_GAIN = 1.4
_LEAST_LIKENESS = 0.25  # the mean kernel value, below which no few landmarks can span the samples


@dataclass(frozen=True, eq=False)
class Screen:
    n_classes: int
    by_vote: bool
    expansion: Expansion
    dtype: Any
    residuals: np.ndarray  # (outputs,): ‖w - w'‖
    landmark_errors: np.ndarray  # (outputs,): the most that a decision value is off at a landmark


def fit_screen(svm: SVM, samples: np.ndarray, terms: float) -> Screen | None:
    """Choose the quickest screen for samples like these, or None if `terms` exact ones will do."""
    (origin, scale), count = svm.expansion.space, len(svm.vectors)
    points, features = svm.vectors - origin, len(origin)
    # A landmark adds to each of a class's machines.
    cost = (features + 12 + svm.n_classes) / (features + 14)
    if not (sizes := [size for size in _SIZES if size * cost * _LEAST_GAIN < terms]):
        return None
    if svm.kernel.matrix(samples - origin, samples - origin).mean() < _LEAST_LIKENESS:
        return None
    outputs = np.arange(len(svm.intercepts))
    weights = svm.weights_in(outputs)
    products = np.zeros_like(weights)  # of each vector and each w
    for start in range(0, count, _BLOCK):
        block = slice(start, start + _BLOCK)
        products += svm.kernel.matrix(points, points[block]) @ weights[block]
    order, values = _landmarks(svm, points, products, sizes[-1]), svm.batch_decision_values(samples)
    kernel_values = svm.kernel.matrix(samples - origin, points[order])
    exponent = 4 * svm.kernel.gamma * np.square(points).sum(axis=1).max() * (features + 4)
    squares, masses = (weights * products).sum(axis=0), np.abs(weights).sum(axis=0)

    best, least = None, terms / _LEAST_GAIN
    for size, (dtype, ridge) in product(sizes, _RIDGES.items()):
        chosen = order[:size]
        if (total := len(chosen) * cost * np.dtype(dtype).itemsize / 4) >= least:
            continue
        gram = svm.kernel.matrix(points[chosen], points[chosen])
        own = np.linalg.solve(gram + ridge * np.eye(len(chosen)), products[chosen])
        left, own_masses = products[chosen] - gram @ own, np.abs(own).sum(axis=0)
        missed = squares - (own * (products[chosen] + left)).sum(axis=0)
        steps = _BLOCK + count / _BLOCK + len(chosen) + exponent + 4
        rounding = np.finfo(float).eps * steps * (masses + own_masses)
        slack = np.finfo(float).eps * count * np.abs(weights * products).sum(axis=0)
        residuals = np.sqrt(np.abs(missed) + rounding * (masses + own_masses) + slack) * (1 + 1e-6)
        at_landmarks = np.abs(left).max(axis=0) + rounding
        nearest = kernel_values[:, : len(chosen)].max(axis=1, keepdims=True)
        errors = residuals * np.sqrt(np.abs(1 - nearest**2)) + at_landmarks
        errors += own_masses * _ROUNDINGS * np.finfo(dtype).eps
        if (total := total + terms * _open_share(svm, values, errors)) < least:
            # Each row of weights must have one sign.
            rows = np.vstack([own.T.clip(0), own.T.clip(max=0)])
            part = Part(points[chosen] * scale, np.zeros(len(chosen)), rows, np.tile(outputs, 2))
            expansion = replace(svm.expansion, parts=[part])
            best = Screen(svm.n_classes, svm.by_vote, expansion, dtype, residuals, at_landmarks)
            least = total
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
