"""The GeoPackage of `svmap label`: for each scene, a layer of labels and one of check points.

Rows are changed in place, one SQLite transaction at a time. So a killed process loses nothing, a
GIS may have the file open, and fields or layers that were added there stay.
"""

import io
import sqlite3
import struct
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely

from svmap.errors import InputError
from svmap.files import scratch

LABELS, CHECK = "labels of ", "check of "  # with a scene's name, the names of its layers
CODE = "code"
_ENVELOPE_BYTES = (0, 32, 48, 48, 64)  # by the flags in a geometry's header
_SYSTEMS = "gpkg_spatial_ref_sys"
# GDAL has its own SQLite, whose locks ours cannot see within one process. So hold this to use it.
GDAL_ACCESS = threading.RLock()


class Row(NamedTuple):
    shape: Any  # shapely, in the layer's CRS, or None
    value: Any  # of the field that was asked for


@dataclass(frozen=True)
class DrawnFile:
    path: Path

    def layers(self) -> list[str]:
        with self._open() as file:
            return [
                name for (name,) in file.execute("SELECT table_name FROM gpkg_geometry_columns")
            ]

    def crs(self, layer: str) -> str | None:
        """A layer keeps the CRS that its scene had when it was made."""
        import pyogrio

        from svmap.raster.ogr import ogr_path

        with GDAL_ACCESS:
            return pyogrio.read_info(ogr_path(str(self.path)), layer=layer)["crs"]

    def rows(self, layer: str, field: str) -> dict[int, Row]:
        """Read a layer's features by their ids. One that does not exist has none."""
        if layer not in self.layers():
            return {}
        with self._open() as file:
            found = file.execute(f"SELECT fid, geom, {field} FROM {_quoted(layer)} ORDER BY fid")
            return {fid: Row(_shape_of(blob), value) for fid, blob, value in found}

    def start_labels(self, scene: str, crs: str | None) -> None:
        """Give a scene its layer of labels, unless it has one. `name` is only for a GIS to show."""
        if not self.path.exists() or LABELS + scene not in self.layers():
            fields = {CODE: np.empty(0, np.int32), "name": np.empty(0, object)}
            self.add_layer(LABELS + scene, crs, np.empty(0, object), fields)

    def add_layer(
        self, layer: str, crs: str | None, shapes: np.ndarray, fields: Mapping[str, np.ndarray]
    ) -> None:
        """Add a layer with all its features or not at all, and make the file if there is none."""
        import pyogrio.raw

        kind, memory = "Point" if len(shapes) else "Unknown", io.BytesIO()
        options = dict(driver="GPKG", VERSION="1.2", layer=layer, geometry_type=kind, crs=crs)
        columns = shapely.to_wkb(shapes), list(fields.values()), list(fields)
        with GDAL_ACCESS, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "'crs' was not provided")
            pyogrio.raw.write(memory, *columns, SPATIAL_INDEX="NO", **options)
            if self.path.exists():
                return self._attach(layer, memory.getvalue())
            with scratch(self.path.parent) as partial_file:
                partial_file.write_bytes(memory.getvalue())
                partial_file.replace(self.path)

    def put(self, layer: str, fid: int | None, shape: Any, fields: Mapping[str, Any]) -> int:
        """Change a feature, or add it if there is none with that id. Return its id."""
        with self._open() as file:
            system = "SELECT srs_id FROM gpkg_geometry_columns WHERE table_name = ?"
            header = struct.pack("<2sBBi", b"GP", 0, 1, *file.execute(system, [layer]).fetchone())
            row = {"geom": header + shapely.to_wkb(shape), **fields}
            values, table = [*row.values(), fid], _quoted(layer)
            changes, places = ", ".join(f"{name} = ?" for name in row), "?, " * len(row)
            if not file.execute(f"UPDATE {table} SET {changes} WHERE fid = ?", values).rowcount:
                added = f"INSERT INTO {table} ({', '.join(row)}, fid) VALUES ({places}?)"
                fid = file.execute(added, values).lastrowid
            unknown = "min_x = NULL, min_y = NULL, max_x = NULL, max_y = NULL"
            file.execute(f"UPDATE gpkg_contents SET {unknown} WHERE table_name = ?", [layer])
            return int(fid or 0)

    def update(self, layer: str, field: str, value: Any, key: str, match: Any) -> None:
        """Set a field of the features whose `key` is `match`."""
        with self._open() as file:
            file.execute(f"UPDATE {_quoted(layer)} SET {field} = ? WHERE {key} = ?", [value, match])

    def delete(self, layer: str, fid: int) -> None:
        with self._open() as file:
            file.execute(f"DELETE FROM {_quoted(layer)} WHERE fid = ?", [fid])

    def _attach(self, layer: str, geopackage: bytes) -> None:
        """Copy the one layer of another GeoPackage. GDAL would take several transactions."""
        with closing(sqlite3.connect(":memory:")) as new, self._open() as file:
            new.deserialize(geopackage)
            file.execute("BEGIN IMMEDIATE")
            systems = "srs_name, organization, organization_coordsys_id, definition, srs_id"
            own = "srs_id = (SELECT srs_id FROM gpkg_geometry_columns)"
            *system, srs = new.execute(f"SELECT {systems} FROM {_SYSTEMS} WHERE {own}").fetchone()
            taken = dict(file.execute(f"SELECT srs_id, definition FROM {_SYSTEMS}"))
            if taken.get(srs) != system[-1]:  # GDAL numbers each file's own systems alike.
                srs = max(taken) + 1 if srs in taken else srs
                file.execute(
                    f"INSERT INTO {_SYSTEMS} ({systems}) VALUES (?,?,?,?,?)", [*system, srs]
                )
            file.execute(
                *new.execute("SELECT sql FROM sqlite_master WHERE name = ?", [layer]).fetchone()
            )
            for table in ("gpkg_contents", "gpkg_geometry_columns", _quoted(layer)):
                rows = new.execute(f"SELECT * FROM {table}")
                names = [column[0] for column in rows.description]
                renumbered = (_with_system(dict(zip(names, row, strict=True)), srs) for row in rows)
                places = ", ".join(f":{name}" for name in names)
                file.executemany(f"INSERT INTO {table} VALUES ({places})", renumbered)

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        """Commit at the end. Opening also rolls back what a killed process left half done."""
        address = f"{self.path.absolute().as_uri()}?mode=rw"
        try:
            with GDAL_ACCESS, closing(sqlite3.connect(address, uri=True)) as file, file:
                # The triggers of a spatial index, which a GIS may have added, call these.
                file.create_function("ST_IsEmpty", 1, lambda blob: _shape_of(blob).is_empty)
                for at, name in enumerate(("ST_MinX", "ST_MinY", "ST_MaxX", "ST_MaxY")):
                    file.create_function(name, 1, partial(_bound, at))
                yield file
        except sqlite3.Error as error:
            raise InputError(
                f"Cannot use {self.path}: {error}. `drawn` takes a GeoPackage from `svmap label`. "
                "Check that it exists, that it can be written, and that no GIS is editing it."
            ) from None


def _with_system(row: dict[str, Any], srs: int) -> dict[str, Any]:
    blob = row.get("geom")
    return row | {"srs_id": srs, "geom": blob and blob[:4] + struct.pack("<i", srs) + blob[8:]}


def _shape_of(blob: bytes | None) -> Any:
    if not blob:
        return None
    return shapely.force_2d(shapely.from_wkb(blob[8 + _ENVELOPE_BYTES[blob[3] >> 1 & 7] :], "fix"))


def _bound(at: int, blob: bytes) -> float:
    return float(_shape_of(blob).bounds[at])


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
