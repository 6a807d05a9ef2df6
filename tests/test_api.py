"""The public functions give the workflow's results, from paths, GeoDataFrames and arrays."""

import itertools
import re
import warnings

import geopandas
import numpy as np
import pytest
import rasterio
import rioxarray
from affine import Affine

import svmap
from basecase import (
    CRS,
    DATA,
    TRANSFORM,
    TRUTH,
    box,
    contents,
    image,
    mask,
    point,
    read_map,
    squares,
)
from svmap.errors import InputError
from svmap.output.layout import LAYERS

FIXED = {"C": 10, "gamma": 0.5}
NAMES = ("wood", "crop", "lake")


def frame(features):
    shapes, values = zip(*features, strict=True)
    return geopandas.GeoDataFrame(
        {"cover": values, "id": range(len(values))}, geometry=list(shapes), crs=CRS
    )


def assert_same_classifier(one, other):
    assert one.legend.classes == other.legend.classes and one.validation == other.validation
    for name in ("vectors", "weights", "intercepts"):
        np.testing.assert_array_equal(
            getattr(one.classifier, name), getattr(other.classifier, name)
        )


@pytest.fixture
def noisy(project):
    return project.raster("a.tif", image(noise=500))


def test_five_lines_give_the_workflows_model_and_map(project, noisy, tmp_path):
    project.train_on(project.vector("fields.gpkg", squares(NAMES)))
    project.run(model={}, features={"indices": ["ndvi"]})

    scene = svmap.open_scene(noisy)
    fields = geopandas.read_file(tmp_path / "fields.gpkg")
    model = svmap.train(scene, fields, field="cover", features={"indices": ["ndvi"]})
    model.save(tmp_path / "new/model.npz")
    svmap.write_map(model, scene, tmp_path / "new/maps/a.tif")

    for name in ("model.npz", "maps/a.tif", "maps/a.qml", "maps/a.tif.aux.xml"):
        assert (tmp_path / "new" / name).read_bytes() == (project.output / name).read_bytes(), name
    assert model.validation.accuracy == project.summary["validation"]["accuracy"] < 1
    assert model.params == project.summary["model"]["params"]


@pytest.mark.parametrize("scene", ["computed", "rioxarray", "flipped", "stackstac"])
@pytest.mark.parametrize("labels", ["path", "numpy", "rioxarray", "cropped"])
def test_arrays_train_the_model_that_files_do(project, noisy, scene, labels):
    path, opened = project.folder / "mask.tif", svmap.open_scene(noisy).compute()
    corners = opened.drop_vars("spatial_ref").assign_coords(x=opened.x - 5, y=opened.y + 5)
    given = {
        "computed": opened,
        "rioxarray": rioxarray.open_rasterio(noisy, chunks=10),
        "flipped": opened.transpose("x", "band", "y"),
        "stackstac": corners.assign_attrs(crs=CRS, transform=TRANSFORM),
    }[scene]
    codes = rioxarray.open_rasterio(path)
    codes = {"path": path, "numpy": mask(), "rioxarray": codes, "cropped": codes[0, 1:, 2:]}[labels]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Only one of `labels` and its scene is georeferenced")
        model = svmap.train(given, codes, model=FIXED)
    assert_same_classifier(model, svmap.train(noisy, path, model=FIXED))
    svmap.write_map(model, given, project.folder / "map.tif")
    with rasterio.open(project.folder / "map.tif") as file:
        assert (file.crs, file.transform) == (CRS, TRANSFORM)
        np.testing.assert_array_equal(file.read(1), project.run().map())


