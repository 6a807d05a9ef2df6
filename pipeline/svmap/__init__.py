"""Land-cover maps from satellite scenes and a few labelled pixels, with a fast exact SVM."""

from typing import TYPE_CHECKING, Any

from svmap import errors

if TYPE_CHECKING:
    from svmap.catalog.arrays import open_scene
    from svmap.model.file import load_model
    from svmap.training.estimator import TunedSVC

__version__ = "0.3.0"
__all__ = ["TunedSVC", "errors", "load_model", "open_scene"]

# Imported on first use: every stage is its own process, and scikit-learn alone takes a second.
_HOMES = {
    "TunedSVC": "svmap.training.estimator",
    "load_model": "svmap.model.file",
    "open_scene": "svmap.catalog.arrays",
}


def __getattr__(name: str) -> Any:
    from importlib import import_module

    if name not in _HOMES:
        raise AttributeError(f"module 'svmap' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
