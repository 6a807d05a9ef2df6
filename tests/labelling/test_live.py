"""What is shown while someone labels is what a run gives."""

import io

import numpy as np
import pytest
import shapely
import yaml
from PIL import Image
from rasterio.control import GroundControlPoint
from rasterio.windows import Window
from shapely.affinity import translate

from basecase import BANDS, TRUTH, image, mask
from products import sentinel2
from svmap.catalog.scenes import open_spec
from svmap.catalog.spec import SceneSpec
from svmap.labelling.outlines import outlines
from svmap.labelling.session import Session
from svmap.labelling.workspace import Workspace
from svmap.labels.legend import Legend
from svmap.maps.preview import display_bands
from svmap.model.file import model_bytes
from svmap.progress import no_progress
from svmap.project.init import config_to_label
from svmap.project.steps import Steps
from svmap.raster import pyramid
from svmap.raster.source import SceneReader
from svmap.training.incremental import IncrementalExtraction


def test_sampling_after_any_edits_equals_sampling_afresh(project, monkeypatch):
    rng, reads = np.random.default_rng(0), []
    project.raster("a.tif", rng.integers(1, 255, (2, 1100, 2100), np.uint8))
    project.raster("mask.tif", np.pad(mask(codes=(2, 4, 6)), [(0, 1068), (0, 2068)]))
    path = project.save(sampling={"total": 300}, classes={1: "one", 3: "three", 7: "seven"})
    live = IncrementalExtraction(lambda *given: workspace.open_labels(*given))
    read = SceneReader.read
    monkeypatch.setattr(SceneReader, "read", lambda *given: reads.append(given[1]) or read(*given))
    edits = [
        (1, 2, (1000, 1000, 1050, 1050)),  # over four windows
        (2, 3, (2060, 10, 2070, 20)),  # a new class
        (3, 1, (0, 0, 9, 9)),  # It contests the mask.
        (4, 3, (100, 100, 900, 900)),  # It crowds the rest out of the sample...
        (4, None, None),  # ...which must come back.
        (2, 4, (2060, 10, 2070, 20)),  # A class goes.
        (6, 7, (1200, 10, 1210, 20)),  # This one moves no other.
        (6, 2, (1200, 10, 1210, 20)),
        (1, 2, (1500, 500, 1510, 510)),
        (5, 6, (2070, 1080, 2075, 1085)),
    ]
    for fid, code, bounds in edits:
        if code:
            Workspace(path).put_shape("a", fid, code, shapely.box(*bounds))
        else:
            Workspace(path).delete_shape("a", fid)
        wanted = Steps((workspace := Workspace(path)).project, 1, no_progress).extraction()
        fresh = wanted.run(1, no_progress)
        reads.clear()
        found = live.run(wanted, workspace.config.drawn, 2)
        assert found.to_pandas().equals(fresh.to_pandas())
        assert found.labelled.tolist() == fresh.labelled.tolist()
    assert reads == [Window(2070, 1080, 5, 5)]


@pytest.mark.parametrize(
    "settings",
    [
        {"model": {}, "features": {"indices": ["ndvi"], "texture": {"windows": [3]}}},
        {"model": {"classifier": "random-forest", "trees": 5}, "maps": {"majority": 3}},
        {"model": {"classifier": "nu-svm", "gamma": 1}, "validation": {"holdout": 0.3}},
    ],
)
def test_the_settled_model_and_its_picture_are_the_runs(project, settings):
    project.raster("a.tif", image(noise=900))
    session = Session(path := project.save(**settings), 2)
    with session.editing() as workspace:
        workspace.put_shape("a", None, 1, shapely.box(0, 27, 2, 32))
    for _ in range(300):
        if session.learner.state not in ("settled", "waiting"):
            session.wait(session.version, 1)
    model, filters = session.learnt().model, session.workspace.config.maps.filters
    found = session.viewer("a").overlay(model, filters, "class", {}, Window(9, 5, 12, 40), 1)
    coarse = session.viewer("a").overlay(model, filters, "class", {}, Window(0, 0, 32, 32), 16)
    session.close()

    project.config = yaml.safe_load(path.read_bytes())
    assert model_bytes(model) == (project.run().output / "model.npz").read_bytes()
    shown = np.array(Image.open(io.BytesIO(found.png))) + 1
    assert np.array_equal(shown, project.map()[found.window.toslices()]) and shown.shape == (28, 14)
    assert (project.map() != TRUTH).any()
    alone = project.run(maps={"smooth": False}).map()
    assert np.array_equal(np.array(Image.open(io.BytesIO(coarse.png))) + 1, alone[::16, ::16])


