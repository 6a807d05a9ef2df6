"""Immutable values that pass between jobs, or into a result, as JSON."""

import base64
import io
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator, ValidationError

from svmap.files import scratch


def _encode(array: np.ndarray) -> str:
    np.save(buffer := io.BytesIO(), array, allow_pickle=False)
    return base64.b64encode(buffer.getbuffer()).decode()


def _decode(given: np.ndarray | str) -> np.ndarray:
    return np.load(io.BytesIO(base64.b64decode(given))) if isinstance(given, str) else given


Array = Annotated[np.ndarray, PlainValidator(_decode), PlainSerializer(_encode, when_used="json")]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, ser_json_inf_nan="strings")

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.model_validate_json(path.read_bytes())

    @classmethod
    def read_if_whole(cls, path: Path) -> Self | None:
        try:
            return cls.read(path)
        except (FileNotFoundError, ValidationError):
            return None

    def write(self, path: Path) -> None:
        """Write the record whole, but without waiting for the disk: it can be made again."""
        with scratch(path.parent) as partial:
            partial.write_text(self.model_dump_json(by_alias=True, exclude_defaults=True), "utf-8")
            partial.replace(path)
