"""Pair Planet's images with their usable data masks (UDM2), which are delivered beside them."""

import re
from pathlib import Path

from svmap.catalog.products import Package
from svmap.catalog.spec import MaskSpec, SceneSpec
from svmap.errors import InputError, listing

_MASK = re.compile(r".+_udm2?(_\w+)?\.tiff?", re.IGNORECASE)
# As in 20240614_093012_12_24a5_3B_AnalyticMS_SR_8b_harmonized_clip. The tools are the order's.
_IMAGE = re.compile(
    r"(?P<item>.+?)(?P<asset>_(?:analytic|visual|pansharpened|panchromatic|bgrn)[a-z]*)\w*?"
    r"(?P<tools>(?:_clip|_reproject|_file_format|_bandmath|_coregister\w*?)*)",
    re.IGNORECASE,
)
_OBSCURED = "3-6"  # the bands of shadow, light haze, heavy haze and cloud; snow is a land cover


def is_mask(path: str | Path) -> bool:
    return bool(_MASK.fullmatch(Path(path).name))


def with_mask(spec: SceneSpec) -> SceneSpec:
    """Turn a Planet image, or its folder or zip, into the image and its mask. Others stay."""
    if not spec.path or is_mask(spec.path):
        return spec
    image, mask = spec.path, None
    if image.lower().endswith((".tif", ".tiff")):
        mask = next((name for name in _mask_names(image) if Path(name).is_file()), None)
    elif (image.lower().endswith(".zip") or Path(image).is_dir()) and (
        package := Package.at(image)
    ):
        files = {f"{package.root}/{member}" for member in package.members}
        pairs = {
            file: found[0]
            for file in sorted(files)
            if file.lower().endswith((".tif", ".tiff")) and not is_mask(file)
            if (found := [name for name in _mask_names(file) if name in files])
        }
        if len(pairs) > 1:
            raise InputError(
                f"{image} holds several Planet images: {listing(Path(p).name for p in pairs)}. "
                "Name one, or use a `glob` of them, by itself or in a `mosaic`."
            )
        image, mask = next(iter(pairs.items()), (image, None))
    if not mask:
        return spec
    rule = spec.mask or MaskSpec(path=mask, band=_OBSCURED, invalid=(1,))
    return spec.model_copy(update={"path": image, "mask": rule})


def _mask_names(image: str) -> list[str]:
    folder, slash, name = image.rpartition("/")
    stems = [f"{Path(name).stem}_udm2"]
    if parts := _IMAGE.fullmatch(Path(name).stem):
        item, asset, tools = parts.groups()
        stems += [f"{item}{asset}_udm2{tools}", f"{item}_udm2{tools}", f"{item}_udm2"]
    return [f"{folder}{slash}{stem}{Path(name).suffix}" for stem in stems]
