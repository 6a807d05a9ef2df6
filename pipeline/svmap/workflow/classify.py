"""Stage: map the scenes of one batch whose maps are missing or stale."""

import logging

from svmap.files import write_text
from svmap.maps import mapping
from svmap.model.file import load_model
from svmap.workflow import layout, receipts
from svmap.workflow.job import Job
from svmap.workflow.settings import Classify


def run(job: Job) -> None:
    orders = Classify.read(job.settings).maps
    stale = [
        mapping.Job(
            name,
            order.scene,
            layout.destination(name, order.layers),
            layout.preview_of(name),
            order.preview,
            order.majority,
        )
        for name, order in orders.items()
        if not receipts.is_current(name, order)
    ]

    def finished(done: mapping.Job, outcome: mapping.Outcome) -> None:
        logging.getLogger("svmap").info("%s: %s", done.name, outcome)
        receipts.write(done.name, orders[done.name], outcome)

    mapping.make_maps(
        load_model(layout.MODEL), stale, job.compute, job.threads, finished, job.watch
    )
    write_text(layout.BATCHES / job.settings.stem, "")
