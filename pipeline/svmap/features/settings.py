"""The settings that choose a model's features."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, field_validator

from svmap.errors import suggestion
from svmap.features import expressions
from svmap.settings import Listed, Lowercase, Section, Text, Texts, WindowSide, word_or

# An entry is all that a texture statistic needs: the config, the features' names, the tiles' halos
# and the model file follow from it. Its value at a pixel must come from that pixel's window alone,
# rounding included, so that tiles change no label.
STATISTICS: dict[str, Callable[["Neighbourhoods"], Any]] = {
    "mean": lambda neighbourhoods: neighbourhoods.moments[0],
    "std": lambda neighbourhoods: neighbourhoods.moments[1],
}

if TYPE_CHECKING:
    from svmap.features.texture import Neighbourhoods

    Statistic = str
else:
    Statistic = Annotated[Literal[*STATISTICS], Lowercase]


class TextureSettings(Section):
    """Statistics of each band in `features.bands`, over the valid pixels round a pixel."""

    windows: Annotated[tuple[WindowSide, ...], Field(min_length=1), Listed] = (5,)
    """Sides in pixels: odd, from 3 to 51. Default: 5."""
    stats: Annotated[tuple[Statistic, ...], Field(min_length=1), Listed] = Field(
        default=("mean", "std"),
        description=f"Any of `{'`, `'.join(STATISTICS)}`. Default: `mean` and `std`.",
    )


class FeatureSettings(Section):
    """What the classifier sees of each pixel."""

    bands: Texts | None = None
    """Names, numbers from 1, or ranges such as `104-108`. Default: all, or those of a product
    that see the surface."""
    exclude: Texts = ()
    """Bands to leave out, in the same form."""
    categorical: Annotated[Texts | Literal["none"], word_or("none", Texts)] = ()
    """Bands of class codes, such as soil types, beside those whose files have category names, an
    attribute table or class colours. `none` takes every band as a measurement."""
    indices: dict[Text, str] = Field(default_factory=dict)
    """A list of `{name: arithmetic}`, and of ndvi, ndwi, mndwi, ndbi, nbr, evi and savi."""
    texture: TextureSettings | None = None
    """See below. Default: none."""
    scaling: Annotated[Literal["minmax", "standard"], Lowercase] = "minmax"
    """`minmax` takes the training pixels to [-1, 1]; `standard` to mean 0 and deviation 1."""

    @field_validator("indices", mode="before")
    @classmethod
    def _spelt_out(cls, given: Any) -> dict[str, str]:
        indices: dict[str, str] = {}
        for item in given if isinstance(given, list) else [given]:
            if isinstance(item, str):
                if (name := item.strip().lower()) not in expressions.NAMED:
                    advice = suggestion(item, expressions.NAMED)
                    raise ValueError(
                        f"there is no index '{item}'. {advice} Or write {{name: arithmetic}}"
                    )
                item = {name: expressions.NAMED[name]}
            if not isinstance(item, dict) or not all(isinstance(v, str) for v in item.values()):
                raise ValueError("each index is a name such as ndvi, or {name: arithmetic}")
            for name, text in item.items():
                expressions.parse(text)
                if indices.setdefault(name, text) != text:
                    raise ValueError(f"the index '{name}' is given twice")
        return indices
