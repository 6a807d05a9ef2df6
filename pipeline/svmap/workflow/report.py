"""Stage: write report.html, and its tables as CSV."""

import numpy as np

from svmap.files import write_text
from svmap.model.file import load_model
from svmap.project import layout
from svmap.report import tables
from svmap.report.content import Insight, Summary
from svmap.report.page import render
from svmap.workflow.job import Job
from svmap.workflow.settings import Report


def run(job: Job) -> None:
    settings, summary = Report.read(job.settings), Summary.read(layout.SUMMARY)
    model, previews = load_model(layout.MODEL), {}
    insight = Insight.read(layout.INSIGHT) if settings.explained else None
    uncovered = [name for name in summary.uncovered if layout.preview_of(name).exists()]
    featured = [name for name in settings.previews if name in summary.maps]
    for name in list(dict.fromkeys([*featured[:1], *uncovered, *featured]))[: layout.PICTURED]:
        with np.load(layout.preview_of(name)) as arrays:
            previews[name] = dict(arrays)
    page = render(
        summary, model.training.tuning, insight, previews, settings.config, settings.inputs
    )
    found = tables.of_run(summary, model, insight)
    write_text(layout.CLAIM, "")
    for name, path in layout.TABLES.items():
        if name in found:
            write_text(path, tables.as_csv(found[name]))
        else:
            path.unlink(missing_ok=True)
    write_text(layout.REPORT, page)
