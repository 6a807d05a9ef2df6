"""Stage: map the scenes of one batch whose maps are missing or stale."""

import itertools
import logging
from functools import partial

from svmap.files import write_text
from svmap.maps import mapping
from svmap.maps.preview import Preview
from svmap.maps.summary import MapSummary
from svmap.model.file import load_model
from svmap.project import layout
from svmap.workflow import receipts
from svmap.workflow.job import Job
from svmap.workflow.settings import Classify


def run(job: Job) -> None:
    orders, model = Classify.read(job.settings).maps, load_model(layout.MODEL)
    uncovered = itertools.count()

    def keep_preview(name: str, summary: MapSummary, picture: Preview) -> None:
        """For the report. A preview that exists is always that of the present map."""
        if orders[name].preview or (summary.covered is False and next(uncovered) < layout.PICTURED):
            picture.save(layout.preview_of(name), model.nodata)
        else:
            layout.preview_of(name).unlink(missing_ok=True)

    stale = [
        mapping.MapJob(
            name,
            order.scene,
            layout.destination(name, order.layers),
            partial(keep_preview, name),
            order.majority,
        )
        for name, order in orders.items()
        if not receipts.is_current(name, order)
    ]

    def finished(done: mapping.MapJob, outcome: mapping.Outcome) -> None:
        logging.getLogger("svmap").info("%s: %s", done.name, outcome)
        receipts.write(done.name, orders[done.name], outcome)

    mapping.make_maps(model, stale, job.compute, job.threads, finished, job.progress)
    write_text(layout.BATCHES / job.settings.stem, "")
