"""Find and name the scenes that a `glob` stands for."""

import glob
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from svmap.catalog import planet
from svmap.catalog.spec import MaskSpec, SceneSpec
from svmap.errors import InputError, listing

_SIDECARS = (".aux.xml", ".ovr", ".msk", ".qml", ".prj", ".tfw")
_PACKAGING = re.compile(r"(_MTL\.\w+|(\.SAFE)?(\.zip)?|\.tar(\.gz)?)$", re.IGNORECASE)


def scene_name(path: Path) -> str:
    """Return the file's name without its extension, or without a product's packaging."""
    bare = _PACKAGING.sub("", path.name)
    return bare if bare != path.name or path.is_dir() else path.stem


def check_names(scenes: list[tuple[str, SceneSpec]]) -> None:
    """Check that each name makes a file name of its own, also where letter case is ignored."""
    seen: dict[str, SceneSpec] = {}
    for name, spec in scenes:
        if not re.fullmatch(r"[^./\\\x00-\x1f][^/\\\x00-\x1f]*", name) or len(name.encode()) > 200:
            raise InputError(
                f"The scene name '{name}' cannot be the name of its map. "
                "Use up to 200 characters, with no slash and no leading dot."
            )
        if other := seen.get(name.casefold()):
            paths = f": {other.path} and {spec.path}" if other.path and spec.path else ""
            raise InputError(
                f"Two scenes would both be named '{name}'{paths}. Rename one, or leave one out."
            )
        seen[name.casefold()] = spec


@dataclass(frozen=True)
class Globs:
    folder: Path  # of the config, resolved
    is_result: Callable[[Path], bool] = lambda path: False  # svmap's own files match nothing
    _cache: dict[str, list[Path]] = field(default_factory=dict)

    def expand(self, entries: Mapping[str, SceneSpec]) -> dict[str, dict[str, SceneSpec]]:
        """Return each entry's scenes by name, with no glob left in them."""
        expanded = {key: self.scenes(key, spec) for key, spec in entries.items()}
        check_names([scene for scenes in expanded.values() for scene in scenes])
        return {key: dict(scenes) for key, scenes in expanded.items()}

    def scenes(
        self, key: str, spec: SceneSpec, within: Sequence[Path] = ()
    ) -> list[tuple[str, SceneSpec]]:
        """Expand one entry. `within` has the folders of an enclosing glob, this scene's first."""
        if spec.glob is None:
            return [(key, self._resolved(key, spec, within))]
        pattern = spec.glob
        if within:
            pattern = pattern.replace(glob.escape(str(self.folder)), glob.escape(str(within[0])), 1)
        paths = [path for path in self._matches(pattern) if path.is_dir() or not spec.entries]
        if not paths:
            raise InputError(
                f"scenes.{key}.glob: {'no folder' if spec.entries else 'nothing'} matches "
                f"{pattern}. Patterns are relative to the config file, and letter case counts."
            )
        parts = Path(pattern).parts
        # `[x]` is how a special character in a fixed folder name is escaped.
        wild = [glob.has_magic(re.sub(r"\[[*?[]\]", "", part)) for part in parts]
        fixed = wild.index(True) if any(wild) else len(parts) - 1
        single = spec.model_copy(update={"glob": None})
        scenes = []
        for path in paths:
            name = "_".join([*path.parts[fixed:-1], scene_name(path)])
            if spec.entries:
                scenes.append((name, self._resolved(key, single, [path, *paths])))
            else:
                scenes.append((name, single.model_copy(update={"path": str(path)})))
        return scenes

    def _matches(self, pattern: str) -> list[Path]:
        if pattern not in self._cache:
            paths = [Path(match) for match in sorted(glob.glob(pattern, recursive=True))]  # noqa: PTH207
            paths = [p for p in paths if not p.name.lower().endswith(_SIDECARS)]
            # A header or an XML file stands for an image only if that was not matched as well.
            beside = {path for path in paths if path.suffix.lower() in (".hdr", ".xml")}
            images = {name for p in paths if p not in beside for name in (p, p.with_suffix(""))}
            paths = [p for p in paths if p not in beside or p.with_suffix("") not in images]
            if any(masks := list(map(planet.is_mask, paths))) and not all(masks):
                images = {p for p in paths if p.suffix.lower() not in (".json", ".xml")}
                paths = [p for p in paths if p in images and not planet.is_mask(p)]
            self._cache[pattern] = [path for path in paths if not self.is_result(path)]
        return self._cache[pattern]

    def _resolved(self, key: str, spec: SceneSpec, within: Sequence[Path]) -> SceneSpec:
        changes: dict[str, Any] = {}
        if spec.path and within:
            changes["path"] = self._find(key, spec.path, within)
        if isinstance(spec.mask, MaskSpec) and spec.mask.path and within:
            path = self._find(key, spec.mask.path, within)
            changes["mask"] = spec.mask.model_copy(update={"path": path})
        # The matches of a glob are entries of their own, such as one for each date.
        entries = spec.stack.items() if spec.stack else [(key, entry) for entry in spec.entries]
        named = [pair for name, entry in entries for pair in self.scenes(name, entry, within)]
        if spec.stack:
            check_names(named)
            changes["stack"] = dict(named)
        elif named:
            changes["mosaic" if spec.mosaic else "composite"] = tuple(scene for _, scene in named)
        return spec.model_copy(update=changes)

    def _find(self, key: str, path: str, within: Sequence[Path]) -> str:
        """Find the folder's match or, if no folder has one, a shared file such as terrain."""
        if not Path(path).is_relative_to(self.folder):
            return path
        pattern = Path(path).relative_to(self.folder)
        in_each = (self._matches(f"{glob.escape(str(folder))}/{pattern}") for folder in within)
        if len(paths := next(in_each)) > 1:
            raise InputError(
                f"scenes: `{key}: {pattern}` matches {listing(p.name for p in paths)} in "
                f"{within[0]}. Narrow the pattern to one file."
            )
        if paths:
            return str(paths[0])
        return path if Path(path).exists() and not any(in_each) else str(within[0] / pattern)
