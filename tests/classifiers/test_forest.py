import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestClassifier

import svmap
from basecase import TRUTH, image, training_set
from basecase import svmap as command
from svmap.classifiers.forest import Forest
from svmap.classifiers.kinds import predictor_for
from svmap.errors import InputError


@settings(max_examples=40)
@given(
    seed=st.integers(0, 10**6),
    features=st.sampled_from([1, 3, 20]),
    classes=st.sampled_from([2, 3, 12]),
    trees=st.sampled_from([1, 2, 8, 31]),
    levels=st.sampled_from([1, 3, 10**6]),  # With few, leaves are mixed and votes tie.
    pixels=st.sampled_from([1, 1024, 2500]),
    weights=st.sampled_from([None, "balanced"]),
)
def test_against_scikit_learn(seed, features, classes, trees, levels, pixels, weights):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(0, levels, (300, features)) / 7, np.arange(300) % classes
    fitted = RandomForestClassifier(trees, class_weight=weights, random_state=seed).fit(X, y)
    forest = Forest.from_sklearn(fitted)
    assert forest.is_sound(features)
    # Values on a threshold, and the next float32 to each side
    edges = fitted.estimators_[0].tree_.threshold.astype(np.float32)
    values = np.r_[X.ravel(), edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf)]
    new = rng.choice(values, (pixels, features)).astype(np.float32)
    labels, shares = predictor_for(forest).with_probabilities(new, None, threads=2)
    assert np.array_equal(labels, fitted.predict(new))
    np.testing.assert_allclose(shares.T, fitted.predict_proba(new), atol=1e-5)


def test_a_project_maps_with_scikit_learns_forest(project):
    values = image(noise=500)
    project.raster("a.tif", values)
    project.run(
        model={"classifier": "Random Forest", "trees": 20, "class_weight": {2: 3}},
        sampling={"seed": 4},
        maps={"smooth": False, "layers": ["confidence", "novelty"]},
    )
    training = training_set(project.output)
    scaling, samples = training.scaled("minmax")
    fitted = RandomForestClassifier(20, class_weight={0: 1, 1: 3, 2: 1}, random_state=4)
    fitted.fit(samples, training.samples.classes)
    expected = fitted.predict(scaling(values.reshape(4, -1), 1024)).reshape(32, 32) + 1
    assert np.array_equal(project.map(), expected)
    assert project.summary["model"]["params"] == {"trees": 20}
    assert "Random forest" in (project.output / "report.html").read_text("utf-8")

    smoothed = svmap.load_model(project.output / "model.npz").classify(project.folder / "a.tif")
    assert np.sum(smoothed.values != TRUTH) < np.sum(expected != TRUTH) / 2
    refused = command("export", project.output / "model.npz", "--output", project.folder / "x")
    assert refused.returncode and "no place for" in refused.stderr


@pytest.mark.parametrize(
    ("name", "at", "value"),
    [
        ("links", 0, 0),
        ("links", 0, 10**9),
        ("links", -1, 10**6),
        ("split_features", 0, 4),
        ("split_features", -1, 0),
        ("roots", 1, 0),
        ("thresholds", 0, np.nan),
        ("leaf_shares", 0, 0.5),
    ],
)
def test_a_damaged_forest_is_refused(project, name, at, value):
    project.run(model={"classifier": "random-forest", "trees": 3})
    with np.load(project.output / "model.npz") as archive:
        arrays = dict(archive)
    arrays[name][at] = value
    np.savez(project.folder / "damaged.npz", **arrays)
    with pytest.raises(InputError, match="not a whole svmap model"):
        svmap.load_model(project.folder / "damaged.npz")
