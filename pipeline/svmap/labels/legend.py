"""The classes of a project, and the labels that mean each."""

import colorsys
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from svmap.config.schema import ClassSpec
from svmap.errors import InputError, listing
from svmap.labels.keys import Key, key_of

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


@dataclass(frozen=True)
class Class:
    code: int
    name: str
    color: str | None = None
    aliases: tuple[Key, ...] = ()  # the labels that mean it, besides its code and name
    numbered: bool = False  # whether svmap chose the code, so that no label means it by that


@dataclass
class Found:
    """What one label file holds."""

    path: str
    spellings: dict[Key, Counter[str]] = field(default_factory=dict)
    names: dict[int, str] = field(default_factory=dict)
    colors: dict[int, str] = field(default_factory=dict)


class Legend:
    """Classes in order of code. Elsewhere a class is its position in this order."""

    def __init__(self, classes: Iterable[Class]) -> None:
        self.classes = tuple(sorted(classes, key=lambda entry: entry.code))
        ranked = list(enumerate(self.classes))
        self.positions: dict[Any, int] = {
            **{key_of(entry.name): at for at, entry in ranked},
            **{entry.code: at for at, entry in ranked if not entry.numbered},
            **{alias: at for at, entry in ranked for alias in entry.aliases},
        }

    def __len__(self) -> int:
        return len(self.classes)

    def knowing(self, configured: Mapping[int, ClassSpec]) -> "Legend":
        """With the labels that the config gives to these codes, as for a saved model's test."""
        claims = claims_of(configured).items()
        return Legend(
            replace(
                c,
                numbered=False,
                aliases=(*c.aliases, *(k for k, code in claims if code == c.code)),
            )
            if c.code in configured
            else c
            for c in self.classes
        )

    def require_agreement(self, file: Found) -> None:
        """Refuse a mask whose own names show that it uses other codes."""
        for code, name in file.names.items():
            meant, taken = self.positions.get(key_of(name)), self.positions.get(code)
            if meant is None or taken is None or meant == taken:
                continue
            if key_of(self.classes[taken].name) != key_of(name):  # Two codes may share a name.
                raise InputError(
                    f"In {file.path} the code {code} is '{name}', but in this project it is "
                    f"{self.names([taken])}. Recode that mask to the project's codes."
                )

    def names(self, positions: Iterable[int]) -> str:
        return listing(f"'{self.classes[at].name}'" for at in positions)


def with_default_colors(names: Sequence[str], given: Sequence[str | None]) -> list[str]:
    """Fills the gaps in `given` with distinct colours. Water is blue, forest green, and so on."""
    colors = {at: color for at, color in enumerate(given) if color}
    for pattern, color in _USUAL.items():
        fitting = [at for at, name in enumerate(names) if re.search(pattern, name, re.IGNORECASE)]
        if (fitting := [at for at in fitting if at not in colors]) and color not in given:
            colors[fitting[0]] = color
    used = set(colors.values())
    spare = (color for color in map(_color, itertools.count()) if color not in used)
    return [colors.get(at) or next(spare) for at in range(len(names))]


def _color(position: int) -> str:
    if position < len(_PALETTE):
        return _PALETTE[position]
    hue, lightness = position * 0.381966 % 1, (0.35, 0.55, 0.75)[position % 3]
    return "#" + "".join(f"{round(255 * c):02x}" for c in colorsys.hls_to_rgb(hue, lightness, 0.6))


def claims_of(configured: Mapping[int, ClassSpec]) -> dict[Any, int]:
    """The labels that `classes` gives to a code, by `from` or by a name that is text."""
    claimed: dict[Any, int] = {}
    for code, spec in configured.items():
        name = key_of(spec.name)
        for key in [*map(key_of, spec.sources), *([name] if isinstance(name, str) else [])]:
            if claimed.setdefault(key, code) != code:
                raise InputError(
                    f"classes: '{key}' belongs to both {claimed[key]} and {code}. Keep it in one."
                )
    return claimed
