"""Read the shapes and attributes in a sheet, with numbers as spreadsheets write them."""

import contextlib
import csv
import re
import sqlite3
import tempfile
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

import numpy as np
import pyproj
import shapely

from svmap.errors import InputError
from svmap.labels.legend import tidy
from svmap.labels.sheet import DEGREES, PLANE, SHAPE, WORKBOOK_SUFFIXES, Sheet, find_columns
from svmap.raster.ogr import read_layer

_BLANKS = ("", "na", "n/a", "#n/a", "null", "nan")
_PLAIN_DIGITS = str.maketrans("−", "-", " '\u2019°")
_EARTH_ENGINE = ("system:index", ".geo")  # columns that it adds to every table
# Numbers by their decimal mark, with or without marks between the thousands. 1,200 fits both.
_NUMBER = {
    mark: re.compile(
        rf"[-+]?(([1-9]\d{{0,2}}([{other} '\u2019]\d{{3}})+|\d+)([{mark}]\d*)?|[{mark}]\d+)"
        r"([eE][-+]?\d\d?)?"
    )
    for mark, other in (".,", ",.")
}


class SheetTable:
    """The columns of a sheet, of which two are coordinates or one is WKT or GeoJSON."""

    def __init__(self, path: str, sheet: Sheet, crs: str | None) -> None:
        self._path, self._sheet = path, sheet
        self.header = header = sheet.header
        degrees, plane = find_columns(header, DEGREES), find_columns(header, PLANE)
        projected = crs is not None and not pyproj.CRS(crs).is_geographic
        pair = plane or degrees if projected else degrees or plane
        chosen = pair or find_columns(header, SHAPE)

        cells = [[_cell(row, at) for row in sheet.rows.values()] for at in range(len(header))]
        self._columns = {name: cells[at] for at, name in reversed(list(enumerate(header))) if name}
        self._coordinates = [cells[at] for at in chosen]
        used = {"", *_EARTH_ENGINE, *(header[at] for at in (*degrees, *plane, *chosen))}
        self.fields = [name for name in header if name not in used]
        self._repeated = {name.casefold() for name in header if header.count(name) > 1}
        is_geojson = any(cell.startswith("{") for cell in self._coordinates[0])
        self.crs = pyproj.CRS(4326).to_wkt() if chosen == degrees or is_geojson else None

    def values(self, field: str) -> list[str]:
        """Return a column's cells, in which numbers have a decimal point and no other mark."""
        if field.casefold() in self._repeated:
            raise InputError(f"{self._path} has two columns named '{field}'. Rename one.")
        return self._plain_column(field, doubt_matters=False)

    def rows_where(self, condition: str) -> np.ndarray:
        """Find the rows that meet an SQL condition, or raise ValueError if it is not valid."""
        by_case, words = {name.casefold(): name for name in self._columns}, condition.casefold()
        names = [v for k, v in by_case.items() if re.search(rf"(?<!\w){re.escape(k)}(?!\w)", words)]
        columns = "".join(', "{}" NUMERIC'.format(name.replace('"', '""')) for name in names)
        cells = [[cell or None for cell in self._plain_column(name)] for name in names]
        insert = f"INSERT INTO sheet VALUES (?{',?' * len(names)})"
        try:
            with contextlib.closing(sqlite3.connect(":memory:")) as database:
                database.execute(f"CREATE TABLE sheet (_row_{columns})")
                database.executemany(insert, zip(range(len(self._sheet.rows)), *cells, strict=True))
                chosen = database.execute(f"SELECT _row_ FROM sheet WHERE ({condition})")
                return np.array([row for (row,) in chosen], np.intp)
        except sqlite3.Error as error:
            raise ValueError(str(error)) from None

    def geometries(self) -> np.ndarray:
        if len(self._coordinates) == 1:
            shapes = _parse_shapes(cells := self._coordinates[0])
            if unread := [k for k, cell in enumerate(cells) if cell and shapes[k] is None]:
                raise self._bad(unread[0], cells[unread[0]], "a WKT or GeoJSON geometry")
            return shapes
        texts = [[cell.translate(_PLAIN_DIGITS) for cell in axis] for axis in self._coordinates]
        if len(marks := _decimal_marks([*texts[0], *texts[1]])) > 1:
            raise InputError(
                f"{self._path} mixes decimal points ({marks['.']}) and decimal commas "
                f"({marks[',']}) in its coordinates. Use one or the other."
            )
        mark = next(iter(marks), "," if any("," in text for text in texts[0] + texts[1]) else ".")
        x, y = np.array([[self._number(k, t, mark) for k, t in enumerate(axis)] for axis in texts])
        return np.where(np.isnan(x + y), np.array(None), shapely.points(x, y))

    @cached_property
    def _marks(self) -> dict[str, str]:
        """The decimal marks of the coordinates or, if those do not show one, of the whole sheet."""
        coordinates = _decimal_marks(cell for axis in self._coordinates for cell in axis)
        return coordinates or _decimal_marks(c for cells in self._columns.values() for c in cells)

    def _plain_column(self, name: str, doubt_matters: bool = True) -> list[str]:
        cells = self._columns[name]
        plain, own = {}, _decimal_marks(cells)
        is_workbook = self._path.lower().endswith(WORKBOOK_SUFFIXES)
        for cell in dict.fromkeys(cells):
            marks = [mark for mark, number in _NUMBER.items() if number.fullmatch(cell)]
            if len(marks) > 1 and re.search("[.,]", cell):
                marks = list(own or self._marks)
                # A workbook stores its numbers with a point, whatever it shows.
                if "." in cell and (len(marks) != 1 or is_workbook):
                    marks = ["."]
                if len(marks) != 1 and doubt_matters:
                    wanted = f"a number with no comma, such as {_plain(cell, '.')}"
                    raise self._bad(cells.index(cell), cell, f"{wanted} or {_plain(cell, ',')}")
            else:
                marks = marks[:1]
            plain[cell] = _plain(cell, marks[0]) if len(marks) == 1 else cell
        return [plain[cell] for cell in cells]

    def _number(self, row: int, text: str, mark: str) -> float:
        if text and not _NUMBER[mark].fullmatch(text):
            raise self._bad(row, text, "a coordinate as a decimal number")
        return float(_plain(text, mark) or "nan")

    def _bad(self, row: int, text: str, wanted: str) -> InputError:
        return InputError(
            f"{self._sheet.place} {list(self._sheet.rows)[row]}: found '{text[:60]}' in place of "
            f"{wanted}. Mend or delete that row."
        )


