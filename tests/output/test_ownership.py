"""svmap replaces only what it wrote for the same project and nobody has edited."""

import contextlib
import re
import shutil
import sqlite3
import subprocess
from pathlib import Path

import numpy as np
import pytest
import rasterio

from basecase import DATA, TRUTH, contents, image, mask, point, read_map, svmap, write_vector
from svmap import load_model, write_map
from svmap.errors import InputError
from svmap.output.layout import LAYERS
from svmap.project.project import Project
from svmap.project.reader import load_config

OTHER = {"C": 3, "gamma": 0.5}


@pytest.mark.parametrize(
    "name",
    [
        "report.html",
        "summary.json",
        "tuning.csv",
        "model.npz",
        "training_pixels.gpkg",
        "tables/areas.csv",
    ],
)
def test_a_users_own_file_stops_the_run_before_any_work(project, name):
    (project.folder / "tables").mkdir()
    (project.folder / name).write_text("mine")
    assert f"{name} is not svmap's own" in project.refusal(output=".")
    assert (project.folder / name).read_text() == "mine" and not (
        project.folder / ".svmap"
    ).exists()


@pytest.mark.parametrize("name", ["report.html", "logs/train.log"])
def test_snakemake_does_not_remove_it_either(project, name):
    (project.folder / "logs").mkdir()
    (project.folder / name).write_text("mine")
    result = svmap("run", project.save(output="."))
    assert result.returncode == 1 and f"{name} is not svmap's own" in result.stderr.splitlines()[-1]
    assert (project.folder / name).read_text() == "mine"


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("a.qml", ("classify", "out/model.npz", "a.tif")),
        ("areas.csv", ("assess", "out/maps/a.tif", "mask.tif")),
        ("svmap.range", ("export", "out/model.npz")),
    ],
)
def test_no_command_replaces_a_users_file_but_each_repeats_itself(project, name, command):
    (folder := project.run().folder / "new").mkdir()
    (folder / name).write_text("mine")
    result = svmap(*command, "-o", "new", cwd=project.folder)
    assert result.returncode == 1 and f"{name} is not svmap's own" in result.stderr
    assert contents(folder) == {folder / name: b"mine"}
    (folder / name).unlink()
    assert svmap(*command, "-o", "new", cwd=project.folder).returncode == 0
    earlier = contents(folder)
    project.raster("mask.tif", mask((3, 2, 4)))
    project.run()
    assert svmap(*command, "-o", "new", cwd=project.folder).returncode == 0
    assert contents(folder) != earlier


def test_a_second_project_is_refused_but_a_renamed_or_moved_one_is_not(project, tmp_path_factory):
    first = project.run().save(model=OTHER)
    second = Path(shutil.copy(first, project.folder / "second.yaml"))
    with pytest.raises(InputError, match=r"model\.npz was written for .*project\.yaml"):
        Project.of(load_config(second), second).require_free_output()
    first.unlink()
    assert svmap("run", second).returncode == 0 and project.summary["model"]["params"] == OTHER
    moved = shutil.copytree(
        project.folder, tmp_path_factory.mktemp("far") / "copy", copy_function=shutil.copy
    )
    assert svmap("run", moved / "second.yaml").returncode == 0


def test_a_saved_model_does_not_replace_a_trained_one(project):
    shutil.copy(project.run().output / "model.npz", project.folder / "saved.npz")
    trained = (project.run(model=OTHER).output / "model.npz").read_bytes()
    del project.config["training"]
    assert "was trained by this project" in project.refusal(model={"file": "saved.npz"})
    project.run(model={"file": "out/model.npz"})
    assert "was trained by this project" in project.refusal(model={"file": "saved.npz"})
    assert (project.output / "model.npz").read_bytes() == trained


def test_scenes_of_one_name_do_not_replace_each_others_maps(project):
    project.run()
    for year, truth in ((2023, TRUTH), (2024, TRUTH[:, ::-1])):
        project.raster(f"{year}/june.tif", image(truth))
        result = svmap(
            "classify", "out/model.npz", f"{year}/june.tif", "-o", "m", cwd=project.folder
        )
        (project.folder / f"{year}/june.tif").unlink()
    assert result.returncode == 1 and re.search("written for .*2023/june.tif", result.stderr)
    np.testing.assert_array_equal(read_map(project.folder / "m/june.tif"), TRUTH)


