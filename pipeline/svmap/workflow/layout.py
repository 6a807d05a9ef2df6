"""Where each file lies in the output folder, which is every stage's working directory."""

from pathlib import Path

MODEL = Path("model.npz")
TUNING_CSV = Path("tuning.csv")
SUMMARY = Path("summary.json")
REPORT = Path("report.html")
MAPS = Path("maps")
LOGS = Path("logs")

WORK = Path(".svmap")
SETTINGS = WORK / "settings"  # a stage's share of the config, and the state of its input files
COMPUTE = WORK / "compute.json"  # settings that change no result, and so are no rule's input
ERRORS = WORK / "errors"
SAMPLES = WORK / "samples.npz"
TUNING = WORK / "tuning.json"
CHECKED = WORK / "checked"
BATCHES = WORK / "batches"
RECEIPTS = WORK / "maps"
PREVIEWS = WORK / "previews"

RESULTS = (MODEL, TUNING_CSV, SUMMARY, REPORT, MAPS, LOGS, WORK)


def settings(job: str) -> Path:
    return SETTINGS / f"{job}.json"


def map_of(scene: str) -> Path:
    return MAPS / f"{scene}.tif"


def preview_of(scene: str) -> Path:
    return PREVIEWS / f"{scene}.npz"
