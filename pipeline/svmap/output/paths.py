"""Where a map, its sidecars and its layers go."""

from pathlib import Path
from typing import NamedTuple

MAP = "class"  # the map's name among its layers, which is also its band's
LAYERS = ("confidence", "probabilities", "novelty")
OUTDATED = "outdated"  # the folder for the earlier map of a scene that has failed


class Destination(NamedTuple):
    map: Path
    root: Path  # holds a folder for each layer
    layers: tuple[str, ...] = ()

    def rasters(self) -> dict[str, Path]:
        return {MAP: self.map, **{name: self.root / name / self.map.name for name in self.layers}}

    def files(self) -> list[Path]:
        return [*self.rasters().values(), Path(f"{self.map}.aux.xml"), self.map.with_suffix(".qml")]
