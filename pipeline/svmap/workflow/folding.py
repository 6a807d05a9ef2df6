"""From the settings and the sample to what `tune` and `compare` cross-validate."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from svmap.analysis.confusion import GroupedConfusion, accuracy_metrics
from svmap.analysis.estimates import AccuracyMetrics
from svmap.classifiers.method import Method, candidates_of
from svmap.errors import InputError, suggestion
from svmap.labels.keys import key_of
from svmap.labels.legend import Legend
from svmap.training.cv import MAX_SAMPLES, CVData
from svmap.training.folds import as_splits, assign_folds
from svmap.training.groups import fold_groups
from svmap.training.settings import ModelSettings
from svmap.workflow.settings import Tune
from svmap.workflow.training_set import TrainingSet


@dataclass(frozen=True)
class Folding:
    settings: Tune
    training: TrainingSet
    method: Method
    rows: np.ndarray  # of the training samples
    groups: np.ndarray  # of those rows
    notes: list[str]

    @classmethod
    def of(cls, settings: Tune, training: TrainingSet) -> Self:
        samples, rows, notes = training.samples, np.arange(len(training.samples)), []
        method = _method(settings.model, training.legend)
        if len(samples) > MAX_SAMPLES:
            notes.append(
                f"Validation used {MAX_SAMPLES:,} of the {len(samples):,} training pixels."
            )
            rows = samples.thinned(MAX_SAMPLES)
        groups, group_notes = fold_groups(samples[rows], settings.validation, training.legend)
        if len(np.unique(groups)) == 1:
            raise InputError(
                "All training pixels fall in one block. Lower `validation.block_size`."
            )
        return cls(settings, training, method, rows, groups, group_notes + notes)

    def require_searchable(self) -> None:
        count, features = self.training.samples.features.shape
        grid = self.method.grid(self.settings.model.axes(), features)
        if count > MAX_SAMPLES and self.method.is_svm and len(candidates_of(grid)) > 1:
            keys = " and ".join(f"`model.{name}`" for name in grid)
            raise InputError(
                f"A search takes at most {MAX_SAMPLES:,} pixels, and the sample has {count:,}. "
                f"Lower `sampling.total`, or give {keys} one value each."
            )

        if nus := self.settings.model.nu:
            from svmap.classifiers.fit import infeasible  # These load scikit-learn.
            from svmap.training.refits import largest_nu

            if min(nus) > (limit := largest_nu(self.method, data := self.folded())):
                raise InputError(f"model.nu: {infeasible(self.method, data.labels, limit)}")

    def folded(self, shuffled: bool = False) -> CVData:
        settings, labels = self.settings, self.training.samples.classes[self.rows]
        groups = np.arange(len(labels)) if shuffled else self.groups
        folds = assign_folds(labels, groups, settings.validation.folds, settings.seed)
        return CVData(
            self.training.scaled(settings.scaling)[1][self.rows], labels, as_splits(folds)
        )

    def accuracy_metrics(self, data: CVData, predicted: np.ndarray) -> AccuracyMetrics:
        """Pixels of one region are not independent, however the folds were split."""
        by_blocks = self.settings.validation.split == "blocks"
        units = self.groups if by_blocks else self.training.samples.regions[self.rows]
        return accuracy_metrics(
            GroupedConfusion(data.n_classes).add(units[data.tested], predicted, data.truth)
        )


def _method(model: ModelSettings, legend: Legend) -> Method:
    names, given = [entry.name for entry in legend.classes], model.class_weight
    if not isinstance(given, dict):
        return Method(model.classifier, model.kernel, model.multiclass, given, names)
    positions = {entry.code: at for at, entry in enumerate(legend.classes)} | legend.positions
    weights: dict[int, float] = {}
    for name, weight in given.items():
        if (at := positions.get(key_of(name))) is None:
            raise InputError(
                f"model.class_weight: no training pixel has the class '{name}'. "
                f"{suggestion(name, names)}"
            )
        if weights.setdefault(at, weight) != weight:
            raise InputError(f"model.class_weight: class '{names[at]}' has two weights. Keep one.")
    listed = tuple(weights.get(at, 1.0) for at in range(len(names)))
    return Method(model.classifier, model.kernel, model.multiclass, listed, names)
