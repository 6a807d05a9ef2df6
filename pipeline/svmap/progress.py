"""Show progress and time left: as a bar in a terminal or notebook, and as lines in a log."""

import os
import sys
import time
from collections.abc import Callable
from datetime import timedelta

Progress = Callable[[float, float], None]  # is told the work done and the work in all
ProgressFactory = Callable[[str], Progress]  # starts a piece of work with that title

_SECONDS_BEFORE_A_BAR = 0.5
LINE_SECONDS = "SVMAP_PROGRESS_SECONDS"  # a variable, for a program that follows the lines
_SECONDS_BETWEEN_LINES = float(os.environ.get(LINE_SECONDS, 10))


class Superseded(Exception):
    """Work has been cut short by `until`, since nobody wants its result any more."""


def until(is_stale: Callable[[], bool]) -> ProgressFactory:
    """Show nothing, and stop the work at its next report once `is_stale`."""

    def report(done: float, total: float) -> None:
        if is_stale():
            raise Superseded

    return lambda title: report


def no_progress(title: str) -> Progress:
    return lambda done, total: None


def show_progress(title: str) -> Progress:
    """Report on standard error, but only about work that takes a while."""
    if not (sys.stderr.isatty() or "ipykernel" in sys.modules):
        return _in_lines(title)
    from tqdm import tqdm

    look = "{desc}: {percentage:3.0f}% |{bar:30}| {remaining} left"
    bar = tqdm(desc=title, total=1, bar_format=look, delay=_SECONDS_BEFORE_A_BAR, leave=False)

    def report(done: float, total: float) -> None:
        bar.total = total
        bar.update(done - bar.n)
        if done >= total:
            bar.close()

    return report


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
            left = timedelta(seconds=round(seconds))
            print(f"{title}: {done / total:.0%}, about {left} left", file=sys.stderr)
            last = now

    return report
