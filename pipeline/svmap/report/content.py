"""What the stages find out for the report. `summary.json` is a `Summary`."""

from svmap.analysis.estimates import Assessment, Estimate
from svmap.maps.summary import MapSummary
from svmap.record import Record
from svmap.training.record import Kind, Params, Validation


class ClassSummary(Record):
    code: int
    name: str
    color: str
    training_pixels: int
    training_regions: int


class ModelSummary(Kind):
    params: Params
    features: list[str]
    support_vectors: int | None
    file: str | None
    novel_fraction: float | None  # of the training scenes


class Test(Assessment):
    source: str  # labels or holdout


class Baseline(Record):
    accuracy: Estimate
    score: float  # by the validation's metric


class Comparison(Record):
    baselines: dict[str, Baseline]


class Summary(Record):
    version: str
    classes: list[ClassSummary]
    model: ModelSummary
    validation: Validation
    comparison: dict[str, Baseline] | None
    test: Test | None
    maps: dict[str, MapSummary]
    failed: dict[str, str | None]
    notes: list[str]

    @property
    def uncovered(self) -> list[str]:
        """The scenes that the validation does not speak for."""
        return [name for name, found in self.maps.items() if found.covered is False]


class MachineMargin(Record):
    first: str
    second: str
    margin: float | None
    hull_distance: float | None
    counts: list[int]  # by `margins.ROLES`


class Suspect(Record):
    """A region that the other regions' model takes for another class."""

    region: int
    label: str
    predicted: str
    share: float  # of its pixels that were predicted so
    pixels: int
    scene: str
    x: float
    y: float


class Slice(Record):
    """The model's decisions along two features. Classes are positions in the legend."""

    names: list[str]
    ranges: list[tuple[float, float]]  # unscaled
    classes: list[list[int]]  # from the top left
    points: list[tuple[float, float, int, bool]]  # x and y from 0 to 1, class, is a support vector


class Insight(Record):
    machines: list[MachineMargin]
    suspects: list[Suspect]
    importance: list[tuple[str, float]]  # highest first
    slice: Slice | None
    bands: list[str]
    spectra: list[list[list[float]]]  # by class, quartile and band
