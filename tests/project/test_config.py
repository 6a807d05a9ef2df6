"""Configs as people type them, and the plan that follows."""

import os
import shutil

import numpy as np
import pytest
import rasterio.shutil

from basecase import image
from svmap.errors import InputError
from svmap.project.reader import load_config
from svmap.project.state import state_of
from svmap.raster.fingerprint import fingerprint

BASE = "output: out\nscenes: {a: a.tif}\ntraining: [{scene: a, labels: mask.tif}]\n"


@pytest.fixture
def load(project):
    def load(text, encoding="utf-8"):
        (project.folder / "c.yaml").write_bytes(text.encode(encoding))
        return load_config(project.folder / "c.yaml")

    return load


def test_values_are_read_as_meant(load, project, monkeypatch):
    monkeypatch.setenv("HOME", "/home/someone")
    text = """
output: ~/maps
scenes:
  2023_06_01: imagery\\june.tif
  no: {path: b.tif, nodata: None}
  010: {path: c.tif, nodata: -9999, allow_drift: yes}
training: {scene: no, labels: forêt.gpkg, ignore: 0}
classes: {1: forest, "2": {color: "#F00", from: 7}, 3: }
sampling: {total: ALL}
model: {kernel: RBF, gamma: 1e-3, C: [2^5, 2**-1, 10]}
validation:
"""
    config = load("\ufeff" + text.replace("\n", "\r\n"))
    assert config.output == "/home/someone/maps"
    assert list(config.scenes) == ["2023_06_01", "no", "010"]
    assert config.scenes["2023_06_01"].path == str(project.folder / "imagery/june.tif")
    assert [scene.nodata for scene in config.scenes.values()] == [None, "none", -9999]
    assert (config.training[0].scene, config.training[0].ignore) == ("no", ("0",))
    assert (config.classes[2].color, config.classes[2].sources) == ("#ff0000", ("7",))
    assert (config.model.C, config.model.gamma, config.sampling.total) == (
        (32, 0.5, 10),
        (0.001,),
        "all",
    )
    assert load(text, "utf-16") == config


@pytest.mark.parametrize(
    ("addition", "words"),
    [
        ("output: other", "line 4: the key 'output' is given twice"),
        ("model: {gama: 1}", "model.gama: unknown key. Did you mean 'gamma'?"),
        ("model: {c: 1}", "Did you mean 'C'?"),
        ("test: [{scene: a, lables: x}]", "test[1].lables: unknown key. Did you mean 'labels'?"),
        ("classes: {1: {colour: red}}", "Did you mean 'color'?"),
        ("model: {C: [1, -2]}", "model.C[2]: found '-2'; it should be greater than 0"),
        ("model: {gamma: inf}", "finite"),
        ("model: {gamma: '0,5'}", "found '0,5'; it should be a valid number"),
        ("validation: {folds: 1}", "validation.folds: found '1'"),
        ("validation: {split: random}", "'regions', 'blocks' or 'pixels'"),
        ("validation: {block_size: 9}", "only with `split: blocks`"),
        (
            "sampling: {total: 200000}",
            "sampling.total: found '200000'; it should be less than or equal to 100000",
        ),
        ("sampling: {total: 9, per_class: 9}", "not both"),
        ("sampling: 5000", "sampling: found '5000'; it should be keys with values"),
        ("classes:\n  1:\n    color: #123456", "YAML takes # as a comment"),
        ("classes: {1: a, 01: b}", "given twice"),
        ("model: {file: m.npz}", "remove `training`"),
        ("maps:\n\tscenes: a", "line 5"),
        ("model:\xa0{C: 1}\nmaps: {}", "no-break spaces"),
        ("maps: !!python/object/apply:os.getcwd []", "line 4"),
    ],
)
def test_mistakes_are_named(load, addition, words):
    with pytest.raises(InputError, match=r"c\.yaml") as caught:
        load(BASE + addition)
    assert words in str(caught.value)


@pytest.mark.parametrize(
    ("addition", "words"),
    [
        ("#" * (1 << 20), "over 1 MB"),
        ("maps: " + "[" * 10_000, "more than 32 deep"),
        ("maps: &x [*x]", "more than 32 deep"),
        (
            "a0: &a0 x\n" + "".join(f"a{k + 1}: &a{k + 1} [*a{k}]\n" for k in range(40)),
            "more than 32 deep",
        ),
        (
            "a0: &a0 x\n" + "".join(f"a{k + 1}: &a{k + 1} [{f'*a{k},' * 9}]\n" for k in range(20)),
            "200,000 values",
        ),
        ("features: {indices: {x: " + "nir+" * 200 + "1}}", "up to 500 characters"),
        ("maps: !!int x", "does not fit its !! tag"),
    ],
    ids=["size", "nesting", "loop", "nested aliases", "alias bomb", "expression", "tag"],
)
def test_limits(load, addition, words):
    with pytest.raises(InputError, match=words):
        load(BASE + addition)


