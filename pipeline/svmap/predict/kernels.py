"""The prediction kernel: one pixel per vector lane, in float32 or float64 alike.

Beside each decision value it keeps a bound on that value's rounding error, and it names a winner
only where no error within the bounds could change the vote.
"""

from typing import Any

import numpy as np
from numba import uintp

from svmap.predict.layout import BUNDLE, Layout
from svmap.predict.simd import (
    exp2,
    fma,
    if_greater,
    kernel,
    lanes_of,
    load,
    magnitude,
    maximum,
    spread,
    sqrt,
    store,
)

UNDECIDED = -1


@kernel
def pack(
    samples: np.ndarray, rows: np.ndarray, origin: np.ndarray, scale: float, blocks: np.ndarray
) -> None:
    """Copy `rows` of (n, features) samples into (blocks, features, lanes), in kernel space."""
    lanes = blocks.shape[2]
    for first in range(0, len(rows), lanes):
        block = uintp(first // lanes)
        for feature in range(len(origin)):
            shift = origin[feature]
            for lane in range(min(lanes, len(rows) - first)):
                row = uintp(rows[uintp(first + lane)])
                blocks[block, feature, lane] = (samples[row, feature] - shift) * scale


@kernel
def classify_blocks(
    blocks: np.ndarray,
    layout: Layout,
    centred: np.ndarray,
    buffer: np.ndarray,
    sums: np.ndarray,
    votes: np.ndarray,
    labels: np.ndarray,
) -> None:
    """Write each packed pixel's class, or UNDECIDED, to the flat float array `labels`.

    The arrays between are scratch space, a vector to a row: `centred` for each feature, `buffer`
    for each member of a group, `sums` two for each pair and `votes` two for each class.
    """
    lanes = lanes_of(blocks)
    for block in range(len(blocks)):
        for pair in range(len(layout.intercepts)):
            store(sums, 2 * pair * lanes, layout.intercepts[pair])
            store(sums, (2 * pair + 1) * lanes, layout.base_error[pair])
        for group in range(len(layout.centres)):
            squared = _centre(blocks, block, layout.centres, group, centred)
            first, last = layout.bundle_start[group], layout.bundle_start[group + 1]
            _kernel_values(centred, squared, layout.bundles, first, last, buffer)
            _add_runs(buffer, _exponent_error(squared, layout, group), layout, group, sums)
        store(labels, block * lanes, _certain_winner(sums, layout.pairs, votes))


@kernel
def _centre(
    blocks: np.ndarray, block: int, centres: np.ndarray, group: int, centred: np.ndarray
) -> Any:
    """Measure the pixels from a group's centre, and return their squared distances to it."""
    lanes, features = lanes_of(blocks), centres.shape[1]
    squared = spread(blocks, 0.0)
    for feature in range(features):
        offset = load(blocks, (block * features + feature) * lanes) - centres[uintp(group), feature]
        store(centred, feature * lanes, offset)
        squared = fma(offset, offset, squared)
    return squared


@kernel
def _kernel_values(
    centred: np.ndarray,
    squared: Any,
    bundles: np.ndarray,
    first: int,
    last: int,
    buffer: np.ndarray,
) -> None:
    lanes = lanes_of(centred)
    slot = 0
    for bundle in range(first, last):
        a = bundles[bundle, 0, 0] - squared
        b = bundles[bundle, 0, 1] - squared
        for feature in range(len(centred)):
            pixels, row = load(centred, feature * lanes), uintp(feature + 1)
            a = fma(pixels, bundles[bundle, row, 0], a)
            b = fma(pixels, bundles[bundle, row, 1], b)
        store(buffer, slot, a)
        store(buffer, slot + lanes, b)
        slot += BUNDLE * lanes
    # A loop of its own: beside the dot products, the polynomial's constants spill from registers.
    for start in range(0, slot, lanes):
        store(buffer, start, exp2(load(buffer, start)))


@kernel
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


@kernel
def _add_runs(buffer: np.ndarray, error: Any, layout: Layout, group: int, sums: np.ndarray) -> None:
    lanes = lanes_of(buffer)
    slots, weights = layout.term_slot, layout.term_weight
    for run in range(layout.run_start[group], layout.run_start[group + 1]):
        even = odd = spread(buffer, 0.0)
        for term in range(layout.term_start[run], layout.term_start[run + 1], 2):
            this, following = uintp(term), uintp(term + 1)
            even = fma(load(buffer, slots[this]), weights[this], even)
            odd = fma(load(buffer, slots[following]), weights[following], odd)
        total = even + odd
        value = 2 * layout.run_pair[run] * lanes
        bound = value + lanes
        store(sums, value, load(sums, value) + total)
        store(sums, bound, fma(magnitude(total), error + layout.run_error[run], load(sums, bound)))


@kernel
def _certain_winner(sums: np.ndarray, pairs: np.ndarray, votes: np.ndarray) -> Any:
    """The class whose fewest possible votes beat every other's most, else UNDECIDED.

    A vote counts M, and class c starts from M - 1 - c, which settles ties as LIBSVM does.
    """
    lanes, classes = lanes_of(sums), len(votes) // 2
    most = classes * lanes
    for label in range(classes):
        store(votes, label * lanes, classes - 1 - label)
        store(votes, most + label * lanes, classes * classes - 1 - label)
    for pair in range(len(pairs)):
        value, bound = load(sums, 2 * pair * lanes), load(sums, (2 * pair + 1) * lanes)
        first, second = pairs[pair, 0] * lanes, pairs[pair, 1] * lanes
        won = if_greater(value, bound, classes, 0.0)
        lost = if_greater(0.0 - value, bound, classes, 0.0)
        store(votes, first, load(votes, first) + won)
        store(votes, second, load(votes, second) + lost)
        store(votes, most + first, load(votes, most + first) - lost)
        store(votes, most + second, load(votes, most + second) - won)

    best = winner = spread(sums, -1.0)
    for label in range(classes):
        fewest = load(votes, label * lanes)
        winner = if_greater(fewest, best, label, winner)
        best = maximum(fewest, best)
    rival = spread(sums, -1.0)
    for label in range(classes):
        others = if_greater(magnitude(winner - label), 0.0, load(votes, most + label * lanes), -1.0)
        rival = maximum(others, rival)
    return if_greater(best, rival, winner, UNDECIDED)
