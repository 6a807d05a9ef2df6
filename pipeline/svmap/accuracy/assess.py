"""`svmap assess`: any class map against any reference."""

import numpy as np

from svmap.accuracy.census import VALUES
from svmap.accuracy.classmap import ClassMap
from svmap.accuracy.figures import Assessment
from svmap.accuracy.reference import Reference
from svmap.accuracy.site import Site
from svmap.config.schema import TestSpec
from svmap.errors import InputError
from svmap.labels.mask import Mask
from svmap.progress import Watch


def assess_map(
    class_map: ClassMap, labels: TestSpec, threads: int, watch: Watch
) -> tuple[Assessment, list[str]]:
    legend, scene, site = class_map.legend, class_map.scene, _open(class_map, labels)
    positions = np.full(VALUES, -1)
    positions[[entry.code for entry in legend.classes]] = np.arange(len(legend))
    reference = Reference.match([site], legend, "the map", "that the map has its .aux.xml")
    found = reference.compare(
        lambda _, piece: positions[class_map.codes(piece.patch).ravel()[piece.at]],
        {scene.name: class_map.areas},
        threads,
        watch,
    )
    notes = reference.all_notes()
    if not site.design:
        notes.append(
            "These figures describe the labelled places, not the whole map. For that, and for area "
            "estimates, use `svmap draw-points` and keep all its fields, or give --design if the "
            "points are a random sample."
        )
    return found, notes


def _open(class_map: ClassMap, labels: TestSpec) -> Site:
    """A mask's 0 is a class if the map has it too, and the mask has another way to say nothing."""
    site = Site.open(class_map.scene, [labels], [], zero_is_class=True)
    (mask,) = site.survey.sources
    if labels.ignore or not isinstance(mask, Mask) or 0 not in mask.found.spellings:
        return site
    if mask.has_nodata != bool(class_map.census.pixels[0]):
        raise InputError(
            f"In {labels.labels}, 0 could be a class or mean 'not labelled'. If it is not "
            "labelled, add --ignore 0. If it is a class, add --ignore none."
        )
    return (
        site if mask.has_nodata else Site.open(class_map.scene, [labels], [], zero_is_class=False)
    )
