"""svmap init and svmap check."""

import shutil

import numpy as np
import pytest

from basecase import (
    BANDS,
    ROOT,
    TRUTH,
    box,
    image,
    mask,
    name_categories,
    point,
    read_map,
    squares,
    svmap,
)
from svmap.project.reader import load_config


def init(project, *arguments):
    result = svmap("init", *arguments, cwd=project.folder)
    assert result.returncode == 0, result.stderr
    (project.folder / "new.yaml").write_text(result.stdout, "utf-8")
    return load_config(project.folder / "new.yaml"), result.stdout


def test_init_then_run(project):
    names = ('<b> & "y": #1', "null", "Forêt")
    project.vector(
        "my fields.gpkg",
        squares(names),
        fields={"id": np.arange(15), "area": np.linspace(0.1, 1, 15)},
    )
    config, text = init(project, "a.tif", "my fields.gpkg")
    assert {code: entry.name for code, entry in config.classes.items()} == {
        1: names[0],
        2: "Forêt",
        3: "null",
    }
    assert (
        len({entry.color for entry in config.classes.values()}) == 3 and len(text.splitlines()) < 25
    )
    assert svmap("run", project.folder / "new.yaml").returncode == 0
    np.testing.assert_array_equal(
        read_map(project.folder / "results/maps/a.tif"), np.array([0, 1, 3, 2])[TRUTH]
    )


def test_init_pairs_codes_with_names_and_drops_what_cannot_be_used(project):
    features = [
        *squares(("wood", "crop", "lake")),
        (box(0, 0, 1, 1), "no data"),
        (box(1, 0, 1, 1), ""),
        (box(99, 99), "ice"),
    ]
    codes = np.array([10] * 5 + [20] * 5 + [5] * 5 + [0, 9, 7])
    project.vector("f.gpkg", features, fields={"number": codes, "year": 2020 + np.arange(18) % 2})
    config, text = init(project, "a.tif", "f.gpkg")
    assert {code: entry.name for code, entry in config.classes.items()} == {
        5: "lake",
        9: "class 9",
        10: "wood",
        20: "crop",
    }
    assert (config.training[0].field, config.training[0].ignore) == ("number", ("0", "7"))
    assert "no usable pixel: ice" in text and "could also be in year" in text
    assert list(init(project, "a.tif", "f.gpkg", "--field", "YEAR")[0].classes) == [2020, 2021]


def test_init_takes_no_area_for_a_code_and_no_name_twice(project):
    project.vector(
        "f.gpkg", squares("abc")[::5], fields={"Shape_Area": np.array([8000, 120_000, 7000])}
    )
    assert init(project, "a.tif", "f.gpkg")[0].training[0].field == "cover"
    name_categories(project.folder / "mask.tif", "forest", "forest", "water")
    config, _ = init(project, "a.tif", "mask.tif")
    assert [entry.name for entry in config.classes.values()] == ["forest 1", "forest 2", "water"]


def test_init_stacks_band_files_and_leaves_out_an_empty_one(project):
    values = image()
    values[0, TRUTH == 2] = 0
    files = [
        project.raster(f"S2_{name}.tif", band, nodata=0).name
        for name, band in zip(BANDS, values, strict=True)
    ]
    labels = mask(background=255)
    labels[0, 0] = 0
    project.raster("mask.tif", labels, nodata=255)
    config, text = init(project, *files, "mask.tif")
    assert list(config.scenes["S2"].stack) == list(BANDS)
    assert config.features.exclude == ("blue",) and "0 was taken as not labelled" in text
    assert svmap("check", project.folder / "new.yaml").returncode == 0


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("none.tif", "mask.tif"), "none.tif does not exist"),
        (("mask.tif", "a.tif"), "A mask has one band"),
    ],
)
def test_init_names_a_mistake(project, arguments, words):
    result = svmap("init", *arguments, cwd=project.folder)
    assert (result.returncode, result.stdout) == (1, "") and words in result.stderr.splitlines()[-1]


def test_check_shows_what_the_run_will_use(demo):
    result = svmap("check", ROOT / "configs/demo.yaml")
    rows = {line.split()[0]: line.split()[1:] for line in result.stdout.splitlines() if line}
    assert result.returncode == 0 and rows["No"] == ["problem", "found."]
    assert rows["raleigh"][:5] == ["489", "×", "443", "28.5", "m"] and rows["nir"][-2:] == [
        "8-bit",
        "numbers",
    ]
    assert rows["agriculture"] == ["2", "65", "65", "1", "4"]
    notes = {
        line for line in (demo / "screen.txt").read_text().splitlines() if line.startswith("Note:")
    }
    (of_training,) = notes - set(result.stdout.splitlines())
    assert len(notes) == result.stdout.count("Note:") + 1
    assert "finds under 10% of class 'agriculture', 'sediment'" in of_training


def test_check_reports_every_problem_and_writes_nothing(project):
    project.target(image()[:3], BANDS[:3])
    project.vector("far.gpkg", [(box(500, 500), 1)])
    project.vector("test.gpkg", [(point(0, 0), 1)])
    project.config["scenes"]["c"] = "missing.tif"
    project.config["training"] += [{"scene": "a", "labels": name} for name in ("a.tif", "far.gpkg")]
    result = svmap(
        "check", project.save(test={"scene": "a", "labels": "test.gpkg", "field": "class"})
    )
    problems = result.stderr.splitlines()
    assert (result.returncode, len(problems)) == (1, 5), result.stderr
    for words in (
        "A mask has one band",
        "No label in",
        "no field 'class'",
        "lacks the band nir",
        "missing.tif does not",
    ):
        assert any(words in problem for problem in problems)
    assert not project.output.exists()


def test_another_projects_results_are_pointed_out(project):
    project.run(output="results")
    assert "output: results-2" in svmap("init", "a.tif", "mask.tif", cwd=project.folder).stdout
    assert svmap("check", project.save()).returncode == 0
    other = shutil.copy(project.save(), project.folder / "other.yaml")
    assert "model.npz was written for" in svmap("check", other).stderr


def test_output_is_utf8_in_any_locale(project, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert "32 × 32" in svmap("check", project.save()).stdout
