"""The settings that describe a scene."""

import glob
import math
import os
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from svmap.settings import Listed, Location, Number, Positive, Section, Text, Texts, word_or

_FORMS = ("path", "stack", "mosaic", "composite")


class MaskSpec(Section):
    """Pixels to treat as no data, such as cloud. With neither `path` nor `band`, the values are
    those of a product's own quality band."""

    path: Location | None = None
    """A raster on any grid."""
    band: Text | None = None
    """A band's name or number, or a range such as `3-6`: of `path`, or else of the scene, where it
    is then no feature."""
    invalid: Annotated[tuple[Number, ...], Listed] = ()
    """The stored values that mean no data."""
    bits: Annotated[tuple[Annotated[int, Field(ge=0, le=62)], ...], Listed] = ()
    """Bits, counted from 0, of which any means no data when it is set."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.invalid and not self.bits:
            raise ValueError("say which values are no data, with `invalid` or `bits`")
        return self


class SceneSpec(Section):
    """An image. A bare path is short for `{path: ...}`. Give one of `path`, `stack`, `mosaic` and
    `composite`, or a `glob`. The other keys fit every form, and override what the files say."""

    path: Location | None = None
    """Any raster that GDAL reads, or a Sentinel-2, Landsat or Planet product."""
    stack: "Annotated[dict[Text, SceneSpec], Field(min_length=1)] | None" = None
    """Scenes by name, side by side: band files, dates or terrain."""
    mosaic: "Annotated[tuple[SceneSpec, ...], Field(min_length=1), Listed] | None" = None
    """Neighbouring scenes, joined. The first valid pixel wins."""
    composite: "Annotated[tuple[SceneSpec, ...], Field(min_length=1), Listed] | None" = None
    """Like `mosaic`, but each band is the median of the valid pixels."""
    glob: str | None = None
    """A pattern such as `2024/*.tif`: one scene for each match, named after it. Beside `stack`,
    `mosaic` or `composite` it matches folders, and their paths are patterns within each."""
    band_names: Texts | None = None
    """A name for each band. Default: the file's band descriptions, else b1, b2 and so on."""
    nodata: Annotated[float | Literal["none"], word_or("none", Number)] | None = None
    """The stored value that means no data, or `none`."""
    valid_range: tuple[Number, Number] | None = None
    """Stored values outside `[low, high]` are no data."""
    scale: Number | None = None
    """value = stored × scale + offset. Default: what the file says, else 1."""
    offset: Number | None = None
    """Default: what the file says, else 0."""
    crs: Text | None = None
    """The coordinate system that the files are in, such as `EPSG:4326`. Default: what they say."""
    mask: Annotated[MaskSpec | Literal["none"], word_or("none", MaskSpec)] | None = None
    """See below, or `none`. Default: a product's fill, cloud and shadow."""
    clip: Location | None = None
    """A polygon file. The scene is cropped to it, and what lies outside is no data."""
    resolution: Positive | None = None
    """The pixel size, in the units of the scene's CRS."""
    allow_drift: bool = False
    """Classify the scene although it seems to be in other units, or from another season."""

    @classmethod
    def from_text(cls, text: str) -> Any:
        return {"path": text}

    @property
    def entries(self) -> "tuple[SceneSpec, ...]":
        """The scenes that this one is made of."""
        return tuple(self.stack.values()) if self.stack else self.mosaic or self.composite or ()

    @property
    def overrides(self) -> dict[str, Any]:
        """The keys that were given of those that say what a file's stored values mean."""
        keys = "nodata", "valid_range", "scale", "offset"
        return {key: value for key in keys if (value := getattr(self, key)) is not None}

    @property
    def allows_drift(self) -> bool:
        return self.allow_drift or any(entry.allows_drift for entry in self.entries)

    @field_validator("nodata")
    @classmethod
    def _finite(cls, nodata: float | str | None) -> float | str | None:
        """Take NaN and infinity as `none`, since they are no data whatever the config says."""
        return "none" if isinstance(nodata, float) and not math.isfinite(nodata) else nodata

    @field_validator("crs")
    @classmethod
    def _known(cls, crs: str) -> str:
        import pyproj  # Reading a config does not otherwise need it.

        try:
            pyproj.CRS(crs)
        except pyproj.exceptions.CRSError:
            raise ValueError("it should be a coordinate system, such as EPSG:4326") from None
        return crs

    @field_validator("glob")
    @classmethod
    def _anchor(cls, pattern: str, info: ValidationInfo) -> str:
        if info.context is None:
            return pattern
        pattern = os.path.expanduser(pattern.replace("\\", "/"))  # noqa: PTH111
        return os.path.join(glob.escape(info.context["folder"]), pattern)  # noqa: PTH118

    @field_validator("stack", mode="before")
    @classmethod
    def _globbed(cls, given: Any) -> Any:
        """Read `stack: {glob: ...}` as a glob, as in the other forms, and not as an entry."""
        is_scene = isinstance(given, dict) and given.keys() <= cls.model_fields.keys()
        is_glob = is_scene and isinstance(given.get("glob"), str) and glob.has_magic(given["glob"])
        return {"glob": given} if is_glob else given

    @model_validator(mode="after")
    def _check(self) -> Self:
        forms = [form for form in _FORMS if getattr(self, form)]
        if len(forms) > 1 or not (forms or self.glob) or (self.path and self.glob):
            raise ValueError("give one of `path`, `stack`, `mosaic` and `composite`, or a `glob`")
        for key, names in (("band_names", self.band_names), ("stack", self.stack)):
            if names and len({name.casefold() for name in names}) < len(names):
                raise ValueError(f"the names in `{key}` must all differ")
        if self.valid_range and self.valid_range[0] > self.valid_range[1]:
            raise ValueError("`valid_range` is [low, high], with the lower number first")
        if self.scale == 0:
            raise ValueError("`scale` must not be 0")
        return self
