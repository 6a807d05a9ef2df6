"""Planet's images and their usable data masks."""

import shutil

import numpy as np
import pytest

import svmap
from basecase import BANDS, TRUTH, image
from svmap.errors import InputError

ITEM = "20240614_093012_12_24a5_3B"
IMAGE, MASK = f"{ITEM}_AnalyticMS_SR_clip.tif", f"{ITEM}_udm2_clip.tif"
# Rows 26 to 31 are clear, snow, shadow, light haze, heavy haze and cloud.
STATE = np.tile(np.arange(-26, 6).clip(0)[:, None], 32)
EXPECTED = np.where(STATE < 2, TRUTH, 0)


def deliver(project, name=IMAGE, mask=MASK, state=STATE):
    project.raster(f"order/PSScene/{name}", image())
    layers = [*(state == k for k in range(6)), np.full((32, 32), 90), 2 * (state == 5)]
    project.raster(f"order/PSScene/{mask}", np.array(layers, "uint8"))
    (project.folder / f"order/PSScene/{ITEM}_metadata.json").write_text("{}")
    return project.folder / "order/PSScene" / name


@pytest.mark.parametrize(
    "scene",
    [
        f"order/PSScene/{IMAGE}",
        "order/PSScene",
        "order",
        "order.zip",
        {"mosaic": {"glob": "order/PSScene/*"}},
        {"mosaic": [f"order/PSScene/{MASK}", f"order/PSScene/{IMAGE}"]},
        {"stack": {"udm2": f"order/PSScene/{MASK}", "sr": f"order/PSScene/{IMAGE}"}},
    ],
)
def test_the_mask_hides_cloud_and_is_no_feature(project, scene):
    deliver(project)
    shutil.make_archive(project.folder / "order", "zip", project.folder / "order")
    np.testing.assert_array_equal(project.run(scenes={"a": scene}).map(), EXPECTED)
    assert [name.removeprefix("sr_") for name in project.summary["model"]["features"]] == [*BANDS]


@pytest.mark.parametrize(
    ("name", "mask"),
    [
        ("composite.tif", "composite_udm2.tif"),
        (f"{ITEM}_AnalyticMS_SR_8b_harmonized.tif", f"{ITEM}_udm2.tif"),
        (f"{ITEM}_Visual_clip_file_format.tif", f"{ITEM}_udm2_clip_file_format.tif"),
        ("20240614_ssc1_u0001_analytic_SR_clip.tif", "20240614_ssc1_u0001_udm2_clip.tif"),
        ("20240614_ssc1_u0001_pansharpened.tif", "20240614_ssc1_u0001_pansharpened_udm2.tif"),
    ],
)
def test_other_assets_find_their_mask(project, name, mask):
    path = deliver(project, name, mask)
    np.testing.assert_array_equal(svmap.open_scene(path).isnull()[0], EXPECTED == 0)
    assert not svmap.open_scene(path, mask="none").isnull().any()


def test_a_glob_maps_only_the_images_and_a_new_mask_is_noticed(project):
    deliver(project)
    project.config["scenes"]["all"] = {"glob": "order/PSScene/*.tif"}
    assert sorted(project.run().summary["maps"]) == [IMAGE[:-4], "a"]
    before = project.load().fingerprint(IMAGE[:-4])
    shutil.copy(project.folder / "a.tif", project.folder / "order/PSScene" / MASK)
    assert project.load().fingerprint(IMAGE[:-4]) != before


def test_what_is_ambiguous_is_refused(project):
    folder = deliver(project).parent
    with pytest.raises(InputError, match="Name the image beside it"):
        svmap.open_scene(folder / MASK)
    other = project.raster(f"order/PSScene/{IMAGE.replace('24a5', '24a6')}", image())
    assert not svmap.open_scene(other).isnull().any()
    deliver(project, other.name, MASK.replace("24a5", "24a6"))
    with pytest.raises(InputError, match="several Planet images"):
        svmap.open_scene(folder)
