"""Build one set of classes and codes from whatever the config and the label files call them."""

import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from svmap.errors import InputError, listing
from svmap.labels.colors import with_default_colors
from svmap.labels.spec import ClassSpec
from svmap.settings import MAX_CLASSES, MAX_CODE

# A label as the legend knows it: a whole number, or text without case and stray spaces.
Key = int | str


def tidy(text: str) -> str:
    """Remove control characters, which XML cannot hold, and stray spaces."""
    text = re.sub(r"[\x00-\x1f\x7f\ufeff\ufffe\uffff]", " ", unicodedata.normalize("NFC", text))
    return " ".join(text.replace("\N{ZERO WIDTH SPACE}", "").split())


def key_of(value: Any) -> Key | None:
    """Normalise a label, so that 1, 1.0 and "1" are one. A fraction is text, and a blank None."""
    text = tidy(str(value)) if value is not None and value == value else ""
    if isinstance(value, str) and not re.fullmatch(r"[-+]?\d{1,18}(\.\d*)?", text):
        return text.casefold() or None
    try:
        number = float(text)
    except ValueError:
        return text.casefold() or None
    return int(number) if number.is_integer() else text


def is_fraction(key: Key | None) -> bool:
    return isinstance(key, str) and bool(
        re.fullmatch(r"[-+]?(\d+\.\d+(e[-+]?\d+)?|\d+e-\d+|inf)", key)
    )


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
    colors: dict[Key, str] = field(default_factory=dict)
    optional: set[Key] = field(default_factory=set)  # labels only if `classes` lists them
    # The layer and field, if one that was taken for the class seems to number the features.
    numbering: tuple[str | None, str] | None = None

    def add(self, counts: Mapping[Any, int], ignored: set[Any]) -> dict[Any, Key]:
        """Record how often each value occurs, and return the key of each that is a label."""
        keys = {}
        for value, count in counts.items():
            if (key := key_of(value)) is not None and key not in ignored:
                keys[value] = key
                self.spellings.setdefault(key, Counter())[tidy(str(value))] += count
        return keys

    def with_optional(self, listed: Container[Key]) -> "LabelInventory":
        added = {key: Counter([str(key)]) for key in self.optional if key in listed}
        return replace(self, spellings=self.spellings | added)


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
        """Add the labels that the config gives to these codes, as for a saved model's test."""
        claims, classes = _claims(configured), []
        for entry in self.classes:
            if entry.code in configured:
                claimed = (key for key, code in claims.items() if code == entry.code)
                entry = replace(entry, numbered=False, aliases=(*entry.aliases, *claimed))
            classes.append(entry)
        return Legend(classes)

    def colored(self, chosen: Mapping[int, str | None]) -> "Legend":
        """Give each class the colour `chosen` for its code, else its own, else a default."""
        given = [chosen.get(entry.code) or entry.color for entry in self.classes]
        colors = with_default_colors([entry.name for entry in self.classes], given)
        return Legend(replace(entry, color=colors[at]) for at, entry in enumerate(self.classes))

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


def _claims(configured: Mapping[int, ClassSpec]) -> dict[Any, int]:
    """Map the labels that `classes` claims, by `from` or by a name that is text, to codes."""
    claimed: dict[Any, int] = {}
    for code, spec in configured.items():
        name = key_of(spec.name)
        for key in [*map(key_of, spec.sources), *([name] if isinstance(name, str) else [])]:
            if claimed.setdefault(key, code) != code:
                raise InputError(
                    f"`classes`: '{key}' belongs to both {claimed[key]} and {code}. Keep it in one."
                )
    return claimed


