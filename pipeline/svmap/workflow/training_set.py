"""The sampled pixels and all that is known of them, as they pass from `sample` to later stages."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from svmap.features.feature_set import FeatureSet
from svmap.features.scaling import Scaling
from svmap.files import atomic
from svmap.labels.legend import Class, Legend
from svmap.labels.sampling import LabelledPixels
from svmap.record import Record


class Facts(Record):
    feature_set: FeatureSet
    classes: list[Class]
    labelled: list[int]  # usable pixels of each class, before sampling
    notes: list[str]


@dataclass(frozen=True, eq=False)
class TrainingSet:
    facts: Facts
    samples: LabelledPixels
    held_out: LabelledPixels
    ranges: np.ndarray  # `drift.ranges` of the training scenes
    probe: np.ndarray  # (n, features), unscaled: pixels from all over those scenes

    @cached_property
    def legend(self) -> Legend:
        return Legend(self.facts.classes)

    def regions(self) -> list[int]:
        """How many each class has in the sample."""
        regions, classes = self.samples.regions, self.samples.classes
        return [len(np.unique(regions[classes == at])) for at in range(len(self.legend))]

    def scaled(self, method: str) -> tuple[Scaling, np.ndarray]:
        scaling = Scaling.fit(self.samples.features.T, method)
        return scaling, scaling(self.samples.features.T, len(self.samples))

    def save(self, path: Path) -> None:
        arrays = {f"samples.{name}": array for name, array in vars(self.samples).items()}
        arrays |= {f"held_out.{name}": array for name, array in vars(self.held_out).items()}
        with atomic(path) as partial, partial.open("wb") as file:
            np.savez(
                file,
                facts=self.facts.model_dump_json(),
                ranges=self.ranges,
                probe=self.probe,
                **arrays,
            )

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as arrays:
            samples, held_out = (
                LabelledPixels(
                    **{k.removeprefix(part): arrays[k] for k in arrays if k.startswith(part)}
                )
                for part in ("samples.", "held_out.")
            )
            return cls(
                Facts.model_validate_json(str(arrays["facts"])),
                samples,
                held_out,
                arrays["ranges"],
                arrays["probe"],
            )
