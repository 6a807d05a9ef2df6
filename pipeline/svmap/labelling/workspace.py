"""A project's classes and drawn shapes, as they are on disk. Each edit is written at once."""

import itertools
from collections import Counter
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from svmap.catalog.scenes import open_spec
from svmap.catalog.spec import SceneSpec
from svmap.errors import InputError, counted
from svmap.features.feature_set import FeatureSet
from svmap.files import stamp
from svmap.labels.colors import with_default_colors
from svmap.labels.drawn import CODE, GDAL_ACCESS, LABELS, DrawnFile, Row
from svmap.labels.extractor import open_labels
from svmap.labels.legend import Class, LabelInventory, Legend, build_legend, key_of, tidy
from svmap.labels.raster import LabelSource
from svmap.labels.spec import LabelSpec, zero_is_class
from svmap.project.editing import edit_config
from svmap.project.project import Project
from svmap.project.reader import load_config, parse_yaml
from svmap.raster.grid import Grid, reproject
from svmap.raster.shapes import place
from svmap.raster.source import Scene, SceneReader
from svmap.settings import MAX_CLASSES, MAX_CODE, file_behind

MAX_VERTICES, MAX_NAME = 10_000, 100


class Workspace:
    """One state of the files. After an edit, make another. Shapes are in a scene's pixels."""

    def __init__(self, path: Path) -> None:
        self.path, self._stamps = path, {path: stamp(path)}
        given = load_config(path)
        if given.model.file:
            raise InputError(
                f"{path} uses a saved model, which cannot learn from labels. Remove `model.file`, "
                "or start a new project with: svmap label IMAGE"
            )
        self.others = given.training  # the user's own label files, which are only read
        for file in filter(None, [given.drawn, *(entry.labels for entry in self.others)]):
            self._stamps |= _stamps_of(file)
        self.project = Project.of(given, path)
        self.project.require_files()
        self.config = self.project.config
        self.file = DrawnFile(Path(given.drawn)) if given.drawn else None
        layers = self.file.layers() if self.file else []
        self.rows: dict[str, dict[int, Row]] = {
            layer.removeprefix(LABELS): self.file.rows(layer, CODE)
            for layer in layers
            if self.file and layer.startswith(LABELS)
        }
        self.drawn = Counter(row.value for own in self.rows.values() for row in own.values())
        self.sources = [self.open_labels(entry) for entry in self.others]
        self._inventories = [source.inventory for source in self.sources]
        self.classes, self.labelled = self._classes()

    def is_current(self) -> bool:
        return all(stamp(path) == known for path, known in self._stamps.items())

    @cached_property
    def feature_set(self) -> FeatureSet:
        first = _scene(
            self.project.scenes[self.project.scene_to_label()].model_dump_json(
                exclude_defaults=True
            )
        )
        return FeatureSet.from_settings(self.config.features, first.bands)

    def reader(self, scene: str, feature_set: FeatureSet | None = None) -> SceneReader:
        spec = self.project.scenes[self.project.scene_to_label(scene)]
        return _reader(
            feature_set or self.feature_set, scene, spec.model_dump_json(exclude_defaults=True)
        )

    def open_labels(self, entry: LabelSpec, grid: Grid | None = None, *_: Any) -> LabelSource:
        grid, zero = grid or self.reader(entry.scene).grid, zero_is_class(self.config.classes)
        if entry.labels != self.config.drawn:
            return _unchanged_labels(entry, grid, zero, repr(_stamps_of(entry.labels)))
        with GDAL_ACCESS:
            return open_labels(entry, grid, zero)

    def shapes(self, scene: str) -> list[tuple[int, int, Any]]:
        """List the id, class code and geometry of each drawn shape."""
        rows = [(fid, row) for fid, row in self.rows.get(scene, {}).items() if row.shape]
        if not (rows and self.file):
            return []
        stored = np.array([row.shape for _, row in rows], object)
        found = place(stored, self.file.crs(LABELS + scene), self.reader(scene).grid)
        return [(rows[at][0], rows[at][1].value, shape) for shape, at in zip(*found, strict=True)]

    def put_shape(self, scene: str, fid: int | None, code: int, shape: Any) -> int:
        """Add a shape, or replace the one with that id. Return its id."""
        grid, name = self.reader(scene).grid, self.class_with(code).name
        if shapely.get_num_coordinates(shape) > MAX_VERTICES:
            raise InputError(f"A shape may have up to {MAX_VERTICES:,} corners.")
        if not (np.abs(shapely.get_coordinates(shape)) < 1e9).all() or not shapely.intersects(
            whole := shapely.make_valid(shape), shapely.box(0, 0, grid.width, grid.height)
        ):
            raise InputError("That shape lies outside the image.")
        if shapely.get_dimensions(shape) == 2 and not whole.area:
            raise InputError("That polygon has no area. It needs three corners, not in one line.")
        self._write_classes(self.classes)
        file = self.writable(scene)
        crs = file.crs(LABELS + scene)

        def to_file(xy: np.ndarray) -> np.ndarray:
            return np.column_stack(reproject(*grid.to_world(*xy.T), grid.crs, crs))

        stored = shapely.transform(shape, to_file)
        return file.put(LABELS + scene, fid, stored, {CODE: code, "name": name})

    def delete_shape(self, scene: str, fid: int) -> None:
        if self.file and scene in self.rows:
            self.file.delete(LABELS + scene, fid)

    def writable(self, scene: str) -> DrawnFile:
        """Return the drawn file, with a layer for the scene. A new file joins the config."""
        names = (f"{self.path.stem}_labels{f'-{k}' if k > 1 else ''}.gpkg" for k in range(1, 1000))
        free = (path for name in names if not (path := self.path.with_name(name)).exists())
        file = self.file or DrawnFile(next(free))
        file.start_labels(scene, self.reader(scene).grid.crs)
        try:
            edit_config(self.path, {} if self.file else {("drawn",): file.path.name})
        except (InputError, OSError):
            if not self.file:
                file.path.unlink()
            raise
        return file

    def class_with(self, code: int) -> Class:
        if found := next((entry for entry in self.classes if entry.code == code), None):
            return found
        raise InputError(f"There is no class with the code {code}. It may have been removed.")

    def add_class(self, name: str) -> int:
        if len(self.classes) >= MAX_CLASSES:
            raise InputError(f"A map has up to {MAX_CLASSES} classes.")
        name, codes = self._checked(name, None), [entry.code for entry in self.classes]
        taken = {*codes, *(key for file in self._inventories for key in file.optional)}
        after = itertools.chain(range(max(codes, default=0) + 1, MAX_CODE), itertools.count(1))
        code = next(own for own in after if own not in taken)
        self._write_classes(_colored([*self.classes, Class(code, name)]))
        return code

    def change_class(self, code: int, name: str | None, color: str | None) -> None:
        old = self.class_with(code)
        new = replace(old, color=color or old.color)
        new = new if name is None else replace(new, name=self._checked(name, code))
        # Other labels and settings may call the class by its old name.
        key, config = key_of(old.name), self.config
        is_used = any(key in file.spellings for file in self._inventories)
        is_used |= any(entry.labels != config.drawn for entry in config.test)
        is_used |= isinstance(config.model.class_weight, dict)
        former = (
            {code: old.name} if is_used and isinstance(key, str) and key != key_of(new.name) else {}
        )
        self._write_classes([new if own is old else own for own in self.classes], former)
        for scene in self.rows if self.file and new.name != old.name else ():
            self.writable(scene).update(LABELS + scene, "name", new.name, CODE, code)

    def remove_class(self, code: int) -> None:
        name = self.class_with(code).name
        if code in self.labelled:
            where = (
                counted(self.drawn[code], "shape") if self.drawn[code] else "labels in your files"
            )
            raise InputError(f"'{name}' has {where}, so it cannot be removed.")
        edit_config(self.path, {("classes", str(code)): None})

    def _checked(self, name: str, code: int | None) -> str:
        if not 0 < len(name := tidy(name)) <= MAX_NAME:
            raise InputError(f"Give the class a name of up to {MAX_NAME} characters.")
        for other in self.classes:
            if other.code != code and key_of(name) in (key_of(other.name), *other.aliases):
                raise InputError(f"That name already stands for the class '{other.name}'.")
        return name

    def _classes(self) -> tuple[list[Class], set[int]]:
        """List all the classes, with colours, and the codes of those that have labels."""
        drawn, configured = LabelInventory(str(self.config.drawn)), self.config.classes
        drawn.add(self.drawn, set())
        used = build_legend(configured, [*self._inventories, drawn], fewest=0)[0]
        used = used.colored({code: spec.color for code, spec in configured.items()})
        codes = {entry.code for entry in used.classes}
        unused = (
            Class(code, spec.name or f"class {code}", spec.color)
            for code, spec in configured.items()
            if code not in codes
        )
        return list(Legend(_colored([*used.classes, *unused])).classes), codes

    def _write_classes(self, classes: list[Class], former: dict[int, str] | None = None) -> None:
        """Put every class in the config, so that no code or colour moves when one is added."""
        typed = parse_yaml(self.path.read_bytes(), self.path).get("classes") or {}
        changes: dict[tuple[str, ...], Any] = {}
        names = Counter(key_of(entry.name) for entry in classes)
        for entry in classes:
            spec, key = self.config.classes.get(entry.code), ("classes", str(entry.code))
            wanted: dict[str, Any] = {"name": entry.name, "color": entry.color}
            if names[key_of(entry.name)] > 1:  # A mask may give one name to several codes.
                wanted["name"] += f" {entry.code}"
            if former and entry.code in former:
                wanted["from"] = [*(spec.sources if spec else ()), former[entry.code]]
            if isinstance(typed.get(key[1]), dict):
                changes |= {(*key, k): v for k, v in wanted.items() if getattr(spec, k, None) != v}
            elif spec or entry.code or entry not in self.classes:  # Listing 0 has a meaning.
                changes[key] = wanted
        edit_config(self.path, changes)


def _colored(classes: list[Class]) -> list[Class]:
    colors = with_default_colors(
        [own.name for own in classes], [own.color for own in classes], True
    )
    return [replace(own, color=color) for own, color in zip(classes, colors, strict=True)]


def _stamps_of(labels: str) -> dict[Path, Any]:
    file = Path(file_behind(labels))
    return {path: stamp(path) for path in (file, Path(f"{file}-wal"), file.with_suffix(".dbf"))}


@lru_cache(maxsize=8)
def _scene(spec: str) -> Scene:
    return open_spec(SceneSpec.model_validate_json(spec))


@lru_cache(maxsize=256)
def _reader(feature_set: FeatureSet, name: str, spec: str) -> SceneReader:
    return feature_set.bind(name, _scene(spec))


@lru_cache(maxsize=256)
def _unchanged_labels(entry: LabelSpec, grid: Grid, zero: bool, stamps: str) -> LabelSource:
    return open_labels(entry, grid, zero)
