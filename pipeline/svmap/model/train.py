"""Fit the chosen parameters to all the samples."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from svmap.classifiers.fit import Fit, fit, repeatable
from svmap.classifiers.kinds import predictor_for
from svmap.classifiers.method import Method
from svmap.labels.spec import ClassSpec
from svmap.model.model import Model
from svmap.spatial.smoothing import Smoothing
from svmap.training.applicability import ONE, ApplicabilityDomain
from svmap.training.places import TrainingPlaces, feature_sums
from svmap.training.record import Training, Tuned
from svmap.training.training_set import TrainingSet

_WORSE = 0.05  # A sound fit does better on the pixels that it saw than on those held out.


def fit_model(
    training: TrainingSet,
    tuned: Tuned,
    classes: Mapping[int, ClassSpec],
    threads: int,
    fitted: Fit | None = None,
) -> Model:
    """Finish a model, which may be `fitted` already. Only the colours of `classes` count."""
    labels, (scaling, samples) = training.samples.classes, training.scaled(tuned.scaling)
    names = [entry.name for entry in training.classes]
    method = Method(**dict(tuned.tuning.kind), names=names, seed=training.seed)
    pixels = np.column_stack([training.samples.scenes, training.samples.pixels])
    with repeatable():
        classifier, converged = fitted or fit(method, tuned.tuning.params, samples, labels, threads)
        confusion = np.array(tuned.tuning.validation.confusion)
        smoothing = Smoothing.fit(samples, labels, pixels, confusion)
        domain = ApplicabilityDomain(samples, labels, tuned.aoa_threshold)
        probes = scaling(training.probe.T, len(training.probe))
        finite = np.isfinite(probes).all(axis=1)
        known = np.asfortranarray(np.vstack([samples, probes[finite]]))
        # In a large scene, the probes can miss the few pixels that are valid.
        novel = domain.novelty(np.asfortranarray(probes[finite])) > ONE if finite.any() else 0
    notes = [] if converged else ["The final fit stopped before it converged."]
    predicted, count = predictor_for(classifier)(known, threads), len(labels)
    right = np.mean(predicted[:count] == labels)
    if right < tuned.tuning.validation.accuracy - _WORSE:
        notes.append(
            f"The final model is right on only {right:.0%} of its own training pixels, so the "
            "validation overstates it. Its fit is unstable: raise C or nu, or change the model."
        )
    return Model(
        feature_set=training.feature_set,
        scaling=scaling,
        ranges=training.ranges,
        legend=training.legend.colored({code: spec.color for code, spec in classes.items()}),
        classifier=classifier,
        training=Training(
            pixels=np.bincount(labels).tolist(),
            regions=training.regions(),
            tuning=tuned.tuning,
            notes=training.notes + notes,
        ),
        platt_coef=tuned.platt_coef,
        domain=replace(domain, novel_fraction=round(float(np.mean(novel)), 4)),
        places=TrainingPlaces(
            scenes=tuple(training.grounds),
            pixels=np.vstack([pixels, training.probe_pixels[finite]]).astype(np.int32),
            classes=np.r_[labels, predicted[count:]],
            sums=feature_sums(known),
            spacing=training.spacing(),
            n_training=count,
        ),
        smoothing=smoothing,
        winner_first=True,
    )
