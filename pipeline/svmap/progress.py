"""Progress and time left: a bar on a terminal, and an occasional line anywhere else."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

Report = Callable[[float, float], None]  # is told the work done and the work in all
Watch = Callable[[str], Report]  # starts a piece of work with that title

_SECONDS_BETWEEN_LINES = 10


def unwatched(title: str) -> Report:
    return lambda done, total: None


@contextmanager
def on_screen() -> Iterator[Watch]:
    if not sys.stderr.isatty():
        yield _in_lines
        return

    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("left"),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bars:

        def watch(title: str) -> Report:
            task = bars.add_task(title, total=None)
            return lambda done, total: bars.update(
                task, completed=done, total=total, visible=done < total
            )

        yield watch


def _in_lines(title: str) -> Report:
    started = last = time.monotonic()

    def report(done: float, total: float) -> None:
        nonlocal last
        now = time.monotonic()
        if now - last >= _SECONDS_BETWEEN_LINES and 0 < done < total:
            last, left = now, timedelta(seconds=round((now - started) * (total - done) / done))
            print(f"{title}: {done / total:.0%}, about {left} left", file=sys.stderr)

    return report
