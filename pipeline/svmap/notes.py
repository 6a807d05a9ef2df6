"""Notes and messages, and how each front end spells the settings in them.

The library names a setting in backticks, as a config has it: `key`, `section.key` or `key: value`.
"""

import contextlib
import inspect
import re
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

from svmap.errors import InputError, listing

SCENE = "<scene>"  # stands for the scene's name in a note's text
_SETTING = re.compile(r"`(\w+)(?:\.(\w+))?(?:: ([^`]+))?`")
_SECTIONS = ("features", "sampling", "model", "validation", "maps", "compute")


class Note(NamedTuple):
    text: str
    scene: str

    def __str__(self) -> str:
        return self.text.replace(SCENE, f"'{self.scene}'")


def merge_notes(notes: Iterable[Note]) -> list[str]:
    """Give one sentence for all the notes that differ only in their scene."""
    alike: dict[str, list[Note]] = {}
    for note in dict.fromkeys(notes):
        alike.setdefault(note.text, []).append(note)
    return [
        f"{first} The same holds for {listing(repr(note.scene) for note in others)}."
        if others and SCENE in first.text
        else str(first)
        for first, *others in alike.values()
    ]


def as_keywords(text: str) -> str:
    """Spell settings as Python's keyword arguments."""

    def spell(match: re.Match[str]) -> str:
        name, key, value = match.groups()
        import yaml

        name += f"[{key!r}]" if key else ""
        with contextlib.suppress(yaml.YAMLError):
            if match[1] in _SECTIONS or not key:
                return f"`{name}={yaml.safe_load(value)!r}`" if value else f"`{name}`"
        return match[0]

    return _SETTING.sub(spell, text)


def as_options(options: Collection[str], text: str) -> str:
    """Spell those settings that a command has as its options."""

    def spell(match: re.Match[str]) -> str:
        name, value = match[2] or match[1], (match[3] or "true").strip("[]")
        option = f"--{name.replace('_', '-')} {value}".removesuffix(" true")
        return option if name in options else match[0]

    return _SETTING.sub(spell, text)


@contextlib.contextmanager
def mistakes_spelt(spell: Callable[[str], str]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(spell(str(error))) from None


def warn_of(notes: Iterable[object]) -> None:
    """Issue each note as a warning, from the line of the caller's program that led here."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith(("svmap.", "contextlib")):
        level, frame = level + 1, frame.f_back
    for note in notes:
        warnings.warn(as_keywords(str(note)), stacklevel=level)
