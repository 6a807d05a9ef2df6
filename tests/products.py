"""Small Sentinel-2 and Landsat products, laid out as the real ones are."""

import json

import numpy as np
from affine import Affine

from basecase import TRANSFORM, write_raster

S2_BANDS = [
    "B01",
    "B02",
    "B03",
    "B04",
    "B05",
    "B06",
    "B07",
    "B08",
    "B8A",
    "B09",
    "B10",
    "B11",
    "B12",
]
S2_METRES = dict(zip(S2_BANDS, [60, 10, 10, 10, 20, 20, 20, 10, 20, 60, 60, 20, 20], strict=True))


def sentinel2(folder, reflectance, level="2A", offset=-1000, scl=None, geotiff=False):
    """`reflectance(band)` gives ten-thousandths at 10 m, in a shape that 60 m pixels fill."""
    files = []

    def write(band, metres, values):
        place = f"R{metres}m/T33_{band}_{metres}m" if level == "2A" else f"T33_{band}"
        files.append(f"GRANULE/L{level}_T33/IMG_DATA/{place}")
        step, lossless = metres // 10, {"reversible": True, "quality": 100}
        grid = TRANSFORM @ Affine.scale(step)
        end, options = ("tif", {}) if geotiff else ("jp2", {"driver": "JP2OpenJPEG", **lossless})
        write_raster(
            folder / f"{files[-1]}.{end}", values[::step, ::step], transform=grid, **options
        )

    for band, metres in S2_METRES.items():
        values = reflectance(band)
        stored = np.where(values > 0, values - offset, 0).astype(np.uint16)
        if level == "1C" or band != "B10":
            write(band, metres, stored)
        if level == "2A" and band in ("B02", "B03", "B04"):
            write(band, 20, stored)
    if level == "2A":
        write("SCL", 20, np.full(values.shape, 4, np.uint8) if scl is None else scl)

    steps, shift = ("BOA_", "BOA") if level == "2A" else ("", "RADIO")
    offsets = [
        f'<{shift}_ADD_OFFSET band_id="{k}">{offset}</{shift}_ADD_OFFSET>' for k in range(13)
    ]
    (folder / f"MTD_MSIL{level}.xml").write_text(
        '<n1:Product xmlns:n1="urn:example"><n1:General_Info>'
        + f'<Granule imageFormat="{"GeoTIFF" if geotiff else "JPEG2000"}">'
        + "".join(f"<IMAGE_FILE>{file}</IMAGE_FILE>" for file in files)
        + "</Granule>"
        + f"<{steps}QUANTIFICATION_VALUE>10000</{steps}QUANTIFICATION_VALUE>"
        + "<AOT_QUANTIFICATION_VALUE>1000.0</AOT_QUANTIFICATION_VALUE>"
        + "".join(offsets if offset else [])
        + "</n1:General_Info></n1:Product>"
    )
    return folder


def landsat(
    folder, stored, sensor="OLI_TIRS", level=2, quality=None, form="txt", radsat=None, craft=8
):
    """A Collection 2 product. `stored` holds the values by band number."""
    contents = {"COLLECTION_NUMBER": "02", "FILE_NAME_QUALITY_L1_PIXEL": "LC_QA_PIXEL.TIF"}
    for number, values in stored.items():
        contents[f"FILE_NAME_BAND_{number}"] = f"LC_B{number}.TIF"
        write_raster(folder / f"LC_B{number}.TIF", values.astype(np.uint16))
    clear = np.full(values.shape, 21824)
    write_raster(
        folder / "LC_QA_PIXEL.TIF", (clear if quality is None else quality).astype(np.uint16)
    )

    if radsat is not None:
        contents["FILE_NAME_QUALITY_L1_RADIOMETRIC_SATURATION"] = "LC_QA_RADSAT.TIF"
        write_raster(folder / "LC_QA_RADSAT.TIF", radsat.astype(np.uint16))

    def factors(mult, add):
        terms = {"MULT": mult, "ADD": add}
        return {f"REFLECTANCE_{t}_BAND_{n}": value for n in stored for t, value in terms.items()}

    groups = {
        "PRODUCT_CONTENTS": contents,
        "IMAGE_ATTRIBUTES": {
            "SPACECRAFT_ID": f"LANDSAT_{craft}",
            "SENSOR_ID": sensor,
            "SUN_ELEVATION": "30.0",
        },
    }
    if level == 2:
        groups["LEVEL2_SURFACE_REFLECTANCE_PARAMETERS"] = factors("2.75e-05", "-0.2")
        groups["LEVEL1_PROCESSING_RECORD"] = {
            f"FILE_NAME_BAND_{n}": "absent.TIF" for n in range(1, 12)
        }
    groups["LEVEL1_RADIOMETRIC_RESCALING"] = factors("2.0000E-05", "-0.100000")

    def each(group, entry):
        return "".join(
            group.format(name, "".join(entry.format(*pair) for pair in entries.items()))
            for name, entries in groups.items()
        )

    root = "LANDSAT_METADATA_FILE"
    lines = each("  GROUP = {0}\r\n{1}  END_GROUP = {0}\r\n", '    {} = "{}"\r\n')
    texts = {
        "txt": f"GROUP = {root}\r\n{lines}END_GROUP = {root}\r\nEND\r\n\0\0\0",
        "xml": f"<{root}>{each('<{0}>{1}</{0}>', '<{0}>{1}</{0}>')}</{root}>",
        "json": json.dumps({root: groups}),
    }
    (folder / f"LC_MTL.{form}").write_text(texts[form])
    return folder
