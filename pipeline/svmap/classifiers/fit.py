"""Fit one classifier with scikit-learn. Every SVM is its `SVC` or `NuSVC`, and so LIBSVM's."""

import math
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from sklearn.covariance import ledoit_wolf
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.svm import SVC, NuSVC
from threadpoolctl import threadpool_limits

from svmap.classifiers.discriminant import DiscriminantModel
from svmap.classifiers.forest import Forest
from svmap.classifiers.kinds import Fitted
from svmap.classifiers.method import HARD_C, Method, Params, finite, infeasible, inseparable
from svmap.classifiers.registry import CLASSIFIERS, FOREST
from svmap.classifiers.svm.machine import SVM, Kernel, Machine, machines
from svmap.errors import InputError, describe

_KERNEL_CACHE_MB = 1000
_HARD_ITERATIONS = 10_000_000
_SAMPLES_TO_SHARE = 150  # a class, from which a pair outweighs the cost of a call
_SINGULAR = 1e-10  # a covariance's smallest eigenvalue, relative to the samples' largest variance


class Impossible(InputError):
    """There is no such classifier for these samples."""


class Fit(NamedTuple):
    classifier: Fitted
    converged: bool


@contextmanager
def repeatable() -> Iterator[None]:
    """Make BLAS round alike on any number of cores, and leave warnings to `Fit.converged`."""
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="sklearn")
        yield


def fit(
    method: Method,
    params: Params,
    samples: np.ndarray,
    labels: np.ndarray,
    threads: int = 1,
    gram: np.ndarray | None = None,
) -> Fit:
    """Fit (n, features) samples to labels 0 … M-1. `gram` is their kernel matrix, if known."""
    samples, classes = samples.astype(np.float64, copy=False), int(labels.max()) + 1
    if method.classifier == FOREST:
        return Fit(_forest(method, int(params["trees"]), samples, labels, threads), True)
    if not method.is_svm:
        return _fit_classic(method.classifier, params, samples, labels, method.weights(labels))
    if params.get("nu", 0) > method.largest_nu(labels):
        raise Impossible(infeasible(method, labels, method.largest_nu(labels)))
    kernel, voting = method.kernel_at(params), method.by_vote(classes)

    def solved(rows: Any, targets: np.ndarray, weights: np.ndarray) -> Any:
        svc = _unfitted(params, kernel, threads)
        try:
            if gram is not None:  # Then pairs are solved together, and every fit has all the rows.
                return svc.set_params(kernel="precomputed").fit(gram, targets, weights)
            return svc.fit(samples[rows], targets[rows], weights[rows])
        except ValueError as error:
            if "not finite" not in str(error):
                raise
            raise Impossible(
                f"At {describe(params)} there is no margin. Raise nu, or scale the features."
            ) from None

    def alone(machine: Machine) -> tuple[np.ndarray, Any]:
        first, second = machine
        if second is None:
            rows = np.arange(len(labels))
            return rows, solved(rows, labels == first, method.weights(labels, first))
        rows = np.flatnonzero((labels == first) | (labels == second))
        return rows, solved(rows, labels, method.weights(labels))

    # LIBSVM solves the pairs one after another. Given them one at a time, it finds the same.
    if voting and (gram is not None or threads == 1 or len(labels) < _SAMPLES_TO_SHARE * classes):
        fitted = [solved(slice(None), labels, method.weights(labels))]
        svm = from_sklearn(fitted[0], kernel, samples)
    else:
        with ThreadPoolExecutor(threads) as pool:
            parts = list(pool.map(alone, machines(classes, voting)))
        fitted, svm = [svc for _, svc in parts], _joined(parts, voting, kernel, samples, labels)
    converged = not any(svc.fit_status_ for svc in fitted)
    if math.isinf(params.get("C", 0)):
        _require_hard_margins(method, svm, labels, converged)
    return Fit(svm, converged)


def _unfitted(params: Params, kernel: Kernel, threads: int) -> Any:
    if "nu" in params:
        svc = NuSVC(nu=params["nu"])
    else:
        limit = _HARD_ITERATIONS if math.isinf(params["C"]) else -1
        svc = SVC(C=finite(params["C"]), max_iter=limit)
    svc.kernel = kernel.name.replace("polynomial", "poly")
    svc.gamma, svc.coef0, svc.degree = kernel.gamma, kernel.coef0, kernel.degree
    svc.cache_size = _KERNEL_CACHE_MB / threads
    return svc


def from_sklearn(svc: Any, kernel: Kernel, samples: np.ndarray) -> SVM:
    """Take the machines out of an `SVC` or `NuSVC` that was fitted to `samples`."""
    # With two classes scikit-learn turns LIBSVM's signs round.
    sign = -1.0 if len(svc.classes_) == 2 else 1.0
    return SVM(
        kernel=kernel,
        vectors=samples[svc.support_],
        counts=svc.n_support_.astype(np.int64),
        weights=sign * svc.dual_coef_,
        intercepts=sign * svc.intercept_,
        support=svc.support_.astype(np.int64),
    )


