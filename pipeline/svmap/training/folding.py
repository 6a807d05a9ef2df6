"""Split a training set into folds, for a search or a comparison."""

import numpy as np

from svmap.analysis.confusion import GroupedConfusion, accuracy_metrics
from svmap.analysis.estimates import AccuracyMetrics
from svmap.classifiers.method import Method, ParamGrid, candidates_of, infeasible
from svmap.errors import InputError, suggestion
from svmap.labels.legend import Legend, key_of
from svmap.labels.raster import mix
from svmap.training.cv import MAX_SAMPLES, CVData, as_splits, assign_folds, largest_nu
from svmap.training.record import FEW_PIXELS, WHAT_TO_LABEL
from svmap.training.settings import ModelSettings, ValidationSettings
from svmap.training.training_set import TrainingSet

_DOMINANT = 0.8
_STRIPS = 4
_MOST_PIECES = 16  # A patch that is cut into more is wide enough for them to be other places.


class Folding:
    """A training set with the method to try on it, and the groups that stay whole in a fold."""

    def __init__(
        self,
        training: TrainingSet,
        model: ModelSettings,
        settings: ValidationSettings,
        scaling: str,
    ) -> None:
        self.training, self.model, self.settings, self.scaling = training, model, settings, scaling
        self.method, samples = _method(model, training.legend, training.seed), training.samples
        self.rows = samples.thinned(MAX_SAMPLES)  # those that are validated
        self.groups, self.dependent, self.notes = _fold_groups(training, self.rows, settings)
        if len(samples) > MAX_SAMPLES:
            self.notes.append(
                f"Validation used {MAX_SAMPLES:,} of the {len(samples):,} training pixels."
            )
        if len(np.unique(self.groups)) == 1:
            raise InputError(
                "All training pixels fall in one block. Lower `validation.block_size`."
            )

    def grid(self) -> ParamGrid:
        """Return the values that a search would start from."""
        limit = largest_nu(self.method, self.data()) if self.method.classifier == "nu-svm" else 1
        return self.method.grid(self.model.axes(), self.training.samples.features.shape[1], limit)

    def require_searchable(self) -> None:
        count, features = self.training.samples.features.shape
        grid = self.method.grid(self.model.axes(), features)
        if count > MAX_SAMPLES and self.method.is_svm and len(candidates_of(grid)) > 1:
            keys = " and ".join(f"`model.{name}`" for name in grid)
            raise InputError(
                f"A search takes at most {MAX_SAMPLES:,} pixels, and the sample has {count:,}. "
                f"Lower `sampling.total`, or give {keys} one value each."
            )
        nus = self.model.nu
        if nus and min(nus) > (limit := largest_nu(self.method, data := self.data())):
            raise InputError(f"`model.nu`: {infeasible(self.method, data.labels, limit)}")

    def data(self, shuffled: bool = False) -> CVData:
        """Return the scaled samples and their folds. `shuffled` folds ignore the groups."""
        training, labels = self.training, self.training.samples.classes[self.rows]
        groups = np.arange(len(labels)) if shuffled else self.groups
        folds = assign_folds(labels, groups, self.settings.folds, training.seed)
        return CVData(training.scaled(self.scaling)[1][self.rows], labels, as_splits(folds))

    def metrics(self, data: CVData, predicted: np.ndarray) -> AccuracyMetrics:
        """Score held-out labels. A region's pixels are not independent, however folds are split."""
        confusion = GroupedConfusion(data.n_classes).add(self.units(data), predicted, data.truth)
        return accuracy_metrics(confusion)

    def units(self, data: CVData) -> np.ndarray:
        """Name the independent draw that each held-out sample belongs to."""
        by_blocks = self.settings.split == "blocks"
        return (self.groups if by_blocks else self.training.samples.regions[self.rows])[data.tested]


