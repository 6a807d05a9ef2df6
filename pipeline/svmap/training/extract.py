"""Draw a sample of labelled pixels from scenes and their labels."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from svmap.catalog.scenes import open_spec
from svmap.catalog.spec import SceneSpec
from svmap.errors import InputError, listing
from svmap.features.feature_set import Feature, FeatureSet, band_values, compute
from svmap.features.settings import FeatureSettings
from svmap.labels.extractor import LabelExtractor, Piece, open_labels
from svmap.labels.ground import Ground
from svmap.labels.legend import Class, LabelInventory, Legend, build_legend
from svmap.labels.sampling import LabelledPixels, Reservoir, allowance, priorities_of
from svmap.labels.spec import ClassSpec, LabelSpec, SamplingSettings, zero_is_class
from svmap.progress import ProgressFactory
from svmap.raster.grid import pixel_metres
from svmap.raster.source import Patch, SceneReader
from svmap.raster.warp import on_grid
from svmap.training.compatibility import check_compatible, sample_patches
from svmap.training.refine import refine
from svmap.training.samples import SampledScene, Samples

if TYPE_CHECKING:
    from svmap.raster.arrays import ArrayScene

_PROBES, _ALL_PROBES = 1000, 20_000  # the most from one patch, and from all scenes


class LostClasses(InputError):
    """Some classes have no usable pixel, perhaps because some bands are empty under them."""

    def __init__(self, message: str, classes: list[Class], empty_bands: list[str]) -> None:
        super().__init__(message)
        self.classes, self.empty_bands = classes, empty_bands


@dataclass(frozen=True)
class Extraction:
    """What to sample. With a `holdout`, the sample is larger by the share to be set aside."""

    scenes: Mapping[str, "SceneSpec | ArrayScene"]
    labels: Sequence[LabelSpec]
    classes: Mapping[int, ClassSpec]
    features: FeatureSettings
    sampling: SamplingSettings
    holdout: float | None = None
    fewest_classes: int = 2

    def run(self, threads: int, progress: ProgressFactory) -> Samples:
        feature_set = self.feature_set()
        samples = self._draw(feature_set, threads, progress)
        refined = refine(feature_set, samples.pixels)
        if len(refined.bands) < len(feature_set.bands) and any(
            refined.feature_set.bind(name, open_spec(self.scenes[name])).grid != ground.grid
            for name, ground, *_ in samples.scenes
        ):  # The finest band was constant. Maps will be on a coarser grid, and so must training be.
            samples = self._draw(refined.feature_set, threads, progress)
            samples.notes.extend(refined.notes)
        return samples

    def _draw(self, feature_set: FeatureSet, threads: int, progress: ProgressFactory) -> Samples:
        feature_set, readers, notes = self.open_scenes(feature_set)
        zero, extractors = zero_is_class(self.classes), []
        for own in readers:
            sources = [open_labels(e, own.grid, zero) for e in self.labels if e.scene == own.name]
            extractors.append(LabelExtractor(own, sources))
        reservoir = self.reservoir(legend := self.legend(extractors))
        for number, extractor in enumerate(extractors):
            report = progress(f"Sampling {extractor.scene.name}")
            for piece in extractor.pieces(legend.positions, report, threads):
                self.offer(reservoir, feature_set, number, piece)
            notes += extractor.notes("training")
        scenes = (self.probe(reader, feature_set, threads) for reader in readers)
        return self.assemble(feature_set, legend, reservoir, extractors, scenes, notes)

    def feature_set(self) -> FeatureSet:
        first = open_spec(next(iter(self.scenes.values())))
        return FeatureSet.from_settings(self.features, first.bands)

    def open_scenes(
        self, feature_set: FeatureSet
    ) -> tuple[FeatureSet, list[SceneReader], list[str]]:
        """Return the feature set with the first scene's pixel size, the scenes, and notes."""
        readers, notes = list[SceneReader](), list[str]()
        for name, spec in self.scenes.items():
            reader, scene_notes, _ = check_compatible(feature_set, None, name, spec)
            if not readers:
                feature_set = replace(feature_set, pixel_metres=pixel_metres(reader.grid))
            readers.append(reader)
            notes += map(str, scene_notes)
        return feature_set, readers, notes

    def legend(self, extractors: list[LabelExtractor]) -> Legend:
        return build_legend(self.classes, _inventories(extractors), self.fewest_classes)[0]

    def reservoir(self, legend: Legend) -> Reservoir:
        factor = 1 / (1 - (self.holdout or 0))
        return Reservoir(len(legend), partial(allowance, self.sampling, factor=factor))

    def offer(
        self, reservoir: Reservoir, feature_set: FeatureSet, scene: int, piece: Piece
    ) -> None:
        priorities = priorities_of(self.sampling.seed, scene, piece.pixels)
        reservoir.offer(
            piece.classes, priorities, partial(_fetch, feature_set, piece, scene, priorities)
        )

    def assemble(
        self,
        feature_set: FeatureSet,
        legend: Legend,
        reservoir: Reservoir,
        extractors: list[LabelExtractor],
        scenes: Iterable[SampledScene],
        notes: list[str],
    ) -> Samples:
        if lost := np.flatnonzero(reservoir.counts == 0).tolist():
            raise self._lost(lost, legend, feature_set, extractors)
        return Samples(
            reservoir.samples(),
            tuple(scenes),
            feature_set,
            self.features.scaling,
            self.classes,
            _inventories(extractors),
            reservoir.counts.copy(),
            self.sampling.seed,
            notes,
        )

    def probe(self, scene: SceneReader, feature_set: FeatureSet, threads: int) -> SampledScene:
        bands = [np.empty((0, scene.view.count))]
        features, pixels = [np.empty((0, len(feature_set.names)))], [np.empty((0, 2), np.int64)]
        sizes = [1]
        for window, patch, at in sample_patches(scene, 12, threads):
            bands.append(band_values(patch, at).T)
            features.append(_features(feature_set, patch, at := at[:_PROBES]))
            pixels.append(np.c_[np.divmod(at, window.width)] + (window.row_off, window.col_off))
            sizes.append(patch.valid.sum())
        # Each patch gives probes in proportion to its data.
        total = min(2 * _PROBES, _ALL_PROBES // len(self.scenes))
        counts = np.ceil(min(total / sum(sizes), _PROBES / max(sizes)) * np.array(sizes)).astype(
            int
        )
        probes = (
            np.vstack([*map(lambda own, n: own[:n], parts, counts)]) for parts in (features, pixels)
        )
        ground, allowed = Ground.of(scene.view), self.scenes[scene.name].allows_drift
        return SampledScene(scene.name, ground, allowed, np.vstack(bands), *probes)

    def _lost(
        self,
        lost: list[int],
        legend: Legend,
        feature_set: FeatureSet,
        extractors: list[LabelExtractor],
    ) -> LostClasses:
        classes, bands = [legend.classes[at] for at in lost], feature_set.bands
        for extractor in extractors:
            if window := extractor.on_nodata.get(lost[0]):
                name, empty = extractor.scene.name, []
                scene = open_spec(self.scenes[name])
                for band in bands:
                    alone = replace(feature_set, features=(Feature(band, "band", (band,)),))
                    view = on_grid(alone.bind(name, scene).view, extractor.scene.grid)
                    if not view.read(window).valid.any():
                        empty.append(band)
                empty = empty if len(empty) < len(bands) else []
                cause, advice = "has no data", "Move the labels, or check its `nodata` and `mask`."
                if empty:
                    cause = f"has no data in band {listing(empty)}"
                    advice = f"Leave it out with `features: {{exclude: [{', '.join(empty)}]}}`."
                if len(empty) > 1:
                    advice += " If it is a cloudy date, drop it, or use `composite`."
                names = legend.names(at for at in lost if at in extractor.on_nodata)
                message = f"Scene '{name}' {cause} under the labels of class {names}. {advice}"
                return LostClasses(message, classes, empty)
        message = (
            f"No pixel of class {legend.names(lost)} in {listing(e.labels for e in self.labels)} "
            "is usable: its labels lie outside the scene, have no geometry, or overlap another "
            "class. Mend them, or add it to `ignore`."
        )
        return LostClasses(message, classes, [])


def _inventories(extractors: list[LabelExtractor]) -> tuple[LabelInventory, ...]:
    return tuple(source.inventory for own in extractors for source in own.sources)


def _fetch(
    feature_set: FeatureSet, piece: Piece, scene: int, priorities: np.ndarray, chosen: np.ndarray
) -> LabelledPixels:
    piece = Piece(piece.window, piece.patch, *(values[chosen] for values in piece[2:]))
    return LabelledPixels(
        features=_features(feature_set, piece.patch, piece.at),
        bands=band_values(piece.patch, piece.at).T.astype(np.float64),
        classes=piece.classes.astype(np.int64),
        regions=piece.regions,
        scenes=np.full(len(chosen), scene),
        pixels=piece.pixels,
        priorities=priorities[chosen],
    )


def _features(feature_set: FeatureSet, patch: Patch, at: np.ndarray) -> np.ndarray:
    return np.array(list(compute(feature_set, patch, at)), np.float64).T