@pytest.mark.parametrize("turn", [0, 30])
def test_the_map_of_a_cropped_array_lies_where_the_crop_does(project, turn):
    transform = TRANSFORM @ Affine.translation(99, 0) @ Affine.rotation(turn)
    scene = svmap.open_scene(project.raster("b.tif", image(), transform=transform))
    model = svmap.train(project.folder / "a.tif", project.folder / "mask.tif", model=FIXED)
    svmap.write_map(model, scene[:, 4:, 6::2], project.folder / "map.tif")
    with rasterio.open(project.folder / "map.tif") as file:
        np.testing.assert_allclose(file.xy(1, 2), transform @ (10.5, 5.5), atol=1e-5, rtol=0)
        np.testing.assert_array_equal(file.read(1), TRUTH[4:, 6::2])
    if not turn:
        with pytest.raises(InputError, match="not evenly spaced"):
            svmap.write_map(model, scene[:, [0, 1, 9]], project.folder / "uneven.tif")


def test_samples_are_a_table(project):
    samples = svmap.extract(
        project.folder / "a.tif", frame(squares(NAMES)).to_crs(4326), field="cover"
    )
    table = samples.to_pandas()
    columns, rows = np.floor(~TRANSFORM @ (table.x.values, table.y.values)).astype(int)
    assert len(samples) == 240 and samples["region"].nunique() == 15
    np.testing.assert_array_equal(table["class"], np.array(NAMES)[mask()[rows, columns] - 1])
    np.testing.assert_array_equal(table["nir"], image()[3, rows, columns])


def test_samples_add_up_to_the_workflows_model(project, noisy):
    project.target(image(seed=1, noise=500)[::-1], ("nir", "red", "green", "blue"))
    first, second = squares(NAMES)[:10], squares(NAMES)[5:]  # Each lacks a class.
    entries = [
        {"scene": name, "labels": project.vector(f"{name}.gpkg", own).name}
        for name, own in (("a", first), ("b", second))
    ]
    samples = sum(
        svmap.extract(project.folder / f"{e['scene']}.tif", project.folder / e["labels"])
        for e in entries
    )
    assert samples["class"].value_counts().to_dict() == {"crop": 160, "wood": 80, "lake": 80}
    expected = svmap.load_model(project.run(training=entries).output / "model.npz")
    assert_same_classifier(svmap.train(samples, model=FIXED), expected)
    with pytest.raises(InputError, match="the same `features`"):
        samples + svmap.extract(noisy, project.folder / "a.gpkg", features={"indices": "ndvi"})


def test_layers_are_the_workflows(project, noisy):
    project.target(
        np.where(mask() == 2, 0, image(noise=700)).astype("uint16"), profile={"nodata": 0}
    )
    project.run(
        classes=dict(enumerate(NAMES, 1)), maps={"layers": LAYERS}, features={"texture": {}}
    )
    model, scene = (
        svmap.load_model(project.output / "model.npz"),
        svmap.open_scene(project.folder / "b.tif"),
    )
    for name, given in itertools.product(LAYERS, (scene, scene.compute().chunk(9))):
        found = getattr(model, name)(given)
        stored = rioxarray.open_rasterio(project.output / name / "b.tif", mask_and_scale=True)
        assert found.chunks and found.dtype == np.float32 and found.rio.transform() == TRANSFORM
        np.testing.assert_allclose(found, stored.squeeze(), atol=0.0051)
    shares = model.probabilities(scene)
    assert shares.dims == ("class", "y", "x") and tuple(shares["class"].values) == NAMES
    np.testing.assert_allclose(shares.sum("class").values[mask() != 2], 1, atol=1e-5)


def test_a_filter_layers_and_a_holdout_are_the_workflows(project, noisy):
    maps, validation = {"majority": 3, "layers": ["confidence"]}, {"holdout": 0.4}
    project.raster("a.tif", image(noise=1500))  # so that even a smoothed map has errors
    model = svmap.train(noisy, project.folder / "mask.tif", model=FIXED, validation=validation)
    assert model.test.accuracy == project.run(validation=validation).summary["test"]["accuracy"] < 1
    summary = svmap.write_map(model, noisy, project.folder / "new/a.tif", maps=maps)
    np.testing.assert_array_equal(
        read_map(project.folder / "new/a.tif"), project.run(maps=maps).map()
    )
    assert (project.folder / "new/confidence/a.tif").read_bytes() == (
        project.output / "confidence/a.tif"
    ).read_bytes()
    assert summary.pixels[2] == (project.map() == 2).sum()


