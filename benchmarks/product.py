"""A full-size Sentinel-2 product with indices and texture, against the work that it must do."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import rasterio
import rasterio.shutil

import rasters
from harness import SVMAP, WORK, Table, measure, timed
from svmap.catalog.scenes import open_spec
from svmap.catalog.spec import SceneSpec
from svmap.features.feature_set import compute
from svmap.model.file import load_model

SIDE = 10_980
FINE, COARSE = ["B02", "B03", "B04", "B08"], ["B05", "B06", "B07", "B8A", "B11", "B12"]
FEATURES = {"indices": ["ndvi", "ndwi", "nbr"], "texture": {"windows": [5]}}


def write_product(name, height, width):
    """Level 2A's layout and block sizes. Every pixel is clear, which is the most work."""
    folder = WORK / name
    if (folder / "MTD_MSIL2A.xml").exists():
        return folder
    folder.mkdir(exist_ok=True)
    source, files = rasters.ten_bands()[0][:, None], []
    clear = np.full_like(source[0], 4, np.uint8)
    for band, values in zip([*FINE, *COARSE, "SCL"], [*source, clear], strict=True):
        step, block = (1, 1024) if band in FINE else (2, 640)
        files.append(f"T_{band}_{10 * step}m")
        plain = rasters.write(
            "band.tif",
            values[:, ::step, ::step],
            height // step,
            width // step,
            rasters.STRIPED,
            metres=10 * step,
            noise=band != "SCL",
        )
        options = {"reversible": True, "quality": 100, "blockxsize": block, "blockysize": block}
        rasterio.shutil.copy(plain, folder / f"{files[-1]}.jp2", driver="JP2OpenJPEG", **options)
        plain.unlink()
    listed = "".join(f"<IMAGE_FILE>{file}</IMAGE_FILE>" for file in files)
    steps = "<BOA_QUANTIFICATION_VALUE>10000</BOA_QUANTIFICATION_VALUE>"
    (folder / "MTD_MSIL2A.xml").write_text(f"<Product>{listed}{steps}</Product>")
    return folder


def run(cores):
    table = Table(
        "A Sentinel-2 product with 3 indices and 5 × 5 texture",
        ["Work", "Seconds", "Peak MB", "Compared"],
    )
    labels = rasters.ten_bands()[1]
    mask = rasters.write("ten_labels.tif", labels[None], *labels.shape, noise=False)
    small, whole = (
        write_product("small.SAFE", *labels.shape),
        write_product("whole.SAFE", SIDE, SIDE),
    )
    measure(*SVMAP, "run", rasters.project("product", small, mask, features=FEATURES))
    model = load_model(WORK / "product/model.npz")

    def decode(path):
        with rasterio.Env(GDAL_NUM_THREADS=cores), rasterio.open(path) as file:
            file.read()

    _, decoding = timed(lambda: list(map(decode, whole.glob("*.jp2"))))
    table.add("Decoding its files", f"{decoding:.0f}", "", "")

    # The predictor alone, on features that are ready: 4 tiles for each core, scaled up.
    scene = model.feature_set.bind("whole", open_spec(SceneSpec(path=str(whole))))
    at, ready = np.arange(512 * 512), []
    for window in scene.tiles(512)[: 4 * cores]:
        ready.append(model.scaling(compute(model.feature_set, scene.read(window), at), len(at)))
    with ThreadPoolExecutor(cores) as pool:
        _, seconds = timed(lambda: list(pool.map(model.predictor, ready)), 3)
    predicting = seconds * SIDE**2 / (len(ready) * len(at))
    size = f"{len(model.feature_set.names)} features, {len(model.classifier.vectors):,} SVs"
    table.add(f"Predicting, {size}", f"{predicting:.0f}", "", "")

    shutil.rmtree(WORK / "maps", ignore_errors=True)
    usage = measure(
        *SVMAP, "classify", WORK / "product/model.npz", whole, "-o", WORK / "maps", "--cores", cores
    )
    ratio = f"{usage.seconds / (decoding + predicting):.2f}× the two together"
    table.add("`svmap classify`", f"{usage.seconds:.0f}", f"{usage.peak_mb:,.0f}", ratio)
    checked = measure(*SVMAP, "check", rasters.project("whole", whole, mask, features=FEATURES))
    table.add(
        "`svmap check`, with labels in one corner",
        f"{checked.seconds:.0f}",
        f"{checked.peak_mb:,.0f}",
        "",
    )
    return table
