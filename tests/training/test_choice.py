"""The choice among parameters that score alike."""

import itertools

import numpy as np
import pytest

import svmap
from basecase import BANDS, write_raster
from svmap.training.choice import stable_candidate
from svmap.training.cv import CVResult, score
from svmap.training.search import Candidate


def chosen(wrong_by_gamma, units, truth=None, metric="accuracy"):
    """Give each gamma the held-out samples that it gets wrong."""
    truth, candidates = np.zeros(len(units), int) if truth is None else truth, []
    for gamma, wrong in wrong_by_gamma.items():
        predicted = truth.copy()
        predicted[wrong] = 1 - truth[wrong]
        result = CVResult({"C": 1.0, "gamma": gamma}, predicted)
        candidates.append(Candidate(result, score(metric, predicted, truth), np.empty(0)))
    return stable_candidate(candidates, truth, units, metric).params["gamma"]


def test_one_point_does_not_move_the_choice_across_the_grid():
    plateau = {
        0.001: slice(50),
        0.01: slice(10),
        0.1: slice(10),
        1: slice(10),
        10: slice(10),
        100: slice(10),
    }
    for lucky in (0.01, 100):
        assert chosen(plateau | {lucky: slice(9)}, np.arange(100)) == 1


def test_a_clear_winner_at_the_edge_is_kept():
    assert chosen({0.1: slice(200), 1: slice(180), 10: slice(100)}, np.arange(1000)) == 10


def test_errors_in_one_region_count_as_one():
    wrong = {0.01: slice(140), 0.1: slice(140), 1: slice(140), 10: slice(140), 100: slice(100)}
    assert chosen(wrong, np.arange(1000)) == 100
    # The loss is one standard error, so the weights are ½, ½, ½, ½ and 1, with their centre at 2⅓.
    assert chosen(wrong, np.arange(1000) // 50) == 1


def test_a_rare_class_counts_by_the_metric():
    truth, wrong = np.repeat([1, 0], [30, 970]), {0.1: slice(20), 1: slice(20), 10: slice(100, 122)}
    assert chosen(wrong, np.arange(1000), truth) == 1
    assert chosen(wrong, np.arange(1000), truth, "balanced_accuracy") == 10


@pytest.mark.filterwarnings("ignore")
def test_a_few_points_give_the_same_map_for_any_seed(tmp_path):
    rng = np.random.default_rng(3)
    pure = np.array([[4, 7, 5, 35], [12, 14, 17, 22], [8, 6, 3, 2], [6, 9, 9, 28]]) * 100
    shares = rng.dirichlet(np.full(4, 0.35), (60, 60))
    values = (shares @ pure + rng.normal(0, 120, (60, 60, 4))).transpose(2, 0, 1)
    scene, labels = write_raster(tmp_path / "a.tif", values, BANDS), np.zeros((60, 60), np.uint8)
    for k in range(4):
        labels[::2, ::2].flat[rng.choice(np.flatnonzero(shares[::2, ::2, k] > 0.7), 9, False)] = (
            k + 1
        )
    mask = write_raster(tmp_path / "mask.tif", labels)
    models = [svmap.train(scene, mask, sampling={"seed": seed}) for seed in range(5)]
    assert len({str(model.training.tuning.best) for model in models}) > 1
    maps = [model.classify(scene).values for model in models]
    assert max(np.mean(a != b) for a, b in itertools.combinations(maps, 2)) < 0.05
