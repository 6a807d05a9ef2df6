"""The base of everything that passes between stages, or into a result, as JSON."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict

from svmap.files import write_text


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, ser_json_inf_nan="strings")

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.model_validate_json(path.read_bytes())

    def write(self, path: Path) -> None:
        write_text(path, self.model_dump_json())
