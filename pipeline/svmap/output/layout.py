"""Where each result lies in an output folder."""

from pathlib import Path
from typing import NamedTuple

MODEL = "model.npz"
TUNING = "tuning.csv"
SUMMARY = "summary.json"
REPORT = "report.html"
PIXELS = "training_pixels.gpkg"
TABLES = {
    name: f"tables/{name}.csv"
    for name in (
        *("areas", "accuracy", "confusion_test", "confusion_validation", "comparison"),
        *("margins", "weights", "importance", "spectra", "suspects"),
    )
}
MAPS = "maps"
LOGS = "logs"
OUTDATED = "outdated"  # for the earlier map of a scene that has failed

WORK = ".svmap"  # Deleting it costs only time.
SAMPLES = f"{WORK}/samples.json"
TUNED = f"{WORK}/tuned.json"
COMPARISON = f"{WORK}/comparison.json"

RESULTS = (MODEL, TUNING, SUMMARY, REPORT, PIXELS, *TABLES.values(), MAPS, LOGS, OUTDATED, WORK)


MAP = "class"  # the map's name among its layers, which is also its band's
UNSMOOTHED = "unsmoothed"  # the map before smoothing, which only the report shows
LAYERS = ("confidence", "probabilities", "novelty")


class Destination(NamedTuple):
    map: Path
    root: Path  # holds a folder for each layer
    layers: tuple[str, ...] = ()

    def rasters(self) -> dict[str, Path]:
        return {MAP: self.map, **{name: self.root / name / self.map.name for name in self.layers}}

    def files(self) -> list[Path]:
        return [*self.rasters().values(), Path(f"{self.map}.aux.xml"), self.map.with_suffix(".qml")]