@pytest.mark.parametrize("layout", [{}, {"tiled": True, "blockxsize": 48, "blockysize": 48}])
def test_each_level_is_every_few_pixels(project, monkeypatch, layout):
    monkeypatch.setattr(pyramid, "_OVERVIEW_BYTES", 500_000)
    values = np.random.default_rng(0).integers(0, 50, (2, 701, 1103), np.uint8)
    view = open_spec(SceneSpec(path=str(project.raster("b.tif", values, nodata=0, **layout)))).view(
        [0, 1]
    )
    levels = pyramid.Pyramid(view)
    assert levels.coarse == 4 and list(levels.build(2))[-1] == 1
    for step in (1, 2, 4, 32):
        expected = values[:, ::step, ::step][:, 3:, 5:]
        found = levels.read(Window(5, 3, *expected.shape[:0:-1]), step, [1, 0])
        assert np.array_equal(found.values, expected[::-1])
        assert np.array_equal(found.valid, expected.all(axis=0))


def test_a_masks_outlines_are_its_squares(project):
    workspace = Workspace(project.save())
    found = outlines(workspace.sources, Legend(workspace.classes), workspace.reader("a").grid)
    squares = sorted((code, shapely.geometry.shape(own).bounds) for code, own in found)
    assert squares == [
        (k + 1, (3 + 11 * k, y, 7 + 11 * k, y + 4)) for k in range(3) for y in range(2, 28, 6)
    ]


def test_bands_named_by_wavelength_are_shown_in_true_colour():
    assert display_bands([f"{length}.5nm" for length in range(400, 2400, 10)]) == [25, 15, 7]


def _product(project):
    stripes = np.tile(TRUTH[:1, :30], (30, 1))
    return [sentinel2(project.folder / "S2.SAFE", lambda band: image(stripes)[3].astype(int))]


def _band_files(project):
    return [
        project.raster(f"x_{name}.tif", band) for name, band in zip(BANDS, image(), strict=True)
    ]


def _control_points(project):
    corners = [(0, 0), (0, 32), (32, 0), (32, 32)]
    points = [GroundControlPoint(r, c, 15 + (c + r / 3) / 1e4, 45 - r / 1e4) for r, c in corners]
    return [project.raster("g.tif", image()[3], transform=None, crs="EPSG:4326", gcps=points)]


@pytest.mark.parametrize("files", [_product, _band_files, _control_points])
def test_any_scene_form_starts_a_project_that_runs(project, monkeypatch, files):
    monkeypatch.chdir(project.folder)
    path, square = config_to_label(list(map(str, files(project)))), shapely.box(3, 2, 7, 12)
    (scene,) = Workspace(path).project.scenes
    for stripe, name in enumerate(("wood", "town", "lake")):
        code = Workspace(path).add_class(name)
        Workspace(path).put_shape(scene, None, code, translate(square, 11 * stripe))
    assert Workspace(path).shapes(scene)[0][2].hausdorff_distance(square) < 1e-3
    project.config = yaml.safe_load(path.read_bytes()) | {"output": "out"}
    assert project.run().classes("training_pixels") == [40, 40, 40]
    pure = np.r_[:10, 12:30]  # A product's 20 m pixels straddle the edge of the first stripe.
    assert np.array_equal(project.map(scene)[:30, pure], TRUTH[:30, pure])
