"""Files that are complete or absent, and telling when an input has changed."""

import fcntl
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

RECEIPTS = ".svmap-receipts"  # in each folder of results
_PARTIAL = ".svmap-*.partial*"


@contextmanager
def scratch(folder: Path) -> Iterator[Path]:
    """Yield an unused hidden name in `folder`. Whatever has that name at the end is removed."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f".svmap-{secrets.token_hex(8)}.partial"
    try:
        yield path
    finally:
        path.unlink(missing_ok=True)


def clear_partials(folders: Iterable[Path]) -> None:
    """Remove what a killed process left. No other may be writing there."""
    for folder in folders:
        for partial in [*folder.glob(_PARTIAL), *folder.glob(f"{RECEIPTS}/{_PARTIAL}")]:
            partial.unlink(missing_ok=True)


@contextmanager
def sharing(folder: Path, subfolders: Iterable[str]) -> Iterator[None]:
    """Several commands may write to one folder. One that finds itself alone tidies up."""
    folder.mkdir(parents=True, exist_ok=True)
    handle = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # It is in use, or its file system has no such locks.
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            clear_partials([folder, *(folder / name for name in subfolders)])
        with suppress(OSError):
            fcntl.flock(handle, fcntl.LOCK_SH)
        yield
    finally:
        os.close(handle)


def stamp(path: Path) -> list[int] | None:
    """Return numbers that change when the file is edited or replaced, even by an older twin."""
    try:
        status = path.stat()
    except OSError:
        return None
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