def _joined(
    parts: list[tuple[np.ndarray, Any]],
    voting: bool,
    kernel: Kernel,
    samples: np.ndarray,
    labels: np.ndarray,
) -> SVM:
    """Join machines, each given as its rows and its `SVC`. A shared vector is kept once."""
    classes, sign = int(labels.max()) + 1, -1.0 if voting else 1.0
    weights = np.zeros((classes - 1 if voting else classes, len(samples)))
    for (first, second), (rows, svc) in zip(machines(classes, voting), parts, strict=True):
        own = rows[svc.support_]
        row = first if second is None else np.where(labels[own] == first, second - 1, first)
        weights[row, own] = sign * svc.dual_coef_[0]
    support = np.flatnonzero(weights.any(axis=0))
    support = support[np.argsort(labels[support], kind="stable")]
    counts = np.bincount(labels[support], minlength=classes)
    intercepts = sign * np.concatenate([svc.intercept_ for _, svc in parts])
    return SVM(kernel, samples[support], counts, weights.take(support, 1), intercepts, support)


def _require_hard_margins(method: Method, svm: SVM, labels: np.ndarray, converged: bool) -> None:
    """If no multiplier reaches the stand-in for C, the solution is that of any larger C too."""
    classes = svm.n_classes
    sides = [None] * (classes - 1) if svm.by_vote else list(range(classes))
    bounds = HARD_C * np.array([method.weights(labels, side)[svm.support] for side in sides])
    reached = replace(svm, weights=1.0 * (np.abs(svm.weights) >= 0.999 * bounds))
    if stuck := np.flatnonzero(reached.weighted_sums(np.ones((1, bounds.shape[1])))).tolist():
        raise Impossible(inseparable(method, [svm.machines[k] for k in stuck]))
    if not converged:
        raise Impossible(
            f"C = inf asks for a hard margin, and the classes did not separate in "
            f"{_HARD_ITERATIONS:,} iterations. Give C a finite value."
        )


def _forest(
    method: Method, trees: int, samples: np.ndarray, labels: np.ndarray, threads: int
) -> Forest:
    from sklearn.ensemble import RandomForestClassifier  # An SVM need not wait for it to load.

    weights = dict(zip(labels.tolist(), method.weights(labels), strict=True))
    forest = RandomForestClassifier(
        trees,
        max_samples=method.samples_per_tree if len(labels) > method.samples_per_tree else None,
        class_weight=weights if method.class_weight else None,
        random_state=method.seed % 2**32,
        n_jobs=threads,
    )
    return Forest.from_sklearn(forest.fit(samples, labels))


def _fit_classic(
    kind: str, params: Params, samples: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> Fit:
    """Fit a classifier that is no SVM. A class's prior is its share of the samples' `weights`."""
    groups = [samples[labels == label] for label in range(labels.max() + 1)]
    means = np.array([group.mean(axis=0) for group in groups])
    priors = np.bincount(labels, weights) / weights.sum()
    spreadless = np.array_equal(samples, means[labels])  # Then the nearest mean is all there is.
    if kind == "minimum-distance" or (spreadless and kind in ("lda", "maximum-likelihood")):
        return Fit(DiscriminantModel(means, -np.square(means).sum(axis=1) / 2), True)
    if kind == "maximum-likelihood":
        return Fit(_gaussians(groups, means, priors, samples.var(axis=0).max()), True)
    if kind == "lda":
        fitted = LinearDiscriminantAnalysis(priors=priors).fit(samples, labels)
    else:
        entry = CLASSIFIERS[kind]
        fitted = resolve_name(str(entry.estimator))(**params, **entry.options or {})
        fitted.fit(samples, labels, sample_weight=weights)
    slopes, intercepts = fitted.coef_, fitted.intercept_
    if len(groups) == 2:  # scikit-learn then keeps only the second class's score, less the first's.
        slopes, intercepts = np.vstack([0 * slopes, slopes]), np.r_[0, intercepts]
    limit = getattr(fitted, "max_iter", None)  # With none, `n_iter_` is missing or None.
    converged = not limit or bool(np.max(fitted.n_iter_) < limit)
    return Fit(DiscriminantModel(slopes, intercepts), converged)


def _gaussians(
    groups: list[np.ndarray], means: np.ndarray, priors: np.ndarray, variance: float
) -> DiscriminantModel:
    """If any covariance is singular, every class gets as many pooled pixels as there are features.

    Every class, because one that alone was widened would take pixels from the others.
    """
    features, least = means.shape[1], _SINGULAR * variance
    covariances = [np.atleast_2d(np.cov(group.T, bias=True)) for group in groups]
    if any(np.linalg.eigvalsh(own)[0] < least for own in covariances):
        offsets = np.vstack([group - mean for group, mean in zip(groups, means, strict=True)])
        pooled = ledoit_wolf(offsets, assume_centered=True)[0] + 1e4 * least * np.eye(features)
        covariances = [
            (len(group) * own + features * pooled) / (len(group) + features)
            for group, own in zip(groups, covariances, strict=True)
        ]
    factors = np.linalg.cholesky(covariances)
    whitening = np.array([solve_triangular(L, np.eye(features), lower=True) for L in factors])
    spreads = np.log(factors.diagonal(axis1=1, axis2=2)).sum(axis=1)
    return DiscriminantModel(means, np.log(priors) - spreads, whitening)
