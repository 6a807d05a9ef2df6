"""`svmap check`: what a run would use, and all that would stop it. Trains and writes nothing."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from svmap.analysis.design import is_drawn, with_defaults
from svmap.catalog.scenes import open_spec
from svmap.catalog.spec import SceneSpec
from svmap.errors import Problems, counted, listing
from svmap.features.feature_set import FeatureSet
from svmap.labels.extractor import LabelExtractor, open_labels
from svmap.labels.spec import LabelSpec
from svmap.maps.cluster import connect
from svmap.progress import ProgressFactory
from svmap.project.project import Project
from svmap.project.steps import Steps
from svmap.project.testing import mask_zero_is_class, open_test
from svmap.raster.grid import pixel_metres
from svmap.raster.source import SceneReader
from svmap.report.text import aligned
from svmap.training.compatibility import check_compatible
from svmap.training.training_set import TrainingSet

if TYPE_CHECKING:
    from svmap.model.model import Model

_MOST_ROWS = 20


class Inspection:
    """Each step is the run's own code. One that fails is recorded, and the others go on."""

    def __init__(self, project: Project, threads: int, progress: ProgressFactory) -> None:
        self.problems, self.notes, config = Problems(), list[str](), project.config
        self._project, self._steps = project, Steps(project, threads, progress)
        self._known: Model | TrainingSet | None = None
        self._counts: dict[str, list[int]] = {}  # by class
        self._scenes: dict[str, SceneReader] = {}
        with self.problems.noted():
            self._load(config.model.file) if config.model.file else self._sample()
        self._open_scenes()
        if config.test and self._known:
            with self.problems.noted():
                labels = open_test(project, self._known)
                self._counts["Test pixels"] = labels.count(threads, progress).tolist()
                self.notes += labels.all_notes()
        if self.problems:  # The steps above stop at their first, so try each file alone.
            for entry in project.labels.values():
                with self.problems.noted():
                    self._open_labels(entry)
        with self.problems.noted():
            project.require_free_output()
        if config.compute.scheduler:
            with self.problems.noted():
                connect(config.compute.scheduler).close()

    def _sample(self) -> None:
        self._known = training = self._steps.draw()
        self._counts = {
            "Labelled pixels": training.labelled,
            "Sampled": np.bincount(training.samples.classes).tolist(),
            "Regions sampled": training.regions(),
        }
        if len(held := training.held_out.classes):
            self._counts["Held out"] = np.bincount(held, minlength=len(training.legend)).tolist()
        folding = self._steps.folding(training)
        self.notes += training.notes + folding.notes
        folding.require_searchable()

    def _load(self, path: str) -> None:
        from svmap.model.file import load_model

        self._known = model = load_model(path)
        self._counts = {"Training pixels": model.training.pixels, "Regions": model.training.regions}
        if self._project.config.maps.layers:
            model.require_layers()

    def _open_scenes(self) -> None:
        project, known = self._project, self._known
        report = self._steps.progress("Checking the scenes")
        feature_set = known and known.feature_set
        for done, name in enumerate(project.in_use, 1):
            with self.problems.noted():
                scene = open_spec(spec := project.scenes[name])
                if done == 1 and not known and project.config.training:
                    feature_set = FeatureSet.from_settings(project.config.features, scene.bands)
                if feature_set:
                    self._scenes[name], notes, *_ = self._open(feature_set, name, spec)
                    self.notes += map(str, notes)
            report(done, len(project.in_use))

    def _open(self, feature_set: FeatureSet, name: str, spec: SceneSpec) -> tuple[Any, ...]:
        """Only a trained model can tell another season."""
        known = self._known
        if known and not isinstance(known, TrainingSet) and name in self._project.maps:
            from svmap.model.transfer import admit

            return admit(known, name, spec, self._steps.threads)
        return check_compatible(feature_set, known.ranges if known else None, name, spec)

    def _open_labels(self, entry: LabelSpec) -> None:
        if not (reader := self._scenes.get(entry.scene)):
            scene = open_spec(self._project.scenes[entry.scene])
            reader = SceneReader(entry.scene, scene.view(scene.bands.usual[:1]))
        zero = mask_zero_is_class(self._project.config, self._known.legend if self._known else None)
        spec = with_defaults(entry) if is_drawn(entry) else entry
        source = open_labels(spec, reader.grid, zero, regions=False)
        positions = dict.fromkeys(source.inventory.spellings, 0)
        report = self._steps.progress("Checking the labels")
        next(LabelExtractor(reader, [source]).pieces(positions, report), None)

    def lines(self) -> Iterator[str]:
        rows = [
            [name, *_describe(scene), "yes" if name in self._project.maps else "no"]
            for name, scene in list(self._scenes.items())[:_MOST_ROWS]
        ]
        header = ["Scene", "Columns × rows", "Pixel", "Extent", "Mapped"]
        yield from aligned(header, rows, len(self._scenes))
        if known := self._known:
            features, classes = known.feature_set, enumerate(known.legend.classes)
            bands = zip(features.bands[:_MOST_ROWS], known.ranges, strict=False)
            rows = [[band, *(f"{value:.4g}" for value in own), _units(own)] for band, own in bands]
            header = ["Band", "Low", "Median", "High", "Looks like"]
            yield from aligned(header, rows, len(known.ranges))
            yield f"{counted(len(features.names), 'feature')}: {listing(features.names, 40)}\n"
            counts = self._counts.values()
            rows = [[c.name, str(c.code), *(f"{n[at]:,}" for n in counts)] for at, c in classes]
            yield from aligned(["Class", "Code", *self._counts], rows)
        yield from (f"Note: {note}" for note in dict.fromkeys(self.notes))


def _describe(scene: SceneReader) -> list[str]:
    grid, size = scene.grid, pixel_metres(scene.grid)
    pixel = f"{size:.3g} m" if size else "unknown"
    return [f"{grid.width:,} × {grid.height:,}", pixel, grid.extent()]


def _units(found: np.ndarray) -> str:
    _, median, high = found
    if high <= 2:
        return "reflectance, 0 to 1"
    if high <= 255 and (2 * median).is_integer():
        return "8-bit numbers"
    return "reflectance × 10,000" if high > 255 and 50 < median < 6000 else "other units"
