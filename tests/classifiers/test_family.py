"""Every classifier, kernel and multiclass scheme, against its scikit-learn counterpart."""

import csv
import shutil
import subprocess

import numpy as np
import pytest
import rasterio
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Perceptron
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import cross_val_predict
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import NearestCentroid
from sklearn.svm import SVC, NuSVC

from basecase import ROOT, TRUTH, image, svmap, training_set
from svmap import api
from svmap.classifiers.fit import fit
from svmap.classifiers.method import Method
from svmap.classifiers.predictor.predictor import Predictor
from svmap.model import libsvm, train
from svmap.model.file import load_model
from svmap.output.ownership import Owner
from svmap.training.cv import as_splits, assign_folds

SCENE = ROOT / "sample_data/raleigh.tif"
KERNELS = {
    "rbf": {"gamma": 2},
    "linear": {},
    "polynomial": {"gamma": 1, "coef0": 1, "degree": 3},
    "sigmoid": {"gamma": 0.2, "coef0": -1},
}


def machines():
    for kernel, params in KERNELS.items():
        own = {"kernel": kernel.replace("polynomial", "poly"), **params}
        for kind, cost, svc in (("svm", {"C": 4}, SVC), ("nu-svm", {"nu": 0.04}, NuSVC)):
            model = {"classifier": kind, "kernel": kernel, **params, **cost}
            yield model, svc(**own, **cost)
            yield model | {"multiclass": "one-vs-all"}, OneVsRestClassifier(svc(**own, **cost))


COUNTERPARTS = [
    *machines(),
    ({"C": 4, "sigma": 0.5}, SVC(C=4, gamma=4)),
    ({"C": 4, "gamma": 2, "class_weight": "balanced"}, SVC(C=4, gamma=2, class_weight="balanced")),
    (
        {"C": 4, "gamma": 2, "class_weight": {"Water": 5, 2: 9}},
        SVC(C=4, gamma=2, class_weight={6: 5, 2: 9}),
    ),
    (
        {"C": 4, "gamma": 2, "class_weight": "balanced", "multiclass": "one-vs-all"},
        OneVsRestClassifier(SVC(C=4, gamma=2, class_weight="balanced")),
    ),
    ({"classifier": "maximum-likelihood"}, QuadraticDiscriminantAnalysis()),
    (
        {"classifier": "maximum-likelihood", "class_weight": "balanced"},
        QuadraticDiscriminantAnalysis(priors=np.full(7, 1 / 7)),
    ),
    ({"classifier": "minimum-distance"}, NearestCentroid()),
    ({"classifier": "lda"}, LinearDiscriminantAnalysis()),
    ({"classifier": "logistic", "C": 10}, LogisticRegression(C=10, max_iter=1000)),
    ({"classifier": "perceptron"}, Perceptron()),
]


def title(case):
    return "-".join(str(value) for value in case.values()) if isinstance(case, dict) else ""


@pytest.mark.parametrize(("model", "counterpart"), COUNTERPARTS, ids=title)
def test_the_demo_scene_gets_scikit_learns_labels(project, model, counterpart):
    project.run(
        scenes={"a": str(SCENE)},
        training={"scene": "a", "labels": str(ROOT / "sample_data/training_mask.tif")},
        classes={6: "water"},
        model=model,
        validation={"folds": 3, "split": "pixels"},
        maps={"smooth": False},
    )
    sampled = training_set(project.output).samples
    X, y = sampled.features, sampled.classes + 1
    with rasterio.open(SCENE) as scene:
        valid = scene.read_masks().all(axis=0)
        pixels = scene.read()[:, valid].T
    low, high = X.min(axis=0), X.max(axis=0)
    X, pixels = (
        (2 * (v - low) / (high - low) - 1).astype(np.float32).astype(float) for v in (X, pixels)
    )
    # scikit-learn needs seconds for each whole scene, so most machines get every seventh pixel.
    step = 7 if "gamma" in model or "sigma" in model or "kernel" in model else 1
    expected = counterpart.fit(X, y).predict(pixels[::step])
    np.testing.assert_array_equal(project.map()[valid][::step], expected)

    saved = load_model(project.output / "model.npz")
    if shutil.which("svm-predict") and model.get("classifier") != "maximum-likelihood":
        libsvm.export(saved, project.folder, Owner())
        np.testing.assert_array_equal(svm_predict(project.folder), saved.predictor(X) + 1)


