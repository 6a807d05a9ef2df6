import pytest
from hypothesis import HealthCheck, settings

from project import ROOT, Project, snakemake

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The output folder of the demo, run as the README says."""
    output = tmp_path_factory.mktemp("demo")
    result = snakemake("--cores", "all", "--config", f"output={output}", cwd=ROOT)
    assert result.returncode == 0, result.stderr
    (output / "screen.txt").write_text(result.stderr)
    return output
