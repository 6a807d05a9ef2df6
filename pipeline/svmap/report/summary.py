"""All the figures of a run. `summary.json` is a `Summary`."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from svmap import __version__
from svmap.analysis.estimates import Assessment, MapSummary
from svmap.record import Record
from svmap.training.record import Baseline, Kind, SavedParams, Validation

if TYPE_CHECKING:
    from svmap.model.model import Model

_OF_FORMAT_1 = (
    "The model was saved by svmap 0.1, so no scene was checked for novelty, and its validation has "
    "no intervals. Train it again for those."
)


class ClassSummary(Record):
    code: int
    name: str
    color: str
    training_pixels: int
    training_regions: int


class ModelSummary(Kind):
    params: SavedParams
    features: list[str]
    support_vectors: int | None
    file: str | None
    novel_fraction: float | None  # of the training scenes


class Test(Assessment):
    source: str  # labels or holdout
    independent: bool  # False if the model cannot tell where it was trained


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

    @classmethod
    def of(cls, model: "Model", file: str | None, notes: list[str], **results: Any) -> Self:
        """Describe a model, which may have been read from a `file`, beside the run's `results`."""
        training, classifier = model.training, model.classifier
        if not model.domain:
            notes = [*notes, _OF_FORMAT_1]
        if file:  # What concerns this run comes first.
            notes = [*notes, *(f"From the model's training: {note}" for note in model.notes)]
        looks: list[Any] = [
            dict(code=c.code, name=c.name, color=c.color) for c in model.legend.classes
        ]
        counts = zip(looks, training.pixels, training.regions, strict=True)
        return cls(
            version=__version__,
            classes=[
                ClassSummary(**look, training_pixels=pixels, training_regions=regions)
                for look, pixels, regions in counts
            ],
            model=ModelSummary(
                **dict(training.tuning.kind),
                params=model.params,
                features=list(model.feature_set.names),
                support_vectors=len(getattr(classifier, "vectors", ())) or None,
                file=file and Path(file).name,
                novel_fraction=_novel_in_training(model, results["maps"].values()),
            ),
            validation=model.validation,
            notes=list(dict.fromkeys(notes if file else model.notes + notes)),
            **results,
        )

    @property
    def uncovered(self) -> list[str]:
        """The scenes that the validation does not speak for."""
        return [name for name, found in self.maps.items() if found.covered is False]


def _novel_in_training(model: "Model", maps: Iterable[MapSummary]) -> float | None:
    """Prefer the training scenes' maps to the model's own probes, so that a scene has one share."""
    if own := [(m.novel_fraction, sum(m.pixels.values())) for m in maps if m.labelled]:
        return round(sum((share or 0) * size for share, size in own) / sum(n for _, n in own), 4)
    return model.domain.novel_fraction if model.domain else None
