"""When two spellings are one label."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

# A label as the legend knows it: a whole number, or text without case and stray spaces.
Key = int | str


def tidy(text: str) -> str:
    """Without control characters, which XML cannot hold, and without stray spaces."""
    text = re.sub(r"[\x00-\x1f\x7f\ufeff\ufffe\uffff]", " ", unicodedata.normalize("NFC", text))
    return " ".join(text.replace("\N{ZERO WIDTH SPACE}", "").split())


def key_of(value: Any) -> Key | None:
    """1, 1.0 and "1" are one label. A fraction is text, and a blank is None."""
    text = tidy(str(value)) if value is not None and value == value else ""
    if isinstance(value, str) and not re.fullmatch(r"[-+]?\d{1,18}(\.\d*)?", text):
        return text.casefold() or None
    try:
        number = float(text)
    except ValueError:
        return text.casefold() or None
    return int(number) if number.is_integer() else text


def is_fraction(key: Key | None) -> bool:
    return isinstance(key, str) and bool(
        re.fullmatch(r"[-+]?(\d+\.\d+(e[-+]?\d+)?|\d+e-\d+|inf)", key)
    )


def keys_of(values: Iterable[Any]) -> set[Any]:
    return {key_of(value) for value in values}
