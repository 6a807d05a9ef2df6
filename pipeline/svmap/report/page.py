"""The report: one file, which fetches nothing."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from svmap.model.model import Model
from svmap.report import figures


def render(
    summary: dict[str, Any], model: Model, previews: Mapping[str, tuple[np.ndarray, np.ndarray]]
) -> str:
    """`previews` holds an RGBA image and the class codes for some of the scenes."""
    environment = Environment(
        loader=PackageLoader("svmap.report", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = lambda share: "–" if share is None else f"{share:.1%}"
    environment.filters["number"] = lambda value, digits=0: f"{value:,.{digits}f}"
    test, names = summary["test"], [entry.name for entry in model.legend.classes]
    return environment.get_template("report.html.j2").render(
        **summary,
        pictures={
            name: (figures.image_uri(image), figures.map_uri(codes, model.legend))
            for name, (image, codes) in previews.items()
        },
        grid=figures.heat_map(model.training.tuning),
        validation_table=figures.confusion_table(summary["validation"]["confusion"], names),
        test_table=test and figures.confusion_table(test["confusion"], test["classes"]),
    )
