"""Which field of a vector file holds the class, for `svmap init`."""

import re
from typing import Any, NamedTuple

from svmap.errors import InputError, listing
from svmap.labels.keys import is_fraction, key_of
from svmap.labels.spec import LabelSpec
from svmap.labels.table import fields_of, read_table
from svmap.settings import MAX_CLASSES, MAX_CODE

_CLASS_LIKE = re.compile(r"class|cover|label|lulc|land.?use|categ|crop|type|code", re.IGNORECASE)
_NOT_A_CLASS = re.compile(r"no.?data|un(known|labell?ed|classified)|background", re.IGNORECASE)


class Guess(NamedTuple):
    field: str
    names: dict[Any, str]  # for the field's values, where the file has them
    others: list[str]  # fields that could hold the class too
    unused: list[Any]  # values that seem to mean "not labelled"


class _Column:
    def __init__(self, spec: LabelSpec, name: str) -> None:
        self.name = name
        self.values = read_table(spec.model_copy(update={"field": name}), None).values
        self.keys = [key_of(value) for value in self.values]
        self.distinct = set(self.keys)
        self.is_text = any(isinstance(key, str) for key in self.distinct)
        self.sounds_right = bool(_CLASS_LIKE.search(name))

    def could_be_the_class(self) -> bool:
        return 2 <= len(self.distinct - {None}) <= MAX_CLASSES and not any(
            map(is_fraction, self.distinct)
        )

    def goes_with(self, other: "_Column") -> bool:
        pairs = set(zip(self.keys, other.keys, strict=True))
        return len(pairs) == len(self.distinct) == len(other.distinct)

    def could_be_codes(self) -> bool:
        """With one feature for each class, any column goes with the names, even the areas."""
        return not self.is_text and (self.sounds_right or len(self.distinct) < len(self.keys))


def guess_field(spec: LabelSpec, given: str | None) -> Guess:
    """Where a field of codes and a field of names go together, the map gets both."""
    columns = [c for name in fields_of(spec) if (c := _Column(spec, name)).could_be_the_class()]
    if not columns and not given:
        raise InputError(
            f"No field of {spec.labels} holds 2 to {MAX_CLASSES} classes. Its fields are "
            f"{listing(fields_of(spec)) or 'none'}."
        )
    best = (
        _Column(spec, given)
        if given
        else min(columns, key=lambda c: (not c.sounds_right, not c.is_text, len(c.distinct)))
    )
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
    return Guess(coded.name, names, [c.name for c in columns if c not in twins], unused)
