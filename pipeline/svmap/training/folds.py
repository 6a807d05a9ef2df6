"""Cross-validation folds that keep groups whole."""

from collections.abc import Sequence

import numpy as np

Split = tuple[np.ndarray, np.ndarray]  # indices to train on, indices to test on


def assign_folds(labels: np.ndarray, groups: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """Each sample's fold. No group is divided, and each class is spread as evenly as that allows.

    A fold may lack a class, and with fewer groups than folds some folds stay empty.
    """
    _, group_of = np.unique(groups, return_inverse=True)
    sizes = np.zeros((group_of.max() + 1, labels.max() + 1))
    np.add.at(sizes, (group_of, labels), 1)
    shares = sizes / np.maximum(sizes.sum(axis=0), 1)

    shuffled = np.random.default_rng(seed).permutation(len(sizes))
    held, totals = np.zeros((folds, sizes.shape[1])), np.zeros(folds)
    fold_of = np.empty(len(sizes), np.int64)
    for group in shuffled[np.argsort(-shares[shuffled].max(axis=1), kind="stable")]:
        # The fold with least of this group's classes, and of those the smallest.
        fold = np.lexsort((totals, (held * shares[group]).sum(axis=1)))[0]
        fold_of[group] = fold
        held[fold] += shares[group]
        totals[fold] += sizes[group].sum()
    return fold_of[group_of]


def as_splits(fold_of: np.ndarray) -> Sequence[Split]:
    """One split for each fold that has samples."""
    return [
        (np.flatnonzero(fold_of != k), np.flatnonzero(fold_of == k)) for k in np.unique(fold_of)
    ]
