"""Read Landsat 1 to 9, Level 1 and 2, by their MTL file."""

import json
import math
import re
from collections.abc import Iterator
from xml.etree import ElementTree

from svmap.catalog.products import Band, Locate, Product
from svmap.catalog.spec import MaskSpec

METADATA = r".*_MTL\.(txt|xml|json)"

_MAPPER = {"1": "blue", "2": "green", "3": "red", "4": "nir", "5": "swir1"}
_MAPPER |= {"6": "thermal", "6_VCID_1": "thermal", "ST_B6": "thermal", "7": "swir2", "8": "pan"}
_IMAGER = {"1": "coastal", "2": "blue", "3": "green", "4": "red", "5": "nir", "6": "swir1"}
_IMAGER |= {"7": "swir2", "8": "pan", "9": "cirrus", "10": "thermal", "ST_B10": "thermal"}
_IMAGER |= {"11": "thermal2"}
_SCANNER = {"1": "green", "2": "red", "3": "rededge2", "4": "nir"}
_EARLY_SCANNER = {str(int(code) + 3): name for code, name in _SCANNER.items()}  # Landsat 1 to 3
_NAMES = {"TM": _MAPPER, "ETM": _MAPPER, "OLI": _IMAGER, "OLI_TIRS": _IMAGER, "MSS": _SCANNER}
_OPTIONAL = ("coastal", "pan", "cirrus", "thermal", "thermal2")

_QA_PIXEL_BITS = (0, 1, 2, 3, 4)  # fill, dilated cloud, cirrus, cloud, shadow
_COLLECTION_1_BITS = (0, 4, 8)  # fill, cloud, and shadow of medium or high confidence
_RADSAT_BITS = (9, 11)  # a dropped pixel, and one that terrain hides from the sensor
_SATURATION_BITS = {str(n): n - 1 for n in (1, 2, 3, 4, 5, 6, 7, 9)} | {"6_VCID_1": 5, "ST_B6": 5}


def describe(path: str, metadata: bytes, locate: Locate) -> Product:
    entries = list(_entries(metadata))
    surface = any(group.startswith("LEVEL2_") for group, _, _ in entries)
    # Level 2 repeats its Level 1 source's files and factors, under the same keys.
    mtl = {k: v for group, k, v in entries if not (surface and group.startswith("LEVEL1_"))}

    bands, in_radiance, names = {}, False, _NAMES[mtl["SENSOR_ID"]]
    if names is _SCANNER and (
        mtl.get("SPACECRAFT_ID", "")[-1:] in ("1", "2", "3") or "FILE_NAME_BAND_7" in mtl
    ):
        names = _EARLY_SCANNER
    for code, name in names.items():
        if file := mtl.get(f"FILE_NAME_BAND_{code}"):
            kinds = ("REFLECTANCE", "TEMPERATURE", "RADIANCE")
            kind = next((kind for kind in kinds if f"{kind}_MULT_BAND_{code}" in mtl), kinds[0])
            scale, offset = (float(mtl[f"{kind}_{term}_BAND_{code}"]) for term in ("MULT", "ADD"))
            if kind == "REFLECTANCE" and not surface:
                sun = math.sin(math.radians(float(mtl["SUN_ELEVATION"])))
                scale, offset = scale / sun, offset / sun
            in_radiance |= kind == "RADIANCE" and name not in _OPTIONAL
            bands[name] = Band(
                {0: locate(file)}, scale, offset, name in _OPTIONAL, _SATURATION_BITS.get(code)
            )
    if not bands:
        raise KeyError("FILE_NAME_BAND_1")

    quality = None
    if file := mtl.get("FILE_NAME_QUALITY_L1_PIXEL"):
        quality = MaskSpec(path=locate(file), bits=_QA_PIXEL_BITS)
    elif mtl.get("COLLECTION_NUMBER") == "01" and (file := mtl.get("FILE_NAME_BAND_QUALITY")):
        quality = MaskSpec(path=locate(file), bits=_COLLECTION_1_BITS)
    notes = ["has no reflectance factors, so its values are radiance"] if in_radiance else []
    defects = None
    if file := mtl.get("FILE_NAME_QUALITY_L1_RADIOMETRIC_SATURATION"):
        if found := locate.if_present(file):
            defects = MaskSpec(path=found, bits=_RADSAT_BITS)
        else:
            notes.append("lacks its QA_RADSAT file, so saturated pixels are mapped too")
    return Product(path, bands, quality, notes=notes, defects=defects)


def _entries(metadata: bytes) -> Iterator[tuple[str, str, str]]:
    """Yield (group, key, value) from any of the three formats that USGS writes."""
    text = metadata.decode("utf-8-sig").strip()
    if text.startswith("<"):
        for element in ElementTree.fromstring(metadata):
            yield from ((element.tag, child.tag, (child.text or "").strip()) for child in element)
    elif text.startswith("{"):
        for name, values in json.loads(text)["LANDSAT_METADATA_FILE"].items():
            yield from ((name, key, str(value)) for key, value in values.items())
    else:
        if not re.search(r"(?m)^END_GROUP *= *\w*METADATA_FILE", text):
            raise KeyError("END_GROUP")  # It was cut short, perhaps within a number.
        group = ""
        for key, value in re.findall(r'(?m)^[ \t]*(\w+) *= *"?([^"\r\n]*)', text):
            group = value.strip() if key == "GROUP" else group
            yield group, key, value.strip()
