"""Every key of the config, with its default and its documentation."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PrivateAttr,
    field_validator,
    model_validator,
)

from svmap.config import expressions
from svmap.config.classifier import ModelSettings
from svmap.config.scenes import SceneSpec
from svmap.config.values import (
    Color,
    Listed,
    Location,
    Lowercase,
    Section,
    Text,
    Texts,
    word_or,
)
from svmap.errors import suggestion
from svmap.textures import STATISTICS

MAX_CODE = 65_534
MAX_CLASSES = 255
MAX_FEATURES = 4096
MAX_WINDOW = 51
MAX_TRAINING_PIXELS = 100_000

LAYERS = ("confidence", "probabilities", "novelty")

PixelCount = Annotated[int, Field(ge=2, le=MAX_TRAINING_PIXELS)]


class LabelSpec(Section):
    """Labels on one scene."""

    scene: Text
    """The scene's name."""
    labels: Location
    """A mask raster, or polygons, lines or points in any format that GDAL reads."""
    field: Text | None = None
    """The attribute that holds the class. Needed when there is more than one."""
    layer: Text | None = None
    """Needed when the file has more than one layer with geometry."""
    where: Text | None = None
    """An SQL filter on the attributes, such as `year = 2024`."""
    ignore: Texts = ()
    """Values that mean "not labelled"."""
    crs: Text | None = None
    """The labels' coordinate system, such as `EPSG:4326`. Default: what the file says."""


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


def _odd(window: int) -> int:
    if window % 2 == 0:
        raise ValueError("it should be odd, so that the window has a centre")
    return window


Window = Annotated[int, Field(ge=3, le=MAX_WINDOW), AfterValidator(_odd)]
if TYPE_CHECKING:
    Statistic = str
else:
    Statistic = Annotated[Literal[*STATISTICS], Lowercase]


class TextureSettings(Section):
    """Statistics of each band in `features.bands`, over the valid pixels round a pixel."""

    windows: Annotated[tuple[Window, ...], Field(min_length=1), Listed] = (5,)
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
            if not isinstance(item, dict) or not all(
                isinstance(text, str) for text in item.values()
            ):
                raise ValueError("each index is a name such as ndvi, or {name: arithmetic}")
            for name, text in item.items():
                expressions.parse(text)
                if indices.setdefault(name, text) != text:
                    raise ValueError(f"the index '{name}' is given twice")
        return indices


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


def _metric(given: Any) -> Any:
    words = "_".join(str(given).lower().replace("-", " ").split())
    return {"balanced": "balanced_accuracy", "macro_f1": "f1_macro"}.get(words, words)


class ValidationSettings(Section):
    """How accuracy is measured."""

    folds: Annotated[int, Field(ge=2, le=100)] = 10
    """Folds of the cross-validation."""
    split: Annotated[Literal["regions", "blocks", "pixels"], Lowercase] = "regions"
    """What stays whole within a fold. `pixels` flatters the accuracy."""
    block_size: Annotated[int, Field(ge=1, le=1_000_000)] = 64
    """The side of a block in pixels, for `split: blocks`."""
    holdout: Annotated[float, Field(gt=0, le=0.9)] | None = None
    """The share of each class to set aside, in whole regions, as the test set."""
    metric: Annotated[
        Literal["accuracy", "balanced_accuracy", "f1_macro"], BeforeValidator(_metric)
    ] = "accuracy"
    """What the search maximises: `accuracy`, `balanced_accuracy` or `f1_macro`. The last two count
    each class alike, however rare."""
    compare: bool = True
    """Whether to score the classic classifiers and a random forest on the same folds."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if "block_size" in self.model_fields_set and self.split != "blocks":
            raise ValueError("`block_size` has an effect only with `split: blocks`")
        return self


class MapSettings(Section):
    """Which maps to make."""

    scenes: Texts | None = None
    """Names of scenes, or of `glob` entries. Default: all."""
    layers: Annotated[
        tuple[Annotated[Literal["confidence", "probabilities", "novelty"], Lowercase], ...], Listed
    ] = ()
    """Any of `confidence`, `probabilities` and `novelty`, to write beside each map."""
    majority: Window | None = None
    """The side of a majority filter's window: odd, from 3 to 51. Default: no filter."""


class ComputeSettings(Section):
    """Where the work runs. None of this changes a result."""

    tile: Annotated[int, Field(ge=1, le=16_384)] | None = None
    """The side of a tile in pixels. Default: tiles that suit the file's layout and fit memory."""
    scheduler: Text | None = None
    """The address of a dask.distributed scheduler. Default: local threads."""


class Config(Section):
    """A project. Paths are relative to the config file."""

    output: Location
    """The folder for the results."""
    scenes: Annotated[dict[Text, SceneSpec], Field(min_length=1)]
    """The images, by name."""
    training: Annotated[tuple[LabelSpec, ...], Listed] = ()
    """The labels to learn from."""
    test: Annotated[tuple[TestSpec, ...], Listed] = ()
    """Separate labels to measure the accuracy on."""
    classes: dict[Annotated[int, Field(ge=0, le=MAX_CODE)], ClassSpec] = Field(default_factory=dict)
    """Classes by their code. Text labels are otherwise numbered alphabetically from 1.
    Beside `model.file`, this only matches test labels to the model's codes."""
    features: FeatureSettings = FeatureSettings()
    sampling: SamplingSettings = SamplingSettings()
    model: ModelSettings = ModelSettings()
    validation: ValidationSettings = ValidationSettings()
    maps: MapSettings = MapSettings()
    compute: ComputeSettings = ComputeSettings()
    _folder: Path = PrivateAttr(default_factory=Path.cwd)

    def model_post_init(self, context: Any) -> None:
        if context:
            self._folder = Path(context["folder"])

    @property
    def folder(self) -> Path:
        """Where the config file is."""
        return self._folder

    @field_validator("classes", mode="wrap")
    @classmethod
    def _distinct_codes(cls, given: Any, validate: Any) -> Any:
        classes = validate(given)
        if len(classes) < len(given):
            raise ValueError("a code is given twice, in two spellings")
        return classes

    @model_validator(mode="after")
    def _check(self) -> Self:
        of_training = {"training", "features", "sampling", "validation"}
        if self.model.file and (unused := of_training & self.model_fields_set):
            raise ValueError(
                f"`model.file` names a model that is already trained, so remove `{min(unused)}`"
            )
        if self.model.file and any(spec.color for spec in self.classes.values()):
            raise ValueError("a saved model keeps its colours, so remove `color` from `classes`")
        if not self.model.file and not self.training:
            raise ValueError(
                "`training` is missing. Add `training: [{scene: NAME, labels: FILE}]`, "
                "or name a saved model in `model.file`"
            )
        if self.test and self.validation.holdout:
            raise ValueError("`test` and `validation.holdout` each give a test set; keep one")
        return self
