"""Land-cover maps from satellite scenes and a few labelled pixels, with a fast exact SVM."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from svmap import errors

if TYPE_CHECKING:
    from svmap.api import assess, extract, suggest, train, write_map
    from svmap.catalog.arrays import open_scene
    from svmap.model.file import load_model
    from svmap.model.model import Model
    from svmap.training.estimator import TunedSVC

__version__ = "0.4.0"
__all__ = ["SNAKEFILE", "Model", "TunedSVC", "errors", "load_model", "open_scene"]
__all__ += ["assess", "extract", "suggest", "train", "write_map"]

SNAKEFILE = str(Path(__file__).parent / "workflow" / "Snakefile")

# These are imported on first use: every job is its own process, and scikit-learn takes a second.
_HOMES = dict.fromkeys(("assess", "extract", "suggest", "train", "write_map"), "api") | {
    "Model": "model.model",
    "TunedSVC": "training.estimator",
    "load_model": "model.file",
    "open_scene": "catalog.arrays",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'svmap' has no attribute {name!r}")
    return getattr(import_module(f"svmap.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
