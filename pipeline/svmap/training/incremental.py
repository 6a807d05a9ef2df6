"""Sample again after an edit, and read only the windows in which the labels have changed."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from rasterio.windows import Window

from svmap.labels.extractor import WINDOW_SIDE, LabelExtractor, label_windows
from svmap.labels.legend import Legend
from svmap.labels.raster import LabelSource
from svmap.labels.sampling import Reservoir
from svmap.labels.spec import LabelSpec, zero_is_class
from svmap.labels.vector import VectorLabels
from svmap.progress import no_progress
from svmap.raster.grid import Grid
from svmap.training.extract import Extraction
from svmap.training.samples import Samples

Opener = Callable[[LabelSpec, Grid, bool], LabelSource]
_Place = tuple[int, Window]  # a scene's number, and a window of it


class IncrementalExtraction:
    """Gives the pixels that `Extraction.run` would, without its notes.

    `opener` must return the same object for labels that have not changed. Only the shapes in the
    file `edited` may change cheaply: anything else starts the sample afresh.
    """

    _legend: Legend
    _reservoir: Reservoir
    _shapes: dict[_Place, Any]
    _counts: dict[_Place, dict[int, int]]  # by class code

    def __init__(self, opener: Opener) -> None:
        self._opener = opener
        self._settings: Extraction | None = None
        self._fixed: Any = None

    def run(self, wanted: Extraction, edited: str | None, threads: int) -> Samples:
        if (settings := replace(wanted, labels=(), classes={})) != self._settings:
            self._features, self._readers, _ = wanted.open_scenes(wanted.feature_set())
            self._scenes = tuple(
                wanted.probe(own, self._features, threads) for own in self._readers
            )
            self._settings, self._fixed = settings, None
        zero, extractors, fixed, shapes = zero_is_class(wanted.classes), [], [], dict[_Place, Any]()
        for number, reader in enumerate(self._readers):
            entries = [entry for entry in wanted.labels if entry.scene == reader.name]
            sources = [self._opener(entry, reader.grid, zero) for entry in entries]
            extractors.append(LabelExtractor(reader, sources))
            for entry, source in zip(entries, sources, strict=True):
                if entry.labels == edited and isinstance(source, VectorLabels):
                    shapes |= {(number, w): source.within(w) for w in label_windows(reader.grid)}
                else:
                    fixed.append(source)
        legend = wanted.legend(extractors)
        # A mask's regions are named after their classes' positions.
        meanings = [
            (source, at, legend.classes[at].code)
            for source in fixed
            for at in map(legend.positions.__getitem__, source.inventory.spellings)
        ]
        read = partial(self._read, wanted, extractors, legend, threads)
        # If reading fails half way, the next call starts afresh.
        is_fresh, self._fixed = meanings != self._fixed, None
        if not is_fresh:
            changed = [p for p in shapes | self._shapes if shapes.get(p) != self._shapes.get(p)]
            self._withdraw(changed, legend)
            read(changed)
        if is_fresh or self._reservoir.is_short():
            self._reservoir = wanted.reservoir(legend)
            self._counts = {}
            read([(k, w) for k, own in enumerate(self._readers) for w in label_windows(own.grid)])
        self._legend, self._shapes = legend, shapes
        samples = wanted.assemble(
            self._features, legend, self._reservoir, extractors, self._scenes, []
        )
        self._fixed = meanings
        return samples

    def _withdraw(self, places: list[_Place], legend: Legend) -> None:
        """Take those windows out of the sample, and move the rest to the new legend."""
        pixels, before = self._reservoir.kept, [entry.code for entry in self._legend.classes]
        gone, counts = np.zeros(len(pixels), np.bool_), np.zeros(len(before), np.int64)
        for number, window in places:
            corner = window.row_off // WINDOW_SIDE, window.col_off // WINDOW_SIDE
            gone |= (pixels.scenes == number) & (pixels.pixels // WINDOW_SIDE == corner).all(axis=1)
            counted = self._counts.pop((number, window), {})
            counts += [counted.get(code, 0) for code in before]
        self._reservoir.withdraw(gone, counts)
        self._reservoir.renumber(before, [entry.code for entry in legend.classes])

    def _read(
        self,
        wanted: Extraction,
        extractors: list[LabelExtractor],
        legend: Legend,
        threads: int,
        places: list[_Place],
    ) -> None:
        for number, extractor in enumerate(extractors):
            windows = {(w.row_off, w.col_off): w for own, w in places if own == number}
            report = no_progress("")
            for piece in extractor.pieces(legend.positions, report, threads, [*windows.values()]):
                wanted.offer(self._reservoir, self._features, number, piece)
                corner = np.array([piece.window.row_off, piece.window.col_off])
                counted = self._counts.setdefault(
                    (number, windows[tuple(corner - corner % WINDOW_SIDE)]), {}
                )
                for entry, count in zip(legend.classes, np.bincount(piece.classes), strict=False):
                    counted[entry.code] = counted.get(entry.code, 0) + int(count)
