"""One set of classes and codes for the project, from whatever its label files call them."""

import itertools
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence

from svmap.errors import InputError, listing
from svmap.labels.keys import Key, is_fraction, key_of, tidy
from svmap.labels.legend import Class, LabelInventory, Legend, claims_of
from svmap.labels.spec import ClassSpec
from svmap.settings import MAX_CLASSES, MAX_CODE


def build_legend(
    configured: Mapping[int, ClassSpec], files: Sequence[LabelInventory], fewest: int = 2
) -> tuple[Legend, list[str]]:
    """The classes that the training labels hold, and notes."""
    names, claimed = _given_names(configured, files), claims_of(configured)
    codes = _given_codes(files, claimed, names)
    spellings: dict[Key, Counter[str]] = {}
    for found in files:
        for key, seen in found.spellings.items():
            spellings.setdefault(key, Counter()).update(seen)

    texts = sorted((key for key in spellings if key not in codes), key=_alphabetical)
    if texts and (unnamed := sorted(set(codes.values()) - set(names))):
        raise InputError(
            f"The labels mix numbers ({listing(unnamed)}) and text ({listing(texts)}). "
            f"Say which is which in `classes`, as in `classes: {{{unnamed[0]}: {texts[0]}}}`."
        )
    taken = {*configured, *codes.values()}
    numbered = dict(zip(texts, (n for n in itertools.count(1) if n not in taken), strict=False))
    names |= {code: _usual_spelling(spellings[key]) for key, code in numbered.items()}
    codes |= numbered

    used = sorted(set(codes.values()))
    if not fewest <= len(used) <= MAX_CLASSES:
        raise InputError(
            f"{listing(found.path for found in files)}: the training labels hold {len(used):,} "
            f"class{'' if len(used) == 1 else 'es'} ({listing(spellings) or 'none'}), and a map "
            f"needs 2 to {MAX_CLASSES}. Check the file, and its `field`, `where` and `ignore`."
        )
    aliases = {**codes, **claimed}
    legend = Legend(
        Class(
            code=code,
            name=tidy(names.get(code, "")) or f"class {code}",
            color=next((found.colors[code] for found in files if code in found.colors), None),
            aliases=tuple(key for key, target in aliases.items() if target == code and key != code),
            numbered=code in numbered.values(),
        )
        for code in used
    )
    for found in files:
        legend.require_agreement(found)

    notes = []
    if configured and numbered:
        added = listing(f"'{names[code]}' ({code})" for code in numbered.values())
        notes.append(f"`classes` does not list these labels, so they got new codes: {added}.")
    if unused := [names.get(code, code) for code in configured if code not in used]:
        notes.append(f"No training label has these classes, so no map has them: {listing(unused)}.")
    return legend, notes


def _given_names(
    configured: Mapping[int, ClassSpec], files: Sequence[LabelInventory]
) -> dict[int, str]:
    """By code: the config's, else the masks' own."""
    names: dict[int, str] = {}
    for found in files:
        for code, name in found.names.items():
            if key_of(names.setdefault(code, name)) != key_of(name) and code not in configured:
                raise InputError(
                    f"In {found.path} the code {code} is '{name}', and in another mask "
                    f"'{names[code]}'. Recode one, or if they are one class, name it in `classes`."
                )
    return names | {code: spec.name for code, spec in configured.items() if spec.name}


def _given_codes(
    files: Sequence[LabelInventory], claimed: Mapping[Key, int], names: Mapping[int, str]
) -> dict[Key, int]:
    """For the labels that the config claims, that are numbers, or that are some code's name."""
    by_name, codes = {key_of(name): code for code, name in names.items()}, {}
    for found in files:
        for key in found.spellings:
            code = claimed.get(key, key if isinstance(key, int) else by_name.get(key))
            if code is not None:
                codes[key] = _checked(code, found.path)
            elif is_fraction(key):
                raise InputError(
                    f"{found.path} has the class {key}, and a code is a whole number. Check that "
                    "this is the right file and field, and that it was not interpolated. If it "
                    "is a class, give it a code with `from` in `classes`."
                )
    return codes


def _checked(code: int, path: str) -> int:
    if not 0 <= code <= MAX_CODE:
        raise InputError(
            f"{path} has the class {code}, and codes run from 0 to {MAX_CODE}. If it means "
            f"'not labelled', add `ignore: [{code}]`. Else give it a code with `from` in `classes`."
        )
    return code


def _alphabetical(key: Key) -> tuple[str, str]:
    """É sorts with E."""
    letters = unicodedata.normalize("NFD", str(key))
    return "".join(c for c in letters if not unicodedata.combining(c)), letters


def _usual_spelling(seen: Counter[str]) -> str:
    return min(seen, key=lambda text: (-seen[text], text.isupper(), text))
