"""Classes and their place, as people draw them."""

import re
import zipfile

import numpy as np
import pyproj
import pytest
import rasterio
import shapely
from affine import Affine
from rasterio.control import GroundControlPoint
from rasterio.warp import calculate_default_transform, reproject

from basecase import CRS, TRANSFORM, TRUTH, box, image, mask, name_categories, point, squares
from svmap.raster.categories import categories


def assert_base_case(project, codes=(1, 2, 3), pixels=(80, 80, 80)):
    np.testing.assert_array_equal(project.map(), np.array(codes)[TRUTH - 1])
    by_code = dict(zip(project.classes("code"), project.classes("training_pixels"), strict=True))
    assert [by_code[code] for code in codes] == list(pixels)


def in_degrees(features):
    move = pyproj.Transformer.from_crs(CRS, 4326, always_xy=True).transform
    return [(shapely.transform(shape, move, interleaved=False), value) for shape, value in features]


def train(project, features, name="fields.gpkg", keys=None, **options):
    project.train_on(project.vector(name, features, **options), **(keys or {}))
    return project


# Classes


def test_polygons_coded_from_zero(project):
    assert_base_case(train(project, squares((0, 1, 2))).run(), (0, 1, 2))
    with rasterio.open(project.output / "maps/a.tif") as file:
        assert file.nodata == 255


def test_a_mask_with_zeros_and_nodata_is_ambiguous(project):
    labels = mask((0, 1, 2), background=255)
    project.raster("mask.tif", labels, nodata=255)
    message = project.refusal()
    assert "ignore: [0]" in message and "classes: {0: NAME}" in message
    assert_base_case(project.run(classes={0: "forest"}), (0, 1, 2))
    project.train_on("mask.tif", ignore=[0])
    assert project.run(classes={}).classes("code") == [1, 2]


@pytest.mark.parametrize("values", [(55, 255, 311), (55.0, 255.0, 311.0), ("55", "255.0", " 311")])
def test_codes_are_kept(project, values):
    assert_base_case(train(project, squares(values)).run(), (55, 255, 311))
    assert project.map().dtype == np.uint16


def test_codes_in_a_float_mask(project):
    project.raster("mask.tif", mask((55, 255, 7), "float32", np.nan))
    assert_base_case(project.run(), (55, 255, 7))
    project.raster("mask.tif", mask((1, 1.5, 2), "float32"))
    assert "the class 1.5" in project.refusal()
    project.raster("mask.tif", mask((1, 2, 3), "int16", -9999))
    assert "ignore: [-9999]" in project.refusal()


def test_text_classes_are_one_set_for_the_project(project):
    features = squares(("Forest", "Forêt", "eau"))
    features[0], features[1] = (features[0][0], "forest "), (features[1][0], "FOREST")
    project.vector("more.gpkg", [(box(30, 12, 2, 2), "FORE\u0302T")])
    train(project, features).config["training"].append({"scene": "a", "labels": "more.gpkg"})
    assert_base_case(project.run(), (2, 3, 1), (80, 84, 80))
    assert project.classes("name") == ["eau", "Forest", "Forêt"]


def test_classes_pin_codes_and_merge_labels(project):
    train(project, [*squares(("wood", "crop", "lake")), (box(30, 26, 2, 2), "River")])
    project.run(classes={5: "Wood", 9: {"name": "water", "from": ["lake", "river"]}, 7: "ice"})
    assert_base_case(project, (5, 1, 9), (80, 80, 84))
    assert project.classes("name") == ["crop", "Wood", "water"]
    assert "'crop' (1)" in project.notes and "no map has them: ice" in project.notes


def test_numbers_and_text_need_a_key(project):
    project.vector("more.gpkg", [(box(30, 0, 2, 2), "forest")])
    project.config["training"].append({"scene": "a", "labels": "more.gpkg"})
    assert "mix numbers (1, 2, 3) and text (forest)" in project.refusal()
    assert_base_case(project.run(classes={1: "forest"}), pixels=(84, 80, 80))


@pytest.mark.parametrize("cpg", [True, False])
def test_a_latin_1_shapefile(project, cpg):
    train(project, squares(("Forêt", "Prairie", "Étang")), "fields.shp", encoding="ISO-8859-1")
    assert b"For\xeat" in (project.folder / "fields.dbf").read_bytes()
    if not cpg:
        (project.folder / "fields.cpg").unlink()
    assert project.run().classes("name") == ["Étang", "Forêt", "Prairie"]