def build_legend(
    configured: Mapping[int, ClassSpec], files: Sequence[LabelInventory], fewest: int = 2
) -> tuple[Legend, list[str]]:
    """Name and number the classes that the training labels hold. Notes are returned too."""
    names, claimed = _given_names(configured, files), _claims(configured)
    _refuse_numberings(files)
    files = [file.with_optional({*configured, *claimed}) for file in files]
    codes = _given_codes(files, claimed, names)
    spellings: dict[Key, Counter[str]] = {}
    for file in files:
        for key, seen in file.spellings.items():
            spellings.setdefault(key, Counter()).update(seen)

    texts = sorted((key for key in spellings if key not in codes), key=_alphabetical)
    if texts and (unnamed := sorted(set(codes.values()) - set(names))):
        raise InputError(
            f"The labels mix numbers ({listing(unnamed)}) and text ({listing(texts)}). "
            f"Say which is which in `classes`, as in `classes: {{{unnamed[0]}: {texts[0]}}}`."
        )
    taken = {*configured, *codes.values()}
    numbered = dict(zip(texts, (n for n in itertools.count(1) if n not in taken), strict=False))
    names |= {code: _usual_spelling(spellings[key]) for key, code in numbered.items()}
    codes |= numbered

    used = sorted(set(codes.values()))
    if not fewest <= len(used) <= MAX_CLASSES:
        raise InputError(
            f"{listing(file.path for file in files)}: the training labels hold {len(used):,} "
            f"class{'' if len(used) == 1 else 'es'} ({listing(spellings) or 'none'}), and a map "
            f"needs 2 to {MAX_CLASSES}. Check the file, and its `field`, `where` and `ignore`."
        )
    aliases = {**codes, **claimed}
    colors = {
        codes[key]: color for f in files[::-1] for key, color in f.colors.items() if key in codes
    }
    legend = Legend(
        Class(
            code=code,
            name=tidy(names.get(code, "")) or f"class {code}",
            color=colors.get(code),
            aliases=tuple(key for key, target in aliases.items() if target == code and key != code),
            numbered=code in numbered.values(),
        )
        for code in used
    )
    for file in files:
        legend.require_agreement(file)

    notes = []
    if configured and numbered:
        added = listing(f"'{names[code]}' ({code})" for code in numbered.values())
        notes.append(f"`classes` does not list these labels, so they got new codes: {added}.")
    if unused := [names.get(code, code) for code in configured if code not in used]:
        notes.append(f"No training label has these classes, so no map has them: {listing(unused)}.")
    return legend, notes


def _refuse_numberings(files: Sequence[LabelInventory]) -> None:
    """Refuse files such as forest.shp and water.shp, whose `id` would become the classes."""
    found = sorted({(file.path, *file.numbering) for file in files if file.numbering}, key=str)
    if len(found) > 1:
        raise InputError(
            f"{listing(dict.fromkeys(path for path, *_ in found))}: the only field, "
            f"'{found[0][2]}', seems to number the features. If each file or layer is one "
            "class, name it with `class`. If that field is the class, say so with `field`."
        )


def _given_names(
    configured: Mapping[int, ClassSpec], files: Sequence[LabelInventory]
) -> dict[int, str]:
    """Map codes to the config's names, or else to the masks' own."""
    names: dict[int, str] = {}
    for file in files:
        for code, name in file.names.items():
            if key_of(names.setdefault(code, name)) != key_of(name) and code not in configured:
                raise InputError(
                    f"In {file.path} the code {code} is '{name}', and in another mask "
                    f"'{names[code]}'. Recode one, or if they are one class, name it in `classes`."
                )
    return names | {code: spec.name for code, spec in configured.items() if spec.name}


def _given_codes(
    files: Sequence[LabelInventory], claimed: Mapping[Key, int], names: Mapping[int, str]
) -> dict[Key, int]:
    """Find the codes of the labels that the config claims, are numbers, or name a code."""
    by_name, codes = {key_of(name): code for code, name in names.items()}, {}
    for file in files:
        for key in file.spellings:
            code = claimed.get(key, key if isinstance(key, int) else by_name.get(key))
            if code is not None and not 0 <= code <= MAX_CODE:
                raise InputError(
                    f"{file.path} has the class {code}, and codes run from 0 to {MAX_CODE}. If it "
                    f"means 'not labelled', add `ignore: [{code}]`. Else give it a code with "
                    "`from` in `classes`."
                )
            if code is not None:
                codes[key] = code
            elif is_fraction(key):
                raise InputError(
                    f"{file.path} has the class {key}, and a code is a whole number. Check that "
                    "this is the right file and field, and that it was not interpolated. If it "
                    "is a class, give it a code with `from` in `classes`."
                )
    return codes


def _alphabetical(key: Key) -> tuple[str, str]:
    """Make a sort key under which É goes with E."""
    letters = unicodedata.normalize("NFD", str(key))
    return "".join(c for c in letters if not unicodedata.combining(c)), letters


def _usual_spelling(seen: Counter[str]) -> str:
    return min(seen, key=lambda text: (-seen[text], text.isupper(), text))
