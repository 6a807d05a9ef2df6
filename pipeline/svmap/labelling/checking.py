"""Check a finished map on a stratified random sample of points, which never train."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely

from svmap.analysis.classmap import ClassMap
from svmap.analysis.design import CLASS, allocate, draw_sample
from svmap.analysis.estimates import Assessment
from svmap.errors import InputError
from svmap.labelling.workspace import Workspace
from svmap.labels.drawn import CHECK, GDAL_ACCESS, Row
from svmap.labels.spec import TestSpec
from svmap.model.file import load_model
from svmap.output import layout
from svmap.progress import no_progress
from svmap.project.drawn import FEWEST_CHECKED
from svmap.project.testing import open_test
from svmap.raster.source import SceneReader

ENOUGH = 100  # points, for an accuracy to within about 9 points
_ERROR, _PER_CLASS = 0.04, 40  # The order is random, so the first few are a sample too.


@dataclass(frozen=True, eq=False)
class Check:
    workspace: Workspace
    scene: str

    @cached_property
    def points(self) -> dict[int, Row]:
        """By their ids, in the order in which they are to be labelled."""
        file = self.workspace.file
        rows = file.rows(CHECK + self.scene, CLASS) if file else {}
        return {fid: row for fid, row in rows.items() if row.shape}

    @cached_property
    def answered(self) -> list[int]:
        return [fid for fid, row in self.points.items() if row.value not in (None, "")]

    def pixels(self) -> np.ndarray:
        """Return the points' (n, 2) columns and rows."""
        if not (self.points and self.workspace.file):
            return np.empty((0, 2))
        x, y = shapely.get_coordinates([row.shape for row in self.points.values()]).T
        crs = self.workspace.file.crs(CHECK + self.scene)
        return np.column_stack(self.workspace.reader(self.scene).grid.to_pixels(x, y, crs))

    def draw(self) -> None:
        if not self.points:
            class_map = self._map()
            xy, fields = draw_sample(class_map, allocate(class_map, _ERROR, _PER_CLASS), seed=0)
            layer = CHECK + self.scene, class_map.scene.grid.crs, shapely.points(xy), fields
            self.workspace.writable(self.scene).add_layer(*layer)

    def answer(self, fid: int, code: int | None) -> None:
        if fid not in self.points or not self.workspace.file:
            raise InputError(f"There is no check point {fid}.")
        answer = None if code is None else str(self.workspace.class_with(code).code)
        self.workspace.file.update(CHECK + self.scene, CLASS, answer, "fid", fid)

    def assess(self, threads: int) -> Assessment:
        """Score the map that was last made, as the report does."""
        if len(self.answered) < FEWEST_CHECKED:
            raise InputError(f"Label at least {FEWEST_CHECKED} points first.")
        project, class_map = self.workspace.project, self._map()
        entry = TestSpec(
            scene=self.scene, labels=str(project.config.drawn), layer=CHECK + self.scene
        )
        project = project.model_copy(
            update={"config": project.config.model_copy(update={"test": (entry,)})}
        )
        maps = {self.scene: SceneReader(self.scene, class_map.scene.view)}
        with GDAL_ACCESS:
            reference = open_test(project, load_model(project.output / layout.MODEL), maps)
        return reference.compare({self.scene: class_map.areas}, threads, no_progress)

    def _map(self) -> ClassMap:
        if self.scene not in self.workspace.project.maps:
            raise InputError(f"`maps.scenes` leaves out '{self.scene}', so it has no map to check.")
        if not (path := self.workspace.project.destination(self.scene).map).exists():
            raise InputError(f"Scene '{self.scene}' has no map yet. Make the maps first.")
        return ClassMap(path)
