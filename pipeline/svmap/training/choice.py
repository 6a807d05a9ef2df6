"""Choose stably among parameters that the validation cannot tell apart.

With few labels, one pixel can move the best score across the whole grid, and the map with it.
The middle of all the candidates that score about as well hardly moves.
"""

from collections.abc import Sequence

import numpy as np

from svmap.training.search import Candidate, best_candidate, roughness

_STANDARD_ERRORS = 2


def stable_candidate(
    candidates: Sequence[Candidate], truth: np.ndarray, units: np.ndarray, metric: str
) -> Candidate:
    """Choose the candidate nearest the centre of those within two standard errors of the best.

    `truth` and `units` give each held-out sample's class, and the region that it was drawn with.
    """
    if len(candidates) == 1:
        return candidates[0]
    best, units = best_candidate(candidates), np.unique(units, return_inverse=True)[1]
    # Each sample's part in the score. Macro F1 weighs classes alike, as balanced accuracy does.
    parts = np.ones(len(truth)) if metric == "accuracy" else 1 / np.bincount(truth)[truth]
    parts /= parts.sum()
    right, count, sizes = best.result.predicted == truth, units.max() + 1, np.bincount(units, parts)
    share = (right.sum() + 1) / (len(truth) + 2)
    least = share * (1 - share) * np.square(parts).sum()  # as if every pixel were independent

    def closeness(candidate: Candidate) -> float:
        """Return 1 for the best score, and 0 or less for one that is clearly worse."""
        lost = np.bincount(units, parts * right - parts * (candidate.result.predicted == truth))
        variance = count / max(count - 1, 1) * np.square(lost - lost.sum() * sizes).sum()
        return 1 - (best.score - candidate.score) / (_STANDARD_ERRORS * max(variance, least) ** 0.5)

    weights = np.array([closeness(candidate) for candidate in candidates])
    values = np.array([list(candidate.params.values()) for candidate in candidates])
    steps = np.column_stack([np.unique(axis, return_inverse=True)[1] for axis in values.T])
    distances = np.square(steps - np.average(steps, axis=0, weights=weights.clip(0))).sum(axis=1)
    close = np.flatnonzero(weights > 0).tolist()
    return candidates[min(close, key=lambda k: (round(distances[k], 9), roughness(candidates[k])))]
