"""Whole runs, through `snakemake` and `svmap run`."""

import shutil
import sys
import tempfile

import numpy as np
import pyogrio.raw
import rasterio
import shapely

import rasters
import tables
from harness import ROOT, SVMAP, WORK, Table, measure, times
from scenes import SIDE


def run(cores):
    table = Table("Whole runs", ["Run", "Seconds", "Peak MB", "Compared"])

    def row(title, usage, comparison=""):
        table.add(title, f"{usage.seconds:.1f}", f"{usage.peak_mb:,.0f}", comparison)
        return usage

    def demo(fresh=True, **environment):
        if fresh:
            shutil.rmtree(WORK / "demo", ignore_errors=True)
        options = "--cores", cores, "--config", f"output={WORK / 'demo'}"
        return measure(sys.executable, "-m", "snakemake", *options, **environment)

    def afresh(name, scene, labels, **config):
        shutil.rmtree(WORK / name, ignore_errors=True)
        return measure(
            *SVMAP, "run", rasters.project(name, scene, labels, **config), "--cores", cores
        )

    with tempfile.TemporaryDirectory() as cache:
        row("The demo, compiling its kernels", demo(NUMBA_CACHE_DIR=cache))
        ours = row("The demo", demo(NUMBA_CACHE_DIR=cache))
    row("The demo again, with nothing to do", demo(fresh=False))
    plain = measure(sys.executable, ROOT / "benchmarks/plain_demo.py", WORK / "plain.tif", cores)
    table.ratios["The whole demo"] = {"scikit-learn": plain.seconds / ours.seconds}
    row(
        "A scikit-learn script for the demo",
        plain,
        f"{times(plain.seconds / ours.seconds)} the time",
    )

    # Overlapping classes on one-pixel labels, so that a large share become support vectors.
    data = tables.mixture(100_000, 10, 10)
    values = (data.X.T.reshape(10, 250, 400) * 2000 + 3000).astype(np.uint16)
    scene = rasters.write("mixture.tif", values, 250, 400)
    labels = rasters.write(
        "mixture_labels.tif",
        (data.y + 1).astype(np.uint8).reshape(1, 250, 400),
        250,
        400,
        noise=False,
    )
    for total in (10_000, 20_000):
        row(
            f"Search on {total:,} pixels in 10 classes †",
            afresh("large", scene, labels, sampling={"total": total}),
        )
    settings = {"sampling": {"total": 100_000}, "model": {"C": 8, "gamma": 0.5}}
    row(
        "One parameter pair on 100,000 pixels in 10 classes †",
        afresh("large", scene, labels, **settings),
    )

    source, labels = rasters.ten_bands()
    chips = [
        rasters.write(f"chips/{k}.tif", source, 128, 128, rasters.STRIPED, k) for k in range(1000)
    ]
    scene = rasters.write("ten.tif", source, *labels.shape)
    mask = rasters.write("ten_labels.tif", labels[None], *labels.shape, noise=False)
    scenes = {"scene": str(scene), "chips": {"glob": str(chips[0].parent / "*.tif")}}
    row("Search, and map 1,000 scenes of 128² × 10", afresh("batch", scene, mask, scenes=scenes))
    row("The same again, with nothing to do", measure(*SVMAP, "run", WORK / "batch.yaml"))

    whole = rasters.write("whole.tif", source, SIDE, SIDE)
    for title, labels in (
        ("a wall-to-wall mask", _mask_everywhere()),
        ("100,000 polygons", _polygons(whole)),
    ):
        row(
            f"`svmap check` with {title} on {SIDE}² × 10",
            measure(*SVMAP, "check", rasters.project("labels", whole, labels)),
        )
    return table


def _mask_everywhere():
    """Raleigh's map from the runs above, speckle and all, repeated."""
    with rasterio.open(WORK / "batch/maps/scene.tif") as classes:
        return rasters.write("everywhere.tif", classes.read(), SIDE, SIDE, noise=False)


def _polygons(scene, count=100_000):
    with rasterio.open(scene) as file:
        bounds, crs = file.bounds, file.crs.to_wkt()
    rng, path = np.random.default_rng(0), WORK / "polygons.gpkg"
    centres = shapely.points(rng.uniform(bounds[:2], bounds[2:], (count, 2)))
    shapes = shapely.to_wkb(shapely.buffer(centres, rng.uniform(5, 80, count), quad_segs=3))
    pyogrio.raw.write(
        str(path), shapes, [rng.integers(1, 8, count)], ["class"], crs=crs, geometry_type="Polygon"
    )
    return path
