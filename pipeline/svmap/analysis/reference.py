"""Reference labels, matched to a legend, and compared with a map."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from svmap.analysis.areas import STORED_VALUES
from svmap.analysis.classmap import ClassMap
from svmap.analysis.confusion import GroupedConfusion, accuracy_metrics
from svmap.analysis.design import ReferenceSample
from svmap.analysis.estimates import AccuracyMetrics, Areas, Assessment
from svmap.analysis.probability import NoEstimate, SamplePoints, estimate
from svmap.errors import InputError, listing, suggestion
from svmap.features.feature_set import band_values
from svmap.labels.legend import Key, Legend
from svmap.labels.mask import MaskLabels
from svmap.labels.spec import ClassSpec, TestSpec
from svmap.progress import ProgressFactory
from svmap.settings import MAX_CLASSES


@dataclass(frozen=True)
class Reference:
    """The scene of each sample is a map: one band of the legend's codes."""

    samples: Sequence[ReferenceSample]
    legend: Legend
    names: list[str]  # The classes that the legend lacks follow its own.
    positions: dict[Key, int]
    notes: list[str]

    @classmethod
    def match(
        cls, samples: Sequence[ReferenceSample], legend: Legend, owner: str, advice: str
    ) -> Self:
        """For messages, `owner` has the legend, and `advice` says how to make labels fit it."""
        if len({bool(sample.design) for sample in samples}) > 1:
            raise InputError(
                "Some test labels are a probability sample and others are not, so they give no one "
                "accuracy. Keep one kind in `test`, and use `svmap assess` for the other."
            )
        if any(sample.drawn for sample in samples):  # Whoever labels them sees the map's codes.
            legend = legend.knowing({c.code: ClassSpec.model_validate({}) for c in legend.classes})
        found = [source.inventory for sample in samples for source in sample.extractor.sources]
        for file in found:
            legend.require_agreement(file)
        spellings = {key: min(seen) for file in found for key, seen in file.spellings.items()}
        unknown = sorted((key for key in spellings if key not in legend.positions), key=str)
        paths, names = listing(file.path for file in found), [spellings[key] for key in unknown]
        if unknown and (len(unknown) == len(spellings) or len(unknown) > MAX_CLASSES):
            raise InputError(
                f"The test labels in {paths} have the classes {listing(names)}, and {owner} has "
                f"{listing(f'{c.code} ({c.name})' for c in legend.classes)}. "
                f"Check `field`, or {advice}."
            )
        known = [entry.name for entry in legend.classes]
        hints = [hint for name in names[:1] if (hint := suggestion(name, known)).endswith("?")]
        lacking = f"lacks the test class {listing(names)}, so its pixels count as errors."
        lacking += f" {hints[0]}" if hints else " If it means 'not labelled', add it to `ignore`."
        positions = legend.positions | {key: len(legend) + k for k, key in enumerate(unknown)}
        notes = [f"{owner.capitalize()} {lacking}"] if unknown else []
        return cls(samples, legend, [*known, *names], positions, notes)

    def all_notes(self) -> list[str]:
        """Return the notes, which are complete once all the labels have been read."""
        return self.notes + [n for own in self.samples for n in own.extractor.notes("test")]

    def count(self, threads: int, progress: ProgressFactory) -> np.ndarray:
        """Count the usable pixels of each class."""
        counts = np.zeros(len(self.names), np.int64)
        for extractor, _, _ in self.samples:
            report = progress("Checking the test labels")
            for piece in extractor.pieces(self.positions, report, threads):
                counts += np.bincount(piece.classes, minlength=len(counts))
        self._require(counts.any())
        return counts

    def compare(
        self, areas: Mapping[str, Areas], threads: int, progress: ProgressFactory
    ) -> Assessment:
        """`areas` are those of each scene's whole map."""
        classes = np.full(STORED_VALUES, -1)
        classes[[entry.code for entry in self.legend.classes]] = np.arange(len(self.legend))
        by_region, points = GroupedConfusion(len(self.names)), []
        for sample in self.samples:
            extractor, own = sample.extractor, [np.empty((3, 0), np.int64)]
            report = progress(f"Testing on {extractor.scene.name}")
            for piece in extractor.pieces(self.positions, report, threads):
                found = classes[band_values(piece.patch, piece.at)[0].astype(np.intp)]
                strata = sample.drawn.under(piece) if sample.drawn else found
                kept = (found >= 0) & (strata >= 0)
                by_region.add(piece.regions[kept], found[kept], piece.classes[kept])
                if sample.design:
                    own.append(np.array([strata, found, piece.classes])[:, kept])
            strata, found, truth = np.hstack(own)
            points.append(SamplePoints(sample, strata, found, truth, self._strata_of(sample)))
        pixels = int(by_region.entries()[3].sum())
        self._require(pixels > 0)
        self._doubt_the_codes(figures := accuracy_metrics(by_region))
        extra = [0.0] * len(self.names)  # for the classes that the map lacks
        areas = {
            name: Areas(unit=areas[name].unit, mapped=[*areas[name].mapped, *extra][: len(extra)])
            for sample in self.samples
            if (name := sample.extractor.scene.name) in areas
        }
        design = self.samples[0].design
        try:
            if design:
                figures, areas, notes = estimate(points, areas, self.names)
                self.notes.extend(notes)
        except NoEstimate as error:
            design = None
            self.notes.append(
                "There is no area estimate, and the test accuracy is that of the points alone, "
                f"not of the map. {error}"
            )
        return Assessment(
            **dict(figures),
            pixels=pixels,
            classes=self.names,
            design=design,
            areas=dict(areas),
            notes=self.all_notes(),
        )

    def _strata_of(self, sample: ReferenceSample) -> list[str]:
        named = {key: self.names[at] for key, at in self.positions.items()}
        strata = sample.drawn.positions if sample.drawn else ()
        return [named.get(key, str(key)) for key in strata] or self.names

    def _doubt_the_codes(self, found: AccuracyMetrics) -> None:
        """A wrong map agrees better under some pairing too, but only other codes agree well."""
        counts, sources = np.array(found.confusion), (s.extractor.sources for s in self.samples)
        inventories = [source.inventory for own in sources for source in own]
        coded = any(
            isinstance(k, int) and k not in i.names for i in inventories for k in i.spellings
        )
        if self.positions and coded and found.accuracy < 0.5 and counts.sum() >= 30:
            from scipy.optimize import linear_sum_assignment  # Seldom needed, and slow to load.

            best = counts[linear_sum_assignment(counts, maximize=True)].sum() / counts.sum()
            if best > max(found.accuracy + 0.3, 0.8):
                self.notes.append(
                    "The test labels seem to use other codes than the map: paired differently, "
                    f"{best:.0%} would agree. Recode them, or label by name."
                )

    def _require(self, any_left: object) -> None:
        if not any_left:
            advice = "Test on labels of other places than training's, on valid pixels."
            raise InputError(" ".join(["No test pixel is left.", *self.all_notes(), advice]))