def test_one_class_a_missing_field_and_blank_classes(project):
    assert "hold 1 class (7)" in train(project, squares((7, 7, 7))).refusal()
    train(project, squares(), fields={"year": np.arange(15)})
    assert "fields cover, year" in project.refusal()
    project.train_on("fields.gpkg", field="class")
    assert "no field 'class'. Its fields are cover, year" in project.refusal()
    train(project, [*squares("abc"), (box(0, 0, 1, 1), None), (box(1, 0, 1, 1), " ")])
    assert_base_case(project.run())
    assert "Skipped 2 features with no class" in project.notes


def test_where_and_ignore(project):
    features = [*squares(), (box(0, 0, 2, 2), 3), (box(0, 12, 2, 2), 99)]
    years = np.array([2024] * 15 + [2023, 2024])
    train(
        project,
        features,
        keys={"field": "COVER", "where": "year = 2024", "ignore": 99},
        fields={"year": years},
    )
    assert_base_case(project.run())
    project.train_on("fields.gpkg", field="cover", where="yaer = 2024")
    assert "Check `where: yaer = 2024`" in project.refusal()


def test_a_test_class_that_training_lacks_is_an_error(project):
    project.vector(
        "test.gpkg", [(point(0, 0), 1), (point(0, 15), 2), (point(0, 30), 3), (point(1, 0), 4)]
    )
    test = project.run(test={"scene": "a", "labels": "test.gpkg"}).summary["test"]
    assert (test["pixels"], test["accuracy"], test["confusion"][0]) == (4, 0.75, [1, 0, 0, 1])
    assert "The model lacks the test class 4" in project.notes
    project.vector("test.gpkg", [(point(0, 0), "forest")])
    assert "have the classes forest, and the model has 1" in project.refusal()


def test_a_masks_names_and_colours_reach_the_map(project):
    with rasterio.open(project.folder / "mask.tif", "r+") as file:
        file.write_colormap(1, {1: (1, 2, 3), 2: (4, 5, 6), 3: (7, 8, 9)})
    name_categories(project.folder / "mask.tif", "wood", "crop", "lake")
    with rasterio.open(project.run().output / "maps/a.tif") as file:
        assert categories(file).names == {1: "wood", 2: "crop", 3: "lake"}
        assert file.colormap(1)[2] == (4, 5, 6, 255)


def test_names_in_an_attribute_table_reach_the_map(project):
    sidecar = (project.run(classes={1: "wood"}).output / "maps/a.tif.aux.xml").read_text()
    (project.folder / "mask.tif.aux.xml").write_text(
        re.sub(r"(?s)<CategoryNames>.*</CategoryNames>", "", sidecar)
    )
    assert project.run(classes={}).classes("name")[0] == "wood"


def test_masks_that_use_other_codes_for_the_same_names(project):
    name_categories(project.folder / "mask.tif", "wood", "crop", "lake")
    name_categories(project.raster("other.tif", 4 - TRUTH), "lake", "crop", "wood")
    other = {"scene": "a", "labels": "other.tif"}
    assert "the code 1 is 'lake', but in this project it is 'wood'" in project.refusal(test=other)
    project.config["training"].append(other)
    assert "the code 1 is 'lake', and in another mask 'wood'" in project.refusal(test=[])


def test_test_codes_do_not_match_classes_that_svmap_numbered(project):
    train(project, squares(("wood", "crop", "lake"))).run()
    (project.output / "model.npz").rename(project.folder / "saved.npz")
    test = {"scene": "a", "labels": project.raster("truth.tif", TRUTH).name}
    assert "match them up in `classes`" in project.refusal(test=test)
    del project.config["training"]
    classes = {3: {"from": 1}, 1: {"from": 2}, 2: {"from": 3}}
    assert (
        project.run(model={"file": "saved.npz"}, classes=classes).summary["test"]["accuracy"] == 1
    )


def test_dotted_labels_are_classes_once_they_are_given_codes(project):
    assert "the class 1.1" in train(project, squares(("1.1", "1.10", "2.1"))).refusal()
    assert_base_case(project.run(classes={1: "1.1", 2: {"from": "1.10"}, 3: {"from": 2.1}}))


def test_a_misspelt_field_in_double_quotes_filters_nothing_silently(project):
    train(project, squares("abc"), keys={"where": """"covr" != '"a"' """})
    assert "has no field 'covr'. Did you mean 'cover'?" in project.refusal()


