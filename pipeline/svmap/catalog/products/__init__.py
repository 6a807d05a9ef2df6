"""Read satellite products as they are downloaded.

Each module here is a sensor, with a pattern `METADATA` and a function `describe`.
"""

import pkgutil
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path, PurePosixPath
from typing import NamedTuple, Self
from xml.etree.ElementTree import ParseError

from svmap.catalog.spec import MaskSpec
from svmap.errors import InputError, listing

_MOST_METADATA_BYTES = 16 << 20
_MOST_GZIP_BYTES = 64 << 20
_BROKEN_ARCHIVE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, OSError)
_MALFORMED = (ParseError, LookupError, ValueError, TypeError, AttributeError, ArithmeticError)


class Band(NamedTuple):
    files: Mapping[float, str]  # by resolution, if there are several
    scale: float
    offset: float
    optional: bool = False  # not a view of the surface, so used only if asked for
    saturation_bit: int | None = None  # in the product's `defects`

    def file(self, resolution: float | None) -> str:
        """Choose the coarsest file that is fine enough, which is the least to decode."""
        fine_enough = (size for size in self.files if size <= (resolution or 0))
        return self.files[max(fine_enough, default=min(self.files))]


class Product(NamedTuple):
    """The files and units of a satellite product. A stored 0 is no data in every band."""

    metadata: str
    bands: Mapping[str, Band]
    quality: MaskSpec | None  # its fill, cloud and shadow
    valid_range: tuple[float, float] | None = None
    notes: Sequence[str] = ()
    defects: MaskSpec | None = None  # the bits that spoil every band; each band may add its own

    def files(self) -> list[str]:
        masks = [mask.path for mask in (self.quality, self.defects) if mask and mask.path]
        images = (file for band in self.bands.values() for file in band.files.values())
        return [self.metadata, *masks, *images]


@dataclass(frozen=True)
class Locate:
    """Gives the path under which GDAL reads a file that the metadata names."""

    root: str
    folder: PurePosixPath  # the metadata's, within `root`
    members: Mapping[str, str]  # by their names in lower case

    def __call__(self, name: str) -> str:
        if ".." in PurePosixPath(name).parts or name.startswith("/"):
            raise ValueError(name)
        inner = str(self.folder / name)
        return f"{self.root}/{PurePosixPath(self.members.get(inner.casefold(), inner))}"

    def if_present(self, name: str) -> str | None:
        """Locate a file that people often leave out of a download."""
        is_listed = str(self.folder / name).casefold() in self.members
        return self(name) if is_listed or Path(self(name)).is_file() else None


@dataclass(frozen=True)
class Package:
    """A folder or archive that may hold a product."""

    path: Path  # as the user gave it
    root: str  # GDAL's path for the folder or archive
    members: Sequence[str]  # relative to it
    candidates: Sequence[str]  # those that may be the metadata

    @classmethod
    def at(cls, text: str) -> Self | None:
        path, name = Path(text), text.lower()
        if path.is_dir():
            # An archive is often unpacked into a folder of the same name.
            inside = (*path.glob("*"), *path.glob("*.SAFE/*.xml"), *path.glob("PSScene/*"))
            names = [str(file.relative_to(path)) for file in inside]
            return cls(path, text, names, names)
        if name.endswith((".txt", ".xml", ".json")) and path.is_file():
            return cls(path, str(path.parent), [p.name for p in path.parent.iterdir()], [path.name])
        if not (name.endswith((".zip", ".tar", ".tar.gz", ".tgz")) and path.is_file()):
            return None
        if name.endswith("gz") and path.stat().st_size > _MOST_GZIP_BYTES:
            raise InputError(f"{path} cannot be read in parts. Unpack it, and name the folder.")
        try:
            if name.endswith(".zip"):
                with zipfile.ZipFile(path) as zipped:
                    return cls(path, f"/vsizip/{text}", zipped.namelist(), zipped.namelist())
            with tarfile.open(path) as tar:
                return cls(path, f"/vsitar/{text}", tar.getnames(), tar.getnames())
        except _BROKEN_ARCHIVE:
            raise InputError(f"{path} is not a whole archive. Download it again.") from None

    def metadata(self, pattern: str) -> str | None:
        """Find the one member whose name fits. Copies in other formats are the same product."""
        fits = [m for m in self.candidates if re.fullmatch(pattern, PurePosixPath(m).name, re.I)]
        if len(products := {PurePosixPath(member).with_suffix("") for member in fits}) > 1:
            raise InputError(
                f"{self.path} holds several products: {listing(sorted(products))}. "
                "Name the metadata file of one, or use a `glob` of them."
            )
        return max(fits, default=None)

    def parse(self, member: str, describe: Callable[[str, bytes, Locate], Product]) -> Product:
        by_case = {str(PurePosixPath(name)).casefold(): name for name in self.members}
        locate = Locate(self.root, PurePosixPath(member).parent, by_case)
        try:
            return describe(locate(PurePosixPath(member).name), self._read(member), locate)
        except InputError:
            raise
        except (*_BROKEN_ARCHIVE, *_MALFORMED) as error:
            lacks = f": it lacks {error}" if isinstance(error, KeyError) else ""
            raise InputError(
                f"Cannot understand the metadata {PurePosixPath(member).name} of "
                f"{self.path}{lacks}. Download the product again, or list its band files in a "
                "`stack`."
            ) from None

    def _read(self, member: str) -> bytes:
        if self.root.startswith("/vsizip/"):
            with zipfile.ZipFile(self.path) as zipped, zipped.open(member) as file:
                return file.read(_MOST_METADATA_BYTES)
        if self.root.startswith("/vsitar/"):
            with tarfile.open(self.path) as tar:
                entry = tar.extractfile(member)
                return entry.read(_MOST_METADATA_BYTES) if entry else b""
        with Path(self.root, member).open("rb") as plain:
            return plain.read(_MOST_METADATA_BYTES)


def find_product(path: str) -> Product | None:
    """Describe the product at a folder, archive or metadata file. Anything else gives None."""
    if (package := Package.at(path)) is None:
        return None
    for module in pkgutil.iter_modules(__path__):
        sensor = import_module(f"{__name__}.{module.name}")
        if metadata := package.metadata(sensor.METADATA):
            return package.parse(metadata, sensor.describe)
    return None
