"""The classic classifiers: scikit-learn's fits, as `DiscriminantModel`."""

from pkgutil import resolve_name

import numpy as np
from scipy.linalg import solve_triangular
from sklearn.covariance import ledoit_wolf
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from svmap.classifiers.discriminant import DiscriminantModel
from svmap.classifiers.method import Params
from svmap.classifiers.registry import CLASSIFIERS

_SINGULAR = 1e-10  # a covariance's smallest eigenvalue, relative to the samples' largest variance


def fit_classic(
    kind: str, params: Params, samples: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> tuple[DiscriminantModel, bool]:
    """Also whether it converged. A class's prior is its share of the samples' `weights`."""
    groups = [samples[labels == label] for label in range(labels.max() + 1)]
    means = np.array([group.mean(axis=0) for group in groups])
    priors = np.bincount(labels, weights) / weights.sum()
    spreadless = np.array_equal(samples, means[labels])  # Then the nearest mean is all there is.
    if kind == "minimum-distance" or (spreadless and kind in ("lda", "maximum-likelihood")):
        return DiscriminantModel(means, -np.square(means).sum(axis=1) / 2), True
    if kind == "maximum-likelihood":
        return _gaussians(groups, means, priors, samples.var(axis=0).max()), True
    if kind == "lda":
        fitted = LinearDiscriminantAnalysis(priors=priors).fit(samples, labels)
    else:
        entry = CLASSIFIERS[kind]
        fitted = resolve_name(str(entry.estimator))(**params, **entry.options or {})
        fitted.fit(samples, labels, sample_weight=weights)
    slopes, intercepts = fitted.coef_, fitted.intercept_
    if len(groups) == 2:  # scikit-learn then keeps only the second class's lead.
        slopes, intercepts = np.vstack([0 * slopes, slopes]), np.r_[0, intercepts]
    limit = getattr(fitted, "max_iter", None)  # With none, `n_iter_` is missing or None.
    return DiscriminantModel(slopes, intercepts), not limit or bool(np.max(fitted.n_iter_) < limit)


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
