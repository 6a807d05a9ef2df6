"""The docs say what the code does."""

import json
import re
import runpy

import jsonschema
import pytest
import yaml

from basecase import ROOT
from svmap.project import editor
from svmap.project.reader import load_config

SCHEMA = json.loads(editor.PATH.read_bytes())
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(language):
    pattern = re.compile(rf"```{language}\n(.*?)```", re.DOTALL)
    return [block for page in PAGES for block in pattern.findall(page.read_text("utf-8"))]


def test_generated_pages_are_current():
    for path, text in runpy.run_path(ROOT / "docs/generate.py")["pages"]().items():
        assert path.read_text("utf-8") == text, "Run: python docs/generate.py"


@pytest.mark.parametrize("block", blocks("yaml"), ids=lambda block: block.split(":")[0])
def test_every_config_example_is_valid(block, tmp_path):
    rest = {"output": "out", "scenes": "{a: a.tif}", "training": "{scene: a, labels: b.tif}"}
    if "file:" in block:
        del rest["training"]
    missing = [
        f"{key}: {value}\n" for key, value in rest.items() if not re.search(f"(?m)^{key}:", block)
    ]
    (tmp_path / "c.yaml").write_text(block + "".join(missing), "utf-8")
    assert load_config(tmp_path / "c.yaml").scenes
    jsonschema.validate(yaml.safe_load((tmp_path / "c.yaml").read_bytes()), SCHEMA)


@pytest.mark.parametrize(
    ("addition", "valid"),
    [
        ("model: {C: [2^5, 1], gamma: 1e-3}\nfeatures: {bands: [1, nir], indices: ndvi}", True),
        ("modle: {}", False),
        ("model: {C: -1}", False),
        ("validation: {split: random}", False),
        ("features: {indices: [ndv]}", False),
        ("test: [{scene: a}]", False),
        ("scenes: {a: {stack: {red: {pth: x}}}}", False),
    ],
)
def test_the_schema_tells_good_from_bad(addition, valid):
    config = yaml.safe_load((ROOT / "configs/demo.yaml").read_bytes()) | yaml.safe_load(addition)
    assert jsonschema.Draft202012Validator(SCHEMA).is_valid(config) == valid


@pytest.mark.parametrize("block", blocks("python"), ids=lambda block: block.split()[1])
def test_every_python_example_runs(block, demo, tmp_path, monkeypatch, capsys):
    (tmp_path / "results").symlink_to(demo)
    (tmp_path / "sample_data").symlink_to(ROOT / "sample_data")
    (tmp_path / "example.py").write_text(block, "utf-8")
    monkeypatch.chdir(tmp_path)
    runpy.run_path("example.py")
    assert "[" in capsys.readouterr().out


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https:)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
