"""What the `run` function of a stage is given."""

from pathlib import Path
from typing import NamedTuple

from svmap.config.schema import ComputeSettings
from svmap.progress import Watch
from svmap.workflow import layout


class Job(NamedTuple):
    settings: Path
    threads: int
    watch: Watch

    @property
    def compute(self) -> ComputeSettings:
        return ComputeSettings.model_validate_json(layout.COMPUTE.read_bytes())
