"""What is known of a finished map. Apart from `mapping`, so that reading it loads nothing heavy."""

from collections.abc import Collection, Mapping

from svmap.analysis.estimates import Areas
from svmap.errors import listing
from svmap.record import Record


class MapSummary(Record):
    pixels: dict[int, int]  # by class code
    hectares: dict[int, float] | None  # None without a CRS
    novel_fraction: float | None  # None with no valid pixel, or a model of format 1
    covered: bool | None  # whether the validation speaks for this scene
    notes: tuple[str, ...] = ()

    @property
    def areas(self) -> Areas:
        unit, sizes = ("pixels", self.pixels) if self.hectares is None else ("ha", self.hectares)
        return Areas(unit=unit, mapped=list(sizes.values()))


def merged_notes(maps: Mapping[str, MapSummary], said: Collection[str] = ()) -> list[str]:
    """The notes that are not yet `said`, with one for all that differ only in the scene's name."""
    alike: dict[tuple[str, ...], list[tuple[str, str]]] = {}
    for name, summary in maps.items():
        for note in (note for note in summary.notes if note not in said):
            alike.setdefault(tuple(note.split(f"'{name}'")), []).append((f"'{name}'", note))
    return [
        f"{note} The same holds for {listing(name for name, _ in others)}."
        if others and first in note
        else note
        for (first, note), *others in alike.values()
    ]
