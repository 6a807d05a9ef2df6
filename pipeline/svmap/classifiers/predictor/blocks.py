"""Label one block of pixels at a time: one in each vector lane, in float32 or float64 alike.

Beside each decision value goes a bound on its rounding error. A winner is named only where no
error within those bounds could change it.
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
    splat,
    sqrt,
    store,
)

_LOG_ODDS_ERROR = 0.02  # to base 2; it moves a probability by less than 0.007
_NEARLY_ONE = 1 - 2e-6  # leaves room for the error of exp2, and for rounding a distance


class Scratch(NamedTuple):
    """Space for one block of pixels, with a vector in each row."""

    block: np.ndarray  # a row for each feature
    centred: np.ndarray  # likewise
    buffer: np.ndarray  # a row for each member of a group
    sums: np.ndarray  # two rows for each output: the decision value and the bound on its error
    votes: np.ndarray  # three rows for each class: its lowest standing, its highest, its priority


def make_scratch(features: int, classes: int, outputs: int, dtype: Any) -> Scratch:
    lanes = VECTOR_BYTES // np.dtype(dtype).itemsize
    heights = features, features, GROUP_SIZE, 2 * max(outputs, classes), 3 * classes
    return Scratch(*(aligned((height, lanes), dtype) for height in heights))


@jit
def _pack(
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
def _unpack(values: Any, rows: np.ndarray, buffer: np.ndarray, target: np.ndarray) -> None:
    store(buffer, 0, values)
    for lane in range(len(rows)):
        target[uintp(rows[lane])] = buffer[0, lane]


@jit
def _evaluate(layout: Layout, work: Scratch) -> None:
    """Fill `work.sums` for the pixels in `work.block`."""
    lanes, sums = lanes_of(work.block), work.sums
    nearest = splat(sums, 0.0)  # The largest kernel value is at least this.
    for output in range(len(layout.intercepts)):
        store(sums, 2 * output * lanes, layout.intercepts[output])
        store(sums, (2 * output + 1) * lanes, layout.base_error[output])
    for group in range(len(layout.centres)):
        squared = _centre(work.block, layout.centres, group, work.centred)
        if layout.curve == GAUSSIAN:
            end = _terms(work.centred, squared, layout, group, work.buffer)
            _gaussians(work.buffer, end)
            error = _exponent_error(squared, layout, group)
            if len(layout.residuals):
                nearest = maximum(_largest(work.buffer, end) * (_NEARLY_ONE - error), nearest)
        else:
            end = _terms(work.centred, splat(sums, 0.0), layout, group, work.buffer)
            _apply_curve(work.buffer, end, layout)
            error = _term_size(squared, layout, group)
        _add_runs(work.buffer, error, layout, group, sums)
    if len(layout.residuals):
        distance = sqrt(1.0 - nearest * nearest)  # from φ(x) to the line of the nearest landmark
        for output in range(len(layout.residuals)):
            at = (2 * output + 1) * lanes
            store(sums, at, fma(distance, layout.residuals[output], load(sums, at)))


@jit
def _centre(block: np.ndarray, centres: np.ndarray, group: int, centred: np.ndarray) -> Any:
    """Measure the pixels from a group's centre, and return their squared distances to it."""
    lanes, squared = lanes_of(block), splat(block, 0.0)
    for feature in range(len(block)):
        offset = load(block, feature * lanes) - centres[uintp(group), feature]
        store(centred, feature * lanes, offset)
        squared = fma(offset, offset, squared)
    return squared


@jit
def _terms(centred: np.ndarray, less: Any, layout: Layout, group: int, buffer: np.ndarray) -> int:
    """Write each constant + slopes·x - `less`, and return where they end in `buffer`."""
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
def _largest(buffer: np.ndarray, end: int) -> Any:
    largest = load(buffer, 0)
    for start in range(0, end, lanes_of(buffer)):
        largest = maximum(load(buffer, start), largest)
    return largest


@jit
def _apply_curve(buffer: np.ndarray, end: int, layout: Layout) -> None:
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
    """Bound the error e of the group's exponents, and so their kernel values' relative error.

    No partial sum of an exponent exceeds extent², each of its `features` steps rounds once, and so
    does each step of ‖x‖². The rest covers the rounding of the coordinates. 2**e - 1 ≤ e holds up
    to e = 1; beyond that there is no bound.
    """
    features = layout.centres.shape[1]
    extent = sqrt(squared) + layout.radii[group]
    steps = extent * fma(extent, features + 8, 4 * layout.offsets[group])
    error = fma(squared, features, steps) * layout.roundoff
    return if_greater(1.0, error, error, np.inf)


@jit
def _term_size(squared: Any, layout: Layout, group: int) -> Any:
    """Return what a term's error is relative to. No partial sum of it exceeds its extent."""
    length = sqrt(squared) + 1e-18  # The square of anything less may have underflowed.
    extent = fma(length, layout.radii[group], layout.offsets[group])
    return maximum(1.0, extent) if layout.curve == TANH else power(extent, layout.degree)


@jit
def _add_runs(buffer: np.ndarray, error: Any, layout: Layout, group: int, sums: np.ndarray) -> None:
    lanes = lanes_of(buffer)
    slots, weights = layout.term_slot, layout.term_weight
    for run in range(layout.run_start[group], layout.run_start[group + 1]):
        even = odd = splat(buffer, 0.0)
        for term in range(layout.term_start[run], layout.term_start[run + 1], 2):
            this, following = uintp(term), uintp(term + 1)
            even = fma(load(buffer, slots[this]), weights[this], even)
            odd = fma(load(buffer, slots[following]), weights[following], odd)
        total, own = even + odd, layout.run_error[run]
        more = magnitude(total) * (error + own) if layout.curve == GAUSSIAN else error * own
        value = 2 * layout.run_output[run] * lanes
        store(sums, value, load(sums, value) + total)
        store(sums, value + lanes, load(sums, value + lanes) + more)


