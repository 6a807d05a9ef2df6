"""Machines that are small enough to solve by hand, and what the report says of them."""

import numpy as np
import pyogrio.raw
import pytest
import shapely
from scipy.optimize import minimize
from sklearn.svm import SVC

from basecase import SQUARES, TRUTH, box, image, squares, training_set
from svmap import TunedSVC
from svmap.classifiers.inspection import margins
from svmap.model.file import load_model
from svmap.output import layout
from svmap.report.explain import explain
from svmap.training.record import Tuned


def solved(points, labels, **params):
    X, y = np.array(points, float), np.array(labels)
    svm = TunedSVC(kernel="linear", **params).fit(X, y).svm_
    return svm, margins(svm, X, y)


def test_a_hard_margin_between_a_point_and_an_edge():
    # The hulls are nearest at (1, 1) and at (0, 0), which lies on the edge (1, -1) to (-1, 1).
    points = [(1, 1), (3, 2), (2, 4), (1, -1), (-1, 1), (-3, -2)]
    svm, found = solved(points, [0, 0, 0, 1, 1, 1], C=np.inf)
    np.testing.assert_allclose(svm.slopes, [[1, 1]], atol=2e-3)
    np.testing.assert_allclose(svm.intercepts, [-1], atol=2e-3)
    assert svm.support.tolist() == [0, 3, 4]
    np.testing.assert_allclose(svm.weights, [[1, -0.5, -0.5]], atol=2e-3)
    np.testing.assert_allclose([found.widths, found.hull_distances], 2**0.5, rtol=2e-3)
    assert found.roles.tolist() == [1, 0, 0, 1, 1, 0]


def test_a_soft_margin_with_every_role():
    # ±2 lie on the margin with a free α, so w = 0.5 = 4α + C·(1 - 0.5 + 0.5 - 0.5).
    points = [[5], [2], [1], [-0.5], [-5], [-2], [-0.5], [0.5]]
    svm, found = solved(points, [0] * 4 + [1] * 4, C=0.15)
    np.testing.assert_allclose([svm.slopes[0, 0], svm.intercepts[0]], [0.5, 0], atol=1e-3)
    free = (0.5 - 0.15 * 0.5) / 4
    np.testing.assert_allclose(svm.weights, [[free, 0.15, 0.15, -free, -0.15, -0.15]], atol=1e-3)
    assert found.roles.tolist() == [0, 1, 2, 3, 0, 1, 2, 3]
    assert found.counts.tolist() == [[2, 2, 2, 2]]
    assert found.widths == pytest.approx([4], rel=2e-3)


def test_two_points_under_the_rbf_kernel():
    svm = TunedSVC(np.inf, 0.5).fit([[0.0], [2.0]], [0, 1]).svm_
    apart = 1 - np.exp(-2)
    np.testing.assert_allclose(svm.weights, [[1 / apart, -1 / apart]], rtol=1e-6)
    assert margins(svm, np.array([[0], [2]]), np.array([0, 1])).widths == pytest.approx(
        [(2 * apart) ** 0.5], rel=1e-6
    )


def test_nu_gives_the_distance_between_the_reduced_hulls():
    # No point may hold over 2/(nu·n) = half of its class's weight, so the hulls end at 1.5 and -2.
    svm, found = solved([[1], [2], [6], [9], [0], [-4], [-7], [-8]], [0] * 4 + [1] * 4, nu=0.5)
    assert svm.support.tolist() == [0, 1, 4, 5]
    assert found.hull_distances == pytest.approx([3.5])


def hull_distance(first, second, most):
    """No point holds more than that share of its class's weight."""
    signed, sides = np.vstack([first, -second]), np.repeat(np.eye(2), [len(first), len(second)], 1)
    found = minimize(
        lambda shares: np.square(shares @ signed).sum(),
        (sides / sides.sum(axis=1)[:, None]).sum(axis=0),
        bounds=[(0, most)] * len(signed),
        constraints={"type": "eq", "fun": lambda shares: sides @ shares - 1},
        tol=1e-12,
    )
    return found.fun**0.5


