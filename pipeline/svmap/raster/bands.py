"""Choose bands by name or number, and find the same ones in another scene."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Self

from pydantic import Field

from svmap.errors import InputError, counted, listing, suggestion

_NUMBERS = r"(\d+)(?:\s*[-–]\s*(\d+))?"


@dataclass(frozen=True)
class Bands:
    names: tuple[str, ...]
    named: bool  # False when the names are b1, b2 … for want of real ones
    optional: tuple[str, ...] = ()  # those that are used only if asked for
    trouble: str = ""  # why some bands may be missing from `names`
    # A stack's entries of several bands, such as dates. Only the config needs them, not a model.
    entries: Annotated[tuple[str, ...], Field(exclude=True)] = field(default=(), compare=False)

    @classmethod
    def described(cls, descriptions: Sequence[str | None]) -> Self:
        names = tuple((text or "").strip() for text in descriptions)
        if all(names) and len({name.casefold() for name in names}) == len(names):
            return cls(names, named=True)
        return cls(tuple(f"b{k + 1}" for k in range(len(names))), named=False)

    @property
    def usual(self) -> list[int]:
        """The positions of the bands that are used by default."""
        return [at for at, name in enumerate(self.names) if name not in self.optional]

    def one(self, key: str, word: str) -> int:
        """Find the band that `word` names or numbers in the setting `key`."""
        return self._parse(key, [word])[0]

    def find(self, name: str) -> int | None:
        folded = [own.casefold() for own in self.names]
        return folded.index(name.casefold()) if name.casefold() in folded else None

    def find_sets(self, names: Sequence[str]) -> dict[str, list[int]]:
        """Find where the bands all occur, keyed by their prefix: `june_` in a stack, or ''."""
        ending, sets = f"_{names[0]}".casefold(), {}
        for own in self.names:
            if f"_{own}".casefold().endswith(ending):
                prefix = own[: -len(names[0])]
                positions = [at for name in names if (at := self.find(prefix + name)) is not None]
                if len(positions) == len(names):
                    sets[prefix] = positions
        return sets

    def entry(self, word: str) -> str | None:
        return next((own for own in self.entries if own.casefold() == word.casefold()), None)

    def entry_of(self, band: str) -> str | None:
        owners = (own for own in self.entries if band.startswith(f"{own}_"))
        return max(owners, key=len, default=None)

    def choose(
        self, wanted: Sequence[str] | None, excluded: Sequence[str], key: str = "features.bands"
    ) -> list[int]:
        """Turn the config's names, numbers and ranges into positions from 0.

        In a stack of dates, `red` stands for the red band of each, and `june` for all of June's.
        """
        wanted, excluded = wanted and self._of_each_entry(wanted), self._of_each_entry(excluded)
        chosen = self.usual if wanted is None else self._parse(key, wanted)
        dropped = set(self._parse("features.exclude", excluded))
        return [band for band in dict.fromkeys(chosen) if band not in dropped]

    def _of_each_entry(self, words: Sequence[str]) -> list[str]:
        def meant(word: str) -> list[str]:
            if self.find(word) is not None or re.fullmatch(_NUMBERS, word):
                return [word]
            if entry := self.entry(word):
                return [self.names[k] for k in self.usual if self.entry_of(self.names[k]) == entry]
            dated = (f"{entry}_{word}" for entry in self.entries)
            return [name for name in dated if self.find(name) is not None] or [word]

        return [name for word in words for name in meant(word)]

    def _parse(self, key: str, words: Sequence[str]) -> list[int]:
        positions: list[int] = []
        for word in words:
            numbers = re.fullmatch(_NUMBERS, word)
            first, last = (int(numbers[1]), int(numbers[2] or numbers[1])) if numbers else (0, 0)
            if 1 <= first <= last <= len(self.names):
                if (named := self.find(word)) not in (None, first - 1):
                    raise InputError(
                        f"`{key}`: '{word}' is both a band's number and the name of band "
                        f"{int(named or 0) + 1}. Give the bands names with letters, in "
                        "`band_names`."
                    )
                positions += range(first - 1, last)
            elif (position := self.find(word)) is not None:
                positions.append(position)
            else:
                advice = f"Numbers run from 1 to {len(self.names)}."
                advice = advice if numbers else suggestion(word, self.names)
                raise InputError(f"`{key}`: there is no band '{word}'. {self.trouble or advice}")
        return positions

    def match(self, used: Sequence[str], other: "Bands", scene: str) -> list[int]:
        """Find our bands `used` in `other`: by name if both have names, else by position."""
        if self.named and other.named:
            positions = [other.find(name) for name in used]
            if missing := [name for name, at in zip(used, positions, strict=True) if at is None]:
                raise InputError(
                    f"Scene '{scene}' lacks the band {listing(missing)}; it has "
                    f"{listing(other.names)}. "
                    + (other.trouble or "If they are only named differently, set `band_names`.")
                )
            return [position for position in positions if position is not None]
        if len(self.names) == len(other.names):
            return [self.names.index(name) for name in used]
        ours, theirs = [self.names[at] for at in self.usual], other.usual
        if len(ours) == len(theirs) and set(used) <= set(ours):
            return [theirs[ours.index(name)] for name in used]  # They differ by a mask band, say.
        advice = "Without names on both they cannot be matched; set `band_names`."
        if len(other.names) == 1:
            advice = "If it is one of a scene's band files, join them in a `stack`."
        raise InputError(
            f"Scene '{scene}' has {counted(len(other.names), 'band')} where "
            f"{len(self.names)} are expected ({listing(self.names)}). {advice}"
        )
