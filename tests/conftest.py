import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from sklearn.preprocessing import MinMaxScaler

from basecase import DATA, ROOT, BaseCase, snakemake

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
    return BaseCase(tmp_path)


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The output folder of the demo, run as the README says."""
    output = tmp_path_factory.mktemp("demo")
    result = snakemake("--cores", "all", "--config", f"output={output}", cwd=ROOT)
    assert result.returncode == 0, result.stderr
    (output / "screen.txt").write_text(result.stderr)
    return output


@pytest.fixture(scope="session")
def statlog():
    """Training samples and labels, and then the test's, scaled to [-1, 1]."""
    train, test = (
        np.loadtxt(DATA / f"statlog_{part}.csv.gz", str, delimiter=",", skiprows=1)
        for part in ("train", "test")
    )
    X, X_test = train[:, :-1].astype(float), test[:, :-1].astype(float)
    scale = MinMaxScaler((-1, 1)).fit(X).transform
    return scale(X), train[:, -1], scale(X_test), test[:, -1]