def test_training_pixels_leave_the_test_of_any_scene_from_their_file(project):
    project.config["scenes"]["b"] = {
        "mosaic": "a.tif",
        "clip": project.vector("c.gpkg", [(box(0, 0, 16, 32), 1)]).name,
    }
    project.raster("truth.tif", TRUTH)
    assert (
        project.run(test={"scene": "b", "labels": "truth.tif"}).summary["test"]["pixels"]
        == 512 - 120
    )


# Place


@pytest.mark.parametrize("name", ["fields.gpkg", "fields.geojson", "fields.shp", "fields.fgb"])
def test_polygons_in_degrees(project, name):
    assert_base_case(train(project, in_degrees(squares()), name, crs="EPSG:4326").run())
    assert project.classes("training_regions") == [5, 5, 5]


def test_kml_as_google_earth_saves_it(project):
    marks = "".join(
        f"<Placemark><name>{value}</name><Polygon><outerBoundaryIs><LinearRing><coordinates>"
        + " ".join(f"{x},{y},0" for x, y in shape.exterior.coords)
        + "</coordinates></LinearRing></outerBoundaryIs></Polygon></Placemark>"
        for shape, value in in_degrees(squares("abc"))
    )
    document = f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document>{marks}</Document></kml>'
    (project.folder / "fields.kml").write_text(document)
    project.train_on("fields.kml", field="name")
    assert_base_case(project.run())


def test_esris_wording_and_a_zipped_shapefile(project):
    project.vector("fields.shp", squares())
    assert "WGS_1984_UTM_Zone_33N" in (project.folder / "fields.prj").read_text()
    with zipfile.ZipFile(project.folder / "labels.zip", "w") as archive:
        for part in project.folder.glob("fields.*"):
            archive.write(part, part.name)
    project.train_on("labels.zip")
    assert_base_case(project.run())


@pytest.mark.parametrize(
    ("labels", "change"),
    [
        (mask()[2:, 1:30], Affine.translation(1, 2)),
        (np.pad(mask(), 5), Affine.translation(-5, -5)),
        (mask(), Affine.translation(0.3, -0.3)),
        (mask().repeat(2, 0).repeat(2, 1), Affine.scale(0.5)),
        (mask()[::-1], Affine(1, 0, 0, 0, -1, 32)),
        (mask().T, Affine(0, 1, 0, 1, 0, 0)),
    ],
    ids=["cropped", "larger", "shifted", "5 m", "south-up", "rotated"],
)
def test_a_mask_on_another_grid(project, labels, change):
    project.raster("mask.tif", labels, transform=TRANSFORM @ change)
    assert_base_case(project.run())


def test_a_mask_in_another_crs_with_false_overviews(project):
    bounds = rasterio.transform.array_bounds(32, 32, TRANSFORM)
    transform, width, height = calculate_default_transform(
        CRS, "EPSG:3035", 32, 32, *bounds, resolution=2
    )
    warped = np.zeros((height, width), np.uint8)
    place = {
        "src_transform": TRANSFORM,
        "src_crs": CRS,
        "dst_transform": transform,
        "dst_crs": "EPSG:3035",
    }
    reproject(mask((10, 40, 80)), warped, **place)
    with rasterio.open(
        project.raster("mask.tif", warped, crs="EPSG:3035", transform=transform), "r+"
    ) as file:
        file.build_overviews([2, 4], rasterio.enums.Resampling.average)
    assert_base_case(project.run(), (10, 40, 80))


def test_pixel_space(project):
    project.raster("a.tif", image(), crs=None, transform=None)
    project.raster("mask.tif", mask(), crs=None, transform=None)
    assert_base_case(project.run())
    assert project.summary["maps"]["a"]["hectares"] is None
    project.raster("mask.tif", mask()[1:], crs=None, transform=None)
    assert "32 × 31 pixels and its scene 32 × 32" in project.refusal()


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
def test_labels_with_no_crs(project):
    assert_base_case(train(project, squares(), "fields.shp", crs=None).run())
    assert "taken to share it" in project.notes
    message = train(project, in_degrees(squares()), "fields.shp", crs=None).refusal()
    assert "x 15.000" in message and "x 500000 to 500320" in message
    project.train_on("fields.shp", crs="EPSG:4326")
    assert_base_case(project.run())


