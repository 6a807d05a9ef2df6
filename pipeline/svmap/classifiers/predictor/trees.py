"""Predict a forest for 1,024 pixels at once, with one bit for each pixel.

A set of pixels is one vector of bits. For every threshold in the forest, a table holds the set that
lies at or below it. A split then divides its pixels with two bitwise operations, so a tree costs
the same whatever paths the pixels take.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import uintp

from svmap.classifiers.forest import LEAF, Forest
from svmap.parallel import in_chunks
from svmap.simd import SINGLE_LANES, aligned, jit, load, store

_WORDS = SINGLE_LANES  # of 32 bits, in a set
_PIXELS = 32 * _WORDS


class _Program(NamedTuple):
    """A forest as steps on numbered sets: one for each class, the mixed leaves, and the nodes."""

    thresholds: np.ndarray  # Each feature's ascend, and end with infinity.
    feature_start: np.ndarray  # (features + 1,) positions in `thresholds`
    splits: np.ndarray  # (splits, 4): the threshold, the set to divide, and where its parts go
    split_start: np.ndarray  # (trees + 1,)
    root_sets: np.ndarray  # (trees,)
    mixed_shares: np.ndarray  # (mixed leaves, M)
    mixed_start: np.ndarray  # (trees + 1,)


class _Work(NamedTuple):
    """Space for one block of pixels. The float32 rows of _WORDS are sets."""

    table: np.ndarray  # the distinct sets of pixels that lie at or below a threshold
    rows: np.ndarray  # each threshold's row of the table
    ranks: np.ndarray  # each pixel's lowest threshold that it is not over
    sets: np.ndarray
    counters: np.ndarray  # for each class, a set for each binary digit of its whole votes
    votes: np.ndarray  # (M + 1, _PIXELS). The last row counts visits to mixed leaves.


class ForestPredictor:
    """Gives scikit-learn's labels. Safe to share between threads."""

    def __init__(self, forest: Forest) -> None:
        self.classifier = forest
        self._program, self._n_sets = _compile(forest)

    def __call__(self, samples: np.ndarray, threads: int = 1) -> np.ndarray:
        return self.with_probabilities(samples, None, threads)[0]

    def with_probabilities(
        self, samples: np.ndarray, _: Any, threads: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """Predict (n,) int16 labels and (M, n) float32 probabilities, which need no calibration."""
        forest, program = self.classifier, self._program
        if samples.shape[1] < len(program.feature_start) - 1:
            raise ValueError(f"The forest takes more than {samples.shape[1]} features.")
        labels = np.full(len(samples), -1, np.int16)
        shares = np.empty((forest.n_classes, len(samples)), np.float32)
        features = np.ascontiguousarray(samples.T, np.float32)

        def predict(rows: range) -> None:
            _classify(features, rows.start, rows.stop, program, self._work(), labels, shares)
            if len(tied := rows.start + np.flatnonzero(labels[rows.start : rows.stop] < 0)):
                exact = forest.decision_values(samples[tied])
                labels[tied], shares[:, tied] = exact.argmax(axis=1), exact.T

        in_chunks(len(samples), threads, predict)
        return labels, shares

    def _work(self) -> _Work:
        program, classes = self._program, self.classifier.n_classes
        table = np.minimum(np.diff(program.feature_start), _PIXELS).sum() + len(
            program.feature_start
        )
        return _Work(
            table=aligned((table, _WORDS), np.float32),
            rows=np.empty(len(program.thresholds), np.uint32),
            ranks=np.empty(_PIXELS, np.uint32),
            sets=aligned((self._n_sets, _WORDS), np.float32),
            counters=aligned((classes * len(program.root_sets).bit_length(), _WORDS), np.float32),
            votes=aligned((classes + 1, _PIXELS), np.float32),
        )


def _compile(forest: Forest) -> tuple[_Program, int]:
    """Return the program, and how many sets it needs."""
    links, classes, is_leaf = forest.links, forest.n_classes, forest.split_features == LEAF
    splits, mixed = np.flatnonzero(~is_leaf), np.flatnonzero(is_leaf & (links >= classes))
    bounds = np.append(forest.roots, len(links))
    mixed_start = np.searchsorted(mixed, bounds)

    sets, level, free = links.copy(), forest.roots, classes + np.diff(mixed_start).max()
    sets[mixed] = classes + np.arange(len(mixed)) - mixed_start[:-1].repeat(np.diff(mixed_start))
    sides = np.zeros(len(level), np.int64)
    while len(level := level[(inner := ~is_leaf[level])]):
        sets[level] = free + sides[inner]  # Depth first, each depth needs only two.
        level, sides = np.r_[level + 1, links[level]], np.repeat([0, 1], len(level))
        free += 2

    # Complex numbers sort by feature, and then by threshold.
    features = forest.split_features.max() + 1
    keys = np.r_[forest.split_features[splits], np.arange(features)].astype(np.complex128)
    keys.imag = np.r_[forest.thresholds[splits], np.full(features, np.inf)]
    distinct, rows = np.unique(keys, return_inverse=True)
    steps = (_WORDS * sets[nodes] for nodes in (splits, splits + 1, links[splits]))
    program = _Program(
        thresholds=distinct.imag.astype(np.float32),
        feature_start=np.searchsorted(distinct.real, np.arange(features + 1)),
        splits=np.column_stack([rows[: len(splits)], *steps]).astype(np.uint32),
        split_start=np.searchsorted(splits, bounds),
        root_sets=sets[forest.roots],
        mixed_shares=forest.leaf_shares[links[mixed]].astype(np.float32),
        mixed_start=mixed_start,
    )
    return program, int(free)


@jit
def _classify(
    features: np.ndarray,
    start: int,
    stop: int,
    program: _Program,
    work: _Work,
    labels: np.ndarray,
    shares: np.ndarray,
) -> None:
    """Set those pixels' shares, and their labels unless rounding could change the winner."""
    trees, classes = len(program.root_sets), len(shares)
    sets, counters, votes = work.sets, work.counters, work.votes
    digits, doubt = len(counters) // classes, trees * trees * 2.0**-22
    for first in range(start, stop, _PIXELS):
        count = min(_PIXELS, stop - first)
        _fill_table(features, first, count, program, work)
        for at in range(0, counters.size, _WORDS):
            store(counters, at, 0.0)
        for at in range(0, votes.size, _WORDS):
            store(votes, at, 0.0)
        for tree in range(trees):
            _divide(program, tree, work)
            _count(sets, counters, classes)
            for leaf in range(program.mixed_start[tree], program.mixed_start[tree + 1]):
                own = classes + leaf - program.mixed_start[tree]
                for label in range(classes):
                    share = program.mixed_shares[leaf, label]
                    if share:
                        _add(sets.view(np.uint32), own, share, votes, label)
                _add(sets.view(np.uint32), own, np.float32(1), votes, classes)
                store(sets, own * _WORDS, 0.0)
        for row in range(len(counters)):
            _add(counters.view(np.uint32), row, np.float32(1 << row % digits), votes, row // digits)
        for pixel in range(count):
            winner, most, second = 0, np.float32(-1), np.float32(-1)
            for label in range(classes):
                own_votes = votes[label, pixel]
                shares[label, uintp(first + pixel)] = own_votes / np.float32(trees)
                winner = label if own_votes > most else winner
                second, most = max(second, min(most, own_votes)), max(most, own_votes)
            is_sure = most - second > doubt or not votes[classes, pixel]
            labels[uintp(first + pixel)] = winner if is_sure else -1


@jit
def _fill_table(
    features: np.ndarray, first: int, count: int, program: _Program, work: _Work
) -> None:
    """Put each pixel in the set of the lowest threshold that it is not over, and of all above."""
    table, rows, ranks, thresholds = work.table, work.rows, work.ranks, program.thresholds
    bits, empty = table.view(np.uint32), 0
    for feature in range(len(program.feature_start) - 1):
        low, end = program.feature_start[feature], program.feature_start[feature + 1]
        for pixel in range(count):
            ranks[pixel] = low
        size = end - low
        while size > 1:  # a binary search, of all the pixels side by side
            half = size // 2
            for pixel in range(count):
                rank, value = ranks[pixel], features[feature, uintp(first + pixel)]
                ranks[pixel] = rank + half * (thresholds[uintp(rank + half - 1)] < value)
            size -= half
        for rank in range(uintp(low), uintp(end)):
            rows[rank] = 0
        for pixel in range(count):
            rows[ranks[pixel]] = 1
        last = empty  # Thresholds with no pixel between them share a row.
        for rank in range(uintp(low), uintp(end)):
            last += rows[rank]
            rows[rank] = last
        for row in range(empty, last + 1):
            store(table, row * _WORDS, 0.0)
        for pixel in range(count):
            bits[rows[ranks[pixel]], uintp(pixel >> 5)] |= 1 << (pixel & 31)
        so_far = load(table, empty * _WORDS)
        for row in range(empty + 1, last + 1):
            so_far = so_far | load(table, row * _WORDS)
            store(table, row * _WORDS, so_far)
        empty = last + 1


@jit
def _divide(program: _Program, tree: int, work: _Work) -> None:
    """Send every pixel down a tree. Only the sets of its leaves are left with any."""
    sets, table, rows, splits = work.sets, work.table, work.rows, program.splits
    bits = sets.view(np.uint32)
    for word in range(_WORDS):
        bits[program.root_sets[tree], word] = 0xFFFFFFFF
    for split in range(uintp(program.split_start[tree]), uintp(program.split_start[tree + 1])):
        own, low, high = splits[split, 1], splits[split, 2], splits[split, 3]
        pixels = load(sets, own)
        below = pixels & load(table, rows[splits[split, 0]] * _WORDS)
        store(sets, own, 0.0)
        store(sets, low, load(sets, low) | below)
        store(sets, high, load(sets, high) | (pixels ^ below))


@jit
def _count(sets: np.ndarray, counters: np.ndarray, classes: int) -> None:
    """Move each class's set into its count of votes, which has a set for each binary digit."""
    span = counters.size // classes
    for label in range(classes):
        carry = load(sets, label * _WORDS)
        store(sets, label * _WORDS, 0.0)
        for at in range(label * span, (label + 1) * span, _WORDS):
            digit = load(counters, at)
            store(counters, at, digit ^ carry)
            carry = digit & carry


@jit
def _add(sets: np.ndarray, own: int, weight: float, votes: np.ndarray, label: int) -> None:
    """Add `weight` to a class's votes, for each pixel in a set."""
    for word in range(_WORDS):
        bits = sets[uintp(own), word]
        if bits:
            for bit in range(32):
                votes[uintp(label), uintp(32 * word + bit)] += weight * np.float32(bits >> bit & 1)
