"""Recognise other programs' own formats, and say how to convert them."""

from pathlib import Path

from svmap.errors import InputError

_MATLAB = (
    "a MATLAB file",
    "Save its array as a TIFF, with MATLAB's geotiffwrite or imwrite. In Python, pass the array "
    "from scipy.io.loadmat to `svmap.train`, with an image's bands first.",
)
_SCP = (
    "a training input of the Semi-Automatic Classification Plugin",
    "In that plugin, export its ROIs as a GeoPackage or a shapefile.",
)
_ENVI = (
    "a file of ENVI's regions or vectors",
    "In ENVI, export them as a shapefile, or make a classification image from the ROIs.",
)
_BY_SUFFIX = {
    ".mat": _MATLAB,
    ".scp": _SCP,
    ".scpx": _SCP,
    ".roi": _ENVI,
    ".evf": _ENVI,
    ".xls": ("an Excel 97-2003 workbook", "Save it as .xlsx."),
}
_ENVI_MARKS = (b"; ENVI Output of ROIs", b"; Number of ROIs", b"<RegionsOfInterest")


def refuse_foreign(path: str) -> None:
    """Raise an error if the file is in a known format that GDAL does not read."""
    try:
        with (file := Path(path)).open("rb") as stream:
            head = stream.read(256)
    except OSError:  # Its reader will report that.
        return
    is_envi = any(mark in head for mark in _ENVI_MARKS)
    if found := _ENVI if is_envi else _BY_SUFFIX.get(file.suffix.lower()):
        raise InputError(f"{path} is {found[0]}, which svmap does not read. {found[1]}")
