"""Bring the header of an older model format up to date."""

from typing import Any

import numpy as np

from svmap.settings import MAX_TRAINING_PIXELS


def from_format_1(header: dict[str, Any]) -> None:
    """Bring a header up to date. Format 1 has no samples, no calibration and no intervals."""
    from svmap.analysis.confusion import metrics_of_matrix  # It loads SciPy.

    tuning = header["training"]["tuning"]
    old = tuning["validation"]
    if not 0 < np.abs(old["confusion"]).sum() <= MAX_TRAINING_PIXELS:
        raise ValueError("That is no confusion matrix.")
    added = {"metric": "accuracy", "score": old["accuracy"]}
    tuning["validation"] = dict(metrics_of_matrix(old["confusion"])) | added | old
    header["novelty"] = None
