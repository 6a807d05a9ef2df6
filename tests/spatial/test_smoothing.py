import numpy as np
import pytest
import rasterio
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import svmap
from basecase import DATA, BaseCase, read_map
from basecase import svmap as command
from svmap.raster.grid import Grid, slices, tiles
from svmap.spatial.majority import majority_filter
from svmap.spatial.margins import with_margins
from svmap.spatial.smoothing import MARGIN, Smoothing
from svmap.spatial.vote import NO_CLASS

LAYERS = ["confidence", "probabilities"]


def plain_vote(planes, guide, factors=1):
    """The formula in docs/method.md, in float64. Each pass drops its stride from every side."""
    for stride in (8, 4, 2, 1):
        if stride == 1:
            planes = planes * factors / (planes * factors).sum(axis=0).clip(1e-9)
        height, width = np.subtract(guide.shape[1:], 2 * stride)
        starts = [(y, x) for y in (0, stride, 2 * stride) for x in (0, stride, 2 * stride)]
        around = [np.s_[:, y : y + height, x : x + width] for y, x in starts]
        squares = [np.square(guide[at] - guide[around[4]]).sum(axis=0) for at in around]
        weights = [np.nan_to_num(2.0**-own) + 1e-30 for own in squares]
        planes = sum(w * planes[at] for w, at in zip(weights, around, strict=True)) / sum(weights)
        guide = guide[around[4]]
    return planes


@settings(max_examples=15)
@given(seed=st.integers(0, 999), height=st.sampled_from([1, 40, 131]), count=st.integers(2, 6))
def test_the_vote_follows_its_formula(seed, height, count):
    rng = np.random.default_rng(seed)
    shape = height + 2 * MARGIN, rng.choice([1, 33, 270]) + 2 * MARGIN
    classes, gaps = rng.integers(0, count, shape).astype(np.uint8), rng.random(shape) < 0.1
    classes[:, :20] = 1
    guide = rng.normal(0, 0.6, (3, *shape)).astype(np.float32)
    shares = rng.dirichlet(np.ones(count), shape).transpose(2, 0, 1).astype(np.float32)
    classes[gaps], guide[:, gaps], shares[:, gaps] = NO_CLASS, np.nan, np.nan
    factors = np.maximum(rng.uniform(0.3, 1, (count, count)), np.eye(count)).astype(np.float32)
    smoothing = Smoothing(np.zeros((1, 3), np.float32), factors, np.array([8, 4, 2, 1]))
    found, probabilities = smoothing(classes, guide, shares)
    assert np.array_equal(found, smoothing(classes, guide, shares[:0])[0])

    own = classes[MARGIN:-MARGIN, MARGIN:-MARGIN]
    valid = own != NO_CLASS
    by_pixel = factors[classes[14:-14, 14:-14].clip(max=count - 1)].transpose(2, 0, 1)
    votes = plain_vote(1.0 * (classes == np.arange(count)[:, None, None]), guide, by_pixel)[
        :, valid
    ]
    assert np.array_equal(found == NO_CLASS, ~valid) and np.isnan(probabilities[:, ~valid]).all()
    assert (votes[found[valid], np.arange(valid.sum())] > votes.max(axis=0) - 1e-5).all()
    means = plain_vote(np.nan_to_num(shares), guide)[:, valid]
    expected = (votes + means) / 2
    np.testing.assert_allclose(probabilities[:, valid], expected, atol=1e-4)


