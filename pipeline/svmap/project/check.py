"""`svmap check`: what a run would use, and all that would stop it. Trains and writes nothing."""

from collections.abc import Iterator

import numpy as np

from svmap.analysis.design import is_drawn, with_defaults
from svmap.catalog.scenes import open_spec
from svmap.errors import Problems, counted, listing
from svmap.features.feature_set import FeatureSet
from svmap.labels.extractor import LabelExtractor
from svmap.labels.legend import Legend
from svmap.labels.sources import open_labels
from svmap.labels.spec import LabelSpec
from svmap.progress import ProgressFactory
from svmap.project import layout
from svmap.project.schema import Config
from svmap.raster.area import pixel_metres
from svmap.raster.source import SceneReader
from svmap.report.text import aligned
from svmap.training.compatibility import check_compatible
from svmap.workflow.check import open_test, require_scheduler, zero_is_class
from svmap.workflow.folding import Folding
from svmap.workflow.plan import Plan
from svmap.workflow.sample import draw

_MOST_ROWS = 20


class Inspection:
    """Each step is the run's own code. One that fails is recorded, and the others go on."""

    def __init__(self, config: Config, threads: int, progress: ProgressFactory) -> None:
        self.problems, self.notes = Problems(), list[str]()
        self._plan, self._watch = Plan(config, files_must_exist=False), progress
        self._test_settings, self._threads = self._plan.test(), threads
        self._recipe: FeatureSet | None = None
        self._ranges: np.ndarray | None = None
        self._legend: Legend | None = None
        self._counts: dict[str, list[int]] = {}  # by class
        self._scenes: dict[str, SceneReader] = {}

        with self.problems.noted():
            if self._plan.trains:
                self._learn()
            else:
                self._load()
        if self._recipe is None and self._plan.trains:
            with self.problems.noted():
                first = open_spec(self._plan.scenes[config.training[0].scene])
                self._recipe = FeatureSet.from_settings(config.features, first.bands)
        self._open_scenes()
        self._test()
        if self.problems:  # The steps above stop at their first, so try each file alone.
            for entry in (*config.training, *config.test):
                with self.problems.noted():
                    self._open_labels(entry)
        with self.problems.noted():
            require_scheduler(config.compute.scheduler)
        maps = {path.stem for path in (self._plan.output / layout.MAPS).glob("*.tif")}
        if maps and maps.isdisjoint(self._plan.scenes) and self._plan.trains:
            self.notes.append(
                f"{self._plan.output} holds the results for {listing(sorted(maps), 3)}, and a run "
                "replaces their model and report. To keep those, change `output`."
            )

    def _learn(self) -> None:
        training = draw(self._plan.sample(), self._threads, self._watch)
        self._recipe, self._ranges, self._legend = (
            training.facts.feature_set,
            training.ranges,
            training.legend,
        )
        self._counts = {
            "Labelled pixels": training.facts.labelled,
            "Sampled": np.bincount(training.samples.classes).tolist(),
            "Regions sampled": training.regions(),
        }
        if len(held := training.held_out.classes):
            self._counts["Held out"] = np.bincount(held, minlength=len(training.legend)).tolist()
        folding = Folding.of(self._plan.tune(), training)
        self.notes += training.facts.notes + folding.notes
        folding.require_searchable()

    def _load(self) -> None:
        from svmap.model.file import load_model

        model = load_model(str(self._plan.config.model.file))
        self._recipe, self._ranges, self._legend = model.feature_set, model.ranges, model.legend
        self._counts = {"Training pixels": model.training.pixels, "Regions": model.training.regions}
        if self._plan.config.maps.layers:
            model.require_evidence("a layer")

    def _open_scenes(self) -> None:
        config = self._plan.config
        names = list(
            dict.fromkeys([*(e.scene for e in (*config.training, *config.test)), *self._plan.maps])
        )
        report = self._watch("Checking the scenes")
        for done, name in enumerate(names, 1):
            with self.problems.noted():
                spec = self._plan.scenes[name]
                scene = open_spec(spec)
                if self._recipe:
                    self._scenes[name], notes = check_compatible(
                        self._recipe, self._ranges, name, scene, spec.allows_drift
                    )
                    self.notes += notes
            report(done, len(names))

    def _test(self) -> None:
        test = self._test_settings
        if test.test and self._recipe and self._legend and self._ranges is not None:
            with self.problems.noted():
                labels = open_test(test, self._recipe, self._ranges, self._legend, regions=False)
                counts = labels.count(self._threads, self._watch)
                self._counts["Test pixels"] = counts[: len(self._legend)].tolist()
                self.notes += labels.all_notes()

    def _open_labels(self, entry: LabelSpec) -> None:
        if not (named := self._scenes.get(entry.scene)):
            scene = open_spec(self._plan.scenes[entry.scene])
            named = SceneReader(entry.scene, scene.view(scene.bands.usual[:1]))
        zero = zero_is_class(self._test_settings, self._legend)
        spec = with_defaults(entry) if is_drawn(entry) else entry
        source = open_labels(spec, named.grid, zero, regions=False)
        positions = dict.fromkeys(source.inventory.spellings, 0)
        next(
            LabelExtractor(named, [source]).pieces(positions, self._watch("Checking the labels")),
            None,
        )

    def lines(self) -> Iterator[str]:
        rows = [
            [name, *_describe(scene), "yes" if name in self._plan.maps else "no"]
            for name, scene in list(self._scenes.items())[:_MOST_ROWS]
        ]
        yield from aligned(
            ["Scene", "Columns × rows", "Pixel", "Extent", "Mapped"], rows, len(self._scenes)
        )
        if self._recipe and self._ranges is not None:
            bands = zip(self._recipe.bands[:_MOST_ROWS], self._ranges, strict=False)
            rows = [
                [band, *(f"{value:.4g}" for value in found), _units(found)] for band, found in bands
            ]
            yield from aligned(
                ["Band", "Low", "Median", "High", "Looks like"], rows, len(self._ranges)
            )
        if self._recipe:
            yield from (
                f"{counted(len(self._recipe.names), 'feature')}: {listing(self._recipe.names, 40)}",
                "",
            )
        if self._legend:
            classes = enumerate(self._legend.classes)
            rows = [
                [c.name, str(c.code), *(f"{n[at]:,}" for n in self._counts.values())]
                for at, c in classes
            ]
            yield from aligned(["Class", "Code", *self._counts], rows, len(rows))
        yield from (f"Note: {note}" for note in dict.fromkeys(self.notes))


def _describe(scene: SceneReader) -> list[str]:
    grid, size = scene.grid, pixel_metres(scene.grid)
    return [
        f"{grid.width:,} × {grid.height:,}",
        f"{size:.3g} m" if size else "unknown",
        grid.extent(),
    ]


def _units(found: np.ndarray) -> str:
    _, median, high = found
    if high <= 2:
        return "reflectance, 0 to 1"
    if high <= 255 and (2 * median).is_integer():
        return "8-bit numbers"
    return "reflectance × 10,000" if high > 255 and 50 < median < 6000 else "other units"
