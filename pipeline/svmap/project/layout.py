"""Where each file lies in the output folder, which is every stage's working directory."""

from pathlib import Path

from svmap.maps.paths import Destination

MODEL = Path("model.npz")
TUNING_CSV = Path("tuning.csv")
SUMMARY = Path("summary.json")
REPORT = Path("report.html")
MAPS = Path("maps")
LOGS = Path("logs")
PIXELS = Path("training_pixels.gpkg")
TABLES = {
    name: Path("tables", f"{name}.csv")
    for name in (
        *("areas", "accuracy", "confusion_test", "confusion_validation", "comparison"),
        *("margins", "weights", "importance", "spectra", "suspects"),
    )
}
CLAIM = Path("tables/.svmap")  # shows that PIXELS and TABLES are svmap's own

WORK = Path(".svmap")
SETTINGS = WORK / "settings"  # a stage's share of the config, and the state of its input files
COMPUTE = WORK / "compute.json"  # settings that change no result, and so are no rule's input
ERRORS = WORK / "errors"
SAMPLES = WORK / "samples.npz"
TUNING = WORK / "tuning.json"
COMPARISON = WORK / "comparison.json"
INSIGHT = WORK / "insight.json"
CHECKED = WORK / "checked"
BATCHES = WORK / "batches"
RECEIPTS = WORK / "maps"
PREVIEWS = WORK / "previews"
PICTURED = 4  # maps in the report

RESULTS = (MODEL, TUNING_CSV, SUMMARY, REPORT, MAPS, LOGS, WORK, PIXELS, *TABLES.values())


def settings(job: str) -> Path:
    return SETTINGS / f"{job}.json"


def map_of(scene: str) -> Path:
    return MAPS / f"{scene}.tif"


def destination(scene: str, layers: tuple[str, ...]) -> Destination:
    return Destination(map_of(scene), Path(), layers)


def preview_of(scene: str) -> Path:
    return PREVIEWS / f"{scene}.npz"
