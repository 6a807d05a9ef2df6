"""From the config's description of a scene to the scene, and to the files behind it."""

import contextlib
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from svmap.catalog.products import find_product
from svmap.catalog.products.product import Product
from svmap.catalog.spec import MaskSpec, SceneSpec
from svmap.errors import InputError, counted
from svmap.files import stamp
from svmap.raster import gdal
from svmap.raster.adjust import Adjusted, Flags
from svmap.raster.bands import Bands
from svmap.raster.file import Raster, StoredValues
from svmap.raster.fingerprint import fingerprint
from svmap.raster.mosaic import Mosaic
from svmap.raster.source import Scene, View
from svmap.raster.stack import Stack, Unreadable
from svmap.settings import file_behind

if TYPE_CHECKING:
    from svmap.raster.arrays import ArrayScene

_AS_STORED = {"nodata": "none", "valid_range": None, "scale": 1, "offset": 0}


def open_spec(spec: "SceneSpec | ArrayScene") -> Scene:
    """Open a scene, reading only headers and metadata. An array is open already."""
    if not isinstance(spec, SceneSpec):
        return spec
    product = find_product(spec.path) if spec.path else None
    scene = _product(spec, product) if product else _form(spec)
    bands, notes = _renamed(spec, scene.bands), list(scene.notes)
    rule = spec.mask if isinstance(spec.mask, MaskSpec) and not _masks_entries(spec) else None
    if product:
        title = Path(str(spec.path)).name
        rule = _product_mask(spec, product, rule)
        cloudy = ["has no cloud mask, so its clouds are mapped too"] * (not rule and not spec.mask)
        notes += [f"{title} {note}." for note in (*product.notes, *cloudy)]
    if rule and rule.band and not rule.path:
        bands = replace(
            bands, optional=(*bands.optional, bands.names[bands.one("mask.band", rule.band)])
        )
    mask = _mask(spec, rule) if rule else None
    resolution = spec.resolution if isinstance(scene, Raster) else None  # The others resample.
    if not (mask or resolution or spec.clip or product) and bands == scene.bands:
        return scene
    return Adjusted(scene, bands, notes, mask, resolution, spec.clip)


def _form(spec: SceneSpec) -> Scene:
    if spec.stack:
        entries = {key: _handed_down(spec, entry) for key, entry in spec.stack.items()}
        return Stack(
            {key: _or_unreadable(entry) for key, entry in entries.items()}, spec.resolution
        )
    if spec.entries:
        scenes = [
            (
                Path(entry.path).name if entry.path else f"entry {number}",
                open_spec(_handed_down(spec, entry)),
            )
            for number, entry in enumerate(spec.entries, 1)
        ]
        return Mosaic(scenes, median=bool(spec.composite), resolution=spec.resolution)
    path = gdal.dataset_at(str(spec.path))
    with gdal.opened(path) as dataset:
        if dataset.count or not (variables := gdal.variables(dataset)):
            stored = StoredValues(*(getattr(spec, key) for key in StoredValues._fields))
            return Raster.of(dataset, path, stored)
    stack = {name: SceneSpec(path=part) for name, part in variables.items()}
    return _form(spec.model_copy(update={"path": None, "mask": None, "stack": stack}))


def _or_unreadable(spec: SceneSpec) -> Scene:
    try:
        return open_spec(spec)
    except InputError as error:
        return Unreadable(error)


def _masks_entries(spec: SceneSpec) -> bool:
    """Whether the mask is meant for each entry: cloud has to go before dates are joined."""
    if not spec.entries or not isinstance(spec.mask, MaskSpec):
        return bool(spec.entries)
    return not spec.mask.path and not (spec.stack and spec.mask.band)


def _handed_down(spec: SceneSpec, entry: SceneSpec) -> SceneSpec:
    """An entry with the keys of the scene round it, except where it has its own."""
    keys = [
        *StoredValues._fields,
        *["mask"] * _masks_entries(spec),
        *["band_names"] * (not spec.stack),
    ]
    return entry.model_copy(update={k: getattr(spec, k) for k in keys if getattr(entry, k) is None})


