"""A class map from any program."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
from rasterio.windows import Window

from svmap.analysis.areas import STORED_VALUES, ClassAreas, measure_areas
from svmap.analysis.estimates import Areas
from svmap.catalog.scenes import open_spec
from svmap.catalog.spec import SceneSpec
from svmap.errors import InputError, counted
from svmap.labels.legend import Class, Legend, tidy
from svmap.labels.table import is_table
from svmap.raster.categories import categories
from svmap.raster.gdal import dataset_at, opened
from svmap.raster.source import Patch, SceneReader
from svmap.settings import MAX_CLASSES, MAX_CODE

NO_DATA = STORED_VALUES - 1


class ClassMap:
    def __init__(self, path: Path, title: str | None = None) -> None:
        self.title = title or str(path)
        if path.is_dir() and any(path.glob("*.tif")):
            raise InputError(
                f"{path} is a folder. Give one map. A `mosaic` makes one of many scenes."
            )
        if is_table(str(path)):
            raise InputError(f"{path} is vector data. The map comes first, and is a raster.")
        with opened(dataset_at(str(path))) as dataset:
            self._names, scaled = categories(dataset).names, dataset.scales[:1] not in ((), (1,))
        scene = open_spec(SceneSpec(path=str(path)))
        if len(scene.bands.names) != 1 or scaled:
            found = "scaled values" if scaled else counted(len(scene.bands.names), "band")
            raise InputError(f"{path} has {found}. A map has one band, of class codes.")
        self.scene = SceneReader("map" if title else path.stem, scene.view([0]))

    def codes(self, patch: Patch) -> np.ndarray:
        """Return the (row, column) codes as uint16, with NO_DATA in the gaps."""
        values, valid = patch.values[0], patch.valid
        if values.dtype != np.uint8:
            found = values[valid]
            if len(bad := found[(found < 0) | (found > MAX_CODE) | (found != found.round())]):
                raise InputError(
                    f"{self.title} holds {bad[0]:g}, and class codes are whole numbers from 0 to "
                    f"{MAX_CODE}. If it means no data, set that in the file: gdal_edit -a_nodata."
                )
        return np.where(valid, values, np.uint16(NO_DATA)).astype(np.uint16, copy=False)

    def tiles(self) -> Iterator[tuple[Window, np.ndarray]]:
        return ((window, self.codes(self.scene.read(window))) for window in self.scene.tiles())

    @cached_property
    def class_areas(self) -> ClassAreas:
        return measure_areas(self.scene.grid, self.tiles())

    @cached_property
    def legend(self) -> Legend:
        """The classes that have pixels or names."""
        found = np.flatnonzero(self.class_areas.pixels[:NO_DATA]).tolist()
        if not 1 <= len(found) <= MAX_CLASSES:
            raise InputError(
                f"{self.title} has {len(found):,} different values, and a map has 1 to "
                f"{MAX_CLASSES}. Check that it is the right file."
            )
        codes = {*found, *(self._names if len(self._names) <= MAX_CLASSES else ())}
        return Legend(Class(k, tidy(self._names.get(k, "")) or f"class {k}") for k in codes)

    @property
    def areas(self) -> Areas:
        sizes = self.class_areas.sizes[[entry.code for entry in self.legend.classes]]
        return Areas(unit=self.class_areas.unit, mapped=sizes.tolist())
