"""The settings and files behind a run, for a report that may be sent on: no absolute paths."""

import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import yaml

from svmap.files import stamp
from svmap.project.project import Project
from svmap.settings import file_behind


def as_yaml(project: Project) -> str:
    """Write out the keys that differ from their defaults and can change a result."""

    def shortened(node: Any) -> Any:
        if isinstance(node, dict):
            return {key: shortened(value) for key, value in node.items()}
        if isinstance(node, list | tuple):
            return [shortened(item) for item in node]
        if isinstance(node, str) and (file := file_behind(node)).startswith("/"):
            return node.replace(file, _relative(file, project))
        return node

    options: dict[str, Any] = dict(by_alias=True, exclude_defaults=True)
    given = shortened(project.config.model_dump(exclude={"output", "compute", "drawn"}, **options))
    return yaml.safe_dump(given, sort_keys=False, allow_unicode=True, default_flow_style=None)


def inputs(project: Project) -> list[tuple[str, int, str]]:
    """List each file's path, size and time of last change."""
    return [
        (_relative(file, project), size, f"{datetime.fromtimestamp(ns / 1e9, UTC):%Y-%m-%d %H:%M}")
        for file in project.all_files()
        if (state := stamp(Path(file)))
        for size, ns, _ in [state]
    ]


def _relative(path: str, project: Project) -> str:
    """A file far from the project keeps only its last folder."""
    relative = os.path.relpath(path, project.file.parent)
    return str(Path("…", *Path(path).parts[-2:])) if relative.startswith("../..") else relative