def svm_predict(folder, samples="svmap.samples"):
    command = ["svm-predict", "-q", samples, "svmap.model", "labels"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return np.loadtxt(folder / "labels")


@pytest.mark.skipif(not shutil.which("svm-predict"), reason="needs LIBSVM's programs")
def test_libsvm_makes_the_demos_map_from_the_export(demo, tmp_path):
    result = svmap("export", demo / "model.npz", "--output", tmp_path)
    assert len(result.stdout.splitlines()) == 4, result.stderr
    codes = load_model(demo / "model.npz").classify(SCENE, smooth=False).values
    with rasterio.open(SCENE) as scene:
        pixels = scene.read()[:, codes > 0].T[::9]
    lines = ("0 " + " ".join(f"{k}:{v}" for k, v in enumerate(row, 1)) for row in pixels)
    (tmp_path / "raw").write_text("\n".join(lines) + "\n")
    scaled = subprocess.check_output(["svm-scale", "-r", "svmap.range", "raw"], cwd=tmp_path)
    (tmp_path / "scaled").write_bytes(scaled)
    # svm-scale prints only six digits, which may move a pixel that lies right on a boundary.
    assert (svm_predict(tmp_path, "scaled") != codes[codes > 0][::9]).sum() <= 1


def test_maximum_likelihood_has_no_libsvm_form(project):
    project.run(model={"classifier": "maximum-likelihood"})
    result = svmap("export", project.output / "model.npz", "-o", project.folder / "new")
    assert result.returncode == 1 and "no place for a maximum-likelihood" in result.stderr
    assert not (project.folder / "new").exists()


@pytest.mark.parametrize("classifier", ["maximum-likelihood", "lda"])
def test_a_class_with_fewer_pixels_than_bands(classifier):
    rng = np.random.default_rng(0)
    means, y = rng.normal(0, 1, (3, 40)), np.repeat([0, 1, 2], [200, 6, 1])
    scores, _ = fit(Method(classifier), {}, means[y] + rng.normal(0, 0.5, (207, 40)), y)
    truth = np.arange(600) % 3
    assert (Predictor(scores)(means[truth] + rng.normal(0, 0.5, (600, 40))) == truth).mean() > 0.98


@pytest.mark.parametrize(
    "model",
    [
        *({"kernel": kernel} for kernel in ("Linear", "poly", "sigmoid")),
        {"classifier": "nu_svm", "gamma": 1},
        {"classifier": "Logistic"},
        {"C": "inf"},
        {"C": [1, float("inf")], "kernel": "linear", "multiclass": "one vs all"},
    ],
    ids=title,
)
def test_each_default_grid_maps_the_base_case(project, model):
    np.testing.assert_array_equal(project.run(model=model).map(), TRUTH)
    with (project.output / "tuning.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) > 1 and list(rows[0])[:-2] == list(project.summary["model"]["params"])
    assert load_model(project.output / "model.npz").training.tuning.validation.accuracy == 1


def test_a_hard_margin_needs_classes_that_separate(project):
    project.raster("a.tif", image(noise=900))
    project.config["classes"] = {1: "forest", 2: "crop"}
    message = project.refusal(model={"kernel": "linear", "C": "inf"})
    assert "does not separate 'forest' from 'crop'" in message and "finite" in message
    project.run(model={"kernel": "linear", "C": [1, "inf"]})
    assert "left out 1 parameter setting, such as C = inf" in project.notes
    assert (
        project.run(model={"C": "inf", "gamma": 30}).summary["model"]["params"]["C"] == "Infinity"
    )


def test_an_infeasible_nu_is_left_out(project):
    project.train_on(
        project.raster("m.tif", np.where(np.arange(32)[:, None] > 3, TRUTH % 3, TRUTH))
    )
    model = {"classifier": "nu-svm", "gamma": 1}
    assert "too small for a nu over 0.1" in project.refusal(model=model | {"nu": 0.9})
    project.run(model=model | {"nu": [0.05, 0.9]})
    assert project.summary["model"]["params"]["nu"] == 0.05 and "nu = 0.9" in project.notes


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ({"kernel": "linear", "gamma": 1}, "`svm` with the linear kernel has no `gamma`"),
        ({"classifier": "lda", "C": 1}, "`lda` has no `C`"),
        ({"nu": 0.1}, "has no `nu`"),
        ({"gamma": 1, "sigma": 1}, "only one of them"),
        ({"classifier": "logistic", "C": "inf"}, "only `svm` has a hard margin"),
        ({"C": [2e6, "inf"]}, "must be under"),
        ({"class_weight": {"clas 2": 2}}, "Did you mean 'class 2'?"),
        ({"class_weight": {1: 0}}, "greater than 0"),
        ({"kernel": "polynomial", "gamma": 1e9, "degree": 9}, "overflow"),
    ],
)
def test_a_setting_that_cannot_work_is_named(project, model, words):
    assert words in project.refusal(model=model)


def test_the_comparison_uses_the_same_folds_and_metric(project):
    project.raster("a.tif", image(noise=900))
    project.run(validation={"compare": True, "folds": 4, "metric": "Balanced accuracy"})
    sampled = training_set(project.output).samples
    y, regions = sampled.classes, sampled.regions
    X = load_model(project.output / "model.npz").domain.samples.astype(float)
    splits, summary = as_splits(assign_folds(y, regions, 4, 0)), project.summary
    scores = {name: rival["score"] for name, rival in summary["comparison"].items()}
    for name, counterpart in {
        "svm": SVC(C=10, gamma=0.5),
        "maximum-likelihood": QuadraticDiscriminantAnalysis(),
        "minimum-distance": NearestCentroid(),
        "lda": LinearDiscriminantAnalysis(),
        "logistic": LogisticRegression(C=10),
        "perceptron": Perceptron(),
        "random-forest": RandomForestClassifier(random_state=0),
    }.items():
        expected = balanced_accuracy_score(y, cross_val_predict(counterpart, X, y, cv=splits))
        assert scores.get(name, summary["validation"]["score"]) == pytest.approx(expected), name


def test_the_errors_of_a_nu_svm_with_no_real_margin_are_counted(project):
    project.raster("a.tif", image(noise=900))
    project.train_on("mask.tif", ignore=3)
    project.run(model={"classifier": "nu-svm", "nu": 0.02, "gamma": 0.002})
    model = load_model(project.output / "model.npz")
    wrong = (model.predictor(model.domain.samples) != model.domain.labels).sum()
    assert (project.output / "tables/margins.csv").read_text().split(",")[-1] == f"{wrong}\n"
    assert wrong > 0.02 * 160


def test_a_final_fit_far_worse_than_the_validation_is_noted(project, monkeypatch):
    assert "unstable" not in project.run().notes
    monkeypatch.setattr(train, "fit", lambda method, params, X, y, _: fit(method, params, X, 2 - y))
    with pytest.warns(UserWarning, match="right on only 33% of its own training pixels"):
        api.train(
            project.folder / "a.tif", project.folder / "mask.tif", model={"C": 10, "gamma": 0.5}
        )
