"""Probabilities, confidence and novelty."""

import re

import numpy as np
import pytest
import rasterio
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold
from sklearn.svm import SVC

from basecase import DATA, TRUTH, image, read_map, svmap
from svmap.classifiers.expansion import put_winner_first
from svmap.classifiers.fit import fit
from svmap.classifiers.method import Method
from svmap.classifiers.predictor.predictor import Predictor
from svmap.training.applicability import Nearest
from svmap.training.calibrate import fit_aoa_threshold, fit_platt
from svmap.training.cv import CVData
from svmap.training.search import Search

LAYERS = ["confidence", "probabilities", "novelty"]


def folded(X, y, folds=10):
    return CVData(X, y, list(StratifiedKFold(folds, shuffle=True, random_state=0).split(X, y)))


def layers(project, scene="b"):
    found = []
    for name in LAYERS:
        with rasterio.open(project.output / name / f"{scene}.tif") as file:
            found.append(file.read().squeeze().astype(int))
    return found


def test_statlogs_probabilities_are_calibrated(statlog):
    X, y, X_test, y_test = statlog
    y, y_test = (np.unique(labels, return_inverse=True)[1] for labels in (y, y_test))
    data, params = folded(X, y), {"C": 16, "gamma": 1}
    platt_coef = fit_platt(Search(Method(), data).alone(params).result.decision_values, data.truth)
    predictor = Predictor(fit(Method(), params, X, y).classifier)
    labels, shares = predictor.with_probabilities(X_test, platt_coef)
    assert log_loss(y_test, shares.T) <= 0.24
    confidence = shares[labels, np.arange(len(labels))]
    bins = np.minimum(confidence * 15, 14).astype(int)
    assert np.abs(np.bincount(bins, confidence - (labels == y_test))).sum() / len(labels) < 0.03

    # The coupling, from scikit-learn's decision values
    svc = SVC(**params, decision_function_shape="ovo").fit(X, y)
    wins, (first, second) = np.ones((len(labels), 6, 6)), np.triu_indices(6, 1)
    ahead = svc.decision_function(X_test) * platt_coef[:, 0] + platt_coef[:, 1]
    wins[:, first, second], wins[:, second, first] = expit(ahead), expit(-ahead)
    expected = 1 / ((1 / wins).sum(axis=2) - 5)
    np.testing.assert_allclose(shares.T, expected / expected.sum(axis=1)[:, None], atol=1e-3)


@pytest.mark.parametrize(
    "method", [Method(), Method(multiclass="one-vs-all"), Method(kernel="sigmoid")]
)
def test_leads_are_held_out_decision_values(method):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 3, 200)
    data = folded(np.eye(3)[y] + rng.normal(0, 0.5, (200, 3)), y, 3)
    decision_values = (
        Search(method, data).alone({"C": 1, "gamma": 0.3}).result.decision_values[data.spans[1]]
    )
    (train, test), svc = data.splits[1], SVC(gamma=0.3, kernel=method.kernel)

    def decision(rows, label):
        return svc.fit(data.samples[rows], y[rows] == label).decision_function(data.samples[test])

    by_vote = method.multiclass == "one-vs-one"
    expected = (
        decision(train[y[train] != 1], 2) if by_vote else decision(train, 2) - decision(train, 0)
    )
    np.testing.assert_allclose(decision_values[y[test] == 2, 0], expected[y[test] == 2], atol=0.01)
    np.testing.assert_allclose(decision_values[y[test] == 0, 2], -expected[y[test] == 0], atol=0.01)


def test_platts_fit_is_a_logistic_regression_with_no_offset():
    y = np.repeat([0, 1], [3000, 1000])
    values = np.random.default_rng(0).normal(0.6 - y, 1)
    expected = LogisticRegression(C=1e9, fit_intercept=False).fit(values[:, None], y == 0)
    (platt_coef,) = fit_platt(np.column_stack([-values, values]), y)
    np.testing.assert_allclose(platt_coef, [expected.coef_[0, 0], 0], atol=0.01)


def test_the_winner_is_raised_only_where_it_is_not_first():
    shares = np.array([[0.5, 0.5], [0.3, 0.3], [0.2, 0.2]], np.float32)
    put_winner_first(shares, np.array([0, 1]))
    np.testing.assert_allclose(shares.T, [[0.5, 0.3, 0.2], [0.4125, 0.4226, 0.165]], atol=1e-4)


@settings(max_examples=40)
@given(
    seed=st.integers(0, 10**6),
    references=st.sampled_from([1, 31, 33, 1500]),
    features=st.sampled_from([1, 2, 7, 33, 120]),
    limit=st.sampled_from([0.5, 1e9]),
)
def test_nearest_distances_against_all_pairs(seed, references, features, limit):
    rng = np.random.default_rng(seed)
    mixing, spread = (
        rng.normal(0, 1, (features, features)) ** 3 / features,
        rng.uniform(1, 3, features),
    )
    known, new = (
        (rng.normal(0, 1, (n, features)) @ mixing).astype("f4") for n in (references, 150)
    )
    expected = np.minimum(cdist(new / spread, known / spread).min(axis=1), limit)
    np.testing.assert_allclose(Nearest(known, spread)(new, limit), expected, rtol=1e-4, atol=1e-5)


def test_the_threshold_is_the_upper_whisker_across_folds():
    X, y = np.array([[0.0], [1], [3], [7]], np.float32), np.array([0, 1, 0, 1])
    splits = [(np.array([2, 3]), np.array([0, 1])), (np.array([0, 1]), np.array([2, 3]))]
    # The distances are 3, 2, 2 and 6, whose quartiles are 2 and 3.75.
    assert fit_aoa_threshold(CVData(X, y, splits)) == pytest.approx(
        (3.75 + 1.5 * 1.75) / X.std(), rel=1e-5
    )


