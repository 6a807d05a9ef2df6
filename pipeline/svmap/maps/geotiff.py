"""The one writer of maps and layers: tiles in, complete Cloud-Optimized GeoTIFFs out."""

import contextlib
import errno
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil
from rasterio.windows import Window

from svmap.analysis.areas import ClassAreas, measure_areas
from svmap.files import atomic, scratch, write_text
from svmap.maps.paths import LAYERS, MAP, Destination
from svmap.model.model import Model
from svmap.output import digests, styles
from svmap.raster.gdal import CLASS_TAG, GDAL_ERRORS, reason
from svmap.raster.grid import Grid
from svmap.training.applicability import NO_VALUE, ONE

# Takes a window's (band, row, column) values for the map and for each layer, by name.
Write = Callable[[Window, Mapping[str, np.ndarray]], None]

_GDAL = {"GDAL_CACHEMAX": 32 << 20, "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE"}


def write_map(
    to: Destination, grid: Grid, model: Model, produce: Callable[[Write], None], threads: int
) -> ClassAreas:
    """`produce` writes every tile once. Earlier files stay until all the new ones are whole.

    A COG cannot be updated in place, so the tiles go to a plain GeoTIFF that is then copied.
    """
    paths = to.paths()
    try:
        with rasterio.Env(**_GDAL), contextlib.ExitStack() as files:
            for name, path in paths.items():
                digests.require_replaceable(path, name)
            plain = {
                name: files.enter_context(scratch(path.parent)) for name, path in paths.items()
            }
            # Left in reverse, so the map appears last.
            whole = {name: files.enter_context(atomic(path)) for name, path in paths.items()}
            _write_tiles(plain, grid, model, produce)
            for name in paths:
                _copy(plain[name], whole[name], name, grid, threads)
                plain[name].unlink()
            class_areas = measure_areas(grid, digests.read_back(whole[MAP]))
            for name in to.layers:
                for _ in digests.read_back(whole[name]):
                    pass
            _clear(to)
            for sidecar, text in styles.sidecars(to.map, model.legend).items():
                write_text(sidecar, text)
    except GDAL_ERRORS as error:
        raise OSError(errno.EIO, reason(error), str(to.map)) from None
    return class_areas


def _clear(to: Destination) -> None:
    """So that the old map is never seen under new class names, nor the new one with old layers."""
    for name, path in to._replace(layers=LAYERS).paths().items():
        if name in (MAP, *to.layers) or (path.exists() and digests.is_ours(path, name)):
            for ending in ("", ".ovr", ".msk", ".aux.xml"):
                Path(f"{path}{ending}").unlink(missing_ok=True)


def _block(grid: Grid) -> int:
    """A small map would spend most of its time on the padding of a large block."""
    return next((side for side in (128, 256) if max(grid.shape) <= side), 512)


def _write_tiles(
    paths: Mapping[str, Path], grid: Grid, model: Model, produce: Callable[[Write], None]
) -> None:
    checksums = {name: digests.Checksum(grid.shape) for name in paths}

    def write(window: Window, values: Mapping[str, np.ndarray]) -> None:
        for name, dataset in datasets.items():
            dataset.write(values[name], window=window)
            checksums[name].add(window, values[name])

    with contextlib.ExitStack() as stack:
        datasets = {
            name: stack.enter_context(_create(path, name, grid, model))
            for name, path in paths.items()
        }
        produce(write)
        for name, dataset in datasets.items():
            dataset.update_tags(**digests.tags(name, checksums[name]))


@contextlib.contextmanager
def _create(path: Path, name: str, grid: Grid, model: Model) -> Iterator[Any]:
    classes = model.legend.classes
    bands = [entry.name for entry in classes] if name == "probabilities" else [name]
    dtype, nodata = (model.codes.dtype, model.nodata) if name == MAP else (np.uint8, NO_VALUE)
    profile = {"count": len(bands), "dtype": dtype, "nodata": nodata, **grid.profile()}
    layout: dict[str, Any] = {"tiled": True, "blockxsize": _block(grid), "blockysize": _block(grid)}
    layout |= {"interleave": "band", "photometric": "palette" if name == MAP else "minisblack"}
    with rasterio.open(path, "w", driver="GTiff", **profile, **layout) as dataset:
        dataset.descriptions = bands
        if name == MAP:
            dataset.write_colormap(1, {entry.code: styles.rgb(entry) for entry in classes})
            dataset.update_tags(**{f"{CLASS_TAG}{entry.code}": entry.name for entry in classes})
        else:
            dataset.scales = [1 / ONE] * len(bands)
        yield dataset


def _copy(plain: Path, target: Path, name: str, grid: Grid, threads: int) -> None:
    rasterio.shutil.copy(
        plain,
        target,
        driver="COG",
        compress="deflate",
        level=1,  # A third of the default level's time.
        blocksize=_block(grid),
        overview_resampling="mode" if name == MAP else "average",
        bigtiff="if_safer",
        num_threads=threads,
    )
