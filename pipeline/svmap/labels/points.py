"""Read points from a CSV file, as spreadsheets save them."""

import contextlib
import csv
import io
import itertools
import re
import sqlite3
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyproj
import shapely

from svmap.errors import InputError
from svmap.labels.legend import tidy

CSV_SUFFIXES = (".csv", ".tsv", ".txt")

_DEGREES = (r"lon|long|lng|longitude", r"lat|latitude")
_PLANE = (r"(point|coord|utm)?x(coord)?|east(ing)?", r"(point|coord|utm)?y(coord)?|north(ing)?")
_SHAPE = (r"wkt|geom|geometry",)
_BLANKS = ("", "na", "n/a", "#n/a", "null", "nan")
_PLAIN_DIGITS = str.maketrans("−", "-", " '\u2019°")
_HEADER_WITHIN = 50  # rows


class CsvTable:
    """The columns of a CSV file, of which two are coordinates or one is WKT."""

    def __init__(self, path: str, crs: str | None) -> None:
        self._path = path
        header, rows = _parse(path)
        self.header, self._lines = header, list(rows)
        degrees, plane = _find(header, _DEGREES), _find(header, _PLANE)
        projected = crs is not None and not pyproj.CRS(crs).is_geographic
        chosen = (plane or degrees if projected else degrees or plane) or _find(header, _SHAPE)
        self.crs = pyproj.CRS(4326).to_wkt() if chosen == degrees else None

        cells = [[_cell(row, at) for row in rows.values()] for at in range(len(header))]
        used = {*degrees, *plane, *chosen}
        self._columns = {name: cells[at] for at, name in reversed(list(enumerate(header))) if name}
        self.fields = [name for at, name in enumerate(header) if name and at not in used]
        self._repeated = {name.casefold() for name in header if header.count(name) > 1}
        self.geometries = self._geometries([cells[at] for at in chosen])

    def values(self, field: str) -> list[str]:
        if field.casefold() in self._repeated:
            raise InputError(f"{self._path} has two columns named '{field}'. Rename one.")
        return list(map(_with_point, self._columns[field]))

    def rows_where(self, condition: str) -> np.ndarray:
        """Find the rows that meet an SQL condition, or raise ValueError if it is not valid."""
        names = list({name.casefold(): name for name in self._columns}.values())
        columns = ", ".join('"{}" NUMERIC'.format(name.replace('"', '""')) for name in names)
        cells = ([_with_point(cell) or None for cell in self._columns[name]] for name in names)
        insert = f"INSERT INTO sheet VALUES ({','.join('?' * len(names))})"
        try:
            with contextlib.closing(sqlite3.connect(":memory:")) as database:
                database.execute(f"CREATE TABLE sheet ({columns})")
                database.executemany(insert, zip(*cells, strict=True))
                chosen = database.execute(f"SELECT _rowid_ - 1 FROM sheet WHERE ({condition})")
                return np.array([row for (row,) in chosen], np.intp)
        except sqlite3.Error as error:
            raise ValueError(str(error)) from None

    def _geometries(self, columns: list[list[str]]) -> np.ndarray:
        if len(columns) == 1:
            shapes = shapely.from_wkt([cell or None for cell in columns[0]], on_invalid="ignore")
            if unread := [k for k, cell in enumerate(columns[0]) if cell and shapes[k] is None]:
                raise self._bad(unread[0], columns[0][unread[0]], "a WKT geometry")
            return shapely.force_2d(shapes)
        texts = [[cell.translate(_PLAIN_DIGITS) for cell in column] for column in columns]
        mark = self._decimal_mark([*texts[0], *texts[1]])
        x, y = np.array([[self._number(k, t, mark) for k, t in enumerate(axis)] for axis in texts])
        return np.where(np.isnan(x + y), np.array(None), shapely.points(x, y))

    def _decimal_mark(self, texts: Sequence[str]) -> str:
        """Find the file's decimal mark. 500,035 fits either; 4,999,965 or 12,5 settles it."""
        evidence: dict[str, str] = {}
        for text in texts:
            if marks := re.findall("[.,]", text):
                if len(marks) > 1 and len(set(marks)) == 1:
                    evidence.setdefault("," if marks[0] == "." else ".", text)
                elif not re.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", text):
                    evidence.setdefault(marks[-1], text)
        if len(evidence) > 1:
            raise InputError(
                f"{self._path} mixes decimal points ({evidence['.']}) and decimal commas "
                f"({evidence[',']}) in its coordinates. Use one or the other."
            )
        return next(iter(evidence), "," if any("," in text for text in texts) else ".")

    def _number(self, row: int, text: str, mark: str) -> float:
        plain = text.replace("," if mark == "." else ".", "").replace(",", ".")
        if text and not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d\d?)?", plain, re.IGNORECASE):
            raise self._bad(row, text, "a coordinate as a decimal number")
        return float(plain or "nan")

    def _bad(self, row: int, text: str, wanted: str) -> InputError:
        return InputError(
            f"{self._path}, line {self._lines[row]}: found '{text[:60]}' in place of {wanted}. "
            "Mend or delete that row."
        )


def _cell(row: list[str], at: int) -> str:
    text = tidy(row[at]) if at < len(row) else ""
    return "" if text.casefold() in _BLANKS else text


def _with_point(cell: str) -> str:
    return re.sub(r"^([-+]?\d+),(\d+)$", r"\1.\2", cell)


def _find(header: Sequence[str], patterns: Sequence[str]) -> tuple[int, ...]:
    """Find a column for each pattern, or none at all, ignoring bracketed units and punctuation."""
    names = [re.sub(r"[(\[].*|[\W_]", "", name.casefold()) for name in header]
    matches = [[at for at, name in enumerate(names) if re.fullmatch(p, name)] for p in patterns]
    return tuple(columns[0] for columns in matches) if all(matches) else ()


def _parse(path: str) -> tuple[list[str], dict[int, list[str]]]:
    """Return the header, and each row's cells by line number."""
    try:
        text = Path(path).read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it again as 'CSV UTF-8'.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    for delimiter in ",;\t|":
        skip_spaces = delimiter != "\t"
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=skip_spaces)
        try:
            for cells in itertools.islice(reader, _HEADER_WITHIN):
                header = [tidy(cell) for cell in cells]
                if any(_find(header, names) for names in (_DEGREES, _PLANE, _SHAPE)):
                    numbered = ((reader.line_num, row) for row in reader if row != cells)
                    rows = {line: row for line, row in numbered if any(map(str.strip, row))}
                    _require_even(path, header, rows)
                    return header, rows
        except csv.Error as error:
            raise InputError(
                f"{path}, line {reader.line_num}: {error}. Check its quotes."
            ) from None
    first = next((line for line in text.splitlines() if line.strip()), "")[:80]
    raise InputError(
        f"{path} has no header row with the columns lon and lat, x and y, or WKT. "
        f"It begins '{first}'. Name the coordinate columns so."
    )


def _require_even(path: str, header: list[str], rows: dict[int, list[str]]) -> None:
    for line, row in rows.items():
        if any(map(str.strip, row[len(header) :])):
            raise InputError(
                f"{path}, line {line}: found {len(row)} cells under a header of {len(header)}. "
                "Quote cells that hold a comma, such as decimal commas, or save with semicolons."
            )
        if any(cell.count("\n") > 2 for cell in row):
            raise InputError(f"{path}, before line {line}: a quote is not closed. Mend that row.")
