"""Value types of the config. YAML hands over every scalar as typed, and these give it meaning."""

import math
import os
import re
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    WrapValidator,
    model_validator,
)

from svmap.errors import InputError, listing, suggestion

MAX_CODE = 65_534
MAX_CLASSES = 255
MAX_FEATURES = 4096
MAX_WINDOW = 51
MAX_TRAINING_PIXELS = 100_000

_Section = typing.TypeVar("_Section", bound=BaseModel)
_POWER = re.compile(r"\s*(\d+(?:\.\d+)?)\s*(?:\^|\*\*)\s*\(?([-+]?\d+(?:\.\d+)?)\)?\s*")
# GDAL's names for a part of a file: the driver, the file, and the part.
_VARIABLE = re.compile(r'(NETCDF|HDF5|ZARR):"?([^"]+?)"?:([^:]+(?::\d+)*)', re.IGNORECASE)
_ARCHIVED = re.compile(
    r"(/vsi(?:zip|tar|gzip)/)(?:\{(.+)\}|(.+?\.(?:zip|kmz|tar|tgz|gz)))(/.*)?", re.IGNORECASE
)


class Section(BaseModel):
    """A mapping with fixed keys. A key with no value counts as absent."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, given: Any) -> Any:
        if isinstance(given, str):
            return cls.from_text(given)
        if not isinstance(given, dict):
            return given
        return {k: v for k, v in given.items() if v is not None or k not in cls.model_fields}

    @classmethod
    def from_text(cls, text: str) -> Any:
        """Return the mapping that a bare word stands for, in sections with such a short form."""
        return text


def _power(given: Any) -> Any:
    if isinstance(given, str) and (match := _POWER.fullmatch(given.replace("−", "-"))):
        try:
            return float(match[1]) ** float(match[2])
        except ArithmeticError:
            return math.inf
    return given


def _locate(given: str, info: ValidationInfo) -> str:
    if not given.strip() or "\0" in given:
        raise ValueError("give the path of a file or folder")
    if info.context is None:  # Settings that were located when the config was read.
        return given
    if variable := _VARIABLE.fullmatch(given.strip()):
        return f'{variable[1].upper()}:"{_locate(variable[2], info)}":{variable[3]}'
    if archived := _ARCHIVED.fullmatch(given.strip()):
        form = "{}{{{}}}{}" if archived[2] else "{}{}{}"
        return form.format(
            archived[1], _locate(archived[2] or archived[3], info), archived[4] or ""
        )
    path = os.path.expanduser(given.strip().replace("\\", "/"))  # noqa: PTH111
    located = Path(info.context["folder"], path)
    # The name itself is kept even if it is a link, because sidecars are found by it.
    return str(located.parent.resolve() / located.name)


def file_behind(location: str) -> str:
    """Return the file itself, where NETCDF:"file":red or /vsizip/file/a.tif names a part of one."""
    part = _VARIABLE.fullmatch(location) or _ARCHIVED.fullmatch(location)
    return file_behind(part[2] or part[3]) if part else location


def _color(given: str) -> str:
    if not (match := re.fullmatch(r"#?([0-9a-f]{6}|[0-9a-f]{3})", given.strip().lower())):
        raise ValueError('write a colour as "#1b7837", with the quotes')
    return "#" + (match[1] if len(match[1]) == 6 else "".join(2 * digit for digit in match[1]))


def word_or(word: str, other: Any) -> WrapValidator:
    """Accept `word` in any letter case, and else report what the type `other` finds wrong."""
    adapter = TypeAdapter(other)

    def validate(given: Any, _: Any, info: ValidationInfo) -> Any:
        if isinstance(given, str) and given.strip().lower() == word:
            return word
        return adapter.validate_python(given, context=info.context)

    return WrapValidator(validate)


Lowercase = BeforeValidator(lambda text: text.strip().lower() if isinstance(text, str) else text)
Listed = BeforeValidator(lambda given: given if isinstance(given, list | tuple) else [given])
Number = Annotated[float, BeforeValidator(_power)]
Positive = Annotated[float, Field(gt=0), BeforeValidator(_power)]
Location = Annotated[str, AfterValidator(_locate)]
Color = Annotated[str, AfterValidator(_color)]
_AsText = BeforeValidator(lambda x: str(x).strip() if isinstance(x, str | int | float) else x)
Text = Annotated[str, Field(min_length=1, max_length=1000), _AsText]
Texts = Annotated[tuple[Text, ...], Listed]


def _odd(window: int) -> int:
    if window % 2 == 0:
        raise ValueError("it should be odd, so that the window has a centre")
    return window


WindowSide = Annotated[int, Field(ge=3, le=MAX_WINDOW), AfterValidator(_odd)]


def explain_mistakes(error: ValidationError, root: type[BaseModel]) -> list[str]:
    """Return a sentence for each mistake."""
    problems = error.errors()
    # A list is also reported as too short once its only item is rejected.
    inner = {problem["loc"][:-1] for problem in problems}
    problems = [p for p in problems if not (p["type"] == "too_short" and p["loc"] in inner)]
    return [_sentence(problem, root) for problem in problems[:20]]


def _sentence(problem: Any, root: type[BaseModel]) -> str:
    place, kind, found = problem["loc"], problem["type"], problem["input"]
    steps = [f"[{step + 1}]" if isinstance(step, int) else f".{step}" for step in place]
    key = "".join(steps).replace(".[key]", "").lstrip(".")
    if kind == "extra_forbidden":
        return f"{key}: unknown key. {suggestion(str(place[-1]), _keys_at(root, place[:-1]))}"
    if kind == "missing":
        return f"{key}: this is required; add it."
    advice = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if kind in ("model_type", "dict_type"):
        advice = "it should be keys with values, each as `key: value`"
        if kind == "model_type":
            advice += f". Its keys are {listing(_keys_at(root, place), 15)}"
    elif kind.endswith("_parsing"):
        advice = advice.split(",")[0]
    if isinstance(found, dict | list | tuple):
        return f"{key}: {advice}." if key else f"{advice}."
    return f"{key}: found {'nothing' if found is None else repr(found)[:80]}; {advice}."


def _keys_at(model: Any, place: tuple[Any, ...]) -> list[str]:
    """List the keys of the section at `place`. Names and list positions lead nowhere new."""
    steps = iter(place)
    for step in steps:
        if step in model.model_fields:
            annotation = model.model_fields[step].annotation
            model = _section_in(annotation) or model
            if _is_collection(annotation):
                next(steps, None)
    return [field.alias or name for name, field in model.model_fields.items()]


def _section_in(annotation: Any) -> Any:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_section_in, typing.get_args(annotation))), None)


def _is_collection(annotation: Any) -> bool:
    return typing.get_origin(annotation) in (dict, tuple) or any(
        map(_is_collection, typing.get_args(annotation))
    )


def parse_settings(section: type[_Section], given: Mapping[str, Any]) -> _Section:
    """Check settings that a program or a command gave. Paths start at the working directory."""
    try:
        return section.model_validate(plain_values(given), context={"folder": str(Path.cwd())})
    except ValidationError as error:
        lines = (line.split(": ", 1) for line in explain_mistakes(error, section))
        marked = (": ".join([*(f"`{key}`" for key in keys), why]) for *keys, why in lines)
        raise InputError("\n".join(marked)) from None


def plain_values(value: Any) -> Any:
    """Turn paths, NumPy values and any sequence into what a YAML reader would give."""
    if isinstance(value, Mapping):
        return {plain_values(key): plain_values(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain_values(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value
