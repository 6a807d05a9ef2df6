"""What `tune` hands on to `train` and `explain`."""

from svmap.model.record import Tuning
from svmap.record import Record


class Tuned(Record):
    tuning: Tuning
    scaling: str
    odds: list[tuple[float, float]]
    reach: float
    # The chosen cell's held-out results
    rows: list[int]  # of the training samples
    predicted: list[int]
    leads: list[float]  # over the strongest other class
