"""Draw a seeded sample of labelled pixels, in one pass and in bounded memory.

Each pixel's priority is a hash of the seed and its place, and a class's sample is its pixels of
lowest priority. That is uniform within the class, whatever order the pixels arrive in.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from svmap.errors import InputError
from svmap.labels.raster import hash64, mix
from svmap.labels.spec import SamplingSettings
from svmap.record import Array
from svmap.settings import MAX_TRAINING_PIXELS

RARE_FLOOR = 50
_NO_CUTOFF = np.iinfo(np.uint64).max


@dataclass(frozen=True, eq=False)
class LabelledPixels:
    """Parallel arrays, with one entry for each pixel."""

    features: Array  # (n, features) float64, unscaled
    bands: Array  # (n, bands) float64, the values that the features were made of
    classes: Array  # position in the legend
    regions: Array  # uint64
    scenes: Array  # position among the training scenes
    pixels: Array  # (n, 2) row and column in that scene
    priorities: Array

    def __len__(self) -> int:
        return len(self.classes)

    def __getitem__(self, chosen: np.ndarray) -> Self:
        return type(self)(*(getattr(self, field.name)[chosen] for field in fields(self)))

    def __add__(self, other: Self) -> Self:
        names = [field.name for field in fields(self)]
        return type(self)(*(np.concatenate([getattr(self, n), getattr(other, n)]) for n in names))

    def thinned(self, total: int) -> np.ndarray:
        """Return the positions of up to `total` pixels, as a smaller sample would hold them."""
        return lowest(self.classes, self.priorities, quotas(np.bincount(self.classes), total))

    def first(self, quotas: np.ndarray) -> Self:
        """Keep each class's quota of lowest priority, in order of class and then priority."""
        return self[lowest(self.classes, self.priorities, quotas)]


def priorities_of(seed: int, scene: int, pixels: np.ndarray) -> np.ndarray:
    """Hash (n, 2) rows and columns of the scene with that number."""
    return mix(hash64(f"{seed} {scene}".encode()), pixels[:, 0] << 32 | pixels[:, 1])


def quotas(counts: np.ndarray, total: int) -> np.ndarray:
    """Share out `total` pixels in the classes' proportions, with a floor for the rare ones."""
    if counts.sum() <= total:
        return counts
    floors = np.minimum(counts, max(1, min(RARE_FLOOR, total // (2 * len(counts)))))
    floored = np.zeros(len(counts), np.bool_)
    while not floored.all():
        rate = (total - floors[floored].sum()) / counts[~floored].sum()
        if not (below := ~floored & (rate * counts < floors)).any():
            break
        floored |= below
    exact = np.where(floored, floors, rate * counts)
    whole = exact.astype(np.int64)
    whole[np.argsort(whole - exact, kind="stable")[: max(0, total - whole.sum())]] += 1
    return whole


def allowance(settings: SamplingSettings, counts: np.ndarray, factor: float = 1.0) -> np.ndarray:
    """Return how many of each class's `counts` pixels the settings ask for, times `factor`."""
    if settings.per_class:
        allowed = np.minimum(counts, round(settings.per_class * factor))
    elif settings.total == "all":
        allowed = counts
    else:
        allowed = quotas(counts, round(settings.total * factor))
    if allowed.sum() > MAX_TRAINING_PIXELS * factor + 1:
        raise InputError(
            f"`sampling` asks for more than {MAX_TRAINING_PIXELS:,} pixels, which is the limit. "
            "Set `sampling.total` to a number below that."
        )
    return allowed


class Reservoir:
    """Keeps the pixels that can still end up in the sample."""

    def __init__(self, n_classes: int, allow: Callable[[np.ndarray], np.ndarray]) -> None:
        self.counts = np.zeros(n_classes, np.int64)
        self._allow = allow
        self._kept: LabelledPixels | None = None
        self._cutoffs = np.full(n_classes, _NO_CUTOFF)

    def offer(
        self,
        classes: np.ndarray,
        priorities: np.ndarray,
        fetch: Callable[[np.ndarray], LabelledPixels],
    ) -> None:
        """Consider more pixels. `fetch` builds the samples at the positions worth keeping."""
        self.counts += np.bincount(classes, minlength=len(self.counts))
        # The rate at which a class is sampled only falls as more pixels come. With this margin,
        # a pixel that the final quota needs is practically never dropped.
        room = 2 * self._allow(self.counts) + 200
        hopeful = np.flatnonzero(priorities <= self._cutoffs[classes])
        hopeful = hopeful[lowest(classes[hopeful], priorities[hopeful], room)]
        kept = fetch(hopeful) if self._kept is None else self._kept + fetch(hopeful)
        self._kept = kept.first(room)
        sizes = np.bincount(self._kept.classes, minlength=len(room))
        full = sizes == room
        self._cutoffs[full] = self._kept.priorities[np.cumsum(sizes)[full] - 1]

    @property
    def kept(self) -> LabelledPixels:
        assert self._kept is not None
        return self._kept

    def samples(self) -> LabelledPixels:
        return self.kept.first(self._allow(self.counts))

    def withdraw(self, gone: np.ndarray, counts: np.ndarray) -> None:
        """Take back `counts` pixels of each class, of which `gone` marks those that were kept."""
        self._kept, self.counts = self.kept[~gone], self.counts - counts

    def renumber(self, before: list[int], after: list[int]) -> None:
        """Change from one ascending list of class codes to another. A lost class must be empty."""
        _, old, new = np.intersect1d(before, after, return_indices=True)
        counts, cutoffs = np.zeros(len(after), np.int64), np.full(len(after), _NO_CUTOFF)
        counts[new], cutoffs[new] = self.counts[old], self._cutoffs[old]
        classes = np.searchsorted(after, before)[self.kept.classes]
        self._kept, self.counts, self._cutoffs = (
            replace(self.kept, classes=classes),
            counts,
            cutoffs,
        )

    def is_short(self) -> bool:
        """Tell whether, after a withdrawal, the sample needs pixels that were dropped."""
        sizes = np.bincount(self.kept.classes, minlength=len(self.counts))
        return bool((sizes < self._allow(self.counts)).any())


def lowest(classes: np.ndarray, priorities: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Find each class's `counts` lowest priorities, in order of class and then priority."""
    order = np.lexsort((priorities, classes))
    ordered = classes[order]
    rank = np.arange(len(order)) - np.searchsorted(ordered, ordered)
    return order[rank < counts[ordered]]
