"""Stage: from scenes and training labels to a sample of labelled pixels."""

from dataclasses import replace
from functools import partial

import numpy as np

from svmap.errors import InputError, listing
from svmap.imagery import drift
from svmap.imagery.area import pixel_metres
from svmap.imagery.features import band_values, compute
from svmap.imagery.recipe import Feature, Recipe
from svmap.imagery.regrid import on_grid
from svmap.imagery.scene import Patch, Scene
from svmap.imagery.sources import open_spec
from svmap.labels.groups import hold_out
from svmap.labels.legend import Class, Legend
from svmap.labels.numbering import build_legend
from svmap.labels.paint import Lattice, digest, mix
from svmap.labels.sampling import Reservoir, Samples, allowance
from svmap.labels.sources import open_labels
from svmap.labels.survey import Piece, Survey
from svmap.model.admission import admit
from svmap.model.refine import refine
from svmap.progress import Watch
from svmap.workflow import layout
from svmap.workflow.job import Job
from svmap.workflow.settings import Sample
from svmap.workflow.training_set import Facts, TrainingSet


class LostClasses(InputError):
    """Some classes have no usable pixel, perhaps because some bands are empty under them."""

    def __init__(self, message: str, classes: list[Class], empty_bands: list[str]) -> None:
        super().__init__(message)
        self.classes, self.empty_bands = classes, empty_bands


def run(job: Job) -> None:
    draw(Sample.read(job.settings), job.threads, job.watch).save(layout.SAMPLES)


def draw(settings: Sample, threads: int, watch: Watch, recipe: Recipe | None = None) -> TrainingSet:
    scenes = {name: open_spec(spec) for name, spec in settings.scenes.items()}
    first = next(iter(scenes))
    recipe = recipe or Recipe.from_settings(settings.features, scenes[first].bands)
    recipe = replace(recipe, pixel_metres=pixel_metres(recipe.bind(first, scenes[first]).grid))
    surveys, notes = [], []
    for name, scene in scenes.items():
        named, scene_notes = admit(recipe, None, name, scene, settings.scenes[name].allows_drift)
        entries = [entry for entry in settings.training if entry.scene == name]
        sources = [open_labels(entry, named.grid, settings.zero_is_class) for entry in entries]
        surveys.append(Survey(named, sources))
        notes += scene_notes
    files = [source.found for survey in surveys for source in survey.sources]
    legend, legend_notes = build_legend(settings.classes, files)

    share, seed = settings.holdout or 0.0, settings.sampling.seed
    allow = partial(allowance, settings.sampling)
    reservoir = Reservoir(len(legend), partial(allow, factor=1 / (1 - share)))
    for number, survey in enumerate(surveys):
        lattice = Lattice.of(survey.scene.grid, survey.scene.name)
        for piece in survey.pieces(
            legend.positions, watch(f"Sampling {survey.scene.name}"), threads
        ):
            _offer(reservoir, piece, recipe, lattice, seed, number)
        notes += survey.notes("training")
    if lost := np.flatnonzero(reservoir.counts == 0).tolist():
        raise _vanished(lost, legend, recipe, surveys, scenes)

    samples = reservoir.samples()
    held = np.zeros(len(samples), np.bool_)
    if share:
        held = hold_out(samples, share, seed)
        notes += _holdout_notes(samples, held, legend)
    training = samples[~held].first(allow(reservoir.counts))
    ranges, probe, drift_notes = _look_around(settings, recipe, surveys, training, threads)
    refined = refine(recipe, training)
    if any(
        refined.recipe.bind(s.scene.name, scenes[s.scene.name]).grid != s.scene.grid
        for s in surveys
    ):
        # The finest band was constant. Maps will be on a coarser grid, and so must training be.
        again = draw(settings, threads, watch, refined.recipe)
        again.facts.notes.extend(refined.notes)
        return again
    return TrainingSet(
        facts=Facts(
            recipe=refined.recipe,
            classes=list(legend.classes),
            labelled=reservoir.counts.tolist(),
            notes=[*legend_notes, *notes, *drift_notes, *refined.notes],
        ),
        samples=refined.apply(training),
        held_out=refined.apply(samples[held]),
        ranges=ranges[refined.bands],
        probe=refined.select(probe),
    )


