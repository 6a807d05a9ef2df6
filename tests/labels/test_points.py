"""CSV files of points, as spreadsheets save them."""

import numpy as np
import pyogrio.raw
import pyproj
import pytest

from basecase import CRS, TRANSFORM, TRUTH, box, mask

NAMES = {1: "Forêt", 2: "Prairie, sèche", 3: "Zee"}
PLACES = np.argwhere(mask())
XY = [
    (*(TRANSFORM @ (column + 0.55, row + 0.55)), NAMES[mask()[row, column]])
    for row, column in PLACES
]
LONLAT = [
    (*pyproj.Transformer.from_crs(CRS, 4326, always_xy=True).transform(x, y), name)
    for x, y, name in XY[::1]
]


def sheet(header, row, points=XY, end="\n"):
    return end.join([header, *(row.format(*point) for point in points)]) + end


def european(text):
    return text.replace(",", "\0").replace(".", ",").replace("\0 ", ", ").replace("\0", ".")


CLEAN = sheet("x,y,cover", '{},{},"{}"')
FORMS = {
    "x and y": CLEAN,
    "lon and lat": sheet("cover,Latitude (°),LONGITUDE", '"{2}",{1},{0}', LONLAT),
    "both": sheet("id,X,Y,lon,lat,cover", '7,0,0,{},{},"{}"', LONLAT),
    "windows": "\ufeff" + sheet("Easting;Northing;Cover", "{};{};{}", end="\r\n"),
    "decimal commas": european(sheet("lon;lat;cover", "{};{};{}", LONLAT)),
    "thousands": sheet("x,y,cover", '"{:,.0f}","{:,.0f}","{}"'),
    "european thousands": european(sheet("x;y;cover", "{:,.1f};{:,.1f};{}")),
    "tabs": sheet("x\ty\tcover\t", "{}\t{}\t {} \t"),
    "title and empty rows": "Field survey, 2024\n\n" + CLEAN.replace("\n", "\n,,\n", 9) + "\n\n",
    "joined files": CLEAN + CLEAN,
    "wkt": sheet("WKT,cover", 'POINT ({} {}),"{}"'),
}


def train(project, text, encoding="utf-8", **keys):
    (project.folder / "points.csv").write_bytes(text.encode(encoding))
    project.train_on("points.csv", **{"field": "cover", **keys})
    return project


@pytest.mark.parametrize("text", FORMS.values(), ids=FORMS)
def test_any_ordinary_form_gives_the_clean_result(project, text):
    np.testing.assert_array_equal(train(project, text).run().map(), TRUTH)
    assert project.classes("name") == list(NAMES.values())
    assert project.classes("training_pixels") == [80, 80, 80]
    assert "Skipped" not in project.notes


def test_a_filter_on_decimal_commas(project):
    text = european(sheet("x;y;sure;cover", "{};{};0.9;{}") + "500005.5;4999995.5;0.2;wrong\n")
    assert train(project, text, where="sure > 0.5").run().classes("name") == list(NAMES.values())


def test_blanks_a_filter_and_a_crs(project):
    text = (
        sheet("x,y,year,cover", '{},{},2024,"{}"', LONLAT)
        + "15,45,2023,old\n15,45,2024,NA\n,,2024,Zee\n"
    )
    train(project, text, where="YEAR = 2024", crs="EPSG:4326").run()
    assert project.classes("training_pixels") == [80, 80, 80]
    assert (
        "1 feature with no class" in project.notes and "1 feature with no geometry" in project.notes
    )
    assert "no such column: yaer" in train(project, text, where="yaer = 2024").refusal()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CLEAN.replace("x,y", "a,b"), "It begins 'a,b,cover'"),
        (CLEAN + "Total,240,\n", "line 242: found 'Total'"),
        (CLEAN + "500035,5,4999965,5,Zee\n", "line 242: found 5 cells under a header of 3"),
        (CLEAN + '"500035,5","4999965,5",Zee\n', "mixes decimal points"),
        (sheet("x,y,cover", "{},{},a").replace(",a", ',"a', 1), "a quote is not closed"),
        (sheet("lat,lon,cover", '{},{},"{}"', LONLAT), "No label in"),
        (sheet("x,y,cover,cover", '{},{},"{}",1'), "two columns named 'cover'"),
        ("", "no header row"),
    ],
    ids=[
        "no coordinates",
        "footer",
        "bare decimal commas",
        "mixed",
        "quote",
        "swapped",
        "twice",
        "empty",
    ],
)
def test_what_is_ambiguous_is_named(project, text, words):
    assert words in train(project, text).refusal()


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named(project, encoding):
    assert "Save it again as 'CSV UTF-8'" in train(project, CLEAN, encoding).refusal()


