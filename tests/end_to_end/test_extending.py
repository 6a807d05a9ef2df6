"""What the architecture page says: a sensor, a feature or a classifier goes in one place."""

import shutil

import numpy as np
from scipy import ndimage
from sklearn.linear_model import RidgeClassifier
from sklearn.preprocessing import MinMaxScaler

from basecase import BANDS, ROOT, image, mask, svmap

SENSOR = """
from svmap.catalog.products import Band, Product

METADATA = "toy.txt"


def describe(path, metadata, locate):
    names = metadata.decode().split()
    return Product(path, {name: Band({0: locate(f"{name}.tif")}, 1, 0) for name in names}, None)
"""
ENTRIES = {
    "features/expressions.py": ("NAMED", '"brightness": "max(red, nir)"'),
    "classifiers/registry.py": (
        "CLASSIFIERS",
        '"ridge": ClassifierInfo("Ridge", set(), "sklearn.linear_model.RidgeClassifier")',
    ),
    "features/settings.py": (
        "STATISTICS",
        '"max": lambda w: __import__("numpy").lib.stride_tricks.sliding_window_view('
        "w.values * w.valid, (w.side, w.side)).max(axis=(2, 3))",
    ),
}


def test_one_edit_each_is_enough_for_a_map(project, monkeypatch):
    source = shutil.copytree(ROOT / "pipeline/svmap", project.folder / "source/svmap")
    (source / "catalog/products/toy.py").write_text(SENSOR)
    for name, (table, entry) in ENTRIES.items():
        text = (source / name).read_text("utf-8")
        at = text.index("= {", text.index(f"\n{table}")) + 3
        (source / name).write_text(f"{text[:at]}{entry},{text[at:]}", "utf-8")
    monkeypatch.setenv("PYTHONPATH", str(source.parent))

    values = image(noise=500)
    for name, band in zip(BANDS, values, strict=True):
        project.raster(f"toy/{name}.tif", band)
    (project.folder / "toy/toy.txt").write_text(" ".join(BANDS))
    config = project.save(
        scenes={"a": "toy"},
        features={"indices": "brightness", "texture": {"windows": [3, 5], "stats": "max"}},
        model={"classifier": "ridge"},
        maps={"smooth": False},
        compute={"tile": 11},
    )
    result = svmap("run", config)
    assert result.returncode == 0, result.stderr

    largest = [ndimage.maximum_filter(band, side) for side in (3, 5) for band in values]
    X = np.reshape([*values, values[2:].max(axis=0), *largest], (13, -1)).T
    labelled = mask().ravel() > 0
    X = MinMaxScaler((-1, 1)).fit(X[labelled]).transform(X).astype(np.float32).astype(float)
    expected = RidgeClassifier().fit(X[labelled], mask().ravel()[labelled]).predict(X)
    np.testing.assert_array_equal(project.map().ravel(), expected)
