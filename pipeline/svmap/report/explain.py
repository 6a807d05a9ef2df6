"""Look inside a model: its margins, its features and the labels that it doubts."""

import numpy as np

from svmap.classifiers.inspection import ROLES, margins, permutation_importance, plane
from svmap.classifiers.svm.machine import SVM
from svmap.labels.sampling import LabelledPixels
from svmap.model.model import Model
from svmap.output.geopackage import points_geopackage
from svmap.record import Record
from svmap.training.record import Tuned
from svmap.training.samples import describe_pixels
from svmap.training.training_set import TrainingSet

_SUSPECTS = 15
_SLICE_SIDE, _SLICE_POINTS = 240, 700


class MachineMargin(Record):
    first: str
    second: str
    margin: float | None
    hull_distance: float | None
    counts: list[int]  # by `ROLES`


class Suspect(Record):
    """A region that the other regions' model takes for another class."""

    region: int
    label: str
    predicted: str
    share: float  # of its pixels that were predicted so
    pixels: int
    scene: str
    x: float
    y: float


class Slice(Record):
    """The model's decisions along two features. Classes are positions in the legend."""

    names: list[str]
    ranges: list[tuple[float, float]]  # unscaled
    classes: list[list[int]]  # from the top left
    points: list[tuple[float, float, int, bool]]  # x and y from 0 to 1, class, is a support vector


class Insight(Record):
    machines: list[MachineMargin]
    suspects: list[Suspect]
    importance: list[tuple[str, float]]  # highest first
    slice: Slice | None
    bands: list[str]
    spectra: list[list[list[float]]]  # by class, quartile and band


def explain(model: Model, training: TrainingSet, tuned: Tuned) -> tuple[Insight, bytes]:
    """Return what the report shows of a model, and its training pixels as a GeoPackage."""
    samples, scaled = training.samples, training.scaled(tuned.scaling)[1]
    # The last entry is for a pixel that a very large sample kept out of the validation.
    names = np.array([*(entry.name for entry in model.legend.classes), None], object)
    predicted, machines = np.full(len(samples), -1), []
    predicted[tuned.rows] = tuned.predicted
    fields = describe_pixels(samples, samples.regions, training.scenes, model.legend)
    fields["predicted"] = names[predicted]
    if isinstance(svm := model.classifier, SVM):
        found = margins(svm, scaled, samples.classes)
        fields["role"] = np.array(ROLES, object)[found.roles]
        machines = [
            MachineMargin(
                first=names[first],
                second="the rest" if second is None else names[second],
                margin=width if np.isfinite(width) else None,
                hull_distance=distance if np.isfinite(distance) else None,
                counts=counts.tolist(),
            )
            for (first, second), width, distance, counts in zip(
                svm.machines, *found[:3], strict=True
            )
        ]
    groups = permutation_importance(model.predictor, scaled, samples.classes, training.seed)
    groups.sort(key=lambda group: -group[1])
    features = np.array(model.feature_set.names)
    insight = Insight(
        machines=machines,
        suspects=find_suspects(training, tuned),
        importance=[(" to ".join(features[np.unique(g[[0, -1]])]), lost) for g, lost in groups],
        slice=_slice(model, samples, scaled, [int(g[len(g) // 2]) for g, _ in groups[:2]]),
        bands=list(model.feature_set.bands),
        spectra=training.spectra().tolist(),
    )
    return insight, points_geopackage(training.xy, training.crs, fields)


def find_suspects(training: TrainingSet, tuned: Tuned) -> list[Suspect]:
    """List the regions that mostly went to one other class, with the clearest cases first."""
    labels, rows, predicted = training.samples.classes, tuned.rows, tuned.predicted
    regions = np.unique(training.samples.regions, return_inverse=True)[1] + 1
    names = [entry.name for entry in training.classes]
    units = regions[rows] * len(names) + labels[rows]  # A place may change its class.
    sizes = np.bincount(units)
    margin = np.bincount(units, tuned.margins) / np.maximum(sizes, 1)
    keys, first, counts = np.unique(units * len(names) + predicted, True, return_counts=True)
    unit, taken_for = np.divmod(keys, len(names))
    wrong = np.flatnonzero((taken_for != labels[rows[first]]) & (2 * counts > sizes[unit]))
    doubt = (counts + 1) / (sizes[unit] + 2)
    return [
        Suspect(
            region=regions[row],
            label=names[labels[row]],
            predicted=names[taken_for[k]],
            share=counts[k] / sizes[unit[k]],
            pixels=sizes[unit[k]],
            scene=training.scenes[training.samples.scenes[row]],
            x=training.xy[row, 0],
            y=training.xy[row, 1],
        )
        for k in wrong[np.lexsort((margin[unit[wrong]], -doubt[wrong]))][:_SUSPECTS]
        for row in [rows[first[k]]]
    ]


def _slice(
    model: Model, samples: LabelledPixels, scaled: np.ndarray, axes: list[int]
) -> Slice | None:
    if len(axes) < 2:
        return None
    low, high = np.percentile(scaled[:, axes], (0.5, 99.5), axis=0)
    room = np.maximum(0.05 * (high - low), 1e-3)
    low, high = low - room, high + room
    steps = (np.arange(_SLICE_SIDE) + 0.5) / _SLICE_SIDE
    points = np.dstack(np.meshgrid(steps, steps[::-1])).reshape(-1, 2) * (high - low) + low
    shown = samples.thinned(_SLICE_POINTS)
    supports = np.isin(shown, getattr(model.classifier, "support", ()))
    across, up = ((scaled[shown][:, axes] - low) / (high - low)).T.round(3).tolist()
    ends = np.array([low, high]) * model.scaling.spread[axes] + model.scaling.centre[axes]
    return Slice(
        names=[model.feature_set.names[axis] for axis in axes],
        ranges=ends.T.tolist(),
        classes=model.predictor(plane(scaled, axes, points)).reshape(_SLICE_SIDE, -1).tolist(),
        points=list(
            zip(across, up, samples.classes[shown].tolist(), supports.tolist(), strict=True)
        ),
    )
