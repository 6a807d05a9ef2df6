"""Vector files with awkward names, encodings, coordinates and fields."""

import json
import shutil
import zipfile

import numpy as np
import pyproj
import pytest
import shapely

from basecase import CRS, TRUTH, box, squares, svmap, write_vector


@pytest.mark.parametrize(
    "name",
    ["Done!/l.gpkg", "new!ref.gpkg", "a;b.gpkg", "R&D 5%20+!/l!.shp", "Done!/l.zip", "!/l.geojson"],
)
def test_the_named_file_is_read(project, name):
    project.vector("ref.gpkg", squares((3, 2, 1)))
    path, plain = project.folder / name, project.folder / "plain"
    path.parent.mkdir(exist_ok=True)
    plain.mkdir()
    write_vector(plain / f"f{path.suffix.replace('zip', 'shp')}", squares())
    if path.suffix == ".zip":
        shutil.make_archive(path.with_suffix(""), "zip", plain)
    else:
        for part in plain.iterdir():
            part.rename(path.with_suffix(part.suffix))
    project.config["scenes"]["b"] = {"path": "a.tif", "clip": name}
    np.testing.assert_array_equal(project.run(training={"scene": "a", "labels": name}).map(), TRUTH)
    assert np.count_nonzero(project.map("b")) == 240


def test_points_are_written_under_the_name_that_is_given(project):
    project.raster("map.tif", TRUTH)
    before = project.vector("ref.gpkg", squares()).read_bytes()
    assert svmap("draw-points", "map.tif", "-o", "new!ref.gpkg", cwd=project.folder).returncode == 0
    assert (project.folder / "ref.gpkg").read_bytes() == before
    assert (
        "has a class yet" in svmap("assess", "map.tif", "new!ref.gpkg", cwd=project.folder).stderr
    )


@pytest.mark.parametrize("name", ["f.shp", "f.zip"])
def test_a_utf_8_shapefile_with_no_cpg(project, name):
    fields = {"état": np.array(["sûr"] * 15, object)}
    project.vector("f.shp", squares(("forêt", "łąka", "水")), fields=fields)
    (project.folder / "f.cpg").unlink()
    with zipfile.ZipFile(project.folder / "f.zip", "w") as archive:
        for part in ("shp", "shx", "dbf", "prj"):
            archive.write(project.folder / f"f.{part}", f"f.{part}")
    project.train_on(name, field="cover", where="\"état\" = 'sûr'")
    assert project.run().classes("name") == ["forêt", "łąka", "水"]


def geojson(project, features):
    features = [
        {"type": "Feature", "geometry": shape.__geo_interface__, "properties": {"cover": value}}
        for shape, value in features
    ]
    text = json.dumps({"type": "FeatureCollection", "features": features})
    (project.folder / "f.geojson").write_text(text)
    project.train_on("f.geojson")
    return project


def test_utm_in_a_geojson_file(project):
    message = geojson(project, squares()).refusal()
    assert "y is no latitude" in message and "`crs`" in message
    project.train_on("f.geojson", crs=CRS)
    np.testing.assert_array_equal(project.run().map(), TRUTH)
    project.config["scenes"]["a"] = {"path": "a.tif", "clip": "f.geojson"}
    assert "y is no latitude" in project.refusal()


def test_polygons_that_cannot_be_projected_are_skipped(project):
    move = pyproj.Transformer.from_crs(CRS, 4326, always_xy=True).transform
    good = [(shapely.transform(shape, move, interleaved=False), v) for shape, v in squares()]
    bad = [(shapely.box(45, 115, 46, 116), 1), (shapely.box(15, 45, 16, 95), 2), (box(0, 0), 3)]
    assert geojson(project, good + bad).run().classes("training_pixels") == [80, 80, 80]
    assert "Skipped 3 features" in project.notes


@pytest.mark.parametrize("values", [([1], [2], [3, 1]), (["a"], ["b"], []), ([1, "a"], [2], [3])])
def test_a_field_of_lists(project, values):
    assert "the field 'cover' holds lists" in geojson(project, squares(values)).refusal()


@pytest.mark.parametrize(
    ("name", "content", "cure"),
    [
        ("gt.mat", b"MATLAB 5.0 MAT-file", "geotiffwrite"),
        ("training.scpx", b"PK", "export its ROIs as a GeoPackage"),
        ("rois.txt", b"; ENVI Output of ROIs (5.6)\n; ID, X, Y\n1, 3, 3\n", "as a shapefile"),
        ("survey.xls", b"", "Save it as .xlsx"),
    ],
)
def test_another_programs_format_is_named(project, name, content, cure):
    (project.folder / name).write_bytes(content)
    project.train_on(name)
    assert cure in project.refusal()