@pytest.mark.parametrize("seed", range(3))
def test_hull_distances_against_a_general_solver(seed):
    y = np.arange(24) // 12
    X = np.random.default_rng(seed).normal(0, 1, (24, 3)) + 4 * y[:, None]
    expected = hull_distance(X[:12], X[12:], 1)
    assert solved(X, y, C=np.inf)[1].widths == pytest.approx([expected], rel=3e-3)
    X -= 2.5 * y[:, None]
    expected = hull_distance(X[:12], X[12:], 2 / (0.6 * 24))
    assert solved(X, y, nu=0.6)[1].hull_distances == pytest.approx([expected], rel=3e-3)


@pytest.mark.parametrize("multiclass", ["one-vs-one", "one-vs-all"])
def test_the_kkt_conditions_hold_and_give_the_counts(multiclass):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 3, 150)
    X = np.eye(3)[y] + rng.normal(0, 0.5, (150, 3))
    svm = TunedSVC(2, 0.7, multiclass=multiclass).fit(X, y).svm_
    found, values = margins(svm, X, y), svm.decision_values(X)
    for k, (first, second) in enumerate(svm.machines):
        own = np.flatnonzero((y == first) | (y == second) | (second is None))
        signs = np.where(y[own] == first, 1, -1)
        beta = svm.weighted_sums(1.0 * (own[:, None] == svm.support))[:, k]
        alpha, ahead = signs * beta, signs * values[own, k]
        assert abs(beta.sum()) < 1e-9 and ((alpha >= 0) & (alpha <= 2)).all()
        assert (ahead[alpha < 2] > 1 - 1e-3).all() and (ahead[alpha > 0] < 1 + 1e-3).all()
        inside = (ahead < 0.998) & (ahead >= 0)
        on = (alpha > 0) & (ahead >= 0.998)
        assert found.counts[k].tolist() == [r.sum() for r in (alpha == 0, on, inside, ahead < 0)]
        svc = SVC(C=2, gamma=0.7).fit(X[own], signs)
        length = np.sqrt(
            svc.dual_coef_ @ (svc.decision_function(svc.support_vectors_) - svc.intercept_)
        )
        assert found.widths[k] == pytest.approx(2 / length.item(), rel=5e-3)


def test_a_wrong_label_can_be_found_in_a_gis(project):
    features, (_, row, column) = squares(("wood", "crop", "lake")), SQUARES[2]
    features[2] = box(row, column), "lake"
    values = image(TRUTH, noise=200)
    values[1] = np.random.default_rng(1).integers(500, 1500, (32, 32))
    project.raster("a.tif", values)
    project.train_on(project.vector("fields.gpkg", features))
    project.run(model={"kernel": "linear", "C": 1})
    meta, _, shapes, columns = pyogrio.raw.read(project.output / "training_pixels.gpkg")
    found = dict(zip(meta["fields"], columns, strict=True))
    wrong = shapely.contains(box(row, column), shapely.from_wkb(shapes))
    assert (meta["crs"], len(shapes), wrong.sum()) == ("EPSG:32633", 240, 16)
    np.testing.assert_array_equal(found["class"] != found["predicted"], wrong)
    np.testing.assert_array_equal(found["role"] == "on the wrong side", wrong)

    model, tuned = (
        load_model(project.output / layout.MODEL),
        Tuned.read(project.output / layout.TUNED),
    )
    insight, _ = explain(model, training_set(project.output), tuned)
    (suspect,) = insight.suspects
    assert (suspect.label, suspect.predicted, suspect.pixels) == ("lake", "wood", 16)
    assert set(found["region"][wrong]) == {suspect.region}
    assert box(row, column).contains(shapely.Point(suspect.x, suspect.y))
    assert set(insight.slice.names) == {"red", "nir"} and dict(insight.importance)["green"] < 0.02
