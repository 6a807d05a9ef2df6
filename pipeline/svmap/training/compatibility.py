"""Whether a scene is fit for a model. Known before training, so it takes no `Model`."""

import numpy as np

from svmap.features.feature_set import FeatureSet
from svmap.raster.area import pixel_metres
from svmap.raster.source import Scene, SceneReader
from svmap.training import drift


def check_compatible(
    feature_set: FeatureSet, ranges: np.ndarray | None, name: str, scene: Scene, allow_drift: bool
) -> tuple[SceneReader, list[str]]:
    """Refuse a scene without the recipe's bands, in the units of `ranges`. Also gives notes."""
    named = feature_set.bind(name, scene)
    notes = [*scene.notes, *feature_set.source.notes_on(scene.bands, name)]
    if not allow_drift:
        drift.check_joins(named)
    if ranges is not None:
        notes += drift.check(named, ranges, feature_set.bands, allow_drift)
    trained, size = feature_set.pixel_metres, feature_set.halo and pixel_metres(named.grid)
    if trained and size and not 0.8 < size / trained < 1.25:
        notes.append(
            f"Scene '{name}' has pixels of {size:.3g} m, and the texture was learnt at "
            f"{trained:.3g} m, so it means something else there. Set the scene's `resolution`."
        )
    return named, notes
