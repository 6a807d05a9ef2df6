"""The matrices that every class pair, fold and C of a search share.

Both are float32, exactly symmetric, and the same whichever thread fills which rows.
"""

import math

import numpy as np

from svmap.predict.simd import (
    DOUBLE_LANES,
    aligned,
    exp2,
    fma,
    kernel,
    load,
    load_widened,
    maximum,
    spread,
    store_narrowed,
)


def square(count: int) -> np.ndarray:
    """Room for count × count values, and for a vector load that starts at any of them."""
    return aligned((count, (-(-count // DOUBLE_LANES) + 1) * DOUBLE_LANES), np.float32)


def in_panels(samples: np.ndarray) -> np.ndarray:
    """(n, features) samples as (panels, features, lanes) float64."""
    rows = np.pad(samples, ((0, -len(samples) % DOUBLE_LANES), (0, 0)))
    panels = rows.reshape(-1, DOUBLE_LANES, samples.shape[1]).transpose(0, 2, 1)
    return np.ascontiguousarray(panels, np.float64)


@kernel
def fill_distances(samples: np.ndarray, panels: np.ndarray, distances: np.ndarray) -> None:
    """Squared distances from some samples, a row each, to all the samples in `panels`."""
    for panel in range(len(panels)):
        others = panels[panel]
        for row in range(len(samples)):
            squared = spread(panels, 0.0)
            for feature in range(len(others)):
                offset = load(others, feature * DOUBLE_LANES) - samples[row, feature]
                squared = fma(offset, offset, squared)
            store_narrowed(distances[row], panel * DOUBLE_LANES, squared)


@kernel
def fill_complement(distances: np.ndarray, gamma: float, H: np.ndarray) -> None:
    """H = 1 - exp(-gamma·distances)."""
    rate = -gamma / math.log(2.0)
    for k in range(0, H.size, DOUBLE_LANES):
        store_narrowed(H, k, maximum(1.0 - exp2(load_widened(distances, k) * rate), 0.0))
