"""Stage: from scenes and training labels to a sample of labelled pixels."""

from functools import partial

import numpy as np

from svmap.errors import InputError, listing
from svmap.imagery import drift
from svmap.imagery.features import Recipe
from svmap.imagery.scene import Scene
from svmap.imagery.sources import open_spec
from svmap.labels.groups import hold_out
from svmap.labels.legend import Legend, build_legend
from svmap.labels.paint import Lattice, digest, mix
from svmap.labels.sampling import Reservoir, Samples, allowance
from svmap.labels.sources import open_labels
from svmap.labels.survey import Piece, Survey
from svmap.progress import Watch
from svmap.workflow import layout
from svmap.workflow.job import Job
from svmap.workflow.settings import Sample
from svmap.workflow.training_set import Facts, TrainingSet


def run(job: Job) -> None:
    draw(Sample.read(job.settings), job.watch).save(layout.SAMPLES)


def draw(settings: Sample, watch: Watch) -> TrainingSet:
    scenes = {name: open_spec(spec) for name, spec in settings.scenes.items()}
    recipe = Recipe.from_settings(settings.features, next(iter(scenes.values())).bands)
    surveys = []
    for name, scene in scenes.items():
        view, entries = recipe.bind(name, scene), [e for e in settings.training if e.scene == name]
        surveys.append(
            Survey(view, [open_labels(e, view.grid, settings.zero_is_class) for e in entries])
        )
    legend, notes = build_legend(settings.classes, [s.found for v in surveys for s in v.sources])

    share = settings.holdout or 0.0
    reservoir = Reservoir(
        len(legend), partial(allowance, settings.sampling, factor=1 / (1 - share))
    )
    for number, survey in enumerate(surveys):
        name = survey.scene.name
        lattice, salt = (
            Lattice.of(survey.scene.grid, name),
            digest(f"{settings.sampling.seed} {number}".encode()),
        )
        for piece in survey.pieces(legend.positions, watch(f"Sampling {name}")):
            _offer(reservoir, piece, recipe, lattice, salt, number)
        notes += recipe.source.notes_on(scenes[name].bands, name) + survey.notes("training")
    if not reservoir.counts.all():
        raise _vanished(
            np.flatnonzero(reservoir.counts == 0).tolist(), legend, recipe, surveys, scenes
        )

    samples = reservoir.samples()
    held = (
        hold_out(samples, share, settings.sampling.seed) if share else np.zeros(len(samples), bool)
    )
    if share:
        notes += _holdout_notes(samples, held, legend)
    training = samples[~held].first(allowance(settings.sampling, reservoir.counts))

    ranges, drift_notes = _ranges(settings, recipe, surveys, training)
    varying = np.flatnonzero(np.ptp(training.features, axis=0) > 0)
    if not len(varying):
        raise InputError(
            f"Every training pixel has the same values in {listing(recipe.names)}. "
            "Check that the labels lie on the scene's data."
        )
    if constant := np.delete(recipe.names, varying).tolist():
        notes.append(f"Left out {listing(constant)}, for having one value in all training pixels.")
    facts = Facts(
        recipe=recipe.keeping(varying.tolist()),
        classes=list(legend.classes),
        notes=notes + drift_notes,
    )
    return TrainingSet(
        facts, training.keeping(varying), samples[held].keeping(varying), ranges[varying]
    )


def _offer(
    reservoir: Reservoir, piece: Piece, recipe: Recipe, lattice: Lattice, salt: int, number: int
) -> None:
    rows, columns = piece.rows_and_columns()
    priorities = mix(salt, rows << 32 | columns)

    def fetch(chosen: np.ndarray) -> Samples:
        return Samples(
            features=recipe.features(piece.pixels, piece.at[chosen]).T.astype(np.float64),
            classes=piece.classes[chosen].astype(np.int64),
            regions=piece.regions[chosen],
            scenes=np.full(len(chosen), number),
            places=np.column_stack([rows[chosen] + lattice.row, columns[chosen] + lattice.column]),
            priorities=priorities[chosen],
        )

    reservoir.offer(piece.classes, priorities, fetch)


def _vanished(
    lost: list[int], legend: Legend, recipe: Recipe, surveys: list[Survey], scenes: dict[str, Scene]
) -> InputError:
    for survey in surveys:
        if window := survey.on_nodata.get(lost[0]):
            name = survey.scene.name
            empty = [
                band
                for k, band in enumerate(recipe.bands)
                if not recipe.keeping([k]).bind(name, scenes[name]).view.read(window).valid.any()
            ]
            cause, advice = "has no data", "Move the labels, or check the scene's `nodata`."
            if 0 < len(empty) < len(recipe.bands):
                cause = f"has no data in band {listing(empty)}"
                advice = f"Leave it out with `features: {{exclude: [{listing(empty)}]}}`."
            names = legend.names(at for at in lost if at in survey.on_nodata)
            return InputError(f"Scene '{name}' {cause} under the labels of class {names}. {advice}")
    paths = listing(source.found.path for survey in surveys for source in survey.sources)
    return InputError(
        f"No pixel of class {legend.names(lost)} in {paths} is usable: its labels lie outside "
        "the scene, have no geometry, or overlap another class. Mend them, or add it to `ignore`."
    )


def _holdout_notes(samples: Samples, held: np.ndarray, legend: Legend) -> list[str]:
    if not held.any():
        raise InputError(
            "`validation.holdout` sets whole regions aside, but no class has more than one. "
            "Label more places, or remove `holdout`."
        )
    untested = np.setdiff1d(samples.classes, samples.classes[held]).tolist()
    return [f"The holdout lacks class {legend.names(untested)}, which has only one region."] * bool(
        untested
    )


def _ranges(
    settings: Sample, recipe: Recipe, surveys: list[Survey], training: Samples
) -> tuple[np.ndarray, list[str]]:
    """The values that training has seen. Further scenes must be in the first one's units."""
    seen = [
        np.hstack([drift.probe(survey.scene, 8), training.features[training.scenes == number].T])
        for number, survey in enumerate(surveys)
    ]
    usable = [
        (survey.scene, values) for survey, values in zip(surveys, seen, strict=True) if values.size
    ]
    first, notes = drift.ranges(usable[0][1]), []
    for scene, _ in usable[1:]:
        notes += drift.check(scene, first, recipe.bands, settings.scenes[scene.name].allow_drift)
    return drift.ranges(np.hstack(seen)), notes
