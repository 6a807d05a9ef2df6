"""What a model remembers of how it was made, so that a report on it needs nothing else."""

from typing import Annotated, Literal

from pydantic import Field

from svmap.analysis.estimates import AccuracyMetrics, Estimate
from svmap.record import Array, Record
from svmap.training.settings import ClassifierName, KernelName, Multiclass

FEW_PIXELS = 5  # A class with fewer cannot be validated.
WHAT_TO_LABEL = "Label at least five separate areas of each class, spread over the scene."

# An infinite C is written as "Infinity".
SavedParams = dict[str, int | Annotated[float, Field(allow_inf_nan=True)]]


class Kind(Record):
    """The defaults are those of format 1, which knew no other."""

    classifier: ClassifierName = "svm"
    kernel: KernelName | None = "rbf"
    multiclass: Multiclass | None = "one-vs-one"
    class_weight: Literal["balanced"] | tuple[float, ...] | None = None


class CandidateScore(Record):
    params: SavedParams
    score: float
    converged: bool


class Validation(AccuracyMetrics):
    split: str
    folds: int
    pixel_split_accuracy: float | None
    metric: str
    score: float  # by that metric
    independent: bool  # False if every class is among the dependent ones: then quote no figure
    dependent_classes: list[str]  # those that were tested on the very places that they trained on


class Tuning(Record):
    kind: Kind = Kind()
    params: SavedParams  # the chosen ones
    best: SavedParams  # those with the highest score
    grid: list[CandidateScore]
    validation: Validation
    notes: list[str]

    def as_csv(self) -> str:
        lines = [[*self.params, "score", "converged"]]
        for candidate in self.grid:
            numbers = [*(candidate.params[name] for name in self.params), candidate.score]
            lines.append([*map(repr, numbers), str(candidate.converged).lower()])
        return "".join(",".join(line) + "\n" for line in lines)


class Training(Record):
    pixels: list[int]  # of each class
    regions: list[int]
    tuning: Tuning
    notes: list[str]


class Tuned(Record):
    """What a search hands on to the final fit and the report."""

    tuning: Tuning
    scaling: str
    platt_coef: Array
    aoa_threshold: float
    rows: Array  # the training samples that were held out in turn
    predicted: Array  # their held-out classes
    margins: Array  # their own class's decision value against the strongest other class


class Baseline(Record):
    accuracy: Estimate
    score: float  # by the validation's metric


class Comparison(Record):
    baselines: dict[str, Baseline]
