"""Open the labels of a scene, and read only the pixels that lie under them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyproj
from rasterio.windows import Window

from svmap.errors import InputError, counted
from svmap.labels.legend import Key
from svmap.labels.mask import MaskLabels
from svmap.labels.raster import CONTESTED, UNLABELLED, LabelRaster, LabelSource, overlay
from svmap.labels.spec import LabelSpec
from svmap.labels.table import has_features, read_table
from svmap.labels.vector import VectorLabels
from svmap.notes import Note
from svmap.parallel import prefetch_map
from svmap.progress import Progress
from svmap.raster.grid import Grid, around, slices, tiles
from svmap.raster.source import FILL_NOTE, Patch, Pixels, SceneReader, View

# Labels are read in windows that follow from the grid alone, so no setting moves a label.
WINDOW_SIDE = 1024
_NO_DATA = "where the scene has no data"


def open_labels(
    spec: LabelSpec,
    grid: Grid,
    zero_is_class: bool,
    *,
    regions: bool = True,
    unfinished: bool = False,
) -> LabelSource:
    """Put labels on a grid. Without `regions`, a mask does not spend time on finding patches.

    In `unfinished` labels, a feature with no class has not been reached yet, and gets no note.
    """
    try:
        crs = spec.crs and pyproj.CRS(spec.crs).to_wkt()
    except pyproj.exceptions.CRSError:
        raise InputError(
            f"`crs: {spec.crs}` for {spec.labels} is not a coordinate system. "
            "Write it like EPSG:4326."
        ) from None
    if has_features(spec):
        return VectorLabels(spec, read_table(spec, crs), grid, unfinished)
    return MaskLabels(spec, crs, grid, zero_is_class, regions)


def label_windows(grid: Grid) -> list[Window]:
    return list(tiles(grid.window, WINDOW_SIDE, WINDOW_SIDE))


class Piece(NamedTuple):
    """The usable labelled pixels of a window."""

    window: Window
    patch: Patch
    at: np.ndarray  # flat positions in the window
    classes: np.ndarray
    regions: np.ndarray

    @property
    def pixels(self) -> np.ndarray:
        """The (n, 2) rows and columns in the scene."""
        rows, columns = np.divmod(self.at, self.window.width)
        return np.column_stack([rows + self.window.row_off, columns + self.window.col_off])


@dataclass
class LabelExtractor:
    """Reads a scene under its labels. Iterate `pieces`, then see `notes` for what was dropped."""

    scene: SceneReader
    sources: Sequence[LabelSource]
    avoided: Sequence[View] = ()  # on the scene's grid, and over 0 where no pixel may be used
    on_nodata: dict[int, Window] = field(default_factory=dict)  # where a class met no data
    _dropped: dict[str, int] = field(default_factory=dict)
    _filled: bool = False

    def pieces(
        self,
        positions: Mapping[Key, int],
        report: Progress,
        threads: int = 1,
        only: Sequence[Window] | None = None,
    ) -> Iterator[Piece]:
        """Yield the labelled pixels in a fixed order. Other threads only read ahead.

        `only` may choose some of the `label_windows`.
        """
        windows = label_windows(self.scene.grid) if only is None else only
        landed = [only is not None] * len(self.sources)
        for file in (source.inventory for source in self.sources):  # It records what is read.
            file.spellings = file.with_optional(positions).spellings

        def rasterize(window: Window) -> tuple[list[LabelRaster | None], list[Pixels]]:
            rasters = [source.rasterize(window, positions) for source in self.sources]
            return rasters, [view.read(window) for view in self.avoided if any(rasters)]

        def parts() -> Iterator[tuple[Window, LabelRaster]]:
            for done, (rasters, avoided) in enumerate(prefetch_map(rasterize, windows, threads)):
                report(done, len(windows))
                for k, own in enumerate(rasters):
                    landed[k] = landed[k] or bool(own and (own.classes != UNLABELLED).any())
                if labels := overlay(rasters):
                    yield from self._usable_parts(windows[done], labels, avoided)

        read = prefetch_map(lambda part: (*part, self.scene.read(part[0])), parts(), threads)
        for window, labels, patch in read:
            if (piece := self._piece(window, labels, patch)).at.size:
                yield piece
        report(len(windows), len(windows))
        if not all(landed):
            stray = self.sources[landed.index(False)]
            raise InputError(
                f"No label in {stray.inventory.path} falls on scene '{self.scene.name}'. The "
                f"labels cover {stray.extent()}, and the scene {self.scene.grid.extent()}. Check "
                "the scene's name and the labels' `crs`, `where` and `ignore`."
            )

    def notes(self, purpose: str) -> list[str]:
        notes, name = [note for source in self.sources for note in source.notes], self.scene.name
        if self._filled:
            notes.append(str(Note(FILL_NOTE, name)))
        for why, count in self._dropped.items():
            if count:
                pixels = counted(count, f"{purpose} pixel")
                notes.append(f"Left out {pixels} of scene '{name}' {why}.")
        return notes

    @property
    def disputed(self) -> int:
        """The number of pixels that were dropped although the scene has data there."""
        return sum(count for why, count in self._dropped.items() if why != _NO_DATA)

    def _drop(self, why: str, where: np.ndarray) -> None:
        self._dropped[why] = self._dropped.get(why, 0) + int(np.count_nonzero(where))

    def _usable_parts(
        self, window: Window, labels: LabelRaster, avoided: Iterable[Pixels]
    ) -> Iterator[tuple[Window, LabelRaster]]:
        """Yield windows round the usable labels, small enough to read with all their bands."""
        classes, regions = labels
        self._drop("that labels of different classes claim", classes == CONTESTED)
        for other in avoided:
            shared = (classes >= 0) & other.valid & (other.values[0] > 0)
            self._drop("that are training pixels too", shared)
            classes[shared] = UNLABELLED
        side = WINDOW_SIDE if self.scene.view.count <= 16 else WINDOW_SIDE // 4
        for tile in tiles(window, side, side):
            if (usable := classes[slices(tile, window)] >= 0).any():
                inner = slices(part := around(usable, tile), window)
                yield part, LabelRaster(classes[inner], regions[inner])

    def _piece(self, window: Window, labels: LabelRaster, patch: Patch) -> Piece:
        (classes, regions), wanted = labels, labels.classes >= 0
        self._filled |= patch.padded.filled
        lost, kept = wanted & ~patch.valid, wanted & patch.valid
        self._drop(_NO_DATA, lost)
        for position in np.unique(classes[lost]):
            if position not in self.on_nodata:
                row, column = np.argwhere(lost & (classes == position))[0].tolist()
                row, column = window.row_off + row, window.col_off + column
                self.on_nodata[position] = Window(column, row, 1, 1)
        return Piece(window, patch, np.flatnonzero(kept), classes[kept], regions[kept])
