"""`svmap init`: a short config that runs, from images and label files."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from svmap.catalog.scenes import open_spec
from svmap.catalog.spec import SceneSpec
from svmap.errors import InputError, listing
from svmap.features.feature_set import FeatureSet
from svmap.features.settings import FeatureSettings
from svmap.labels.colors import with_default_colors
from svmap.labels.drawn import DrawnFile
from svmap.labels.guess import FieldGuess, class_names, guess_fields
from svmap.labels.legend import Class, key_of
from svmap.labels.mask import ZeroOrNodata
from svmap.labels.spec import LabelSpec
from svmap.labels.table import is_table, layers_of, read_columns, read_table
from svmap.output import layout
from svmap.progress import ProgressFactory
from svmap.project.arrange import is_one_class_mask, scene_of, split
from svmap.project.editing import flow_style
from svmap.project.project import Project
from svmap.project.reader import load_config, validate_config
from svmap.project.schema import JSON_SCHEMA
from svmap.project.steps import Steps
from svmap.settings import file_behind, parse_settings
from svmap.training.extract import LostClasses

_SCHEMA_LINE = f"# yaml-language-server: $schema={JSON_SCHEMA.as_uri()}"


def starting_config(
    files: Sequence[str],
    keys: Mapping[str, str | None],
    by_name: bool,
    folder: Path | None,
    threads: int,
    progress: ProgressFactory,
) -> str:
    """Write a config for images followed by labels, which share `keys` such as `field`.

    Its paths start at `folder`, where it will be saved. If that is not known, they are absolute.
    """
    if len(files) < 2:
        raise InputError("Give an image and then its labels: svmap init IMAGE LABELS.")
    paths = _located(files)
    images, labels = split(paths)
    name, scene = scene_of(images)
    folders = ("results", *(f"results-{k}" for k in range(2, 1000)))  # Others may be another's.
    output = next(own for own in folders if not Path(folder or "", own, layout.MODEL).exists())
    draft = _Draft(output, name, scene)
    draft.add_labels(labels, {key: value for key, value in keys.items() if value}, by_name)
    classes = draft.find_classes(folder or Path.cwd(), threads, progress)
    spelt = _spellings(files, paths, folder)
    return "\n".join(" ".join(line.splitlines()) for line in draft.lines(classes, spelt))


def config_to_label(files: Sequence[str]) -> Path:
    """Return the config that was given. For images, find or start one in the working folder."""
    if len(files) == 1 and files[0].lower().endswith((".yaml", ".yml")):
        return Path(files[0])
    paths = _located(files)
    name, scene = scene_of(paths)
    spec = parse_settings(SceneSpec, _as_keys(scene))
    opened = open_spec(spec)
    grid = FeatureSet.from_settings(FeatureSettings(), opened.bands).bind(name, opened).grid
    for stem in (name, *(f"{name}-{k}" for k in range(2, 1000))):
        config, drawn = Path(f"{stem}.yaml"), Path(f"{stem}_labels.gpkg")
        if not any(path.exists() for path in (config, drawn, Path(f"{stem}_results"))):
            break
        with contextlib.suppress(InputError):
            if (known := load_config(config)).drawn and spec in known.scenes.values():
                return config
    DrawnFile(drawn).start_labels(name, grid.crs)
    spelt = _spellings(files, paths, Path.cwd())
    lines = [
        _SCHEMA_LINE,
        "# Paths are relative to this file. To go on: svmap label FILE, or svmap run FILE.",
        f"output: {flow_style(f'{stem}_results')}",
        f"scenes:\n  {flow_style(name)}: {flow_style(_respelt(scene, spelt))}",
        f"drawn: {flow_style(drawn.name)}",
    ]
    with config.open("x", encoding="utf-8") as file:
        print(*lines, sep="\n", file=file)
    return config


def _located(files: Sequence[str]) -> list[str]:
    paths = [str(parse_settings(SceneSpec, {"path": f}).path) for f in files]
    if missing := [
        f for f, p in zip(files, paths, strict=True) if not Path(file_behind(p)).exists()
    ]:
        raise InputError(f"{listing(missing)} does not exist. Check its name and folder.")
    return paths


def _spellings(files: Sequence[str], paths: Sequence[str], folder: Path | None) -> dict[str, str]:
    """Spell from `folder` those paths that were given as relative."""
    return {
        path: path.replace(file_behind(path), os.path.relpath(file_behind(path), folder), 1)
        for given, path in zip(files, paths, strict=True)
        if folder and not Path(file_behind(given)).is_absolute()
    }


@dataclass
class _Draft:
    """A config in the making, with absolute paths."""

    output: str
    name: str
    scene: Any
    entries: list[dict[str, Any]] = field(default_factory=list)
    names: dict[Any, str] = field(default_factory=dict)  # of the labels that are codes
    excluded: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    def add_labels(self, paths: Sequence[str], keys: Mapping[str, str], by_name: bool) -> None:
        """Add an entry for each file or layer, which says where its classes are."""
        whole = [
            parse_settings(LabelSpec, {"scene": self.name, "labels": p, **keys}) for p in paths
        ]
        specs = [layer for spec in whole for layer in _layers(spec)]
        tables = [spec for spec in specs if is_table(spec.labels)]
        guesses = {}
        if tables and not by_name:
            guesses = dict(zip(tables, guess_fields(tables, keys.get("field")), strict=True))
        for spec in whole:
            own = [layer for layer in tables if layer.labels == spec.labels]
            # Layers with several classes each may be a draft and its final, or training and test.
            if len(own) > 1 and any(len(_classes(s, guesses.get(s))) > 1 for s in own):
                raise InputError(
                    f"{spec.labels} has the layers {listing(s.layer for s in own)}. Choose one "
                    "with `layer` or, if each is one class, use `by_name`."
                )
        for spec, title in zip(specs, class_names(specs), strict=True):
            entry = spec.model_dump(exclude_defaults=True)
            if guess := guesses.get(spec):
                entry |= {"field": guess.field} | ({"ignore": guess.unused} if guess.unused else {})
                self.names |= guess.names
                if guess.others and not spec.field:
                    self.remarks.append(
                        f"The class could also be in {listing(guess.others)}. If so, run init "
                        "with --field."
                    )
                if len(specs) > 1 and not spec.field:
                    self.remarks.append("If each file or layer is one class, use --by-name.")
                if guess.unused:
                    self.remarks.append(f"Taken to mean 'not labelled': {listing(guess.unused)}.")
            elif by_name or spec in tables or (len(specs) > 1 and is_one_class_mask(spec.labels)):
                entry["class"] = title
                self.remarks.append("A `class` is taken from the name of its file or layer.")
            self.entries.append(entry)

    def find_classes(
        self, folder: Path, threads: int, progress: ProgressFactory
    ) -> Sequence[Class]:
        """Sample the labels, and take out of the config whatever stops that."""
        while True:
            given: dict[str, Any] = {"output": self.output, "scenes": {self.name: self.scene}}
            given |= {"training": self.entries, "features": {"exclude": self.excluded}}
            project = Project.of(validate_config(given, folder, "svmap init"), folder / "-")
            try:
                return Steps(project, threads, progress).draw().classes
            except ZeroOrNodata as doubt:
                for entry in self.entries:
                    if entry["labels"] == doubt.path:
                        entry["ignore"] = [*entry.get("ignore", []), 0]
                self.remarks.append(
                    "0 was taken as not labelled. If it is a class, move it from `ignore` to "
                    "`classes`."
                )
            except LostClasses as lost:
                self._do_without(lost)

    def _do_without(self, lost: LostClasses) -> None:
        if lost.empty_bands:
            self.excluded += lost.empty_bands
            self.remarks.append(
                f"{listing(lost.empty_bands)} is excluded: it has no data under some class."
            )
            return
        values = [key for c in lost.classes for key in c.aliases or [c.code]]
        if any(key_of(entry.get("class")) in values for entry in self.entries):
            raise lost  # The user named that file for its one class.
        for entry in self.entries:
            if "class" not in entry:
                entry["ignore"] = [*entry.get("ignore", []), *values]
        titles = listing(self.names.get(c.code, c.name) for c in lost.classes)
        self.remarks.append(f"Ignored, for having no usable pixel: {titles}.")

    def lines(self, classes: Sequence[Class], paths: Mapping[str, str]) -> list[str]:
        """Write the config, with each path as `paths` spells it."""
        bands = open_spec(spec := parse_settings(SceneSpec, _as_keys(self.scene))).bands
        about = [f"Its bands: {listing(bands.names[at] for at in bands.usual)}"]
        if bands.optional:
            about.append(f"Used only if `features.bands` names them: {listing(bands.optional)}")
        if spec.stack and len(bands.entries) > 1:
            about.append("A stack uses every date. If some are cloudy, list them in a `composite`.")
        return [
            _SCHEMA_LINE,
            "# Paths are relative to this file. Next: svmap check FILE, and then svmap run FILE.",
            f"output: {self.output}",
            "",
            "scenes:",
            f"  {flow_style(self.name)}: {flow_style(_respelt(self.scene, paths))}",
            *(f"  # {line}" for line in about),
            '  # more: {glob: "later/*.tif"}',
            "",
            "training:",
            *(f"  - {flow_style(_respelt(entry, paths))}" for entry in self.entries),
            *(f"  # {remark}" for remark in dict.fromkeys(self.remarks)),
            "",
            "# Set whole regions aside as a test, or list separate labels under `test`:",
            "# validation: {holdout: 0.3}",
            "",
            *(["features: " + flow_style({"exclude": self.excluded}), ""] if self.excluded else []),
            "classes:",
            *_class_lines(classes, self.names),
        ]


def _layers(spec: LabelSpec) -> list[LabelSpec]:
    """Split a file into its layers that have features, unless one is chosen."""
    if spec.layer or not is_table(spec.labels) or len(names := layers_of(spec)) == 1:
        return [spec]
    layers = [spec.model_copy(update={"layer": name}) for name in names]
    return [own for own in layers if len(read_columns(own, [], None).geometries)] or [spec]


def _classes(spec: LabelSpec, guess: FieldGuess | None) -> set[Any]:
    if guess is None:
        return set()
    return set(map(key_of, read_table(spec.model_copy(update={"field": guess.field}), None).values))


def _as_keys(scene: Any) -> Any:
    return {"path": scene} if isinstance(scene, str) else scene


def _respelt(value: Any, paths: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: _respelt(item, paths) for key, item in value.items()}
    if isinstance(value, list):
        return [_respelt(item, paths) for item in value]
    return paths.get(value, value)


def _class_lines(classes: Sequence[Class], names: dict[Any, str]) -> Iterator[str]:
    titles = [names.get(entry.code, entry.name) for entry in classes]
    keys = [key_of(title) for title in titles]
    colors = with_default_colors(titles, [entry.color for entry in classes])
    for at, (entry, title) in enumerate(zip(classes, titles, strict=True)):
        title = title if keys.count(keys[at]) == 1 else f"{title} {entry.code}"
        keys_of_class = {"name": title, "color": colors[at]}
        if title == entry.color:  # A painted class keeps its pixels when it is given a real name.
            keys_of_class["from"] = title
        yield f"  {entry.code}: {flow_style(keys_of_class)}"
