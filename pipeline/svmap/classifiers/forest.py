"""A random forest as plain arrays."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numba import uintp

from svmap.simd import jit

LEAF = -1


@dataclass(frozen=True, eq=False)
class Forest:
    """The class with the highest mean share in the trees' leaves wins.

    Nodes are listed tree after tree, depth first. A sample goes to the next node if its feature, in
    float32, is at most the threshold, and else follows the link.
    """

    roots: np.ndarray  # (trees,)
    split_features: np.ndarray  # (nodes,), or LEAF
    thresholds: np.ndarray  # (nodes,) float32
    links: np.ndarray  # (nodes,): a split's second child, or a leaf's row of `leaf_shares`
    leaf_shares: np.ndarray  # (rows, M). Row k, for the first M, is a leaf of class k alone.

    by_vote = False

    @classmethod
    def from_sklearn(cls, fitted: Any) -> Self:
        trees = [estimator.tree_ for estimator in fitted.estimators_]
        sizes = [tree.node_count for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]])
        features, exact, links = (
            np.concatenate([getattr(tree, name) for tree in trees])
            for name in ("feature", "threshold", "children_right")
        )
        leaves, links = links < 0, links + np.repeat(roots, sizes)
        shares = np.vstack([tree.value[tree.children_right < 0, 0] for tree in trees])
        mixed, classes = shares.max(axis=1) < 1, shares.shape[1]
        links[leaves] = np.where(mixed, classes + mixed.cumsum() - 1, shares.argmax(axis=1))
        nearest = exact.astype(np.float32)
        below = np.where(nearest > exact, np.nextafter(nearest, np.float32(-np.inf)), nearest)
        leaf_shares = np.vstack([np.eye(classes), shares[mixed]])
        return cls(roots, np.where(leaves, LEAF, features), below, links, leaf_shares)

    @property
    def n_classes(self) -> int:
        return self.leaf_shares.shape[1]

    def is_sound(self, features: int) -> bool:
        """Tell whether arrays from a file are trees, in which every index is within bounds."""
        leaves, count = self.split_features == LEAF, len(self.links)
        splits, shares = np.flatnonzero(~leaves), self.leaf_shares
        reached = np.r_[self.roots, splits + 1, self.links[splits]]
        ends = np.r_[self.roots, count][np.searchsorted(self.roots, splits, side="right")]
        return bool(
            len(self.roots)
            and (np.diff(self.roots) > 0).all()
            and np.array_equal(np.sort(reached), np.arange(count))
            and ((splits < self.links[splits]) & (self.links[splits] < ends)).all()
            and np.isin(self.split_features[splits], np.arange(features)).all()
            and np.isin(self.links[leaves], np.arange(len(shares))).all()
            and np.array_equal(shares[: self.n_classes], np.eye(self.n_classes))
            and (shares >= 0).all()
            and np.allclose(shares.sum(axis=1), 1)
        )

    def decision_values(self, samples: np.ndarray) -> np.ndarray:
        """Return (n, M) probabilities, summed in scikit-learn's order."""
        sums, samples = np.zeros((len(samples), self.n_classes)), samples.astype(np.float32, "C")
        nodes = self.split_features, self.thresholds, self.links
        _walk(samples, self.roots, *nodes, self.leaf_shares, sums)
        return sums / len(self.roots)

    batch_decision_values = decision_values


@jit
def _walk(
    samples: np.ndarray,
    roots: np.ndarray,
    features: np.ndarray,
    thresholds: np.ndarray,
    links: np.ndarray,
    leaf_shares: np.ndarray,
    sums: np.ndarray,
) -> None:
    for root in roots:
        for row in range(len(samples)):
            node = uintp(root)
            while features[node] != LEAF:
                is_low = samples[row, uintp(features[node])] <= thresholds[node]
                node = node + uintp(1) if is_low else uintp(links[node])
            for label in range(sums.shape[1]):
                sums[row, label] += leaf_shares[uintp(links[node]), label]
