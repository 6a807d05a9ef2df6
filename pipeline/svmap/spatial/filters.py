"""The filters that a map goes through, in order."""

from typing import NamedTuple


class Filters(NamedTuple):
    smooth: bool | None = None  # By default, a model smooths if it can.
    majority: int | None = None  # the side of its window
