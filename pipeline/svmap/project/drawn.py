"""Turn the layers of a config's `drawn` file into its training and test entries."""

from collections.abc import Collection, Mapping
from pathlib import Path

from svmap.errors import InputError, suggestion
from svmap.labels.drawn import CHECK, CODE, LABELS, DrawnFile
from svmap.labels.spec import LabelSpec, TestSpec
from svmap.output.digests import sha256
from svmap.project.schema import Config

FEWEST_CHECKED = 30  # points, below which an accuracy says next to nothing


def with_drawn(
    config: Config, scenes: Collection[str], maps: Collection[str]
) -> tuple[Config, dict[str, str]]:
    """Return the longer config, and a digest of each layer that it has gained."""
    path = str(config.drawn)
    if not Path(path).exists():
        raise InputError(f"drawn: {path} does not exist. Paths are relative to the config file.")
    file, training, test, digests = DrawnFile(Path(path)), [], [], {}
    for layer in file.layers():
        if not (kind := next((own for own in (LABELS, CHECK) if layer.startswith(own)), None)):
            continue
        scene, field = layer.removeprefix(kind), CODE if kind == LABELS else "class"
        rows = [row for row in file.rows(layer, field).values() if row.value not in (None, "")]
        if rows and scene not in scenes:
            raise InputError(
                f"drawn: {path} has the layer '{layer}', and there is no scene '{scene}'. "
                f"{suggestion(scene, scenes)} Rename the scene or the layer."
            )
        entry = {"scene": scene, "labels": path, "layer": layer, "field": field}
        if kind == LABELS and rows:
            training.append(LabelSpec.model_validate(entry))
        elif kind == CHECK and len(rows) >= FEWEST_CHECKED and scene in maps:
            test.append(TestSpec.model_validate(entry))
        digests[layer] = _digest(file, layer, field)
    changes = {"training": (*config.training, *training)}
    if not (config.test or config.validation.holdout):
        changes["test"] = tuple(test)
    return config.model_copy(update=changes), digests


def require_unchanged(config: Config, digests: Mapping[str, str]) -> None:
    """An edit that was later undone would otherwise leave a stale model looking current."""
    file = DrawnFile(Path(str(config.drawn)))
    for layer, digest in digests.items():
        if layer.startswith(LABELS) and _digest(file, layer, CODE) != digest:
            raise InputError(f"The labels in {file.path} changed while they were read. Run again.")


def _digest(file: DrawnFile, layer: str, field: str) -> str:
    rows = file.rows(layer, field).values()
    return sha256(repr([(shape and shape.wkb, value) for shape, value in rows]).encode())