def _cell(row: list[str], at: int) -> str:
    text = tidy(row[at]) if at < len(row) else ""
    return "" if text.casefold() in _BLANKS else text


def _decimal_marks(cells: Iterable[str]) -> dict[str, str]:
    """Find the decimal marks in use, each with a cell that proves it, such as 12,5 or 4.999.965."""
    marks: dict[str, str] = {}
    for cell in cells:
        point, comma = (bool(number.fullmatch(cell)) for number in _NUMBER.values())
        if point != comma:
            marks.setdefault("." if point else ",", cell)
    return marks


def _plain(number: str, mark: str) -> str:
    return (
        number.translate(_PLAIN_DIGITS).replace("," if mark == "." else ".", "").replace(",", ".")
    )


def _parse_shapes(cells: list[str]) -> np.ndarray:
    """Let GDAL's CSV driver read WKT, GeoJSON or hexadecimal WKB, and turn curves into lines."""
    with tempfile.TemporaryDirectory() as folder:
        with (path := Path(folder, "shapes.csv")).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([("row", "shape"), *enumerate(cells)])
        options = {"GEOM_POSSIBLE_NAMES": "shape", "MAX_LINE_SIZE": "-1", "columns": []}
        return shapely.from_wkb(read_layer(str(path), None, **options)[2], on_invalid="fix")