def assess_map(
    class_map: ClassMap, labels: TestSpec, threads: int, progress: ProgressFactory
) -> Assessment:
    legend, sample = class_map.legend, _open(class_map, labels)
    reference = Reference.match([sample], legend, "the map", "that the map has its .aux.xml")
    found = reference.compare({class_map.scene.name: class_map.areas}, threads, progress)
    if not sample.design:
        found.notes.append(
            "These figures describe the labelled places, not the whole map. For that, and for area "
            "estimates, use `svmap draw-points` and keep all its fields, or give `design` if the "
            "points are a random sample."
        )
    return found


def _open(class_map: ClassMap, labels: TestSpec) -> ReferenceSample:
    """A mask's 0 is a class if the map has it too, and the mask has another way to say nothing."""
    opened = partial(ReferenceSample.open, class_map.scene, [labels], [])
    (mask,) = (sample := opened(zero_is_class=True)).extractor.sources
    if labels.ignore or not isinstance(mask, MaskLabels) or 0 not in mask.inventory.spellings:
        return sample
    if mask.has_nodata != bool(class_map.class_areas.pixels[0]):
        raise InputError(
            f"In {labels.labels}, 0 could be a class or mean 'not labelled'. If it is not "
            "labelled, add `ignore: 0`. If it is a class, add `ignore: none`."
        )
    return sample if mask.has_nodata else opened(zero_is_class=False)
