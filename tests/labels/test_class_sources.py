"""Classes that are a file, a layer, a colour, or a row of a raster's attribute table."""

import re

import numpy as np
import pyogrio.raw
import pytest
import rasterio
from scipy import ndimage

import svmap
from basecase import TRUTH, mask, squares
from svmap.analysis.classmap import ClassMap

NAMES = ["forest", "urban", "water"]
BLUE, GREEN, RED = (0, 0, 255), (0, 128, 0), (255, 0, 0)
PAINTS = ["#0000ff", "#008000", "#ff0000"]
BLACK, WHITE = (0, 0, 0), (255, 255, 255)


def assert_base_case(project, names, pixels=80):
    np.testing.assert_array_equal(project.map(), TRUTH)
    assert project.classes("name") == names
    assert project.classes("training_pixels") == [pixels] * 3


def numbered(project, name, k, **options):
    """Write the squares of one class, with only the `id` that QGIS gives a new layer."""
    shapes = [shape.wkb for shape, value in squares() if value == k]
    path, options = project.folder / name, {"geometry_type": "Polygon", **options}
    pyogrio.raw.write(path, np.array(shapes, object), [np.arange(5)], ["id"], **options)
    return path


# Files and layers


@pytest.mark.parametrize("kind", ["files", "layers", "masks"])
def test_an_entry_that_is_one_class(project, kind):
    training = []
    for k, name in enumerate(NAMES, 1):
        entry = {"labels": f"{name}.shp"}
        if kind == "masks":
            entry["labels"] = project.raster(f"{name}.tif", np.uint8(255) * (mask() == k)).name
        else:
            entry = {"labels": "all.gpkg", "layer": name} if kind == "layers" else entry
            numbered(project, entry["labels"], k, layer=name, crs="EPSG:32633")
        training.append({"scene": "a", "class": name, **entry})
    assert_base_case(project.run(training=training), NAMES)
    if kind != "masks":
        unnamed = [{k: v for k, v in entry.items() if k != "class"} for entry in training]
        assert "'id', seems to number the features" in project.refusal(training=unnamed)
        assert "not both" in project.refusal(training=[training[0] | {"field": "id"}])


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_class_as_a_keyword(project):
    scene, keywords = project.folder / "a.tif", [{"class_": 1}, {"class": "2"}, {"class_": 3}]
    paths = [numbered(project, f"{k}.gpkg", k, crs="EPSG:32633") for k in (1, 2, 3)]
    samples = sum(svmap.extract(scene, p, **keys) for p, keys in zip(paths, keywords, strict=True))
    model = svmap.train(samples, model={"C": 10, "gamma": 0.5})
    np.testing.assert_array_equal(model.classify(scene), TRUTH)
    assert svmap.assess(project.raster("map.tif", TRUTH), paths[1], class_=2).accuracy == 1


# Colours


def paint(project, colors, labels=None, name="mask.png"):
    picture = np.array(colors, np.uint8)[mask() if labels is None else labels].transpose(2, 0, 1)
    place = {"driver": "PNG", "crs": None, "transform": None} if name.endswith("png") else {}
    project.train_on(project.raster(name, picture, None, **place))
    return project


@pytest.mark.parametrize(
    "colors",
    [
        [BLACK, BLUE, GREEN, RED],
        [WHITE, BLUE, GREEN, RED],
        [(*color, 255) for color in (BLACK, BLUE, GREEN, RED)],
        [(9, 9, 9, 0), *((*color, 128) for color in (BLUE, GREEN, RED))],
    ],
    ids=["on black", "on white", "opaque", "on a clear layer"],
)
def test_each_painted_colour_is_a_class(project, colors):
    assert_base_case(paint(project, colors).run(), PAINTS)
    with rasterio.open(project.output / "maps/a.tif") as file:
        assert [file.colormap(1)[k][:3] for k in (1, 2, 3)] == [BLUE, GREEN, RED]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_black_and_white_are_classes_where_they_are_no_background(project):
    paint(project, [WHITE, BLACK, GREEN, RED], name="mask.tif").run()
    assert_base_case(project, ["#000000", *PAINTS[1:]])
    paint(project, [BLACK, BLUE, GREEN, WHITE], TRUTH).run()
    assert project.classes("name") == [*PAINTS[:2], "#ffffff"]
    classes = {1: {"name": "forest", "from": "#000000"}}
    paint(project, [RED, BLACK, GREEN, WHITE], TRUTH).run(classes=classes)
    np.testing.assert_array_equal(project.map(), TRUTH)
    samples = svmap.extract(project.folder / "a.tif", project.folder / "mask.png", classes=classes)
    assert (samples + samples).labelled.tolist() == [704, 704, 640]


def test_codes_that_were_saved_as_grey(project):
    assert_base_case(
        paint(project, [[k] * 3 for k in range(4)]).run(), ["class 1", "class 2", "class 3"]
    )