def _renamed(spec: SceneSpec, bands: Bands) -> Bands:
    if not spec.band_names:
        return bands
    if len(spec.band_names) != len(bands.names):
        advice = " For each date's, put `band_names` inside the `stack`." * bool(spec.stack)
        raise InputError(
            f"{spec.path or 'The scene'} has {counted(len(bands.names), 'band')}, but `band_names` "
            f"lists {len(spec.band_names)}. Give one name for each band.{advice} "
            f"{bands.trouble}".rstrip()
        )
    new = dict(zip(bands.names, spec.band_names, strict=True))
    return replace(
        bands,
        names=spec.band_names,
        named=True,
        optional=tuple(map(new.__getitem__, bands.optional)),
    )


def _product(spec: SceneSpec, product: Product) -> Scene:
    """A stack of band files, with the metadata's units unless the config has others."""
    entries = {}
    for name, band in product.bands.items():
        own: dict[str, Any] = {
            "nodata": 0,
            "valid_range": product.valid_range,
            "scale": band.scale,
            "offset": band.offset,
        }
        own |= {
            key: getattr(spec, key)
            for key in StoredValues._fields
            if getattr(spec, key) is not None
        }
        if own["scale"] and math.isfinite(own["scale"] + own["offset"]):
            entries[name] = _or_unreadable(SceneSpec(path=band.file(spec.resolution), **own))
        else:  # As for a sensor that was off. That matters only if the band is in use.
            why = (
                f"{product.metadata} has no usable scale for the band {name}. Leave that band out."
            )
            entries[name] = Unreadable(InputError(why))
    stack = Stack(entries, spec.resolution)
    optional = tuple(name for name, band in product.bands.items() if band.optional)
    return Adjusted(stack, replace(stack.bands, optional=optional, trouble=""), ())


def _product_mask(spec: SceneSpec, product: Product, rule: MaskSpec | None) -> MaskSpec | None:
    if spec.mask is None:
        return product.quality
    if rule and not rule.path and not rule.band and product.quality:
        return rule.model_copy(update={"path": product.quality.path})
    return rule


def _mask(spec: SceneSpec, rule: MaskSpec) -> Callable[[], View]:
    if not rule.path and not rule.band:
        raise InputError(
            f"{spec.path} has no quality band of its own. Give `mask` a `path` or `band`."
        )

    def view() -> View:
        holder = SceneSpec(path=rule.path) if rule.path else spec
        try:
            scene = open_spec(_as_stored(holder))
            band = scene.view([scene.bands.one("mask.band", rule.band or "1")])
            if not rule.path:
                return Flags(band, rule.invalid, rule.bits)
            with gdal.opened(gdal.dataset_at(rule.path)) as dataset:
                # A tag of 0 is passed over, because in most masks 0 means clear.
                tag = (dataset.nodata,) if dataset.nodata else ()
            return Flags(band, (*rule.invalid, *tag), rule.bits)
        except InputError as error:
            raise InputError(f"{error} It is the mask; `mask: none` does without one.") from None

    return view


def _as_stored(spec: SceneSpec) -> SceneSpec:
    stack = spec.stack and {key: _as_stored(entry) for key, entry in spec.stack.items()}
    return spec.model_copy(
        update={**_AS_STORED, "mask": "none", "clip": None, "resolution": None, "stack": stack}
    )


def scene_paths(spec: SceneSpec) -> Iterator[str]:
    """The files and folders that the config names for this scene."""
    mask = spec.mask.path if isinstance(spec.mask, MaskSpec) else None
    yield from (file_behind(path) for path in (spec.path, mask, spec.clip) if path)
    for entry in spec.entries:
        yield from scene_paths(entry)


def fingerprint_scene(spec: SceneSpec) -> tuple[list[Any], int]:
    """A value that changes whenever one of the scene's files does, and their size in bytes."""
    found: list[Any] = []
    for path in scene_paths(spec):
        product = None
        with contextlib.suppress(InputError):  # Its reader will report that.
            product = find_product(path)
        if product:
            found += [
                [file, stamp(Path(file))]
                for file in (path, *product.files())
                if not Path(file).is_dir()
            ]
        else:
            found += fingerprint(path if Path(path).suffix != ".hdr" else gdal.dataset_at(path))
    return found, sum(state[0] for _, state, *_ in found if state)
