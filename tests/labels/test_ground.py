"""No place on the ground is on both sides of a fold, a holdout or a test."""

import shutil

import numpy as np
import pytest
import rasterio.shutil
from affine import Affine
from rasterio.vrt import WarpedVRT

from basecase import TRANSFORM, TRUTH, image, mask, point, squares, training_set
from svmap import extract, open_scene, train


@pytest.fixture
def random_classes(project):
    """Forty squares of their own spectra and random classes, at 10 m in 'a' and 20 m in 'b'."""
    rng = np.random.default_rng(0)
    values, codes = np.ones((4, 40, 64)), np.zeros((40, 64), np.uint8)
    for k in range(40):
        square = np.s_[8 * (k // 8) + 2 : 8 * (k // 8) + 6, 8 * (k % 8) + 2 : 8 * (k % 8) + 6]
        values[:, *square] = rng.uniform(500, 4000, (4, 1, 1)) + rng.normal(0, 10, (4, 4, 4))
        codes[square] = rng.integers(1, 4)
    project.raster("a.tif", values.astype("uint16"))
    project.raster("mask.tif", codes)
    project.config["scenes"]["b"] = {"path": "a.tif", "resolution": 20}
    project.config["training"].append({"scene": "b", "labels": "mask.tif"})
    project.config["model"] = {"C": 100, "gamma": 8}
    return project


@pytest.mark.parametrize("validation", [{}, {"split": "blocks", "block_size": 8}])
@pytest.mark.parametrize("total", [5000, 400])
def test_random_classes_on_two_grids_do_not_validate(random_classes, validation, total):
    summary = random_classes.run(validation=validation, sampling={"total": total}).summary
    assert (
        summary["validation"]["accuracy"]
        < 0.6
        < 0.95
        < summary["validation"]["pixel_split_accuracy"]
    )
    assert sum(random_classes.classes("training_regions")) == 40


def test_nor_do_they_in_two_coordinate_systems(random_classes):
    project = random_classes
    with (
        rasterio.open(project.folder / "a.tif") as file,
        WarpedVRT(file, crs="EPSG:3035") as turned,
    ):
        rasterio.shutil.copy(turned, project.folder / "b.tif")
    project.config["scenes"]["b"] = "b.tif"
    assert project.run().summary["validation"]["accuracy"] < 0.6
    assert project.run(validation={"holdout": 0.3}).summary["test"]["accuracy"] < 0.6


def test_nor_do_samples_that_were_added_up(random_classes):
    path, labels = (random_classes.folder / name for name in ("a.tif", "mask.tif"))
    samples = extract(path, labels) + extract(open_scene(path, resolution=20), labels)
    assert train(samples, model={"C": 100, "gamma": 8}).validation.accuracy < 0.6


def test_wall_to_wall_labels_on_two_grids_keep_their_regions(project):
    truth = np.tile(TRUTH, (12, 12))
    project.raster("a.tif", image(truth))
    project.raster("mask.tif", truth)
    project.target(
        image(truth)[:, 50::2, 70::2], profile={"transform": TRANSFORM @ Affine(2, 0, 70, 0, 2, 50)}
    )
    project.config["training"].append({"scene": "b", "labels": "mask.tif"})
    assert min(project.run().classes("training_regions")) >= 4
    found = training_set(project.output)
    fine, coarse = (found.samples.scenes == k for k in (0, 1))
    same = np.abs(found.xy[fine][:, None] - found.xy[coarse]).max(axis=2) < 10
    regions = found.samples.regions
    assert same.sum() > 50 and (regions[fine][:, None] == regions[coarse])[same].all()


@pytest.mark.parametrize("placed", [True, False])
@pytest.mark.parametrize("twin", ["copy.tif", "link.tif", "a.vrt"])
def test_training_pixels_leave_the_test_of_a_copy_link_or_vrt(project, twin, placed):
    place = {} if placed else {"crs": None, "transform": None}
    for name, values in (
        ("a", image()),
        ("mask", mask()),
        ("truth", TRUTH),
        ("other", image(seed=1)),
    ):
        project.raster(f"{name}.tif", values, **place)
    source = project.folder / "a.tif"
    shutil.copy(source, project.folder / "copy.tif")
    (project.folder / "link.tif").symlink_to(source)
    rasterio.shutil.copy(source, project.folder / "a.vrt", driver="VRT")
    project.run(scenes={"a": "a.tif", "b": twin}, test={"scene": "b", "labels": "truth.tif"})
    assert project.summary["test"]["pixels"] == 1024 - 240
    # Another date is the same ground, but two images with no georeferencing need not be.
    project.run(scenes={"a": "a.tif", "b": "other.tif"})
    assert project.summary["test"]["pixels"] == (1024 - 240 if placed else 1024)


@pytest.mark.parametrize(("trained", "tested", "left"), [(10, 20, 256 - 6), (20, 10, 1024 - 24)])
def test_a_training_point_takes_all_the_ground_of_its_pixel(project, trained, tested, left):
    spots = [(point(row, column), TRUTH[0, column]) for row in (3, 20) for column in (2, 15, 28)]
    project.train_on(project.vector("points.gpkg", spots))
    scenes = {
        "a": {"path": "a.tif", "resolution": trained},
        "b": {"path": "a.tif", "resolution": tested},
    }
    project.run(scenes=scenes, test={"scene": "b", "labels": project.raster("t.tif", TRUTH).name})
    assert project.summary["test"]["pixels"] == left


@pytest.mark.parametrize("kind", ["tif", "gpkg"])
@pytest.mark.parametrize("seed", range(3))
def test_a_holdout_keeps_a_place_whole_when_its_class_changes(project, kind, seed):
    project.target(image(TRUTH % 3 + 1))
    for name, codes in (("first", (1, 2, 3)), ("second", (2, 3, 1))):
        project.raster(f"{name}.tif", mask(codes))
        project.vector(f"{name}.gpkg", squares(codes))
    training = [
        {"scene": "a", "labels": f"first.{kind}"},
        {"scene": "b", "labels": f"second.{kind}"},
    ]
    project.run(training=training, validation={"holdout": 0.4}, sampling={"seed": seed})
    found = training_set(project.output)
    assert not set(map(tuple, found.samples.pixels)) & set(map(tuple, found.held_out.pixels))
    assert 0.25 < len(found.held_out) / 480 < 0.55 and set(found.held_out.classes) == {0, 1, 2}


def test_a_holdout_is_scored_alike_on_a_map_that_is_not_written(project):
    project.raster("a.tif", image(noise=700))
    written = project.run(validation={"holdout": 0.4}, maps={"majority": 3}).summary["test"]
    assert project.run(maps={"majority": 3, "scenes": []}).summary["test"] == written
