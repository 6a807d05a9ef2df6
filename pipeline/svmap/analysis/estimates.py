"""Accuracies and areas, as they are reported. Intervals are 95%."""

from pydantic import Field

from svmap.record import Record

Z = 1.96  # standard errors to each side


class Estimate(Record):
    value: float
    interval: tuple[float, float] | None = None  # None where the sample cannot give one
    standard_error: float | None = None  # only from a probability sample


class AccuracyMetrics(Record):
    """By class, a figure is None where nothing was mapped or labelled as that class."""

    accuracy: float
    interval: tuple[float, float] | None
    standard_error: float | None = None
    confusion: list[list[int]]  # rows are the map's classes, columns the reference's
    users: list[Estimate | None]  # of what the map calls a class, how much is
    producers: list[Estimate | None]  # of what is a class, how much the map finds
    f1: list[Estimate | None]

    @property
    def overall(self) -> Estimate:
        return Estimate(
            value=self.accuracy, interval=self.interval, standard_error=self.standard_error
        )


class Areas(Record):
    """The areas of one map, by class."""

    unit: str  # ha, or pixels without a CRS
    mapped: list[float]
    estimated: list[Estimate] | None = None  # adjusted for the map's errors


class Assessment(AccuracyMetrics):
    """A map against reference labels. With a `design`, the accuracies are weighted by area."""

    pixels: int
    classes: list[str]
    design: str | None = None
    areas: dict[str, Areas] = {}  # noqa: RUF012  (of each scene that has labels and a map)
    notes: list[str] = Field(default=[], exclude=True)


class MapSummary(Record):
    pixels: dict[int, int]  # by class code
    hectares: dict[int, float] | None  # None without a CRS
    novel_fraction: float | None  # None with no valid pixel, or a model of format 1
    smoothed_fraction: float | None = None  # the share of pixels that smoothing gave another class
    covered: bool | None  # whether the validation speaks for this scene
    labelled: bool | None = None  # whether the model trained on it; None before model format 3
    notes: tuple[str, ...] = ()

    @property
    def areas(self) -> Areas:
        unit, sizes = ("pixels", self.pixels) if self.hectares is None else ("ha", self.hectares)
        return Areas(unit=unit, mapped=list(sizes.values()))
