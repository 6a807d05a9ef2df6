"""The search and the predictor as one scikit-learn classifier."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import cached_property, partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import check_cv
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from svmap.classifiers.expansion import pairs, put_winner_first
from svmap.classifiers.fit import fit
from svmap.classifiers.kinds import predictor_for
from svmap.classifiers.method import Method, Params, candidates_of
from svmap.errors import describe
from svmap.training.calibrate import fit_platt
from svmap.training.cv import CVData, Split, as_splits, assign_folds
from svmap.training.search import Candidate, Search, best_candidate

_AXES: dict[str, tuple[str, Callable[[np.ndarray], np.ndarray]]] = {
    "C": ("a positive number", lambda values: values > 0),
    "gamma": ("a positive number", lambda values: (values > 0) & np.isfinite(values)),
    "coef0": ("a number", np.isfinite),
    "degree": ("a whole number from 1 to 10", lambda values: np.isin(values, range(1, 11))),
    "nu": ("a number above 0 and up to 1", lambda values: (values > 0) & (values <= 1)),
}
_CHOICES = {
    "kernel": ("rbf", "linear", "polynomial", "poly", "sigmoid"),
    "multiclass": ("one-vs-one", "one-vs-all"),
    "scoring": ("accuracy", "balanced_accuracy", "f1_macro"),
    "decision_function_shape": ("ovr", "ovo"),
}


@dataclass(eq=False, repr=False)
class TunedSVC(ClassifierMixin, BaseEstimator):
    """An SVM that gives the scores and labels of `GridSearchCV(SVC())`, much sooner.

    The input is not scaled. With one value for each parameter, it just fits.

    Parameters
    ----------
    C, gamma, degree, coef0 : a number, a list of them, or None
        None is the kernel's default grid. For RBF that is LIBSVM's, which is extended while the
        best pair lies on its edge and the score improves. An infinite C is the hard margin.
    cv : what `GridSearchCV` takes
        With a number of folds, the `groups` given to `fit` are kept whole.
    n_jobs : int or None
        Threads for the search and for `predict`. None is 1 and -1 is all cores.
    kernel : "rbf", "linear", "polynomial" (or "poly") or "sigmoid"
    nu : a number, a list of them, "auto" or None
        Anything but None makes it `NuSVC`, which has no C. Infeasible values are left out.
    multiclass : "one-vs-one" or "one-vs-all"
    class_weight, decision_function_shape : as in `SVC`
    scoring : "accuracy", "balanced_accuracy" or "f1_macro"

    Attributes
    ----------
    best_params_ : dict
        Ties go to the smoother model: the smaller gamma, then the smaller C.
    cv_results_, best_index_, best_score_ :
        As in `GridSearchCV`. Absent when there was no search.
    classes_ : array
    svm_ : SVM
        The machines, as plain arrays.
    """

    C: Any = None
    gamma: Any = None
    cv: Any = 10
    n_jobs: int | None = None
    _: KW_ONLY
    kernel: str = "rbf"
    degree: Any = None
    coef0: Any = None
    nu: Any = None
    multiclass: str = "one-vs-one"
    class_weight: Any = None
    scoring: str = "accuracy"
    decision_function_shape: str = "ovr"

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        given, threads = self._given(), effective_n_jobs(self.n_jobs)
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        check_consistent_length(X, groups)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y has only one class, and a classifier needs at least two.")

        method = self._method(y)
        candidates = candidates_of(method.grid(given, X.shape[1]))
        cv = list(self.cv) if isinstance(self.cv, Iterator) else self.cv
        splits = partial(_splits, cv, groups)
        if len(candidates) == 1:
            self.best_params_ = candidates[0]
            for of_an_earlier_fit in ("cv_results_", "best_index_", "best_score_"):
                self.__dict__.pop(of_an_earlier_fit, None)
        else:
            data = CVData(X, labels, splits(X, labels))
            self._record(Search(method, data, threads, self.scoring, pooled=False).run(given))
        self.svm_ = fit(method, self.best_params_, X, labels, threads).classifier
        self._predictor = predictor_for(self.svm_)
        self._calibration = _Calibration(method, self.best_params_, X.copy(), labels, splits)
        return self

    def predict(self, X: Any) -> np.ndarray:
        X = self._checked(X)
        return self.classes_.take(self._predictor(X, effective_n_jobs(self.n_jobs)))

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the values of `SVC`, or for one-vs-all those of `OneVsRestClassifier`."""
        X = self._checked(X).astype(np.float64, copy=False)
        values, classes = self.svm_.batch_decision_values(X), len(self.classes_)
        if classes == 2:
            return -values[:, 0]
        if not self.svm_.by_vote or self.decision_function_shape == "ovo":
            return values
        # A class's votes, and to break ties the sum of its values, squeezed to within a third.
        first, second = np.eye(classes)[pairs(classes).T]
        sums = values @ (first - second)
        return (values >= 0) @ first + (values < 0) @ second + sums / (3 * (np.abs(sums) + 1))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return (n, classes) probabilities, of which that of `predict`'s class is the largest.

        The first call calibrates them on the folds of `cv`.
        """
        X, threads = self._checked(X), effective_n_jobs(self.n_jobs)
        labels, found = self._predictor.with_probabilities(X, self._calibration.platt_coef, threads)
        put_winner_first(found, labels)
        shares = found.T.astype(np.float64)
        return shares / shares.sum(axis=1, keepdims=True)

    def _checked(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, dtype=[np.float64, np.float32], reset=False)

    def _given(self) -> dict[str, list[float]]:
        """Check the parameters, and return the axes that are not the default ones."""
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                raise ValueError(f"{name} must be one of {choices}, not {getattr(self, name)!r}.")
        if self.nu is not None and (self.C is not None or self.class_weight is not None):
            raise ValueError("A nu-SVM takes neither C nor class_weight.")
        axes = {}
        for name, (wanted, allowed) in _AXES.items():
            if (given := getattr(self, name)) is None or (name == "nu" and str(given) == "auto"):
                continue
            values = np.ravel(given)
            if values.dtype.kind not in "iuf" or not len(values) or not allowed(values).all():
                raise ValueError(f"{name} must be {wanted} or a list of them, not {given!r}.")
            axes[name] = values.astype(int if name == "degree" else float).tolist()
        return axes

    def _method(self, y: np.ndarray) -> Method:
        weight = self.class_weight
        if isinstance(weight, Mapping):
            weight = tuple(compute_class_weight(dict(weight), classes=self.classes_, y=y))
        if weight not in (None, "balanced") and not (isinstance(weight, tuple) and min(weight) > 0):
            raise ValueError("class_weight must be 'balanced' or a dict of positive weights.")
        return Method(
            "svm" if self.nu is None else "nu-svm",
            "polynomial" if self.kernel == "poly" else self.kernel,
            self.multiclass,
            weight,
            [str(name) for name in self.classes_],
        )

    def _record(self, candidates: list[Candidate]) -> None:
        best, params = best_candidate(candidates), [candidate.params for candidate in candidates]
        scores = np.array([candidate.score for candidate in candidates])
        by_fold = np.array([candidate.fold_scores for candidate in candidates])
        self.cv_results_ = {
            "params": params,
            **{f"param_{name}": np.array([own[name] for own in params]) for name in best.params},
            **{f"split{fold}_test_score": column for fold, column in enumerate(by_fold.T)},
            "mean_test_score": scores,
            "std_test_score": by_fold.std(axis=1),
            "rank_test_score": rankdata(-scores.round(12), method="min").astype(np.int32),
            "converged": np.array([candidate.result.converged for candidate in candidates]),
        }
        self.best_index_ = params.index(best.params)
        self.best_params_, self.best_score_ = best.params, best.score
        if stuck := [describe(own.params) for own in candidates if not own.result.converged]:
            message = f"The solver did not converge at {'; '.join(stuck)}. Scale X, or lower C."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)


def _splits(cv: Any, groups: Any, X: np.ndarray, labels: np.ndarray) -> list[Split]:
    splitter = check_cv(cv, labels, classifier=True)
    counted = cv is None or isinstance(cv, Integral)
    # scikit-learn's splitter refuses more folds than the largest class has samples.
    if counted and (groups is not None or splitter.n_splits > np.bincount(labels).max()):
        groups = np.arange(len(labels)) if groups is None else np.asarray(groups)
        splits = as_splits(assign_folds(labels, groups, splitter.n_splits, seed=0))
    else:
        rows = np.arange(len(labels))  # Indexing it turns masks and negative indices into plain.
        splits = [(rows[train], rows[test]) for train, test in splitter.split(X, labels, groups)]
    if not splits or not all(len(train) and len(test) for train, test in splits):
        raise ValueError("Every fold of cv needs samples to train on and samples to test on.")
    return splits


@dataclass
class _Calibration:
    """Platt's coefficients, put off until they are wanted because they take a cross-validation."""

    method: Method
    params: Params
    samples: np.ndarray
    labels: np.ndarray
    splits: Callable[[np.ndarray, np.ndarray], list[Split]]

    @cached_property
    def platt_coef(self) -> np.ndarray:
        data = CVData(self.samples, self.labels, self.splits(self.samples, self.labels))
        values = Search(self.method, data).held_out_values(self.params)
        return fit_platt(values, data.truth)
