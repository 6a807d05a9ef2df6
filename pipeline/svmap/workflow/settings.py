"""What each stage is told. A stage reruns when its settings change, so they hold nothing more."""

import hashlib
import json
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from svmap import __version__
from svmap.config.scenes import SceneSpec
from svmap.config.schema import (
    ClassSpec,
    FeatureSettings,
    LabelSpec,
    SamplingSettings,
    ValidationSettings,
)


class Settings(BaseModel):
    state: str  # `digest` of the input files, which Snakemake cannot see whole

    def text(self) -> str:
        return self.model_dump_json(by_alias=True, exclude_defaults=True, indent=1)

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.model_validate_json(path.read_bytes())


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
    C: tuple[float, ...] | None
    gamma: tuple[float, ...] | None
    scaling: str
    validation: ValidationSettings
    seed: int


class Train(Settings):
    scaling: str
    colors: dict[int, str]


class Adopt(Settings):
    file: str


class Test(Labelling):
    """Also names the scenes and labels of training, whose pixels the test must not use."""

    test: tuple[LabelSpec, ...]
    model_file: str | None


class MapOrder(Settings):
    scene: SceneSpec
    majority: int | None
    preview: bool


class Classify(Settings):
    maps: dict[str, MapOrder]


class Assess(Settings):
    test: Test
    held_out_of: dict[str, SceneSpec]  # the training scenes, if there is a holdout
    majority: int | None
    maps: list[str]
    previews: list[str]
