"""The one writer of maps: tiles in, a complete Cloud-Optimized GeoTIFF out."""

import contextlib
import errno
from collections.abc import Callable
from pathlib import Path

import numpy as np
import rasterio
import rasterio.shutil
from rasterio.windows import Window

from svmap.accuracy.census import Census, count_values, take_census
from svmap.errors import InputError
from svmap.files import atomic, scratch, write_text
from svmap.imagery.gdal import GDAL_ERRORS, opened, reason
from svmap.imagery.grid import Grid
from svmap.maps import styles
from svmap.model.model import Model

Write = Callable[[Window, np.ndarray], None]

_SOFTWARE = "svmap"
_GDAL = {"GDAL_CACHEMAX": 32 << 20, "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE"}


def write_map(
    path: Path, grid: Grid, model: Model, produce: Callable[[Write], None], threads: int
) -> Census:
    """`produce` writes every tile once. An earlier map at `path` stays until this one is whole.

    A COG cannot be updated in place, so the tiles go to a plain GeoTIFF that is then copied.
    """
    _require_replaceable(path)
    try:
        with rasterio.Env(**_GDAL), scratch(path.parent) as plain, atomic(path) as partial:
            written = _write_tiles(plain, grid, model, produce)
            rasterio.shutil.copy(
                plain,
                partial,
                driver="COG",
                compress="deflate",
                level=1,  # A third of the default level's time.
                blocksize=_block(grid),
                overview_resampling="mode",
                bigtiff="if_safer",
                num_threads=threads,
            )
            census = _read_back(partial, written)
            # With the old map gone first, it is never seen under the new class names.
            for old in (path, Path(f"{path}.ovr"), Path(f"{path}.msk")):
                old.unlink(missing_ok=True)
            for sidecar, text in styles.sidecars(path, model.legend).items():
                write_text(sidecar, text)
    except GDAL_ERRORS as error:
        raise OSError(errno.EIO, reason(error), str(path)) from None
    return census


def _require_replaceable(path: Path) -> None:
    """A file of that name may be somebody's image, such as the source of a VRT."""
    if not path.exists():
        return
    with contextlib.suppress(InputError), opened(str(path)) as dataset:
        if dataset.tags().get("TIFFTAG_SOFTWARE") == _SOFTWARE:
            return
    raise InputError(
        f"{path} is not one of svmap's maps, and would be replaced. Move it, or choose another "
        "output folder."
    )


def _block(grid: Grid) -> int:
    """A small map would spend most of its time on the padding of a large block."""
    return next((side for side in (128, 256) if max(grid.shape) <= side), 512)


def _write_tiles(
    path: Path, grid: Grid, model: Model, produce: Callable[[Write], None]
) -> np.ndarray:
    """Returns how often each value was written."""
    counts = count_values(model.codes[:0])

    def write(window: Window, codes: np.ndarray) -> None:
        dataset.write(codes[None], window=window)
        counts[:] += count_values(codes)

    values = {"count": 1, "dtype": model.codes.dtype, "nodata": model.nodata}
    layout = {"tiled": True, "blockxsize": _block(grid), "blockysize": _block(grid)}
    with rasterio.open(path, "w", driver="GTiff", **grid.profile(), **values, **layout) as dataset:
        dataset.write_colormap(1, {entry.code: styles.rgb(entry) for entry in model.legend.classes})
        dataset.set_band_description(1, "class")
        dataset.update_tags(TIFFTAG_SOFTWARE=_SOFTWARE)
        produce(write)
    return counts


def _read_back(path: Path, written: np.ndarray) -> Census:
    """GDAL does not always report a write that fails while a file is being closed."""
    with contextlib.suppress(InputError):
        census = take_census(str(path))
        if np.array_equal(census.pixels, written):
            return census
    raise OSError(errno.EIO, "the map did not reach the disk whole", str(path.parent))
