"""Every key of the config, with its default and its documentation."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    Field,
    PrivateAttr,
    field_validator,
    model_validator,
)

from svmap.catalog.spec import SceneSpec
from svmap.features.settings import FeatureSettings
from svmap.labels.spec import ClassSpec, LabelSpec, SamplingSettings, TestSpec
from svmap.maps.settings import ComputeSettings, MapSettings
from svmap.settings import (
    MAX_CODE,
    Listed,
    Location,
    Section,
    Text,
)
from svmap.training.settings import ModelSettings, ValidationSettings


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
    classes: dict[Annotated[int, Field(ge=0, le=MAX_CODE)], ClassSpec] = Field(default_factory=dict)
    """Classes by their code. Text labels are otherwise numbered alphabetically from 1.
    Beside `model.file`, this only matches test labels to the model's codes."""
    features: FeatureSettings = FeatureSettings()
    sampling: SamplingSettings = SamplingSettings()
    model: ModelSettings = ModelSettings()
    validation: ValidationSettings = ValidationSettings()
    maps: MapSettings = MapSettings()
    compute: ComputeSettings = ComputeSettings()
    _folder: Path = PrivateAttr(default_factory=Path.cwd)

    def model_post_init(self, context: Any) -> None:
        if context:
            self._folder = Path(context["folder"])

    @property
    def folder(self) -> Path:
        """Where the config file is."""
        return self._folder

    @field_validator("classes", mode="wrap")
    @classmethod
    def _distinct_codes(cls, given: Any, validate: Any) -> Any:
        classes = validate(given)
        if len(classes) < len(given):
            raise ValueError("a code is given twice, in two spellings")
        return classes

    @model_validator(mode="after")
    def _check(self) -> Self:
        of_training = {"training", "features", "sampling", "validation"}
        if self.model.file and (unused := of_training & self.model_fields_set):
            raise ValueError(
                f"`model.file` names a model that is already trained, so remove `{min(unused)}`"
            )
        if self.model.file and any(spec.color for spec in self.classes.values()):
            raise ValueError("a saved model keeps its colours, so remove `color` from `classes`")
        if not self.model.file and not self.training:
            raise ValueError(
                "`training` is missing. Add `training: [{scene: NAME, labels: FILE}]`, "
                "or name a saved model in `model.file`"
            )
        if self.test and self.validation.holdout:
            raise ValueError("`test` and `validation.holdout` each give a test set; keep one")
        return self
