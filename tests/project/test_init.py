"""The config that `svmap init` makes of several images or label files."""

import subprocess
import sys

import numpy as np
import pyogrio.raw
import pyproj
import pytest
import shapely
import yaml
from affine import Affine

from basecase import BANDS, CRS, TRANSFORM, TRUTH, image, mask, squares
from svmap.errors import InputError
from svmap.progress import no_progress
from svmap.project.init import starting_config
from svmap.project.reader import load_config

NAMES = ["forest", "urban", "water"]


def init(project, *files, by_name=False, **keys):
    """Make the project's config from files, and check that it gives the base case's map."""
    files = [str(project.folder / file) for file in files]
    text = starting_config(files, keys, by_name, project.folder, 1, no_progress)
    config = yaml.safe_load(text)
    project.config = config | {"output": "out", "model": {"C": 10, "gamma": 0.5}}
    (name,) = config["scenes"]
    np.testing.assert_array_equal(project.run().map(name), TRUTH)
    return config["scenes"][name]


def layer(project, name, classes, layer=None, /, **fields):
    shapes = np.array([shape.wkb for shape, value in squares() if value in classes], object)
    columns = [np.resize(np.array(own), len(shapes)) for own in fields.values()]
    columns = [own.astype(object) if own.dtype.kind == "U" else own for own in columns]
    (path := project.folder / name).parent.mkdir(exist_ok=True)
    options = {"geometry_type": "Polygon", "crs": CRS, "layer": layer}
    pyogrio.raw.write(path, shapes, columns, list(fields), **options)
    return name


# Labels


@pytest.mark.parametrize(
    ("pattern", "fields"),
    [
        ("{}.shp", lambda k: {"id": range(5)}),
        ("{}.gpkg", lambda k: {}),
        ("train_{}_2024.gpkg", lambda k: {"id": range(5 * k, 5 * k + 5), "by": ["Ann", "Bo"]}),
        ("{}/roi.shp", lambda k: {"id": [0], "name": [f"plot {k}{n}" for n in range(5)]}),
        ("{}.shp", lambda k: {"class": [k]}),
        ("all.gpkg", lambda k: {"id": range(5)}),
        ("all.gpkg", lambda k: {"class": [k]}),
    ],
    ids=["id", "no field", "other fields", "folders", "a code in each", "layers", "coded layers"],
)
def test_a_file_or_layer_for_each_class(project, pattern, fields):
    files = [layer(project, pattern.format(n), [k], n, **fields(k)) for k, n in enumerate(NAMES, 1)]
    init(project, "a.tif", *dict.fromkeys(files))
    assert project.classes("name") == NAMES


def test_a_mask_for_each_class(project):
    files = [project.raster(f"{n}.tif", np.uint8(mask() == k)) for k, n in enumerate(NAMES, 1)]
    assert isinstance(init(project, "a.tif", *files), str)
    assert project.classes("name") == NAMES


def test_a_kml_folder_for_each_class(project):
    move = pyproj.Transformer.from_crs(CRS, 4326, always_xy=True).transform
    folders = dict.fromkeys(["Acker", "Dorf", "See"], "")
    for shape, name in squares(list(folders)):
        ring = shapely.transform(shape, move, interleaved=False).exterior.coords
        folders[name] += (
            "<Placemark><name>Untitled Polygon</name><Polygon><outerBoundaryIs><LinearRing>"
            f"<coordinates>{' '.join(f'{x},{y},0' for x, y in ring)}</coordinates>"
            "</LinearRing></outerBoundaryIs></Polygon></Placemark>"
        )
    text = "".join(f"<Folder><name>{name}</name>{own}</Folder>" for name, own in folders.items())
    (project.folder / "f.kml").write_text(
        '<kml xmlns="http://www.opengis.net/kml/2.2"><Document><name>f</name>'
        f"<Folder><name>My Places</name>{text}</Folder></Document></kml>"
    )
    init(project, "a.tif", "f.kml")
    assert project.classes("name") == list(folders)


@pytest.mark.parametrize("fields", [("cover", "COVER"), ("veg", "veg"), ("class", "landuse")])
def test_files_with_several_classes_each_keep_their_field(project, fields):
    west = layer(project, "west.gpkg", [1, 2], **{fields[0]: np.repeat(NAMES[:2], 5)})
    east = layer(project, "east.gpkg", [2, 3], **{fields[1]: np.repeat(NAMES[1:], 5)})
    init(project, "a.tif", west, east)
    assert project.classes("name") == NAMES


