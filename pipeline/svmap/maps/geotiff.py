"""The one writer of maps and layers: tiles in, complete Cloud-Optimized GeoTIFFs out."""

import contextlib
import errno
import zlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil
from rasterio.windows import Window

from svmap.accuracy.census import Census, take_census
from svmap.config.schema import LAYERS
from svmap.errors import InputError
from svmap.files import atomic, scratch, write_text
from svmap.imagery.gdal import CLASS_TAG, GDAL_ERRORS, opened, reason
from svmap.imagery.grid import Grid, tiles
from svmap.maps import styles
from svmap.maps.paths import MAP, Destination
from svmap.model.evidence import NO_VALUE, ONE
from svmap.model.model import Model

# Takes a window's (band, row, column) values for the map and for each layer, by name.
Write = Callable[[Window, Mapping[str, np.ndarray]], None]

_SOFTWARE = "svmap"
_CHECKSUM = "SVMAP_CHECKSUM"
_GDAL = {"GDAL_CACHEMAX": 32 << 20, "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE"}


def write_map(
    to: Destination, grid: Grid, model: Model, produce: Callable[[Write], None], threads: int
) -> Census:
    """`produce` writes every tile once. Earlier files stay until all the new ones are whole.

    A COG cannot be updated in place, so the tiles go to a plain GeoTIFF that is then copied.
    """
    paths = to.paths()
    for name, path in paths.items():
        if path.exists() and not _is_ours(path, name):  # It may be a source of some VRT.
            raise InputError(
                f"{path} is not one of svmap's maps, and would be replaced. Move it, or choose "
                "another output folder."
            )
    with rasterio.Env(**_GDAL):
        edited = to.map.exists() and _was_edited(to.map)
    if edited:
        raise InputError(
            f"{to.map} has been edited since svmap wrote it, and would be replaced. Move it to "
            "keep the edits, or delete it."
        )
    try:
        with rasterio.Env(**_GDAL), contextlib.ExitStack() as files:
            plain = {
                name: files.enter_context(scratch(path.parent)) for name, path in paths.items()
            }
            # Left in reverse, so the map appears last.
            whole = {name: files.enter_context(atomic(path)) for name, path in paths.items()}
            sums = _write_tiles(plain, grid, model, produce)
            for name in paths:
                _copy(plain[name], whole[name], name, grid, threads)
                plain[name].unlink()
            census = take_census(grid, _read_back(whole[MAP], grid, sums[MAP]))
            for name in to.layers:
                for _ in _read_back(whole[name], grid, sums[name]):
                    pass
            _clear(to)
            for sidecar, text in styles.sidecars(to.map, model.legend).items():
                write_text(sidecar, text)
    except GDAL_ERRORS as error:
        raise OSError(errno.EIO, reason(error), str(to.map)) from None
    return census


def _is_ours(path: Path, name: str) -> bool:
    with contextlib.suppress(InputError), opened(str(path)) as dataset:
        tags = dataset.tags()
        return (tags.get("TIFFTAG_SOFTWARE"), tags.get("LAYER", MAP)) == (_SOFTWARE, name)
    return False


def _was_edited(path: Path) -> bool:
    """A map that is too damaged to read has nothing to lose."""
    with contextlib.suppress(InputError), opened(str(path)) as dataset:
        if written := dataset.tags().get(_CHECKSUM):  # Versions before 0.3 wrote none.
            sums = np.zeros(dataset.width, np.int64)
            for window in tiles(Window(0, 0, dataset.width, dataset.height), 512, 512):
                _add_columns(sums, window, dataset.read(window=window))
            return bool(written != _checksum(sums))
    return False


def _clear(to: Destination) -> None:
    """So that the old map is never seen under new class names, nor the new one with old layers."""
    for name, path in to._replace(layers=LAYERS).paths().items():
        if name in (MAP, *to.layers) or (path.exists() and _is_ours(path, name)):
            for ending in ("", ".ovr", ".msk", ".aux.xml"):
                Path(f"{path}{ending}").unlink(missing_ok=True)


def _block(grid: Grid) -> int:
    """A small map would spend most of its time on the padding of a large block."""
    return next((side for side in (128, 256) if max(grid.shape) <= side), 512)


def _write_tiles(
    paths: Mapping[str, Path], grid: Grid, model: Model, produce: Callable[[Write], None]
) -> dict[str, np.ndarray]:
    """Returns the sum of each column of each file."""
    sums = {name: np.zeros(grid.width, np.int64) for name in paths}

    def write(window: Window, values: Mapping[str, np.ndarray]) -> None:
        for name, dataset in datasets.items():
            dataset.write(values[name], window=window)
            _add_columns(sums[name], window, values[name])

    with contextlib.ExitStack() as stack:
        datasets = {
            name: stack.enter_context(_create(path, name, grid, model))
            for name, path in paths.items()
        }
        produce(write)
        datasets[MAP].update_tags(**{_CHECKSUM: _checksum(sums[MAP])})
    return sums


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
        dataset.update_tags(TIFFTAG_SOFTWARE=_SOFTWARE)
        if name == MAP:
            dataset.write_colormap(1, {entry.code: styles.rgb(entry) for entry in classes})
            dataset.update_tags(**{f"{CLASS_TAG}{entry.code}": entry.name for entry in classes})
        else:
            dataset.scales = [1 / ONE] * len(bands)
            dataset.update_tags(LAYER=name)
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


def _add_columns(sums: np.ndarray, window: Window, values: np.ndarray) -> None:
    """These sums show a lost block or an edit, in whatever tiles the values come."""
    sums[window.toslices()[1]] += values.sum(axis=(0, 1), dtype=np.int64)


def _checksum(sums: np.ndarray) -> str:
    return f"{zlib.crc32(sums.astype('<i8').tobytes()):08x}"


def _read_back(path: Path, grid: Grid, written: np.ndarray) -> Iterator[tuple[Window, np.ndarray]]:
    """GDAL does not always report a write that fails while a file is being closed."""
    found = np.zeros_like(written)
    with contextlib.suppress(InputError), opened(str(path)) as dataset:
        for window in tiles(grid.window, 512, 512):
            _add_columns(found, window, values := dataset.read(window=window))
            yield window, values
        if np.array_equal(found, written):
            return
    raise OSError(errno.EIO, "the map did not reach the disk whole", str(path.parent))
