"""Whether a scene is fit for a model. Known before training, so it takes no `Model`."""

import numpy as np

from svmap.config.scenes import SceneSpec
from svmap.imagery import drift
from svmap.imagery.features import Recipe
from svmap.imagery.scene import Named
from svmap.imagery.sources import open_spec


def admit(
    recipe: Recipe, ranges: np.ndarray, name: str, spec: SceneSpec
) -> tuple[Named, list[str]]:
    """Open a scene, and refuse it unless it has the recipe's bands in the units of `ranges`.

    Also gives notes.
    """
    scene = open_spec(spec)
    view = recipe.bind(name, scene)
    notes = drift.check(view, ranges, recipe.bands, spec.allow_drift)
    return view, recipe.source.notes_on(scene.bands, name) + notes
