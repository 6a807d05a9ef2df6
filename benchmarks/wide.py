"""A usual project, and then ten times its pixels, bands, polygons, classes or scenes †."""

import re
import shutil

import numpy as np
import pyogrio.raw
import rasterio
import shapely

import rasters
from harness import SVMAP, WORK, Table, measure

USUAL = {"side": 1000, "bands": 10, "polygons": 300, "classes": 6, "scenes": 1}
TENFOLD = {"side": 3162, "bands": 100, "polygons": 3000, "classes": 60, "scenes": 10}
STAGES = ("sample", "tune", "train", "compare", "classify", "report")
PYTHON = """
import sys, svmap
svmap.load_model(sys.argv[1]).classify(svmap.open_scene(sys.argv[2])).compute()
"""
FIELD = 16  # pixels across


def run(cores):
    columns = ["Project", "`init`", "`check`", "`run`", *STAGES, "Peak MB", "Python", "`export`"]
    table = Table("Ten times the usual, seconds", columns)
    for grown in (None, *TENFOLD):
        size = USUAL | ({grown: TENFOLD[grown]} if grown else {})
        name = f"wide-{grown}"
        scene, labels = _write(name, **size)
        config = rasters.project(
            name,
            scene,
            labels,
            scenes={"scene": str(scene)} | {f"s{k}": str(scene) for k in range(1, size["scenes"])},
            validation={"holdout": 0.3},
            maps={"layers": ["confidence", "novelty"], "majority": 3},
        )
        shutil.rmtree(WORK / name, ignore_errors=True)
        model, usage = WORK / name / "model.npz", measure(*SVMAP, "run", config, "--cores", cores)
        seconds = [
            measure(*SVMAP, "init", scene, labels).seconds,
            measure(*SVMAP, "check", config).seconds,
            usage.seconds,
            *(_logged(WORK / name, stage) for stage in STAGES),
        ]
        table.add(
            f"10× the {grown.replace('side', 'pixels')}" if grown else "Usual",
            *(f"{value:.1f}" for value in seconds),
            f"{usage.peak_mb:,.0f}",
            f"{measure(SVMAP[0], '-c', PYTHON, model, scene).seconds:.1f}",
            f"{measure(*SVMAP, 'export', model, '--output', WORK / 'libsvm').seconds:.1f}",
        )
    return table


def _logged(output, stage):
    logs = (path.read_text() for path in output.glob(f"logs/{stage}*.log"))
    return sum(float(re.search(r"Done in ([\d.]+)", log)[1]) for log in logs)


def _write(name, side, bands, polygons, classes, scenes):
    """Square fields, whose spectra are their class's, the field's own deviation, and noise."""
    rng, count = np.random.default_rng(0), 62
    cover = rng.permutation(count * count).reshape(count, count) % classes
    traits = rng.normal(0, 1, (classes, 6))[cover] + rng.normal(0, 0.4, (count, count, 6))
    traits = traits.repeat(FIELD, axis=0).repeat(FIELD, axis=1)
    traits += rng.normal(0, 0.4, traits.shape)
    values = 4000 + 250 * traits.astype("f4") @ rng.normal(0, 1, (6, bands)).astype("f4")
    scene = rasters.write(f"{name}.tif", values.clip(1).astype("u2").transpose(2, 0, 1), side, side)
    rows, columns = np.divmod(rng.permutation(cover.size)[:polygons], count)
    with rasterio.open(scene) as file:
        x, y = file.transform @ (FIELD * (columns + 0.5), FIELD * (rows + 0.5))
        shapes, crs = shapely.to_wkb(shapely.buffer(shapely.points(x, y), 60)), file.crs.to_wkt()
    labels, codes = WORK / f"{name}.gpkg", cover[rows, columns] + 1
    pyogrio.raw.write(str(labels), shapes, [codes], ["class"], crs=crs, geometry_type="Polygon")
    return scene, labels
