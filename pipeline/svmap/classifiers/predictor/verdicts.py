"""From decision values to labels and probabilities.

A winner is named only where no rounding error within the bounds could change it.
"""

from typing import Any

import numpy as np

from svmap.classifiers.predictor.layout import Layout
from svmap.classifiers.predictor.values import Scratch, evaluate, pack, unpack
from svmap.simd import (
    exp2,
    fma,
    if_greater,
    jit,
    lanes_of,
    load,
    magnitude,
    maximum,
    minimum,
    spread,
    store,
)

_DOUBT = 0.02  # in a log-odds to base 2, which moves a probability by less than 0.007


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
    Unless `platt_coef` is empty, it holds each pair's slope and offset, to base 2, and the columns of
    (classes, n) `probabilities` are set too. A label then counts as proven only if they are right.
    """
    lanes = lanes_of(work.block)
    for start in range(0, len(rows), lanes):
        these = rows[start : start + lanes]
        pack(samples, these, space, work.block)
        evaluate(layout, work)
        if len(layout.pairs):
            _count_votes(work.sums, layout.pairs, work.votes)
        else:
            _rank_scores(work.sums, work.votes)
        verdict = _verdict(work.votes)
        if len(platt_coef):
            doubt = _couple(work.sums, platt_coef, len(layout.pairs) > 0, work.votes)
            verdict = if_greater(_DOUBT, doubt, verdict, -1.0)
            for label in range(len(probabilities)):
                unpack(load(work.votes, label * lanes), these, work.buffer, probabilities[label])
        unpack(verdict, these, work.buffer, labels)


@jit
def _count_votes(sums: np.ndarray, pairs: np.ndarray, votes: np.ndarray) -> None:
    """A pair that is too close to call, or is not in `pairs`, may go either way.

    A vote counts M, and class c starts from M - 1 - c, which settles ties as LIBSVM does. A class's
    promise is its worst duel.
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


@jit
def _tally(
    votes: np.ndarray, at: int, most: int, worst: int, won: Any, lost: Any, lead: Any
) -> None:
    store(votes, at, load(votes, at) + won)
    store(votes, most + at, load(votes, most + at) - lost)
    store(votes, worst + at, minimum(lead, load(votes, worst + at)))


@jit
def _rank_scores(sums: np.ndarray, votes: np.ndarray) -> None:
    lanes, classes = lanes_of(sums), len(votes) // 3
    for label in range(classes):
        value, bound = load(sums, 2 * label * lanes), load(sums, (2 * label + 1) * lanes)
        store(votes, label * lanes, value - bound)
        store(votes, (classes + label) * lanes, minimum(value + bound, np.inf))  # NaN too
        store(votes, (2 * classes + label) * lanes, value)


@jit
def _verdict(votes: np.ndarray) -> Any:
    """The class whose lowest standing beats every other's highest. Else ~c, by promise."""
    lanes, classes = lanes_of(votes), len(votes) // 3
    winner = hopeful = spread(votes, -1.0)
    best = rival = best_promise = spread(votes, -np.inf)
    for label in range(classes):
        lowest, promise = load(votes, label * lanes), load(votes, (2 * classes + label) * lanes)
        winner, best = if_greater(lowest, best, label, winner), maximum(lowest, best)
        hopeful = if_greater(promise, best_promise, ~label, hopeful)
        best_promise = maximum(promise, best_promise)
    for label in range(classes):
        highest = load(votes, (classes + label) * lanes)
        rival = maximum(if_greater(magnitude(winner - label), 0.0, highest, -np.inf), rival)
    return if_greater(best, rival, winner, hopeful)


@jit
def _couple(sums: np.ndarray, platt_coef: np.ndarray, by_vote: bool, shares: np.ndarray) -> Any:
    """Put each class's probability in its row of `shares`. Returns the worst error of a log-odds.

    With the odds o of each other class against it, a class gets 1 / (1 + Σ o), normalised.
    """
    lanes, classes = lanes_of(sums), len(shares) // 3
    for label in range(classes):
        store(shares, label * lanes, 1.0)
    pair, doubt = 0, spread(sums, 0.0)
    for first in range(classes):
        for second in range(first + 1, classes):
            at = 2 * (pair if by_vote else first) * lanes
            lead, bound = load(sums, at), load(sums, at + lanes)
            if not by_vote:
                lead = lead - load(sums, 2 * second * lanes)
                bound = bound + load(sums, (2 * second + 1) * lanes)
            ahead = exp2(
                minimum(maximum(fma(lead, platt_coef[pair, 0], platt_coef[pair, 1]), -50.0), 50.0)
            )
            store(shares, first * lanes, load(shares, first * lanes) + 1.0 / ahead)
            store(shares, second * lanes, load(shares, second * lanes) + ahead)
            doubt = maximum(minimum(bound * platt_coef[pair, 0], np.inf), doubt)
            pair += 1
    whole = spread(sums, 0.0)
    for label in range(classes):
        store(shares, label * lanes, 1.0 / load(shares, label * lanes))
        whole = whole + load(shares, label * lanes)
    for label in range(classes):
        store(shares, label * lanes, load(shares, label * lanes) / whole)
    return doubt
