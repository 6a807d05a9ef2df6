"""TunedSVC and the search behind it, against GridSearchCV."""

import pickle

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    ShuffleSplit,
    StratifiedKFold,
    cross_val_predict,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC, NuSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from svmap import TunedSVC
from svmap.classifiers.method import DEFAULT_CS, DEFAULT_GAMMAS, Method
from svmap.classifiers.svm import path
from svmap.training.cv import MAX_SAMPLES, CVData, assign_folds
from svmap.training.search import MAX_EXTENSIONS, Search


def blobs(seed=0, count=300, classes=4):
    rng = np.random.default_rng(seed)
    y = rng.choice(classes, count, p=rng.dirichlet(np.full(classes, 10)))
    return rng.normal(0, 0.4, (classes, 3))[y] + rng.normal(0, 0.3, (count, 3)), y


def assert_same_search(X, y, C, gamma, cv, groups=None):
    ours = TunedSVC(C, gamma, cv, n_jobs=2).fit(X, y, groups)
    theirs = GridSearchCV(SVC(), {"C": C, "gamma": gamma}, cv=cv, refit=False).fit(
        X, y, groups=groups
    )
    expected = theirs.cv_results_["mean_test_score"]
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    np.testing.assert_allclose(ours.cv_results_["mean_test_score"], expected, atol=0.005, rtol=0)
    assert expected[ours.best_index_] >= expected.max() - 0.002
    return ours


def test_statlog_gives_libsvms_known_result(statlog):
    X, y, X_test, y_test = statlog
    svc = TunedSVC(C=16, gamma=1).fit(X, y)
    assert (svc.predict(X_test) == y_test).sum() == 1826  # 91.3% of 2,000
    np.testing.assert_array_equal(svc.predict(X_test), SVC(C=16, gamma=1).fit(X, y).predict(X_test))
    assert not hasattr(svc, "cv_results_")


def test_the_whole_default_grid_scores_as_in_gridsearchcv(statlog):
    X, y = statlog[0][::7], statlog[1][::7]
    cv = StratifiedKFold(10, shuffle=True, random_state=0)
    ours = assert_same_search(X, y, list(DEFAULT_CS), list(DEFAULT_GAMMAS), cv)
    refitted = SVC(**ours.best_params_).fit(X, y)
    np.testing.assert_array_equal(ours.predict(statlog[2]), refitted.predict(statlog[2]))


@pytest.mark.parametrize(
    "cv",
    [
        5,
        KFold(25, shuffle=True, random_state=1),
        ShuffleSplit(4, train_size=0.5, test_size=0.4, random_state=2),
        [(np.r_[0:200, 0:50], np.arange(150, 300))],
    ],
    ids=["number", "many folds", "overlapping tests", "repeated rows"],
)
@pytest.mark.parametrize("classes", [2, 5])
def test_any_cv(cv, classes):
    assert_same_search(*blobs(classes=classes), [0.1, 3, 500], [0.05, 2], cv)


def test_folds_that_lack_a_class_and_a_class_of_one_pixel():
    X, y = blobs(1)
    groups = np.where(y == 0, 0, np.arange(len(y)) % 6)
    X, y, groups = np.vstack([X, [2, 2, 2]]), np.r_[y, 9], np.r_[groups, 3]
    assert_same_search(X, y, [1, 100], [0.5, 4], GroupKFold(6), groups)


@pytest.mark.parametrize("method", [Method(), Method(multiclass="one-vs-all"), Method("logistic")])
def test_a_fold_with_one_class_predicts_it(method):
    X, y = np.arange(6.0)[:, None], np.array([0, 0, 1, 1, 2, 2])
    data = CVData(X, y, [(np.array([2, 3]), np.array([0, 1, 4, 5]))])
    (cell,) = Search(method, data).run({"C": [1.0], "gamma": [1.0]})
    assert cell.result.predicted.tolist() == [1, 1, 1, 1]


def test_class_weights_follow_each_fold():
    X, y = blobs(2, 400)
    splits = list(KFold(5).split(X))
    ours = Search(Method(class_weight="balanced"), CVData(X, y, splits)).alone(
        {"C": 0.3, "gamma": 0.5}
    )
    weighted, plain = (
        cross_val_predict(SVC(C=0.3, gamma=0.5, class_weight=weight), X, y, cv=splits)
        for weight in ("balanced", None)
    )
    assert (ours.result.predicted != weighted).sum() <= 1 < 10 < (plain != weighted).sum()


@pytest.mark.parametrize("classes", [2, 6])
def test_the_core_count_changes_no_score(classes):
    X, y = blobs(3, 500, classes)
    scores = [TunedSVC(n_jobs=n).fit(X, y).cv_results_["mean_test_score"] for n in (1, 2, 16)]
    np.testing.assert_array_equal(scores[0], scores[1])
    np.testing.assert_array_equal(scores[0], scores[2])