def test_the_guide_and_the_vote_factors():
    rng = np.random.default_rng(0)
    labels = np.repeat([0, 1], 5000)
    samples = rng.normal(0, 1, (10_000, 4)) + np.outer(labels, [3, 0, -1, 0])
    adjacent, confusion = np.argwhere(np.ones((1, 100, 100))), np.array([[90, 30], [10, 70]])
    found = Smoothing.fit(samples, labels, 2 * adjacent, confusion)
    axis, fisher = (
        found.guide_axes[:, 0],
        LinearDiscriminantAnalysis().fit(samples, labels).coef_[0],
    )
    assert abs(axis @ fisher) == pytest.approx(np.linalg.norm(axis) * np.linalg.norm(fisher), 1e-3)
    assert not found.guide_axes[:, 1:].any()
    along = found.guide(samples.astype(np.float32))[0]
    assert along.std() * along[:5000].std() == pytest.approx(1 / (2 * np.log(2) * 0.85**2), 0.03)
    factor = ((0.2 + 0.02) / (0.8 + 0.02)) ** (0.8**2)
    np.testing.assert_allclose(found.vote_factors, [[1, factor], [factor, 1]], 1e-6)

    speckled = Smoothing.fit(samples, labels, adjacent, confusion)
    assert speckled.vote_factors[0, 1] == pytest.approx(factor**0.25)
    patchy = Smoothing.fit(
        samples[::10].repeat(10, axis=0), labels, adjacent[:, [0, 2, 1]], confusion
    )
    assert (len(found.strides), len(speckled.strides), len(patchy.strides)) == (4, 3, 4)


@settings(max_examples=60)
@given(st.tuples(*[st.integers(1, 23)] * 4), st.integers(1, 9))
def test_margins_come_from_the_neighbours(sizes, margin):
    grid = Grid(height=sizes[0], width=sizes[1], transform=None, crs=None)
    image = np.random.default_rng(0).random((2, *grid.shape), np.float32)
    padded = np.pad(image, [(0, 0), (margin, margin), (margin, margin)], constant_values=np.nan)
    parts = ((own, image[:, *slices(own, grid.window)]) for own in tiles(grid.window, *sizes[2:]))
    covered = np.zeros(grid.shape, int)
    for window, values in with_margins(parts, grid, margin):
        (top, bottom), (left, right) = window.toranges()
        covered[top:bottom, left:right] += 1
        expected = padded[:, top : bottom + 2 * margin, left : right + 2 * margin]
        np.testing.assert_array_equal(values, expected)
    assert (covered == 1).all()


