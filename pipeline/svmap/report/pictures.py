"""Arrays as images that a page can hold."""

import base64
import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image, ImageColor

from svmap.output.paths import MAP
from svmap.training.applicability import NO_VALUE, ONE

# Stored values and their colours. Lightness carries the order, so colour-blind readers see it too.
RAMPS = {
    "confidence": {0: "#2d004b", 40: "#7b3294", 70: "#e08214", ONE: "#fff5e0"},
    "novelty": {0: "#ffffff", ONE: "#a6c8e0", ONE + 1: "#f4a340", NO_VALUE - 1: "#5c1a00"},
}


def of_preview(preview: Mapping[str, np.ndarray], colors: Mapping[int, str]) -> dict[str, str]:
    """Data URIs for the image, the map, and those layers that there are."""
    found = {"image": _uri(preview["image"], quality=80), MAP: paletted(preview[MAP], colors)}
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
    """RGBA along the last axis."""
    channels = np.transpose([_rgba(color) for color in stops.values()])
    return np.stack([np.interp(values, list(stops), own) for own in channels], -1).round()


def _rgba(color: str) -> Any:
    return ImageColor.getcolor(color, "RGBA")


def _uri(rgba: np.ndarray, **options: Any) -> str:
    buffer = io.BytesIO()
    Image.fromarray(rgba).save(buffer, "webp", method=2, **options)
    return f"data:image/webp;base64,{base64.b64encode(buffer.getvalue()).decode()}"