@pytest.mark.parametrize("options", [{"C": 30, "class_weight": "balanced"}, {"nu": 0.3}])
def test_the_core_count_changes_no_bit_of_the_final_fit(options):
    one, two = (TunedSVC(gamma=2, n_jobs=n, **options).fit(*blobs(count=900)).svm_ for n in (1, 2))
    for name in ("vectors", "counts", "weights", "intercepts", "support"):
        np.testing.assert_array_equal(getattr(one, name), getattr(two, name))


def test_ties_go_to_the_smoother_model():
    y = np.arange(40) % 2
    svc = TunedSVC(C=[100, 10], gamma=[2, 1], cv=4).fit(
        y[:, None] + np.linspace(0, 0.1, 40)[:, None], y
    )
    assert set(svc.cv_results_["mean_test_score"]) == {1.0}
    assert svc.best_params_ == {"C": 10, "gamma": 1}


def test_only_a_default_axis_grows_and_only_so_far():
    X = np.random.default_rng(0).uniform(0, 1, (600, 1))
    y = (X[:, 0] * 7).astype(int) % 2
    grown = TunedSVC(C=1, cv=5).fit(X, y)
    given = TunedSVC(C=1, gamma=DEFAULT_GAMMAS, cv=5).fit(X, y)
    assert given.cv_results_["param_gamma"].max() == 8
    assert 32 <= grown.best_params_["gamma"] <= 8 * 4**MAX_EXTENSIONS
    assert grown.best_score_ > given.best_score_ + 0.1


def test_groups_stay_whole_with_a_number_of_folds():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(60), 10)
    X = rng.uniform(-1, 1, (60, 4))[groups] + rng.normal(0, 0.01, (600, 4))
    y = rng.integers(0, 3, 60)[groups]
    shuffled = KFold(10, shuffle=True, random_state=0)
    assert TunedSVC([1, 100], [1, 8], shuffled).fit(X, y).best_score_ > 0.99
    assert TunedSVC([1, 100], [1, 8], 10).fit(X, y, groups).best_score_ < 0.6


def test_folds_spread_each_class():
    groups = np.repeat(np.arange(33), 5)
    labels = np.repeat([0, 1, 2], [100, 50, 15])
    folds = assign_folds(labels, groups, 10, seed=0)
    assert all(len(set(folds[groups == group])) == 1 for group in range(33))
    assert np.bincount(folds[labels == 0]).tolist() == [10] * 10
    assert np.bincount(folds[labels == 1]).tolist() == [5] * 10
    assert len(set(folds[labels == 2])) == 3


def test_a_cell_that_did_not_converge_is_reported(monkeypatch):
    monkeypatch.setattr(path, "BUDGET", 1.0)
    monkeypatch.setattr(path, "BUDGET_PER_SAMPLE", 0.0)
    with pytest.warns(ConvergenceWarning, match="C = 1000, gamma = 2"):
        svc = TunedSVC([1, 1000], 2, cv=3).fit(*blobs())
    assert not svc.cv_results_["converged"][1]


def test_a_search_past_the_limit_is_refused():
    with pytest.raises(ValueError, match="at most 20,000 samples"):
        TunedSVC().fit(*blobs(count=MAX_SAMPLES + 1))


@pytest.mark.parametrize("bad", [0, -1, [], "scale", [1, np.inf]])
def test_bad_parameters_are_named(bad):
    with pytest.raises(ValueError, match="gamma must be a positive number"):
        TunedSVC(gamma=bad).fit(*blobs())


def test_a_fitted_estimator_pickles():
    X, y = blobs()
    svc = TunedSVC([1, 10], 1).fit(X, y)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(svc)).predict(X), svc.predict(X))


VARIANTS = {
    "linear": ({"kernel": "linear"}, {"C": [0.03, 1, 100]}),
    "polynomial": (
        {"kernel": "poly"},
        {"C": [0.1, 30], "gamma": [0.3, 2], "coef0": [0, 1], "degree": [2, 3]},
    ),
    "negative coef0": (
        {"kernel": "poly"},
        {"C": [1], "gamma": [1], "coef0": [-0.2, 1], "degree": [3]},
    ),
    "sigmoid": ({"kernel": "sigmoid"}, {"C": [1, 30], "gamma": [0.1, 1], "coef0": [-1, 0]}),
    "nu": ({}, {"nu": [0.4, 0.5], "gamma": [0.5, 4]}),
    "balanced": ({"class_weight": "balanced"}, {"C": [0.3, 30], "gamma": [0.5]}),
}


