"""Tell the labels in a mask that was painted from its background, outlines and soft edges."""

import itertools
from collections import Counter
from collections.abc import Iterable

import numpy as np

OUTLINE = 255  # PASCAL VOC's code for the border round each object, which many tools have kept
BLACK, WHITE = 0x000000, 0xFFFFFF
_GREY = 0x010101
_MOST_TILES = 16  # that are searched for outlines
_WIDEST_OUTLINE = 8  # pixels


def packed(rgb: np.ndarray) -> np.ndarray:
    """Turn three 8-bit bands into one of 0xRRGGBB."""
    red, green, blue = rgb.astype(np.int32)
    return red << 16 | green << 8 | blue


def grey_levels(colors: Iterable[int]) -> dict[int, int] | None:
    """Return each colour's level if all are grey, as when a mask of codes was saved as RGB."""
    levels = {color: color // _GREY for color in colors}
    return None if any(color % _GREY for color in levels) else levels


class Paint:
    """The colours of a picture, counted from its tiles of 0xRRGGBB, with -1 where it is clear."""

    def __init__(self, tiles: Iterable[np.ndarray]) -> None:
        self._counts, self._solid = Counter[int](), set[int]()
        for tile in tiles:
            colors, counts = np.unique(tile, return_counts=True)
            self._counts.update(dict(zip(colors.tolist(), counts.tolist(), strict=True)))
            corner = tile[1:, 1:]
            flat = (
                (corner == tile[:-1, 1:]) & (corner == tile[1:, :-1]) & (corner == tile[:-1, :-1])
            )
            self._solid.update(np.unique(corner[flat]).tolist())

    @property
    def background(self) -> int | None:
        """White or black if it covers most of the picture, and else black unless some is clear."""
        for color in (WHITE, BLACK):
            if 2 * self._counts[color] > self._counts.total():
                return color
        return BLACK if self._counts[BLACK] and not self._counts[-1] else None

    @property
    def blends(self) -> set[int]:
        """The colours of a soft brush's edge, which are many and nowhere fill 2 × 2 pixels."""
        painted = set(+self._counts) - {-1, self.background}
        thin, solid = painted - self._solid, painted & self._solid
        return thin if len(thin) >= len(solid) > 1 else set()


def has_outlines(tiles: Iterable[np.ndarray]) -> bool:
    """Tell whether 255 is a thin line that parts the other values, wherever they would meet."""
    area = border = on_classes = direct = np.intp(0)
    for tile in itertools.islice((own for own in tiles if (own == OUTLINE).any()), _MOST_TILES):
        area += np.count_nonzero(tile == OUTLINE)
        for first, second in ((tile[1:], tile[:-1]), (tile[:, 1:], tile[:, :-1])):
            pairs = np.array([first[first != second], second[first != second]])
            outlined = (pairs == OUTLINE).any(axis=0)
            border += np.count_nonzero(outlined)
            on_classes += np.count_nonzero(outlined & (pairs > 0).all(axis=0))
            direct += np.count_nonzero(~outlined & (pairs >= 0).all(axis=0))
    return bool(on_classes > 4 * direct and 2 * area <= _WIDEST_OUTLINE * border)
