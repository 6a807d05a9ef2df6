"""The one writer of maps and layers: tiles in, complete Cloud-Optimized GeoTIFFs out."""

import contextlib
import errno
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil
from rasterio.windows import Window

from svmap import __version__
from svmap.analysis.areas import ClassAreas, measure_areas
from svmap.errors import InputError
from svmap.files import scratch
from svmap.model.model import Model
from svmap.output.digests import Checksum, content_digest, raster_digest
from svmap.output.layout import LAYERS, MAP, OUTDATED, Destination
from svmap.output.ownership import (
    Owner,
    objection,
    publish,
    remove_results,
    require_replaceable,
    write_results,
)
from svmap.output.styles import class_tags, rgb, sidecars
from svmap.raster.gdal import GDAL_ERRORS, opened, reason
from svmap.raster.grid import Grid
from svmap.training.applicability import NO_VALUE, ONE

Tiles = Iterable[tuple[Window, Mapping[str, np.ndarray]]]  # (band, row, column) by layer

_GDAL = {"GDAL_CACHEMAX": 32 << 20, "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE"}


def write_cogs(
    to: Destination, owner: Owner, grid: Grid, model: Model, tiles: Tiles, threads: int
) -> ClassAreas:
    """Write a map and its layers. The earlier files stay until all the new ones are whole.

    A COG cannot be updated in place, so the tiles go to a plain GeoTIFF that is then copied.
    """
    paths, styles = to.rasters(), sidecars(to.map, model.legend)
    masks = [Path(f"{path}.msk") for path in paths.values()]

    def require_all_replaceable() -> None:
        for path in (*to.files(), *masks):
            require_replaceable(path, owner, styles.get(path))

    require_all_replaceable()
    try:
        with rasterio.Env(**_GDAL), contextlib.ExitStack() as files:
            plain, whole = (
                {name: files.enter_context(scratch(path.parent)) for name, path in paths.items()}
                for _ in range(2)
            )
            checksums, digests = _write_tiles(plain, grid, model, tiles), dict[str, str]()
            for name in paths:
                _copy(plain[name], whole[name], name, grid, threads)
                plain[name].unlink()
            areas = measure_areas(grid, _read_back(whole, checksums, digests))
            require_all_replaceable()  # A long map leaves time for an edit.
            # So that the old map is never seen under new class names, nor the new with old layers
            for path in to._replace(layers=LAYERS).rasters().values():
                if path.exists() and not objection(path, owner):
                    Path(f"{path}.ovr").unlink(missing_ok=True)
                    remove_results([Path(f"{path}.aux.xml"), path], owner)
            write_results(styles, owner)
            for name in reversed(paths):
                publish(whole[name], paths[name], owner, digests[name])
    except GDAL_ERRORS as error:
        raise OSError(errno.EIO, reason(error), str(to.map)) from None
    return areas


def set_aside(to: Destination, owner: Owner) -> None:
    """Move a failed scene's earlier map from among the current ones, unless it is not ours."""
    if not to.map.exists() or objection(to.map, owner):
        return
    files = to._replace(layers=LAYERS).files()
    for path in [path for path in files if path.exists() and not objection(path, owner)]:
        if not objection(moved := to.root / OUTDATED / path.relative_to(to.root), owner):
            publish(path, moved, owner, content_digest(path, path.name))


def _read_back(
    paths: Mapping[str, Path], checksums: Mapping[str, Checksum], digests: dict[str, str]
) -> Iterator[tuple[Window, np.ndarray]]:
    """Yield the map's tiles, and fill in `digests`. GDAL may not report a write that failed."""
    for name, path in paths.items():
        with contextlib.suppress(InputError), opened(str(path)) as dataset:
            found = Checksum(dataset.shape)
            yield from (tile for tile in found.read(dataset) if name == MAP)
            if str(found) == str(checksums[name]):
                digests[name] = raster_digest(dataset, found)
        if name not in digests:
            raise OSError(errno.EIO, "the map did not reach the disk whole", str(path.parent))


def _block(grid: Grid) -> int:
    """A small map would spend most of its time on the padding of a large block."""
    return next((side for side in (128, 256) if max(grid.shape) <= side), 512)


def _write_tiles(
    paths: Mapping[str, Path], grid: Grid, model: Model, tiles: Tiles
) -> dict[str, Checksum]:
    checksums = {name: Checksum(grid.shape) for name in paths}
    with contextlib.ExitStack() as stack:
        datasets = {
            name: stack.enter_context(_create(path, name, grid, model))
            for name, path in paths.items()
        }
        for window, values in tiles:
            for name, dataset in datasets.items():
                dataset.write(values[name], window=window)
                checksums[name].add(window, values[name])
    return checksums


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
        dataset.update_tags(TIFFTAG_SOFTWARE=f"svmap {__version__}")
        if name == MAP:
            dataset.write_colormap(1, {entry.code: rgb(entry) for entry in classes})
            dataset.update_tags(**class_tags(model.legend))
        else:
            dataset.scales = [1 / ONE] * len(bands)
        yield dataset


def _copy(plain: Path, target: Path, name: str, grid: Grid, threads: int) -> None:
    # Level 1 takes a third of the default level's time.
    layout = dict(compress="deflate", level=1, blocksize=_block(grid), bigtiff="if_safer")
    overviews = "mode" if name == MAP else "average"
    rasterio.shutil.copy(
        plain, target, driver="COG", overview_resampling=overviews, num_threads=threads, **layout
    )
