"""The workflow inside a user's own Snakefile, and its results as targets."""

import re
import shutil

import numpy as np
import yaml

from basecase import ROOT, TRUTH, image, read_map, snakemake, svmap

SNAKEFILE = """
import svmap

configfile: "all.yaml"

module land:
    snakefile: svmap.SNAKEFILE
    config: config["land"]

use rule * from land as land_*

rule download:
    output: "b.tif"
    shell: "cp remote.tif {output}"

rule publish:
    input: "out/maps/{scene}.tif", "out/confidence/{scene}.tif", "out/model.npz"
    output: "site/{scene}.tif"
    shell: "cp {input[0]} {output}"
"""


def run_module(project, *targets, **changes):
    land = yaml.safe_load(project.save(**changes).read_text())
    (project.folder / "all.yaml").write_text(yaml.safe_dump({"land": land}))
    (project.folder / "Snakefile").write_text(SNAKEFILE)
    return snakemake("-c1", *targets, cwd=project.folder)


def test_a_users_rules_make_a_scene_and_take_its_map(project):
    project.raster("remote.tif", image(TRUTH[:, ::-1]))
    changes = {"scenes": {"a": "a.tif", "b": "b.tif"}, "maps": {"layers": ["confidence"]}}
    result = run_module(project, "site/b.tif", **changes)
    assert result.returncode == 0, result.stderr
    np.testing.assert_array_equal(read_map(project.folder / "site/b.tif"), TRUTH[:, ::-1])
    assert not (project.output / "report.html").exists()
    assert "Nothing to be done" in run_module(project, "site/b.tif").stderr

    shutil.rmtree(project.folder / ".snakemake")
    classes = {7: {"from": 1}}
    assert run_module(project, "site/b.tif", "land_all", classes=classes).returncode == 0
    assert set(read_map(project.folder / "site/b.tif").flat) == {2, 3, 7}

    (project.folder / "b.tif").write_bytes(b"cut")
    result = run_module(project, "site/b.tif")
    assert result.returncode == 1 and "Cannot read" in result.stderr


def test_a_mistake_in_the_config_dict_is_named(project):
    result = run_module(project, "land_all", model={"gama": 1})
    assert result.stderr.splitlines()[-1].endswith("Did you mean 'gamma'?")


def test_the_model_a_map_and_the_report_are_targets(project):
    config, root = project.save().name, ("-c1", "-s", ROOT / "Snakefile")
    assert svmap("run", config, "--", "out/model.npz", cwd=project.folder).returncode == 0
    assert (project.output / "model.npz").exists() and not (project.output / "maps").exists()
    assert (
        snakemake("out/maps/a.tif", *root, "--configfile", config, cwd=project.folder).returncode
        == 0
    )
    np.testing.assert_array_equal(project.map(), TRUTH)
    assert not (project.output / "report.html").exists()
    result = snakemake("out/report.html", *root, "--configfile", config, cwd=project.folder)
    assert (project.output / "report.html").exists() and "rule classify" not in result.stderr


def test_lint_asks_only_for_conda():
    advice = re.findall(r"(?m)^ +\* (.*)", snakemake("--lint").stderr)
    assert advice and all("conda environment" in line for line in advice)
