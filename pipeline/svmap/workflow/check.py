"""Stage: refuse bad test labels, a bad saved model or a silent scheduler, before the long work."""

from typing import TYPE_CHECKING

import numpy as np

from svmap.features.feature_set import FeatureSet
from svmap.files import write_text
from svmap.labels.legend import Legend
from svmap.project import layout
from svmap.workflow.job import Job
from svmap.workflow.settings import Test
from svmap.workflow.training_set import TrainingSet

if TYPE_CHECKING:
    from svmap.analysis.reference import Reference


def run(job: Job) -> None:
    # Most of this stage's time would go on imports, so each comes only when it is needed.
    settings = Test.read(job.settings)
    require_scheduler(job.compute.scheduler)
    if settings.model_file:
        from svmap.model.file import load_model

        model = load_model(settings.model_file)
        known = model.feature_set, model.ranges, model.legend
    else:
        training = TrainingSet.load(layout.SAMPLES)
        known = training.facts.feature_set, training.ranges, training.legend
    if settings.test:
        open_test(settings, *known, regions=False).count(job.threads, job.progress)
    write_text(layout.CHECKED, "")


def require_scheduler(address: str | None) -> None:
    if address:
        from svmap.maps.cluster import connect

        connect(address).close()


def zero_is_class(settings: Test, legend: Legend | None) -> bool:
    """In a mask. A saved model speaks for the `classes` that it was trained with."""
    return settings.zero_is_class or bool(
        settings.model_file and legend and not legend.classes[0].code
    )


def open_test(
    settings: Test, feature_set: FeatureSet, ranges: np.ndarray, legend: Legend, regions: bool
) -> "Reference":
    from svmap.analysis.reference import Reference
    from svmap.analysis.site import ReferenceSample
    from svmap.catalog.scenes import open_spec
    from svmap.training.compatibility import check_compatible

    sites, notes = [], []
    for name in dict.fromkeys(entry.scene for entry in settings.test):
        spec = settings.scenes[name]
        scene, scene_notes = check_compatible(
            feature_set, ranges, name, open_spec(spec), spec.allows_drift
        )
        own = [entry for entry in settings.test if entry.scene == name]
        avoided = [e for e in settings.training if settings.scenes[e.scene].shares_a_file(spec)]
        sites.append(
            ReferenceSample.open(scene, own, avoided, zero_is_class(settings, legend), regions)
        )
        notes += scene_notes
    known = legend.knowing(settings.classes)
    reference = Reference.match(sites, known, "the model", "match them up in `classes`")
    reference.notes[:0] = notes
    return reference
