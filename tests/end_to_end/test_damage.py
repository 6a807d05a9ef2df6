"""Any input gives a result or a clear error, and a killed run loses nothing."""

import copy
import json
import os
import re
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import products
from basecase import DATA, TRUTH, BaseCase, image, point, squares, svmap
from svmap import load_model, open_scene
from svmap.errors import InputError
from svmap.files import scratch, sharing
from svmap.project.project import Project
from svmap.project.reader import load_config
from svmap.project.state import state_of

ODD = st.sampled_from(
    [
        None,
        True,
        0,
        -1,
        1.5,
        10**30,
        1e308,
        "",
        "x",
        "inf",
        "nan",
        "2^9999",
        "é\0",
        "../..",
        [],
        [[]],
        [1, "a"],
        {},
        {"a": {}},
    ]
)
CONFIG = {
    "output": "out",
    "scenes": {
        "a": {"path": "a.tif", "nodata": 0, "scale": 1, "mask": {"band": 1, "invalid": [3]}},
        "b": {"stack": {"red": "a.tif"}, "resolution": 20, "valid_range": [0, 9]},
        "c": {"composite": [{"glob": "*.tif"}], "band_names": ["p"]},
    },
    "training": [{"scene": "a", "labels": "mask.tif", "ignore": [0]}],
    "test": [{"scene": "a", "labels": "mask.tif", "design": "random"}],
    "classes": {1: {"name": "forest", "color": "#123456", "from": ["wood"]}},
    "features": {
        "bands": ["1-3"],
        "indices": ["ndvi", {"r": "nir / red"}],
        "texture": {"windows": [3]},
    },
    "sampling": {"total": 100, "seed": 1},
    "model": {"kernel": "rbf", "C": [1, "inf"], "sigma": 2, "class_weight": {"forest": 2}},
    "validation": {"folds": 3, "metric": "f1_macro", "compare": False},
    "maps": {"scenes": ["a"], "layers": ["novelty"], "majority": 3},
    "compute": {"tile": 8},
}


def places(node):
    """Every (container, key) in nested dicts and lists."""
    keys = (
        node
        if isinstance(node, dict)
        else range(min(len(node), 3))
        if isinstance(node, list)
        else ()
    )
    return [place for key in keys for place in [(node, key), *places(node[key])]]


def mutated(original, data):
    changed = copy.deepcopy(original)
    container, key = data.draw(st.sampled_from(places(changed)))
    if data.draw(st.integers(0, 5)):
        container[key] = data.draw(ODD)
    else:
        del container[key]
    return changed


def outcomes(attempt, examples):
    """Try `attempt(data)` on that many inputs. Some must pass, and the rest be refused clearly."""
    found = Counter()

    @settings(max_examples=examples)
    @given(data=st.data())
    def each(data):
        try:
            attempt(data)
            found["accepted"] += 1
        except InputError as error:
            assert len(str(error).split()) > 3 and "pydantic" not in str(error)
            found["refused"] += 1

    each()
    assert min(found["accepted"], found["refused"]) > examples / 20, found


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return BaseCase(tmp_path_factory.mktemp("damage")).folder


def test_any_config(folder):
    def attempt(data):
        text = yaml.safe_dump(mutated(CONFIG, data) if data.draw(st.integers(0, 3)) else CONFIG)
        if not data.draw(st.integers(0, 3)):
            at = data.draw(st.integers(0, len(text)))
            text = (
                text[:at]
                + data.draw(st.text(":-[]{}&*!|>?#'\"\t\n <", max_size=3))
                + text[at + 1 :]
            )
        (folder / "c.yaml").write_text(text, "utf-8")
        project = Project.of(load_config(folder / "c.yaml"), folder / "c.yaml")
        project.require_files()
        project.require_free_output()
        project.write(folder / "project.json")
        assert state_of(Project.read(folder / "project.json"), "report") == state_of(
            project, "report"
        )

    outcomes(attempt, 600)


@pytest.fixture(scope="module", params=["txt", "xml", "json", "sentinel2"])
def metadata(request, tmp_path_factory):
    folder, values = tmp_path_factory.mktemp("product"), np.full((12, 12), 9000)
    if request.param == "sentinel2":
        products.sentinel2(folder, lambda band: values)
    else:
        products.landsat(folder, {4: values, 5: values}, level=1, form=request.param)
    (path,) = folder.glob("*MT[DL]*")
    return path, path.read_text()


