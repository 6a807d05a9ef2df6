"""Divide a mask into regions: its connected patches, with the large ones cut into blocks."""

import numpy as np
from rasterio.windows import Window
from scipy import ndimage

from svmap.labels.raster import Lattice, mix

PATCH_SIDE = 128  # A patch up to this many pixels across stays whole. Also the side of a block.


def patch_regions(classes: np.ndarray, window: Window, lattice: Lattice) -> np.ndarray:
    """Give a uint64 region to each labelled pixel of `classes`, which covers `window`.

    A small patch is known by its class and bounding box, and part of a large one by its class and
    block. Neither depends on the window, for pixels at least PATCH_SIDE from where it cuts a mask.
    """
    regions = np.zeros(classes.shape, np.uint64)
    for position, box in enumerate(ndimage.find_objects(classes + 1)):
        if box is None:
            continue
        members = classes[box] == position
        patches, count = ndimage.label(members, structure=np.ones((3, 3)))
        # Patches are measured on their horizontal runs, which are far fewer than their pixels.
        changes = np.diff(members, axis=1, prepend=False, append=False)
        rows, edges = np.divmod(np.flatnonzero(changes), changes.shape[1])
        rows, first, last = rows[::2], edges[::2], edges[1::2] - 1
        owner = patches[rows, first]
        top, left = np.full((2, count + 1), classes.size)
        bottom, right = np.zeros((2, count + 1), np.int64)
        np.minimum.at(top, owner, rows)
        np.minimum.at(left, owner, first)
        np.maximum.at(bottom, owner, rows)
        np.maximum.at(right, owner, last)

        row = top + box[0].start + window.row_off + lattice.row
        column = left + box[1].start + window.col_off + lattice.column
        names = mix(lattice.salt, position, row, column, bottom - top, right - left)
        names[np.maximum(bottom - top, right - left) >= PATCH_SIDE] = 0
        regions[box][members] = names[owner].repeat(last - first + 1)

    rows, columns = np.ogrid[window.toslices()]
    rows, columns = (rows + lattice.row) // PATCH_SIDE, (columns + lattice.column) // PATCH_SIDE
    blocks = mix(lattice.salt, np.unique(rows)[:, None], np.unique(columns))
    by_block = blocks[(rows - rows.min())[:, 0]][:, (columns - columns.min())[0]]
    return np.where(regions != 0, regions, by_block + classes.astype(np.uint64))
