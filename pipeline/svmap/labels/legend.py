"""The classes of a project, and the labels that mean each."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from svmap.errors import InputError, listing
from svmap.labels.colors import with_default_colors
from svmap.labels.keys import Key, key_of
from svmap.labels.spec import ClassSpec


@dataclass(frozen=True)
class Class:
    code: int
    name: str
    color: str | None = None
    aliases: tuple[Key, ...] = ()  # the labels that mean it, besides its code and name
    numbered: bool = False  # whether svmap chose the code, so that no label means it by that


@dataclass
class LabelInventory:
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

    def colored(self, chosen: Mapping[int, str | None]) -> "Legend":
        """Give each class the colour `chosen` for its code, else its own, else a default."""
        given = [chosen.get(entry.code) or entry.color for entry in self.classes]
        colors = with_default_colors([entry.name for entry in self.classes], given)
        return Legend(
            replace(c, color=color) for c, color in zip(self.classes, colors, strict=True)
        )

    def require_agreement(self, file: LabelInventory) -> None:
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


def claims_of(configured: Mapping[int, ClassSpec]) -> dict[Any, int]:
    """The labels that `classes` gives to a code, by `from` or by a name that is text."""
    claimed: dict[Any, int] = {}
    for code, spec in configured.items():
        name = key_of(spec.name)
        for key in [*map(key_of, spec.sources), *([name] if isinstance(name, str) else [])]:
            if claimed.setdefault(key, code) != code:
                raise InputError(
                    f"`classes`: '{key}' belongs to both {claimed[key]} and {code}. Keep it in one."
                )
    return claimed
