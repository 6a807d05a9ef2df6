"""What a band is, when its name says little or misleads."""

import numpy as np
import pytest
import rasterio

import svmap
from basecase import BANDS, TRUTH, image
from svmap.raster.bands import Bands
from svmap.raster.names import role_of


def band_files(project, folder, described):
    """A stack of one file for each name, from its description and its row in the base case."""
    return {
        "stack": {
            name: str(project.raster(f"{folder}/{name}.tif", image()[row], [description]))
            for name, (description, row) in described.items()
        }
    }


def test_two_sensors_bands_of_one_number(project):
    scenes = {
        "a": {"B04": ("Red", 2), "B05": ("NIR", 3)},
        "same": {"B04": ("LC09_20240601_B4", 2), "B05": ("Near infrared", 3)},
        "other": {"B04": ("Red", 2), "B05": ("Red_Edge1", 0), "B8A": ("NIR_Narrow", 3)},
        "lacking": {"B04": ("Red", 2), "B05": ("red edge", 0)},
        "told": {"B04": ("Red", 2), "B05": ("red edge", 3)},
    }
    scenes = {name: band_files(project, name, described) for name, described in scenes.items()}
    scenes["told"]["band_names"] = ["B04", "B05"]
    project.run(scenes=scenes)
    for name in ("same", "other", "told"):
        np.testing.assert_array_equal(project.map(name), TRUTH)
    why = project.summary["failed"]["lacking"]
    assert "B05 is described as rededge" in why and "B05 is nir" in why


@pytest.mark.parametrize(
    ("text", "role"),
    [
        ("near_infra_red", "nir"),
        ("Red Edge 2 (740 nm)", "rededge2"),
        ("Shortwave Infrared 1", "swir1"),
        ("swir22", "swir2"),
        ("filtered", ""),
        ("nir / red", ""),
    ],
)
def test_roles(text, role):
    assert role_of(text) == role


def test_a_band_with_no_description_costs_the_others_nothing(project):
    project.raster("a.tif", image(), ("blue", None, "red", "nir"))
    project.target(image()[::-1], BANDS[::-1])
    project.run(features={"indices": ["ndvi", {"old": "b4 - b3"}]})
    assert project.summary["model"]["features"] == ["blue", "b2", "red", "nir", "ndvi", "old"]
    np.testing.assert_array_equal(project.map("b"), TRUTH)
    assert "matched by position: b2" in project.notes
    project.target(image(), ("blue", "green", "swir1", None))
    assert "lacks the band red" in project.run().summary["failed"]["b"]


def test_a_model_of_numbered_bands_takes_a_file_with_some_names(project):
    project.raster("a.tif", image(), None)
    project.raster("b.tif", image(), ("B2", "B3", "B4", None))
    project.run(scenes={name: {"stack": {"june": f"{name}.tif"}} for name in "ab"})
    np.testing.assert_array_equal(project.map("b"), TRUTH)


@pytest.mark.parametrize(
    ("names", "prefixes"),
    [
        (("red", "near_infra_red", "short_wave_infra_red", "near_infra_red_2"), [""]),
        (("june_red", "june_near_infra_red", "2024_red"), ["june_", "2024_"]),
        (("north_red", "north_nir", "far_red"), ["north_"]),
    ],
)
def test_only_a_date_has_its_own_red(names, prefixes):
    assert list(Bands.described(names).find_sets(["red"])) == prefixes


def envi(project, name, bbl):
    stored = np.vstack([image(), np.random.default_rng(0).integers(1, 9999, (2, 32, 32), "uint16")])
    project.raster(f"{name}.bsq", stored[[0, 1, 4, 2, 3, 5]], driver="ENVI")
    with (project.folder / f"{name}.hdr").open("a") as header:
        header.write(f"bbl = {{{bbl}}}\n")
    return f"{name}.hdr"


def test_bad_bands_are_left_out(project):
    scenes = {
        "a": envi(project, "a", "1, 1, 0, 1,\n 1.000000e+00, 0.000000e+00"),
        "b": envi(project, "b", "1, 1, 0, 1, 0, 0"),
    }
    np.testing.assert_array_equal(project.run(scenes=scenes).map(), TRUTH)
    assert project.summary["model"]["features"] == [f"Band {k}" for k in (1, 2, 4, 5)]
    assert "marks as bad" in project.notes
    assert "marks the band Band 5 as bad" in project.summary["failed"]["b"]
    project.run(features={"bands": "1-3"})
    assert project.summary["model"]["features"] == ["Band 1", "Band 2", "Band 3"]


def test_bad_bands_in_a_geotiffs_tags(project):
    with rasterio.open(project.folder / "a.tif", "r+") as file:
        for index, flag in enumerate("1011", 1):
            file.update_tags(index, bbl=flag)
    assert svmap.open_scene(project.folder / "a.tif").band.values.tolist() == ["blue", "red", "nir"]
