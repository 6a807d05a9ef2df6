"""Notes on a scene, which a batch gives once for all the scenes that they hold for."""

from collections.abc import Iterable
from typing import NamedTuple

from svmap.errors import listing

SCENE = "<scene>"  # stands for the scene's name in a note's text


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
