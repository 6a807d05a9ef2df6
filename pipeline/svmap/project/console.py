"""The last lines of a run."""

import os
from pathlib import Path

from svmap.errors import listing
from svmap.project import layout
from svmap.report import text
from svmap.report.summary import Summary

_MOST_LINES = 12
_START = Path.cwd()  # where the user is, before Snakemake moves to the output folder


def closing_lines(output: Path) -> list[str]:
    summary = Summary.read(output / layout.SUMMARY)
    validation, test, maps = summary.validation, summary.test, list(summary.maps)
    lines = _some([f"Note: {note}" for note in summary.notes])
    if lines:
        lines.append("")
    if uncovered := [f"'{name}'" for name in summary.uncovered]:
        lines.append(f"Warning     The validation does not cover {listing(uncovered, 5)}.")
    lines.append(f"Model       {text.title_of(summary.model)}")
    lines.append(
        f"Validation  {text.share(validation.overall)}, from {validation.folds} folds split by "
        f"{validation.split}" + (", where the model was trained" if summary.model.file else "")
    )
    if test:
        lines.append(f"Test        {text.share(test.overall)}, on {text.test_set(test)}")
    if len(maps) == 1:
        lines.append(f"Map         {shown_path(output / layout.MAPS / maps[0])}.tif")
    elif maps:
        lines.append(f"Maps        {len(maps):,} in {shown_path(output / layout.MAPS)}")
    lines.append(f"Report      {shown_path(output / layout.REPORT)}")
    if failed := summary.failed:
        lines += ["", *_some([f"No map for '{name}': {why}" for name, why in failed.items()])]
    return lines


def _some(lines: list[str]) -> list[str]:
    more = len(lines) - _MOST_LINES
    return lines if more <= 0 else [*lines[:_MOST_LINES], f"… and {more:,} more, in the report."]


def shown_path(path: Path) -> str:
    return os.path.relpath(path, _START) if path.is_relative_to(_START) else str(path)
