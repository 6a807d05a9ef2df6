"""Which features a classifier leans on, and its decisions along two of them."""

from collections.abc import Callable

import numpy as np

Predict = Callable[[np.ndarray], np.ndarray]

_GROUPS = 30
_SHUFFLED = 4096  # samples for each group, which repeat if there are fewer


def permutation_importance(
    predict: Predict, samples: np.ndarray, labels: np.ndarray, seed: int
) -> list[tuple[np.ndarray, float]]:
    """Groups of neighbouring features, and the accuracy lost when each is shuffled.

    Up to 30 features stand alone. One of hundreds of bands would never be missed.
    """
    rng, features = np.random.default_rng(seed), samples.shape[1]
    rows = np.resize(rng.permutation(len(samples)), _SHUFFLED)
    others, chosen, truth = samples[rng.permutation(rows)], samples[rows], labels[rows]
    before, found = np.mean(predict(chosen) == truth), []
    for group in np.array_split(np.arange(features), min(features, _GROUPS)):
        mixed = chosen.copy()
        mixed[:, group] = others[:, group]
        found.append((group, float(before - np.mean(predict(mixed) == truth))))
    return found


def plane(samples: np.ndarray, axes: list[int], points: np.ndarray) -> np.ndarray:
    """Whole samples for (n, 2) points on those two features. The rest follow by regression."""
    known, wanted = (
        np.column_stack([own, np.ones(len(own))]) for own in (samples[:, axes], points)
    )
    filled = wanted @ np.linalg.lstsq(known, samples)[0]
    filled[:, axes] = points
    return np.asfortranarray(filled, np.float32)
