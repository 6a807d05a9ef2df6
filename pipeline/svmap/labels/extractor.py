"""Walking over the labels of one scene, and reading only the pixels under them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from rasterio.windows import Window

from svmap.errors import InputError, counted
from svmap.labels.keys import Key
from svmap.labels.raster import CONTESTED, UNLABELLED, LabelRaster, LabelSource, overlay
from svmap.notes import Note
from svmap.parallel import prefetch_map
from svmap.progress import Progress
from svmap.raster.grid import around, slices, tiles
from svmap.raster.source import FILL_NOTE, Patch, Pixels, SceneReader, View

# Labels are painted in windows that follow from the grid alone, so no setting moves a label.
_SIDE = 1024
_NO_DATA = "where the scene has no data"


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


class _Part(NamedTuple):
    window: Window
    wanted: np.ndarray
    classes: np.ndarray
    regions: np.ndarray


@dataclass
class LabelExtractor:
    """Iterate `pieces`, and then ask for the `notes` on what was dropped."""

    scene: SceneReader
    sources: Sequence[LabelSource]
    avoided: Sequence[View] = ()  # on the scene's grid, and over 0 where no pixel may be used
    on_nodata: dict[int, Window] = field(default_factory=dict)  # where a class met no data
    _dropped: dict[str, int] = field(default_factory=dict)
    _filled: bool = False

    def pieces(
        self, positions: Mapping[Key, int], report: Progress, threads: int = 1
    ) -> Iterator[Piece]:
        """In a fixed order. Other threads only paint and read ahead."""
        windows = list(tiles(self.scene.grid.window, _SIDE, _SIDE))
        landed = [False] * len(self.sources)

        def painted(window: Window) -> tuple[list[LabelRaster | None], list[Pixels]]:
            paints = [source.paint(window, positions) for source in self.sources]
            avoided = self.avoided if any(paints) else ()
            return paints, [view.read(window) for view in avoided]

        def parts() -> Iterator[_Part]:
            for done, (paints, others) in enumerate(prefetch_map(painted, windows, threads)):
                report(done, len(windows))
                for k, own in enumerate(paints):
                    landed[k] = landed[k] or bool(own and (own.classes != UNLABELLED).any())
                if paint := overlay(paints):
                    yield from self._parts(windows[done], paint, self._wanted(paint, others))

        for part, patch in prefetch_map(
            lambda part: (part, self.scene.read(part.window)), parts(), threads
        ):
            if len((piece := self._piece(part, patch)).at):
                yield piece
        report(len(windows), len(windows))
        if not all(landed):
            stray = self.sources[landed.index(False)]
            raise InputError(
                f"No label in {stray.inventory.path} falls on scene '{self.scene.name}'. The labels "
                f"cover {stray.extent()}, and the scene {self.scene.grid.extent()}. Check the "
                "scene's name and the labels' `crs`, `where` and `ignore`."
            )

    def notes(self, purpose: str) -> list[str]:
        return [
            *(note for source in self.sources for note in source.notes),
            *([str(Note(FILL_NOTE, self.scene.name))] if self._filled else []),
            *(
                f"Left out {counted(count, f'{purpose} pixel')} of scene '{self.scene.name}' {why}."
                for why, count in self._dropped.items()
                if count
            ),
        ]

    @property
    def disputed(self) -> int:
        """The pixels that were dropped although the scene has data there."""
        return sum(count for why, count in self._dropped.items() if why != _NO_DATA)

    def _drop(self, why: str, where: np.ndarray) -> None:
        self._dropped[why] = self._dropped.get(why, 0) + int(np.count_nonzero(where))

    def _wanted(self, paint: LabelRaster, avoided: Iterable[Pixels]) -> np.ndarray:
        self._drop("that labels of different classes claim", paint.classes == CONTESTED)
        wanted = paint.classes >= 0
        for other in avoided:
            shared = wanted & other.valid & (other.values[0] > 0)
            self._drop("that are training pixels too", shared)
            wanted &= ~shared
        return wanted

    def _parts(self, window: Window, paint: LabelRaster, wanted: np.ndarray) -> Iterator[_Part]:
        """Windows round the wanted pixels, small enough to read with all their bands."""
        side = _SIDE if self.scene.view.count <= 16 else _SIDE // 4
        for tile in tiles(window, side, side):
            if (inside := wanted[slices(tile, window)]).any():
                inner = slices(part := around(inside, tile), window)
                yield _Part(part, wanted[inner], paint.classes[inner], paint.regions[inner])

    def _piece(self, part: _Part, patch: Patch) -> Piece:
        window, wanted, classes, regions = part
        self._filled |= patch.padded.filled
        lost, kept = wanted & ~patch.valid, wanted & patch.valid
        self._drop(_NO_DATA, lost)
        for position in np.unique(classes[lost]):
            if position not in self.on_nodata:
                row, column = np.argwhere(lost & (classes == position))[0].tolist()
                self.on_nodata[position] = Window(
                    window.col_off + column, window.row_off + row, 1, 1
                )
        return Piece(window, patch, np.flatnonzero(kept), classes[kept], regions[kept])
