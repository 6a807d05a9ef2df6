"""The test labels, placed on their scenes and matched to the model's classes."""

from dataclasses import dataclass

import numpy as np

from svmap.config.schema import MAX_CLASSES
from svmap.errors import InputError, listing
from svmap.imagery.recipe import Recipe
from svmap.imagery.sources import open_spec
from svmap.labels.keys import Key
from svmap.labels.legend import Legend
from svmap.labels.sources import open_labels
from svmap.labels.survey import Survey
from svmap.model.admission import admit
from svmap.workflow.settings import Test


@dataclass(frozen=True)
class TestLabels:
    surveys: list[Survey]
    positions: dict[Key, int]  # Classes that training lacks follow those of the legend.
    unknown: list[str]  # their names
    notes: list[str]

    @classmethod
    def open(
        cls, settings: Test, recipe: Recipe, ranges: np.ndarray, legend: Legend
    ) -> "TestLabels":
        surveys, notes = [], []
        zero_is_class = settings.zero_is_class or (
            bool(settings.model_file) and legend.classes[0].code == 0
        )
        for name in dict.fromkeys(entry.scene for entry in settings.test):
            spec = settings.scenes[name]
            scene, scene_notes = admit(recipe, ranges, name, open_spec(spec), spec.allows_drift)
            notes += scene_notes
            own = [entry for entry in settings.test if entry.scene == name]
            training = [
                entry
                for entry in settings.training
                if settings.scenes[entry.scene].shares_a_file(spec)
            ]
            sources, avoided = (
                [open_labels(entry, scene.grid, zero_is_class, regions=False) for entry in entries]
                for entries in (own, training)
            )
            surveys.append(Survey(scene, sources, avoided))

        found = [source.found for survey in surveys for source in survey.sources]
        legend = legend.knowing(settings.classes)
        for file in found:
            legend.require_agreement(file)
        spellings = {key: min(seen) for file in found for key, seen in file.spellings.items()}
        unknown = sorted((key for key in spellings if key not in legend.positions), key=str)
        paths, names = listing(file.path for file in found), [spellings[key] for key in unknown]
        if unknown and (len(unknown) == len(spellings) or len(unknown) > MAX_CLASSES):
            raise InputError(
                f"The test labels in {paths} have the classes {listing(names)}, and the model has "
                f"{listing(f'{c.code} ({c.name})' for c in legend.classes)}. "
                "Check `field`, or match them up in `classes`."
            )
        if unknown:
            notes.append(
                f"Training lacks the test class {listing(names)}, so its pixels count as errors."
            )
        positions = legend.positions | {key: len(legend) + k for k, key in enumerate(unknown)}
        return cls(surveys, positions, names, notes)

    def all_notes(self) -> list[str]:
        """Complete once every survey has been walked."""
        return self.notes + [note for survey in self.surveys for note in survey.notes("test")]