FIELDS = (1 + (np.arange(96)[:, None] // 24 + np.arange(96) // 32) % 2).astype(np.uint8)
STREAM = np.arange(96), (48 + 14 * np.sin(np.arange(96) / 15)).astype(int)
FIELDS[STREAM] = 3


@pytest.fixture(scope="module")
def fields(tmp_path_factory):
    """Two crops that noise mixes up, crossed by a stream one pixel wide, with a hole of no data."""
    project, rng = BaseCase(tmp_path_factory.mktemp("fields")), np.random.default_rng(0)
    spectra = np.array([[900, 1100, 900, 3000], [900, 1200, 1050, 2850], [800, 700, 500, 700]])
    values = spectra[FIELDS - 1].transpose(2, 0, 1) + rng.normal(0, 110, (4, 96, 96))
    values[:, 30:36, 10:20] = 0
    labels = np.where((np.arange(96)[:, None] % 24 < 6) & (np.arange(96) % 16 < 8), FIELDS, 0)
    labels[STREAM] = np.where(np.arange(96) % 16 < 6, 3, 0)
    project.raster("a.tif", values.clip(0).astype(np.uint16), nodata=0)
    project.raster("mask.tif", labels.astype(np.uint8))
    project.raster("truth.tif", FIELDS)
    test = [{"scene": "a", "labels": "truth.tif"}]
    project.run(model={}, maps={"layers": LAYERS}, test=test)
    project.model, project.tested = svmap.load_model(project.output / "model.npz"), labels == 0
    return project


def written(fields, folder, **options):
    svmap.write_map(fields.model, fields.folder / "a.tif", folder / "a.tif", **options)
    return read_map(folder / "a.tif")


def test_fields_become_clean_and_the_stream_stays(fields):
    smoothed = fields.map()
    alone = fields.model.classify(fields.folder / "a.tif", smooth=False).values
    valid = alone > 0
    assert np.mean((alone == FIELDS)[valid]) < 0.88 and np.mean((smoothed == FIELDS)[valid]) > 0.97
    assert np.array_equal(smoothed == 3, FIELDS == 3)
    assert np.array_equal(smoothed > 0, valid) and valid.sum() == 96 * 96 - 60

    found = fields.summary["maps"]["a"]
    assert found["smoothed_fraction"] == round(np.mean((alone != smoothed)[valid]), 4)
    assert list(found["pixels"].values()) == np.bincount(smoothed[valid])[1:].tolist()
    right = np.mean((smoothed == FIELDS)[valid & fields.tested])
    assert fields.summary["test"]["accuracy"] == pytest.approx(right)
    page = (fields.output / "report.html").read_text("utf-8")
    assert f"Smoothing gave {found['smoothed_fraction']:.1%} of them another class" in page


@pytest.mark.parametrize(("tile", "cores"), [(7, 1), (16, 2), (45, 3)])
def test_tiles_change_no_label(fields, tmp_path, tile, cores):
    options = {"maps": {"layers": LAYERS}, "compute": {"tile": tile}, "cores": cores}
    assert np.array_equal(written(fields, tmp_path, **options), fields.map())
    ours, theirs = (read_map(own / "confidence/a.tif") for own in (tmp_path, fields.output))
    assert np.abs(ours.astype(int) - theirs).max() <= 1


@pytest.mark.parametrize("chunks", [None, {"y": 10, "x": 37}])
def test_arrays_give_the_same_map(fields, chunks):
    scene = svmap.open_scene(fields.folder / "a.tif")
    scene = scene.chunk(chunks) if chunks else scene.compute()
    assert np.array_equal(fields.model.classify(scene), fields.map())
    confidence = np.nan_to_num(100 * fields.model.confidence(scene).values, nan=255)
    assert np.abs(confidence - read_map(fields.output / "confidence/a.tif")).max() <= 1


@pytest.mark.parametrize("smooth", [True, False])
def test_the_mapped_class_is_the_most_probable(fields, tmp_path, smooth):
    classes = written(fields, tmp_path, maps={"layers": LAYERS, "smooth": smooth})
    with rasterio.open(tmp_path / "probabilities/a.tif") as file:
        shares = file.read()[:, classes > 0]
    assert np.array_equal(shares.argmax(axis=0) + 1, classes[classes > 0])
    assert np.array_equal(shares.max(axis=0), read_map(tmp_path / "confidence/a.tif")[classes > 0])
    assert np.abs(shares.sum(axis=0, dtype=int) - 100).max() <= 1


def test_a_majority_filter_takes_the_place_of_smoothing(fields, tmp_path):
    alone = written(fields, tmp_path, maps={"smooth": False})
    filtered = written(fields, tmp_path, maps={"majority": 3}, compute={"tile": 20})
    assert np.array_equal(filtered, majority_filter(alone, 0, 3))
    both = written(fields, tmp_path, maps={"majority": 3, "smooth": True}, compute={"tile": 20})
    assert np.array_equal(both, majority_filter(fields.map(), 0, 3))


def test_the_command_line_smooths_unless_told_not_to(fields, tmp_path):
    arguments = "classify", fields.output / "model.npz", fields.folder / "a.tif", "-o", tmp_path
    assert command(*arguments).returncode == 0
    assert np.array_equal(read_map(tmp_path / "a.tif"), fields.map())
    assert command(*arguments, "--no-smooth").returncode == 0
    alone = fields.model.classify(fields.folder / "a.tif", smooth=False)
    assert np.array_equal(read_map(tmp_path / "a.tif"), alone)


def test_a_model_of_format_1_is_not_smoothed_even_if_asked(tmp_path):
    model, scene = svmap.load_model(DATA / "format1/model.npz"), DATA / "format1/scene.tif"
    with pytest.warns(UserWarning, match="cannot smooth"):
        summary = svmap.write_map(model, scene, tmp_path / "a.tif", maps={"smooth": True})
    assert summary.smoothed_fraction is None
    assert np.array_equal(read_map(tmp_path / "a.tif"), read_map(DATA / "format1/map.tif"))
