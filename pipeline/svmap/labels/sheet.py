"""Find the header and the rows of a CSV file, or of the sheets of a workbook."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import pyogrio

from svmap.errors import InputError
from svmap.labels.legend import tidy
from svmap.raster.ogr import ogr_path, read_layer

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".ods")
SHEET_SUFFIXES = (".csv", ".tsv", ".txt", *WORKBOOK_SUFFIXES)

DEGREES = (r"lon|long|lng|longitude", r"lat|latitude")
PLANE = (r"(point|coord|utm)?x(coord)?|east(ing)?", r"(point|coord|utm)?y(coord)?|north(ing)?")
SHAPE = (r"wkt|wktgeom|(the)?geom|geometry|geo|geojson",)
_HEADER_WITHIN = 50  # rows

csv.field_size_limit(1 << 30)  # A cell may hold a polygon of any size.


class Sheet(NamedTuple):
    place: str  # for a message, before a row's number
    header: list[str]
    rows: dict[int, list[str]]  # by line number


def find_columns(header: Sequence[str], patterns: Sequence[str]) -> tuple[int, ...]:
    """Find a column for each pattern, or none at all, ignoring bracketed units and punctuation."""
    names = [re.sub(r"[(\[].*|[\W_]", "", name.casefold()) for name in header]
    matches = [[at for at, name in enumerate(names) if re.fullmatch(p, name)] for p in patterns]
    return tuple(columns[0] for columns in matches) if all(matches) else ()


def read_sheets(path: str) -> dict[str, Sheet]:
    """Read the sheets that have coordinates, by name. A CSV file is one sheet."""
    if not path.lower().endswith(WORKBOOK_SUFFIXES):
        return {Path(path).stem: _read_csv(path)}
    sheets, first = {}, ""
    for name, _ in pyogrio.list_layers(ogr_path(path)):
        options = {"HEADERS": "DISABLE", "FIELD_TYPES": "STRING", "return_fids": True}
        _, numbers, _, columns = read_layer(path, name, **options)
        rows = [[cell or "" for cell in row] for row in zip(*columns, strict=True)]
        first = first or next((",".join(row) for row in rows if any(row)), "")
        if sheet := _under_header(f"{path}, sheet {name}, row", zip(numbers, rows, strict=False)):
            sheets[name] = sheet
    if not sheets:
        raise _no_header(path, first)
    return sheets


def _read_csv(path: str) -> Sheet:
    try:
        text = Path(path).read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it again as 'CSV UTF-8'.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    for delimiter in ",;\t|":
        skip_spaces = delimiter != "\t"
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=skip_spaces)
        rows = ((reader.line_num, row) for row in reader)
        try:
            if sheet := _under_header(f"{path}, line", rows):
                _require_even(path, sheet)
                return sheet
        except csv.Error as error:
            raise InputError(
                f"{path}, line {reader.line_num}: {error}. Check its quotes."
            ) from None
    raise _no_header(path, next((line for line in text.splitlines() if line.strip()), ""))


def _under_header(place: str, numbered: Iterable[tuple[int, list[str]]]) -> Sheet | None:
    """Pass over any title, and leave out empty rows and repeats of the header."""
    numbered = iter(numbered)
    for _, cells in itertools.islice(numbered, _HEADER_WITHIN):
        header = [tidy(cell) for cell in cells]
        if any(find_columns(header, names) for names in (DEGREES, PLANE, SHAPE)):
            rows = {
                line: row for line, row in numbered if row != cells and any(map(str.strip, row))
            }
            return Sheet(place, header, rows)
    return None


def _no_header(path: str, first: str) -> InputError:
    return InputError(
        f"{path} has no header row with the columns lon and lat, x and y, or WKT. "
        f"It begins '{first[:80]}'. Name the coordinate columns so."
    )


def _require_even(path: str, sheet: Sheet) -> None:
    header = sheet.header
    for line, row in sheet.rows.items():
        if any(map(str.strip, row[len(header) :])):
            raise InputError(
                f"{path}, line {line}: found {len(row)} cells under a header of {len(header)}. "
                "Quote cells that hold a comma, such as decimal commas, or save with semicolons."
            )
        if any(cell.count("\n") > 2 for cell in row):
            raise InputError(f"{path}, before line {line}: a quote is not closed. Mend that row.")
