"""The last lines of a run."""

import os
from pathlib import Path

from svmap.errors import listing
from svmap.project import layout
from svmap.report import text
from svmap.report.content import Summary

_MOST_LINES = 12
_START = Path.cwd()  # where the user is, before Snakemake moves to the output folder


def closing_lines(summary: Summary, output: Path) -> list[str]:
    validation, test, maps = summary.validation, summary.test, list(summary.maps)
    lines = _some([f"Note: {note}" for note in summary.notes])
    lines += [""] * bool(lines)
    if uncovered := [f"'{name}'" for name in summary.uncovered]:
        lines.append(f"Warning     The validation does not cover {listing(uncovered, 5)}.")
    lines.append(f"Model       {text.title_of(summary.model)}")
    lines.append(
        f"Validation  {text.share(validation.overall)}, from {validation.folds} folds split by "
        f"{validation.split}" + ", where the model was trained" * bool(summary.model.file)
    )
    if test:
        lines.append(f"Test        {text.share(test.overall)}, on {text.test_set(test)}")
    if len(maps) == 1:
        lines.append(f"Map         {_shown(output / layout.map_of(maps[0]))}")
    elif maps:
        lines.append(f"Maps        {len(maps):,} in {_shown(output / layout.MAPS)}")
    lines.append(f"Report      {_shown(output / layout.REPORT)}")
    if failed := summary.failed:
        lines += ["", *_some([f"No map for '{name}': {why}" for name, why in failed.items()])]
    return lines


def failure_lines(output: Path) -> list[str]:
    reports = sorted((output / layout.ERRORS).glob("*.txt"))
    return list(dict.fromkeys(path.read_text("utf-8") for path in reports)) or [
        f"The run stopped early; see {_shown(output / layout.LOGS)}. The same command resumes it."
    ]


def _some(lines: list[str]) -> list[str]:
    more = len(lines) - _MOST_LINES
    return lines if more <= 0 else [*lines[:_MOST_LINES], f"… and {more:,} more, in the report."]


def _shown(path: Path) -> str:
    return os.path.relpath(path, _START) if path.is_relative_to(_START) else str(path)