def test_the_edges_of_a_soft_brush_are_no_classes(project):
    labels, colors = mask(), np.array([BLACK, BLUE, GREEN, RED])
    edges = ndimage.grey_dilation(labels, 3) * (labels == 0)
    shades = 4 * (1 + np.indices(labels.shape).sum(axis=0) % 2)
    labels = np.where(edges > 0, edges + shades, labels)
    assert_base_case(paint(project, [*colors, *colors // 2, *colors // 3], labels).run(), PAINTS)
    assert "Skipped 6 colours" in project.notes
    labels = mask()
    labels[0, :8] = 4  # But one thin line of a colour was painted on purpose.
    assert len(paint(project, [*colors, (255, 255, 0)], labels).run().classes("name")) == 4


def test_a_jpeg_is_refused(project):
    picture = np.array([BLACK, BLUE, GREEN, RED], np.uint8)[mask()].transpose(2, 0, 1)
    project.train_on(project.raster("mask.jpg", picture, driver="JPEG"))
    assert "Save the mask as a PNG" in project.refusal()


def outlined():
    return np.where(ndimage.binary_dilation(mask(), np.ones((3, 3))) & (mask() == 0), 255, mask())


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_outline_of_255_is_not_labelled(project):
    project.raster("mask.tif", outlined())
    assert_base_case(project.run(), ["class 1", "class 2", "class 3"])
    assert "255 only outlines the classes" in project.notes
    assert svmap.assess(project.raster("map.tif", TRUTH), project.folder / "mask.tif").accuracy == 1
    assert project.run(classes={255: "hedge"}).classes("training_pixels") == [80, 80, 80, 300]


@pytest.mark.parametrize("kind", ["squares", "stripe", "road", "road across all"])
def test_255_is_a_class_like_any_other(project, kind):
    labels = {"squares": mask((1, 2, 255)), "stripe": np.where(TRUTH == 2, 255, TRUTH)}
    labels = labels.get(kind, mask() if kind == "road" else TRUTH.copy())
    if kind.startswith("road"):
        labels[6] = 255
    project.raster("mask.tif", labels)
    assert project.run().classes("code")[-1] == 255


# Attribute tables


def attribute_table(fields, rows, **binning):
    head = "".join(
        f'<FieldDefn index="{k}"><Name>{name}</Name><Type>{kind}</Type><Usage>{usage}</Usage>'
        "</FieldDefn>"
        for k, (name, kind, usage) in enumerate(fields)
    )
    body = "".join(
        f'<Row index="{k}">' + "".join(f"<F>{cell}</F>" for cell in row) + "</Row>"
        for k, row in enumerate(rows)
    )
    options = "".join(f' {key}="{value}"' for key, value in binning.items())
    table = f"<GDALRasterAttributeTable{options}>{head}{body}</GDALRasterAttributeTable>"
    return f'<PAMDataset><PAMRasterBand band="1">{table}</PAMRasterBand></PAMDataset>'


TABLES = {
    "erdas": attribute_table(
        [("Histogram", 1, 1), ("Class_Names", 2, 2)], [(9, n) for n in ("Unclassified", *NAMES)]
    ),
    "from 1": attribute_table([("Name", 2, 2)], [(n,) for n in NAMES], Row0Min=1, BinSize=1),
    "arcgis": attribute_table(
        [("OID", 0, 0), ("Value", 0, 0), ("Count", 1, 0), ("Source", 2, 0), ("Class_name", 2, 0)],
        [(2 - k, k + 1, 80, "survey", NAMES[k]) for k in (2, 1, 0)],
    ),
}


@pytest.mark.parametrize("kind", TABLES)
def test_names_in_an_attribute_table(project, kind):
    (path := project.folder / "mask.tif.aux.xml").write_text(TABLES[kind])
    if kind == "erdas":
        rasterio.shutil.copy(project.folder / "mask.tif", project.folder / "m.img", driver="HFA")
        path.unlink()
        project.train_on("m.img")
    assert_base_case(project.run(), NAMES)


def test_names_and_colours_in_a_vat_dbf(project):
    columns = {"Value": [3, 1, 2], "Count": [80.0] * 3, "LANDUSE": ["eau", "forêt", "ville"]}
    columns |= {"Red": [0, 0, 1.0], "Green": [0, 0.502, 0], "Blue": [1.0, 0, 0]}
    arrays = [np.array(own, object if name == "LANDUSE" else None) for name, own in columns.items()]
    path = project.folder / "mask.tif.vat.dbf"
    pyogrio.raw.write(path, None, arrays, list(columns), driver="ESRI Shapefile")
    assert_base_case(project.run(), ["forêt", "ville", "eau"])
    assert project.classes("color") == ["#008000", "#ff0000", "#0000ff"]
    assert ClassMap(project.raster("mask.tif", TRUTH)).legend.classes[0].name == "forêt"
    path.write_bytes(b"damaged")
    assert re.match("Cannot read .*vat.dbf", project.refusal())
