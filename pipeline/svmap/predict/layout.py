"""A machine rearranged for the vector kernel, with the constants of its error bound.

Space is shifted and scaled so that the kernel is 2**-‖x - s‖². Support vectors come in compact
groups of one class, each measured from its own centre. That serves the error bound twice: the
expansion 2·x·s - ‖s‖² - ‖x‖² cancels little near a group, and the weights that a group gives one
pair all have the same sign, so the size of their sum is also the sum of their sizes.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from svmap.predict.simd import EXP2_ERROR, EXP2_FLOOR, VECTOR_BYTES
from svmap.predict.svm import SVM

BUNDLE = 2  # vectors that share each load of the pixels; a third would not fit AVX2's registers
GROUP_SIZE = 48 * BUNDLE  # a group's kernel values, 12 kB, stay in the first-level cache


class Layout(NamedTuple):
    """Each `*_start` array has one entry more than its owners, as in a CSR matrix."""

    # Groups
    centres: np.ndarray  # (groups, features)
    radii: np.ndarray  # distance from the centre to the farthest member
    offsets: np.ndarray  # distance from the origin to the centre
    bundle_start: np.ndarray
    run_start: np.ndarray
    # Bundles
    bundles: np.ndarray  # (bundles, 1 + features, BUNDLE): -‖s‖², then 2·s, from the centre
    # Runs: the non-zero weights that one group gives one pair, padded to an even number
    run_pair: np.ndarray
    run_error: np.ndarray  # relative error of the run's sum, but for that of the exponents
    term_start: np.ndarray
    # Terms
    term_slot: np.ndarray  # where the vector's kernel values lie in the group's buffer
    term_weight: np.ndarray
    # Pairs
    pairs: np.ndarray  # (pairs, 2)
    intercepts: np.ndarray
    base_error: np.ndarray  # absolute error from the intercept and from the floor of exp2
    roundoff: float


@np.errstate(over="ignore", invalid="ignore")  # What overflows here fails the bound later.
def lay_out(svm: SVM, dtype: Any, champion: int | None = None) -> Layout:
    """Of all the pairs, or only of a champion's duels, which need fewer vectors."""
    chosen = np.arange(len(svm.pairs)) if champion is None else svm.pairs_of(champion)
    itemsize = np.dtype(dtype).itemsize
    # Half an ulp, and a little more for second-order terms. In float64, moving to kernel space
    # rounds as much as the kernel itself does.
    roundoff = float(np.finfo(dtype).eps) * (0.51 if itemsize == 4 else 2.0)
    points = svm.points

    centres, radii, bundles, run_counts, run_pairs, slots, weights = [], [], [], [], [], [], []
    for label in range(svm.n_classes):
        rows_in_play, in_play = involved(svm, label, champion)
        pairs = np.searchsorted(chosen, svm.pairs_of(label))
        for members in _compact_groups(points, in_play):
            centres.append(points[members].mean(axis=0).astype(dtype))
            local = points[members] - centres[-1]
            radii.append(np.linalg.norm(local, axis=1).max())
            bundles.append(_bundle(local))
            rows = rows_in_play[svm.weights[np.ix_(rows_in_play, members)].any(axis=1)]
            run_counts.append(len(rows))
            for row in rows:
                weight = svm.weights[row, members]
                (used,) = weight.nonzero()
                run = np.zeros((2, len(used) + len(used) % 2))
                run[:, : len(used)] = used, weight[used]
                run_pairs.append(pairs[row])
                slots.append(run[0])
                weights.append(run[1])

    n_pairs, intercepts = len(chosen), svm.intercepts[chosen]
    lengths = np.array([len(run) for run in slots])
    additions = np.bincount(run_pairs, minlength=n_pairs) + 2
    mass = np.bincount(run_pairs, [np.abs(run).sum() for run in weights], n_pairs)
    run_error = EXP2_ERROR[itemsize] + roundoff * (lengths / 2 + 1 + additions[run_pairs])
    base_error = roundoff * additions * np.abs(intercepts)
    base_error += (mass + 1) * 2.0 ** (EXP2_FLOOR[itemsize] + 2)
    return Layout(
        centres=np.array(centres),
        radii=np.array(radii, dtype),
        offsets=np.linalg.norm(centres, axis=1).astype(dtype),
        bundle_start=_starts([len(group) for group in bundles]),
        run_start=_starts(run_counts),
        bundles=np.ascontiguousarray(np.concatenate(bundles), dtype),
        run_pair=np.array(run_pairs, np.uint32),
        run_error=run_error.astype(dtype),
        term_start=_starts(lengths),
        term_slot=(np.concatenate(slots) * (VECTOR_BYTES // itemsize)).astype(np.uint16),
        term_weight=np.concatenate(weights).astype(dtype),
        pairs=svm.pairs[chosen],
        intercepts=intercepts.astype(dtype),
        base_error=base_error.astype(dtype),
        roundoff=roundoff,
    )


def involved(svm: SVM, label: int, champion: int | None) -> tuple[np.ndarray, np.ndarray]:
    """The rows of `weights` and the vectors with which a class takes part in a champion's duels."""
    rows, members = np.arange(svm.n_classes - 1), svm.members(label)
    if champion is not None and champion != label:
        rows = rows[[champion - (champion > label)]]
    return rows, members[svm.weights[np.ix_(rows, members)].any(axis=0)]


def _compact_groups(points: np.ndarray, members: np.ndarray) -> Iterator[np.ndarray]:
    """Cut `members` along their widest feature until each part fits a group."""
    parts = -(-len(members) // GROUP_SIZE)
    if parts == 1:
        yield members
    elif parts > 1:
        widest = points[members].var(axis=0).argmax()
        ordered = members[np.argsort(points[members, widest], kind="stable")]
        cut = -(-len(members) * (parts // 2) // (parts * BUNDLE)) * BUNDLE
        yield from _compact_groups(points, ordered[:cut])
        yield from _compact_groups(points, ordered[cut:])


def _bundle(local: np.ndarray) -> np.ndarray:
    rows = np.column_stack([-np.square(local).sum(axis=1), 2 * local])
    rows = np.vstack([rows, np.zeros((-len(rows) % BUNDLE, rows.shape[1]))])
    return rows.reshape(-1, BUNDLE, rows.shape[1]).transpose(0, 2, 1)


def _starts(lengths: Any) -> np.ndarray:
    return np.r_[0, np.cumsum(lengths)].astype(np.uint32)
