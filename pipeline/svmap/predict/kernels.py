"""The prediction kernel: one pixel per vector lane, in float32 or float64 alike.

Beside each decision value it keeps a bound on that value's rounding error, and it names a winner
only where no error within the bounds could change the vote.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import uintp

from svmap.predict.layout import BUNDLE, GROUP_SIZE, Layout
from svmap.predict.simd import (
    VECTOR_BYTES,
    aligned,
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


class Scratch(NamedTuple):
    """Space for one block of pixels, with a vector in each row."""

    block: np.ndarray  # a row for each feature
    centred: np.ndarray  # likewise
    buffer: np.ndarray  # a row for each member of a group
    sums: np.ndarray  # two rows for each pair: the decision value and the bound on its error
    votes: np.ndarray  # three rows for each class: fewest votes, most votes, and worst duel


def scratch(features: int, classes: int, dtype: Any) -> Scratch:
    lanes = VECTOR_BYTES // np.dtype(dtype).itemsize
    heights = features, features, GROUP_SIZE, classes * (classes - 1), 3 * classes
    return Scratch(*(aligned((height, lanes), dtype) for height in heights))


@kernel
def classify(
    samples: np.ndarray,
    rows: np.ndarray,
    space: tuple[np.ndarray, float],
    layout: Layout,
    work: Scratch,
    labels: np.ndarray,
) -> None:
    """Set labels[rows] for those rows of (n, features) samples.

    Where no class is proven, the label is ~c, a negative number, for the most promising class c.
    """
    lanes, sums = lanes_of(work.block), work.sums
    for start in range(0, len(rows), lanes):
        these = rows[start : start + lanes]
        _pack(samples, these, space, work.block)
        for pair in range(len(layout.intercepts)):
            store(sums, 2 * pair * lanes, layout.intercepts[pair])
            store(sums, (2 * pair + 1) * lanes, layout.base_error[pair])
        for group in range(len(layout.centres)):
            squared = _centre(work.block, layout.centres, group, work.centred)
            first, last = layout.bundle_start[group], layout.bundle_start[group + 1]
            _kernel_values(work.centred, squared, layout.bundles, first, last, work.buffer)
            _add_runs(work.buffer, _exponent_error(squared, layout, group), layout, group, sums)
        _count_votes(sums, layout.pairs, work.votes)
        _unpack(_verdict(work.votes), these, work.buffer, labels)


@kernel
def best_scores(
    samples: np.ndarray,
    space: tuple[np.ndarray, float],
    weights: np.ndarray,
    rows: np.ndarray,
    work: Scratch,
    labels: np.ndarray,
) -> None:
    """Set labels[rows] to ~c for the highest linear score. `weights` is (classes, 1 + features)."""
    lanes = lanes_of(work.block)
    for start in range(0, len(rows), lanes):
        these = rows[start : start + lanes]
        _pack(samples, these, space, work.block)
        best, winner = spread(work.block, -np.inf), spread(work.block, -1.0)
        for label in range(len(weights)):
            score = spread(work.block, weights[label, 0])
            for feature in range(len(work.block)):
                score = fma(load(work.block, feature * lanes), weights[label, feature + 1], score)
            winner = if_greater(score, best, ~label, winner)
            best = maximum(score, best)
        _unpack(winner, these, work.buffer, labels)


@kernel
def _pack(
    samples: np.ndarray, rows: np.ndarray, space: tuple[np.ndarray, float], block: np.ndarray
) -> None:
    origin, scale = space
    for feature in range(len(origin)):
        shift = origin[feature]
        for lane in range(len(rows)):
            block[feature, lane] = (samples[uintp(rows[lane]), feature] - shift) * scale


@kernel
def _unpack(values: Any, rows: np.ndarray, buffer: np.ndarray, labels: np.ndarray) -> None:
    store(buffer, 0, values)
    for lane in range(len(rows)):
        labels[uintp(rows[lane])] = buffer[0, lane]


@kernel
def _centre(block: np.ndarray, centres: np.ndarray, group: int, centred: np.ndarray) -> Any:
    """Measure the pixels from a group's centre, and return their squared distances to it."""
    lanes, squared = lanes_of(block), spread(block, 0.0)
    for feature in range(len(block)):
        offset = load(block, feature * lanes) - centres[uintp(group), feature]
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
def _count_votes(sums: np.ndarray, pairs: np.ndarray, votes: np.ndarray) -> None:
    """A pair that is too close to call, or is not in `pairs`, may go either way.

    A vote counts M, and class c starts from M - 1 - c, which settles ties as LIBSVM does.
    """
    lanes, classes = lanes_of(sums), len(votes) // 3
    most, worst = classes * lanes, 2 * classes * lanes
    for label in range(classes):
        store(votes, label * lanes, classes - 1 - label)
        store(votes, most + label * lanes, classes * classes - 1 - label)
        store(votes, worst + label * lanes, np.inf)
    for pair in range(len(pairs)):
        value, bound = load(sums, 2 * pair * lanes), load(sums, (2 * pair + 1) * lanes)
        won = if_greater(value, bound, classes, 0.0)
        lost = if_greater(0.0 - value, bound, classes, 0.0)
        _tally(votes, pairs[pair, 0] * lanes, most, worst, won, lost, value)
        _tally(votes, pairs[pair, 1] * lanes, most, worst, lost, won, 0.0 - value)


@kernel
def _tally(
    votes: np.ndarray, at: int, most: int, worst: int, won: Any, lost: Any, lead: Any
) -> None:
    store(votes, at, load(votes, at) + won)
    store(votes, most + at, load(votes, most + at) - lost)
    so_far = load(votes, worst + at)
    store(votes, worst + at, if_greater(so_far, lead, lead, so_far))


@kernel
def _verdict(votes: np.ndarray) -> Any:
    """The class whose fewest votes beat every other's most. Else ~c, for the best worst duel."""
    lanes, classes = lanes_of(votes), len(votes) // 3
    best = winner = rival = hopeful = spread(votes, -1.0)
    best_duel = spread(votes, -np.inf)
    for label in range(classes):
        fewest, duel = load(votes, label * lanes), load(votes, (2 * classes + label) * lanes)
        winner, best = if_greater(fewest, best, label, winner), maximum(fewest, best)
        hopeful, best_duel = if_greater(duel, best_duel, ~label, hopeful), maximum(duel, best_duel)
    for label in range(classes):
        most = load(votes, (classes + label) * lanes)
        rival = maximum(if_greater(magnitude(winner - label), 0.0, most, -1.0), rival)
    return if_greater(best, rival, winner, hopeful)
