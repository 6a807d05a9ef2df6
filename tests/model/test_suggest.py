import geopandas
import numpy as np
import pytest
import yaml
from scipy.spatial.distance import pdist

import svmap
from basecase import CRS, SPECTRA, TRANSFORM, image, mask
from basecase import svmap as command
from svmap.errors import InputError


@pytest.fixture
def doubtful(project):
    """A large scene of the three classes, with two fields that lie between classes."""
    values = image(np.tile(np.repeat([1, 2, 3, 1], [11, 11, 10, 128]), (160, 1)))
    noise = np.random.default_rng(1).normal(0, 30, (4, 30, 30))
    values[:, 100:130, 40:70] = SPECTRA[:2].mean(axis=0)[:, None, None] + noise
    values[:, 20:50, 110:140] = SPECTRA[1:].mean(axis=0)[:, None, None] + noise
    values[:, 140:] = 0
    project.raster("a.tif", values, nodata=0)
    project.raster("mask.tif", np.pad(mask(), (0, 128)))
    return project


def pixels(x, y):
    columns, rows = ~TRANSFORM @ (np.array(x), np.array(y))
    return np.column_stack([rows, columns]).astype(int)


def test_each_doubtful_surface_comes_early_and_a_longer_list_starts_alike(doubtful):
    scene = doubtful.folder / "a.tif"
    model = svmap.train(scene, doubtful.folder / "mask.tif", model={"C": 10, "gamma": 0.5})
    few, many = svmap.suggest(model, scene, 5), svmap.suggest(model, scene, 100, cores=1)
    assert few.equals(many[:5]) and many["id"].tolist() == list(range(1, 101))
    rows, columns = (found := pixels(many["x"], many["y"])).T
    for top, left in ((100, 40), (20, 110)):  # Each is 4% of the scene.
        assert ((found[:5] >= (top, left)) & (found[:5] < (top + 30, left + 30))).all(axis=1).any()
    assert rows.max() < 140 and pdist(found, "chebyshev").min() >= 5
    assert not np.pad(mask(), (0, 128))[rows, columns].any()
    assert many["confidence"].tolist() == pytest.approx(
        model.confidence(scene).values[rows, columns], abs=0.006
    )
    with pytest.raises(InputError, match="`n`"):
        svmap.suggest(model, scene, 0)


def test_the_command_writes_points_that_can_be_filled_in_and_trained_on(doubtful):
    def suggest(*arguments):
        return command("suggest", doubtful.save(), "-n", 6, *arguments, cwd=doubtful.folder)

    assert suggest("-o", "first.gpkg").returncode == 0 and not doubtful.output.exists()
    doubtful.run()
    result = suggest()
    first, points = (
        geopandas.read_file(doubtful.folder / f"{n}.gpkg") for n in ("first", "suggested")
    )
    assert points.equals(first) and points.crs == CRS and points["class"].isna().all()
    assert "may hold your labels" in suggest().stderr
    assert "no scene 'b'" in suggest("-o", "b.gpkg", "--scene", "b").stderr
    points.loc[:3, "class"] = "2"
    points.to_file(doubtful.folder / "suggested.gpkg", layer="points")
    doubtful.config["training"] += yaml.safe_load(result.stdout.splitlines()[-1])
    assert doubtful.run().classes("training_pixels") == [80, 84, 80]
