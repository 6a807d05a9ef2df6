"""Sort the files that `svmap init` is given into one scene and its labels."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from svmap.catalog import planet
from svmap.catalog.globs import scene_name
from svmap.catalog.products import find_product
from svmap.catalog.scenes import open_spec
from svmap.catalog.spec import SceneSpec
from svmap.errors import InputError, listing
from svmap.labels.guess import distinct_words, shared_words
from svmap.labels.mask import MaskLabels
from svmap.labels.spec import LabelSpec
from svmap.labels.table import is_table
from svmap.raster.bands import Bands
from svmap.raster.gdal import opened
from svmap.raster.grid import Grid
from svmap.raster.warp import Alignment

_SAME_PLACE = 0.8  # the share that dates of one scene have in common, and neighbours do not


class _Image(NamedTuple):
    path: str
    bands: Bands
    grid: Grid

    @classmethod
    def at(cls, path: str) -> "_Image":
        scene = open_spec(SceneSpec(path=path))
        return cls(path, scene.bands, scene.view(scene.bands.usual[:1] or [0]).grid)

    def covers(self, other: "_Image") -> bool:
        if not (self.grid.has_lattice and other.grid.has_lattice):
            return True
        part = Alignment(self.grid, other.grid).footprint
        pixels = part.height * part.width if part else 0
        return pixels >= _SAME_PLACE * other.grid.height * other.grid.width


def split(files: Sequence[str]) -> tuple[Sequence[str], Sequence[str]]:
    """Return the images, and the labels: the last file, and any before it that can be no image."""
    first = len(files) - 1
    masks_of_one_class = first > 1 and is_one_class_mask(files[first])
    while first > 1 and (
        (not find_product(file := files[first - 1]) and is_table(file))
        or (masks_of_one_class and is_one_class_mask(file))
    ):
        first -= 1
    return files[:first], files[first:]


def is_one_class_mask(path: str) -> bool:
    with contextlib.suppress(InputError), opened(path) as dataset:
        spec = LabelSpec(scene="-", labels=path, ignore=("0",))
        return len(MaskLabels(spec, None, Grid.of(dataset), False, False).inventory.spellings) == 1
    return False


def scene_of(paths: Sequence[str]) -> tuple[str, Any]:
    """Name and describe the scene that images make: a stack, or a mosaic if they are neighbours."""
    paths = [path for path in paths if not planet.is_mask(path)] or paths  # Its image finds it.
    if len(paths) == 1:
        return scene_name(Path(paths[0])), paths[0]
    name = shared_words([scene_name(Path(path)) for path in paths])[0].strip("_-. ") or "scene"
    images = [_Image.at(path) for path in paths]
    tiles = _tiles(images)
    if len({frozenset(_band_counts(tile).items()) for tile in tiles}) > 1:
        if sum(len(tile) > 1 for tile in tiles) > 1:
            found = "; ".join(listing(Path(image.path).name for image in own) for own in tiles)
            raise InputError(
                f"These files are of {len(tiles)} places, which do not have the same bands: "
                f"{found}. For a `mosaic`, give the same band files of each."
            )
        tiles = []
    if len(tiles) < 2:
        return name, {"stack": _stack(images)}
    mosaic = {"mosaic": [{"stack": _stack(t)} if len(t) > 1 else t[0].path for t in tiles]}
    wide = [image for image in images if not any(image in tile for tile in tiles)]
    layers = {scene_name(Path(image.path)): image.path for image in wide}
    return name, {"stack": {"mosaic": mosaic, **layers}} if layers else mosaic


def _tiles(images: Sequence[_Image]) -> list[list[_Image]]:
    """Group images by their place, leaving out wider layers, such as terrain."""
    places: list[list[_Image]] = []
    for image in images:
        same = (own for own in places if own[0].covers(image) and image.covers(own[0]))
        if place := next(same, None):
            place.append(image)
        else:
            places.append([image])
    return [
        place
        for place in places
        if not any(place[0].covers(other[0]) for other in places if other is not place)
    ]


def _band_counts(tile: Sequence[_Image]) -> dict[str, int]:
    keys = map(str.casefold, _stack(tile)) if len(tile) > 1 else [""]
    return {key: len(image.bands.usual) for key, image in zip(keys, tile, strict=True)}


def _stack(images: Sequence[_Image]) -> dict[str, str]:
    keys = distinct_words([scene_name(Path(image.path)) for image in images])
    letter = "b" if len(images[0].bands.names) == 1 else "date"
    keys = [f"{letter}{key}" if key.isdigit() else key for key in keys]
    if len({key.casefold() for key in keys}) < len(keys):
        keys = [f"{letter}{k + 1}" for k in range(len(keys))]
    return {key: image.path for key, image in zip(keys, images, strict=True)}
