"""Stage: fit the chosen cell to all the samples, and save the model."""

from dataclasses import replace

import numpy as np

from svmap.files import write_text
from svmap.labels.legend import Legend, default_color
from svmap.learn.fit import fit_svm
from svmap.model.file import save_model
from svmap.model.model import Model
from svmap.model.record import Training, Tuning
from svmap.workflow import layout
from svmap.workflow.job import Job
from svmap.workflow.settings import Train
from svmap.workflow.training_set import TrainingSet


def run(job: Job) -> None:
    settings, training = Train.read(job.settings), TrainingSet.load(layout.SAMPLES)
    tuning = Tuning.model_validate_json(layout.TUNING.read_bytes())
    samples, (scaling, features) = training.samples, training.scaled(settings.scaling)
    legend = Legend(
        replace(entry, color=settings.colors.get(entry.code) or entry.color or default_color(at))
        for at, entry in enumerate(training.legend.classes)
    )
    record = Training(
        pixels=np.bincount(samples.classes).tolist(),
        regions=training.regions(),
        tuning=tuning,
        notes=training.facts.notes,
    )
    svm = fit_svm(features, samples.classes, **tuning.params)
    write_text(layout.TUNING_CSV, tuning.as_csv())
    save_model(
        Model(training.facts.recipe, scaling, training.ranges, legend, svm, record), layout.MODEL
    )
