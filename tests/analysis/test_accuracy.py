"""Accuracies, areas and their intervals; svmap assess and svmap draw-points."""

import csv

import numpy as np
import pyogrio.raw
import pytest
import shapely
from affine import Affine
from scipy.stats import binomtest
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

from basecase import TRANSFORM, TRUTH, image, mask, name_categories, point, squares, svmap
from svmap.analysis.classmap import ClassMap
from svmap.analysis.confusion import GroupedConfusion, accuracy_metrics
from svmap.analysis.design import allocate, write_sample
from svmap.analysis.probability import Stratified

OLOFSSON = np.array([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]])
PIXELS = np.array([200_000, 150_000, 3_200_000, 6_450_000])


def stratified(counts, sizes):
    mapped, reference = np.indices(counts.shape).reshape(2, -1).repeat(counts.ravel(), axis=1)
    return Stratified(GroupedConfusion(len(counts)).add(mapped, mapped, reference), sizes)


def covers(figure, truth):
    return figure.interval[0] <= truth <= figure.interval[1]


def rows_of(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_olofssons_example():
    sample = stratified(OLOFSSON, PIXELS * 0.09)
    assert [(round(a.value), round(1.96 * a.standard_error)) for a in sample.areas()] == [
        (21_158, 6158),
        (11_686, 3756),
        (285_770, 15_510),
        (581_386, 16_282),
    ]
    found = sample.accuracy_metrics()
    assert (round(found.accuracy, 4), round(1.96 * found.standard_error, 4)) == (0.9465, 0.0185)
    assert [round(own.value, 2) for own in found.users] == [0.88, 0.73, 0.93, 0.96]
    assert [round(1.96 * own.standard_error, 2) for own in found.users] == [0.07, 0.10, 0.04, 0.02]
    assert [round(own.value, 2) for own in found.producers] == [0.75, 0.85, 0.93, 0.96]
    assert sample.shaky() == [0, 1]  # The two rare classes.


def test_olofssons_example_from_files(project):
    codes = np.repeat(np.arange(1, 5, dtype=np.uint8), PIXELS // 2500)[:, None].repeat(2500, 1)
    transform = Affine(30, 0, 0, 0, -30, 60_000)
    project.raster("map.tif", codes, crs="EPSG:6933", transform=transform)  # an equal-area CRS
    lines = ["x,y,truth"]
    for top, counts in zip(np.cumsum(np.r_[0, PIXELS[:3]]) // 2500, OLOFSSON, strict=True):
        for column, truth in enumerate(np.repeat([1, 2, 3, 4], counts)):
            lines.append("{},{},{}".format(*transform @ (column + 0.5, top + 0.5), truth))
    (project.folder / "p.csv").write_text("\n".join(lines))
    result = svmap(
        "assess", "map.tif", "p.csv", "--design", "stratified", "-o", "t", cwd=project.folder
    )
    for words in ("21,158 ± 6,158", "581,386 ± 16,282", "94.7% (92.8% to 96.5%)", "too narrow"):
        assert words in result.stdout, result.stderr
    assert round(float(rows_of(project.folder / "t/areas.csv")[2]["estimated"])) == 285_770

    result = svmap("assess", "map.tif", "p.csv", cwd=project.folder)
    assert "±" not in result.stdout and f"{587 / 640:.1%}" in result.stdout


def test_intervals_cover_the_truth_given_ten_errors_of_each_kind():
    rng, sizes = np.random.default_rng(0), np.array([100.0, 300, 600])
    shares = np.array([[0.8, 0.1, 0.1], [0.05, 0.85, 0.1], [0.04, 0.06, 0.9]])
    truth, hits = sizes @ shares, []
    for _ in range(1500):
        sample = stratified(rng.multinomial([120, 200, 250], shares), sizes)
        found = sample.accuracy_metrics()
        hits.append(
            [
                covers(found.overall, sizes @ shares.diagonal() / 1000),
                *map(covers, sample.areas(), truth),
                *map(covers, found.users, shares.diagonal()),
                *map(covers, found.producers, sizes * shares.diagonal() / truth),
            ]
        )
    assert np.all(np.abs(np.mean(hits, axis=0) - 0.95) <= 0.02), np.mean(hits, axis=0)
    assert not stratified((shares * 500).astype(int), sizes).shaky()


def test_area_intervals_cover_the_truth_unless_they_are_called_shaky():
    rng, hits = np.random.default_rng(0), {True: [], False: []}
    for _ in range(500):
        sizes = rng.dirichlet(np.full(5, 0.6)) + 0.003
        wrong = rng.uniform(0.02, 0.5, (5, 1))
        shares = np.eye(5) * (1 - wrong) + wrong * rng.dirichlet(np.full(5, 0.5), 5)
        points = np.maximum(450 * sizes, 50).astype(int)
        sample = stratified(rng.multinomial(points, shares), sizes)
        for label, (area, truth) in enumerate(zip(sample.areas(), sizes @ shares, strict=True)):
            hits[label in sample.shaky()].append(bool(area.interval) and covers(area, truth))
    assert np.mean(hits[True]) < 0.92 and 0.93 < np.mean(hits[False]) < 0.97
    assert len(hits[True]) < len(hits[False]) / 2


def test_independent_pixels_get_scikit_learns_scores_and_wilsons_interval():
    rng = np.random.default_rng(0)
    truth = rng.integers(0, 3, 3000)
    mapped = np.where(rng.random(3000) < 0.3, rng.integers(0, 3, 3000), truth)
    tally = GroupedConfusion(4)
    for part in np.array_split(np.arange(3000), 7):
        tally.add(part, mapped[part], truth[part])
    found = accuracy_metrics(tally)
    assert found.confusion == confusion_matrix(mapped, truth, labels=range(4)).tolist()
    expected = precision_recall_fscore_support(truth, mapped)
    for ours, theirs in zip((found.users, found.producers, found.f1), expected, strict=False):
        assert [figure.value for figure in ours[:3]] == pytest.approx(theirs) and ours[3] is None
    wilson = binomtest(int((mapped == truth).sum()), 3000).proportion_ci(method="wilson")
    assert found.interval == pytest.approx(tuple(wilson), abs=1e-4)


def test_intervals_allow_for_regions():
    rng, by_region, by_pixel = np.random.default_rng(0), [], []
    for _ in range(500):
        regions = np.repeat(np.arange(40), rng.integers(10, 100, 40))
        wrong = 1 * (rng.random(len(regions)) > rng.beta(1.6, 0.4, 40)[regions])
        for groups, hits in ((regions, by_region), (np.arange(len(wrong)), by_pixel)):
            hits.append(
                covers(
                    accuracy_metrics(GroupedConfusion(2).add(groups, wrong, 0 * wrong)).overall, 0.8
                )
            )
    assert 0.93 < np.mean(by_region) < 0.98 and np.mean(by_pixel) < 0.4


def drawn(path):
    meta, _, shapes, columns = pyogrio.raw.read(path)
    shapes = shapely.from_wkb(shapes)
    pixels = np.array(~TRANSFORM @ shapely.get_coordinates(shapes).T).astype(int)[::-1]
    return shapes, tuple(pixels), dict(zip(meta["fields"], columns, strict=True))


def train_elsewhere(project, values):
    """So that no point on another scene falls on the training ground."""
    for name, stored in (("a.tif", values), ("mask.tif", mask())):
        project.raster(name, stored, transform=TRANSFORM @ Affine.translation(-100, 0))


def test_draw_label_and_estimate(project):
    truth = np.tile(TRUTH, (6, 6))[:, :140] % 3 + 1
    truth[60:][truth[60:] == 3] = 1
    train_elsewhere(project, image(noise=700))
    project.target(image(truth, noise=700))
    project.config["maps"] = {"smooth": False}  # The map must have errors to estimate.
    codes = project.run(classes={1: "forest", 2: "crop", 3: "water"}).map("b")
    draw = "draw-points", "out/maps/b.tif", "--error", "0.03"
    assert "svmap assess" in svmap(*draw, cwd=project.folder).stdout
    assert "may hold your labels" in svmap(*draw, cwd=project.folder).stderr
    assess = "assess", "out/maps/b.tif", "b_points.gpkg"
    assert "has a class yet" in svmap(*assess, cwd=project.folder).stderr

    shapes, pixels, fields = drawn(project.folder / "b_points.gpkg")
    np.testing.assert_array_equal(fields["stratum"], codes[pixels])
    assert (
        800 <= len(set(zip(*pixels, strict=True))) == len(shapes) <= 804
    )  # 0.75·0.25·(1.96/0.03)²
    names = np.array(["", "Forest", "crop", "3"], object)[truth[pixels]]
    names[700:] = None  # The work stopped early.
    project.vector(
        "b_points.gpkg",
        list(zip(shapes, fields["id"], strict=True)),
        fields=fields | {"class": names},
        layer="points",
    )
    shown = svmap(*assess, cwd=project.folder).stdout
    for majority in (None, 3):  # The points keep their strata when the map changes.
        project.config["maps"]["majority"] = majority
        project.run(test={"scene": "b", "labels": "b_points.gpkg"})
        test = project.summary["test"]
        assert (test["design"], test["pixels"]) == ("stratified", 700)
        assert (f"Overall accuracy {test['accuracy']:.1%}" in shown) == (majority is None)
        assert (
            abs(test["accuracy"] - (project.map("b") == truth).mean()) < 3 * test["standard_error"]
        )
        for code, area in enumerate(test["areas"]["b"]["estimated"], 1):
            assert abs(area["value"] - (truth == code).sum() / 100) < 3 * area["standard_error"]
    assert "adjusted for the map's errors" in (project.output / "report.html").read_text("utf-8")


def test_points_follow_ground_area_and_rare_classes_get_more(project):
    codes = np.full((160, 200), 7, np.int32)
    codes[80, :30], codes[81, :100], codes[0] = 300, 0, -9999
    project.raster(
        "m.tif", codes, crs="EPSG:4326", transform=Affine(0.5, 0, 0, 0, -0.5, 80), nodata=-9999
    )
    class_map = ClassMap(project.folder / "m.tif")
    counts = allocate(class_map, 0.02, 50)
    assert counts[[0, 2]].tolist() == [50, 30]
    write_sample(class_map, counts, 0, project.folder / "p.gpkg")
    shapes, _, fields = drawn(project.folder / "p.gpkg")
    northern = (shapely.get_y(shapes) > 40)[fields["stratum"] == 7].mean()
    assert northern == pytest.approx(
        1 - np.sin(np.radians(40)) / np.sin(np.radians(79.5)), abs=0.035
    )


def test_only_a_probability_sample_gives_areas(project):
    train_elsewhere(project, image())
    project.vector("test.gpkg", squares())
    project.target(image(seed=1))
    entry = {"scene": "b", "labels": "test.gpkg"}
    test = project.run(test=entry).summary["test"]
    assert test["areas"]["b"]["estimated"] is None
    assert test["interval"][0] == pytest.approx(15 / (15 + 2.1448**2), abs=1e-4)  # not 240 pixels
    assert "is not points" in project.refusal(test=entry | {"design": "random"})

    project.vector("test.gpkg", [(point(row, 0), 1 + (row == 0)) for row in range(8)], layer="test")
    test = project.run(test=entry | {"design": "random"}).summary["test"]
    assert test["areas"]["b"]["estimated"][1]["value"] == pytest.approx(10.24 / 8, rel=1e-3)
    project.run(test=entry | {"design": "stratified"})
    assert project.summary["test"]["design"] is None
    assert "no usable point in the stratum class 2, class 3" in project.notes
    assert "Add it to `maps.scenes`" in project.refusal(maps={"scenes": "a"})


def test_assess_takes_any_map_and_its_tables_stay_text(project):
    project.raster("map.tif", TRUTH.astype(np.float32))
    name_categories(project.folder / "map.tif", "=1+1", "crop", "water")
    project.raster("truth.tif", mask((1, 3, 4)))
    result = svmap("assess", "map.tif", "truth.tif", "--output", "t", cwd=project.folder)
    assert "33.3%" in result.stdout and "lacks the test class 4" in result.stdout, result.stderr
    rows = [list(row.values()) for row in rows_of(project.folder / "t/confusion_test.csv")]
    assert rows[:2] == [["'=1+1", "80", "0", "0", "0"], ["crop", "0", "0", "80", "0"]]
    assert "has 4 bands" in svmap("assess", "a.tif", "truth.tif", cwd=project.folder).stderr
    project.raster("map.tif", TRUTH / np.float32(2))
    assert "holds 0.5" in svmap("draw-points", "map.tif", cwd=project.folder).stderr


def test_a_masks_zero_is_never_silently_a_class(project):
    codes = TRUTH.copy()
    name_categories(project.raster("map.tif", codes), "a", "b", "c")
    arguments = "assess", "map.tif", "mask.tif"
    assert "accuracy 100.0%" in svmap(*arguments, cwd=project.folder).stdout
    codes[0, 0] = 0
    project.raster("map.tif", codes)
    assert "--ignore 0" in svmap(*arguments, cwd=project.folder).stderr
    assert "on 1,024 pixels" in svmap(*arguments, "--ignore", "none", cwd=project.folder).stdout


def test_points_drawn_elsewhere_give_no_estimate(project):
    class_map = ClassMap(project.raster("map.tif", TRUTH))
    write_sample(class_map, np.full(3, 60), 0, project.folder / "p.gpkg")
    project.raster("shifted.tif", TRUTH, transform=TRANSFORM @ Affine.translation(0, 16))
    shown = svmap(
        "assess", "shifted.tif", "p.gpkg", "--field", "stratum", cwd=project.folder
    ).stdout
    assert "do not represent the map" in shown and "±" not in shown


def test_one_error_in_ten_regions_does_not_make_a_class_look_certain():
    regions = np.arange(1000) // 100
    lows = [
        accuracy_metrics(
            GroupedConfusion(2).add(regions, 1 * (np.arange(1000) < n), 0 * regions)
        ).interval[0]
        for n in (0, 1)
    ]
    assert 0.6 < lows[0] < lows[1] < 0.8


def test_what_a_sample_cannot_show_is_said(project):
    write_sample(
        ClassMap(project.raster("map.tif", TRUTH)), np.full(3, 30), 0, project.folder / "p.gpkg"
    )
    shapes, _, fields = drawn(project.folder / "p.gpkg")

    def assessed(classes):
        project.vector(
            "p.gpkg",
            list(zip(shapes, classes, strict=True)),
            fields=fields | {"class": classes},
            layer="points",
        )
        return svmap("assess", "map.tif", "p.gpkg", cwd=project.folder).stdout

    shown = assessed(np.where(fields["id"] % 3, np.minimum(fields["stratum"], 2), np.nan))
    assert "29 points before the last labelled one" in shown and "not in the sample" in shown
    assert "paired differently, 100% would agree" in assessed(fields["stratum"] % 3 + 1)


def test_a_wrong_map_is_not_blamed_on_the_codes(project):
    path = project.raster("map.tif", TRUTH % 3 + 1)
    name_categories(path, "", "forest", "crop", "water")
    places = [(row, column) for row in range(20) for column in (1, 15, 30)]

    def assessed(label):
        project.vector("p.gpkg", [(point(*at), label(at)) for at in places])
        return svmap("assess", "map.tif", "p.gpkg", cwd=project.folder).stdout

    by_name = assessed(lambda at: ("forest", "crop", "water")[TRUTH[at] - 1])
    assert "0.0%" in by_name and "other codes" not in by_name
    assert "other codes" in assessed(lambda at: int(TRUTH[at]))
    # A third of these fit no pairing.
    assert "other codes" not in assessed(lambda at: int(TRUTH[at]) if at[0] > 9 else 1)


def test_a_class_that_no_point_has_gets_no_estimate_and_options_are_named(project):
    project.raster("map.tif", TRUTH)
    spots = [
        (point(row, column), min(TRUTH[0, column], 2)) for row in range(9) for column in (1, 15, 30)
    ]
    project.vector("p.gpkg", spots, fields={"other": np.arange(27)})
    arguments = "assess", "map.tif", "p.gpkg", "--design", "stratified", "-o", "t"
    assert "Choose one with --field." in svmap(*arguments, cwd=project.folder).stderr
    svmap(*arguments, "--field", "cover", cwd=project.folder)
    found = [row["estimated"] for row in rows_of(project.folder / "t/areas.csv")]
    assert all(found[:2]) and not found[2]


def test_a_larger_sample_holds_the_smaller_one(project):
    class_map, places = ClassMap(project.raster("map.tif", TRUTH.repeat(8, 0).repeat(8, 1))), []
    for count in (20, 90):
        write_sample(class_map, np.full(3, count), 0, path := project.folder / f"{count}.gpkg")
        places.append(set(pyogrio.raw.read(path)[2]))
    assert len(places[0]) == 60 and places[0] < places[1]
