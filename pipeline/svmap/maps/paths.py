"""Where a map and its layers go. Planning needs this, so it loads nothing heavy."""

from pathlib import Path
from typing import NamedTuple

MAP = "class"  # the map's name among its layers, which is also its band's


class Destination(NamedTuple):
    map: Path
    root: Path  # holds a folder for each layer
    layers: tuple[str, ...] = ()

    def paths(self) -> dict[str, Path]:
        return {MAP: self.map, **{name: self.root / name / self.map.name for name in self.layers}}


LAYERS = ("confidence", "probabilities", "novelty")
