"""The predictor gives SVC.predict's labels."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.svm import SVC

from svmap import simd
from svmap.classifiers.discriminant import DiscriminantModel
from svmap.classifiers.fit import from_sklearn as to_svm
from svmap.classifiers.predictor.predictor import Predictor, guesser
from svmap.classifiers.predictor.screen import fit_screen
from svmap.classifiers.svm.machine import SVM, Kernel
from svmap.parallel import in_chunks
from svmap.simd import exp2, lanes_of, load, store


def from_sklearn(svc):
    name = svc.kernel.replace("poly", "polynomial")
    kernel = Kernel(name, svc.gamma, svc.coef0, svc.degree if name == "polynomial" else 1)
    samples = np.zeros(svc.shape_fit_)
    samples[svc.support_] = svc.support_vectors_
    return to_svm(svc, kernel, samples)


def assert_same_labels(svc, samples, threads=1):
    """Apart from where a decision value is within float64 rounding of zero."""
    svm = from_sklearn(svc)
    values = svc.decision_function(samples).reshape(len(samples), -1)
    clear = (np.abs(values) > 1e-14 * np.abs(svm.weights).sum()).all(axis=1)
    found = svc.classes_[Predictor(svm)(samples, threads)]
    np.testing.assert_array_equal(found[clear], svc.predict(samples)[clear])
    return clear


def near_boundaries(svc, a, b, halvings):
    """Points ever closer to where the label changes between each a and b."""
    points, first = [], svc.predict(a)
    for _ in range(halvings):
        points.append((a + b) / 2)
        same = (svc.predict(points[-1]) == first)[:, None]
        a, b = np.where(same, points[-1], a), np.where(same, b, points[-1])
    return np.vstack(points)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@settings(max_examples=60)
@given(
    seed=st.integers(0, 10**6),
    classes=st.integers(2, 20),
    features=st.sampled_from([1, 2, 5, 16, 37, 200]),
    log_c=st.integers(-5, 17),
    log_gamma=st.integers(-15, 7),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_random_models(seed, classes, features, log_c, log_gamma, dtype):
    rng = np.random.default_rng(seed)
    y = np.r_[np.arange(classes), rng.integers(0, classes, 150)]
    X = rng.normal(0, 0.4, (classes, features))[y] + rng.normal(0, 0.3, (len(y), features))
    svc = SVC(C=2.0**log_c, gamma=2.0**log_gamma, decision_function_shape="ovo", max_iter=50_000)
    svc.fit(X, y)
    close = near_boundaries(svc, X[:20], X[20:40], 32)
    samples = np.vstack([X, rng.uniform(-2, 2, (300, features)), close]).astype(dtype)
    assert_same_labels(svc, samples, threads=1 + seed % 2)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@settings(max_examples=60)
@given(
    seed=st.integers(0, 10**6),
    classes=st.integers(2, 9),
    features=st.sampled_from([1, 5, 37]),
    kernel=st.sampled_from(["linear", "poly", "sigmoid"]),
    log_c=st.integers(-5, 12),
    log_gamma=st.integers(-8, 2),
    coef0=st.sampled_from([-1, 0, 1]),
    degree=st.integers(1, 5),
)
def test_other_kernels(seed, classes, features, kernel, log_c, log_gamma, coef0, degree):
    rng = np.random.default_rng(seed)
    y = np.arange(330) % classes
    X = rng.normal(0, 0.4, (classes, features))[y] + rng.normal(0, 0.3, (len(y), features))
    gamma, coef0 = (1.0, 0) if kernel == "linear" else (2.0**log_gamma / features**0.5, coef0)
    svc = SVC(C=2.0**log_c, kernel=kernel, gamma=gamma, coef0=coef0, degree=degree, max_iter=20_000)
    svc.set_params(decision_function_shape="ovo").fit(X, y)
    close = near_boundaries(svc, X[:20], X[21:41], 26)
    assert_same_labels(svc, np.vstack([X, rng.uniform(-2, 2, (1500, features)), close]))


@pytest.mark.parametrize("quadratic", [False, True])
@pytest.mark.parametrize(("classes", "features"), [(2, 1), (7, 6), (70, 33)])
def test_scores_next_to_their_boundaries(quadratic, classes, features):
    rng = np.random.default_rng(classes)
    means, levels = rng.normal(0, 1, (classes, features)), rng.normal(0, 0.3, classes)
    whitening = np.tril(rng.normal(0, 1, (classes, features, features)))

    def predict(X):
        if not quadratic:
            return (X @ means.T + levels).argmax(axis=1)
        lengths = np.square(whitening @ (X - means[:, None]).transpose(0, 2, 1)).sum(axis=1)
        return (levels - lengths.T / 2).argmax(axis=1)

    X = near_boundaries(SimpleNamespace(predict=predict), *rng.normal(0, 2, (2, 90, features)), 32)
    scores = DiscriminantModel(means, levels, whitening if quadratic else None)
    np.testing.assert_array_equal(Predictor(scores)(X), predict(X))


@pytest.mark.parametrize(("C", "gamma"), [(1, 0.5), (2**7, 2), (2**15, 2**-7), (2**15, 2**-15)])
def test_large_models_next_to_their_boundaries(C, gamma):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 4, 900)
    X = rng.normal(0, 0.3, (4, 5))[y] + rng.normal(0, 0.3, (900, 5))
    svc = SVC(C=C, gamma=gamma, decision_function_shape="ovo").fit(X, y)
    samples = np.vstack(
        [near_boundaries(svc, X[:200], X[200:400], 22), rng.normal(0, 0.5, (20_000, 5))]
    )
    assert assert_same_labels(svc, samples).mean() > 0.85


@pytest.mark.parametrize(("classes", "features"), [(9, 3), (20, 40), (40, 8)])
@pytest.mark.parametrize(("C", "gamma"), [(4, 0.25), (2**13, 2**-7)])
def test_guessed_classes_are_proven(classes, features, C, gamma):
    rng = np.random.default_rng(classes)
    y = np.arange(800) % classes
    X = (rng.normal(0, 0.5, (classes, features))[y] + rng.normal(0, 0.4, (800, features))) / (
        features / 3
    ) ** 0.5
    svc = SVC(C=C, gamma=gamma, decision_function_shape="ovo").fit(X, y)
    assert Predictor(from_sklearn(svc))._guess_costs.any()
    samples = np.vstack(
        [near_boundaries(svc, X[:100], X[101:201], 25), rng.normal(0, 0.4, (4000, features))]
    )
    assert assert_same_labels(svc, samples).mean() > 0.9


def test_a_cpu_without_avx_or_fma_gives_the_same_answers(tmp_path):
    plain = {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CPU_FEATURES": "",
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    chosen = "guessed and 9-3 or exp2 or tied or any_cv and number"
    files = __file__, Path(__file__).parents[1] / "training/test_search.py"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *files, "-k", chosen]
    result = subprocess.run(command, env=os.environ | plain, capture_output=True, text=True)
    assert "7 passed" in result.stdout, result.stdout


def test_tied_votes_go_to_the_lowest_class():
    rng = np.random.default_rng(1)
    X, y = rng.uniform(-1, 1, (200, 2)), rng.integers(0, 6, 200)
    svc = SVC(C=100, gamma=4, decision_function_shape="ovo").fit(X, y)
    samples = rng.uniform(-1, 1, (20_000, 2))
    first, second = np.triu_indices(6, 1)
    chosen = np.where(svc.decision_function(samples) > 0, first, second)
    votes = np.sort([(chosen == label).sum(axis=1) for label in range(6)], axis=0)
    assert (votes[-1] == votes[-2]).sum() > 1000
    assert assert_same_labels(svc, samples).all()


def test_a_decision_value_of_zero_votes_for_the_second_class():
    svm = SVM(
        Kernel("rbf"),
        np.array([[-1.0], [1.0]]),
        np.array([1, 1]),
        np.array([[1.0, -1.0]]),
        np.zeros(1),
    )
    assert Predictor(svm)(np.array([[-1e-9], [0.0], [1e-9]])).tolist() == [0, 1, 1]


@pytest.mark.parametrize("scale", [1e-20, 1e4, 1e20])
def test_unscaled_and_distant_values(scale):
    rng = np.random.default_rng(2)
    y = rng.integers(0, 3, 200)
    X = (1e6 + y[:, None] + rng.normal(0, 0.7, (200, 3))) * scale
    for gamma in (1 / scale**2, 1e4 / scale**2):
        svc = SVC(gamma=gamma, decision_function_shape="ovo").fit(X, y)
        samples = np.vstack([X, X * (1 + 1e-8), -X, np.full((1, 3), 1e150)])
        assert assert_same_labels(svc, samples).all()


def test_memory_order_and_counts_change_nothing():
    rng = np.random.default_rng(3)
    X, y = rng.normal(size=(300, 4)), rng.integers(0, 3, 300)
    svc = SVC(gamma=1.0).fit(X, y)
    predictor, expected = Predictor(from_sklearn(svc)), svc.predict(X)
    for count in (0, 1, 31, 33, 300):
        np.testing.assert_array_equal(predictor(np.asfortranarray(X[:count])), expected[:count])
    np.testing.assert_array_equal(predictor(X[::-3]), expected[::-3])
    with pytest.raises(ValueError, match="takes 4 features, not 3"):
        predictor(X[:, :3])


@simd.jit
def _exp2_in_place(values):
    for start in range(0, len(values), lanes_of(values)):
        store(values, start, exp2(load(values, start)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_exp2_keeps_its_stated_error(dtype):
    size = np.dtype(dtype).itemsize
    x = np.r_[np.linspace(-1, 1, 1 << 21), np.linspace(-700, 2, 1 << 16)].astype(dtype)
    exact = np.exp2(np.maximum(x, simd.EXP2_FLOOR[size]).astype(np.float64))
    _exp2_in_place(x)
    assert np.abs(x / exact - 1).max() < simd.EXP2_ERROR[size]


def test_rings_are_guessed_by_a_curve_and_stripes_by_a_line():
    X = np.random.default_rng(0).uniform(-1, 1, (1500, 2))
    rings, stripes = np.digitize(np.hypot(*X.T), [0.55, 0.9]), np.digitize(X[:, 0], [-0.3, 0.3])
    for labels, form in ((rings, SVM), (stripes, DiscriminantModel)):
        found = guesser(X, labels, np.full(3, 400))
        assert isinstance(found, form)
        assert np.mean(Predictor(found)(X) == labels) > 0.9


def test_an_error_in_any_chunk_reaches_the_caller():
    def work(rows):
        if rows[0]:
            raise MemoryError

    with pytest.raises(MemoryError):
        in_chunks(10_000, 2, work)


@pytest.mark.parametrize(("classes", "C", "gamma"), [(2, 1, 0.1), (5, 30, 0.03), (4, 300, 0.01)])
def test_a_screen_keeps_its_bound_and_changes_no_label(classes, C, gamma):
    rng = np.random.default_rng(classes)
    y = np.arange(1500) % classes
    X = rng.normal(0, 0.5, (classes, 3))[y] + rng.normal(0, 0.6, (1500, 3))
    svc = SVC(C=C, gamma=gamma, decision_function_shape="ovo").fit(X, y)
    svm = to_svm(svc, Kernel("rbf", gamma), X)
    screen = fit_screen(svm, X[:256], len(svm.vectors))
    far = np.vstack([rng.normal(0, 5, (2000, 3)), X])
    (part,), (origin, scale) = screen.expansion.parts, screen.expansion.space
    terms = np.exp2(-np.square((far[:, None] - origin) * scale - part.points).sum(axis=2))
    values = terms @ sum(np.split(part.weights, 2)).T + svm.intercepts
    exact = svc.decision_function(far).reshape(len(far), -1) * (-1 if classes == 2 else 1)
    distances = np.sqrt(1 - terms.max(axis=1, keepdims=True) ** 2)
    bounds = screen.residuals * distances + screen.landmark_errors
    assert (np.abs(values - exact) <= bounds).all() and bounds.max() < 0.5

    predictor = Predictor(svm)
    predictor(rng.normal(0, 0.8, (150_000, 3)))
    assert predictor._screen
    samples = np.vstack([far, near_boundaries(svc, X[:600], X[601:1201], 12)])
    assert np.array_equal(predictor(samples), svc.predict(samples))