@pytest.mark.parametrize("scoring", ["accuracy", "balanced_accuracy", "f1_macro"])
@pytest.mark.parametrize("multiclass", ["one-vs-one", "one-vs-all"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_every_variant_scores_as_in_gridsearchcv(variant, multiclass, scoring):
    (fixed, grid), y = VARIANTS[variant], np.arange(480) % 7 // 2
    if variant == "nu" and multiclass == "one-vs-all":
        grid = grid | {"nu": [0.2, 0.25]}
    rng = np.random.default_rng(4)
    X = rng.normal(0, 0.5, (4, 5))[y] + rng.normal(0, 0.3, (480, 5))
    ours = TunedSVC(cv=4, multiclass=multiclass, scoring=scoring, **fixed, **grid).fit(X, y)
    svc = (NuSVC if variant == "nu" else SVC)(**fixed)
    if multiclass == "one-vs-all":
        svc, grid = OneVsRestClassifier(svc), {f"estimator__{k}": v for k, v in grid.items()}
    theirs = GridSearchCV(svc, grid, cv=4, scoring=scoring, refit=False).fit(X, y).cv_results_
    np.testing.assert_allclose(
        ours.cv_results_["mean_test_score"], theirs["mean_test_score"], atol=0.005
    )


SPLITS = {
    "shuffled folds": StratifiedKFold(4, shuffle=True, random_state=1),
    "samples out of order": ShuffleSplit(3, test_size=0.3, train_size=0.6, random_state=1),
    "repeated samples": [(np.arange(400) % 210, np.arange(210, 300))],
    "a missing class": [(np.flatnonzero(np.arange(200) % 3), np.arange(200, 300))],
}


@pytest.mark.parametrize("cv", SPLITS)
@pytest.mark.parametrize("variant", ["nu", "sigmoid"])
def test_libsvm_takes_the_same_steps_on_a_shared_matrix(variant, cv):
    """With so much overlap, the order of the samples changes the solution."""
    y = np.arange(300) % 3
    X = np.random.default_rng(5).normal(0, 1, (300, 2)) + y[:, None] / 2
    fixed, grid = VARIANTS[variant]
    grid = grid | {"nu": [0.05, 0.2]} if variant == "nu" else grid
    ours = TunedSVC(cv=SPLITS[cv], n_jobs=2, **fixed, **grid).fit(X, y).cv_results_
    svc = (NuSVC if variant == "nu" else SVC)(**fixed)
    theirs = GridSearchCV(svc, grid, cv=SPLITS[cv], refit=False).fit(X, y).cv_results_
    np.testing.assert_allclose(ours["mean_test_score"], theirs["mean_test_score"], atol=1e-12)


@parametrize_with_checks(
    [
        TunedSVC(),
        TunedSVC(C=1, kernel="linear", multiclass="one-vs-all"),
        TunedSVC(gamma=0.5, nu="auto", cv=2),
    ],
    expected_failed_checks=lambda svc: (
        {"check_class_weight_classifiers": "nu takes no weights, as in NuSVC"} if svc.nu else {}
    ),
)
def test_scikit_learns_estimator_checks(estimator, check):
    check(estimator)


def test_in_a_pipeline():
    X, y = blobs()
    X *= [1, 100, 1e4]
    ours = make_pipeline(MinMaxScaler((-1, 1)), TunedSVC([1, 10], [0.5, 2], cv=3))
    search = GridSearchCV(SVC(), {"C": [1, 10], "gamma": [0.5, 2]}, cv=3)
    theirs = make_pipeline(MinMaxScaler((-1, 1)), search)
    np.testing.assert_array_equal(ours.fit(X, y).predict(X), theirs.fit(X, y).predict(X))


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("shape", ["ovr", "ovo"])
@pytest.mark.parametrize("options", [{"C": 3}, {"C": 3, "kernel": "poly", "coef0": 1}, {"nu": 0.3}])
def test_the_decision_function_is_svcs(classes, shape, options):
    (X, y), options = (
        blobs(classes=classes),
        options | {"gamma": 2, "decision_function_shape": shape},
    )
    expected = (NuSVC if "nu" in options else SVC)(**options).fit(X, y).decision_function(X)
    np.testing.assert_allclose(
        TunedSVC(**options).fit(X, y).decision_function(X), expected, atol=1e-9
    )


def test_the_decision_function_of_one_vs_all():
    X, y = blobs()
    ours = TunedSVC(3, 2, multiclass="one-vs-all").fit(X, y).decision_function(X)
    theirs = OneVsRestClassifier(SVC(C=3, gamma=2)).fit(X, y).decision_function(X)
    np.testing.assert_allclose(ours, theirs, atol=1e-9)


def test_probabilities_are_as_good_as_scikit_learns_calibration(statlog):
    X, y, X_test, y_test = statlog
    cv = StratifiedKFold(5, shuffle=True, random_state=0)
    found = pickle.loads(pickle.dumps(TunedSVC(16, 1, cv).fit(X, y))).predict_proba(X_test)
    theirs = CalibratedClassifierCV(SVC(C=16, gamma=1), cv=cv, ensemble=False).fit(X, y)
    np.testing.assert_allclose(found.sum(axis=1), 1)
    assert log_loss(y_test, found) < log_loss(y_test, theirs.predict_proba(X_test))
