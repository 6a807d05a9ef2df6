"""Tell a change of season from a change on the ground, by the classes of one place on two dates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

_FEWEST = 40  # pixels that say anything
_SLIGHT = 0.2  # of the ground; two clear dates of one season differ by up to about this much
_MOST_FLOODED = 0.7
_SPOILT = 0.3  # of the dry ground; with less change, only a class that vanishes counts
_UNRELATED, _LOOSELY_RELATED = 0.03, 0.1  # by `association`
_PARTS = 4  # along each side of the shared ground


@dataclass(frozen=True, eq=False)
class Shift:
    """The classes of some pixels in a training scene and in another scene."""

    before: np.ndarray
    after: np.ndarray
    pixels: np.ndarray  # (n, 2) rows and columns
    labelled: np.ndarray  # (2, m): the training pixels' labels, and their classes now
    water: np.ndarray  # marks classes
    is_familiar: Callable[[], bool]

    @classmethod
    def of(
        cls,
        before: np.ndarray,
        after: np.ndarray,
        labels: np.ndarray,
        pixels: np.ndarray,
        is_training: np.ndarray,
        water: np.ndarray,
        is_familiar: Callable[[], bool],
    ) -> Self | None:
        """Training pixels are no fair sample of the ground, so they count only as a last resort."""
        used = ~is_training | (np.sum(~is_training) < _FEWEST)
        if used.sum() < _FEWEST:
            return None
        labelled = np.array([labels, after])[:, is_training]
        return cls(before[used], after[used], pixels[used], labelled, water, is_familiar)

    @property
    def changed(self) -> float:
        return float(np.mean(self.before != self.after))

    @property
    def is_slight(self) -> bool:
        return self.changed < _SLIGHT and not self.is_seasonal

    @cached_property
    def is_seasonal(self) -> bool:
        """Tell whether classes fail all over the shared ground, and enough to spoil the map."""
        flooded = self.water[self.before] != self.water[self.after]
        dry = ~flooded if flooded.mean() <= _MOST_FLOODED else np.ones_like(flooded)
        before, after = self.before[dry], self.after[dry]
        was, now, kept = (
            self._count(own) / len(before) for own in (before, after, before[before == after])
        )
        failing = (kept < was / 2) & (self._count(before) >= 10)
        if not failing.any():
            return False
        labels, found = self.labelled
        right, tested = self._count(labels[labels == found]), self._count(labels)
        failing &= (tested < 5) | (right < 0.7 * tested)
        failing &= self._holding(before, after, self.pixels[dry]) < 0.15 * self._count(before)
        is_spoilt = 1 - kept.sum() >= _SPOILT
        least, left = (0.1, 1 / 10) if is_spoilt else (0.15, 1 / 30)
        vanishing = failing & (was >= least) & (now <= left * was)
        if vanishing.any() or (is_spoilt and (was - now).clip(0)[failing].sum() >= 0.2):
            # A season leaves some trace of the old pattern. Without one, the land is another.
            if now.max() < 0.8 and self.association < _UNRELATED:
                return False
            return not (now.max() > 0.98 and self.is_familiar())  # It may truly show one class.
        # Classes may also trade places. If they are only shuffled, these are other fields.
        return bool((was - kept)[failing].sum() >= 0.5 and self.association > _LOOSELY_RELATED)

    @property
    def association(self) -> float:
        """Goodman and Kruskal's tau, which is 1 if the old class decides the new one."""
        pairs = np.zeros((len(self.water),) * 2)
        np.add.at(pairs, (self.before, self.after), 1 / len(self.before))
        blind = np.square(pairs.sum(axis=0)).sum()
        informed = (np.square(pairs).sum(axis=1) / pairs.sum(axis=1).clip(1e-12)).sum()
        return float((informed - blind) / max(1 - blind, 1e-9))

    def describe(self, names: Sequence[str]) -> str:
        was, now = (self._count(own) / len(own) for own in (self.before, self.after))
        text = f"{self.changed:.0%} of the ground changes class"
        if (lost := (was - now) * (was - now > now)).any():
            k = lost.argmax()
            text += f", and {names[k]} falls from {was[k]:.0%} of it to {now[k]:.0%}"
        if self.labelled.shape[1] >= _FEWEST / 2:
            right = np.equal(*self.labelled).mean()
            text += f". The model finds the labelled class at {right:.0%} of its training places"
        return text

    def _count(self, classes: np.ndarray) -> np.ndarray:
        return np.bincount(classes, minlength=len(self.water))

    def _holding(self, before: np.ndarray, after: np.ndarray, pixels: np.ndarray) -> np.ndarray:
        """Count each class's pixels in the parts of the ground where it stays as it was."""
        edges = np.quantile(pixels, np.arange(1, _PARTS) / _PARTS, axis=0)
        row, column = (pixels[:, None] > edges).sum(axis=1).T
        keys, size = (row * _PARTS + column) * len(self.water) + before, _PARTS**2 * len(self.water)
        total, kept = (np.bincount(keys, own, size) for own in (None, before == after))
        return (total * ((total >= 5) & (kept >= 0.8 * total))).reshape(_PARTS**2, -1).sum(axis=0)
