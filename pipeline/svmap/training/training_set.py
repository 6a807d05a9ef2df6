"""Prepare samples for training: place them, set some aside, and refine their features."""

from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from svmap.errors import InputError
from svmap.features.feature_set import FeatureSet, Scaling
from svmap.labels.legend import Class, Legend, build_legend
from svmap.labels.sampling import LabelledPixels, allowance, lowest, priorities_of
from svmap.labels.spec import SamplingSettings
from svmap.record import Array, Record
from svmap.training.compatibility import band_ranges, compare_units
from svmap.training.holdout import hold_out
from svmap.training.places import SceneGround
from svmap.training.refine import refine
from svmap.training.samples import Samples


class TrainingSet(Record):
    feature_set: FeatureSet
    classes: list[Class]
    scenes: list[str]
    grounds: list[SceneGround]
    samples: LabelledPixels
    held_out: LabelledPixels
    xy: Array  # (samples, 2) in `crs`
    crs: str | None
    cells: Array  # (samples, 2): see `Places`
    labelled: list[int]  # the usable pixels of each class, before sampling
    ranges: Array  # `band_ranges` of the training scenes
    probe: Array  # (n, features), unscaled: pixels from all over those scenes
    probe_pixels: Array  # (n, 3): their scenes, rows and columns
    seed: int
    notes: list[str]

    @classmethod
    def of(cls, drawn: Samples, sampling: SamplingSettings | None, holdout: float | None) -> Self:
        """Prepare the drawn samples. Without `sampling`, every one of them is kept."""
        legend, notes = build_legend(drawn.classes, drawn.inventories)
        notes, seed, places = notes + drawn.notes, (sampling or drawn).seed, drawn.places
        samples = replace(
            drawn.pixels, regions=places.regions, priorities=np.empty(len(drawn), np.uint64)
        )
        for number in range(len(drawn.scenes)):  # Samples that were added up have new numbers.
            own = samples.scenes == number
            samples.priorities[own] = priorities_of(seed, number, samples.pixels[own])
        held = np.zeros(len(samples), np.bool_)
        if holdout:
            held = hold_out(samples, holdout, seed)
            notes += _holdout_notes(samples, held, legend)
        rows = np.flatnonzero(~held)
        quotas = allowance(sampling, drawn.labelled) if sampling else drawn.labelled
        rows = rows[lowest(samples.classes[rows], samples.priorities[rows], quotas)]
        training, seen = samples[rows], list[np.ndarray]()
        for number, scene in enumerate(drawn.scenes):
            if seen:
                units = band_ranges(seen[0]), drawn.feature_set, scene.allows_drift
                notes += map(str, compare_units(scene.name, scene.bands.T, *units))
            values = np.vstack([training.bands[training.scenes == number], scene.bands]).T
            seen += [values] if values.size else []
        refined = refine(drawn.feature_set, training)
        return cls(
            feature_set=refined.feature_set,
            classes=list(legend.classes),
            scenes=[scene.name for scene in drawn.scenes],
            grounds=[SceneGround.of(scene.ground) for scene in drawn.scenes],
            samples=refined.apply(training),
            held_out=samples[held],
            xy=places.xy[rows],
            crs=drawn.scenes[0].ground.grid.crs,
            cells=places.cells[rows],
            labelled=drawn.labelled.tolist(),
            ranges=band_ranges(np.hstack(seen))[refined.bands],
            probe=refined.select(np.vstack([scene.features for scene in drawn.scenes])),
            probe_pixels=np.vstack(
                [np.insert(s.pixels, 0, k, axis=1) for k, s in enumerate(drawn.scenes)]
            ),
            seed=seed,
            notes=notes + refined.notes,
        )

    @cached_property
    def legend(self) -> Legend:
        return Legend(self.classes)

    def regions(self) -> list[int]:
        """Count each class's regions in the sample."""
        regions, classes = self.samples.regions, self.samples.classes
        return [len(np.unique(regions[classes == at])) for at in range(len(self.legend))]

    def spacing(self) -> np.ndarray:
        """Measure how many pixels apart each class's samples lie within its labels."""
        drawn = np.bincount(np.r_[self.samples.classes, self.held_out.classes])
        return np.sqrt(self.labelled / drawn)

    def spectra(self) -> np.ndarray:
        """Return the (class, quartile, band) values of the samples."""
        members = (self.samples.classes == at for at in range(len(self.legend)))
        return np.array(
            [np.percentile(self.samples.bands[own], (25, 50, 75), 0) for own in members]
        )

    def scaled(self, method: str) -> tuple[Scaling, np.ndarray]:
        scaling = Scaling.fit(self.samples.features.T, method, self.feature_set.indicators)
        return scaling, scaling(self.samples.features.T, len(self.samples))


def _holdout_notes(samples: LabelledPixels, held: np.ndarray, legend: Legend) -> list[str]:
    if not held.any():
        raise InputError(
            "`validation.holdout` sets whole regions aside, but no class has more than one. "
            "Label more places, or remove `holdout`."
        )
    if untested := np.setdiff1d(samples.classes, samples.classes[held]).tolist():
        return [f"The holdout lacks class {legend.names(untested)}, which has only one region."]
    return []
