"""The sidecars that give a map its class names in GDAL, ArcGIS and QGIS."""

from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from svmap.labels.legend import Class, Legend
from svmap.raster.gdal import CLASS_TAG


def rgb(entry: Class) -> tuple[int, ...]:
    assert entry.color is not None
    return tuple(bytes.fromhex(entry.color[1:]))


def class_tags(legend: Legend) -> dict[str, str]:
    """Return the metadata with which a map keeps its class names, even without its sidecars."""
    return {f"{CLASS_TAG}{entry.code}": entry.name for entry in legend.classes}


def sidecars(map_path: Path, legend: Legend) -> dict[Path, bytes]:
    """Return the two files that go beside a map."""
    return {
        Path(f"{map_path}.aux.xml"): _aux_xml(legend),
        map_path.with_suffix(".qml"): _qml(legend),
    }


def _aux_xml(legend: Legend) -> bytes:
    """Write GDAL's category names, listed by code from 0, and a raster attribute table."""
    root = Element("PAMDataset")
    band = SubElement(root, "PAMRasterBand", band="1")
    names = {entry.code: entry.name for entry in legend.classes}
    categories = SubElement(band, "CategoryNames")
    for code in range(max(names) + 1):
        SubElement(categories, "Category").text = names.get(code, "")

    table = SubElement(band, "GDALRasterAttributeTable", tableType="thematic")
    # Name, GDALRATFieldType, GDALRATFieldUsage
    columns = [("Value", 0, 5), ("Class", 2, 2), ("Red", 0, 6), ("Green", 0, 7), ("Blue", 0, 8)]
    for index, column in enumerate(columns):
        definition = SubElement(table, "FieldDefn", index=str(index))
        for tag, value in zip(("Name", "Type", "Usage"), column, strict=True):
            SubElement(definition, tag).text = str(value)
    for index, entry in enumerate(legend.classes):
        row = SubElement(table, "Row", index=str(index))
        for cell in (entry.code, entry.name, *rgb(entry)):
            SubElement(row, "F").text = str(cell)
    return _document(root)


def _qml(legend: Legend) -> bytes:
    root = Element("qgis", version="3.22", styleCategories="Symbology")
    pipe = SubElement(root, "pipe")
    renderer = SubElement(
        pipe, "rasterrenderer", type="paletted", band="1", opacity="1", alphaBand="-1"
    )
    palette = SubElement(renderer, "colorPalette")
    for entry in legend.classes:
        look = {"value": str(entry.code), "label": entry.name, "color": str(entry.color)}
        SubElement(palette, "paletteEntry", look, alpha="255")
    return _document(root)


def _document(root: Element) -> bytes:
    indent(root)
    return (tostring(root, encoding="unicode") + "\n").encode()
