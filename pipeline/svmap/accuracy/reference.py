"""Reference labels, placed on their scenes, matched to a legend, and compared with a map."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from svmap.accuracy.confusion import Tally, agreement
from svmap.accuracy.design import DrawnStrata, is_drawn, with_defaults
from svmap.accuracy.estimate import ENOUGH_ERRORS, Stratified
from svmap.accuracy.figures import Agreement, Areas, Assessment
from svmap.config.schema import MAX_CLASSES, ClassSpec, LabelSpec, TestSpec
from svmap.errors import InputError, listing, suggestion
from svmap.imagery.scene import Named
from svmap.labels.keys import Key
from svmap.labels.legend import Legend
from svmap.labels.sources import open_labels
from svmap.labels.survey import Piece, Survey
from svmap.labels.vector import Vector
from svmap.progress import Watch

_MOST_LOST = 0.05  # of a probability sample's points

# Gives the map's class, as a position in the legend or -1, under each pixel of a piece.
Mapped = Callable[[Named, Piece], np.ndarray]


class Site(NamedTuple):
    """The labels on one scene."""

    survey: Survey
    design: str | None
    drawn: DrawnStrata | None

    @classmethod
    def open(
        cls,
        scene: Named,
        entries: Sequence[TestSpec],
        avoided: Sequence[LabelSpec],
        zero_is_class: bool,
        regions: bool = True,
    ) -> Self:
        sources, designs, drawn = [], [], None
        for entry in map(with_defaults, entries):
            drawn = (
                DrawnStrata.read(entry, scene.grid) if entry.design and is_drawn(entry) else None
            )
            sources.append(source := open_labels(entry, scene.grid, zero_is_class, regions=regions))
            designs.append(entry.design)
            if drawn and not source.found.spellings:
                raise InputError(
                    f"No point in {entry.labels} has a class yet. Fill in `{entry.field}` in a GIS."
                )
            if entry.design and not (isinstance(source, Vector) and source.only_points):
                raise InputError(
                    f"{entry.labels} is not points, so it is no probability sample. Leave out its "
                    "design, or draw points with `svmap draw-points`."
                )
        if any(designs) and len(designs) > 1:
            raise InputError(
                f"A probability sample must be the only test labels of scene '{scene.name}'. "
                f"Keep one of {listing(entry.labels for entry in entries)}."
            )
        others = [open_labels(entry, scene.grid, zero_is_class, regions=False) for entry in avoided]
        return cls(Survey(scene, sources, others), designs[0], drawn)


@dataclass(frozen=True)
class Reference:
    sites: Sequence[Site]
    names: list[str]  # The classes that the legend lacks follow its own.
    positions: dict[Key, int]
    notes: list[str]

    @classmethod
    def match(cls, sites: Sequence[Site], legend: Legend, owner: str = "the model") -> Self:
        if len({bool(site.design) for site in sites}) > 1:
            raise InputError(
                "Some test labels are a probability sample and others are not, so they give no one "
                "accuracy. Keep one kind in `test`, and use `svmap assess` for the other."
            )
        if any(site.drawn for site in sites):  # Whoever labels them sees the map's codes.
            legend = legend.knowing(
                {entry.code: ClassSpec.model_validate({}) for entry in legend.classes}
            )
        found = [source.found for site in sites for source in site.survey.sources]
        for file in found:
            legend.require_agreement(file)
        spellings = {key: min(seen) for file in found for key, seen in file.spellings.items()}
        unknown = sorted((key for key in spellings if key not in legend.positions), key=str)
        paths, names = listing(file.path for file in found), [spellings[key] for key in unknown]
        if unknown and (len(unknown) == len(spellings) or len(unknown) > MAX_CLASSES):
            advice = (
                "match them up in `classes`"
                if owner == "the model"
                else "that the map has its .aux.xml"
            )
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
        return cls(sites, [*known, *names], positions, notes)

    def all_notes(self) -> list[str]:
        """Complete once every survey has been walked."""
        return self.notes + [note for site in self.sites for note in site.survey.notes("test")]

    def count(self, threads: int, watch: Watch) -> np.ndarray:
        """The usable pixels of each class."""
        counts = np.zeros(len(self.names), np.int64)
        for survey, _, _ in self.sites:
            for piece in survey.pieces(self.positions, watch("Checking the test labels"), threads):
                counts += np.bincount(piece.classes, minlength=len(counts))
        self._require(counts.any())
        return counts

    def compare(
        self, mapped: Mapped, areas: Mapping[str, Areas], threads: int, watch: Watch
    ) -> Assessment:
        """`areas` are those of each scene's whole map."""
        by_region, points = Tally(len(self.names)), []
        for survey, design, drawn in self.sites:
            own = [np.empty((3, 0), np.int64)]
            for piece in survey.pieces(
                self.positions, watch(f"Testing on {survey.scene.name}"), threads
            ):
                found = mapped(survey.scene, piece)
                strata = drawn.under(piece) if drawn else found
                kept = (found >= 0) & (strata >= 0)
                by_region.add(piece.regions[kept], found[kept], piece.classes[kept])
                own += [np.array([strata, found, piece.classes])[:, kept]] if design else []
            points.append(np.hstack(own))
        pixels = int(by_region.entries()[3].sum())
        self._require(pixels > 0)
        self._doubt_the_codes(plain := agreement(by_region))
        extra = [0.0] * len(self.names)  # for the classes that the map lacks
        areas = {
            name: Areas(unit=areas[name].unit, mapped=[*areas[name].mapped, *extra][: len(extra)])
            for site in self.sites
            if (name := site.survey.scene.name) in areas
        }
        if self.sites[0].design:
            try:
                return self._estimate(points, areas, pixels)
            except _NoEstimate as error:
                self.notes.append(
                    f"{error} So there is no area estimate, and the test accuracy is that of the "
                    "points alone, not of the map."
                )
        return Assessment(**dict(plain), pixels=pixels, classes=self.names, areas=areas)

    def _doubt_the_codes(self, found: Agreement) -> None:
        counts = np.array(found.confusion)
        if found.accuracy < 0.5 and counts.sum() >= 30:
            from scipy.optimize import linear_sum_assignment  # Seldom needed, and slow to load.

            best = counts[linear_sum_assignment(counts, maximize=True)].sum() / counts.sum()
            if best > found.accuracy + 0.3:
                self.notes.append(
                    "The test labels seem to use other codes than the map: paired differently, "
                    f"{best:.0%} would agree. Recode them, or label by name."
                )

    def _estimate(
        self, points: list[np.ndarray], areas: Mapping[str, Areas], pixels: int
    ) -> Assessment:
        """The scenes' strata together are the strata of one sample."""
        tally, sizes, spans = Tally(len(self.names)), np.empty(0), {}
        for site, (strata, mapped, reference) in zip(self.sites, points, strict=True):
            name = site.survey.scene.name
            if name not in areas:
                raise _NoEstimate(f"Scene '{name}' has no map.")
            strata, own = self._strata(site, strata, areas[name])
            tally.add(strata + len(sizes), mapped, reference)
            spans[name], sizes = range(len(sizes), len(sizes) + len(own)), np.r_[sizes, own]
        sample = Stratified(tally, sizes)
        found = {
            name: areas[name].model_copy(update={"estimated": sample.areas(span)})
            for name, span in spans.items()
        }
        if sample.has_few_errors():
            self.notes.append(
                f"Some kinds of error were seen fewer than {ENOUGH_ERRORS} times in a stratum, so "
                "the intervals are too narrow, most of all for the areas of rare classes. "
                "More points would mend that."
            )
        design, figures = self.sites[0].design, dict(sample.agreement())
        return Assessment(**figures, pixels=pixels, classes=self.names, design=design, areas=found)

    def _strata(
        self, site: Site, strata: np.ndarray, areas: Areas
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each point's stratum, and each stratum's size."""
        mapped = np.array(areas.mapped)
        sizes = site.drawn.sizes if site.drawn else mapped
        counts = np.bincount(strata, minlength=len(sizes))
        found = site.survey.sources[0].found
        file = Path(found.path).name
        if abs(sizes.sum() / max(mapped.sum(), 1e-30) - 1) > 0.02:
            raise _NoEstimate(
                f"The strata of {file} cover {sizes.sum():,.0f} {areas.unit}, and the map "
                f"{mapped.sum():,.0f}."
            )
        # Points from elsewhere may well lie beyond the map, but points drawn on it may not.
        labelled = sum(sum(seen.values()) for seen in found.spellings.values())
        lost = labelled - len(strata) if site.drawn else site.survey.disputed
        if lost > max(2, _MOST_LOST * (lost + len(strata))):
            raise _NoEstimate(
                f"{lost:,} points of {file} were left out, and the rest do not represent the map."
            )
        if site.drawn and site.drawn.passed_over > max(2, _MOST_LOST * labelled):
            self.notes.append(
                f"In {file}, {site.drawn.passed_over:,} points before the last labelled one are "
                "blank. If they were passed over for being hard, the estimates flatter the map."
            )
        # Stratifying a random sample afterwards is sharper, if every class has points to go by.
        if site.design == "random" and (counts[sizes > 0] < 2).any():
            strata, sizes = 0 * strata, sizes.sum(keepdims=True)
            counts = counts.sum(keepdims=True)
        if empty := np.flatnonzero((sizes > 0) & (counts == 0)).tolist():
            titles = self.names
            if site.drawn:
                named = {key: self.names[at] for key, at in self.positions.items()}
                titles = [named.get(key, str(key)) for key in site.drawn.positions]
            raise _NoEstimate(
                f"{file} has no usable point in the stratum {listing(titles[k] for k in empty)}."
            )
        return strata, sizes

    def _require(self, any_left: object) -> None:
        if not any_left:
            advice = "Give `test` labels of its own, on valid pixels."
            raise InputError(" ".join(["No test pixel is left.", *self.all_notes(), advice]))


class _NoEstimate(Exception):
    """The sample does not cover the map."""
