"""Open the scene that a config describes, and list the files behind it."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pyproj import CRS

from svmap.catalog import planet
from svmap.catalog.products import Product, find_product
from svmap.catalog.spec import MaskSpec, SceneSpec
from svmap.errors import InputError, counted
from svmap.files import stamp
from svmap.raster import cubes, gdal
from svmap.raster.adjust import Adjusted, Flags
from svmap.raster.bands import Bands
from svmap.raster.file import Raster
from svmap.raster.fingerprint import fingerprint
from svmap.raster.mosaic import Mosaic
from svmap.raster.source import Scene, View
from svmap.raster.stack import Stack, Unreadable
from svmap.settings import file_behind

if TYPE_CHECKING:
    from svmap.raster.arrays import ArrayScene


def open_spec(spec: "SceneSpec | ArrayScene") -> Scene:
    """Open a scene, reading only headers and metadata. An array is open already."""
    if not isinstance(spec, SceneSpec):
        return spec
    if spec.path and planet.is_mask(spec.path):
        raise InputError(
            f"{spec.path} is Planet's mask of unusable pixels. Name the image beside it, which is "
            "then masked by it."
        )
    return _open(spec)


def _open(spec: SceneSpec) -> Scene:
    product = find_product(spec.path) if spec.path else None
    spec = spec if product else planet.with_mask(spec)
    scene = _open_product(spec, product) if product else _open_files(spec)
    bands, notes = _renamed(spec, scene.bands), list(scene.notes)
    rule = spec.mask if isinstance(spec.mask, MaskSpec) and not _masks_entries(spec) else None
    if product:
        title = Path(str(spec.path)).name
        rule = _product_mask(spec, product, rule)
        notes += [f"{title} {note}." for note in product.notes]
        if not rule and not spec.mask:
            notes.append(f"{title} has no cloud mask, so its clouds are mapped too.")
    if rule and not rule.path and not rule.band:
        raise InputError(
            f"{spec.path} has no quality band of its own. Give `mask` a `path` or `band`."
        )
    if rule and rule.band and not rule.path:
        quality = (bands.names[at] for at in bands.some("mask.band", [rule.band]))
        bands = replace(bands, optional=(*bands.optional, *quality))
    if spec.path and planet.is_mask(spec.path):  # As an entry of a stack.
        bands = replace(bands, optional=bands.names)
    masks = partial(_masks, spec, rule, product) if rule or product else None
    # Stacks and mosaics resample by themselves.
    resolution = None if spec.entries or product or isinstance(scene, Stack) else spec.resolution
    if not (masks or resolution or spec.clip) and bands == scene.bands:
        return scene
    return Adjusted(scene, bands, notes, masks, resolution, spec.clip)


def _open_files(spec: SceneSpec) -> Scene:
    entries = [_handed_down(spec, entry) for entry in spec.entries]
    if spec.stack:
        by_name = dict(zip(spec.stack, map(_or_unreadable, entries), strict=True))
        return Stack(by_name, spec.resolution)
    if entries:
        entries = [e for e in entries if not (e.path and planet.is_mask(e.path))] or entries
        titles = (Path(e.path).name if e.path else f"entry {k}" for k, e in enumerate(entries, 1))
        scenes = list(zip(titles, map(open_spec, entries), strict=True))
        return Mosaic(scenes, median=bool(spec.composite), resolution=spec.resolution)
    path = gdal.dataset_at(str(spec.path))
    with gdal.opened(path) as dataset:
        if dataset.count or not (variables := cubes.variables(dataset)):
            file = Raster.of(dataset, path, spec.overrides, spec.crs and CRS(spec.crs).to_wkt())
            if dataset.driver in cubes.DRIVERS and cubes.upright(file.grid) != file.grid:
                return Adjusted(file, file.bands, file.notes, north_up=True)
            return file
    stack = {name: SceneSpec(path=part) for name, part in variables.items()}
    return _open_files(spec.model_copy(update={"path": None, "mask": None, "stack": stack}))


def _or_unreadable(spec: SceneSpec) -> Scene:
    try:
        return _open(spec)
    except InputError as error:
        return Unreadable(error)


def _masks_entries(spec: SceneSpec) -> bool:
    """Tell whether the mask is meant for each entry: cloud has to go before dates are joined."""
    if not spec.entries or not isinstance(spec.mask, MaskSpec):
        return bool(spec.entries)
    return not spec.mask.path and not (spec.stack and spec.mask.band)


def _handed_down(spec: SceneSpec, entry: SceneSpec) -> SceneSpec:
    """Give an entry the keys of the scene round it, except where it has its own."""
    shared = spec.overrides | {"crs": spec.crs}
    if _masks_entries(spec):
        shared["mask"] = spec.mask
    if not spec.stack:
        shared["band_names"] = spec.band_names
    return entry.model_copy(update={k: v for k, v in shared.items() if getattr(entry, k) is None})


def _renamed(spec: SceneSpec, bands: Bands) -> Bands:
    if not spec.band_names:
        return bands
    if len(spec.band_names) != len(bands.names):
        advice = " For each date's, put `band_names` inside the `stack`." if spec.stack else ""
        raise InputError(
            f"{spec.path or 'The scene'} has {counted(len(bands.names), 'band')}, but `band_names` "
            f"lists {len(spec.band_names)}. Give one name for each band.{advice} "
            f"{bands.trouble}".rstrip()
        )
    return replace(bands.renamed(spec.band_names), nameless=(), roles=(), numbered=())


def _open_product(spec: SceneSpec, product: Product) -> Scene:
    """Stack a product's band files, in the metadata's units unless the config has others."""
    entries = {}
    for name, band in product.bands.items():
        own: dict[str, Any] = {"scale": band.scale, "offset": band.offset}
        own |= {"nodata": 0, "valid_range": product.valid_range, "crs": spec.crs} | spec.overrides
        if own["scale"] and math.isfinite(own["scale"] + own["offset"]):
            entries[name] = _or_unreadable(SceneSpec(path=band.file(spec.resolution), **own))
        else:  # As for a sensor that was off. That matters only if the band is in use.
            why = f"{product.metadata} has no usable scale for the band {name}."
            entries[name] = Unreadable(InputError(f"{why} Leave that band out."))
    stack = Stack(entries, spec.resolution)
    optional = tuple(name for name, band in product.bands.items() if band.optional)
    return Adjusted(stack, Bands(stack.bands.names, named=True, optional=optional), ())


def _product_mask(spec: SceneSpec, product: Product, rule: MaskSpec | None) -> MaskSpec | None:
    if spec.mask is None:
        return product.quality
    if rule and not rule.path and not rule.band and product.quality:
        return rule.model_copy(update={"path": product.quality.path, "band": product.quality.band})
    return rule


def _masks(
    spec: SceneSpec, rule: MaskSpec | None, product: Product | None, bands: Sequence[int]
) -> Iterator[View]:
    if rule:
        yield _mask(spec, rule)
    if product and product.defects and spec.mask != "none":
        bits = [band.saturation_bit for band in product.bands.values()]
        in_use = (bit for band in bands if (bit := bits[band]) is not None)
        defects = product.defects.model_copy(update={"bits": (*product.defects.bits, *in_use)})
        yield _mask(spec, defects)


def _mask(spec: SceneSpec, rule: MaskSpec) -> View:
    holder, invalid = spec, rule.invalid
    try:
        if rule.path:
            with gdal.opened(gdal.dataset_at(rule.path)) as dataset:
                holder = SceneSpec(path=rule.path, crs=None if dataset.crs else spec.crs)
                # A tag of 0 is passed over, because in most masks 0 means clear.
                invalid += (dataset.nodata,) if dataset.nodata else ()
        scene = _open(_as_stored(holder))
        flags = scene.view(scene.bands.some("mask.band", [rule.band or "1"]))
        return Flags(flags, invalid, rule.bits)
    except InputError as error:
        raise InputError(f"{error} It is the mask; `mask: none` does without one.") from None


def _as_stored(spec: SceneSpec) -> SceneSpec:
    stack = spec.stack and {key: _as_stored(entry) for key, entry in spec.stack.items()}
    unset = dict.fromkeys(["valid_range", "clip", "resolution"])
    raw = {"nodata": "none", "scale": 1, "offset": 0, "mask": "none", "stack": stack}
    return spec.model_copy(update=unset | raw)


def scene_paths(spec: SceneSpec) -> Iterator[str]:
    """Yield the files and folders that the config names for this scene."""
    mask = spec.mask.path if isinstance(spec.mask, MaskSpec) else None
    yield from (file_behind(path) for path in (spec.path, mask, spec.clip) if path)
    for entry in spec.entries:
        yield from scene_paths(entry)


def fingerprint_scene(spec: SceneSpec) -> tuple[list[Any], int]:
    """Return a value that changes with any of the scene's files, and their size in bytes."""
    stamps: list[Any] = []
    for path in scene_paths(spec):
        product = None
        with contextlib.suppress(InputError):  # Its reader will report that.
            product = find_product(path)
            if not product and isinstance(
                mask := planet.with_mask(SceneSpec(path=path)).mask, MaskSpec
            ):
                stamps.append([mask.path, stamp(Path(str(mask.path)))])
        if product:
            files = (file for file in (path, *product.files()) if not Path(file).is_dir())
            stamps += [[file, stamp(Path(file))] for file in files]
        else:
            stamps += fingerprint(path if Path(path).suffix != ".hdr" else gdal.dataset_at(path))
    return stamps, sum(state[0] for _, state, *_ in stamps if state)
