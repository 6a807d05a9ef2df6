"""The settings that say how maps are made."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from svmap.settings import Listed, Lowercase, Section, Text, Texts, WindowSide
from svmap.spatial.filters import Filters


class MapSettings(Section):
    """Which maps to make."""

    scenes: Texts | None = None
    """Names of scenes, or of `glob` entries. Default: all."""
    layers: Annotated[
        tuple[Annotated[Literal["confidence", "probabilities", "novelty"], Lowercase], ...], Listed
    ] = ()
    """Any of `confidence`, `probabilities` and `novelty`, to write beside each map."""
    smooth: bool | None = None
    """Whether a pixel's class draws on neighbours that look like it. `false` gives the classifier's
    own label for each pixel. Default: true, unless `majority` is given."""
    majority: WindowSide | None = None
    """The side of a majority filter's window: odd, from 3 to 51. Default: no filter."""

    @property
    def filters(self) -> Filters:
        return Filters(bool(self.smooth) if self.majority else self.smooth, self.majority)

    @field_validator("layers")
    @classmethod
    def _once_each(cls, layers: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(sorted(set(layers)))


class ComputeSettings(Section):
    """Where the work runs. None of this changes a result."""

    tile: Annotated[int, Field(ge=1, le=16_384)] | None = None
    """The side of a tile in pixels. Default: tiles that suit the file's layout and fit memory."""
    scheduler: Text | None = None
    """The address of a dask.distributed scheduler. Default: local threads."""
