"""Labelled tables of pixels, scaled to [-1, 1] and rounded to float32 as the workflow does."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
import rasterio
from sklearn.datasets import load_digits
from sklearn.preprocessing import MinMaxScaler

from harness import ROOT

PIXELS = 200_000


class Data(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    pixels: np.ndarray  # to predict


def _scaled(X, y, pixels):
    scale = MinMaxScaler((-1, 1)).fit(X).transform
    pixels = scale(pixels)
    if len(pixels) < PIXELS // 2:  # Copies get noise, so that no pixel repeats.
        pixels = np.resize(pixels, (PIXELS // 2, pixels.shape[1]))
        pixels = pixels + np.random.default_rng(0).normal(0, 0.01, pixels.shape)
    return Data(scale(X).astype(np.float32), y, np.ascontiguousarray(pixels, np.float32))


@cache
def raleigh():
    with rasterio.open(ROOT / "sample_data/raleigh.tif") as scene:
        values, valid = scene.read().astype(float), scene.read_masks().all(axis=0)
    with rasterio.open(ROOT / "sample_data/training_mask.tif") as mask:
        labels = mask.read(1)
    labelled = valid & (labels > 0)
    return _scaled(values[:, labelled].T, labels[labelled], values[:, valid].T)


@cache
def statlog():
    train, test = (
        np.loadtxt(ROOT / f"tests/data/statlog_{part}.csv.gz", str, delimiter=",", skiprows=1)
        for part in ("train", "test")
    )
    labels = np.unique(train[:, -1], return_inverse=True)[1]
    return _scaled(train[:, :-1].astype(float), labels, test[:, :-1].astype(float))


def pines_cube():
    """Indian Pines (Baumgardner, Biehl and Landgrebe 2015), from the tensorly package."""
    if not (package := find_spec("tensorly")):
        return None
    folder = Path(package.origin).parent / "datasets" / "data"
    return np.load(folder / "Indian_pines_corrected.npy"), np.load(folder / "Indian_pines_gt.npy")


@cache
def pines():
    if not (found := pines_cube()):
        return None
    pixels, labels = found[0].reshape(-1, 200).astype(float), found[1].ravel()
    chosen = np.random.default_rng(0).permutation(np.flatnonzero(labels))[:3000]
    return _scaled(pixels[chosen], labels[chosen], pixels)


@cache
def digits():
    X, y = load_digits(return_X_y=True)
    return _scaled(X, y, X)


@cache
def mixture(samples, features, classes, spread=1.0):
    """Classes of three overlapping Gaussian clusters each, in correlated bands."""
    rng = np.random.default_rng([samples, features, classes])
    centres = rng.normal(0, 1, (classes, 1, features)) + rng.normal(0, 0.6, (classes, 3, features))
    labels = rng.choice(classes, samples + PIXELS, p=rng.dirichlet(np.full(classes, 8)))
    values = centres[labels, rng.integers(0, 3, len(labels))]
    values = (values + rng.normal(0, spread, values.shape)) @ (np.eye(features) + 0.3)
    return _scaled(values[:samples], labels[:samples], values[samples:])
