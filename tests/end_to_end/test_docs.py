"""The docs say what the code does."""

import json
import re
import runpy

import jsonschema
import pytest
import yaml

from basecase import ROOT, snakemake
from svmap.project.reader import load_config
from svmap.project.schema import JSON_SCHEMA

SCHEMA = json.loads(JSON_SCHEMA.read_bytes())
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(language, pages=PAGES):
    pattern = re.compile(rf"```{language}\n(.*?)```", re.DOTALL)
    return [block for page in pages for block in pattern.findall(page.read_text("utf-8"))]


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


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    (tmp_path / "sample_data").symlink_to(ROOT / "sample_data")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.filterwarnings("ignore::UserWarning:example")  # Notes come as warnings.
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks("python", [page])], ids=lambda page: page.name
)
def test_a_pages_python_examples_run_in_order(page, checkout):
    (checkout / "example.py").write_text("\n".join(blocks("python", [page])), "utf-8")
    runpy.run_path("example.py", run_name="example")
    assert (checkout / "raleigh.qml").exists()


def test_the_snakefile_example_runs(checkout):
    (checkout / "Snakefile").write_text(*blocks("snakemake"), "utf-8")
    result = snakemake("--cores", "all", "publish", cwd=checkout)
    assert result.returncode == 0, result.stderr
    assert (checkout / "site/raleigh.tif").exists()


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https:)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
