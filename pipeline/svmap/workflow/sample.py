"""Stage: from scenes and training labels to a sample of labelled pixels."""

from dataclasses import replace
from functools import partial

import numpy as np

from svmap.catalog.scenes import open_spec
from svmap.errors import InputError, listing
from svmap.features.compute import band_values, compute
from svmap.features.feature_set import Feature, FeatureSet
from svmap.labels.extractor import LabelExtractor, Piece
from svmap.labels.legend import Class, Legend
from svmap.labels.numbering import build_legend
from svmap.labels.raster import Lattice, hash64, mix
from svmap.labels.sampling import LabelledPixels, Reservoir, allowance
from svmap.labels.sources import open_labels
from svmap.progress import ProgressFactory
from svmap.project import layout
from svmap.raster.area import pixel_metres
from svmap.raster.source import Patch, Scene
from svmap.raster.warp import on_grid
from svmap.training import drift
from svmap.training.compatibility import check_compatible
from svmap.training.groups import hold_out
from svmap.training.refine import refine
from svmap.workflow.job import Job
from svmap.workflow.settings import Sample
from svmap.workflow.training_set import Facts, TrainingSet


class LostClasses(InputError):
    """Some classes have no usable pixel, perhaps because some bands are empty under them."""

    def __init__(self, message: str, classes: list[Class], empty_bands: list[str]) -> None:
        super().__init__(message)
        self.classes, self.empty_bands = classes, empty_bands


def run(job: Job) -> None:
    draw(Sample.read(job.settings), job.threads, job.progress).save(layout.SAMPLES)


