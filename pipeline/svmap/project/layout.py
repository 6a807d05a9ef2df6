"""Where each file lies in the output folder."""

from svmap.output.paths import OUTDATED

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

WORK = ".svmap"  # Deleting it costs only time.
SAMPLES = f"{WORK}/samples.json"
TUNED = f"{WORK}/tuned.json"
COMPARISON = f"{WORK}/comparison.json"

RESULTS = (MODEL, TUNING, SUMMARY, REPORT, PIXELS, *TABLES.values(), MAPS, LOGS, OUTDATED, WORK)
