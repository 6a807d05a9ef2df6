"""Name a scene's bands, and choose among them by name or number."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Self

from pydantic import Field

from svmap.errors import InputError, suggestion
from svmap.raster.names import is_date, role_of

_NUMBERS = r"(\d+)(?:\s*[-–]\s*(\d+))?"
_Names = tuple[str, ...]
_Unsaved = Annotated[_Names, Field(exclude=True)]  # Only the config needs it, and not a model.
_LISTS = ("optional", "nameless", "bad", "categorical", "unreadable")  # each names some bands


@dataclass(frozen=True)
class Bands:
    names: _Names
    named: bool  # False when the names are b1, b2 … for want of real ones
    optional: _Names = ()  # those that are used only if asked for
    trouble: str = ""  # why some bands may be missing from `names`
    entries: _Unsaved = field(default=(), compare=False)  # a stack's of several bands, as dates
    nameless: _Names = ()  # those that have only a number, among others with names
    roles: _Names = ()  # for each band of a stack, what its file says that it measures, or ''
    bad: _Names | None = None  # those that a header marks so; None if no header was consulted
    categorical: _Unsaved = ()  # those that their files mark as class codes
    numbered: _Unsaved = ()  # for each band, the name that it has if descriptions are ignored
    unreadable: _Unsaved = ()  # each stands for an entry with an unknown number of bands

    @classmethod
    def described(cls, descriptions: Sequence[str | None]) -> Self:
        """Name bands by their descriptions. One that is blank or repeated gets a number."""
        texts = [(text or "").strip() for text in descriptions]
        counts = Counter(text.casefold() for text in texts)
        own = [text if counts[text.casefold()] == 1 else "" for text in texts]
        numbered = tuple(f"b{k + 1}" for k in range(len(own)))
        if all(own) or not any(own):
            return cls(tuple(own) if all(own) else numbered, named=all(own))
        spare = (f"unnamed_{name}" if name in counts else name for name in numbered)
        names = tuple(text or name for text, name in zip(own, spare, strict=True))
        nameless = tuple(name for name, text in zip(names, own, strict=True) if not text)
        return cls(names, named=True, nameless=nameless, numbered=numbered)

    @classmethod
    def stacked(cls, entries: Mapping[str, "Bands"]) -> Self:
        """Join the bands of a stack's entries, each under the entry's name."""
        parts = []
        for key, own in entries.items():
            names = [f"{key}_{name}" for name in own.names] if len(own.names) > 1 else [key]
            numbered = [f"{key}_{name}" for name in own.numbered] or names
            roles = own.roles or ("",) * len(names)
            if len(names) == 1:  # Its name hides its description, unless it says as much.
                roles = (role_of(key) or roles[0] or role_of(own.names[0]),)
            parts.append(replace(own.renamed(names), numbered=tuple(numbered), roles=roles))
        joined: dict[str, Any] = {
            key: tuple(name for part in parts for name in getattr(part, key) or ())
            for key in ("names", "roles", "numbered", *_LISTS)
        }
        if len({name.casefold() for name in joined["names"]}) < len(joined["names"]):
            raise InputError(
                f"The entries {', '.join(entries)} give two bands one name. Rename one."
            )
        trouble = next(filter(None, (own.trouble for own in entries.values())), "")
        several = tuple(key for key, own in entries.items() if len(own.names) > 1)
        return cls(named=True, trouble=trouble, entries=several, **joined)

    def renamed(self, names: Sequence[str]) -> Self:
        new = dict(zip(self.names, names, strict=True))
        lists: dict[str, Any] = {
            key: own and tuple(new[name] for name in own)
            for key in _LISTS
            for own in [getattr(self, key)]
        }
        return replace(self, names=tuple(names), named=True, **lists)

    @property
    def usual(self) -> list[int]:
        """The positions of the bands that are used by default."""
        return [at for at, name in enumerate(self.names) if name not in self.optional]

    def some(self, key: str, words: Sequence[str]) -> list[int]:
        """Find the bands that the setting `key` names or numbers.

        In a stack of dates, `red` stands for the red band of each, and `june` for all of June's.
        """
        return self._parse(key, self._of_each_entry(words))

    def find(self, name: str) -> int | None:
        for names in (self.names, self.numbered):
            if name.casefold() in (folded := [own.casefold() for own in names]):
                return folded.index(name.casefold())
        return None

    def find_sets(self, names: Sequence[str]) -> dict[str, list[int]]:
        """Find where the bands all occur, keyed by their prefix: `june_` in a stack, or ''."""
        ending, sets = f"_{names[0]}".casefold(), {}
        for own in (*self.names, *self.numbered):
            if f"_{own}".casefold().endswith(ending):
                prefix = own[: -len(names[0])]
                positions = [at for name in names if (at := self.find(prefix + name)) is not None]
                if len(positions) == len(names) and (names[1:] or self._is_set(prefix, own)):
                    sets[prefix] = positions
        return sets

    def _is_set(self, prefix: str, band: str) -> bool:
        """Tell `june_` in `june_red` from `near_infra_` in `near_infra_red`."""
        if is_date(prefix) or self.entry(prefix[:-1]):
            return True
        rests = (own.removeprefix(prefix) for own in self.names if own.startswith(prefix))
        return any(role_of(rest) and not band.endswith(rest.split("_")[0]) for rest in rests)

    def entry(self, word: str) -> str | None:
        return next((own for own in self.entries if own.casefold() == word.casefold()), None)

    def entry_of(self, band: str) -> str | None:
        owners = (own for own in self.entries if band.startswith(f"{own}_"))
        return max(owners, key=len, default=None)

    def choose(
        self, wanted: Sequence[str] | None, excluded: Sequence[str], key: str = "features.bands"
    ) -> list[int]:
        """Return the positions, from 0, of the bands that are `wanted` and not `excluded`."""
        chosen = self.usual if wanted is None else self.some(key, wanted)
        dropped = set(self.some("features.exclude", excluded))
        for word in wanted or ():
            if self.find(word) is None and not self.entry(word):
                self.require_in_each_date(self._of_each_entry([word]), excluded)
        return [band for band in dict.fromkeys(chosen) if band not in dropped]

    def require_in_each_date(self, found: Sequence[str], excluded: Sequence[str]) -> None:
        """Refuse a date that has none of the bands `found`, if only damage may be the cause."""
        if not (dates := set(filter(None, map(self.entry_of, found)))):
            return
        skipped = {word.casefold() for word in excluded}
        if lost := [name for name in self.unreadable if name.casefold() not in skipped]:
            raise InputError(f"{self.trouble} Or leave it out, with `features.exclude: {lost[0]}`.")
        sizes = Counter(map(self.entry_of, self.names))
        for entry in self.entries:
            is_alike = entry not in dates and sizes[entry] in (sizes[date] for date in dates)
            if is_alike and f"{entry}_b1" in self.names and entry.casefold() not in skipped:
                raise InputError(
                    f"The stack's entry '{entry}' has no band names, so it lacks a band like "
                    f"{found[0]}. Check that its file is whole, and give it `band_names`, or leave "
                    f"it out with `features.exclude: {entry}`."
                )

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
            if set(self.unreadable) & set(self.names[:last]):
                raise InputError(f"`{key}`: band {word} cannot be counted. {self.trouble}")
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