def test_too_many_bands_features_or_classes(project):
    project.target(np.ones((4097, 2, 2), "uint8"))
    assert "4,097 bands, and the limit is 4,096" in project.run().summary["failed"]["b"]
    project.raster("a.tif", np.ones((1400, 32, 32), "uint8"))
    assert "4,200 features" in project.refusal(features={"texture": {}})
    project.raster("mask.tif", np.arange(1024, dtype="uint16").reshape(32, 32))
    assert "1,023 classes" in project.refusal(features={})


def test_a_config_that_is_not_utf_8(load):
    with pytest.raises(InputError, match="Save it again as UTF-8"):
        load(BASE + "classes: {1: forêt}", "latin-1")


def plan(project, **changes):
    return project.load(**changes)


def test_glob_names_follow_from_each_path_alone(project):
    for name in ("2024/x/image.tif", "2024/y/image.tif", "2024/z.v1.tif"):
        project.raster(name, image())
    (project.folder / "2024/z.v1.tif.aux.xml").touch()
    (project.folder / "2024/z.v1.tif.xml").touch()
    scenes = {"a": "a.tif", "deep": {"glob": "2024/*/image.tif"}, "flat": {"glob": "2024/*.tif*"}}
    assert plan(project, scenes=scenes).maps == ["a", "x_image", "y_image", "z.v1"]
    (project.folder / "2024/y/image.tif").unlink()
    assert plan(project, maps={"scenes": ["deep", "z.v1"]}).maps == ["x_image", "z.v1"]


def test_a_glob_passes_over_the_results(project):
    project.run(scenes={"a": "a.tif"})
    assert plan(project, scenes={"all": {"glob": "**/a.tif"}}).maps == ["a"]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"scenes": {"a": "a.tif", "b": {"glob": "*.jp2"}}}, "scenes.b.glob: nothing matches"),
        ({"scenes": {"a": "a.tif", "b": {"glob": "a.*"}}}, "both be named 'a'"),
        ({"scenes": {"a": "a.tif", "../b": "a.tif"}}, "cannot be the name of its map"),
        (
            {"scenes": {"aa": "a.tif"}},
            "training[1].scene: there is no scene 'a'. Did you mean 'aa'?",
        ),
        ({"scenes": {"a": "b.tif"}}, "b.tif does not exist"),
        ({"scenes": {"a": "maps/a.tif"}, "output": "."}, "could be overwritten"),
        ({"maps": {"scenes": ["x"]}}, "maps.scenes: there is no scene 'x'"),
    ],
)
def test_plans_that_are_refused(project, changes, words):
    project.raster("maps/a.tif", image())
    with pytest.raises(InputError) as caught:
        plan(project, **changes)
    assert words in str(caught.value)


def test_a_fingerprint_sees_into_archives_stores_and_vector_vrts(project):
    folder = project.folder

    def write(seed):
        project.raster("in/s.tif", image(seed=seed))
        archive = shutil.make_archive(folder / "s", "zip", folder / "in")
        (folder / "s.zarr/a").mkdir(parents=True, exist_ok=True)
        (folder / "s.zarr/a/0.0").write_bytes(bytes(seed + 1))
        (folder / "f.geojson").write_text(" " * seed)
        points = "".join(
            f'<GCP Id="{k}" Pixel="{k}" Line="{k % 2}" X="{k + seed}" Y="1"/>' for k in range(3)
        )
        (folder / "g.tif.aux.xml").write_text(
            f"<PAMDataset><GCPList>{points}</GCPList></PAMDataset>"
        )
        return archive

    project.raster("g.tif", image(), None, crs=None, transform=None)
    rasterio.shutil.copy(f"/vsizip/{write(0)}/s.tif", folder / "s.vrt", driver="VRT")
    (folder / "f.vrt").write_text(
        "<OGRVRTDataSource><SrcDataSource>f.geojson</SrcDataSource></OGRVRTDataSource>"
    )
    before = {
        name: fingerprint(str(folder / name)) for name in ("s.vrt", "s.zarr", "f.vrt", "g.tif")
    }
    write(1)
    assert [name for name in before if fingerprint(str(folder / name)) == before[name]] == []


def test_settings_follow_a_vrts_source_but_not_a_gis_statistics(project):
    def settings():
        return state_of(plan(project, scenes={"a": "a.vrt"}), "sample")

    source = project.folder / "a.tif"
    rasterio.shutil.copy(source, project.folder / "a.vrt", driver="VRT")
    before = settings()
    with rasterio.open(source) as file:
        file.stats()
    assert (project.folder / "a.tif.aux.xml").exists() and settings() == before

    older = project.raster("older.tif", image(seed=1))
    os.utime(older, (0, 0))
    shutil.copy2(older, source)
    assert settings() != before
