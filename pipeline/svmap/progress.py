"""Progress and time left: a bar on a terminal, and an occasional line anywhere else."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

Progress = Callable[[float, float], None]  # is told the work done and the work in all
ProgressFactory = Callable[[str], Progress]  # starts a piece of work with that title

_SECONDS_BETWEEN_LINES = 10


def no_progress(title: str) -> Progress:
    return lambda done, total: None


@contextmanager
def on_screen() -> Iterator[ProgressFactory]:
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

        def progress(title: str) -> Progress:
            task = bars.add_task(title, total=None)
            return lambda done, total: bars.update(
                task, completed=done, total=total, visible=done < total
            )

        yield progress


def _in_lines(title: str) -> Progress:
    # The pace counts from the first report, since the wait for that may have been compiling.
    first: tuple[float, float] | None = None
    last = 0.0

    def report(done: float, total: float) -> None:
        nonlocal first, last
        now = time.monotonic()
        if first is None:
            first, last = (now, done), now
        elif now - last >= _SECONDS_BETWEEN_LINES and first[1] < done < total:
            seconds = (now - first[0]) * (total - done) / (done - first[1])
            print(
                f"{title}: {done / total:.0%}, about {timedelta(seconds=round(seconds))} left",
                file=sys.stderr,
            )
            last = now

    return report
