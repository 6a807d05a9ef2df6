"""The final fit, which is scikit-learn's SVC and so LIBSVM's."""

import numpy as np
from sklearn.svm import SVC

from svmap.predict.svm import SVM

_KERNEL_CACHE_MB = 1000


def fit_svm(samples: np.ndarray, labels: np.ndarray, C: float, gamma: float) -> SVM:
    """Fit (n, features) samples to labels 0 … M-1."""
    svc = SVC(C=C, gamma=gamma, cache_size=_KERNEL_CACHE_MB)
    return from_sklearn(svc.fit(samples, labels))


def from_sklearn(svc: SVC) -> SVM:
    """The machine inside a fitted RBF `SVC` whose gamma is a number."""
    # With two classes scikit-learn turns LIBSVM's signs round.
    sign = -1.0 if len(svc.classes_) == 2 else 1.0
    return SVM(
        gamma=float(svc.gamma),
        vectors=svc.support_vectors_,
        counts=svc.n_support_.astype(np.int64),
        weights=sign * svc.dual_coef_,
        intercepts=sign * svc.intercept_,
    )
