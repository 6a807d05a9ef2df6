"""Pictures and shaded tables for the page. Tables stay text, so they can be read and copied."""

import base64
import io
import math
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from svmap.accuracy.confusion import scores
from svmap.labels.legend import Legend
from svmap.maps.styles import rgb
from svmap.model.record import Tuning

# Shades from pale to dark blue, which keep their order in grey and for colour-blind readers.
_RAMP = np.array([(247, 251, 255), (158, 202, 225), (49, 130, 189), (8, 48, 107)])


class Shaded(NamedTuple):
    text: str
    style: str
    marked: bool = False


def image_uri(image: np.ndarray) -> str:
    """For (row, column, RGBA) uint8."""
    return _uri(Image.fromarray(image), "webp", quality=85, method=2)


def map_uri(codes: np.ndarray, legend: Legend) -> str:
    colors = np.zeros((1 << 16, 4), np.uint8)
    for entry in legend.classes:
        colors[entry.code] = *rgb(entry), 255
    return _uri(Image.fromarray(colors[codes]), "webp", lossless=True, method=2)


def _uri(image: Image.Image, kind: str, **options: Any) -> str:
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"


def heat_map(tuning: Tuning) -> dict[str, Any]:
    """A row for each C and a column for each gamma."""
    cells = {(cell.params["C"], cell.params["gamma"]): cell for cell in tuning.grid}
    Cs, gammas = (sorted({key[axis] for key in cells}) for axis in (0, 1))
    best = tuning.validation.accuracy
    # The shades span the last 20 points below the best, where the choice is made.
    floor = max(min(cell.score for cell in tuning.grid), best - 0.2)

    def shaded(key: tuple[float, float]) -> Shaded:
        cell = cells[key]
        depth = (cell.score - floor) / (best - floor) if best > floor else 1.0
        text = f"{100 * cell.score:.1f}" + ("" if cell.converged else "*")
        return Shaded(text, _shade(depth), cell.params == tuning.params)

    return {
        "columns": [_power(gamma) for gamma in gammas],
        "rows": [(_power(C), [shaded((C, gamma)) for gamma in gammas]) for C in Cs],
    }


def confusion_table(counts: list[list[int]], names: list[str]) -> dict[str, Any]:
    """Each cell is shaded by its share of the reference class."""
    matrix = np.array(counts)
    shares, found = matrix / np.maximum(matrix.sum(axis=0), 1), scores(matrix)
    rows = [
        [Shaded(f"{n:,}", _shade(shares[i, j]), i == j) for j, n in enumerate(row)]
        for i, row in enumerate(counts)
    ]
    return {
        "names": names,
        "rows": list(zip(names, rows, found.users, strict=True)),
        "scores": found,
    }


def _shade(depth: float) -> str:
    stops = np.linspace(0, 1, len(_RAMP))
    red, green, blue = (round(np.interp(depth, stops, channel)) for channel in _RAMP.T)
    return f"background:#{red:02x}{green:02x}{blue:02x};color:{'#fff' if depth > 0.62 else '#111'}"


def _power(value: float) -> str:
    exponent = math.log2(value)
    if not exponent.is_integer():
        return f"{value:.3g}"
    return "2" + str(int(exponent)).translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))