@jit
def classify(
    samples: np.ndarray,
    rows: np.ndarray,
    space: tuple[np.ndarray, float],
    layout: Layout,
    work: Scratch,
    labels: np.ndarray,
    platt_coef: np.ndarray,
    probabilities: np.ndarray,
) -> None:
    """Set labels[rows] for those rows of (n, features) samples.

    Where no class is proven, the label is ~c, a negative number, for the most promising class c.
    Unless `platt_coef` is empty, it holds each pair's slope and offset, to base 2, and (classes, n)
    `probabilities` are set too. A label then counts as proven only if they are right.
    """
    lanes = lanes_of(work.block)
    for start in range(0, len(rows), lanes):
        these = rows[start : start + lanes]
        _pack(samples, these, space, work.block)
        _evaluate(layout, work)
        if len(layout.pairs):
            _count_votes(work.sums, layout.pairs, work.votes)
        else:
            _rank_scores(work.sums, work.votes)
        winner = _winner(work.votes)
        if len(platt_coef):
            error = _couple(work.sums, platt_coef, len(layout.pairs) > 0, work.votes)
            winner = if_greater(_LOG_ODDS_ERROR, error, winner, -1.0)
            for label in range(len(probabilities)):
                _unpack(load(work.votes, label * lanes), these, work.buffer, probabilities[label])
        _unpack(winner, these, work.buffer, labels)


@jit
def _count_votes(sums: np.ndarray, pairs: np.ndarray, votes: np.ndarray) -> None:
    """Count votes. A pair that is too close to call, or not in `pairs`, may go either way.

    A vote counts M, and class c starts from M - 1 - c, which settles ties as LIBSVM does. A class's
    priority is its lowest decision value against another class.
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
        _add_vote(votes, pairs[pair, 0] * lanes, most, worst, won, lost, value)
        _add_vote(votes, pairs[pair, 1] * lanes, most, worst, lost, won, 0.0 - value)


@jit
def _add_vote(
    votes: np.ndarray, at: int, most: int, worst: int, won: Any, lost: Any, value: Any
) -> None:
    store(votes, at, load(votes, at) + won)
    store(votes, most + at, load(votes, most + at) - lost)
    store(votes, worst + at, minimum(value, load(votes, worst + at)))


@jit
def _rank_scores(sums: np.ndarray, votes: np.ndarray) -> None:
    lanes, classes = lanes_of(sums), len(votes) // 3
    for label in range(classes):
        value, bound = load(sums, 2 * label * lanes), load(sums, (2 * label + 1) * lanes)
        store(votes, label * lanes, value - bound)
        store(votes, (classes + label) * lanes, minimum(value + bound, np.inf))  # NaN too
        store(votes, (2 * classes + label) * lanes, value)


@jit
def _winner(votes: np.ndarray) -> Any:
    """Find the class whose lowest standing beats every other's highest, or else ~c by priority."""
    lanes, classes = lanes_of(votes), len(votes) // 3
    winner = likeliest = splat(votes, -1.0)
    best = runner_up = best_priority = splat(votes, -np.inf)
    for label in range(classes):
        lowest, priority = load(votes, label * lanes), load(votes, (2 * classes + label) * lanes)
        winner, best = if_greater(lowest, best, label, winner), maximum(lowest, best)
        likeliest = if_greater(priority, best_priority, ~label, likeliest)
        best_priority = maximum(priority, best_priority)
    for label in range(classes):
        highest = load(votes, (classes + label) * lanes)
        runner_up = maximum(if_greater(magnitude(winner - label), 0.0, highest, -np.inf), runner_up)
    return if_greater(best, runner_up, winner, likeliest)


@jit
def _couple(sums: np.ndarray, platt_coef: np.ndarray, by_vote: bool, shares: np.ndarray) -> Any:
    """Put each class's probability in its row of `shares`. Returns the worst error of a log-odds.

    With the odds o of each other class against it, a class gets 1 / (1 + Σ o), normalised.
    """
    lanes, classes = lanes_of(sums), len(shares) // 3
    for label in range(classes):
        store(shares, label * lanes, 1.0)
    pair, error = 0, splat(sums, 0.0)
    for first in range(classes):
        for second in range(first + 1, classes):
            at = 2 * (pair if by_vote else first) * lanes
            value, bound = load(sums, at), load(sums, at + lanes)
            if not by_vote:
                value = value - load(sums, 2 * second * lanes)
                bound = bound + load(sums, (2 * second + 1) * lanes)
            odds = exp2(
                minimum(maximum(fma(value, platt_coef[pair, 0], platt_coef[pair, 1]), -50.0), 50.0)
            )
            store(shares, first * lanes, load(shares, first * lanes) + 1.0 / odds)
            store(shares, second * lanes, load(shares, second * lanes) + odds)
            error = maximum(minimum(bound * platt_coef[pair, 0], np.inf), error)
            pair += 1
    total = splat(sums, 0.0)
    for label in range(classes):
        store(shares, label * lanes, 1.0 / load(shares, label * lanes))
        total = total + load(shares, label * lanes)
    for label in range(classes):
        store(shares, label * lanes, load(shares, label * lanes) / total)
    return error
