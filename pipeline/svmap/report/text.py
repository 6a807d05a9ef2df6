"""Figures and tables as words, for the screen and for the page."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from svmap.analysis.estimates import Assessment, Estimate, MapSummary, Z
from svmap.classifiers.registry import CLASSIFIERS
from svmap.errors import counted, describe, listing
from svmap.output import layout
from svmap.report.summary import ModelSummary, Summary
from svmap.training.record import WHAT_TO_LABEL, Validation

_MOST_LINES = 12
_START = Path.cwd()  # where the user is, before Snakemake moves to the output folder
SCOPE = "It describes areas like the training areas. The whole map is often far less accurate."
OWN_ACCURACY = "For the map's own accuracy, label the points that `svmap draw-points` gives."
NAMES = {
    **{name: entry.title for name, entry in CLASSIFIERS.items()},
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "f1_macro": "macro F1",
}


def title_of(model: ModelSummary) -> str:
    kernel = "RBF" if model.kernel == "rbf" else (model.kernel or "").capitalize()
    name = f"{kernel} {NAMES[model.classifier]}".strip()
    return ", ".join(filter(None, [name, model.multiclass, describe(model.params)]))


def dependence(validation: Validation) -> str:
    """Say which classes were not validated on other places, if any."""
    if validation.split == "pixels":
        return "Shuffled pixels flatter the model. Remove `validation.split`, or add test labels."
    if not validation.independent:
        return f"No class is labelled in enough places to test it on others. {WHAT_TO_LABEL}"
    if names := validation.dependent_classes:
        return f"It flatters {listing(names)}, for want of labels in more places."
    return ""


def labelling(maps: Mapping[str, MapSummary]) -> str:
    """Say which scenes the model trained on."""
    had, lacked = (
        [f"'{n}'" for n, own in maps.items() if own.labelled is x] for x in (True, False)
    )
    parts = [f"The model trained on {listing(had, 5)}."] if had else []
    if lacked:
        parts.append(f"There were no training labels on {listing(lacked, 5)}.")
    return " ".join(parts)


def interval(figure: Estimate | None) -> str:
    return "{:.1%} to {:.1%}".format(*figure.interval) if figure and figure.interval else ""


def share(figure: Estimate | None) -> str:
    if figure is None:
        return "–"
    return f"{figure.value:.1%}" + (f" ({interval(figure)})" if figure.interval else "")


def area(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 or not value else f"{value:.3g}"


def estimate(figure: Estimate) -> str:
    if figure.standard_error is None:
        return area(figure.value) if figure.value else "not in the sample"
    return f"{area(figure.value)} ± {area(Z * figure.standard_error)}"


def test_set(test: Assessment) -> str:
    return counted(test.pixels, f"{test.design} point" if test.design else "pixel")


def aligned(header: Sequence[str], rows: list[list[str]], total: int = 0) -> Iterator[str]:
    """Lay out a table in columns. It has `total` rows, if these are not all."""
    if rows:
        widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
        for row in (header, *rows):
            yield "  ".join(map(str.ljust, row, widths)).rstrip()
        if total > len(rows):
            yield f"… and {total - len(rows):,} more"
        yield ""


def assessment_lines(found: Assessment) -> Iterator[str]:
    (areas,), names = found.areas.values(), found.classes
    counts = [[name, *map(str, row)] for name, row in zip(names, found.confusion, strict=True)]
    yield from aligned(["Map \\ reference", *names], counts)
    header = ["Class", "User's", "Producer's", "F1", f"Mapped, {areas.unit}"]
    columns = [names, *(map(share, own) for own in (found.users, found.producers, found.f1))]
    columns.append(map(area, areas.mapped))
    if areas.estimated:
        header.append(f"Estimated, {areas.unit}")
        columns.append(map(estimate, areas.estimated))
    yield from aligned(header, [list(row) for row in zip(*columns, strict=True)])
    yield f"Overall accuracy {share(found.overall)}, on {test_set(found)}. Intervals are 95%."


def closing_lines(output: Path) -> list[str]:
    """Sum up a finished run."""
    summary = Summary.read(output / layout.SUMMARY)
    validation, test, maps = summary.validation, summary.test, list(summary.maps)
    lines = _some([f"Note: {note}" for note in summary.notes])
    if lines:
        lines.append("")
    if uncovered := [f"'{name}'" for name in summary.uncovered]:
        lines.append(f"Warning     The validation does not cover {listing(uncovered, 5)}.")
    lines.append(f"Model       {title_of(summary.model)}")
    if validation.independent:
        lines.append(
            f"Validation  {share(validation.overall)}, from {validation.folds} folds split by "
            f"{validation.split}" + (", where the model was trained" if summary.model.file else "")
        )
        said = [dependence(validation), SCOPE, "" if test and test.design else OWN_ACCURACY]
    else:
        lines.append("Validation  No figure")
        said = [dependence(validation)]
    lines += [f"{'':12}{sentence}" for sentence in said if sentence]
    if test:
        lines.append(f"Test        {share(test.overall)}, on {test_set(test)}")
    if labels := labelling(summary.maps):
        lines.append(f"Labels      {labels}")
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