@pytest.mark.filterwarnings("ignore:These figures describe")
def test_assess_takes_files_and_arrays(project, noisy):
    project.raster("a.tif", image(noise=1500))
    model = svmap.train(noisy, frame(squares(NAMES)), field="cover", model=FIXED)
    svmap.write_map(model, noisy, path := project.folder / "map.tif")
    points = frame([(point(row, k), NAMES[TRUTH[0, k] - 1]) for row in (0, 31) for k in range(32)])
    truth = np.array([0, 3, 1, 2])[TRUTH]
    expected = (read_map(path) == truth)[[0, 31]].mean()
    for class_map in (path, model.classify(noisy)):
        found = svmap.assess(class_map, points, field="cover")
        assert (found.accuracy, found.pixels, found.classes) == (expected, 64, sorted(NAMES))
    assert svmap.assess(path, points, field="cover", design="random").areas["map"].estimated
    with pytest.warns(UserWarning, match="matched pixel for pixel"):
        assert svmap.assess(path, truth).accuracy == (read_map(path) == truth).mean() < 1


def test_missing_classes_in_a_frame_are_skipped_with_a_note(project):
    fields = frame([*squares(), (box(0, 0, 1, 1), None)]).astype({"cover": "Int64"})
    with pytest.warns(UserWarning, match="Skipped 1 feature with no class in `labels`") as caught:
        model = svmap.train(project.folder / "a.tif", fields, field="cover", model=FIXED)
    assert caught[0].filename == __file__ and "Skipped 1 feature" in model.notes[0]
    np.testing.assert_array_equal(model.classify(project.folder / "a.tif"), TRUTH)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"field": None}, "`labels` has the fields cover, id. Choose one with `field`."),
        ({"feild": "cover"}, "`feild`: unknown key. Did you mean 'field'?"),
        ({"model": {"gama": 1}}, "`model['gama']`: unknown key. Did you mean 'gamma'?"),
        ({"features": {"bands": ["gren"]}}, "`features['bands']`: there is no band 'gren'"),
        ({"model": {"class_weight": {7: 1}}}, "`model['class_weight']`: no training pixel"),
        ({"labels": [1, 2]}, "`labels` is a list"),
        ({"labels": None}, "`labels` is a NoneType"),
        (
            {"labels": mask(background=0) * np.where(TRUTH == 1, np.nan, 1), "field": None},
            "`ignore=[0]`",
        ),
        ({"scene": image()}, "`scene` takes an xarray"),
        ({"where": "id > 2"}, "Choose the rows of `labels` first"),
    ],
)
def test_a_mistake_names_the_argument(project, arguments, words):
    given = {"scene": project.folder / "a.tif", "labels": frame(squares()), "field": "cover"}
    with pytest.raises(InputError, match=re.escape(words)):
        svmap.train(**given | arguments)


def test_nothing_is_written_unless_asked(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    before = contents(project.folder)
    model = svmap.train("a.tif", "mask.tif", model={"C": np.array([1, 10]), "gamma": np.float32(2)})
    with pytest.raises(InputError, match="`allow_drift=True`"):
        model.classify(svmap.open_scene("a.tif") / 1e4)
    assert contents(project.folder) == before


def test_a_format_1_model_can_be_saved_again(tmp_path):
    svmap.load_model(DATA / "format1/model.npz").save(tmp_path / "again.npz")
    found = svmap.load_model(tmp_path / "again.npz").classify(DATA / "format1/scene.tif")
    np.testing.assert_array_equal(found, read_map(DATA / "format1/map.tif"))
