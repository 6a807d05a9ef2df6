"""The page's pictures, the geometry of its charts, and its shaded tables."""

import base64
import io
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageColor

from svmap.output.layout import MAP, UNSMOOTHED
from svmap.report.explain import Insight
from svmap.training.applicability import NO_VALUE, ONE
from svmap.training.record import Tuning

# From pale to dark blue, which keep their order in grey and for colour-blind readers.
_BLUES = {0: "#f7fbff", 1 / 3: "#9ecae1", 2 / 3: "#3182bd", 1: "#08306b"}
_MOST_LABELS = 8
# Stored values and their colours. Lightness carries the order, so colour-blind readers see it too.
RAMPS = {
    "confidence": {0: "#2d004b", 40: "#7b3294", 70: "#e08214", ONE: "#fff5e0"},
    "novelty": {0: "#ffffff", ONE: "#a6c8e0", ONE + 1: "#f4a340", NO_VALUE - 1: "#5c1a00"},
}


class Shaded(NamedTuple):
    text: str
    style: str
    marked: bool = False
    best: bool = False


def heat_map(tuning: Tuning) -> dict[str, Any] | None:
    """Lay out the search with a column for each C or nu, and a row for the other parameters."""
    if len(tuning.grid) < 2:
        return None
    across = "nu" if "nu" in tuning.params else "C"
    varied = [n for n in tuning.params if len({cell.params[n] for cell in tuning.grid}) > 1]
    down = [name for name in varied if name != across]
    cells = {(tuple(c.params[n] for n in down), c.params[across]): c for c in tuning.grid}
    rows, columns = sorted({row for row, _ in cells}), sorted({column for _, column in cells})
    best = max(cell.score for cell in tuning.grid)
    # The shades span the last 20 points below the best, where the choice is made.
    floor = max(min(cell.score for cell in tuning.grid), best - 0.2)

    def shaded(key: Any) -> Shaded:
        if not (cell := cells.get(key)):
            return Shaded("", "")
        depth = (cell.score - floor) / (best - floor) if best > floor else 1.0
        text = f"{100 * cell.score:.1f}" + ("" if cell.converged else "*")
        return Shaded(text, _shade(depth), cell.params == tuning.params, cell.params == tuning.best)

    return {
        "corner": f"{', '.join(down)} ↓ {across} →" if down else f"{across} →",
        "columns": [_power(value) for value in columns],
        "rows": [
            (", ".join(map(_power, row)), [shaded((row, c)) for c in columns]) for row in rows
        ],
        "rough": not all(cell.converged for cell in tuning.grid),
    }


def confusion_cells(counts: list[list[int]]) -> list[list[Shaded]]:
    """Shade each count by its share of the reference class."""
    shares = np.array(counts) / np.maximum(np.sum(counts, axis=0), 1)
    return [
        [Shaded(f"{n:,}", _shade(shares[i, j]) if n else "", i == j) for j, n in enumerate(row)]
        for i, row in enumerate(counts)
    ]


def spectra(insight: Insight) -> dict[str, Any]:
    """Return SVG points in a box of 100 × 100, for each class's median and its quartiles."""
    values, bands = np.array(insight.spectra), insight.bands
    # Bands in other units, such as heights, would flatten the rest. Then each gets its own scale.
    sizes = np.abs(values).max(axis=(0, 1))
    apart = sizes.max() > 30 * np.median(sizes)
    low, high = (end(values, axis=(0, 1) if apart else None) for end in (np.min, np.max))
    x = (np.arange(len(bands)) + 0.5) * 100 / len(bands)
    y = 100 - 100 * (values - low) / np.maximum(high - low, 1e-30)
    if len(bands) == 1:
        x, y = np.array([30.0, 70.0]), y.repeat(2, axis=2)

    def points(x: np.ndarray, y: np.ndarray) -> str:
        return " ".join(f"{a:.1f},{b:.1f}" for a, b in zip(x, y, strict=True))

    named = np.unique(np.linspace(0, len(bands) - 1, _MOST_LABELS).round().astype(int))
    return {
        "lines": [points(x, median) for _, median, _ in y],
        "bands": [points(np.r_[x, x[::-1]], np.r_[lower, upper[::-1]]) for lower, _, upper in y],
        "across": [(100 * (k + 0.5) / len(bands), bands[k]) for k in named],
        "up": [(0, "low"), (100, "high")] if apart else ticks(low, high),
    }


def ticks(low: float, high: float) -> list[tuple[float, str]]:
    """Return a few round values, and how far along each is, in per cent."""
    if not high > low:
        return [(0, f"{low:g}")]
    unit = 10 ** math.floor(math.log10((high - low) / 3))
    step = next(unit * k for k in (1, 2, 5, 10) if (high - low) / (unit * k) < 7)
    values = step * np.arange(math.ceil(low / step), math.floor(high / step) + 1)
    return [(round(100 * (value - low) / (high - low), 1), f"{value:g}") for value in values]


def _shade(depth: float) -> str:
    color = bytes(ramp(_BLUES, depth)[:3].astype(np.uint8)).hex()
    return f"background:#{color};color:#fff" if depth > 0.62 else f"background:#{color}"


def _power(value: float) -> str:
    if value <= 0 or value == 1 or not math.log2(value).is_integer():
        return f"{value:.3g}"
    return "2" + str(int(math.log2(value))).translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))


def of_preview(preview: Mapping[str, np.ndarray], colors: Mapping[int, str]) -> dict[str, str]:
    """Return data URIs for the image, the map and any layers."""
    found = {
        "image": _uri(preview["image"], quality=80),
    }
    found |= {name: paletted(preview[name], colors) for name in {MAP, UNSMOOTHED} & preview.keys()}
    for name in RAMPS.keys() & preview.keys():
        table = np.zeros((NO_VALUE + 1, 4), np.uint8)
        table[:NO_VALUE] = ramp(RAMPS[name], np.arange(NO_VALUE))
        found[name] = _uri(table[preview[name]], quality=75)
    return found


def paletted(values: np.ndarray, colors: Mapping[int, str]) -> str:
    table = np.zeros((1 << 16, 4), np.uint8)
    table[list(colors)] = [_rgba(color) for color in colors.values()]
    return _uri(table[values], lossless=True)


def ramp(stops: Mapping[Any, str], values: Any) -> np.ndarray:
    """Return the values' colours, with RGBA along the last axis."""
    channels = np.transpose([_rgba(color) for color in stops.values()])
    return np.stack([np.interp(values, list(stops), own) for own in channels], -1).round()


def _rgba(color: str) -> Any:
    return ImageColor.getcolor(color, "RGBA")


def _uri(rgba: np.ndarray, **options: Any) -> str:
    buffer = io.BytesIO()
    Image.fromarray(rgba).save(buffer, "webp", method=2, **options)
    return f"data:image/webp;base64,{base64.b64encode(buffer.getvalue()).decode()}"
