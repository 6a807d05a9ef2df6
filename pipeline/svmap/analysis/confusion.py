"""Confusion matrices, and accuracies whose intervals allow for pixels that come in regions."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy.special import stdtrit

from svmap.analysis.estimates import AccuracyMetrics, Estimate

# Regions are pooled by hash into this many groups, to bound memory. Independent regions stay
# independent when pooled at random, so the intervals hold.
_GROUPS = 1 << 16

# Gives the share Σ hits / Σ cases, from two masks over the entries of a tally.
Ratio = Callable[[np.ndarray, np.ndarray], Estimate | None]


class GroupedConfusion:
    """Pixel counts by group, mapped class and reference class. Classes are 0 … size-1."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._parts = [(np.empty(0, np.int64), np.empty(0, np.int64))]

    def add(self, groups: np.ndarray, mapped: np.ndarray, reference: np.ndarray) -> Self:
        keys = ((groups % _GROUPS).astype(np.int64) * self.size + mapped) * self.size + reference
        self._parts.append(np.unique(keys, return_counts=True))
        if sum(len(keys) for keys, _ in self._parts[1:]) > len(self._parts[0][0]):
            self._merge()
        return self

    def entries(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Return parallel arrays of group, mapped class, reference class and count."""
        keys, counts = self._merge()
        groups, mapped, reference = np.unravel_index(keys, (_GROUPS, self.size, self.size))
        return groups, mapped, reference, counts

    def _merge(self) -> tuple[np.ndarray, np.ndarray]:
        if len(self._parts) > 1:
            keys, counts = map(np.concatenate, zip(*self._parts, strict=True))
            keys, at = np.unique(keys, return_inverse=True)
            self._parts = [(keys, np.bincount(at, counts).astype(np.int64))]
        return self._parts[0]


def accuracy_metrics(tally: GroupedConfusion, ratio: Ratio | None = None) -> AccuracyMetrics:
    """By default each pixel counts alike, and each group is one independent draw."""
    groups, mapped, reference, counts = tally.entries()

    def clustered(hits: np.ndarray, cases: np.ndarray) -> Estimate | None:
        own, sizes = np.unique(groups[cases], return_inverse=True)[1], counts[cases]
        return _share(np.bincount(own, sizes * hits[cases]), np.bincount(own, sizes))

    ratio, right, classes = ratio or clustered, mapped == reference, range(tally.size)
    overall = ratio(right, counts > 0)
    assert overall is not None
    matrix = np.zeros((tally.size, tally.size), np.int64)
    np.add.at(matrix, (mapped, reference), counts)
    return AccuracyMetrics(
        accuracy=overall.value,
        interval=overall.interval,
        standard_error=overall.standard_error,
        confusion=matrix.tolist(),
        users=[ratio(right, mapped == k) for k in classes],
        producers=[ratio(right, reference == k) for k in classes],
        f1=[_f1(ratio(right, (mapped == k) | (reference == k))) for k in classes],
    )


def metrics_of_matrix(matrix: Any) -> AccuracyMetrics:
    """Without the regions there are no intervals."""
    counts = np.array(matrix, np.int64)
    mapped, reference = np.indices(counts.shape).reshape(2, -1).repeat(counts.ravel(), axis=1)
    return accuracy_metrics(GroupedConfusion(len(counts)).add(0 * mapped, mapped, reference))


def _share(hits: np.ndarray, sizes: np.ndarray) -> Estimate | None:
    """Give Wilson's interval for as many independent pixels as would vary like these regions."""
    count, total = len(sizes), sizes.sum()
    if count < 2:
        return Estimate(value=hits.sum() / total) if count else None
    share = hits.sum() / total
    variance = count / (count - 1) * np.square(hits - share * sizes).sum() / total**2
    # Both are 1 / pixels. With few regions that show the rarer outcome, the variance says little,
    # and the worst case counts for more: that each region is right or wrong as a whole.
    seen = max(1 / total, variance / max(share * (1 - share), 1e-300))
    worst, telling = np.square(sizes).sum() / total**2, min(np.sum(hits > 0), np.sum(hits < sizes))
    weight = stdtrit(count - 1, 0.975) ** 2 * (telling * seen + worst) / (telling + 1)
    centre, spread = share + weight / 2, np.sqrt(weight * share * (1 - share) + weight**2 / 4)
    low, high = (centre - spread) / (1 + weight), (centre + spread) / (1 + weight)
    return Estimate(value=share, interval=(max(0, min(low, share)), min(1, max(high, share))))


def _f1(overlap: Estimate | None) -> Estimate | None:
    """F1 rises with the share J of a class's union that is its intersection: F1 = 2J / (1 + J)."""
    if overlap is None:
        return None
    value, *ends = (2 * j / (1 + j) for j in (overlap.value, *(overlap.interval or ())))
    return Estimate(value=value, interval=(ends[0], ends[1]) if ends else None)
