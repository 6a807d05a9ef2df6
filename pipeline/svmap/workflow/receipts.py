"""What became of each scene. With these, a job over many scenes redoes only the stale ones."""

from pathlib import Path

from pydantic import ValidationError

from svmap.files import stamp
from svmap.maps.summary import MapSummary
from svmap.output.styles import sidecar_paths
from svmap.project import layout
from svmap.record import Record
from svmap.workflow.settings import MapOrder


class Receipt(Record):
    made_from: str = ""
    summary: MapSummary | None = None
    error: str | None = None


def _path(scene: str) -> Path:
    return layout.RECEIPTS / f"{scene}.json"


def _made_from(scene: str, order: MapOrder) -> str:
    files = layout.MODEL, *layout.destination(scene, order.layers).paths().values()
    return f"{order.state} {[stamp(file) for file in files]}"


def read(scene: str) -> Receipt:
    try:
        return Receipt.read(_path(scene))
    except (FileNotFoundError, ValidationError):
        return Receipt()


def write(scene: str, order: MapOrder, outcome: MapSummary | Exception) -> None:
    if isinstance(outcome, MapSummary):
        receipt = Receipt(made_from=_made_from(scene, order), summary=outcome)
    else:
        receipt = Receipt(error=str(outcome))
    receipt.write(_path(scene))


def forget(scene: str) -> None:
    _path(scene).unlink(missing_ok=True)


def is_current(scene: str, order: MapOrder) -> bool:
    needed = [*sidecar_paths(layout.map_of(scene)), *([layout.preview_of(scene)] * order.preview)]
    return read(scene).made_from == _made_from(scene, order) and all(p.exists() for p in needed)
