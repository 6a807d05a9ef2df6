"""A model is refused on another season, and not on a neighbour, a clear date or a flood."""

import warnings

import numpy as np
import pytest
import rasterio.warp
from affine import Affine

import svmap
from basecase import BANDS, CRS, DATA, TRANSFORM, read_map, write_raster
from basecase import svmap as command
from svmap.errors import InputError

FOREST, GRASS, BARE, WATER = 1, 2, 3, 4
NAMES = {FOREST: "forest", GRASS: "grass", BARE: "bare", WATER: "water"}
SUMMER = np.array(
    [[300, 500, 350, 3600], [500, 900, 800, 2900], [1200, 1400, 1700, 2200], [700, 600, 300, 150]]
)
LEAFLESS = np.array([SUMMER[2] - 60, *SUMMER[1:]])  # A bare wood looks like a bare field.


def landscape(seed=0, side=96):
    """Fields of 8 × 8 pixels."""
    fields = np.random.default_rng(seed).choice(4, (side // 8,) * 2, p=[0.35, 0.35, 0.22, 0.08])
    return (fields + 1).repeat(8, axis=0).repeat(8, axis=1).astype(np.uint8)


def picture(cover, spectra=SUMMER, seed=0):
    noise = np.random.default_rng(seed).normal(0, 50, (4, *cover.shape))
    return (spectra[cover - 1].transpose(2, 0, 1) + noise).clip(1).astype(np.uint16)


def labels_of(cover, every=16):
    rows, columns = np.indices(cover.shape) % every
    return cover * ((rows >= 2) & (rows < 6) & (columns >= 2) & (columns < 6))


COVER = landscape()


@pytest.fixture
def summer(project):
    project.raster("a.tif", picture(COVER))
    project.raster("mask.tif", labels_of(COVER))
    project.config["classes"] = NAMES
    return project


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    scene = write_raster(folder / "summer.tif", picture(COVER), BANDS)
    mask = write_raster(folder / "mask.tif", labels_of(COVER))
    svmap.train(scene, mask, classes=NAMES, model={"C": 10, "gamma": 0.5}).save(folder / "m.npz")
    return folder / "m.npz"


def test_another_season_is_refused_until_it_is_labelled_or_allowed(summer):
    summer.target(picture(COVER, LEAFLESS, 1))
    why = summer.run().summary["failed"]["b"]
    assert "another season" in why and "same label file" in why and "`allow_drift: true`" in why
    share = int(why.split("forest falls from ")[1].split("%")[0]) / 100
    assert share == pytest.approx(np.mean(COVER == FOREST), abs=0.04) and "of it to 0%" in why
    labels = labels_of(COVER)
    assert f"{np.mean(labels[labels > 0] != FOREST):.0%} of its training places" in why
    assert not (summer.output / "maps/b.tif").exists() and summer.summary["maps"]["a"]["labelled"]

    summer.config["scenes"]["b"]["allow_drift"] = True
    found = summer.run().summary["maps"]["b"]
    assert (found["covered"], found["labelled"]) == (False, False)
    assert "another season" in summer.notes and not (summer.map("b") == FOREST).any()

    del summer.config["scenes"]["b"]["allow_drift"]
    summer.config["training"].append({"scene": "b", "labels": "mask.tif"})
    assert summer.run().summary["maps"]["b"]["labelled"] and not summer.summary["failed"]


def test_a_refused_scene_is_still_scored_on_its_test_labels(summer):
    summer.target(picture(COVER, LEAFLESS, 1))
    summer.raster("test.tif", truth := COVER * (labels_of(COVER) == 0))
    found = summer.run(test={"scene": "b", "labels": "test.tif"}).summary
    assert "b" in found["failed"]
    assert found["test"]["accuracy"] == pytest.approx(np.mean(truth[truth > 0] != FOREST), abs=0.01)


def test_a_saved_model_refuses_it_through_every_interface(saved, project, tmp_path):
    model, april = svmap.load_model(saved), project.raster("b.tif", picture(COVER, LEAFLESS, 1))
    for scene in (april, svmap.open_scene(april).compute(), svmap.open_scene(april)[:, 20:, :60]):
        with pytest.raises(InputError, match=r"another season.*allow_drift=True"):
            model.classify(scene)
    with pytest.raises(InputError, match="another season"):
        svmap.write_map(model, april, tmp_path / "april.tif")
    result = command("classify", saved, april, "-o", tmp_path / "maps")
    assert result.returncode and "--allow-drift" in result.stderr
    project.config = {"output": "out", "scenes": {"b": "b.tif"}, "model": {"file": str(saved)}}
    assert "another season" in command("check", project.save()).stderr
    assert "another season" in project.run().summary["failed"]["b"]


def test_another_season_is_refused_on_another_grid(saved, tmp_path):
    bounds = rasterio.transform.array_bounds(96, 96, TRANSFORM)
    transform, width, height = rasterio.warp.calculate_default_transform(
        CRS, "EPSG:4326", 96, 96, *bounds
    )
    place = {"crs": "EPSG:4326", "transform": transform, "nodata": 0}
    for spectra in (SUMMER, LEAFLESS):
        warped = np.zeros((4, height, width), np.uint16)
        rasterio.warp.reproject(
            picture(COVER, spectra, 1),
            warped,
            TRANSFORM,
            None,
            None,
            CRS,
            None,
            transform,
            "EPSG:4326",
        )
        scene = write_raster(tmp_path / "b.tif", warped, BANDS, **place)
        if spectra is SUMMER:
            assert (svmap.load_model(saved).classify(scene) == FOREST).any()
    with pytest.raises(InputError, match="another season"):
        svmap.load_model(saved).classify(scene)


def test_a_large_scene_is_judged_from_a_few_of_its_blocks(project):
    cover, tiled = landscape(side=1536), {"tiled": True, "blockxsize": 256, "blockysize": 256}
    project.raster("a.tif", picture(cover), **tiled)
    project.raster("mask.tif", labels_of(cover, every=128))
    model = svmap.load_model(project.run(maps={"scenes": []}).output / "model.npz")
    assert (model.classify(project.raster("b.tif", picture(cover, seed=1))) == cover).mean() > 0.99
    for profile in (tiled, {}):
        with pytest.raises(InputError, match="another season"):
            model.classify(project.raster("b.tif", picture(cover, LEAFLESS, 1), **profile))


def changed(where, to):
    return np.where(where, np.uint8(to), COVER)


ROWS, COLUMNS = np.indices(COVER.shape)
REAL = {
    "another clear date": (COVER, 0, 1.04),
    "a flood over half": (changed(COLUMNS < 48, WATER), 0, 1),
    "a flood over every meadow": (changed(COVER == GRASS, WATER), 0, 1),
    "a drought": (changed(COVER == WATER, BARE), 0, 1),
    "a fire over half": (changed(ROWS > 44, BARE), 0, 1),
    "rotated crops": (landscape(1), 0, 1),
    "one class alone": (changed(ROWS >= 0, GRASS), 0, 1),
    "a neighbour with no forest": (np.maximum(landscape(1), GRASS), 96, 1),
    "an overlapping neighbour": (np.hstack([COVER[:, 72:], np.full((96, 72), BARE)]), 72, 1),
}


@pytest.mark.parametrize("case", REAL)
def test_real_differences_pass(saved, tmp_path, case):
    cover, shift, gain = REAL[case]
    transform = TRANSFORM @ Affine.translation(shift, 0)
    scene = write_raster(
        tmp_path / "b.tif", picture(cover, SUMMER * gain, 1), BANDS, transform=transform
    )
    with warnings.catch_warnings(record=True) as notes:
        warnings.simplefilter("always")
        summary = svmap.write_map(svmap.load_model(saved), scene, tmp_path / "map.tif")
    assert np.mean(read_map(tmp_path / "map.tif") == cover) > 0.99 and summary.labelled is False
    much_changed = not shift and np.mean(cover != COVER) > 0.2
    assert any("changes class" in str(note.message) for note in notes) == much_changed


def test_scenes_with_no_place_are_not_compared(project):
    nowhere = {"crs": None, "transform": Affine.identity()}
    project.raster("a.tif", picture(COVER), **nowhere)
    project.raster("mask.tif", labels_of(COVER), **nowhere)
    project.target(picture(np.maximum(landscape(1), GRASS)), profile=nowhere)
    found = project.run().summary["maps"]
    assert (found["a"]["labelled"], found["b"]["labelled"]) == (True, False)


def test_an_older_model_says_that_it_cannot_tell():
    with pytest.warns(UserWarning, match="cannot tell whether a scene is from another season"):
        svmap.load_model(DATA / "format1/model.npz").classify(DATA / "format1/scene.tif")


@pytest.mark.parametrize("total", [5000, 150])
def test_a_saved_models_test_leaves_out_its_training_areas(summer, total):
    model = summer.run(sampling={"total": total}).output / "model.npz"
    summer.config = {"output": "again", "scenes": {"a": "a.tif"}, "model": {"file": str(model)}}
    summer.output, trained = summer.folder / "again", labels_of(COVER) > 0
    # These labels are wrong exactly where the model trained.
    summer.raster("test.tif", np.where(trained, COVER % 4 + 1, COVER))
    test = summer.run(test={"scene": "a", "labels": "test.tif"}).summary["test"]
    if total > trained.sum():
        assert test["pixels"] == (~trained).sum()
    wrong = test["pixels"] * (1 - test["accuracy"])
    assert test["independent"] and test["pixels"] > COVER.size / 2 and wrong < 0.05 * trained.sum()


def test_a_training_scene_that_is_mostly_novel_is_not_covered(summer):
    values = picture(COVER)
    unlabelled = (labels_of(COVER) == 0) & (ROWS > 4)
    values[:, unlabelled] = np.random.default_rng(0).uniform(200, 4000, (4, unlabelled.sum()))
    summer.raster("a.tif", values)
    found = summer.run().summary
    assert found["maps"]["a"]["novel_fraction"] == pytest.approx(unlabelled.mean(), abs=0.06)
    assert found["maps"]["a"]["novel_fraction"] == found["model"]["novel_fraction"]
    assert found["maps"]["a"]["covered"] is False


@pytest.mark.parametrize("optical", [0, 4])
@pytest.mark.parametrize("trained_in_decibels", [True, False])
def test_decibels_and_linear_power_are_other_units(project, trained_in_decibels, optical):
    speckle = np.random.default_rng(0).gamma(8, 1 / 8, (2, *COVER.shape))
    power = np.array([[0.2, 0.05], [0.06, 0.01], [0.6, 0.1], [0.004, 0.001]])[COVER - 1]
    power = power.transpose(2, 0, 1) * speckle
    both = [np.vstack([picture(COVER)[:optical], own]) for own in (10 * np.log10(power), power)]
    first, second = both if trained_in_decibels else both[::-1]
    project.raster("a.tif", first.astype("float32"))
    project.raster("mask.tif", labels_of(COVER))
    project.target(
        second.astype("float32"), profile={"transform": TRANSFORM @ Affine.translation(500, 0)}
    )
    assert "decibels" in project.run().summary["failed"]["b"]


def test_heights_below_sea_level_are_no_decibels(project):
    heights = np.random.default_rng(0).normal(0, 1, (1, *COVER.shape))
    project.raster("a.tif", np.vstack([picture(COVER), heights - 4]).astype("float32"))
    project.raster("mask.tif", labels_of(COVER))
    elsewhere = {"transform": TRANSFORM @ Affine.translation(500, 0)}
    project.target(np.vstack([picture(COVER), heights + 5]).astype("float32"), profile=elsewhere)
    assert not project.run().summary["failed"]


def test_a_class_that_the_model_never_found_is_no_sign_of_a_season(tmp_path):
    values, labels = picture(landscape(side=400)), labels_of(landscape(side=400), 40)
    corner = np.s_[388:, :12]  # It has too few probes, so the training pixels have to judge.
    values[:, *corner] = picture(np.full((12, 12), FOREST))
    labels[corner], labels[388:391, :12] = 5, FOREST
    labels[(landscape(side=400) == FOREST) & (np.arange(400) < 20)[:, None]] = FOREST
    scene = write_raster(tmp_path / "a.tif", values, BANDS)
    mask = write_raster(tmp_path / "mask.tif", labels)
    with pytest.warns(UserWarning, match="finds under 10% of class"):
        model = svmap.train(scene, mask, model={"C": 1, "gamma": 0.1})
    cut = np.pad(values[:, *corner], [(0, 0), (0, 20), (0, 0)], "wrap") + 9
    chip = write_raster(
        tmp_path / "b.tif", cut, BANDS, transform=TRANSFORM @ Affine.translation(0, 388)
    )
    with warnings.catch_warnings(record=True) as said:
        assert (model.classify(chip) == FOREST).all()
    assert not [note for note in said if "changes class" in str(note.message)]
