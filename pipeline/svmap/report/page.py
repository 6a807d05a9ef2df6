"""The report: one file, which fetches nothing."""

import platform
from collections.abc import Mapping, Sequence
from importlib.metadata import version

import numpy as np
import rasterio
from jinja2 import Environment, PackageLoader, StrictUndefined

from svmap.report import figures, text
from svmap.report.explain import Insight
from svmap.report.summary import Summary
from svmap.training.record import Tuning

_LIBRARIES = ("scikit-learn", "numpy", "numba", "rasterio", "dask", "snakemake")


def render(
    summary: Summary,
    tuning: Tuning,
    insight: Insight | None,
    previews: Mapping[str, Mapping[str, np.ndarray]],
    config: str,
    inputs: Sequence[tuple[str, int, str]],
) -> str:
    """`previews` holds what `Preview.finish` gave, for some of the scenes."""
    environment = Environment(
        loader=PackageLoader("svmap.report"),
        autoescape=True,
        undefined=StrictUndefined,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = lambda share: "–" if share is None else f"{share:.1%}"
    environment.filters["number"] = "{:,}".format
    environment.globals |= {"text": text, "figures": figures, "ramps": figures.RAMPS}
    colors = {entry.code: entry.color for entry in summary.classes}
    regions = None
    if insight and insight.slice:
        regions = figures.paletted(
            np.array(insight.slice.classes), dict(enumerate(colors.values()))
        )
    uncovered_first = sorted(summary.maps.items(), key=lambda item: item[1].covered is not False)
    versions = {"svmap": summary.version, "Python": platform.python_version()}
    versions |= {name: version(name) for name in _LIBRARIES} | {"GDAL": rasterio.__gdal_version__}
    return environment.get_template("page.html").render(
        **dict(summary),
        insight=insight,
        uncovered=summary.uncovered,
        listed_maps=uncovered_first[:30],
        pictures={name: figures.of_preview(own, colors) for name, own in previews.items()},
        regions=regions,
        grid=figures.heat_map(tuning),
        config=config,
        inputs=inputs,
        versions=versions,
    )
