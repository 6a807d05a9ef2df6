"""Decision values for one block of pixels: one in each vector lane, in float32 or float64 alike.

Beside each value goes a bound on its rounding error.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import uintp

from svmap.classifiers.expansion import GAUSSIAN, TANH
from svmap.classifiers.predictor.layout import BUNDLE, GROUP_SIZE, Layout
from svmap.simd import (
    MANY_REGISTERS,
    VECTOR_BYTES,
    aligned,
    exp2,
    fma,
    if_greater,
    jit,
    lanes_of,
    load,
    magnitude,
    maximum,
    minimum,
    power,
    spread,
    sqrt,
    store,
)


class Scratch(NamedTuple):
    """Space for one block of pixels, with a vector in each row."""

    block: np.ndarray  # a row for each feature
    centred: np.ndarray  # likewise
    buffer: np.ndarray  # a row for each member of a group
    sums: np.ndarray  # two rows for each output: the decision value and the bound on its error
    votes: np.ndarray  # three rows for each class: its lowest standing, its highest, its promise


def make_scratch(features: int, classes: int, outputs: int, dtype: Any) -> Scratch:
    lanes = VECTOR_BYTES // np.dtype(dtype).itemsize
    heights = features, features, GROUP_SIZE, 2 * max(outputs, classes), 3 * classes
    return Scratch(*(aligned((height, lanes), dtype) for height in heights))


@jit
def pack(
    samples: np.ndarray, rows: np.ndarray, space: tuple[np.ndarray, float], block: np.ndarray
) -> None:
    """Put those ascending rows of (n, features) samples in the lanes of `block`."""
    origin, scale = space
    first, lanes = uintp(rows[0]), lanes_of(block)
    unbroken = len(rows) == lanes and rows[-1] - rows[0] == lanes - 1
    for feature in range(len(origin)):
        shift = origin[feature]
        if unbroken:  # The compiler turns this into vector loads, if a feature is contiguous.
            for lane in range(lanes):
                block[feature, lane] = (samples[first + uintp(lane), feature] - shift) * scale
        else:
            for lane in range(len(rows)):
                block[feature, lane] = (samples[uintp(rows[lane]), feature] - shift) * scale


@jit
def unpack(values: Any, rows: np.ndarray, buffer: np.ndarray, target: np.ndarray) -> None:
    store(buffer, 0, values)
    for lane in range(len(rows)):
        target[uintp(rows[lane])] = buffer[0, lane]


@jit
def evaluate(layout: Layout, work: Scratch) -> None:
    """Fill `work.sums` for the pixels in `work.block`."""
    lanes, sums = lanes_of(work.block), work.sums
    for output in range(len(layout.intercepts)):
        store(sums, 2 * output * lanes, layout.intercepts[output])
        store(sums, (2 * output + 1) * lanes, layout.base_error[output])
    for group in range(len(layout.centres)):
        squared = _centre(work.block, layout.centres, group, work.centred)
        if layout.curve == GAUSSIAN:
            _gaussians(work.buffer, _terms(work.centred, squared, layout, group, work.buffer))
            error = _exponent_error(squared, layout, group)
        else:
            end = _terms(work.centred, spread(sums, 0.0), layout, group, work.buffer)
            _bend(work.buffer, end, layout)
            error = _term_size(squared, layout, group)
        _add_runs(work.buffer, error, layout, group, sums)


@jit
def _centre(block: np.ndarray, centres: np.ndarray, group: int, centred: np.ndarray) -> Any:
    """Measure the pixels from a group's centre, and return their squared distances to it."""
    lanes, squared = lanes_of(block), spread(block, 0.0)
    for feature in range(len(block)):
        offset = load(block, feature * lanes) - centres[uintp(group), feature]
        store(centred, feature * lanes, offset)
        squared = fma(offset, offset, squared)
    return squared


