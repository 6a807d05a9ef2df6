"""Stage: look inside the model, and write the training pixels for a GIS."""

from typing import NamedTuple

import numpy as np

from svmap.catalog.scenes import open_spec
from svmap.classifiers.svm.machine import SVM
from svmap.classifiers.svm.margins import ROLES, margins
from svmap.files import write_text
from svmap.labels.raster import Lattice
from svmap.labels.sampling import LabelledPixels
from svmap.model.file import load_model
from svmap.model.model import Model
from svmap.output.geopackage import write_points
from svmap.project import layout
from svmap.raster.grid import reproject
from svmap.report.content import Insight, MachineMargin, Slice, Suspect
from svmap.training.importance import permutation_importance, plane
from svmap.workflow.job import Job
from svmap.workflow.settings import Sample
from svmap.workflow.training_set import TrainingSet
from svmap.workflow.tuned import Tuned

_SUSPECTS = 15
_SLICE_SIDE, _SLICE_POINTS = 240, 700


class _Places(NamedTuple):
    """Of each sample. The coordinates are in the first scene's CRS."""

    scenes: np.ndarray
    regions: np.ndarray  # numbered from 1
    x: np.ndarray
    y: np.ndarray
    crs: str | None


def run(job: Job) -> None:
    settings, model = Sample.read(job.settings), load_model(layout.MODEL)
    samples, tuned = TrainingSet.load(layout.SAMPLES).samples, Tuned.read(layout.TUNING)
    # The last entry is for a pixel that a very large sample kept out of the validation.
    names = np.array([*(entry.name for entry in model.legend.classes), None], object)
    places, predicted = _places(settings, model, samples), np.full(len(samples), -1)
    predicted[tuned.rows] = tuned.predicted
    fields = {
        "scene": places.scenes,
        "region": places.regions,
        "code": model.codes[samples.classes].astype(np.int64),
        "class": names[samples.classes],
        "predicted": names[predicted],
    }
    machines, scaled = [], model.require_evidence("explaining").samples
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
    groups = permutation_importance(
        model.predictor, scaled, samples.classes, settings.sampling.seed
    )
    groups.sort(key=lambda group: -group[1])
    features = np.array(model.feature_set.names)
    insight = Insight(
        machines=machines,
        suspects=_suspects(samples.classes, tuned, places, names),
        importance=[(" to ".join(features[np.unique(g[[0, -1]])]), lost) for g, lost in groups],
        slice=_slice(model, samples, scaled, [int(g[len(g) // 2]) for g, _ in groups[:2]]),
        bands=list(model.feature_set.bands),
        spectra=[
            np.percentile(samples.bands[samples.classes == label], (25, 50, 75), axis=0).tolist()
            for label in range(len(model.legend))
        ],
    )
    write_text(layout.CLAIM, "")
    write_points(layout.PIXELS, places.x, places.y, places.crs, fields)
    insight.write(layout.INSIGHT)


def _places(settings: Sample, model: Model, samples: LabelledPixels) -> _Places:
    (x, y), crs = np.empty((2, len(samples))), None
    for number, (name, spec) in enumerate(settings.scenes.items()):
        grid, own = model.feature_set.bind(name, open_spec(spec)).grid, samples.scenes == number
        crs = crs or grid.crs
        if own.any():
            rows, columns = (samples.places[own] - Lattice.of(grid, name)[1:]).T + 0.5
            x[own], y[own] = reproject(*grid.to_world(columns, rows), grid.crs, crs)
    regions = np.unique(samples.regions, return_inverse=True)[1] + 1
    return _Places(np.array(list(settings.scenes), object)[samples.scenes], regions, x, y, crs)


def _suspects(
    labels: np.ndarray, tuned: Tuned, places: _Places, names: np.ndarray
) -> list[Suspect]:
    """Regions of which most went to one other class: the most evidence first, then the surest."""
    rows, predicted = np.array(tuned.rows), np.array(tuned.predicted)
    units = places.regions[rows] * len(names) + labels[rows]  # A place may change its class.
    sizes = np.bincount(units)
    decision_values = np.bincount(units, tuned.decision_values) / np.maximum(sizes, 1)
    keys, first, counts = np.unique(units * len(names) + predicted, True, return_counts=True)
    unit, taken_for = np.divmod(keys, len(names))
    wrong = np.flatnonzero((taken_for != labels[rows[first]]) & (2 * counts > sizes[unit]))
    doubt = (counts + 1) / (sizes[unit] + 2)
    return [
        Suspect(
            region=places.regions[row],
            label=names[labels[row]],
            predicted=names[taken_for[k]],
            share=counts[k] / sizes[unit[k]],
            pixels=sizes[unit[k]],
            scene=places.scenes[row],
            x=places.x[row],
            y=places.y[row],
        )
        for k in wrong[np.lexsort((decision_values[unit[wrong]], -doubt[wrong]))][:_SUSPECTS]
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
