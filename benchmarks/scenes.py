"""File to file, through `svmap classify`."""

import shutil
from functools import partial

import numpy as np
import rasterio
from rasterio.windows import Window

import peers
import rasters
import tables
from harness import SVMAP, WORK, Table, measure, times
from svmap.model.file import load_model

SIDE = 10_980
TENTH = 3472  # a tenth of the pixels
ORFEO_SIDE = 1536
MAPS = WORK / "maps"


def run(cores):
    table = Table(
        "File to file",
        [
            "Input",
            "Cores",
            "Seconds",
            "Million pixels a second",
            "Peak MB",
            "Cores busy",
            "Compared",
        ],
    )
    source, labels = rasters.ten_bands()
    ten = rasters.model("ten", source, labels)

    def classify(title, model, scenes, cores=cores, compare=lambda usage: "", options=()):
        shutil.rmtree(MAPS, ignore_errors=True)
        usage = measure(
            *SVMAP, "classify", model, *scenes, "--output", MAPS, "--cores", cores, *options
        )
        with rasterio.open(scenes[0]) as first:
            pixels = first.width * first.height * len(scenes)
        _row(table, title, cores, pixels, usage, compare(usage))
        return usage

    shutil.rmtree(MAPS, ignore_errors=True)
    measure(*SVMAP, "classify", ten, WORK / "ten.tif", "--output", MAPS)  # compiles the kernels
    tenth = rasters.write("tenth.tif", source, TENTH, TENTH)
    small = classify(f"{TENTH}² × 10, tiled", ten, [tenth])
    whole = rasters.write("whole.tif", source, SIDE, SIDE)
    alone = classify(f"{SIDE}² × 10, `--no-smooth`", ten, [whole], options=["--no-smooth"])
    _orfeo(table, ten, whole, alone, cores)
    large = classify(
        f"{SIDE}² × 10, tiled, {len(load_model(ten).classifier.vectors):,} SVs",
        ten,
        [whole],
        compare=lambda usage: (
            f"{usage.seconds / alone.seconds:.2f}× the time of `--no-smooth`; "
            + _against_a_tenth(small, usage)
        ),
    )
    six = rasters.write("six_whole.tif", source[:6], 3600, 3600)
    against = partial(_against_orfeos_forest, table, six, cores)
    classify("3600² × 6, tiled", rasters.model("six", source[:6], labels), [six], compare=against)
    everything = "--layers", "confidence,probabilities,novelty"
    small = classify(f"{TENTH}² × 10, all layers", ten, [tenth], options=everything)
    title, compare = f"{SIDE}² × 10, all layers", partial(_against_a_tenth, small)
    classify(title, ten, [whole], compare=compare, options=everything)
    classify(f"{SIDE}² × 10, majority filter", ten, [whole], options=("--majority", 3))
    _assessing(table, MAPS / whole.name)
    classify(
        f"{SIDE}² × 10, tiled",
        ten,
        [whole],
        1,
        lambda usage: f"{usage.seconds / large.seconds:.2f}× the time on {cores}",
    )
    classify(
        f"{TENTH}² × 10, striped",
        ten,
        [rasters.write("striped.tif", source, TENTH, TENTH, rasters.STRIPED)],
    )
    jp2 = rasters.as_jp2(tenth)
    classify(f"{TENTH}² × 10, JP2", ten, [jp2], compare=partial(_against_decoding, jp2))
    chips = [
        rasters.write(f"chips/{k}.tif", source, 128, 128, rasters.STRIPED, k) for k in range(1000)
    ]
    classify("100 scenes of 128² × 10", ten, chips[:100])
    classify("1,000 scenes of 128² × 10", ten, chips)
    if tables.pines_cube():
        source, labels = rasters.two_hundred_bands()
        wide = rasters.model("wide", source, labels)
        for side in (512, 1620):
            classify(
                f"{side}² × 200, striped",
                wide,
                [rasters.write(f"cube{side}.tif", source, side, side, rasters.STRIPED)],
            )
    return table


def _row(table, title, cores, pixels, usage, comparison):
    rate = f"{pixels / usage.seconds / 1e6:.2f}"
    table.add(
        title,
        cores,
        f"{usage.seconds:.1f}",
        rate,
        f"{usage.peak_mb:,.0f}",
        f"{usage.cores:.2f}",
        comparison,
    )


def _against_a_tenth(small, usage):
    return (
        f"{usage.seconds / small.seconds:.1f}× the time and "
        f"{usage.peak_mb / small.peak_mb:.2f}× the memory of a tenth"
    )


def _against_orfeos_forest(table, scene, cores, usage):
    training = WORK / "six.tif", WORK / "six_labels.tif"
    if not (seconds := peers.orfeo_forest(*training, scene, WORK / "orfeo_forest.tif", cores)):
        return "Orfeo ToolBox is missing"
    table.ratios["File to file, against its forest"] = {"Orfeo ToolBox": seconds / usage.seconds}
    return f"{times(seconds / usage.seconds)} Orfeo ToolBox's default forest and majority filter"


def _assessing(table, path):
    points = MAPS / "points.gpkg"
    for title, arguments in {
        "`svmap draw-points` on that map": ("draw-points", path, "--output", points),
        "`svmap assess` with those points": ("assess", path, points, "--field", "stratum"),
    }.items():
        _row(table, title, 1, SIDE**2, measure(*SVMAP, *arguments), "")


def _against_decoding(path, usage):
    decode = f"import rasterio; rasterio.open({str(path)!r}).read()"
    return f"decoding alone takes {measure(SVMAP[0], '-c', decode).seconds:.1f} s"


def _orfeo(table, model, whole, ours, cores):
    """Timed on a corner of the scene, and compared by pixels a second."""
    title, corner = (
        f"Orfeo ToolBox, {ORFEO_SIDE}² of that scene",
        Window(0, 0, ORFEO_SIDE, ORFEO_SIDE),
    )
    with rasterio.open(whole) as scene:
        profile = scene.profile | {"height": ORFEO_SIDE, "width": ORFEO_SIDE}
        with rasterio.open(WORK / "corner.tif", "w", **profile) as part:
            part.write(scene.read(window=corner))
    usage = peers.orfeo_classify(load_model(model), WORK / "corner.tif", WORK / "orfeo.tif", cores)
    if usage is None:
        table.add(title, "missing")
        return
    with rasterio.open(MAPS / whole.name) as map_, rasterio.open(WORK / "orfeo.tif") as theirs:
        differing = np.count_nonzero(map_.read(1, window=corner) != theirs.read(1))
    ratio = usage.seconds / ORFEO_SIDE**2 / (ours.seconds / SIDE**2)
    table.ratios[f"File to file: {SIDE}² × 10"] = {"Orfeo ToolBox": ratio}
    # Orfeo scales in float32, which moves a few pixels that lie right on a boundary.
    agreement = f"{differing} labels differ" + table.require(differing < 1e-5 * ORFEO_SIDE**2)
    _row(
        table,
        title,
        cores,
        ORFEO_SIDE**2,
        usage,
        f"svmap is {times(ratio)} as fast; {agreement}",
    )
