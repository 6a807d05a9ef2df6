"""The filters that a map goes through, in order."""

from typing import NamedTuple


class Filters(NamedTuple):
    smooth: bool = True
    majority: int | None = None  # the side of its window
