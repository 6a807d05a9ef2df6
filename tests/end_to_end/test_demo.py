"""The demo, run through Snakemake from the checkout, against scikit-learn and GDAL."""

import csv
import json
import re
import shutil
import subprocess

import numpy as np
import pyogrio.raw
import pytest
import rasterio
import shapely
from sklearn.svm import SVC

from basecase import ROOT, read_map, svmap, training_set

SAMPLE = ROOT / "sample_data"


@pytest.fixture(scope="module")
def summary(demo):
    return json.loads((demo / "summary.json").read_bytes())


def test_before_smoothing_every_pixel_has_svcs_label(demo, summary, tmp_path):
    with rasterio.open(SAMPLE / "raleigh.tif") as scene:
        values, valid = scene.read().astype(float), scene.read_masks().all(axis=0)
    labels = read_map(SAMPLE / "training_mask.tif")
    training = values[:, valid & (labels > 0)]
    assert [c["training_pixels"] for c in summary["classes"]] == np.bincount(labels[valid])[
        1:
    ].tolist()

    low, high = training.min(axis=1), training.max(axis=1)

    def scaled(pixels):
        return (2 * (pixels - low) / (high - low) - 1).astype(np.float32)

    # LIBSVM's solution depends a little on the order of its rows, so they are taken as sampled.
    sampled = training_set(demo).samples
    X, y = sampled.features, sampled.classes + 1
    assert sorted(map(tuple, X)) == sorted(map(tuple, training.T))
    svc = SVC(**summary["model"]["params"]).fit(scaled(X), y)
    expected = np.zeros(valid.shape, np.uint8)
    expected[valid] = svc.predict(scaled(values[:, valid].T))
    svmap("classify", demo / "model.npz", SAMPLE / "raleigh.tif", "-o", tmp_path, "--no-smooth")
    np.testing.assert_array_equal(read_map(tmp_path / "raleigh.tif"), expected)


def test_the_test_accuracy_is_the_maps_at_the_points(demo, summary):
    _, _, shapes, (codes,) = pyogrio.raw.read(SAMPLE / "test_points.gpkg", columns=["code"])
    points = shapely.get_coordinates(shapely.from_wkb(shapes))
    with (
        rasterio.open(demo / "maps/raleigh.tif") as file,
        rasterio.open(SAMPLE / "training_mask.tif") as mask,
    ):
        mapped, trained = (np.ravel(list(raster.sample(points))) for raster in (file, mask))
        pixels = np.transpose(rasterio.transform.rowcol(file.transform, *points.T))
    used = (mapped > 0) & (trained == 0)
    _, once = np.unique(pixels[used], axis=0, return_index=True)
    assert summary["test"]["pixels"] == len(once)
    assert summary["test"]["accuracy"] == pytest.approx((mapped == codes)[used][once].mean())
    assert 0.62 <= summary["test"]["accuracy"] < summary["validation"]["accuracy"]
    assert summary["validation"]["accuracy"] < summary["validation"]["pixel_split_accuracy"]


def test_areas_and_the_grid(demo, summary):
    counts, found = (
        np.bincount(read_map(demo / "maps/raleigh.tif").ravel()),
        summary["maps"]["raleigh"],
    )
    assert found["pixels"] == {str(code): counts[code] for code in range(1, 8)}
    assert found["hectares"]["5"] == pytest.approx(counts[5] * 28.5**2 / 1e4, rel=3e-4)
    with (demo / "tuning.csv").open() as file:
        rows = list(csv.DictReader(file))
    cells = {(float(row["C"]), float(row["gamma"])): float(row["score"]) for row in rows}
    assert {(2.0**c, 2.0**g) for c in range(-5, 16, 2) for g in range(-15, 4, 2)} <= set(cells)
    assert cells[tuple(summary["model"]["params"].values())] == summary["validation"]["accuracy"]
    page = (demo / "report.html").read_text("utf-8")
    best, chosen = (
        f"{100 * s:.1f}" for s in (max(cells.values()), summary["validation"]["accuracy"])
    )
    assert best != chosen and re.findall("<u>(.*?)</u>", page) == [best]
    assert f'class="marked">{chosen}<' in page


def test_the_run_ends_with_the_accuracy_and_the_files(demo, summary):
    last = (demo / "screen.txt").read_text().splitlines()[-8:]
    assert f"{summary['validation']['accuracy']:.1%}" in last[0]
    assert "flatters agriculture" in last[1] and "areas like the training areas" in last[2]
    assert f"{summary['test']['accuracy']:.1%}" in last[4] and "trained on 'raleigh'" in last[5]
    assert last[6].endswith("maps/raleigh.tif") and last[7].endswith("report.html")


def test_svmap_classify_makes_the_same_map(demo, tmp_path):
    result = svmap("classify", demo / "model.npz", SAMPLE / "raleigh.tif", "--output", tmp_path)
    assert result.stdout.strip() == str(tmp_path / "raleigh.tif"), result.stderr
    assert (tmp_path / "raleigh.tif").read_bytes() == (demo / "maps/raleigh.tif").read_bytes()


@pytest.mark.skipif(not shutil.which("gdalinfo"), reason="needs GDAL's programs")
def test_another_gdal_reads_the_names_and_colours(demo):
    shown = subprocess.run(
        ["gdalinfo", "-json", demo / "maps/raleigh.tif"], capture_output=True, check=True
    )
    info = json.loads(shown.stdout)
    assert info["metadata"]["IMAGE_STRUCTURE"]["LAYOUT"] == "COG"
    assert info["bands"][0]["categories"][5:7] == ["forest", "water"]
    assert info["bands"][0]["colorTable"]["entries"][5] == [0x11, 0x77, 0x33, 255]
