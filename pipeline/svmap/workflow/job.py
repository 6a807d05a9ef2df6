"""What the `run` function of a stage is given."""

from pathlib import Path
from typing import NamedTuple

from svmap.maps.settings import ComputeSettings
from svmap.progress import ProgressFactory
from svmap.project import layout


class Job(NamedTuple):
    settings: Path
    threads: int
    progress: ProgressFactory

    @property
    def compute(self) -> ComputeSettings:
        return ComputeSettings.model_validate_json(layout.COMPUTE.read_bytes())
