"""The accuracy of svmap's default map, beside a random forest's with and without a filter."""

import warnings
from typing import NamedTuple

import numpy as np
import pyogrio.raw
import rasterio
import shapely
import xarray
from rasterio.warp import transform
from scipy import ndimage
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import f1_score

import svmap
import tables
from harness import ROOT, Table

COVERS = ["developed", "agriculture", "herbaceous", "shrubland", "forest", "water", "sediment"]
BOXES, SIDE, DRAWS = 6, 7, 5
APART = 4  # Pixels this near to a training pixel are not scored.


class Case(NamedTuple):
    image: np.ndarray  # (band, row, column), with NaN for no data
    labels: np.ndarray  # 0 is unlabelled, as in `truth`
    truth: np.ndarray


def raleigh():
    """The demo's own training areas and test points."""
    folder = ROOT / "sample_data"
    with rasterio.open(folder / "raleigh.tif") as scene:
        image = scene.read(masked=True).astype(np.float32).filled(np.nan)
        meta, _, points, (names,) = pyogrio.raw.read(folder / "test_points.gpkg", columns=["cover"])
        x, y = transform(
            meta["crs"], scene.crs, *shapely.get_coordinates(shapely.from_wkb(points)).T
        )
        at = np.array(rasterio.transform.rowcol(scene.transform, x, y))
    with rasterio.open(folder / "training_mask.tif") as mask:
        labels = mask.read(1)
    truth, inside = np.zeros_like(labels), ((at.T >= 0) & (labels.shape > at.T)).all(axis=1)
    truth[*at[:, inside]] = [COVERS.index(name) + 1 for name in names[inside]]
    return [Case(image, labels, truth)]


def pines():
    """Training boxes cut from the reference map, for the classes that are large enough to test."""
    if not (found := tables.pines_cube()):
        return []
    image, truth = found[0].transpose(2, 0, 1).astype(np.float32), found[1]
    truth = np.where(np.bincount(truth.ravel())[truth] >= 200, truth, 0)
    return [Case(image, boxes(truth, seed), truth) for seed in range(DRAWS)]


def boxes(truth, seed):
    rng, labels = np.random.default_rng(seed), np.zeros_like(truth)
    for code in np.unique(truth[truth > 0]):
        centres = np.zeros(truth.shape, bool)
        centres[*rng.choice(np.argwhere(truth == code), BOXES).T] = True
        labels[ndimage.maximum_filter(centres, SIDE) & (truth == code)] = code
    return labels


def maps(case, cores):
    valid = ~np.isnan(case.image).any(axis=0)
    known, plain = valid & (case.labels > 0), np.zeros_like(case.labels)
    forest = RandomForestClassifier(random_state=0, n_jobs=cores)
    forest.fit(case.image[:, known].T, case.labels[known])
    plain[valid] = forest.predict(case.image[:, valid].T)
    votes = [ndimage.uniform_filter(1.0 * (plain == code), 5) for code in forest.classes_]
    scene = xarray.DataArray(case.image, dims=("band", "y", "x"))
    with warnings.catch_warnings(action="ignore"):
        model, trees = (
            svmap.train(scene, case.labels, model={"classifier": name}, cores=cores)
            for name in ("svm", "random-forest")
        )
        return {
            "Random forest": plain,
            "With a 5 × 5 majority filter": forest.classes_[np.argmax(votes, axis=0)] * valid,
            "svmap, not smoothed": model.classify(scene, smooth=False).values,
            "svmap": model.classify(scene).values,
            "svmap's forest": trees.classify(scene).values,
        }


def scores(case, found):
    near = ndimage.maximum_filter(case.labels > 0, 2 * APART + 1)
    tested = (case.truth > 0) & ~near & ~np.isnan(case.image).any(axis=0)
    truth, found = case.truth[tested], found[tested]
    return np.mean(truth == found), f1_score(truth, found, labels=np.unique(truth), average="macro")


def run(cores):
    table = None
    for name, cases in {"Raleigh": raleigh(), "Indian Pines": pines()}.items():
        if not cases:
            table.add(name, "data missing")
            continue
        found = [{k: scores(case, own) for k, own in maps(case, cores).items()} for case in cases]
        table = table or Table("Map quality: accuracy / macro F1, in percent", ["Scene", *found[0]])
        means = (100 * np.mean([own[k] for own in found], axis=0) for k in found[0])
        table.add(name, *("{:.1f} / {:.1f}".format(*pair) for pair in means))
    return table
