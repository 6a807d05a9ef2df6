"""What is known of a finished map."""

from svmap.analysis.estimates import Areas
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
