"""Tell from a band's name or description what it measures, and which date it belongs to."""

import re
from collections import Counter
from collections.abc import Sequence

# The longer terms come first, since they contain the shorter ones.
_ROLES = {
    "swir": r"(?:swir|short ?wave infra ?red)(?: ?(?P<swir_number>[12])[26]?)?",
    "thermal": r"(?:thermal(?: infra ?red)?|tirs?|lwir)(?: ?\d\d?)?",
    "nir": r"nir(?:0[89])?|(?:near )?infra ?red|ir",
    "rededge": r"red ?edge(?: ?(?P<rededge_number>[123]))?",
    "coastal": r"coastal(?: aerosol| blue)?",
    "vapour": r"water vapou?r",
    "pan": r"pan(?:chromatic)?",
    **{word: word for word in ("blue", "green", "yellow", "red", "cirrus", "vv", "vh", "hh", "hv")},
}
_ROLE = re.compile(rf"\b(?:{'|'.join(f'(?P<{k}>{pattern})' for k, pattern in _ROLES.items())})\b")
_NUMBERED = re.compile(r"\b(?:sr )?b(?:and ?)?\d\d?a?\b")
_DATE = re.compile(
    r"\d+|(?:[bdqt]|date|day|doy|time|y|year)\d*|\d{8}t\d+|spring|summer|autumn|fall|winter|wet|dry"
    r"|pre|post|before|after|early|late|(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may"
    r"|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\d*"
)


def _words(name: str) -> str:
    return re.sub(r"[\W_]+", " ", name.casefold()).strip()


def role_of(name: str) -> str:
    """Return the part of the spectrum that a text names, such as `nir` or `swir1`, or else ''."""
    found = list(_ROLE.finditer(_words(name)))
    if len(roles := {str(match.lastgroup) for match in found}) != 1:
        return ""
    role = roles.pop()
    return role + (found[0].groupdict().get(f"{role}_number") or "")


def differ(role: str, other: str) -> bool:
    """Tell whether two roles are both known, and cannot be one band. `swir` may be `swir1`."""
    return bool(role and other) and role != other and role[:-1] != other and role != other[:-1]


def is_date(text: str) -> bool:
    return all(map(_DATE.fullmatch, _words(text).split()))


def date_of(name: str) -> str | None:
    """Return 'june' for `june_red` or `B4_june`, '' for `red`, and None for any other band."""
    words = _words(name)
    if not (band := _ROLE.search(words) or _NUMBERED.search(words)):
        return None
    rest = " ".join((words[: band.start()] + words[band.end() :]).split())
    return (
        rest if is_date(rest) or re.search(r"(?<!\d)(19|20)\d\d ?[01]\d ?[0-3]\d", rest) else None
    )


def dates_in(names: Sequence[str]) -> list[list[int]]:
    """Group the positions of spectral bands by date. A name that recurs begins another date."""
    dates: dict[tuple[str, int], list[int]] = {}
    seen = Counter[str]()
    for at, name in enumerate(names):
        if (date := date_of(name)) is not None:
            dates.setdefault((date, seen[name]), []).append(at)
            seen[name] += 1
    return [bands for bands in dates.values() if len(bands) > 1]
