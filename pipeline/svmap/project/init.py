"""`svmap init`: a short config that runs, from an image and a label file."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from svmap.catalog.globs import scene_name
from svmap.catalog.scenes import open_spec
from svmap.catalog.spec import SceneSpec
from svmap.errors import InputError, listing
from svmap.labels.colors import with_default_colors
from svmap.labels.legend import Class, key_of
from svmap.labels.mask import ZeroOrNodata
from svmap.labels.table import guess_field, is_table
from svmap.output import layout
from svmap.progress import ProgressFactory
from svmap.project.project import Project
from svmap.project.reader import validate_config
from svmap.project.schema import JSON_SCHEMA, Config
from svmap.project.steps import Steps
from svmap.training.extract import LostClasses


def starting_config(
    images: Sequence[Path],
    labels: Path,
    field: str | None,
    layer: str | None,
    threads: int,
    progress: ProgressFactory,
) -> str:
    """Paths stay as they were given, so the config belongs in the current folder."""
    if missing := [path for path in (*images, labels) if not path.exists()]:
        raise InputError(f"{listing(missing)} does not exist. Check its name and folder.")
    name, scene = _scene(images)
    entry: dict[str, Any] = {"scene": name, "labels": str(labels)}
    if layer:
        entry["layer"] = layer
    folders = ("results", *(f"results-{k}" for k in range(2, 1000)))  # Others may be another's.
    output = next(own for own in folders if not Path(own, layout.MODEL).exists())
    given = {"output": output, "scenes": {name: scene}, "training": entry}
    first, remarks, names = _validated(given), list[str](), dict[Any, str]()
    if is_table(first.training[0].labels):
        entry["field"], names, others, unused = guess_field(first.training[0], field)
        if others and not field:
            remarks.append(
                f"The class could also be in {listing(others)}. If so, run init with --field."
            )
        if unused:
            entry["ignore"] = unused
            remarks.append(f"Taken to mean 'not labelled': {listing(unused)}.")

    excluded: list[str] = []
    while True:  # Each round takes out what stopped the last.
        project = Project.of(_validated(given | {"features": {"exclude": excluded}}), Path("-"))
        try:
            classes = Steps(project, threads, progress).draw().classes
            break
        except ZeroOrNodata:
            entry["ignore"] = [0]
            remarks.append(
                "0 was taken as not labelled. If it is a class, move it from `ignore` to `classes`."
            )
        except LostClasses as lost:
            if lost.empty_bands:
                excluded += lost.empty_bands
                remarks.append(
                    f"{listing(lost.empty_bands)} is excluded: it has no data under some class."
                )
            else:
                values = [key for c in lost.classes for key in c.aliases or [c.code]]
                entry["ignore"] = [*entry.get("ignore", []), *values]
                titles = listing(names.get(c.code, c.name) for c in lost.classes)
                remarks.append(f"Ignored, for having no usable pixel: {titles}.")

    bands = open_spec(first.scenes[name]).bands
    usual = [bands.names[at] for at in bands.usual]
    about = [f"Its bands: {listing(usual)}"]
    if bands.optional:
        about.append(f"Used only if `features.bands` names them: {listing(bands.optional)}")
    if 1 < len(images) < len(bands.names):
        about.append("A stack uses every date. If some are cloudy, list them in a `composite`.")
    lines = [
        f"# yaml-language-server: $schema={JSON_SCHEMA.as_uri()}",
        "# Paths are relative to this file. Next: svmap check FILE, and then svmap run FILE.",
        f"output: {output}",
        "",
        "scenes:",
        f"  {_yaml(name)}: {_yaml(scene)}",
        *(f"  # {line}" for line in about),
        '  # more: {glob: "later/*.tif"}',
        "",
        "training:",
        f"  - {_yaml(entry)}",
        *(f"  # {remark}" for remark in remarks),
        "",
        "# Set whole regions aside as a test, or list separate labels under `test`:",
        "# validation: {holdout: 0.3}",
        "",
        *(["features: " + _yaml({"exclude": excluded}), ""] if excluded else []),
        "classes:",
        *_class_lines(classes, names),
    ]
    return "\n".join(" ".join(line.splitlines()) for line in lines)


def _validated(given: dict[str, Any]) -> Config:
    return validate_config(given, Path.cwd(), "svmap init")


def _scene(images: Sequence[Path]) -> tuple[str, Any]:
    if len(images) == 1:
        return scene_name(images[0].resolve() if not images[0].name else images[0]), str(images[0])
    stems = [scene_name(image) for image in images]
    letters = os.path.commonprefix(stems)  # noqa: RUF071  (these are names, not paths)
    shared = re.sub(r"[^\W_]*$", "", letters)  # up to a whole word
    keys = [stem.removeprefix(shared) or stem for stem in stems]
    letter = "b" if len(open_spec(SceneSpec(path=str(images[0]))).bands.names) == 1 else "date"
    keys = [f"{letter}{key}" if key.isdigit() else key for key in keys]
    if len({key.casefold() for key in keys}) < len(keys):
        keys = [f"{letter}{k + 1}" for k in range(len(keys))]
    stack = dict(zip(keys, map(str, images), strict=True))
    return shared.strip("_-. ") or "scene", {"stack": stack}


def _class_lines(classes: Sequence[Class], names: dict[Any, str]) -> Iterator[str]:
    titles = [names.get(entry.code, entry.name) for entry in classes]
    keys = [key_of(title) for title in titles]
    colors = with_default_colors(titles, [entry.color for entry in classes])
    for at, (entry, title) in enumerate(zip(classes, titles, strict=True)):
        title = title if keys.count(keys[at]) == 1 else f"{title} {entry.code}"
        yield f"  {entry.code}: {_yaml({'name': title, 'color': colors[at]})}"


def _yaml(value: Any) -> str:
    """Write flow style, with quotes wherever YAML could read text as anything else."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_yaml(k)}: {_yaml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_yaml, value)) + "]"
    plain = re.fullmatch(r"[\w./][\w./ -]*(?<! )", str(value)) and str(value).lower() != "null"
    return str(value) if plain else json.dumps(value, ensure_ascii=False)