def draw(
    settings: Sample, threads: int, progress: ProgressFactory, feature_set: FeatureSet | None = None
) -> TrainingSet:
    scenes = {name: open_spec(spec) for name, spec in settings.scenes.items()}
    first = next(iter(scenes))
    feature_set = feature_set or FeatureSet.from_settings(settings.features, scenes[first].bands)
    feature_set = replace(
        feature_set, pixel_metres=pixel_metres(feature_set.bind(first, scenes[first]).grid)
    )
    extractors, notes = [], []
    for name, scene in scenes.items():
        named, scene_notes = check_compatible(
            feature_set, None, name, scene, settings.scenes[name].allows_drift
        )
        entries = [entry for entry in settings.training if entry.scene == name]
        sources = [open_labels(entry, named.grid, settings.zero_is_class) for entry in entries]
        extractors.append(LabelExtractor(named, sources))
        notes += scene_notes
    files = [source.inventory for extractor in extractors for source in extractor.sources]
    legend, legend_notes = build_legend(settings.classes, files)

    share, seed = settings.holdout or 0.0, settings.sampling.seed
    allow = partial(allowance, settings.sampling)
    reservoir = Reservoir(len(legend), partial(allow, factor=1 / (1 - share)))
    for number, extractor in enumerate(extractors):
        lattice = Lattice.of(extractor.scene.grid, extractor.scene.name)
        for piece in extractor.pieces(
            legend.positions, progress(f"Sampling {extractor.scene.name}"), threads
        ):
            _offer(reservoir, piece, feature_set, lattice, seed, number)
        notes += extractor.notes("training")
    if lost := np.flatnonzero(reservoir.counts == 0).tolist():
        raise _vanished(lost, legend, feature_set, extractors, scenes)

    samples = reservoir.samples()
    held = np.zeros(len(samples), np.bool_)
    if share:
        held = hold_out(samples, share, seed)
        notes += _holdout_notes(samples, held, legend)
    training = samples[~held].first(allow(reservoir.counts))
    ranges, probe, drift_notes = _look_around(settings, feature_set, extractors, training, threads)
    refined = refine(feature_set, training)
    if any(
        refined.feature_set.bind(s.scene.name, scenes[s.scene.name]).grid != s.scene.grid
        for s in extractors
    ):
        # The finest band was constant. Maps will be on a coarser grid, and so must training be.
        again = draw(settings, threads, progress, refined.feature_set)
        again.facts.notes.extend(refined.notes)
        return again
    return TrainingSet(
        facts=Facts(
            feature_set=refined.feature_set,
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
    reservoir: Reservoir,
    piece: Piece,
    feature_set: FeatureSet,
    lattice: Lattice,
    seed: int,
    scene: int,
) -> None:
    rows, columns = piece.rows_and_columns()
    priorities = mix(hash64(f"{seed} {scene}".encode()), rows << 32 | columns)

    def fetch(chosen: np.ndarray) -> LabelledPixels:
        at = piece.at[chosen]
        return LabelledPixels(
            features=_features(feature_set, piece.patch, at),
            bands=band_values(piece.patch, at).T.astype(np.float64),
            classes=piece.classes[chosen].astype(np.int64),
            regions=piece.regions[chosen],
            scenes=np.full(len(chosen), scene),
            places=np.column_stack([rows[chosen] + lattice.row, columns[chosen] + lattice.column]),
            priorities=priorities[chosen],
        )

    reservoir.offer(piece.classes, priorities, fetch)


def _vanished(
    lost: list[int],
    legend: Legend,
    feature_set: FeatureSet,
    extractors: list[LabelExtractor],
    scenes: dict[str, Scene],
) -> LostClasses:
    classes = [legend.classes[at] for at in lost]
    for extractor in extractors:
        if window := extractor.on_nodata.get(lost[0]):
            name, empty = extractor.scene.name, []
            for band in feature_set.bands:
                alone = replace(feature_set, features=(Feature(band, "band", (band,)),))
                view = on_grid(alone.bind(name, scenes[name]).view, extractor.scene.grid)
                empty += [] if view.read(window).valid.any() else [band]
            cause, advice = "has no data", "Move the labels, or check its `nodata` and `mask`."
            if 0 < len(empty) < len(feature_set.bands):
                cause = f"has no data in band {listing(empty)}"
                advice = f"Leave it out with `features: {{exclude: [{', '.join(empty)}]}}`."
                advice += " If it is a cloudy date, drop it, or use `composite`." * (len(empty) > 1)
            names = legend.names(at for at in lost if at in extractor.on_nodata)
            message = f"Scene '{name}' {cause} under the labels of class {names}. {advice}"
            return LostClasses(
                message, classes, empty if len(empty) < len(feature_set.bands) else []
            )
    paths = listing(
        source.inventory.path for extractor in extractors for source in extractor.sources
    )
    return LostClasses(
        f"No pixel of class {legend.names(lost)} in {paths} is usable: its labels lie outside "
        "the scene, have no geometry, or overlap another class. Mend them, or add it to `ignore`.",
        classes,
        [],
    )


def _holdout_notes(samples: LabelledPixels, held: np.ndarray, legend: Legend) -> list[str]:
    if not held.any():
        raise InputError(
            "`validation.holdout` sets whole regions aside, but no class has more than one. "
            "Label more places, or remove `holdout`."
        )
    if untested := np.setdiff1d(samples.classes, samples.classes[held]).tolist():
        return [f"The holdout lacks class {legend.names(untested)}, which has only one region."]
    return []


def _look_around(
    settings: Sample,
    feature_set: FeatureSet,
    extractors: list[LabelExtractor],
    training: LabelledPixels,
    threads: int,
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """The ranges of the training scenes' bands, the features of some of their pixels, and notes.

    Further scenes must be in the first one's units.
    """
    seen, features, notes = list[np.ndarray](), list[np.ndarray](), []
    for number, scene in enumerate(extractor.scene for extractor in extractors):
        if seen:
            allowed = settings.scenes[scene.name].allows_drift
            notes += drift.check(scene, drift.ranges(seen[0]), feature_set.bands, allowed)
        values = [training.bands[training.scenes == number].T]
        for patch, at in drift.patches(scene, 12, threads):
            values.append(band_values(patch, at))
            features.append(_features(feature_set, patch, at[:: 1 + 2 * len(extractors)]))
        seen += [found] if (found := np.hstack(values)).size else []
    # In a large scene, the patches can miss a few valid pixels that lie on their edges.
    return drift.ranges(np.hstack(seen)), np.vstack(features or [training.features]), notes


def _features(feature_set: FeatureSet, patch: Patch, at: np.ndarray) -> np.ndarray:
    return np.array(list(compute(feature_set, patch, at)), np.float64).T
