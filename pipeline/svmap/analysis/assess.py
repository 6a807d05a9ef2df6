"""`svmap assess`: any class map against any reference."""

import numpy as np

from svmap.analysis.areas import STORED_VALUES
from svmap.analysis.classmap import ClassMap
from svmap.analysis.estimates import Assessment
from svmap.analysis.reference import Reference
from svmap.analysis.site import ReferenceSample
from svmap.errors import InputError
from svmap.labels.mask import MaskLabels
from svmap.labels.spec import TestSpec
from svmap.progress import ProgressFactory


def assess_map(
    class_map: ClassMap, labels: TestSpec, threads: int, progress: ProgressFactory
) -> tuple[Assessment, list[str]]:
    legend, scene, site = class_map.legend, class_map.scene, _open(class_map, labels)
    positions = np.full(STORED_VALUES, -1)
    positions[[entry.code for entry in legend.classes]] = np.arange(len(legend))
    reference = Reference.match([site], legend, "the map", "that the map has its .aux.xml")
    found = reference.compare(
        lambda _, piece: positions[class_map.codes(piece.patch).ravel()[piece.at]],
        {scene.name: class_map.areas},
        threads,
        progress,
    )
    notes = reference.all_notes()
    if not site.design:
        notes.append(
            "These figures describe the labelled places, not the whole map. For that, and for area "
            "estimates, use `svmap draw-points` and keep all its fields, or give --design if the "
            "points are a random sample."
        )
    return found, notes


def _open(class_map: ClassMap, labels: TestSpec) -> ReferenceSample:
    """A mask's 0 is a class if the map has it too, and the mask has another way to say nothing."""
    site = ReferenceSample.open(class_map.scene, [labels], [], zero_is_class=True)
    (mask,) = site.extractor.sources
    if labels.ignore or not isinstance(mask, MaskLabels) or 0 not in mask.inventory.spellings:
        return site
    if mask.has_nodata != bool(class_map.class_areas.pixels[0]):
        raise InputError(
            f"In {labels.labels}, 0 could be a class or mean 'not labelled'. If it is not "
            "labelled, add --ignore 0. If it is a class, add --ignore none."
        )
    return (
        site
        if mask.has_nodata
        else ReferenceSample.open(class_map.scene, [labels], [], zero_is_class=False)
    )
