"""Choose colours for the classes that were given none."""

import colorsys
import itertools
import re
from collections.abc import Collection, Sequence

# Paul Tol's "muted" colours and some of Okabe and Ito's, which colour-blind readers can tell apart.
_PALETTE = (
    *("#cc6677", "#ddcc77", "#117733", "#88ccee", "#332288", "#44aa99", "#aa4499", "#999933"),
    *("#882255", "#e69f00", "#0072b2", "#bbbbbb"),
)
_USUAL = {
    r"\b(water|lake|river|sea|ocean)s?\b": "#0072b2",
    r"\b(forest|wood|tree)": "#117733",
    r"\b(urban|built|develop|artificial|settle)": "#cc6677",
    r"\b(crop|agri|cultiv|arable|farm)": "#e69f00",
    r"\b(grass|herb|meadow|pasture)": "#ddcc77",
    r"\b(shrub|scrub|heath)": "#999933",
    r"\b(wetland|marsh|swamp|mangrove)": "#44aa99",
    r"\b(snow|ice|glacier)\b": "#88ccee",
    r"\b(bare|barren|rock|sand|soil|sediment|cloud)": "#bbbbbb",
}
_KEPT = "#0072b2", "#88ccee", "#117733", "#ddcc77"  # water, ice, forest and grass


def sound_like_land_cover(names: Collection[str]) -> bool:
    """Tell whether the names include usual English ones of at least two classes."""
    words = [name.replace("_", " ") for name in names]
    kinds = {next((p for p in _USUAL if re.search(p, word, re.I)), None) for word in words}
    return len(kinds - {None}) > 1


def with_default_colors(
    names: Sequence[str], given: Sequence[str | None], more_to_come: bool = False
) -> list[str]:
    """Fill the gaps in `given` with distinct colours. Water is blue, forest green, and so on.

    With `more_to_come`, the colours that would mislead on another class are kept free.
    """
    colors = {at: color for at, color in enumerate(given) if color}
    for pattern, color in _USUAL.items():
        fitting = [at for at, name in enumerate(names) if re.search(pattern, name, re.IGNORECASE)]
        if (fitting := [at for at in fitting if at not in colors]) and color not in given:
            colors[fitting[0]] = color
    used = {*colors.values(), *(_KEPT if more_to_come else ())}
    spare = (color for color in map(_color, itertools.count()) if color not in used)
    return [colors.get(at) or next(spare) for at in range(len(names))]


def _color(position: int) -> str:
    if position < len(_PALETTE):
        return _PALETTE[position]
    hue, lightness = position * 0.381966 % 1, (0.35, 0.55, 0.75)[position % 3]
    return "#" + "".join(f"{round(255 * c):02x}" for c in colorsys.hls_to_rgb(hue, lightness, 0.6))