def edit(output, what):
    """Return the file that was edited."""
    path = output / what.split()[0]
    if path.suffix == ".gpkg":
        write_vector(path, [(point(0, 0), 1)], layer="mine")
    elif path.suffix == ".tif":
        with rasterio.open(path, "r+", ignore_cog_layout_break="YES") as file:
            if "colours" in what:
                file.write_colormap(1, {1: (1, 2, 3)})
            else:
                file.write(np.zeros((1, 2, 2), np.uint8), window=((0, 2), (0, 2)))
    else:
        path.write_bytes(path.read_bytes().replace(b"class 1", b"forest"))
    return path


EDITS = [
    "maps/a.qml",
    "maps/a.tif.aux.xml",
    "maps/a.tif colours",
    "maps/a.tif",
    "confidence/a.tif",
    "training_pixels.gpkg",
]


def assert_kept(project, what):
    before = (path := edit(project.output, what)).read_bytes()
    try:
        why = project.run(model=OTHER).summary["failed"]["a"]
    except InputError as error:
        why = str(error)
    assert "has been edited" in why and path.read_bytes() == before


@pytest.mark.parametrize("what", [*EDITS, "report.html", "tables/areas.csv"])
def test_an_edited_result_is_kept(project, what):
    assert_kept(project.run(maps={"layers": "confidence"}), what)


def test_an_edited_layer_outlives_its_setting(project):
    path = edit(project.run(maps={"layers": LAYERS}).output, "confidence/a.tif")
    assert not project.run(maps={}).summary["failed"]
    assert [*project.output.glob("[cnp]*/a.tif")] == [path]


def test_showing_results_in_a_gis_is_no_edit(project):
    output = project.run(maps={"layers": "confidence"}).output
    before = (output / "maps/a.tif.aux.xml").read_bytes()
    for name in ("maps/a.tif", "confidence/a.tif"):
        with rasterio.open(output / name) as file:
            file.stats()
        if shutil.which("gdalinfo"):
            subprocess.run(["gdalinfo", "-hist", output / name], check=True, capture_output=True)
    with contextlib.closing(sqlite3.connect(output / "training_pixels.gpkg")) as database:
        database.execute("PRAGMA journal_mode = WAL")
    assert (output / "maps/a.tif.aux.xml").read_bytes() != before
    assert not project.run(model=OTHER).summary["failed"]
    assert not (output / "confidence/a.tif.aux.xml").exists()


def test_a_failed_scenes_earlier_map_is_set_aside(project):
    project.target(image())
    project.run(maps={"layers": "confidence"})
    project.raster("mask.tif", mask((3, 2, 1)))
    (project.folder / "b.tif").write_bytes(b"cut")
    assert list(project.run().summary["failed"]) == ["b"] and not [
        *project.output.glob("[mc]*/b.*")
    ]
    np.testing.assert_array_equal(read_map(project.output / "outdated/maps/b.tif"), TRUTH)
    assert len([*project.output.glob("outdated/*/b.*")]) == 4


def test_python_replaces_only_its_own_files_unless_told(project):
    model, scene = load_model(project.run().output / "model.npz"), project.folder / "a.tif"
    (path := project.folder / "mine.npz").write_text("mine")
    with pytest.raises(InputError, match="is not svmap's own"):
        model.save(path)
    with pytest.raises(InputError, match="is not svmap's own"):
        write_map(model, scene, scene)
    model.save(path, overwrite=True)
    load_model(DATA / "format1/model.npz").save(path)
    assert load_model(path).domain is None


@pytest.fixture
def earlier(project):
    """The base case, with the results that svmap 0.3.0 gave."""
    shutil.copytree(DATA / "output_0.3.0", project.output)
    project.config["maps"] = {"layers": "confidence"}
    return project


def test_an_output_folder_of_0_3_0_reruns(earlier):
    for model in (OTHER, {"C": 4, "gamma": 1}):
        result = svmap("run", earlier.save(model=model))
        assert result.returncode == 0, result.stderr
        assert earlier.summary["model"]["params"] == model


@pytest.mark.parametrize("what", EDITS)
def test_edits_to_it_are_kept(earlier, what):
    assert_kept(earlier, what)


def test_it_is_not_another_projects_to_replace(earlier):
    training = {"scene": "z", "labels": "mask.tif"}
    assert "not svmap's own" in earlier.refusal(scenes={"z": "a.tif"}, training=training)
