"""The settings that name labels and classes, and say how to sample them."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import Field, PrivateAttr, WrapValidator, model_validator

from svmap.settings import (
    MAX_CODE,
    MAX_TRAINING_PIXELS,
    Color,
    Location,
    Lowercase,
    Section,
    Text,
    Texts,
    word_or,
)

PixelCount = Annotated[int, Field(ge=2, le=MAX_TRAINING_PIXELS)]


class LabelSpec(Section):
    """Labels on one scene."""

    scene: Text
    """The scene's name."""
    labels: Location
    """A mask, a table of points, or polygons, lines or points in any format that GDAL reads."""
    field: Text | None = None
    """The attribute that holds the class. Needed when there is more than one."""
    class_: Text | None = Field(default=None, alias="class")
    """In place of `field`: the name or code of the one class that the whole file or layer is."""
    layer: Text | None = None
    """Needed when the file has more than one layer with geometry, KML folder or sheet."""
    where: Text | None = None
    """An SQL filter on the attributes, such as `year = 2024`."""
    ignore: Texts = ()
    """Values that mean "not labelled"."""
    crs: Text | None = None
    """The labels' coordinate system, such as `EPSG:4326`. Default: what the file says."""
    _data: Any = PrivateAttr(None)

    @model_validator(mode="wrap")
    @classmethod
    def _one_source_of_classes(cls, given: Any, validate: Any) -> Any:
        if isinstance(given, dict) and "class" not in given:  # That word is Python's own.
            given = {"class" if key == "class_" else key: value for key, value in given.items()}
        if (spec := validate(given)).field and spec.class_:
            raise ValueError("give `field` or `class`, not both")
        return spec

    @property
    def data(self) -> Any:
        """A GeoDataFrame or a rasterio MemoryFile, of which `labels` is then only the name."""
        return self._data

    def holding(self, name: str, data: Any) -> Self:
        copy = self.model_copy(update={"labels": name})
        copy._data = data
        return copy


Spec = TypeVar("Spec", bound=LabelSpec)


class TestSpec(LabelSpec):
    """Labels to test on. They take the keys of `training` entries, and one more."""

    design: Annotated[Literal["random", "stratified"], Lowercase] | None = None
    """For points that are a probability sample: simple `random`, or `stratified` by this map's
    classes. Only those give area estimates. Points from `svmap draw-points` need no `design`."""


class ClassSpec(Section):
    """A class of the map. A bare word is short for `{name: ...}`."""

    name: Text | None = None
    """Shown in the legend. Labels with this text belong to the class."""
    color: Color | None = None
    """Such as `"#1b7837"`, with the quotes. Default: the mask's colour, else a palette's."""
    sources: Texts = Field((), alias="from")
    """More label values that belong to the class."""

    @classmethod
    def from_text(cls, text: str) -> Any:
        return {"name": text}

    @model_validator(mode="wrap")
    @classmethod
    def _no_lost_color(cls, given: Any, validate: Any) -> Any:
        if isinstance(given, dict) and given.get("color", "") is None:
            raise ValueError('`color` is empty. YAML takes # as a comment, so quote it: "#1b7837"')
        return validate({} if given is None else given)


def _distinct_codes(given: Any, validate: Any) -> Any:
    if len(classes := validate(given)) < len(given):
        raise ValueError("a code is given twice, in two spellings")
    return classes


Classes = Annotated[
    dict[Annotated[int, Field(ge=0, le=MAX_CODE)], ClassSpec], WrapValidator(_distinct_codes)
]


class SamplingSettings(Section):
    """Which of the labelled pixels train the model."""

    total: Annotated[int | Literal["all"], word_or("all", PixelCount)] = 5000
    """How many, or `all`. Classes keep their shares, with a floor for rare ones."""
    per_class: PixelCount | None = None
    """Up to this many of each class, in place of `total`."""
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    """Fixes the sample, the folds and the holdout."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.per_class and "total" in self.model_fields_set:
            raise ValueError("give `total` or `per_class`, not both")
        return self


def zero_is_class(classes: Mapping[int, ClassSpec]) -> bool:
    """Tell whether `classes` makes the zeros of a mask a class."""
    return 0 in classes or any("0" in spec.sources for spec in classes.values())
