"""The search's own solver, against SVC and against the optimality conditions."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.svm import SVC

from svmap.classifiers.svm import cholesky, gram, path, smo
from svmap.classifiers.svm.machine import Kernel
from svmap.simd import aligned


def problem(seed, first, second, features, kind):
    rng = np.random.default_rng(seed)
    y = np.repeat([1.0, -1.0], [first, second])
    X = 0.2 * y[:, None] + rng.normal(0, 0.4, (len(y), features))
    if kind == "duplicates":
        X = X.round()
    elif kind == "conflicts":
        shared = min(first, second)
        X[first : first + shared] = X[:shared]
    elif kind == "identical":
        X[:] = X[0]
    return X, y


def solve(X, y, kernel, Cs, costs):
    """(samples, Cs) betas, offsets and convergence for one fold."""
    distances, H, first = gram.square(len(X)), gram.square(len(X)), int((y > 0).sum())
    gram.fill_distances(X, gram.in_panels(X), distances)
    kernel = kernel if isinstance(kernel, Kernel) else Kernel("rbf", kernel)
    gram.fill(kernel, distances, np.square(X).sum(axis=1), H, slice(0, len(X)))
    classes, space = (range(first), range(first, len(y))), path.Workspace(len(y))
    costs = np.array([np.ones(len(y)), costs])
    columns, found = path.solve_path(H, classes, classes[0], costs, np.array(Cs), False, space)
    betas = np.zeros((len(y), len(Cs)))
    np.add.at(betas, columns, found.betas[0, :, : len(Cs)])
    return betas, found.offsets[0], found.converged[0]


def assert_optimal(K, y, beta, bounds, slack):
    assert abs(beta.sum()) < 1e-6 * max(1, bounds.max())
    assert np.all((y * beta >= 0) & (y * beta <= bounds))
    residual = y - K @ beta
    rises, falls = beta < np.maximum(y * bounds, 0), beta > np.minimum(y * bounds, 0)
    assert residual[rises].max() - residual[falls].min() < 1e-3 + slack


@settings(max_examples=120)
@given(
    seed=st.integers(0, 10**6),
    first=st.sampled_from([1, 2, 17, 60]),
    second=st.sampled_from([1, 16, 90]),
    features=st.sampled_from([1, 3, 30]),
    kind=st.sampled_from(["plain", "duplicates", "conflicts", "identical"]),
    log_gamma=st.integers(-20, 12),
    log_cs=st.lists(st.integers(-12, 19), min_size=1, max_size=18, unique=True),
    weight=st.sampled_from([1.0, 0.03, 7.0]),
)
def test_every_solution_is_optimal(seed, first, second, features, kind, log_gamma, log_cs, weight):
    X, y = problem(seed, first, second, features, kind)
    gamma, Cs = 2.0**log_gamma, 2.0 ** np.sort(log_cs)
    costs = np.where(y > 0, weight, 1.0) * (np.random.default_rng(seed).random(len(y)) > 0.2)
    costs[0], costs[-1] = weight, 1.0
    betas, _, converged = solve(X, y, gamma, Cs, costs)
    assert converged.all()
    K = np.exp(-gamma * cdist(X, X, "sqeuclidean"))
    for C, beta in zip(Cs, betas.T, strict=True):
        # Like LIBSVM's, the solver's kernel values are float32.
        rounding = 2e-7 * ((1 - K) @ np.abs(beta)).max()
        assert_optimal(K, y, beta, C * costs, rounding)


@settings(max_examples=80)
@given(
    seed=st.integers(0, 10**6),
    first=st.sampled_from([1, 17, 60]),
    features=st.sampled_from([1, 3, 30]),
    kind=st.sampled_from(["plain", "duplicates", "conflicts", "identical"]),
    degree=st.integers(0, 5),
    coef0=st.sampled_from([0.0, 1.0]),
    log_cs=st.lists(st.integers(-8, 12), min_size=1, max_size=6, unique=True),
)
def test_linear_and_polynomial_solutions_are_optimal(
    seed, first, features, kind, degree, coef0, log_cs
):
    (X, y), Cs = problem(seed, first, 50, features, kind), 2.0 ** np.sort(log_cs)
    kernel = Kernel("polynomial", 2 / features, coef0, degree) if degree else Kernel("linear")
    betas, _, converged = solve(X, y, kernel, Cs, np.ones(len(y)))
    assert converged.all()
    K = (2 / features * X @ X.T + coef0) ** degree if degree else X @ X.T
    H = (K.diagonal()[:, None] + K.diagonal()) / 2 - K
    for C, beta in zip(Cs, betas.T, strict=True):
        assert_optimal(K, y, beta, np.full(len(y), C), 2e-7 * (H @ np.abs(beta)).max())


@settings(max_examples=40)
@given(
    seed=st.integers(0, 10**6),
    first=st.sampled_from([1, 40]),
    kind=st.sampled_from(["plain", "duplicates", "conflicts"]),
    log_gamma=st.integers(-8, 5),
    weight=st.sampled_from([1.0, 0.2, 5.0]),
)
def test_decision_values_are_svcs(seed, first, kind, log_gamma, weight):
    X, y = problem(seed, first, 61, 3, kind)
    gamma, Cs = 2.0**log_gamma, [2.0**-5, 0.5, 8.0, 128.0]
    betas, offsets, _ = solve(X, y, gamma, Cs, np.where(y > 0, weight, 1.0))
    K = np.exp(-gamma * cdist(X, X, "sqeuclidean"))
    for C, beta, offset in zip(Cs, betas.T, offsets, strict=False):
        svc = SVC(C=C, gamma=gamma, class_weight={1: weight, -1: 1}, tol=1e-6).fit(X, y)
        np.testing.assert_allclose(K @ beta + offset, svc.decision_function(X), atol=0.02)


def test_rounds_carry_on_when_the_row_store_fills(monkeypatch):
    monkeypatch.setattr(smo, "_ROW_SPACE", 8 * 320)
    X, y = problem(0, 150, 150, 3, "plain")
    betas, _, converged = solve(X, y, 2.0, [1.0, 16.0], np.ones(300))
    assert converged.all()
    assert_optimal(
        np.exp(-2 * cdist(X, X, "sqeuclidean")), y, betas[:, 1], np.full(300, 16.0), 1e-4
    )


def test_a_spent_budget_ends_the_solver(monkeypatch):
    monkeypatch.setattr(path, "BUDGET", 1.0)
    monkeypatch.setattr(path, "BUDGET_PER_SAMPLE", 0.0)
    X, y = problem(0, 100, 100, 3, "plain")
    assert not solve(X, y, 2.0, [2.0**15], np.ones(200))[2].any()


@pytest.mark.parametrize("size", [1, 15, 16, 17, 40])
def test_cholesky_updates_match_numpy(size):
    rng = np.random.default_rng(size)
    A = rng.normal(size=(size + 1, size + 5))
    G, R = A @ A.T, aligned((80, 80), np.float64)
    for k in range(size + 1):
        cholesky.append(R, k, np.pad(G[:k, k], (0, 80 - k)), G[k, k], 0.0)
    x, solved = rng.normal(size=size + 1), np.zeros((1, 80))
    solved[0, : size + 1] = x
    cholesky.solve_lower(R, size + 1, solved[0])

    kept = np.delete(np.arange(size + 1), size // 3)
    cholesky.delete(R, size + 1, size // 3, solved)
    expected = np.linalg.cholesky(G[np.ix_(kept, kept)]).T
    np.testing.assert_allclose(R, np.pad(expected, (0, 80 - size)), atol=1e-9)
    cholesky.solve_upper(R, size, solved[0])
    np.testing.assert_allclose(solved[0, :size], np.linalg.solve(G[np.ix_(kept, kept)], x[kept]))
