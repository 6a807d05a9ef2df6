"""Stage: write report.html."""

import numpy as np

from svmap.files import read_json, write_text
from svmap.model.file import load_model
from svmap.report.page import render
from svmap.workflow import layout
from svmap.workflow.job import Job
from svmap.workflow.settings import Assess


def run(job: Job) -> None:
    summary, previews = read_json(layout.SUMMARY), {}
    for name in Assess.read(job.settings).previews:
        if name in summary["maps"]:
            with np.load(layout.preview_of(name)) as arrays:
                previews[name] = arrays["image"], arrays["codes"]
    write_text(layout.REPORT, render(summary, load_model(layout.MODEL), previews))
