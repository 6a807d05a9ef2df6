"""Edits to a config and to the drawn file, and what a run makes of them."""

import shutil
import sqlite3
import subprocess

import geopandas
import numpy as np
import pytest
import shapely
import yaml
from affine import Affine

from basecase import TRUTH, box, image
from svmap.errors import InputError
from svmap.labelling.workspace import Workspace
from svmap.project.editing import edit_config
from svmap.project.project import Project
from svmap.project.reader import load_config
from svmap.project.state import state_of

BASE = "output: out  # here\nscenes: {a: a.tif}\ntraining: [{scene: a, labels: b.tif}]\n"
NEW = {("classes", "2"): {"name": "no: #1", "color": "#112233"}}
LINE = '2: {name: "no: #1", color: "#112233"}'


@pytest.mark.parametrize(
    ("before", "changes", "after"),
    [
        ("# end", NEW, f"# end\nclasses:\n  {LINE}\n"),
        ("classes:  # none\n", {("drawn",): "x.gpkg"}, "classes:  # none\ndrawn: x.gpkg\n"),
        ("classes:\n...\n", NEW, f"classes:\n  {LINE}\n...\n"),
        ("classes: {}\n", NEW, f"classes: {{{LINE}}}\n"),
        ("classes: {1: a,}  # x\n", NEW, f"classes: {{1: a, {LINE},}}  # x\n"),
        (
            "classes:\n    1: a  # x\n# y\nmaps: {}\n",
            NEW,
            f"classes:\n    1: a  # x\n    {LINE}\n# y\nmaps: {{}}\n",
        ),
        ("classes:\n  2: old  # x\n", NEW, f"classes:\n  {LINE}  # x\n"),
        (
            "classes:\n  1:\n    # x\n    name: a # y\n",
            {("classes", "1", "name"): "b", ("classes", "1", "color"): "#123"},
            'classes:\n  1:\n    # x\n    name: b # y\n    color: "#123"\n',
        ),
        ("classes:\n  1: a\n  2: b\n", {("classes", "1"): None}, "classes:\n  2: b\n"),
        ("classes: {1: a, 2: b}\n", {("classes", "1"): None}, "classes: {2: b}\n"),
    ],
)
@pytest.mark.parametrize(
    ("newline", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r\n", "utf-16")]
)
def test_an_edit_changes_only_its_own_characters(
    tmp_path, before, changes, after, newline, encoding
):
    (path := tmp_path / "c.yaml").write_text(BASE + before, encoding, newline=newline)
    edit_config(path, changes)
    assert path.read_bytes() == (BASE + after).replace("\n", newline).encode(encoding)


@pytest.mark.parametrize(
    ("text", "changes"),
    [
        ("classes:\n  2: {name: a, # mine\n    color: '#123'}\n", NEW),
        ("classes: {1: &x {color: '#123'}, 2: *x}\n", {("classes", "1", "color"): "#456"}),
    ],
)
def test_an_edit_that_would_change_more_is_refused(tmp_path, text, changes):
    (path := tmp_path / "c.yaml").write_text(BASE + text)
    with pytest.raises(InputError, match="In a text editor"):
        edit_config(path, changes)
    assert path.read_text() == BASE + text


def draw(path, scene, code, x, y, fid=None):
    return Workspace(path).put_shape(scene, fid, code, shapely.box(x, y, x + 2, y + 2))


def test_each_scene_has_a_layer_in_its_own_crs(project):
    systems = [f"+proj=tmerc +lon_0={k} +ellps=GRS80 +units=m" for k in (7, 9)]
    for name, crs in zip("bc", systems, strict=True):
        project.raster(f"{name}.tif", image(), crs=crs, transform=Affine(5, 0, 0, 0, -5, 100))
        project.config["scenes"][f'{name} "x"'] = f"{name}.tif"
    (project.folder / "project_labels.gpkg").write_text("somebody's own")
    path = project.save()
    for scene in project.config["scenes"]:
        draw(path, scene, 1, 0, 0)
    file = project.folder / "project_labels-2.gpkg"
    assert geopandas.read_file(file, layer="labels of a").geometry[0].equals(box(0, 0, 2, 2))
    for name, crs in zip("bc", systems, strict=True):
        layer = geopandas.read_file(file, layer=f'labels of {name} "x"')
        assert layer.crs.equals(crs) and layer.total_bounds.tolist() == [0, 90, 10, 100]
    project.config = yaml.safe_load(path.read_bytes())
    assert project.run().classes("training_pixels") == [80 + 12, 80, 80]
    assert np.array_equal(project.map(), TRUTH)
    del project.config["scenes"]['b "x"']
    assert "there is no scene" in project.refusal()


@pytest.mark.skipif(not shutil.which("ogrinfo"), reason="GDAL's programs are missing")
def test_what_a_gis_adds_stays_and_counts(project):
    first, file = draw(path := project.save(), "a", 1, 0, 0), project.folder / "project_labels.gpkg"
    for statement in (
        "SELECT CreateSpatialIndex('labels of a', 'geom')",
        'ALTER TABLE "labels of a" ADD COLUMN remark TEXT',
        "UPDATE \"labels of a\" SET remark = 'mine', code = 2",
    ):
        subprocess.run(["ogrinfo", "-q", file, "-sql", statement], check=True)
    assert Workspace(path).shapes("a")[0][:2] == (first, 2)
    draw(path, "a", 2, 12, 0, first)
    draw(path, "a", 3, 30, 30)
    near = geopandas.read_file(file, bbox=box(0, 11, 4, 4).bounds)  # This goes by the index.
    assert near["remark"].tolist() == ["mine"] and len(geopandas.read_file(file)) == 2


def test_only_labels_make_the_model_stale(project):
    def state():
        return state_of(Project.of(load_config(path), path), "sample")

    first = draw(path := project.save(), "a", 1, 0, 0)
    before = state()
    Workspace(path).change_class(1, None, "#123456")
    assert state() == before
    draw(path, "a", 1, 0, 1, first)
    assert state() != before


def test_a_file_that_cannot_be_written_is_reported(project):
    draw(path := project.save(), "a", 1, 0, 0)
    with sqlite3.connect(project.folder / "project_labels.gpkg") as other:
        other.execute(
            "CREATE TRIGGER no BEFORE INSERT ON 'labels of a' "
            "BEGIN SELECT RAISE(ABORT, 'full'); END"
        )
    with pytest.raises(InputError, match=r"project_labels\.gpkg: full"):
        draw(path, "a", 1, 0, 4)
    assert len(Workspace(path).shapes("a")) == 1
