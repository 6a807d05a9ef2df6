"""The one rule for every result: replace only what the same project wrote and nobody has edited.

Each folder of results has a hidden subfolder with a receipt for each file in it. A receipt is
written before its file gets its final name, so a kill between the two loses nothing.
"""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from svmap.errors import InputError
from svmap.files import RECEIPTS, scratch
from svmap.output.digests import content_digest
from svmap.output.legacy import written_before_receipts
from svmap.record import Record


class Owner(Record):
    """Whom a file is written for. The default stands for a path that a program names outright."""

    file: str = ""  # the project's config, or the one input that a command works on
    scenes: tuple[str, ...] = ()  # by which a project is known again if its config is renamed
    copies: bool = False  # whether the file is only a copy, which must not replace an original
    overwrites: bool = False  # whether the user has asked to replace whatever is there


class _Receipt(Record):
    owner: Owner  # with its file relative to the folder, so that both can move together
    digests: list[str | None]  # of the latest content, and of the one that it replaced
    size_and_time: list[int]


def objection(path: Path, owner: Owner) -> str | None:
    """Say why a file may not be replaced, or return None if it may."""
    if not path.exists():
        return None
    if path.is_dir():
        return "is a folder"
    if owner.overwrites:
        return None
    if not (receipt := _receipt(path)):
        statistics = path.name.endswith(".aux.xml") and not content_digest(path, path.name)
        if statistics or written_before_receipts(path, owner.scenes, owner.copies):
            return None
        return "is not svmap's own, or has been edited"
    earlier, name = receipt.owner, (path.parent / receipt.owner.file).resolve()
    renamed = set(earlier.scenes) & set(owner.scenes) and not name.exists()
    if _relative(path, owner) != earlier.file and not renamed:
        return f"was written for {name if earlier.file else 'a Python program'}"
    if owner.copies and not earlier.copies:
        return "was trained by this project"
    if _digest(path, receipt) not in (*receipt.digests, None):
        return "has been edited since svmap wrote it"
    return None


def require_replaceable(path: Path, owner: Owner, data: bytes | None = None) -> None:
    """Refuse a file that may not be replaced, unless it already holds `data`."""
    why = objection(path, owner)
    if why and not (data and path.is_file() and path.read_bytes() == data):
        raise InputError(
            f"{path} {why}, so svmap will not replace it. Move or delete it, or write elsewhere."
        )


def is_intact(path: Path) -> bool:
    """Tell whether a file still holds what svmap last wrote there."""
    receipt = _receipt(path)
    return bool(receipt and path.exists() and _digest(path, receipt) == receipt.digests[0])


def publish(partial: Path, path: Path, owner: Owner, digest: str | None = None) -> None:
    """Give a finished file its final name. The caller has checked that it may."""
    with partial.open("rb") as written:
        os.fsync(written.fileno())
    earlier = _receipt(path)
    before = _digest(path, earlier) if earlier and path.exists() else None
    _Receipt(
        owner=Owner(file=_relative(path, owner), scenes=owner.scenes[:3], copies=owner.copies),
        digests=[digest or content_digest(partial, path.name), before],
        size_and_time=_size_and_time(partial),
    ).write(path.parent / RECEIPTS / path.name)
    partial.replace(path)


def write_results(files: Mapping[Path, bytes], owner: Owner) -> list[Path]:
    """Write whole files in order, or none of them if one may not be replaced."""
    for path, data in files.items():
        require_replaceable(path, owner, data)
    for path, data in files.items():
        if not objection(path, owner):  # Else it is somebody's own, with this very content.
            with scratch(path.parent) as partial:
                partial.write_bytes(data)
                publish(partial, path, owner)
    return list(files)


def remove_results(paths: Iterable[Path], owner: Owner) -> None:
    """Remove those of the files that could be replaced."""
    for path in paths:
        if not objection(path, owner):
            path.unlink(missing_ok=True)


def _receipt(path: Path) -> _Receipt | None:
    return _Receipt.read_if_whole(path.parent / RECEIPTS / path.name)


def _digest(path: Path, receipt: _Receipt) -> str | None:
    untouched = _size_and_time(path) == receipt.size_and_time
    return receipt.digests[0] if untouched else content_digest(path, path.name)


def _size_and_time(path: Path) -> list[int]:
    return [(status := path.stat()).st_size, status.st_mtime_ns]


def _relative(path: Path, owner: Owner) -> str:
    return owner.file and os.path.relpath(Path(owner.file).resolve(), path.parent.resolve())