def test_any_metadata(metadata):
    def attempt(data):
        path, text = metadata
        words = list(re.finditer(r"[\w.+-]+", text))
        start, end = data.draw(
            st.sampled_from([w for w in words if w[0][-1].isdigit()] * 3 + words)
        ).span()
        rest = text[end:] if data.draw(st.integers(0, 9)) else ""
        path.write_text(
            text[:start]
            + data.draw(st.sampled_from(["", "0", "nan", "inf", "1e999", "<", '"', "x"]))
            + rest
        )
        assert np.isfinite(open_scene(path.parent, bands=["red", "nir"]).values).all()

    outcomes(attempt, 100)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_any_model_file(folder, project):
    models = [*sorted(DATA.glob("format*/*.npz")), *[project.run().output / "model.npz"] * 4]

    def attempt(data):
        arrays = dict(np.load(data.draw(st.sampled_from(models))))
        if data.draw(st.booleans()):
            header = mutated(json.loads(arrays["header"].tobytes()), data)
            arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
        else:
            name = data.draw(st.sampled_from(sorted(arrays)))
            old = arrays[name]
            changes = [
                old[1:],
                old.T[None],
                old * 0,
                old * np.nan,
                old.astype(str),
                old[::-1],
                -old,
                old + 99,
            ]
            arrays[name] = data.draw(st.sampled_from(changes))
        np.savez(folder / "model.npz", **arrays)
        model = load_model(folder / "model.npz")
        labels = model.classify(open_scene(DATA / "format1/scene.tif"), allow_drift=True).values
        assert set(labels.flat) <= {*model.codes, model.nodata}

    outcomes(attempt, 400)


@pytest.mark.parametrize("name", ["a.tif", "mask.tif", "fields.gpkg", "test.shp", "test.dbf"])
@pytest.mark.parametrize("share", [0, 0.3, 0.8])
def test_a_truncated_input_is_named(project, name, share):
    project.vector("fields.gpkg", squares())
    project.vector(
        "test.shp", [(point(0, k), TRUTH[0, k]) for k in range(32)], geometry_type="Point"
    )
    project.config["training"].append({"scene": "a", "labels": "fields.gpkg"})
    whole = (project.folder / name).read_bytes()
    (project.folder / name).write_bytes(whole[: int(share * len(whole))])
    assert name.replace("dbf", "shp") in project.refusal(test={"scene": "a", "labels": "test.shp"})


def test_classify_clears_a_killed_commands_files_but_not_a_running_ones(project):
    folder, model = project.folder / "new", project.run().output / "model.npz"
    with sharing(folder, []), scratch(folder) as running:
        running.touch()
        assert svmap("classify", model, project.folder / "a.tif", "-o", folder).returncode == 0
        assert running.exists()
    running.touch()
    assert svmap("classify", model, project.folder / "a.tif", "-o", folder).returncode == 0
    assert not running.exists()


@pytest.mark.skipif(sys.platform != "linux", reason="needs XDG_CACHE_HOME")
def test_a_cache_folder_that_cannot_be_written_is_named(project, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(project.folder / "a.tif" / "cache"))
    result = svmap("run", project.save())
    assert result.returncode == 1 and "XDG_CACHE_HOME" in result.stderr.splitlines()[-1]


# Kills the whole run when that stage has written its last byte to a file, but not yet named it.
KILLER = """
import os, signal, sys
if "svmap.workflow" in sys.orig_argv and os.environ["VICTIM"] in sys.orig_argv[-2].split("/")[-1]:
    os.replace = lambda *_: os.killpg(0, signal.SIGKILL)
"""


def test_a_run_that_is_killed_mid_write_in_each_stage_resumes(project, tmp_path_factory):
    changes = {"validation": {"compare": True, "folds": 2}, "maps": {"layers": "confidence"}}
    project.raster("a.tif", image(noise=500))
    expected = project.run(**changes).summary, project.map().tolist()
    project.output = project.folder / "killed"
    config, hooks = project.save(output="killed"), tmp_path_factory.mktemp("hooks")
    (hooks / "sitecustomize.py").write_text(KILLER)
    for stage in ("sample", "tune", "train", "classify", "compare", "report"):
        result = subprocess.run(
            [sys.executable, "-m", "svmap.cli", "run", config, "--cores", "1"],
            env=os.environ | {"PYTHONPATH": str(hooks), "VICTIM": stage},
            start_new_session=True,
        )
        assert result.returncode == -9 and list(project.output.rglob("*.partial")), stage
    assert svmap("run", config).returncode == 0
    assert (project.summary, project.map().tolist()) == expected
    assert not list(project.output.rglob("*.partial"))
