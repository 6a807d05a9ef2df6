"""Land-cover maps from satellite scenes and a few labelled pixels, with a fast exact SVM."""

from typing import TYPE_CHECKING, Any

from svmap import errors

if TYPE_CHECKING:
    from svmap.imagery.arrays import open_scene
    from svmap.learn.estimator import TunedSVC
    from svmap.model.file import load_model

__version__ = "0.3.0"
__all__ = ["TunedSVC", "errors", "load_model", "open_scene"]

# Imported on first use: every stage is its own process, and scikit-learn alone takes a second.
_HOMES = {
    "TunedSVC": "svmap.learn.estimator",
    "load_model": "svmap.model.file",
    "open_scene": "svmap.imagery.arrays",
}


def __getattr__(name: str) -> Any:
    from importlib import import_module

    if name not in _HOMES:
        raise AttributeError(f"module 'svmap' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
