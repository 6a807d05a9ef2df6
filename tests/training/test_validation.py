"""Sampling, regions, and an accuracy that does not flatter."""

import html
import re
import tracemalloc

import numpy as np
import pytest
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from rasterio.windows import Window
from scipy import ndimage

from basecase import TRANSFORM, box, image, squares, training_set
from svmap.labels.extractor import open_labels
from svmap.labels.mask import PATCH_SIDE
from svmap.labels.sampling import LabelledPixels, Reservoir, quotas
from svmap.labels.spec import LabelSpec
from svmap.progress import no_progress
from svmap.project.steps import Steps
from svmap.raster.grid import Grid, slices, tiles
from svmap.report.text import closing_lines
from svmap.training import folding


def sampled(project):
    return training_set(project.output)


def verdicts(project):
    """What the screen and the top of the report say."""
    page = html.unescape((project.output / "report.html").read_text("utf-8"))
    return "\n".join(closing_lines(project.output)), page.split("<h1>")[1].split("<h2>")[0]


@pytest.mark.parametrize("labels", ["mask.tif", "fields.gpkg"])
def test_random_classes_do_not_validate(project, labels):
    rng = np.random.default_rng(0)
    values, codes, features = np.ones((4, 40, 64)), np.zeros((40, 64), np.uint8), []
    for k in range(40):
        row, column, code = 8 * (k // 8), 8 * (k % 8), int(rng.integers(1, 4))
        square = np.s_[row : row + 4, column : column + 4]
        values[:, *square] = rng.uniform(500, 4000, (4, 1, 1)) + rng.normal(0, 10, (4, 4, 4))
        codes[square] = code
        features.append((box(row, column), code))
    project.raster("a.tif", values.astype("uint16"))
    project.raster("mask.tif", codes)
    project.vector("fields.gpkg", features)
    project.train_on(labels)
    assert project.run(model={}).summary["validation"]["accuracy"] < 0.7
    assert (
        project.run(validation={"split": "blocks", "block_size": 8}).summary["validation"][
            "accuracy"
        ]
        < 0.7
    )
    assert project.run(validation={"split": "pixels"}).summary["validation"]["accuracy"] > 0.99
    assert "optimistic" in project.notes


def test_a_class_of_one_polygon_and_one_of_two_pixels(project):
    project.train_on(project.vector("fields.gpkg", [*squares()[:6], (box(0, 30, 1, 2), 3)]))
    assert project.run().classes("training_pixels") == [80, 16, 2]
    assert "class 'class 2' lie in one place" in project.notes
    assert "'class 3' has under 5 training pixels" in project.notes
    found = project.summary["validation"]
    assert found["independent"] and found["dependent_classes"] == ["class 2", "class 3"]
    for shown in verdicts(project):
        assert f"{found['accuracy']:.1%}" in shown and "It flatters class 2" in shown
    assert project.notes.count("not independent") == 2
    assert np.diag(project.summary["validation"]["confusion"]).tolist()[:2] == [80, 16]


@pytest.mark.parametrize("labels", ["mask.tif", "fields.gpkg", "halves.gpkg"])
@pytest.mark.parametrize("split", ["regions", "blocks"])
@pytest.mark.parametrize("side", [8, 180])
def test_one_area_for_each_class_gives_no_headline(project, labels, split, side):
    truth = np.repeat([[1, 2, 3]], side + 20, axis=1).repeat(side + 20, axis=0).astype(np.uint8)
    corners, codes = [(10 + k * (side + 20), k + 1) for k in range(3)], np.zeros_like(truth)
    for left, code in corners:
        codes[10 : 10 + side, left : left + side] = code
    project.raster("a.tif", image(truth))
    project.raster("mask.tif", codes)
    project.vector("fields.gpkg", [(box(10, left, side, side), code) for left, code in corners])
    halves = [
        (box(top, left, side / 2, side), k) for left, k in corners for top in (10, 10 + side / 2)
    ]
    project.vector("halves.gpkg", halves)
    project.train_on(labels)
    project.run(validation={"split": split}, sampling={"total": 900})
    assert not project.summary["validation"]["independent"]
    for shown in verdicts(project):
        assert not re.search(r"\d\.\d%", shown) and "at least five separate areas" in shown


def test_the_figure_comes_with_its_scope_and_the_scenes_that_had_labels(project):
    project.target(image(seed=1))
    assert project.run().summary["validation"]["dependent_classes"] == []
    for shown in verdicts(project):
        assert "100.0%" in shown and "areas like the training areas" in shown
        assert "svmap draw-points" in shown and "flatters" not in shown
        assert "trained on 'a'" in shown and "no training labels on 'b'" in shown


def test_few_regions_stay_whole(project):
    project.train_on(project.vector("fields.gpkg", squares()[::3]))  # 2, 2 and 1 squares
    assert project.run().summary["validation"]["folds"] == 2 + 2 + 4
    assert "too few regions for more than 8 folds" in project.notes


def test_a_holdout_takes_whole_regions(project):
    project.run(validation={"holdout": 0.4})
    found = sampled(project)
    assert project.classes("training_pixels") == [48, 48, 48]
    assert (project.summary["test"]["pixels"], project.summary["test"]["accuracy"]) == (96, 1)
    assert not set(found.samples.regions) & set(found.held_out.regions)
    project.train_on(project.vector("fields.gpkg", squares()[::5]))
    assert "no class has more than one" in project.refusal()


def test_a_wall_to_wall_mask_keeps_shares_and_the_rare_class(project):
    truth = np.ones((1100, 1200), np.uint8)
    truth[:, 900:], truth[1020:1030, 1000:1030] = 2, 3
    project.raster("a.tif", image(truth))
    project.raster("mask.tif", truth)
    project.run(sampling={"total": 1000}, maps={"scenes": []})
    assert project.classes("training_pixels") == [713, 237, 50]
    assert project.classes("training_regions")[2] == 1  # although it lies across two windows
    samples = sampled(project).samples
    rows, columns = (samples.pixels - samples.pixels.min(axis=0))[samples.classes == 0].T
    assert np.histogram2d(rows, columns, 3)[0].min() > 713 / 9 * 0.7
    for region in np.unique(samples.regions):
        assert np.ptp(samples.pixels[samples.regions == region], axis=0).max() < PATCH_SIDE
    assert project.run(sampling={"per_class": 40}).classes("training_pixels") == [40, 40, 40]
    assert "`sampling.total`" in project.refusal(sampling={"total": "all"})


def test_100_million_labelled_pixels_are_sampled_in_bounded_memory(project):
    truth = np.ones((100, 100), np.uint8)
    truth[40:45, 25:75] = 2  # 1 in 40
    for name, values in (("a", image(truth)[2:]), ("mask", truth)):
        project.raster(f"{name}.tif", values, transform=TRANSFORM @ Affine.scale(100))
    project.config["scenes"]["a"] = {"path": "a.tif", "resolution": 10}
    tracemalloc.start()
    try:
        found = Steps(project.load(), 2, no_progress).draw()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert found.labelled == [97_500_000, 2_500_000]
    assert np.bincount(found.samples.classes).tolist() == [4875, 125]
    assert found.regions()[1] < 125 and peak < 300e6


def test_the_seed_alone_fixes_the_model(project):
    def model(threads=1, **changes):
        return (project.run(threads, **changes).output / "model.npz").read_bytes()

    first = model(sampling={"total": 90}, model={})
    project.raster("a.tif", image(), tiled=True, blockxsize=16, blockysize=16)
    assert model(2, compute={"tile": 5}) == first
    assert model(sampling={"total": 90, "seed": 1}) != first


def test_past_the_search_limit_only_one_cell_runs(project, monkeypatch):
    monkeypatch.setattr(folding, "MAX_SAMPLES", 120)
    project.run()
    assert sum(project.classes("training_pixels")) == 240
    assert np.sum(project.summary["validation"]["confusion"]) == 120
    assert "Validation used 120 of the 240" in project.notes
    assert "Lower `sampling.total`" in project.refusal(model={})


@given(st.lists(st.integers(1, 10**8), min_size=2, max_size=30), st.integers(60, 100_000))
def test_quotas(counts, total):
    counts = np.array(counts)
    found = quotas(counts, total)
    assert found.sum() == min(total, counts.sum())
    assert np.all(found <= counts) and np.all(
        found >= np.minimum(counts, min(50, total // (2 * len(counts))))
    )
    if (large := found > 51).any() and total < counts.sum():
        rate = found[large].sum() / counts[large].sum()
        np.testing.assert_allclose(found[large], rate * counts[large], atol=1 + large.sum())


def test_the_reservoir_finds_the_lowest_priorities_in_any_order():
    rng = np.random.default_rng(0)
    classes = np.sort(rng.choice(3, 200_000, p=[0.9, 0.099, 0.001]))
    priorities = rng.integers(0, 2**64, len(classes), np.uint64)
    wanted = quotas(np.bincount(classes), 2000)
    expected = np.concatenate([np.sort(priorities[classes == k])[: wanted[k]] for k in range(3)])
    for order in (np.arange(len(classes)), np.arange(len(classes))[::-1]):
        reservoir = Reservoir(3, lambda counts: quotas(counts, 2000))
        for part in np.array_split(order, 37):
            c, p = classes[part], priorities[part]
            reservoir.offer(c, p, LabelledPixels(p, p, c, p, p, p, p).__getitem__)
        np.testing.assert_array_equal(reservoir.samples().priorities, expected)


def test_a_masks_regions_are_its_patches_in_any_window(project):
    noise = ndimage.uniform_filter(np.random.default_rng(0).normal(size=(300, 400)), 9)
    labels = np.digitize(noise, [-0.08, 0.0, 0.15]).astype(np.uint8)
    spec = LabelSpec(scene="a", labels=str(project.raster("m.tif", labels)))
    source = open_labels(spec, Grid(300, 400, TRANSFORM, None), False)
    whole, positions = Window(0, 0, 400, 300), {1: 0, 2: 1, 3: 2}
    regions = source.rasterize(whole, positions).regions
    for window in tiles(whole, 70, 110):
        np.testing.assert_array_equal(
            source.rasterize(window, positions).regions, regions[slices(window, whole)]
        )

    small = large = 0
    for code in (1, 2, 3):
        patches, _ = ndimage.label(labels == code, np.ones((3, 3)))
        for number, extent in enumerate(ndimage.find_objects(patches), 1):
            names = np.unique(regions[extent][patches[extent] == number])
            if max(patches[extent].shape) <= PATCH_SIDE:
                assert len(names) == 1 and (regions == names[0]).sum() == (patches == number).sum()
                small += 1
            else:
                assert len(names) > 1
                large += 1
    assert small > 100 and large > 0
