"""One set of classes for the project, from whatever its label files call them."""

import colorsys
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from svmap.config.schema import MAX_CLASSES, MAX_CODE, ClassSpec
from svmap.errors import InputError, listing

# A label as the legend knows it: a whole number, or text without case and stray spaces.
Key = int | str

# Paul Tol's "muted" colours and some of Okabe and Ito's, which colour-blind readers can tell apart.
_PALETTE = (
    *("#cc6677", "#ddcc77", "#117733", "#88ccee", "#332288", "#44aa99", "#aa4499", "#999933"),
    *("#882255", "#e69f00", "#0072b2", "#bbbbbb"),
)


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


def tidy(text: str) -> str:
    """Without control characters, which XML cannot hold, and without stray spaces."""
    text = re.sub(r"[\x00-\x1f\x7f\ufeff\ufffe\uffff]", " ", unicodedata.normalize("NFC", text))
    return " ".join(text.replace("\N{ZERO WIDTH SPACE}", "").split())


def key_of(value: Any) -> Key | None:
    """1, 1.0 and "1" are one label. A fraction is text, and a blank is None."""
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


def keys_of(values: Iterable[Any]) -> set[Any]:
    return {key_of(value) for value in values}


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
        claims = _claims(configured).items()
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
            if (
                None not in (meant, taken)
                and key_of(self.classes[taken or 0].name) != key_of(name)
                and meant != taken
            ):
                raise InputError(
                    f"In {file.path} the code {code} is '{name}', but in this project it is "
                    f"{self.names([taken or 0])}. Recode that mask to the project's codes."
                )

    def names(self, positions: Iterable[int]) -> str:
        return listing(f"'{self.classes[at].name}'" for at in positions)


def build_legend(
    configured: Mapping[int, ClassSpec], files: Sequence[Found]
) -> tuple[Legend, list[str]]:
    """The classes that the training labels hold, and notes."""
    names = {code: name for found in reversed(files) for code, name in found.names.items()}
    colors = {code: color for found in reversed(files) for code, color in found.colors.items()}
    names |= {code: spec.name for code, spec in configured.items() if spec.name}
    claimed = _claims(configured)
    by_name = {key_of(name): code for code, name in names.items()}

    for found in files:
        for own, name in found.names.items():
            if key_of(name) != key_of(names[own]) and own not in configured:
                raise InputError(
                    f"In {found.path} the code {own} is '{name}', and in another mask "
                    f"'{names[own]}'. Recode one, or if they are one class, name it in `classes`."
                )
    spellings: dict[Key, Counter[str]] = {}
    codes: dict[Key, int] = {}
    for found in files:
        for key, seen in found.spellings.items():
            spellings.setdefault(key, Counter()).update(seen)
            code = claimed.get(key, key if isinstance(key, int) else by_name.get(key))
            if code is None and is_fraction(key):
                raise InputError(
                    f"{found.path} has the class {key}, and a code is a whole number. Check that "
                    "this is the right file and field, and that it was not interpolated. If it "
                    "is a class, give it a code with `from` in `classes`."
                )
            if code is not None:
                codes[key] = _checked(code, found.path)

    texts = sorted((key for key in spellings if key not in codes), key=_alphabetical)
    if texts and (unnamed := sorted(set(codes.values()) - set(names))):
        raise InputError(
            f"The labels mix numbers ({listing(unnamed)}) and text ({listing(texts)}). "
            f"Say which is which in `classes`, as in `classes: {{{unnamed[0]}: {texts[0]}}}`."
        )
    taken = {*configured, *codes.values()}
    for key, code in zip(texts, (n for n in itertools.count(1) if n not in taken), strict=False):
        codes[key], names[code] = code, _usual_spelling(spellings[key])

    used = sorted(set(codes.values()))
    if not 2 <= len(used) <= MAX_CLASSES:
        raise InputError(
            f"{listing(found.path for found in files)}: the training labels hold {len(used):,} "
            f"class{'' if len(used) == 1 else 'es'} ({listing(spellings) or 'none'}), and a map "
            f"needs 2 to {MAX_CLASSES}. Check the file, and its `field`, `where` and `ignore`."
        )
    notes = []
    if configured and texts:
        added = listing(f"'{names[codes[key]]}' ({codes[key]})" for key in texts)
        notes.append(f"`classes` does not list these labels, so they got new codes: {added}.")
    if unused := [names.get(code, code) for code in configured if code not in used]:
        notes.append(f"No training label has these classes, so no map has them: {listing(unused)}.")
    aliases = {**codes, **claimed}
    numbered = {codes[key] for key in texts}
    legend = Legend(
        Class(
            code=code,
            numbered=code in numbered,
            name=tidy(names.get(code, "")) or f"class {code}",
            color=colors.get(code),
            aliases=tuple(key for key, target in aliases.items() if target == code and key != code),
        )
        for code in used
    )
    for found in files:
        legend.require_agreement(found)
    return legend, notes


def default_color(position: int) -> str:
    if position < len(_PALETTE):
        return _PALETTE[position]
    hue, lightness = position * 0.381966 % 1, (0.35, 0.55, 0.75)[position % 3]
    return "#" + "".join(f"{round(255 * c):02x}" for c in colorsys.hls_to_rgb(hue, lightness, 0.6))


def _claims(configured: Mapping[int, ClassSpec]) -> dict[Any, int]:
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


def _checked(code: int, path: str) -> int:
    if not 0 <= code <= MAX_CODE:
        raise InputError(
            f"{path} has the class {code}, and codes run from 0 to {MAX_CODE}. If it means "
            f"'not labelled', add `ignore: [{code}]`. Else give it a code with `from` in `classes`."
        )
    return code


def _alphabetical(key: Key) -> tuple[str, str]:
    """É sorts with E."""
    letters = unicodedata.normalize("NFD", str(key))
    return "".join(c for c in letters if not unicodedata.combining(c)), letters


def _usual_spelling(seen: Counter[str]) -> str:
    return min(seen, key=lambda text: (-seen[text], text.isupper(), text))
