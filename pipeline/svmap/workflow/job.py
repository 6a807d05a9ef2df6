"""What the `run` function of a stage is given."""

from pathlib import Path
from typing import NamedTuple

from svmap.progress import Watch


class Job(NamedTuple):
    settings: Path
    threads: int
    watch: Watch
