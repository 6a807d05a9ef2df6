"""How the config describes a scene, and the scenes that a `glob` stands for."""

import glob
import math
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import ValidationInfo, field_validator, model_validator

from svmap.config.values import Location, Number, Section, Texts, word_or
from svmap.errors import InputError

_SIDECARS = (".aux.xml", ".ovr", ".msk", ".qml", ".hdr", ".prj", ".tfw")


class SceneSpec(Section):
    """An image. A bare path is short for `{path: ...}`."""

    path: Location | None = None
    """Any raster that GDAL reads."""
    glob: str | None = None
    """A pattern such as `2024/*.tif`: one scene for each match, named after it."""
    band_names: Texts | None = None
    """A name for each band. Default: the file's band descriptions, else b1, b2 and so on."""
    nodata: Annotated[float | Literal["none"], word_or("none", Number)] | None = None
    """The stored value that means no data, or `none`. Default: what the file says."""
    valid_range: tuple[Number, Number] | None = None
    """Stored values outside `[low, high]` are no data."""
    scale: Number | None = None
    """value = stored × scale + offset. Default: what the file says, else 1."""
    offset: Number | None = None
    """Default: what the file says, else 0."""
    allow_drift: bool = False
    """Classify the scene although its values are far from the training scenes'."""

    @classmethod
    def from_text(cls, text: str) -> Any:
        return {"path": text}

    @field_validator("nodata")
    @classmethod
    def _finite(cls, nodata: float | str | None) -> float | str | None:
        """NaN and infinity are no data whatever the config says."""
        return "none" if isinstance(nodata, float) and not math.isfinite(nodata) else nodata

    @field_validator("glob")
    @classmethod
    def _anchor(cls, pattern: str, info: ValidationInfo) -> str:
        if info.context is None:
            return pattern
        pattern = os.path.expanduser(pattern.replace("\\", "/"))  # noqa: PTH111
        return os.path.join(glob.escape(info.context["folder"]), pattern)  # noqa: PTH118

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.path is None) == (self.glob is None):
            raise ValueError("give either `path` or `glob`")
        if self.band_names and len({n.casefold() for n in self.band_names}) < len(self.band_names):
            raise ValueError("`band_names` must all differ")
        if self.valid_range and self.valid_range[0] > self.valid_range[1]:
            raise ValueError("`valid_range` is [low, high], with the lower number first")
        if self.scale == 0:
            raise ValueError("`scale` must not be 0")
        return self


def expand(
    entries: Mapping[str, SceneSpec], is_result: Callable[[Path], bool]
) -> dict[str, dict[str, SceneSpec]]:
    """Each entry's scenes by name. A glob passes over sidecars and svmap's own results."""
    expanded = {
        key: _matches(key, spec, is_result) if spec.glob else [(key, spec)]
        for key, spec in entries.items()
    }
    check_names([scene for scenes in expanded.values() for scene in scenes])
    return {key: dict(scenes) for key, scenes in expanded.items()}


def check_names(scenes: list[tuple[str, SceneSpec]]) -> None:
    """Each name must make a file name of its own, also where letter case is ignored."""
    seen: dict[str, SceneSpec] = {}
    for name, spec in scenes:
        if not re.fullmatch(r"[^./\\\x00-\x1f][^/\\\x00-\x1f]*", name) or len(name.encode()) > 200:
            raise InputError(
                f"The scene name '{name}' cannot be the name of its map. "
                "Use up to 200 characters, with no slash and no leading dot."
            )
        if other := seen.get(name.casefold()):
            raise InputError(
                f"Two scenes would both be named '{name}': {other.path} and {spec.path}. "
                "Rename one of them, or leave one out."
            )
        seen[name.casefold()] = spec


def _matches(
    key: str, spec: SceneSpec, is_result: Callable[[Path], bool]
) -> list[tuple[str, SceneSpec]]:
    assert spec.glob is not None
    parts = Path(spec.glob).parts
    # `[x]` is how a special character in a fixed folder name is escaped.
    wild = [glob.has_magic(re.sub(r"\[[*?[]\]", "", part)) for part in parts]
    fixed = wild.index(True) if any(wild) else len(parts) - 1
    found = [Path(match) for match in sorted(glob.glob(spec.glob, recursive=True))]  # noqa: PTH207
    found = [p for p in found if not p.name.lower().endswith(_SIDECARS) and not is_result(p)]
    if not found:
        raise InputError(
            f"scenes.{key}.glob: nothing matches {spec.glob}. "
            "Patterns are relative to the config file, and letter case counts."
        )
    return [
        (
            "_".join([*path.parts[fixed:-1], path.stem]),
            spec.model_copy(update={"glob": None, "path": str(path)}),
        )
        for path in found
    ]
