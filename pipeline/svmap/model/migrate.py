"""Bring the header of an older model format up to date."""

from typing import Any

import numpy as np

from svmap.settings import MAX_TRAINING_PIXELS
from svmap.training.record import FEW_PIXELS


def migrate(header: dict[str, Any]) -> None:
    if header["format"] == 1:
        _from_format_1(header)
    if header["format"] <= 2:
        _from_format_2(header)


def _from_format_2(header: dict[str, Any]) -> None:
    """Format 2 has no places or smoothing, took the best parameters, and marks no dependence."""
    training, names = header["training"], [entry["name"] for entry in header["classes"]]
    tuning, counts = training["tuning"], zip(training["pixels"], training["regions"], strict=True)
    validation = tuning["validation"]
    dependent = [
        name
        for name, (pixels, regions) in zip(names, counts, strict=True)
        if validation["split"] == "pixels" or regions == 1 or pixels < FEW_PIXELS
    ]
    validation |= {"independent": dependent != names, "dependent_classes": dependent}
    tuning["best"] = tuning["params"]
    header |= {"scenes": None, "smooths": False, "winner_first": False}


def _from_format_1(header: dict[str, Any]) -> None:
    """Format 1 has no samples, no calibration and no intervals."""
    from svmap.analysis.confusion import metrics_of_matrix  # It loads SciPy.

    tuning = header["training"]["tuning"]
    old = tuning["validation"]
    if not 0 < np.abs(old["confusion"]).sum() <= MAX_TRAINING_PIXELS:
        raise ValueError("That is no confusion matrix.")
    added = {"metric": "accuracy", "score": old["accuracy"]}
    tuning["validation"] = dict(metrics_of_matrix(old["confusion"])) | added | old
    header["novelty"] = None
