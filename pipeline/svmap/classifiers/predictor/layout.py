"""A classifier rearranged for the loops in `blocks.py`, with the constants of its error bound.

Terms come in groups, whose values stay in the first-level cache. Gaussian groups are compact, and
each is measured from its own centre. That serves the error bound twice: the expansion
2·x·s - ‖s‖² - ‖x‖² cancels little near a group, and the weights that a group gives one output all
have the same sign, so the size of their sum is also the sum of their sizes.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from svmap.classifiers.expansion import GAUSSIAN, TANH, Expanded, Part, pairs, pairs_of
from svmap.classifiers.predictor.screen import Screen
from svmap.simd import EXP2_ERROR, EXP2_FLOOR, VECTOR_BYTES

BUNDLE = 4  # terms that share each load of the pixels
GROUP_SIZE = 24 * BUNDLE  # 12 kB of values


class Layout(NamedTuple):
    """Each `*_start` array has one entry more than its owners, as in a CSR matrix."""

    # Groups
    centres: np.ndarray  # (groups, features); the origin, unless Gaussian
    radii: np.ndarray  # distance from the centre to the farthest point
    offsets: np.ndarray  # distance from the origin to the centre; else the largest constant
    bundle_start: np.ndarray
    run_start: np.ndarray
    # Bundles
    bundles: np.ndarray  # (bundles, 1 + features, BUNDLE): a constant, and then slopes
    depths: np.ndarray  # how many features are used, before the slopes are all zero
    # Runs: the non-zero weights that one group gives one output, padded to an even number
    run_output: np.ndarray
    run_error: np.ndarray  # Gaussian: relative to the sum. Else: relative to the size of a term
    term_start: np.ndarray
    # Terms
    term_slot: np.ndarray  # where the term's values lie in the group's buffer
    term_weight: np.ndarray
    # Outputs
    pairs: np.ndarray  # (outputs, 2) for a vote, and otherwise empty
    intercepts: np.ndarray
    base_error: np.ndarray  # absolute error from the intercept, underflow and a screen
    residuals: np.ndarray  # those of a screen, and otherwise empty
    roundoff: float
    curve: int
    degree: int


@np.errstate(over="ignore", invalid="ignore")  # What overflows here fails the bound later.
def lay_out(classifier: Expanded, dtype: Any, guess: int | None = None) -> Layout:
    """Lay out all the outputs, or only the pairs of a guessed class, which need fewer terms."""
    expansion, chosen = classifier.expansion, outputs_for(classifier, guess)
    gaussian, itemsize = expansion.curve == GAUSSIAN, np.dtype(dtype).itemsize
    # Half an ulp, and a little more for second-order terms. In float64, moving to the expansion's
    # space rounds as much as the loops themselves do.
    roundoff = float(np.finfo(dtype).eps) * (0.51 if itemsize == 4 else 2.0)

    centres, radii, offsets, bundles = [], [], [], []
    run_counts, run_outputs, slots, weights = [], [], [], []
    for part in expansion.parts:
        rows_in_play, in_play = involved(part, chosen)
        outputs = np.searchsorted(chosen, part.outputs)
        for members in compact_groups(part.points * gaussian, in_play, GROUP_SIZE, BUNDLE):
            points, constants = part.points[members], part.constants[members]
            centres.append((points.mean(axis=0) * gaussian).astype(dtype))
            local = points - centres[-1]
            radii.append(np.linalg.norm(local, axis=1).max())
            if gaussian:
                offsets.append(np.linalg.norm(centres[-1]))
                bundles.append(_bundle(-np.square(local).sum(axis=1), 2 * local))
            else:
                offsets.append(np.abs(constants).max())
                bundles.append(_bundle(constants, local))
            rows = rows_in_play[part.weights[np.ix_(rows_in_play, members)].any(axis=1)]
            run_counts.append(len(rows))
            for row in rows:
                weight = part.weights[row, members]
                (used,) = weight.nonzero()
                run = np.zeros((2, len(used) + len(used) % 2))
                run[:, : len(used)] = used, weight[used]
                run_outputs.append(outputs[row])
                slots.append(run[0])
                weights.append(run[1])

    bundled, intercepts = np.concatenate(bundles), expansion.intercepts[chosen]
    lengths, masses = np.array([(len(run), np.abs(run).sum()) for run in weights]).T
    additions = np.bincount(run_outputs, minlength=len(chosen)) + 2
    run_error = roundoff * (lengths / 2 + 1 + additions[run_outputs])
    if expansion.curve in (GAUSSIAN, TANH):
        run_error += EXP2_ERROR[itemsize]
    if not gaussian:
        run_error = masses * (run_error + roundoff * expansion.degree * (bundled.shape[1] + 8))
    mass = np.bincount(run_outputs, masses, len(chosen))
    base_error = roundoff * additions * np.abs(intercepts)
    base_error += (mass + 1) * 2.0 ** (EXP2_FLOOR[itemsize] + 2)
    residuals = np.empty(0)
    if isinstance(classifier, Screen):
        base_error += classifier.landmark_errors[chosen]
        residuals = classifier.residuals[chosen]
    return Layout(
        centres=np.array(centres),
        radii=np.array(radii, dtype),
        offsets=np.array(offsets, dtype),
        bundle_start=_starts([len(group) for group in bundles]),
        run_start=_starts(run_counts),
        bundles=np.ascontiguousarray(bundled, dtype),
        depths=(bundled.any(axis=2) * np.arange(bundled.shape[1])).max(axis=1).astype(np.uint32),
        run_output=np.array(run_outputs, np.uint32),
        run_error=run_error.astype(dtype),
        term_start=_starts(lengths),
        term_slot=(np.concatenate(slots) * (VECTOR_BYTES // itemsize)).astype(np.uint16),
        term_weight=np.concatenate(weights).astype(dtype),
        pairs=pairs(classifier.n_classes)[chosen if classifier.by_vote else []],
        intercepts=intercepts.astype(dtype),
        base_error=base_error.astype(dtype),
        residuals=residuals.astype(dtype),
        roundoff=roundoff,
        curve=expansion.curve,
        degree=expansion.degree,
    )


def outputs_for(classifier: Expanded, guess: int | None) -> np.ndarray:
    if guess is None:
        return np.arange(len(classifier.expansion.intercepts))
    return pairs_of(guess, classifier.n_classes)


def involved(part: Part, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find the rows of weights and the terms with which a part adds to those sorted outputs."""
    nearest = outputs.take(np.searchsorted(outputs, part.outputs), mode="clip")
    rows = np.flatnonzero(nearest == part.outputs)
    return rows, np.flatnonzero(part.weights[rows].any(axis=0))


def compact_groups(
    points: np.ndarray, members: np.ndarray, size: int, unit: int
) -> Iterator[np.ndarray]:
    """Cut `members` along their widest feature, at multiples of `unit`, into parts up to `size`.

    Equal points keep their order.
    """
    parts = -(-len(members) // size)
    if parts == 1:
        yield members
    elif parts > 1:
        widest = points[members].var(axis=0).argmax()
        ordered = members[np.argsort(points[members, widest], kind="stable")]
        cut = -(-len(members) * (parts // 2) // (parts * unit)) * unit
        yield from compact_groups(points, ordered[:cut], size, unit)
        yield from compact_groups(points, ordered[cut:], size, unit)


def _bundle(constants: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    rows = np.column_stack([constants, slopes])
    rows = np.pad(rows, [(0, -len(rows) % BUNDLE), (0, 0)], "edge")  # A screen has no false points.
    return rows.reshape(-1, BUNDLE, rows.shape[1]).transpose(0, 2, 1)


def _starts(lengths: Any) -> np.ndarray:
    return np.r_[0, np.cumsum(lengths)].astype(np.uint32)