@pytest.mark.parametrize(
    "model",
    [
        {"C": 10, "gamma": 0.5},
        {"C": 1, "kernel": "linear", "multiclass": "one-vs-all"},
        {"classifier": "nu-svm", "nu": 0.4, "gamma": 0.5},
        *(
            {"classifier": name}
            for name in ("maximum-likelihood", "minimum-distance", "perceptron")
        ),
    ],
    ids=lambda model: str(next(iter(model.values()))),
)
def test_layers_describe_the_map_and_change_no_label(project, model):
    values = image(np.tile(TRUTH, (2, 2))[:57, :61], seed=1, noise=600)
    values[:, :3] = 0
    project.raster("a.tif", image(noise=600))
    project.target(values, nodata=0)
    plain, before = project.run(model=model, maps={"majority": 3}).map("b"), project.summary["maps"]
    project.run(maps={"majority": 3, "layers": LAYERS})
    np.testing.assert_array_equal(project.map("b"), plain)
    assert project.summary["maps"] == before

    confidence, shares, novelty = layers(project)
    valid = plain > 0
    assert all((layer[..., ~valid] == 255).all() for layer in (confidence, shares, novelty))
    assert np.abs(shares.sum(axis=0)[valid] - 100).max() <= 1
    np.testing.assert_array_equal(confidence[valid], shares[plain[valid] - 1, *valid.nonzero()])
    right = np.choose(np.tile(TRUTH, (2, 2))[:57, :61] - 1, shares)[valid]
    assert right.mean() > 65 and (novelty[valid] > 100).mean() < 0.15

    project.run(2, compute={"tile": 7})
    for tiled, whole in zip(layers(project), (confidence, shares, novelty), strict=True):
        assert np.abs(tiled - whole).max() <= 1


def test_layers_are_named_cogs_and_leave_with_their_map(project):
    project.run(classes={1: "forest", 2: "crop", 3: "water"}, maps={"layers": LAYERS})
    for name in LAYERS:
        with rasterio.open(project.output / name / "a.tif") as file:
            assert file.descriptions == (("forest", "crop", "water") if file.count > 1 else (name,))
            assert (file.dtypes[0], file.nodata, file.scales[0]) == ("uint8", 255, 0.01)
            assert file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
    project.raster("out/novelty/a.tif", image())  # Now somebody's own image
    project.run(maps={"layers": "confidence"})
    assert [(project.output / name / "a.tif").exists() for name in LAYERS] == [True, False, True]


def test_cloud_is_novel_and_so_is_another_season(project):
    cloudy = image(seed=1)
    cloudy[:, :4] = np.random.default_rng(0).normal(3000, 200, (4, 4, 32))
    project.target(cloudy)
    season = image(seed=2)
    season[3] = season[3, :, ::-1]  # Every band keeps its range.
    project.config["scenes"]["c"] = project.raster("c.tif", season).name
    project.run(maps={"layers": LAYERS})
    novel, maps = layers(project)[2] > 100, project.summary["maps"]
    assert novel[:4].all() and novel[4:].mean() < 0.08
    assert maps["b"]["novel_fraction"] == pytest.approx(novel.mean(), abs=1e-4)
    assert [maps[name]["covered"] for name in "abc"] == [True, True, False]
    assert "does not cover scene 'c'" in project.notes and "lie outside" not in project.notes
    assert "The validation does not cover c." in (project.output / "report.html").read_text("utf-8")

    result = svmap(
        "classify", "out/model.npz", "c.tif", "-o", "new", "--layers", "novelty", cwd=project.folder
    )
    assert "does not cover scene 'c'" in result.stderr
    np.testing.assert_array_equal(
        read_map(project.folder / "new/novelty/c.tif"), layers(project, "c")[2]
    )
    last = svmap("run", project.save()).stderr.splitlines()[-8:]
    assert "Warning     The validation does not cover 'c'." in last


def test_a_format_1_model_reports_but_has_no_layers(project):
    project.config = {
        "output": "out",
        "scenes": {"a": str(DATA / "format1/scene.tif")},
        "model": {"file": str(DATA / "format1/model.npz")},
    }
    assert project.run().summary["maps"]["a"]["novel_fraction"] is None
    assert project.summary["validation"]["users"][0]["value"] > 0 and "svmap 0.1" in project.notes
    assert "Train it again" in project.refusal(maps={"layers": "confidence"})


def test_earlier_layers_are_no_scenes_and_nobodys_tables_are_replaced(project):
    project.raster("in/b.tif", image())
    (project.folder / "tables").mkdir()
    (project.folder / "tables/weights.csv").write_text("mine")
    project.config |= {"output": ".", "scenes": {"a": "a.tif", "all": {"glob": "*/*.tif"}}}
    assert "weights.csv is not svmap's own" in project.refusal()
    (project.folder / "tables/weights.csv").rename(project.folder / "tables/mine.csv")
    project.output = project.folder
    project.run(maps={"layers": "novelty"})
    assert list(project.run(maps={}).summary["maps"]) == ["a", "in_b"]


def test_the_report_pictures_the_scenes_that_the_validation_does_not_cover(project):
    season = image(seed=2)
    season[3] = season[3, :, ::-1]
    for name in "bcdefg":
        project.raster(f"{name}.tif", season if name == "f" else image(seed=ord(name)))
        project.config["scenes"][name] = f"{name}.tif"
    page = (project.run().output / "report.html").read_text("utf-8")
    assert re.findall(r'alt="The image of (\w)"', page) == list("afbc")
    project.raster("f.tif", image(seed=3))  # Its old picture must not outlive its map.
    page = (project.run().output / "report.html").read_text("utf-8")
    assert re.findall(r'alt="The image of (\w)"', page) == list("abcd")
