"""What each stage is told. A stage reruns when its settings change, so they hold nothing more."""

import hashlib
import json
from typing import Any

from svmap import __version__
from svmap.catalog.spec import SceneSpec
from svmap.features.settings import FeatureSettings
from svmap.labels.spec import ClassSpec, LabelSpec, SamplingSettings, TestSpec
from svmap.record import Record
from svmap.training.settings import ModelSettings, ValidationSettings


class Settings(Record):
    state: str  # `digest` of the input files, which Snakemake cannot see whole

    def text(self) -> str:
        return self.model_dump_json(by_alias=True, exclude_defaults=True, indent=1)


def digest(value: Any = None) -> str:
    """Also changes with svmap's version."""
    return hashlib.sha256(json.dumps([__version__, value]).encode()).hexdigest()


class Labelling(Settings):
    scenes: dict[str, SceneSpec]
    training: tuple[LabelSpec, ...]
    classes: dict[int, ClassSpec]

    @property
    def zero_is_class(self) -> bool:
        return 0 in self.classes or any("0" in spec.sources for spec in self.classes.values())


class Sample(Labelling):
    features: FeatureSettings
    sampling: SamplingSettings
    holdout: float | None


class Tune(Settings):
    """Also those of `compare`, which are told nothing of the model but its class weights."""

    model: ModelSettings
    scaling: str
    validation: ValidationSettings
    seed: int


class Train(Settings):
    colors: dict[int, str]


class Adopt(Settings):
    file: str


class Test(Labelling):
    """Also names the scenes and labels of training, whose pixels the test must not use."""

    test: tuple[TestSpec, ...]
    model_file: str | None


class MapOrder(Settings):
    scene: SceneSpec
    majority: int | None
    layers: tuple[str, ...]
    preview: bool


class Classify(Settings):
    maps: dict[str, MapOrder]


class Assess(Settings):
    test: Test
    held_out_of: dict[str, SceneSpec]  # the training scenes, if there is a holdout
    majority: int | None
    maps: list[str]
    compared: bool


class Report(Settings):
    previews: list[str]
    explained: bool
    config: str  # as YAML, with paths from the config's folder
    inputs: list[tuple[str, int, str]]  # path, bytes and date
