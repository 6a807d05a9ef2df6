"""Open a project's test labels, without the ground that the model trained on."""

from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING

from svmap.analysis.design import ReferenceSample
from svmap.analysis.reference import Reference
from svmap.catalog.scenes import open_spec
from svmap.labels.extractor import open_labels
from svmap.labels.ground import Ground, LabelledArea
from svmap.labels.legend import Legend
from svmap.labels.spec import LabelSpec, zero_is_class
from svmap.project.project import Project
from svmap.project.schema import Config
from svmap.raster.source import SceneReader, View
from svmap.raster.warp import on_grid
from svmap.training.compatibility import check_compatible
from svmap.training.training_set import TrainingSet

if TYPE_CHECKING:
    from svmap.model.model import Model


def mask_zero_is_class(config: Config, legend: Legend | None) -> bool:
    """A saved model speaks for the `classes` that it was trained with."""
    return zero_is_class(config.classes) or bool(
        config.model.file and legend and not legend.classes[0].code
    )


def open_test(
    project: Project, known: "Model | TrainingSet", maps: Mapping[str, SceneReader] | None = None
) -> Reference:
    """Put the labels on their scenes' `maps`. Without those, they can only be counted."""
    config, samples, notes = project.config, [], list[str]()
    zero = mask_zero_is_class(config, known.legend)

    @cache
    def ground(name: str) -> Ground:
        return Ground.of(known.feature_set.bind(name, open_spec(project.scenes[name])).view)

    @cache
    def labelled(entry: LabelSpec) -> View:
        grid = ground(entry.scene).grid
        return LabelledArea(open_labels(entry, grid, zero, regions=False), grid)

    for name in dict.fromkeys(entry.scene for entry in config.test):
        if maps:
            scene = maps[name]
        else:
            spec = project.scenes[name]
            scene, found, _ = check_compatible(known.feature_set, known.ranges, name, spec)
            notes += map(str, found)
        trained = [e for e in config.training if ground(name).overlaps(ground(e.scene))]
        avoided = [on_grid(labelled(entry), scene.grid) for entry in trained]
        if not isinstance(known, TrainingSet) and config.model.file and known.places:
            avoided.append(known.places.labelled_area(Ground(scene.grid, ground(name).frame)))
        own = [entry for entry in config.test if entry.scene == name]
        samples.append(ReferenceSample.open(scene, own, avoided, zero, regions=bool(maps)))
    legend = known.legend.knowing(config.classes)
    reference = Reference.match(samples, legend, "the model", "match them up in `classes`")
    reference.notes[:0] = notes
    return reference
