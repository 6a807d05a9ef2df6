"""Walking over the labels of one scene, and reading only the pixels under them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from rasterio.windows import Window

from svmap.errors import InputError, counted
from svmap.imagery.grid import around, slices, tiles
from svmap.imagery.scene import Named, Patch, fill_note
from svmap.labels.keys import Key
from svmap.labels.paint import CONTESTED, UNLABELLED, Source, overlay
from svmap.progress import Report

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

    def rows_and_columns(self) -> tuple[np.ndarray, np.ndarray]:
        rows, columns = np.divmod(self.at, self.window.width)
        return rows + self.window.row_off, columns + self.window.col_off


@dataclass
class Survey:
    """Iterate `pieces`, and then ask for the `notes` on what was dropped."""

    scene: Named
    sources: Sequence[Source]
    avoided: Sequence[Source] = ()  # labels whose pixels must not be used
    on_nodata: dict[int, Window] = field(default_factory=dict)  # where a class met no data
    _dropped: dict[str, int] = field(default_factory=dict)
    _filled: bool = False

    def pieces(self, positions: Mapping[Key, int], report: Report) -> Iterator[Piece]:
        windows = list(tiles(self.scene.grid.window, _SIDE, _SIDE))
        landed = [False] * len(self.sources)
        for done, window in enumerate(windows):
            report(done, len(windows))
            paints = [source.paint(window, positions) for source in self.sources]
            for k, own in enumerate(paints):
                landed[k] = landed[k] or (own is not None and (own.classes != UNLABELLED).any())
            if (paint := overlay(paints)) is None:
                continue
            self._drop("that labels of different classes claim", paint.classes == CONTESTED)
            wanted = paint.classes >= 0
            for source in self.avoided:
                if other := source.paint(window, dict.fromkeys(source.found.spellings, 0)):
                    shared = wanted & (other.classes != UNLABELLED)
                    self._drop("that are training pixels too", shared)
                    wanted &= ~shared
            for part in self._parts(window, wanted):
                inner = slices(part, window)
                piece = self._read(part, wanted[inner], paint.classes[inner], paint.regions[inner])
                if len(piece.at):
                    yield piece
        report(len(windows), len(windows))
        if not all(landed):
            stray = self.sources[landed.index(False)]
            raise InputError(
                f"No label in {stray.found.path} falls on scene '{self.scene.name}'. The labels "
                f"cover {stray.extent()}, and the scene {self.scene.grid.extent()}. Check the "
                "scene's name and the labels' `crs`, `where` and `ignore`."
            )

    def notes(self, purpose: str) -> list[str]:
        return [
            *(note for source in self.sources for note in source.notes),
            *([fill_note(self.scene.name)] if self._filled else []),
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

    def _parts(self, window: Window, wanted: np.ndarray) -> Iterator[Window]:
        """Windows round the wanted pixels, small enough to read with all their bands."""
        side = _SIDE if self.scene.view.count <= 16 else _SIDE // 4
        for tile in tiles(window, side, side):
            if (inside := wanted[slices(tile, window)]).any():
                yield around(inside, tile)

    def _read(
        self, window: Window, wanted: np.ndarray, classes: np.ndarray, regions: np.ndarray
    ) -> Piece:
        patch = self.scene.read(window)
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
