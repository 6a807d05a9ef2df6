"""Every key of the config, with its default and its documentation."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from svmap.catalog.spec import SceneSpec
from svmap.features.settings import FeatureSettings
from svmap.labels.spec import Classes, LabelSpec, SamplingSettings, TestSpec
from svmap.maps.settings import ComputeSettings, MapSettings
from svmap.settings import Listed, Location, Section, Text
from svmap.training.settings import ModelSettings, ValidationSettings

JSON_SCHEMA = Path(__file__).with_name("schema.json")  # written by docs/generate.py


class Config(Section):
    """A project. Paths are relative to the config file."""

    output: Location
    """The folder for the results."""
    scenes: Annotated[dict[Text, SceneSpec], Field(min_length=1)]
    """The images, by name."""
    training: Annotated[tuple[LabelSpec, ...], Listed] = ()
    """The labels to learn from."""
    test: Annotated[tuple[TestSpec, ...], Listed] = ()
    """Separate labels to measure the accuracy on."""
    drawn: Location | None = None
    """The GeoPackage that `svmap label` draws in. Its labels join `training`. Its check points are
    the `test`, unless there is another."""
    classes: Classes = Field(default_factory=dict)
    """Classes by their code. Text labels are otherwise numbered alphabetically from 1.
    Beside `model.file`, this only matches test labels to the model's codes."""
    features: FeatureSettings = FeatureSettings()
    sampling: SamplingSettings = SamplingSettings()
    model: ModelSettings = ModelSettings()
    validation: ValidationSettings = ValidationSettings()
    maps: MapSettings = MapSettings()
    compute: ComputeSettings = ComputeSettings()

    @model_validator(mode="after")
    def _check(self) -> Self:
        of_training = {"training", "drawn", "features", "sampling", "validation"}
        if self.model.file and (unused := of_training & self.model_fields_set):
            raise ValueError(
                f"`model.file` names a model that is already trained, so remove `{min(unused)}`"
            )
        if self.model.file and any(spec.color for spec in self.classes.values()):
            raise ValueError("a saved model keeps its colours, so remove `color` from `classes`")
        if not self.model.file and not self.training and not self.drawn:
            raise ValueError(
                "`training` is missing. Add `training: [{scene: NAME, labels: FILE}]`, "
                "or name a saved model in `model.file`"
            )
        if self.test and self.validation.holdout:
            raise ValueError("`test` and `validation.holdout` each give a test set; keep one")
        return self
