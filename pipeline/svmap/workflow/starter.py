"""`svmap init`: a short config that runs, from an image and a label file."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from svmap.config import editor
from svmap.config.globs import scene_name
from svmap.config.schema import MAX_CLASSES, MAX_CODE, Config, LabelSpec
from svmap.errors import InputError, listing
from svmap.imagery.sources import open_spec
from svmap.labels.legend import Class, default_color, key_of
from svmap.labels.mask import ZeroOrNodata
from svmap.labels.table import fields_of, is_table, read_table
from svmap.progress import Watch
from svmap.workflow import settings
from svmap.workflow.plan import Plan
from svmap.workflow.sample import LostClasses, draw

_CLASS_LIKE = re.compile(r"class|cover|label|lulc|land.?use|categ|crop|type|code", re.IGNORECASE)
_NOT_A_CLASS = re.compile(r"no.?data|un(known|labell?ed|classified)|none|background|")


def starter(
    images: Sequence[Path], labels: Path, field: str | None, layer: str | None, watch: Watch
) -> str:
    """Paths stay as they were given, so the config belongs in the current folder."""
    if missing := [path for path in (*images, labels) if not path.exists()]:
        raise InputError(f"{listing(missing)} does not exist. Check its name and folder.")
    name, scene = _scene(images)
    entry: dict[str, Any] = {
        "scene": name,
        "labels": str(labels),
        **({"layer": layer} if layer else {}),
    }
    given = {"output": "results", "scenes": {name: scene}, "training": entry}
    first, remarks, names = _validated(given), list[str](), dict[Any, str]()
    if is_table(first.training[0].labels):
        entry["field"], names, others = _field(first.training[0], field)
        if others and not field:
            remarks.append(
                f"The class could also be in {listing(others)}. If so, run init with --field."
            )
        unnamed = [key for key, text in names.items() if _NOT_A_CLASS.fullmatch(text.casefold())]
        unusable = [key for key in names if isinstance(key, int) and not 0 <= key <= MAX_CODE]
        entry |= {"ignore": unnamed + unusable} if unnamed or unusable else {}

    excluded: list[str] = []
    while True:  # Each round takes out what stopped the last.
        job = Plan(_validated(given | {"features": {"exclude": excluded}})).jobs()["sample"]
        assert isinstance(job, settings.Sample)
        try:
            classes = draw(job, watch).legend.classes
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
                entry["ignore"] = [
                    *entry.get("ignore", []),
                    *(k for c in lost.classes for k in c.aliases or [c.code]),
                ]
                remarks.append(
                    "Ignored, for having no usable pixel: "
                    f"{listing(names.get(c.code, c.name) for c in lost.classes)}."
                )

    bands = open_spec(first.scenes[name]).bands
    lines = [
        f"# yaml-language-server: $schema={editor.PATH.as_uri()}",
        "# Paths are relative to this file. Next: svmap check FILE, and then svmap run FILE.",
        "output: results",
        "",
        "scenes:",
        f"  {_yaml(name)}: {_yaml(scene)}",
        f"  # Its bands: {listing(bands.names)}",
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
        *(f"  {c.code}: {_yaml(_look(c, at, names))}" for at, c in enumerate(classes)),
    ]
    return "\n".join(" ".join(line.splitlines()) for line in lines)


def _validated(given: dict[str, Any]) -> Config:
    return Config.model_validate(given, context={"folder": str(Path.cwd())})


def _scene(images: Sequence[Path]) -> tuple[str, Any]:
    if len(images) == 1:
        return scene_name(images[0].resolve() if not images[0].name else images[0]), str(images[0])
    stems = [scene_name(image) for image in images]
    letters = os.path.commonprefix(stems)  # noqa: RUF071  (these are names, not paths)
    shared = re.sub(r"[^\W_]*$", "", letters)  # up to a whole word
    keys = [stem.removeprefix(shared) or stem for stem in stems]
    keys = [f"b{key}" if key.isdigit() else key for key in keys]
    keys = (
        keys
        if len({key.casefold() for key in keys}) == len(keys)
        else [f"b{k + 1}" for k in range(len(keys))]
    )
    return shared.strip("_-. ") or "scene", {
        "stack": dict(zip(keys, map(str, images), strict=True))
    }


def _field(spec: LabelSpec, given: str | None) -> tuple[str, dict[Any, str], list[str]]:
    """The field that holds the class, a name for each of its values, and the other candidates."""
    columns = {}
    for name in fields_of(spec):
        values = read_table(spec.model_copy(update={"field": name}), None).values
        keys = [key_of(value) for value in values]
        if 2 <= len(set(keys) - {None}) <= MAX_CLASSES and not any(
            isinstance(k, float) for k in keys
        ):
            columns[name] = keys, values
    if given:
        read_table(spec.model_copy(update={"field": given}), None)  # lists the fields if it is none
    elif not columns:
        raise InputError(
            f"No field of {spec.labels} holds 2 to {MAX_CLASSES} classes. Its fields are "
            f"{listing(fields_of(spec)) or 'none'}."
        )

    def is_text(name: str) -> bool:
        return any(isinstance(key, str) for key in columns[name][0])

    def rank(name: str) -> tuple[bool, bool, int]:
        return not _CLASS_LIKE.search(name), not is_text(name), len(set(columns[name][0]))

    best = next(
        (name for name in columns if given and name.casefold() == given.casefold()), given
    ) or min(columns, key=rank)
    if best not in columns:
        return best, {}, []
    # A field of codes and a field of names that go together: the map gets both.
    keys = columns[best][0]
    twins = [
        n
        for n in columns
        if len(set(zip(keys, columns[n][0], strict=True)))
        == len(set(keys))
        == len(set(columns[n][0]))
    ]
    coded = best if given else next((name for name in twins if not is_text(name)), best)
    named = best if is_text(best) else next((name for name in twins if is_text(name)), best)
    pairs = zip(columns[coded][0], columns[named][1], strict=True)
    names = {
        key: str(value).strip() if is_text(named) else f"class {key}"
        for key, value in pairs
        if key is not None
    }
    return coded, names, [name for name in columns if name not in twins]


def _look(entry: Class, position: int, names: dict[Any, str]) -> dict[str, str]:
    return {
        "name": names.get(entry.code, entry.name),
        "color": entry.color or default_color(position),
    }


def _yaml(value: Any) -> str:
    """Flow style, with quotes wherever YAML could read text as anything else."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_yaml(k)}: {_yaml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_yaml, value)) + "]"
    plain = re.fullmatch(r"[\w./][\w./ -]*(?<! )", str(value)) and str(value).lower() != "null"
    return str(value) if plain else json.dumps(value, ensure_ascii=False)
