"""The reference labels on one scene, and how they were sampled."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from svmap.analysis.design import DrawnStrata, is_drawn, with_defaults
from svmap.errors import InputError, listing
from svmap.labels.extractor import LabelExtractor
from svmap.labels.sources import open_labels
from svmap.labels.spec import TestSpec
from svmap.labels.vector import VectorLabels
from svmap.raster.source import SceneReader, View


class ReferenceSample(NamedTuple):
    extractor: LabelExtractor
    design: str | None
    drawn: DrawnStrata | None

    @classmethod
    def open(
        cls,
        scene: SceneReader,
        entries: Sequence[TestSpec],
        avoided: Sequence[View],
        zero_is_class: bool,
        regions: bool = True,
    ) -> Self:
        sources, designs, drawn = [], [], None
        for entry in entries:
            if is_drawn(entry):
                entry = with_defaults(entry)
                drawn = DrawnStrata.read(entry, scene.grid)
            sources.append(source := open_labels(entry, scene.grid, zero_is_class, regions=regions))
            designs.append(entry.design)
            if drawn and not source.inventory.spellings:
                raise InputError(
                    f"No point in {entry.labels} has a class yet. Fill in `{entry.field}` in a GIS."
                )
            if entry.design and not (isinstance(source, VectorLabels) and source.only_points):
                raise InputError(
                    f"{entry.labels} is not points, so it is no probability sample. Leave out its "
                    "design, or draw points with `svmap draw-points`."
                )
        if any(designs) and len(designs) > 1:
            raise InputError(
                f"A probability sample must be the only test labels of scene '{scene.name}'. "
                f"Keep one of {listing(entry.labels for entry in entries)}."
            )
        return cls(LabelExtractor(scene, sources, avoided), designs[0], drawn)