def _method(model: ModelSettings, legend: Legend, seed: int) -> Method:
    names, weights = [entry.name for entry in legend.classes], model.class_weight
    listed = _by_position(weights, names, legend) if isinstance(weights, dict) else weights
    return Method(model.classifier, model.kernel, model.multiclass, listed, names, seed)


def _by_position(given: dict[str, float], names: list[str], legend: Legend) -> tuple[float, ...]:
    positions = {entry.code: at for at, entry in enumerate(legend.classes)} | legend.positions
    weights: dict[int, float] = {}
    for name, weight in given.items():
        if (at := positions.get(key_of(name))) is None:
            raise InputError(
                f"`model.class_weight`: no training pixel has the class '{name}'. "
                f"{suggestion(name, names)}"
            )
        if weights.setdefault(at, weight) != weight:
            raise InputError(
                f"`model.class_weight`: class '{names[at]}' has two weights. Keep one."
            )
    return tuple(weights.get(at, 1.0) for at in range(len(names)))


def _fold_groups(
    training: TrainingSet, rows: np.ndarray, settings: ValidationSettings
) -> tuple[np.ndarray, list[int], list[str]]:
    """Return each sample's group, the classes whose score is not independent, and notes on them."""
    samples, cells, legend = training.samples[rows], training.cells[rows], training.legend
    if settings.split == "pixels":
        note = (
            "With `split: pixels`, near-copies of a pixel lie on both sides of each fold, "
            "so the validation accuracy is optimistic."
        )
        return np.arange(len(samples)), list(range(len(legend))), [note]
    by_blocks = settings.split == "blocks"
    names = mix(0, *(cells // settings.block_size).T) if by_blocks else samples.regions
    _, groups = np.unique(names, return_inverse=True)
    few, lone, notes = [], [], []
    for position, spacing in enumerate(training.spacing()):
        members = np.flatnonzero(samples.classes == position)
        sizes = np.bincount(groups[members])
        if len(members) < FEW_PIXELS:
            few.append(position)
        elif max(
            _largest_patch(groups[members], cells[members], spacing),
            np.unique(samples.regions[members], return_counts=True)[1].max(),
        ) > _DOMINANT * len(members):
            lone.append(position)
        if sizes.max() > _DOMINANT * len(members):
            # Left whole, its fold would have next to nothing of the class to learn from.
            cut = groups == sizes.argmax()
            groups[cut] = groups.max() + 1 + _strips(cells[cut])
    if few:
        notes.append(
            f"Class {legend.names(few)} has under {FEW_PIXELS} training pixels, so its "
            "validation score is not independent and says little. Label more of it."
        )
    if lone:
        notes.append(
            f"Over {_DOMINANT:.0%} of the labels of class {legend.names(lone)} lie in one place, "
            f"which was cut up for validation, so its score is not independent. {WHAT_TO_LABEL}"
        )
    return groups, sorted(few + lone), notes


def _largest_patch(groups: np.ndarray, cells: np.ndarray, spacing: float) -> int:
    """Count the samples of the largest group, with the groups that were cut from the same patch."""
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(sizes) > _MOST_PIECES:
        return int(sizes.max())
    own = [cells[groups == group] for group in range(len(sizes))]
    low, high = (np.array([end(part, axis=0) for part in own]) for end in (np.min, np.max))
    gaps = np.maximum(low[:, None] - high, low - high[:, None]).max(axis=2)
    joined = np.eye(len(sizes), dtype=bool) | (gaps > 0) & (gaps <= 2 * spacing - 1)
    return int((np.linalg.matrix_power(joined, len(sizes)) @ sizes).max())


def _strips(places: np.ndarray) -> np.ndarray:
    """Cut equal parts along the longer side. A place seen on several dates stays in one part."""
    along, across = places.T if np.ptp(places[:, 0]) >= np.ptp(places[:, 1]) else places.T[::-1]
    distinct, rank = np.unique(np.column_stack([along, across]), axis=0, return_inverse=True)
    return rank.ravel() * _STRIPS // len(distinct)