def test_what_could_be_either_is_asked(project):
    files = [layer(project, f"{n}.gpkg", [k], wer=["A", "B"]) for k, n in enumerate("abc", 1)]
    with pytest.raises(InputError, match="in the field wer, or be the name"):
        init(project, "a.tif", *files)
    init(project, "a.tif", *files, by_name=True)
    with pytest.raises(InputError, match="name them all"):
        init(project, "a.tif", layer(project, "forest.shp", [1], id=range(5)))
    for name in ("draft", "final"):
        project.vector("f.gpkg", squares(), layer=name)
    with pytest.raises(InputError, match="has the layers draft, final"):
        init(project, "a.tif", "f.gpkg")
    init(project, "a.tif", "f.gpkg", layer="final")
    init(project, "a.tif", layer(project, "g.shp", [1, 2, 3], id=np.repeat([1, 2, 3], 5)))


def test_painted_classes_can_be_renamed(project):
    colors = np.array([(0, 0, 0), (0, 0, 255), (0, 128, 0), (255, 0, 0)], np.uint8)
    init(project, "a.tif", project.raster("m.tif", colors[mask()].transpose(2, 0, 1)))
    for entry, name in zip(project.config["classes"].values(), NAMES, strict=True):
        entry["name"] = name
    assert project.run().classes("name") == NAMES


# Images


def part(project, name, values, left, right):
    moved = TRANSFORM @ Affine.translation(left, 0)
    return project.raster(name, values[..., left:right], transform=moved)


@pytest.mark.parametrize("pattern", ["S2_{0}_{1}.tif", "{1}_{0}.tif", "{0}/{1}.tif"])
@pytest.mark.parametrize("overlap", [0, 3])
def test_band_files_of_neighbours_are_a_mosaic_of_stacks(project, pattern, overlap):
    files = [
        part(project, pattern.format(tile, band), values, *span)
        for band, values in zip(BANDS, image(), strict=True)
        for tile, span in (("T33A", (0, 16 + overlap)), ("T33B", (16 - overlap, 32)))
    ]
    scene = init(project, *files, "mask.tif")
    assert [list(tile["stack"]) for tile in scene["mosaic"]] == [list(BANDS)] * 2
    with pytest.raises(InputError, match="do not have the same bands"):
        init(project, *files[:-1], "mask.tif")


def test_neighbours_and_a_terrain_layer_that_covers_both(project):
    files = [part(project, "w.tif", image(), 0, 18), part(project, "e.tif", image(), 14, 32)]
    assert list(init(project, *files, "mask.tif")) == ["mosaic"]
    dem = project.raster("dem.tif", np.indices((16, 16))[0], transform=TRANSFORM @ Affine.scale(4))
    assert list(init(project, *files, dem, "mask.tif")["stack"]) == ["mosaic", "dem"]
    assert list(init(project, "a.tif", dem, "mask.tif")["stack"]) == ["a", "dem"]


def test_dates_that_are_a_little_apart_stay_a_stack(project):
    later = np.pad(image(seed=1), [(0, 0), (0, 0), (0, 2)], "edge")
    files = [part(project, "june.tif", image(), 0, 32), part(project, "july.tif", later, 0, 34)]
    assert list(init(project, *files, "mask.tif")["stack"]) == ["june", "july"]


def test_planets_mask_is_no_image(project):
    clear = np.zeros((8, 32, 32), "uint8")
    files = project.raster("composite.tif", image()), project.raster("composite_udm2.tif", clear)
    assert init(project, *files, "mask.tif").endswith("composite.tif")


# Paths


@pytest.mark.parametrize("redirect", ["> sub/a.yaml", "| cat > sub/a.yaml"])
def test_the_paths_resolve_wherever_the_config_is_saved(project, redirect):
    (project.folder / "sub").mkdir()
    command = ["sh", "-c", f'"$0" -m svmap.cli init a.tif mask.tif {redirect}', sys.executable]
    subprocess.run(command, cwd=project.folder, check=True)
    config = load_config(path := project.folder / "sub/a.yaml")
    assert config.scenes["a"].path == str(project.folder.resolve() / "a.tif")
    assert config.training[0].labels == str(project.folder.resolve() / "mask.tif")
    if redirect.startswith(">") and sys.platform == "linux":
        assert "a: ../a.tif" in path.read_text()
