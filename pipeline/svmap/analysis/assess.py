"""Assess any class map against any reference labels."""

from functools import partial

from svmap.analysis.classmap import ClassMap
from svmap.analysis.estimates import Assessment
from svmap.analysis.reference import Reference
from svmap.analysis.reference_sample import ReferenceSample
from svmap.errors import InputError
from svmap.labels.mask import MaskLabels
from svmap.labels.spec import TestSpec
from svmap.progress import ProgressFactory


def assess_map(
    class_map: ClassMap, labels: TestSpec, threads: int, progress: ProgressFactory
) -> Assessment:
    legend, sample = class_map.legend, _open(class_map, labels)
    reference = Reference.match([sample], legend, "the map", "that the map has its .aux.xml")
    found = reference.compare({class_map.scene.name: class_map.areas}, threads, progress)
    if not sample.design:
        found.notes.append(
            "These figures describe the labelled places, not the whole map. For that, and for area "
            "estimates, use `svmap draw-points` and keep all its fields, or give `design` if the "
            "points are a random sample."
        )
    return found


def _open(class_map: ClassMap, labels: TestSpec) -> ReferenceSample:
    """A mask's 0 is a class if the map has it too, and the mask has another way to say nothing."""
    opened = partial(ReferenceSample.open, class_map.scene, [labels], [])
    (mask,) = (sample := opened(zero_is_class=True)).extractor.sources
    if labels.ignore or not isinstance(mask, MaskLabels) or 0 not in mask.inventory.spellings:
        return sample
    if mask.has_nodata != bool(class_map.class_areas.pixels[0]):
        raise InputError(
            f"In {labels.labels}, 0 could be a class or mean 'not labelled'. If it is not "
            "labelled, add `ignore: 0`. If it is a class, add `ignore: none`."
        )
    return sample if mask.has_nodata else opened(zero_is_class=False)