@jit
def _terms(centred: np.ndarray, less: Any, layout: Layout, group: int, buffer: np.ndarray) -> int:
    """Each constant + slopes·x - `less`. Returns where they end in `buffer`."""
    lanes, bundles = lanes_of(centred), layout.bundles
    slot = 0
    for bundle in range(layout.bundle_start[group], layout.bundle_start[group + 1]):
        # Four terms keep AVX-512's multipliers busy, and more than two spill from AVX2's registers.
        for k in range(0, BUNDLE, 4 if MANY_REGISTERS else 2):
            a, b = bundles[bundle, 0, k] - less, bundles[bundle, 0, k + 1] - less
            c, d = bundles[bundle, 0, 2] - less, bundles[bundle, 0, 3] - less
            for feature in range(layout.depths[bundle]):
                pixels, row = load(centred, feature * lanes), uintp(feature + 1)
                a = fma(pixels, bundles[bundle, row, uintp(k)], a)
                b = fma(pixels, bundles[bundle, row, uintp(k + 1)], b)
                if MANY_REGISTERS:
                    c = fma(pixels, bundles[bundle, row, 2], c)
                    d = fma(pixels, bundles[bundle, row, 3], d)
            store(buffer, slot + k * lanes, a)
            store(buffer, slot + (k + 1) * lanes, b)
            if MANY_REGISTERS:
                store(buffer, slot + 2 * lanes, c)
                store(buffer, slot + 3 * lanes, d)
        slot += BUNDLE * lanes
    return slot


@jit
def _gaussians(buffer: np.ndarray, end: int) -> None:
    # A loop of its own: beside the dot products, the polynomial's constants spill from registers.
    for start in range(0, end, lanes_of(buffer)):
        store(buffer, start, exp2(load(buffer, start)))


@jit
def _bend(buffer: np.ndarray, end: int, layout: Layout) -> None:
    lanes = lanes_of(buffer)
    if layout.curve == TANH:
        for start in range(0, end, lanes):
            growth = exp2(minimum(load(buffer, start) * (2 / math.log(2)), 60.0))
            store(buffer, start, 1.0 - 2.0 / (growth + 1.0))
    elif layout.degree > 1:
        for start in range(0, end, lanes):
            store(buffer, start, power(load(buffer, start), layout.degree))


@jit
def _exponent_error(squared: Any, layout: Layout, group: int) -> Any:
    """A bound on the error e of the group's exponents, and so on their kernel values' relative one.

    No partial sum of an exponent exceeds reach², each of its `features` steps rounds once, and so
    does each step of ‖x‖². The rest covers the rounding of the coordinates. 2**e - 1 ≤ e holds up
    to e = 1; beyond that there is no bound.
    """
    features = layout.centres.shape[1]
    reach = sqrt(squared) + layout.radii[group]
    steps = reach * fma(reach, features + 8, 4 * layout.offsets[group])
    error = fma(squared, features, steps) * layout.roundoff
    return if_greater(1.0, error, error, np.inf)


@jit
def _term_size(squared: Any, layout: Layout, group: int) -> Any:
    """What a term's error is relative to. No partial sum of a term exceeds its reach."""
    length = sqrt(squared) + 1e-18  # The square of anything less may have underflowed.
    reach = fma(length, layout.radii[group], layout.offsets[group])
    return maximum(1.0, reach) if layout.curve == TANH else power(reach, layout.degree)


@jit
def _add_runs(buffer: np.ndarray, error: Any, layout: Layout, group: int, sums: np.ndarray) -> None:
    lanes = lanes_of(buffer)
    slots, weights = layout.term_slot, layout.term_weight
    for run in range(layout.run_start[group], layout.run_start[group + 1]):
        even = odd = spread(buffer, 0.0)
        for term in range(layout.term_start[run], layout.term_start[run + 1], 2):
            this, following = uintp(term), uintp(term + 1)
            even = fma(load(buffer, slots[this]), weights[this], even)
            odd = fma(load(buffer, slots[following]), weights[following], odd)
        total, own = even + odd, layout.run_error[run]
        more = magnitude(total) * (error + own) if layout.curve == GAUSSIAN else error * own
        value = 2 * layout.run_output[run] * lanes
        store(sums, value, load(sums, value) + total)
        store(sums, value + lanes, load(sums, value + lanes) + more)
