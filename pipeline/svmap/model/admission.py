"""Whether a scene is fit for a model. Known before training, so it takes no `Model`."""

import numpy as np

from svmap.imagery import drift
from svmap.imagery.area import pixel_metres
from svmap.imagery.recipe import Recipe
from svmap.imagery.scene import Named, Scene


def admit(
    recipe: Recipe, ranges: np.ndarray | None, name: str, scene: Scene, allow_drift: bool
) -> tuple[Named, list[str]]:
    """Refuse a scene without the recipe's bands, in the units of `ranges`. Also gives notes."""
    named = recipe.bind(name, scene)
    notes = [*scene.notes, *recipe.source.notes_on(scene.bands, name)]
    if not allow_drift:
        drift.check_joins(named)
    if ranges is not None:
        notes += drift.check(named, ranges, recipe.bands, allow_drift)
    trained, size = recipe.pixel_metres, recipe.halo and pixel_metres(named.grid)
    if trained and size and not 0.8 < size / trained < 1.25:
        notes.append(
            f"Scene '{name}' has pixels of {size:.3g} m, and the texture was learnt at "
            f"{trained:.3g} m, so it means something else there. Set the scene's `resolution`."
        )
    return named, notes
