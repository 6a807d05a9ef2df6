"""From the config's description of a scene to the scene, and to the files behind it."""

from pathlib import Path
from typing import Any

from svmap.config.scenes import SceneSpec
from svmap.imagery import gdal
from svmap.imagery.raster import Raster
from svmap.imagery.scene import Scene


def open_spec(spec: SceneSpec) -> Scene:
    return Raster.open(spec)


def paths(spec: SceneSpec) -> list[str]:
    """The files and folders that the config names for this scene."""
    return [spec.path] if spec.path else []


def fingerprint(spec: SceneSpec) -> list[Any]:
    """Changes whenever one of the scene's files does."""
    return [gdal.fingerprint(path) for path in paths(spec)]


def size(spec: SceneSpec) -> int:
    """Roughly how many bytes the scene's files hold."""
    return sum(Path(path).stat().st_size for path in paths(spec))
