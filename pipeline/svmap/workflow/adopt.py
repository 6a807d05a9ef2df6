"""Stage: take a saved model in place of training one."""

import shutil

from svmap.files import atomic, write_text
from svmap.model.file import load_model
from svmap.project import layout
from svmap.workflow.job import Job
from svmap.workflow.settings import Adopt


def run(job: Job) -> None:
    file = Adopt.read(job.settings).file
    write_text(layout.TUNING_CSV, load_model(file).training.tuning.as_csv())
    if layout.INSIGHT.exists():  # These describe a model that was trained here before.
        layout.PIXELS.unlink(missing_ok=True)
        layout.INSIGHT.unlink()
    with atomic(layout.MODEL) as partial:
        shutil.copyfile(file, partial)
