"""The search and the predictor as one scikit-learn classifier."""

import warnings
from numbers import Integral
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import check_cv
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from svmap.learn.crossval import CrossValidation
from svmap.learn.fit import fit_svm
from svmap.learn.folds import Split, as_splits, assign_folds
from svmap.learn.search import Cell, best_cell, search
from svmap.predict.predictor import Predictor


class TunedSVC(ClassifierMixin, BaseEstimator):
    """`GridSearchCV(SVC())` for the RBF kernel: the same scores and labels, much sooner.

    The input is not scaled. With one value for both C and gamma, it just fits.

    Parameters
    ----------
    C, gamma : a positive number, a list of them, or None
        None is LIBSVM's grid, 2^-5 … 2^15 for C and 2^-15 … 2^3 for gamma, which is extended while
        the best cell lies on its edge and the score improves.
    cv : what `GridSearchCV` takes
        With a number of folds, the `groups` given to `fit` are kept whole.
    n_jobs : int or None
        Threads for the search and for `predict`. None is 1 and -1 is all cores.

    Attributes
    ----------
    best_params_ : dict
        Ties go to the smaller gamma, then the smaller C.
    cv_results_, best_index_, best_score_ :
        As in `GridSearchCV`, in order of C and then gamma. Absent when there was no search.
    classes_ : array
    """

    def __init__(
        self, C: Any = None, gamma: Any = None, cv: Any = 10, n_jobs: int | None = None
    ) -> None:
        self.C = C
        self.gamma = gamma
        self.cv = cv
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        Cs, gammas = _axis("C", self.C), _axis("gamma", self.gamma)
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        check_consistent_length(X, groups)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y has only one class, and a classifier needs at least two.")

        if Cs and gammas and len(Cs) == len(gammas) == 1:
            self.best_params_ = {"C": Cs[0], "gamma": gammas[0]}
            for of_an_earlier_fit in ("cv_results_", "best_index_", "best_score_"):
                self.__dict__.pop(of_an_earlier_fit, None)
        else:
            splits = self._splits(X, y, labels, groups)
            validation = CrossValidation(X, labels, splits, effective_n_jobs(self.n_jobs))
            self._record(search(validation, Cs, gammas, pooled=False))
            del validation
        self.svm_ = fit_svm(X, labels, self.best_params_["C"], self.best_params_["gamma"])
        self._predictor = Predictor(self.svm_)
        return self

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = validate_data(self, X, dtype=[np.float64, np.float32], reset=False)
        return self.classes_[self._predictor(X, effective_n_jobs(self.n_jobs))]

    def _splits(self, X: np.ndarray, y: np.ndarray, labels: np.ndarray, groups: Any) -> list[Split]:
        splitter = check_cv(self.cv, y, classifier=True)
        if groups is not None and (self.cv is None or isinstance(self.cv, Integral)):
            splits = as_splits(assign_folds(labels, np.asarray(groups), splitter.n_splits, seed=0))
        else:
            rows = np.arange(
                len(y)
            )  # Indexing it turns masks and negative indices into plain ones.
            splits = [(rows[train], rows[test]) for train, test in splitter.split(X, y, groups)]
        if not splits or not all(len(train) and len(test) for train, test in splits):
            raise ValueError("Every fold of cv needs samples to train on and samples to test on.")
        return list(splits)

    def _record(self, cells: list[Cell]) -> None:
        best = best_cell(cells)
        scores = np.array([cell.score for cell in cells])
        by_fold = np.array([cell.fold_scores for cell in cells])
        self.cv_results_ = {
            "params": [{"C": cell.C, "gamma": cell.gamma} for cell in cells],
            "param_C": np.array([cell.C for cell in cells]),
            "param_gamma": np.array([cell.gamma for cell in cells]),
            **{f"split{fold}_test_score": column for fold, column in enumerate(by_fold.T)},
            "mean_test_score": scores,
            "std_test_score": by_fold.std(axis=1),
            "rank_test_score": rankdata(-scores.round(12), method="min").astype(np.int32),
            "converged": np.array([cell.converged for cell in cells]),
        }
        self.best_index_ = next(index for index, cell in enumerate(cells) if cell is best)
        self.best_params_, self.best_score_ = {"C": best.C, "gamma": best.gamma}, best.score
        if stuck := [f"C={cell.C:g}, gamma={cell.gamma:g}" for cell in cells if not cell.converged]:
            message = f"The solver did not converge at {'; '.join(stuck)}. Scale X, or lower C."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)


def _axis(name: str, given: Any) -> list[float] | None:
    if given is None:
        return None
    values = np.ravel(given)
    if (
        values.dtype.kind not in "iuf"
        or not len(values)
        or not np.all((values > 0) & (values < np.inf))
    ):
        raise ValueError(f"{name} must be a positive number or a list of them, not {given!r}.")
    return np.unique(values).astype(float).tolist()
