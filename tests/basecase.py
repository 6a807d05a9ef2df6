"""A small project for tests to vary.

The base case is 32 × 32 pixels of blue, green, red and nir. Three vertical stripes are classes 1, 2
and 3, and each has five training squares of 4 × 4 pixels.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyogrio.raw
import pytest
import rasterio
import shapely
import yaml
from affine import Affine

from svmap.errors import InputError
from svmap.output import layout
from svmap.progress import no_progress
from svmap.project.project import Project
from svmap.project.reader import load_config
from svmap.project.steps import Steps
from svmap.training.training_set import TrainingSet

ROOT = Path(__file__).parents[1]
DATA = Path(__file__).parent / "data"
CRS = "EPSG:32633"
TRANSFORM = Affine(10, 0, 500_000, 0, -10, 5_000_000)
BANDS = ("blue", "green", "red", "nir")
SPECTRA = np.array([[400, 700, 500, 3500], [1200, 1400, 1700, 2200], [800, 600, 300, 150]])

TRUTH = np.tile(np.repeat([1, 2, 3], [11, 11, 10]), (32, 1)).astype(np.uint8)
# (class, top row, left column)
SQUARES = [(k + 1, row, 3 + 11 * k) for k in range(3) for row in range(2, 28, 6)]


def image(truth=TRUTH, seed=0, noise=30):
    scatter = np.random.default_rng(seed).normal(0, noise, (4, *truth.shape))
    return np.clip(SPECTRA[truth - 1].transpose(2, 0, 1) + scatter, 1, None).astype(np.uint16)


def mask(codes=(1, 2, 3), dtype=np.uint8, background=0):
    labels = np.full((32, 32), background, dtype)
    for label, row, column in SQUARES:
        labels[row : row + 4, column : column + 4] = codes[label - 1]
    return labels


def box(row, column, height=4, width=4):
    """In map coordinates."""
    return shapely.box(*(TRANSFORM @ (column, row + height)), *(TRANSFORM @ (column + width, row)))


def point(row, column):
    return shapely.Point(TRANSFORM @ (column + 0.5, row + 0.5))


def squares(values=(1, 2, 3)):
    """(geometry, value) for each training square."""
    return [(box(row, column), values[label - 1]) for label, row, column in SQUARES]


def write_raster(path, values, names=None, **profile):
    values = values[None] if values.ndim == 2 else values
    count, height, width = values.shape
    profile = {"driver": "GTiff", "crs": CRS, "transform": TRANSFORM, **profile}
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with rasterio.open(
        path, "w", count=count, height=height, width=width, dtype=values.dtype, **profile
    ) as file:
        file.write(values)
        if names:
            file.descriptions = names
    return path


def write_vector(path, features, crs=CRS, fields=None, **options):
    shapes, values = zip(*features, strict=True)
    text = any(isinstance(value, str) for value in values)
    columns = {"cover": np.array(values, object if text else None), **(fields or {})}
    options = {"geometry_type": "Polygon" if str(path).endswith("shp") else "Unknown", **options}
    pyogrio.raw.write(
        str(path), shapely.to_wkb(shapes), list(columns.values()), list(columns), crs=crs, **options
    )
    return path


def name_categories(path, *names):
    """For the codes from 1 on."""
    listed = "".join(f"<Category>{name}</Category>" for name in ("", *names))
    band = f'<PAMRasterBand band="1"><CategoryNames>{listed}</CategoryNames></PAMRasterBand>'
    Path(f"{path}.aux.xml").write_text(f"<PAMDataset>{band}</PAMDataset>")


def read_map(path):
    with rasterio.open(path) as file:
        return file.read(1)


def _command(module, arguments, cwd):
    command = [sys.executable, "-m", module, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)


def svmap(*arguments, cwd=None):
    return _command("svmap.cli", arguments, cwd)


def snakemake(*arguments, cwd=ROOT):
    return _command("snakemake", arguments, cwd)


class BaseCase:
    """The base case in a folder. Change its files or its `config`, and run it."""

    def __init__(self, folder):
        self.folder, self.output = folder, folder / "out"
        self.config = {
            "output": "out",
            "scenes": {"a": "a.tif"},
            "training": [{"scene": "a", "labels": "mask.tif"}],
            "model": {"C": 10, "gamma": 0.5},
        }
        self.raster("a.tif", image())
        self.raster("mask.tif", mask())

    def raster(self, name, values, names=..., **profile):
        if names is ...:
            names = BANDS if values.shape[:-2] == (4,) else None
        return write_raster(self.folder / name, values, names, **profile)

    def vector(self, name, features, **options):
        return write_vector(self.folder / name, features, **options)

    def train_on(self, labels, **keys):
        self.config["training"] = [{"scene": "a", "labels": Path(labels).name, **keys}]

    def target(self, values, names=..., profile=None, **keys):
        """Add a second scene, 'b'."""
        self.raster("b.tif", values, names, **(profile or {}))
        self.config["scenes"]["b"] = {"path": "b.tif", **keys}

    def save(self, **changes):
        self.config |= changes
        path = self.folder / "project.yaml"
        config = dict(self.config)
        if "training" in config:  # The comparison takes a second, so a test has to ask for it.
            config["validation"] = {"compare": False, **config.get("validation", {})}
        path.write_text(yaml.safe_dump(config, sort_keys=False, allow_unicode=True), "utf-8")
        return path

    def load(self, **changes):
        project = Project.of(load_config(path := self.save(**changes)), path)
        project.require_files()
        project.require_free_output()
        return project

    def run(self, threads=1, **changes):
        """Every step in this process, which is far quicker than through Snakemake."""
        project = self.load(**changes)
        jobs = (
            ["check", "train"]
            if project.config.model.file
            else ["sample", "check", "tune", "train"]
        )
        for job in (*jobs, *(["compare"] if project.compares else []), *project.batches, "report"):
            Steps(project, threads, no_progress).run(job)
        return self

    def refusal(self, **changes):
        with pytest.raises(InputError) as caught:
            self.run(**changes)
        return str(caught.value)

    def map(self, scene="a"):
        return read_map(self.output / "maps" / f"{scene}.tif")

    @property
    def summary(self):
        return json.loads((self.output / "summary.json").read_bytes())

    @property
    def notes(self):
        return "\n".join(self.summary["notes"])

    def classes(self, key):
        return [entry[key] for entry in self.summary["classes"]]


def training_set(output):
    return TrainingSet.read(output / layout.SAMPLES)


def contents(folder):
    """The bytes of every result, without working files and logs."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return {p: p.read_bytes() for p in files if not {".svmap", ".snakemake", "logs"} & set(p.parts)}
