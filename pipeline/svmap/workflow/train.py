"""Stage: fit the chosen cell to all the samples, and save the model."""

from dataclasses import replace

import numpy as np

from svmap.classifiers.fit import fit, repeatable
from svmap.classifiers.method import Method
from svmap.classifiers.predictor.predictor import Predictor
from svmap.files import write_text
from svmap.labels.colors import with_default_colors
from svmap.labels.legend import Legend
from svmap.model.file import save_model
from svmap.model.model import Model
from svmap.project import layout
from svmap.training.applicability import ONE, ApplicabilityDomain
from svmap.training.record import Training
from svmap.workflow.job import Job
from svmap.workflow.settings import Train
from svmap.workflow.training_set import TrainingSet
from svmap.workflow.tuned import Tuned

_WORSE = 0.05  # A sound fit does better on the pixels that it saw than on those held out.


def run(job: Job) -> None:
    training, tuned = TrainingSet.load(layout.SAMPLES), Tuned.read(layout.TUNING)
    legend = _colored(training.legend, Train.read(job.settings).colors)
    labels, (scaling, samples) = training.samples.classes, training.scaled(tuned.scaling)
    method = Method(**dict(tuned.tuning.kind), names=[entry.name for entry in legend.classes])
    with repeatable():
        classifier, converged = fit(method, tuned.tuning.params, samples, labels, job.threads)
        evidence = ApplicabilityDomain(samples, labels, np.array(tuned.platt_coef), tuned.reach)
        novel = evidence.novelty(scaling(training.probe.T, len(training.probe))) > ONE
    notes = ["The final fit stopped before it converged."] * (not converged)
    right = np.mean(Predictor(classifier)(samples, job.threads) == labels)
    if right < tuned.tuning.validation.accuracy - _WORSE:
        notes.append(
            f"The final model is right on only {right:.0%} of its own training pixels, so the "
            "validation overstates it. Its fit is unstable: raise C or nu, or change the model."
        )
    model = Model(
        feature_set=training.facts.feature_set,
        scaling=scaling,
        ranges=training.ranges,
        legend=legend,
        classifier=classifier,
        training=Training(
            pixels=np.bincount(labels).tolist(),
            regions=training.regions(),
            tuning=tuned.tuning,
            notes=training.facts.notes + notes,
        ),
        evidence=replace(evidence, novel_fraction=round(float(novel.mean()), 4)),
    )
    write_text(layout.TUNING_CSV, tuned.tuning.as_csv())
    save_model(model, layout.MODEL)


def _colored(legend: Legend, configured: dict[int, str]) -> Legend:
    given = [configured.get(entry.code) or entry.color for entry in legend.classes]
    colors = with_default_colors([entry.name for entry in legend.classes], given)
    return Legend(replace(c, color=color) for c, color in zip(legend.classes, colors, strict=True))
