"""The config's `model` section."""

import math
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from svmap.classifiers.registry import CLASSIFIERS
from svmap.settings import Listed, Location, Lowercase, Number, Positive, Section, Text, word_or

if TYPE_CHECKING:
    ClassifierName = str
else:
    ClassifierName = Literal[*CLASSIFIERS]
KernelName = Literal["rbf", "linear", "polynomial", "sigmoid"]
Multiclass = Literal["one-vs-one", "one-vs-all"]

_KERNEL_KEYS = {
    "rbf": {"gamma", "sigma"},
    "linear": set(),
    "polynomial": {"gamma", "coef0", "degree"},
    "sigmoid": {"gamma", "coef0"},
}
_SPELLINGS = {
    "rf": "random-forest",
    "randomforest": "random-forest",
    "poly": "polynomial",
    "one-vs-rest": "one-vs-all",
    ".inf": "inf",
    "infinity": "inf",
}
_MAX_GRID = 4096


def _spelt(given: Any) -> Any:
    if not isinstance(given, str) and given != float("inf"):
        return given
    word = str(given).strip().lower()
    hyphenated = "-".join(word.replace("_", " ").split()) if word[:1].isalpha() else word
    return _SPELLINGS.get(hyphenated, hyphenated)


_Spelt = BeforeValidator(_spelt)
_Axis = Field(min_length=1, max_length=64)
_Width = Annotated[Positive, Field(ge=1e-100, le=1e100)]
_C = Annotated[Positive | Literal["inf"], word_or("inf", Positive), _Spelt]


class ModelSettings(Section):
    """The classifier to train, or a saved one. Each parameter is a number, or a list to search."""

    file: Location | None = None
    """A saved `model.npz` to use, with no training."""
    classifier: Annotated[ClassifierName, _Spelt] = Field(
        default="svm", description=f"One of {', '.join(f'`{name}`' for name in CLASSIFIERS)}."
    )
    kernel: Annotated[KernelName, _Spelt] = "rbf"
    """`rbf` is exp(-gamma·‖x - z‖²), `linear` xᵀz, `polynomial` (gamma·xᵀz + coef0)^degree, and
    `sigmoid` tanh(gamma·xᵀz + coef0)."""
    multiclass: Annotated[Multiclass, _Spelt] = "one-vs-one"
    """`one-vs-one` has a machine for each pair of classes, and a vote. `one-vs-all` has one for
    each class, and the largest decision value wins."""
    C: Annotated[tuple[_C, ...], _Axis, Listed] | None = None
    """The cost of an error, for `svm` and `logistic`. `inf` is the hard margin. Default for RBF:
    2^-5, 2^-3 … 2^15, extended when the best is at an end."""
    gamma: Annotated[tuple[Annotated[Positive, Field(le=1e200)], ...], _Axis, Listed] | None = None
    """Default for RBF: 2^-15, 2^-13 … 2^3, extended likewise."""
    sigma: Annotated[tuple[_Width, ...], _Axis, Listed] | None = None
    """The RBF kernel's width, in place of gamma = 1/sigma²."""
    degree: Annotated[tuple[Annotated[int, Field(ge=1, le=10)], ...], _Axis, Listed] | None = None
    """Of the polynomial kernel. Default: 3."""
    coef0: Annotated[tuple[Number, ...], _Axis, Listed] | None = None
    """Default: 0 if `gamma` is given, and else searched."""
    nu: Annotated[tuple[Annotated[Positive, Field(le=1)], ...], _Axis, Listed] | None = None
    """For `nu-svm`: at least this share of a machine's pixels are support vectors, and at most
    this share lie within its margin. Default: six values that the classes' sizes allow."""
    trees: Annotated[tuple[Annotated[int, Field(ge=1, le=2000)], ...], _Axis, Listed] | None = None
    """In a `random-forest`. Default: 100."""
    class_weight: (
        Annotated[
            dict[Text, Positive] | Literal["balanced"], word_or("balanced", dict[Text, Positive])
        ]
        | None
    ) = None
    """`balanced`, or weights by class name or code, such as `{water: 5}`; the rest get 1. For
    `maximum-likelihood` and `lda` they multiply the priors, so `balanced` gives equal priors."""

    def axes(self) -> dict[str, list[float]]:
        """Return the parameters that were given."""
        axes = {
            "C": [float(C) for C in self.C or ()],
            "gamma": [*(self.gamma or ()), *(sigma**-2 for sigma in self.sigma or ())],
            **{
                name: list(getattr(self, name) or ()) for name in ("degree", "coef0", "nu", "trees")
            },
        }
        return {name: values for name, values in axes.items() if values}

    @model_validator(mode="after")
    def _check(self) -> Self:
        given, what = self.model_fields_set, f"`{self.classifier}`"
        if self.file and (others := given - {"file"}):
            raise ValueError(f"a saved model is not trained, so remove `{min(others)}` or `file`")
        keys = CLASSIFIERS[self.classifier].keys
        if "kernel" in keys:
            keys, what = keys | _KERNEL_KEYS[self.kernel], f"{what} with the {self.kernel} kernel"
        if unused := given - keys - {"classifier", "file"}:
            raise ValueError(f"{what} has no `{min(unused)}`. Remove it, or choose one that has")
        if self.gamma and self.sigma:
            raise ValueError("`sigma` stands for gamma = 1/sigma², so give only one of them")
        if "inf" in (self.C or ()) and self.classifier != "svm":
            raise ValueError("only `svm` has a hard margin, so give `C` a finite value")
        if math.prod(map(len, self.axes().values())) > _MAX_GRID:
            raise ValueError(f"a search takes up to {_MAX_GRID:,} combinations; list fewer values")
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
