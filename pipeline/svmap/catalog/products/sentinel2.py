"""Read Sentinel-2 Level 1C and 2A.

The band files are read directly: GDAL's own driver ignores the radiometric offset, and reads a
missing band as zeros.
"""

import re
from xml.etree import ElementTree

from svmap.catalog.products import Band, Locate, Product
from svmap.catalog.spec import MaskSpec

METADATA = r"MTD_MSIL(1C|2A)\.xml"

# In the order of the metadata's band_id.
_NAMES = {
    "B01": "coastal",
    "B02": "blue",
    "B03": "green",
    "B04": "red",
    "B05": "rededge1",
    "B06": "rededge2",
    "B07": "rededge3",
    "B08": "nir",
    "B8A": "nir08",
    "B09": "nir09",
    "B10": "cirrus",
    "B11": "swir1",
    "B12": "swir2",
}
_ATMOSPHERIC = ("coastal", "nir09", "cirrus")
# No data, defective, cloud shadow, cloud of medium and high probability, and cirrus.
_SCL_INVALID = (0, 1, 3, 8, 9, 10)
_OPAQUE_AND_CIRRUS = "1-2"  # Level 1C has this mask from baseline 04.00. Its third band is snow.
_SATURATED = 65_535


def describe(path: str, metadata: bytes, locate: Locate) -> Product:
    files: dict[str, dict[float, str]] = {}
    offsets, steps, extension, granule = {}, None, ".jp2", ""
    for element in ElementTree.fromstring(metadata).iter():
        tag = element.tag.rpartition("}")[2].removeprefix("L2A_")
        text = (element.text or "").strip()
        if "imageFormat" in element.attrib:  # A granule's, whose files follow.
            extension = ".tif" if element.attrib["imageFormat"].lower() == "geotiff" else ".jp2"
        elif tag.startswith("IMAGE_FILE") and (match := re.search(r"_(\w{3})(?:_(\d\d)m)?$", text)):
            files.setdefault(match[1], {})[float(match[2] or 0)] = locate(text + extension)
            granule = text.partition("IMG_DATA/")[0]
        elif tag in ("QUANTIFICATION_VALUE", "BOA_QUANTIFICATION_VALUE"):
            steps = float(text)
        elif tag in ("RADIO_ADD_OFFSET", "BOA_ADD_OFFSET"):
            offsets[int(element.attrib["band_id"])] = float(text)
    if steps is None or not files.keys() & _NAMES:
        raise KeyError("QUANTIFICATION_VALUE" if steps is None else "IMAGE_FILE")

    bands = {}
    for number, (code, name) in enumerate(_NAMES.items()):
        if code in files:
            offset = offsets[number] if offsets else 0
            bands[name] = Band(files[code], 1 / steps, offset / steps, name in _ATMOSPHERIC)
    quality = None
    if classes := files.get("SCL"):
        quality = MaskSpec(path=classes[min(classes)], invalid=_SCL_INVALID)
    elif clouds := locate.if_present(f"{granule}QI_DATA/MSK_CLASSI_B00{extension}"):
        quality = MaskSpec(path=clouds, band=_OPAQUE_AND_CIRRUS, invalid=(1,))
    return Product(path, bands, quality, valid_range=(0, _SATURATED - 1))
