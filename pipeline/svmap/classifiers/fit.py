"""Fitting one classifier. Every SVM is scikit-learn's `SVC` or `NuSVC`, and so LIBSVM's."""

import math
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.svm import SVC, NuSVC
from threadpoolctl import threadpool_limits

from svmap.classifiers.classic import fit_classic
from svmap.classifiers.discriminant import DiscriminantModel
from svmap.classifiers.method import HARD_C, Method, Params, finite, infeasible, inseparable
from svmap.classifiers.svm.machine import SVM, Kernel, Machine, machines
from svmap.errors import InputError, describe

_KERNEL_CACHE_MB = 1000
_HARD_ITERATIONS = 10_000_000
_SAMPLES_TO_SHARE = 150  # a class, from which a pair outweighs the cost of a call


class Impossible(InputError):
    """There is no such classifier for these samples."""


class Fit(NamedTuple):
    classifier: SVM | DiscriminantModel
    converged: bool


@contextmanager
def repeatable() -> Iterator[None]:
    """BLAS rounds alike on any number of cores, and `Fit.converged` speaks for the warnings."""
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
    if not method.is_svm:
        return Fit(*fit_classic(method.classifier, params, samples, labels, method.weights(labels)))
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


def _options(params: Params) -> dict[str, Any]:
    if "nu" in params:
        return {"nu": params["nu"]}
    limit = _HARD_ITERATIONS if math.isinf(params["C"]) else -1
    return {"C": finite(params["C"]), "max_iter": limit}


def _unfitted(params: Params, kernel: Kernel, sharers: int) -> Any:
    return (NuSVC if "nu" in params else SVC)(
        **_options(params),
        kernel=kernel.name.replace("polynomial", "poly"),
        gamma=kernel.gamma,
        coef0=kernel.coef0,
        degree=kernel.degree,
        cache_size=_KERNEL_CACHE_MB / sharers,
    )


def from_sklearn(svc: Any, kernel: Kernel, samples: np.ndarray) -> SVM:
    """The machines inside an `SVC` or `NuSVC` that was fitted to `samples`."""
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
    """Of each machine's rows and its `SVC`. A sample that supports several is kept once."""
    classes, sign = int(labels.max()) + 1, -1.0 if voting else 1.0
    weights = np.zeros((classes - voting, len(samples)))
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
    if entangled := np.flatnonzero(reached.weighted_sums(np.ones((1, bounds.shape[1])))).tolist():
        raise Impossible(inseparable(method, [svm.machines[k] for k in entangled]))
    if not converged:
        raise Impossible(
            f"C = inf asks for a hard margin, and the classes did not separate in "
            f"{_HARD_ITERATIONS:,} iterations. Give C a finite value."
        )
