"""The matrices that every class pair, fold and C of a search share.

Both are float32, exactly symmetric, and the same whichever thread fills which rows.
"""

import math

import numpy as np

from svmap.classifiers.svm.machine import Kernel
from svmap.simd import (
    DOUBLE_LANES,
    aligned,
    exp2,
    fma,
    jit,
    load,
    load_widened,
    maximum,
    power,
    round_up,
    splat,
    store,
)


def square(count: int) -> np.ndarray:
    """Make room for count × count values, and for a vector load that starts at any of them."""
    return aligned((count, round_up(count, DOUBLE_LANES) + DOUBLE_LANES), np.float32)


def in_panels(samples: np.ndarray) -> np.ndarray:
    """Rearrange (n, features) samples as (panels, features, lanes) float64."""
    rows = np.pad(samples, ((0, -len(samples) % DOUBLE_LANES), (0, 0)))
    panels = rows.reshape(-1, DOUBLE_LANES, samples.shape[1]).transpose(0, 2, 1)
    return np.ascontiguousarray(panels, np.float64)


@jit
def fill_distances(samples: np.ndarray, panels: np.ndarray, distances: np.ndarray) -> None:
    """Write the squared distances from some samples, a row each, to all those in `panels`."""
    for panel in range(len(panels)):
        others = panels[panel]
        for row in range(len(samples)):
            squared = splat(panels, 0.0)
            for feature in range(len(others)):
                offset = load(others, feature * DOUBLE_LANES) - samples[row, feature]
                squared = fma(offset, offset, squared)
            store(distances[row], panel * DOUBLE_LANES, squared)


def fill(
    kernel: Kernel, distances: np.ndarray, norms: np.ndarray, H: np.ndarray, rows: slice
) -> None:
    """Fill those rows of H, half the squared distance in the kernel's space. `norms` are ‖x‖²."""
    if kernel.name == "rbf":
        _fill_gaussian(distances[rows], float(kernel.gamma), H[rows])
    elif kernel.name == "linear":
        np.multiply(distances[rows], 0.5, out=H[rows])
    else:
        bases = np.pad(kernel.gamma * norms + kernel.coef0, (0, H.shape[1] - len(norms)))
        selves, gamma = bases**kernel.degree, float(kernel.gamma)
        _fill_power(distances[rows], rows.start, bases, selves, gamma, kernel.degree, H[rows])


@jit
def _fill_gaussian(distances: np.ndarray, gamma: float, H: np.ndarray) -> None:
    rate = -gamma / math.log(2.0)
    for k in range(0, H.size, DOUBLE_LANES):
        store(H, k, maximum(1.0 - exp2(load_widened(distances, k) * rate), 0.0))


@jit
def _fill_power(
    distances: np.ndarray,
    first: int,
    bases: np.ndarray,
    selves: np.ndarray,
    gamma: float,
    degree: int,
    H: np.ndarray,
) -> None:
    """`bases` holds each sample's gamma·‖x‖² + coef0, and `selves` its kernel with itself."""
    for row in range(len(H)):
        for k in range(0, H.shape[1], DOUBLE_LANES):
            base = load(bases, k) + bases[first + row] - load_widened(distances[row], k) * gamma
            half = (load(selves, k) + selves[first + row]) * 0.5 - power(base * 0.5, degree)
            store(H[row], k, maximum(half, 0.0))
