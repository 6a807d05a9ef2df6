"""Scenes of any size and layout, made once and kept in benchmarks/work."""

import numpy as np
import rasterio
import rasterio.shutil
import yaml
from rasterio.windows import Window

import tables
from harness import ROOT, SVMAP, WORK, measure

TILED = {
    "tiled": True,
    "blockxsize": 512,
    "blockysize": 512,
    "compress": "deflate",
    "zlevel": 1,
    "predictor": 2,
}
STRIPED = {}  # GDAL's default: rows of interleaved pixels, not compressed


def ten_bands():
    """Raleigh's valid middle in 16 bits, with each pixel's neighbour as five more bands."""
    with rasterio.open(ROOT / "sample_data/raleigh.tif") as scene:
        values = scene.read().astype(np.uint16) * 40
    with rasterio.open(ROOT / "sample_data/training_mask.tif") as mask:
        labels = mask.read(1)
    return np.vstack([values[:, 20:420, 30:460], values[:, 21:421, 31:461]]), labels[20:420, 30:460]


def two_hundred_bands():
    cube, labels = tables.pines_cube()
    return cube.transpose(2, 0, 1), labels


def write(name, source, height, width, layout=TILED, seed=0, metres=10, noise=True):
    """`source` repeated to that size. Noise keeps any pixel from repeating."""
    path = WORK / name
    if path.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    rng, partial = np.random.default_rng(seed), path.with_suffix(".partial")
    down, right = 11 * seed % source.shape[1], 37 * seed % source.shape[2]
    west, north = 600_000 + metres * right, 4_000_020 - metres * down
    place = {"crs": "EPSG:32617", "transform": rasterio.Affine(metres, 0, west, 0, -metres, north)}
    shape = {"count": len(source), "height": height, "width": width, "dtype": source.dtype}
    with rasterio.open(
        partial, "w", driver="GTiff", bigtiff="if_safer", nodata=0, **place, **shape, **layout
    ) as file:
        columns = (np.arange(width) + right) % source.shape[2]
        for top in range(0, height, 512):
            rows = (np.arange(top, min(top + 512, height)) + down) % source.shape[1]
            values = source.take(rows, axis=1).take(columns, axis=2)
            if noise:
                values += rng.integers(1, 41, values.shape, np.uint16)
            file.write(values, window=Window(0, top, width, len(rows)))
    return partial.rename(path)


def as_jp2(path):
    target = path.with_suffix(".jp2")
    if not target.exists():
        options = {"codec": "JP2", "reversible": True, "quality": 100}
        rasterio.shutil.copy(path, target, driver="JP2OpenJPEG", **options)
    return target


def project(name, scene, labels, **config):
    """The path of a config that trains on one scene."""
    training = {"scene": "scene", "labels": str(labels)}
    config = {"output": name, "scenes": {"scene": str(scene)}, "training": training, **config}
    (WORK / f"{name}.yaml").write_text(yaml.safe_dump(config))
    return WORK / f"{name}.yaml"


def model(name, source, labels):
    """What the default workflow trains on the small original."""
    scene = write(f"{name}.tif", source, *labels.shape)
    measure(
        *SVMAP,
        "run",
        project(name, scene, write(f"{name}_labels.tif", labels[None], *labels.shape, noise=False)),
    )
    return WORK / name / "model.npz"