@pytest.mark.parametrize("change", [Affine.rotation(25), Affine(1, 0, 0, 0, -1, 32), None])
def test_the_map_keeps_unusual_georeferencing(project, change):
    transform = TRANSFORM @ (change or Affine.rotation(10))
    corners = [GroundControlPoint(r, c, *(transform @ (c, r))) for r in (0, 32) for c in (0, 32)]
    place = {"transform": transform} if change else {"transform": None, "gcps": corners}
    project.raster("a.tif", image(), **place)
    move = (transform @ ~TRANSFORM).to_shapely()
    train(project, [(shapely.affinity.affine_transform(s, move), value) for s, value in squares()])
    assert_base_case(project.run())
    with (
        rasterio.open(project.folder / "a.tif") as scene,
        rasterio.open(project.output / "maps/a.tif") as file,
    ):
        assert (file.transform, file.crs, file.gcps[1]) == (
            scene.transform,
            scene.crs,
            scene.gcps[1],
        )
        assert [(p.x, p.y) for p in file.gcps[0]] == [(p.x, p.y) for p in scene.gcps[0]]
    assert sum(project.summary["maps"]["a"]["hectares"].values()) == pytest.approx(10.24, rel=1e-3)


def pixel_shape(kind, *corners):
    return kind([TRANSFORM @ corner for corner in corners])


@pytest.mark.parametrize(
    ("shape", "added"),
    [
        (box(0.1, 0.1, 0.2, 0.2), 1),
        (box(0.9, 0.9, 0.2, 0.2), 4),
        (box(0, 0, 1, 1), 1),
        (box(0.6, 0.2, 0.3, 7.5), 8),
        (pixel_shape(shapely.LineString, (0.5, 0.5), (5.5, 0.5)), 6),
        (pixel_shape(shapely.MultiPoint, (0.5, 0.5), (0.7, 0.7), (9.5, 9.5)), 2),
        (pixel_shape(shapely.Polygon, (0, 30), (8, 32), (8, 30), (0, 32)), 8),
        (shapely.MultiPolygon([box(0, 0, 2, 2), box(30, 0, 2, 3)]), 10),
        (box(0, 7, 8, 4).difference(box(2, 8, 3, 2)), 26),
        (shapely.force_3d(box(0, 0, 2, 2), 300), 4),
    ],
    ids=[
        "tiny",
        "tiny on a corner",
        "one pixel",
        "sliver",
        "line",
        "points",
        "bow-tie",
        "multipart",
        "hole",
        "z",
    ],
)
def test_the_pixels_of_a_shape(project, shape, added):
    assert_base_case(train(project, [*squares(), (shape, 1)]).run(), pixels=(80 + added, 80, 80))


def test_features_that_are_off_the_image_null_or_empty(project):
    strays = [(box(100, 100), 1), (None, 2), (shapely.Polygon(), 3)]
    assert_base_case(train(project, squares() + strays).run())
    assert (
        "1 feature outside scene 'a'" in project.notes
        and "2 features with no geometry" in project.notes
    )
    assert (
        "No pixel of class 'class 4'" in train(project, [*squares(), (box(100, 100), 4)]).refusal()
    )


@pytest.mark.parametrize("step", [1, -1])
def test_contested_pixels_are_dropped_in_any_order(project, step):
    features = [*squares(), (box(2, 3, 2, 2), 2), (box(2, 3, 2, 2), 1), (point(8, 3), 3)]
    assert_base_case(train(project, features[::step]).run(), pixels=(75, 80, 80))
    assert (
        "Left out 5 training pixels of scene 'a' that labels of different classes" in project.notes
    )


def test_training_pixels_leave_the_test(project):
    project.raster("truth.tif", TRUTH)
    project.run(test={"scene": "a", "labels": "truth.tif"})
    assert project.summary["test"]["pixels"] == 1024 - 240
    assert "240 test pixels of scene 'a' that are training pixels too" in project.notes
    assert "No test pixel is left" in project.refusal(test={"scene": "a", "labels": "mask.tif"})


def test_a_geopackage_with_several_layers(project):
    project.vector("fields.gpkg", squares((3, 2, 1)), layer="draft")
    project.vector("fields.gpkg", squares(), layer="final")
    project.vector(
        "fields.gpkg",
        [(None, "style")],
        layer="layer_styles",
        geometry_type=None,
        promote_to_multi=False,
    )
    project.train_on("fields.gpkg")
    assert "the layers draft, final. Choose" in project.refusal()
    project.train_on("fields.gpkg", layer="final")
    assert_base_case(project.run())


def test_several_scenes_share_their_regions(project):
    project.target(
        image(seed=1)[:, 1:, 2:], profile={"transform": TRANSFORM @ Affine.translation(2, 1)}
    )
    for labels in ("mask.tif", project.vector("fields.gpkg", squares()).name):
        project.run(training=[{"scene": scene, "labels": labels} for scene in "ab"])
        assert_base_case(project, pixels=(160, 160, 160))
        assert project.classes("training_regions") == [5, 5, 5]