def _offer(
    reservoir: Reservoir, piece: Piece, recipe: Recipe, lattice: Lattice, seed: int, scene: int
) -> None:
    rows, columns = piece.rows_and_columns()
    priorities = mix(digest(f"{seed} {scene}".encode()), rows << 32 | columns)

    def fetch(chosen: np.ndarray) -> Samples:
        at = piece.at[chosen]
        return Samples(
            features=_features(recipe, piece.patch, at),
            bands=band_values(piece.patch, at).T.astype(np.float64),
            classes=piece.classes[chosen].astype(np.int64),
            regions=piece.regions[chosen],
            scenes=np.full(len(chosen), scene),
            places=np.column_stack([rows[chosen] + lattice.row, columns[chosen] + lattice.column]),
            priorities=priorities[chosen],
        )

    reservoir.offer(piece.classes, priorities, fetch)


def _vanished(
    lost: list[int], legend: Legend, recipe: Recipe, surveys: list[Survey], scenes: dict[str, Scene]
) -> LostClasses:
    classes = [legend.classes[at] for at in lost]
    for survey in surveys:
        if window := survey.on_nodata.get(lost[0]):
            name, empty = survey.scene.name, []
            for band in recipe.bands:
                alone = replace(recipe, features=(Feature(band, "band", (band,)),))
                view = on_grid(alone.bind(name, scenes[name]).view, survey.scene.grid)
                empty += [] if view.read(window).valid.any() else [band]
            cause, advice = "has no data", "Move the labels, or check its `nodata` and `mask`."
            if 0 < len(empty) < len(recipe.bands):
                cause = f"has no data in band {listing(empty)}"
                advice = f"Leave it out with `features: {{exclude: [{', '.join(empty)}]}}`."
                advice += " If it is a cloudy date, drop it, or use `composite`." * (len(empty) > 1)
            names = legend.names(at for at in lost if at in survey.on_nodata)
            message = f"Scene '{name}' {cause} under the labels of class {names}. {advice}"
            return LostClasses(message, classes, empty if len(empty) < len(recipe.bands) else [])
    paths = listing(source.found.path for survey in surveys for source in survey.sources)
    return LostClasses(
        f"No pixel of class {legend.names(lost)} in {paths} is usable: its labels lie outside "
        "the scene, have no geometry, or overlap another class. Mend them, or add it to `ignore`.",
        classes,
        [],
    )


def _holdout_notes(samples: Samples, held: np.ndarray, legend: Legend) -> list[str]:
    if not held.any():
        raise InputError(
            "`validation.holdout` sets whole regions aside, but no class has more than one. "
            "Label more places, or remove `holdout`."
        )
    if untested := np.setdiff1d(samples.classes, samples.classes[held]).tolist():
        return [f"The holdout lacks class {legend.names(untested)}, which has only one region."]
    return []


def _look_around(
    settings: Sample, recipe: Recipe, surveys: list[Survey], training: Samples, threads: int
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """The ranges of the training scenes' bands, the features of some of their pixels, and notes.

    Further scenes must be in the first one's units.
    """
    seen, features, notes = list[np.ndarray](), list[np.ndarray](), []
    for number, scene in enumerate(survey.scene for survey in surveys):
        if seen:
            allowed = settings.scenes[scene.name].allows_drift
            notes += drift.check(scene, drift.ranges(seen[0]), recipe.bands, allowed)
        values = [training.bands[training.scenes == number].T]
        for patch, at in drift.patches(scene, 12, threads):
            values.append(band_values(patch, at))
            features.append(_features(recipe, patch, at[:: 1 + 2 * len(surveys)]))
        seen += [found] if (found := np.hstack(values)).size else []
    # In a large scene, the patches can miss a few valid pixels that lie on their edges.
    return drift.ranges(np.hstack(seen)), np.vstack(features or [training.features]), notes


def _features(recipe: Recipe, patch: Patch, at: np.ndarray) -> np.ndarray:
    return np.array(list(compute(recipe, patch, at)), np.float64).T
