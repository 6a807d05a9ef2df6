"""Check that a scene has the bands, units and pixel size that a model needs."""

from typing import TYPE_CHECKING

import numpy as np

from svmap.catalog.scenes import open_spec
from svmap.catalog.spec import SceneSpec
from svmap.errors import listing
from svmap.features.feature_set import FeatureSet
from svmap.notes import SCENE, Note
from svmap.raster.area import pixel_metres
from svmap.raster.source import SceneReader
from svmap.training import drift

if TYPE_CHECKING:
    from svmap.raster.arrays import ArrayScene


def check_compatible(
    feature_set: FeatureSet, ranges: np.ndarray | None, name: str, spec: "SceneSpec | ArrayScene"
) -> tuple[SceneReader, list[Note]]:
    """Open a scene for a feature set, or refuse it. `ranges` are those of the training scenes."""
    scene, source = open_spec(spec), feature_set.source
    reader, texts = feature_set.bind(name, scene), list(scene.notes)
    if source.named != scene.bands.named:
        texts.append(
            f"Only one of scene {SCENE} and the training scene names its bands, so they were "
            f"matched by position, as {listing((source if source.named else scene.bands).names)}."
        )
    trained, size = feature_set.pixel_metres, feature_set.halo and pixel_metres(reader.grid)
    if trained and size and not 0.8 < size / trained < 1.25:
        texts.append(
            f"Scene {SCENE} has pixels of {size:.3g} m, and the texture was learnt at "
            f"{trained:.3g} m, so it means something else there. Set the scene's `resolution`."
        )
    notes = [Note(text, name) for text in texts]
    if not spec.allows_drift:
        drift.check_joins(reader)
    if ranges is not None:
        notes += drift.check_units(reader, ranges, feature_set.bands, spec.allows_drift)
    return reader, notes