def test_an_earth_engine_export(project):
    point = '"{{""geodesic"":false,""type"":""Point"",""coordinates"":[{},{}]}}"'
    text = sheet(
        "system:index,cover,.geo", '1_0,"{2}",' + point.replace("{},{}", "{0},{1}"), LONLAT
    )
    np.testing.assert_array_equal(train(project, text, field=None).run().map(), TRUTH)
    assert project.classes("training_pixels") == [80, 80, 80]
    assert "line 242: found '{'" in train(project, text + "1_1,Zee,{\n").refusal()


def test_curves_and_very_long_shapes(project):
    x, y = TRANSFORM @ (5, 16)
    disc = f"CURVEPOLYGON (CIRCULARSTRING ({x - 30} {y}, {x + 30} {y}, {x - 30} {y}))"
    rows = [(disc, "a"), (box(0, 12).segmentize(0.01).wkt, "b"), (box(0, 24).wkb_hex, "c")]
    train(project, sheet("WKT,cover", '"{}",{}', rows)).run()
    centres_within = np.hypot(*(np.indices((6, 6)) - 2.5)) < 3
    assert project.classes("training_pixels") == [centres_within.sum(), 16, 16]


@pytest.mark.parametrize(
    "text",
    [
        sheet("x,y,area,cover", '{},{},"1,200","{}"'),
        sheet("x,y,area,cover", '{},{},"1,200.0","{}"'),
        sheet("x;y;area;cover", "{};{};1 200;{}"),
        european(sheet("x;y;area;cover", "{};{};1,200;{}")),
        european(sheet("x;y;area;cover", "{};{};1200.000;{}")),
    ],
    ids=["comma", "comma and point", "space", "point", "decimal comma"],
)
def test_marks_between_thousands(project, text):
    assert train(project, text, where="area = 1200").run().classes("training_pixels") == [80] * 3


def test_a_comma_that_could_be_either_matters_only_where_it_is_used(project):
    text = sheet("x,y,area,cover", '{:.0f},{:.0f},"1,200","{}"')
    assert "line 2: found '1,200'" in train(project, text, where="area > 1000").refusal()
    np.testing.assert_array_equal(train(project, text, where="x > 0").run().map(), TRUTH)


def workbook(path, sheets):
    """Write rows of text. The first is taken as the sheet's field names."""
    for k, (name, (first, *rows)) in enumerate(sheets.items()):
        columns = [np.array(column, object) for column in zip(*rows, strict=True)]
        pyogrio.raw.write(path, None, columns, first, layer=name, append=k > 0)
    return path


@pytest.mark.parametrize("suffix", ["xlsx", "ods"])
def test_a_workbook_with_a_title_and_a_sheet_of_notes(project, suffix):
    rows = [("Survey", "of", "2024"), (None,) * 3, ("Longitude", "Latitude", "Cover")]
    rows += [tuple(map(str, point)) for point in LONLAT]
    sheets = {"notes": [("About",), ("Walked in June",)], "plots": rows}
    project.train_on(workbook(project.folder / f"a.{suffix}", sheets))
    np.testing.assert_array_equal(project.run().map(), TRUTH)
    assert project.classes("name") == list(NAMES.values())
    sheets["draft"] = [*rows[:4], ("Total", "1", "x")]
    project.train_on(path := workbook(project.folder / f"b.{suffix}", sheets))
    assert "the layers plots, draft" in project.refusal()
    project.train_on(path, layer="draft")
    assert "sheet draft, row 5: found 'Total'" in project.refusal()
    path.write_bytes(path.read_bytes()[:300])
    assert "Cannot read" in project.refusal()
