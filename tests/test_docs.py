"""The docs say what the code does."""

import re
import runpy

import pytest

from project import ROOT
from svmap.config.reader import load_config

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
