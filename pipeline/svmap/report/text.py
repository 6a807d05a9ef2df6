"""Figures and tables as words, for the screen and for the page."""

from collections.abc import Iterator, Sequence

from svmap.analysis.estimates import Assessment, Estimate, Z
from svmap.classifiers.registry import CLASSIFIERS
from svmap.errors import counted, describe
from svmap.report.summary import ModelSummary

NAMES = {
    **{name: entry.title for name, entry in CLASSIFIERS.items()},
    "random-forest": "Random forest",
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "f1_macro": "macro F1",
}


def title_of(model: ModelSummary) -> str:
    kernel = "RBF" if model.kernel == "rbf" else (model.kernel or "").capitalize()
    name = f"{kernel} {NAMES[model.classifier]}".strip()
    return ", ".join(filter(None, [name, model.multiclass, describe(model.params)]))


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
    """A table in columns, which has `total` rows if these are not all."""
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
