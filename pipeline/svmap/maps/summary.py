"""What is known of a finished map. Apart from `mapping`, so that reading it loads nothing heavy."""

from svmap.model.record import Record


class MapSummary(Record):
    pixels: dict[int, int]  # by class code
    hectares: dict[int, float] | None  # None without a CRS
    notes: list[str]
