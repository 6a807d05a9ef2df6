"""The report's tables as CSV files, with every row and every digit."""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from svmap.analysis.estimates import AccuracyMetrics, Areas, Assessment, Estimate
from svmap.classifiers.discriminant import DiscriminantModel
from svmap.classifiers.svm.machine import SVM
from svmap.report.explain import Insight, Suspect
from svmap.report.summary import Summary

if TYPE_CHECKING:
    from svmap.model.model import Model

Rows = list[Sequence[Any]]  # a header, and rows


def as_csv(table: Rows) -> bytes:
    """Write a byte-order mark for Excel, and an apostrophe before text that it would run."""
    writer, signs = csv.writer(text := io.StringIO(), lineterminator="\n"), tuple("=+-@\t\r")
    for row in table:
        writer.writerow(f"'{v}" if isinstance(v, str) and v.startswith(signs) else v for v in row)
    return text.getvalue().encode("utf-8-sig")


def of_assessment(found: Assessment) -> dict[str, Rows]:
    return {
        "accuracy": _accuracy({"test": found}, found.classes),
        "confusion_test": _confusion(found, found.classes),
        "areas": _areas(found.areas, found.classes),
    }


def of_run(summary: Summary, model: "Model", insight: Insight | None) -> dict[str, Rows]:
    names, test = [entry.name for entry in summary.classes], summary.test
    sets: dict[str, AccuracyMetrics] = {"validation": summary.validation}
    areas = {scene: found.areas for scene, found in summary.maps.items()}
    tables = {"confusion_validation": _confusion(summary.validation, names)}
    if test:
        sets, areas = {"test": test, **sets}, areas | test.areas
        tables["confusion_test"] = _confusion(test, test.classes)
    tables["accuracy"] = _accuracy(sets, test.classes if test else names)
    tables["areas"] = _areas(areas, test.classes if test else names)
    if baselines := summary.comparison:
        chosen = summary.validation
        tables["comparison"] = [
            ["classifier", "accuracy", "low", "high", "score"],
            ["chosen model", *_figure(chosen.overall), chosen.score],
            *([name, *_figure(own.accuracy), own.score] for name, own in baselines.items()),
        ]
    if weights := list(_weights(model, names)):
        tables["weights"] = [["for", "against", "b", *summary.model.features], *weights]
    return tables | (_of_insight(insight, names) if insight else {})


def _figure(figure: Estimate | None) -> list[float | None]:
    return [figure.value, *(figure.interval or (None, None))] if figure else [None] * 3


def _confusion(found: AccuracyMetrics, names: Sequence[str]) -> Rows:
    rows = ([name, *row] for name, row in zip(names, found.confusion, strict=True))
    return [["map (rows) by reference (columns)", *names], *rows]


def _accuracy(sets: Mapping[str, AccuracyMetrics], names: Sequence[str]) -> Rows:
    table: Rows = [["set", "measure", "class", "value", "low", "high"]]
    for title, found in sets.items():
        table.append([title, "overall", None, *_figure(found.overall)])
        for measure in ("users", "producers", "f1"):
            figures = zip(names, getattr(found, measure), strict=False)
            table += [[title, measure, name, *_figure(figure)] for name, figure in figures]
    return table


def _areas(by_scene: Mapping[str, Areas], names: Sequence[str]) -> Rows:
    table: Rows = [["scene", "class", "unit", "mapped", "estimated", "low", "high"]]
    for scene, areas in by_scene.items():
        estimated: Sequence[Estimate | None] = areas.estimated or [None] * len(names)
        estimated = [own if own and own.value else None for own in estimated]  # None was sampled.
        rows = zip(names, areas.mapped, estimated, strict=False)
        table += [[scene, name, areas.unit, size, *_figure(figure)] for name, size, figure in rows]
    return table


def _weights(model: "Model", names: Sequence[str]) -> Iterator[list[Any]]:
    """Yield a linear classifier's w and b, on the scaled features."""
    found = model.classifier
    if isinstance(found, SVM) and found.kernel.name == "linear":
        machines = zip(found.machines, found.intercepts, found.slopes, strict=True)
        for (first, second), b, w in machines:
            yield [names[first], "the rest" if second is None else names[second], b, *w]
    elif isinstance(found, DiscriminantModel) and found.whitening is None:
        for name, b, w in zip(names, found.intercepts, found.coefficients, strict=True):
            yield [name, None, b, *w]


def _of_insight(insight: Insight, names: Sequence[str]) -> dict[str, Rows]:
    tables: dict[str, Rows] = {
        "importance": [["features", "accuracy_lost"], *insight.importance],
        "suspects": [list(Suspect.model_fields), *([*dict(s).values()] for s in insight.suspects)],
        "spectra": [["class", "band", "lower_quartile", "median", "upper_quartile"]],
    }
    for name, quartiles in zip(names, insight.spectra, strict=True):
        tables["spectra"] += [[name, *row] for row in zip(insight.bands, *quartiles, strict=True)]
    if insight.machines:
        roles = ["outside", "on", "inside", "wrong_side"]
        tables["margins"] = [
            ["class", "against", "margin", "hull_distance", *roles],
            *([m.first, m.second, m.margin, m.hull_distance, *m.counts] for m in insight.machines),
        ]
    return tables
