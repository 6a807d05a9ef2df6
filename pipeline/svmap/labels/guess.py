"""Guess where label files keep the class: in a field, or in the name of each file or layer."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from svmap.errors import InputError, listing
from svmap.labels.colors import sound_like_land_cover
from svmap.labels.legend import is_fraction, key_of
from svmap.labels.spec import LabelSpec
from svmap.labels.table import fields_of, is_list, is_numbering, pick, read_columns
from svmap.raster.categories import CLASS_LIKE
from svmap.settings import MAX_CLASSES, MAX_CODE

_NOT_A_CLASS = re.compile(r"no.?data|un(known|labell?ed|classified)|background", re.IGNORECASE)
# Fields that KML and ArcGIS add by themselves.
_BOOKKEEPING = re.compile(
    r"tessellate|extrude|visibility|drawOrder|altitudeMode|icon|shape_(area|leng(th)?)", re.I
)


class FieldGuess(NamedTuple):
    field: str
    names: dict[Any, str]  # for the field's values, where the files have them
    others: list[str]  # fields that could hold the class too
    unused: list[Any]  # values that seem to mean "not labelled"


class _Column:
    """A field of some files or layers, with a list of values for each."""

    def __init__(self, name: str, parts: Sequence[list[Any]]) -> None:
        self.name, self.values = name, [value for part in parts for value in part]
        self.parts = [[key_of(value) for value in part] for part in parts]
        self.keys = [key for part in self.parts for key in part]
        self.distinct = set(self.keys)
        self.is_text = any(isinstance(key, str) for key in self.distinct)
        self.sounds_right = bool(CLASS_LIKE.search(name))

    def could_be_the_class(self) -> bool:
        return (
            2 <= len(self.distinct - {None}) <= MAX_CLASSES
            and not any(map(is_fraction, self.distinct))
            and not any(map(is_list, self.values))
            and not _BOOKKEEPING.fullmatch(self.name)
        )

    def numbers_the_features(self) -> bool:
        return all(is_numbering(self.name, part) for part in self.parts)

    def is_surely_the_class(self) -> bool:
        repeats = len(self.distinct) < len(self.keys) or len(self.keys) == len(self.parts)
        texts = [key for key in self.distinct if isinstance(key, str)]
        return repeats and (self.sounds_right or sound_like_land_cover(texts))

    def follows_the_files(self) -> bool:
        return len(self.distinct) == len(self.parts) == sum(len(set(own)) for own in self.parts)

    def groups_features(self) -> bool:
        """Tell whether it puts features together, and in another way than the files do."""
        given = [[key for key in part if key is not None] for part in self.parts]
        return any(len(set(own)) < len(own) for own in given) and not self.follows_the_files()

    def goes_with(self, other: "_Column") -> bool:
        pairs = set(zip(self.keys, other.keys, strict=True))
        return len(pairs) == len(self.distinct) == len(other.distinct)

    def could_be_codes(self) -> bool:
        """Rule out the likes of areas, which go with the names if each class has one feature."""
        return not self.is_text and (self.sounds_right or len(self.distinct) < len(self.keys))


def guess_fields(specs: Sequence[LabelSpec], given: str | None) -> list[FieldGuess | None]:
    """Guess the class field of each file or layer. None stands for one that is a single class."""
    tables = [_by_lower_name(spec, given) for spec in specs]
    shared = [name for name in tables[0] if all(name in table for table in tables)]
    pooled = {key: _Column(tables[0][key][0], [t[key][1] for t in tables]) for key in shared}
    columns = _candidates(list(pooled.values()))
    if given:
        return [_guess(columns, pooled[given.casefold()])] * len(specs)
    if len(specs) == 1:
        if not columns:
            raise InputError(
                f"No field of {specs[0].labels} seems to hold 2 to {MAX_CLASSES} classes. Its "
                f"fields are {listing(name for name, _ in tables[0].values()) or 'none'}. Choose "
                "one with `field` or, if each class has a file of its own, name them all."
            )
        return [_guess(columns, None)]

    if any(column.is_surely_the_class() for column in columns):
        guess = _guess([c for c in columns if c.is_surely_the_class() or c.groups_features()], None)
        coded = pooled[guess.field.casefold()]
        if coded.follows_the_files() and not guess.names:
            codes = (part[0] for part in coded.parts)
            guess = guess._replace(names=dict(zip(codes, class_names(specs), strict=True)))
        return [guess] * len(specs)
    own = [_candidates([_Column(name, [cells]) for name, cells in t.values()]) for t in tables]
    doubtful = {c.name: 0 for part in (columns, *own) for c in part if c.groups_features()}
    sure = [[column for column in part if column.is_surely_the_class()] for part in own]
    if doubtful and not all(sure) and not sound_like_land_cover(class_names(specs)):
        raise InputError(
            f"{listing(dict.fromkeys(spec.labels for spec in specs))}: the class could be in the "
            f"field {listing(doubtful)}, or be the name of each file or layer. Say which, with "
            "`field` or `by_name`."
        )
    return [_guess(part, None) if part else None for part in sure]


def class_names(specs: Sequence[LabelSpec]) -> list[str]:
    """Name each after its layer or file or, if those are all alike, after its folder."""
    paths = [Path(spec.labels) for spec in specs]
    stems = [re.sub(r"\.(shp|gpkg)$", "", path.stem) for path in paths]
    # GDAL numbers KML folders that share a name.
    names = [re.sub(r" \(#\d+\)$", "", s.layer or n) for s, n in zip(specs, stems, strict=True)]
    if len(set(names)) == 1 < len(names):
        names = [path.parent.name for path in paths]
    # Words such as those of 'dry forest' and 'wet forest' are part of the class.
    shared = shared_words(names)
    return names if " " in "".join(shared) else distinct_words(names)


def shared_words(names: Sequence[str]) -> tuple[str, str]:
    """Find the whole words that all names begin with, and those that they all end with."""

    def start(texts: Sequence[str]) -> str:
        return re.sub(r"[^\W_]*$", "", os.path.commonprefix(texts))  # noqa: RUF071

    if len(set(names)) == 1:
        return "", ""
    first = start(names)
    return first, start([name.removeprefix(first)[::-1] for name in names])[::-1]


def distinct_words(names: Sequence[str]) -> list[str]:
    first, last = shared_words(names)
    return [name.removeprefix(first).removesuffix(last) or name for name in names]


def _by_lower_name(spec: LabelSpec, given: str | None) -> dict[str, tuple[str, list[Any]]]:
    fields = fields_of(spec)
    if given:
        pick(spec.labels, "field", given, fields)
    fields = [name for name in fields if fields.count(name) == 1 or name == given]
    columns = read_columns(spec, fields, spec.crs).columns
    return {name.casefold(): (name, cells) for name, cells in columns.items()}


def _candidates(columns: Sequence[_Column]) -> list[_Column]:
    return [c for c in columns if c.could_be_the_class() and not c.numbers_the_features()]


def _guess(columns: Sequence[_Column], given: _Column | None) -> FieldGuess:
    """Choose among columns. Where codes and names go together, the map gets both."""
    best = given or min(columns, key=lambda c: (not c.sounds_right, not c.is_text, len(c.distinct)))
    twins = [column for column in columns if column.goes_with(best)]
    coded = best if given or not best.is_text else next(filter(_Column.could_be_codes, twins), best)
    named = next((column for column in (best, *twins) if column.is_text), None)

    names = {}
    if named:
        rows = zip(coded.keys, named.keys, named.values, strict=True)
        names = {code: str(name).strip() for code, key, name in rows if None not in (code, key)}
    unused = [
        key
        for key in dict.fromkeys(coded.keys)
        if _NOT_A_CLASS.fullmatch(names.get(key, ""))
        or (key == 0 and named and key not in names)
        or (isinstance(key, int) and not 0 <= key <= MAX_CODE)
    ]
    return FieldGuess(coded.name, names, [c.name for c in columns if c not in twins], unused)
