"""What `tune` hands on to `train` and `explain`."""

from svmap.record import Record
from svmap.training.record import Tuning


class Tuned(Record):
    tuning: Tuning
    scaling: str
    platt_coef: list[tuple[float, float]]
    reach: float
    # The chosen cell's held-out results
    rows: list[int]  # of the training samples
    predicted: list[int]
    decision_values: list[float]  # over the strongest other class
