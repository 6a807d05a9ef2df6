"""Files that are complete or absent, and telling when an input has changed."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PARTIAL = ".svmap-*.partial*"


@contextmanager
def scratch(folder: Path) -> Iterator[Path]:
    """An unused hidden name in `folder`. Whatever has that name at the end is removed."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f".svmap-{secrets.token_hex(8)}.partial"
    try:
        yield path
    finally:
        path.unlink(missing_ok=True)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A name to write to, which becomes `path` only if the block succeeds."""
    with scratch(path.parent) as partial:
        yield partial
        with partial.open("rb") as written:
            os.fsync(written.fileno())
        partial.replace(path)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8")


def stamp(path: Path) -> list[int] | None:
    """Numbers that change when the file is edited or replaced, even by an older twin."""
    try:
        status = path.stat()
    except OSError:
        return None
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
