"""Decide which samples must stay together in a fold."""

import numpy as np

from svmap.errors import counted
from svmap.labels.legend import Legend
from svmap.labels.raster import mix
from svmap.labels.sampling import LabelledPixels
from svmap.training.settings import ValidationSettings

_DOMINANT = 0.8
_STRIPS = 4
_FEW_PIXELS = 5


def fold_groups(
    samples: LabelledPixels, cells: np.ndarray, settings: ValidationSettings, legend: Legend
) -> tuple[np.ndarray, list[str]]:
    """Each sample's group, and notes on the classes whose score is not independent."""
    if settings.split == "pixels":
        return np.arange(len(samples)), [
            "With `split: pixels`, near-copies of a pixel lie on both sides of each fold, "
            "so the validation accuracy is optimistic."
        ]
    by_blocks = settings.split == "blocks"
    names = mix(0, *(cells // settings.block_size).T) if by_blocks else samples.regions
    _, groups = np.unique(names, return_inverse=True)
    unit, notes = settings.split.removesuffix("s"), []
    for position in range(len(legend)):
        members = np.flatnonzero(samples.classes == position)
        sizes, name = np.bincount(groups[members]), legend.names([position])
        dominant = sizes.max() > _DOMINANT * len(members)
        if dominant:
            # Left whole, its fold would have next to nothing of the class to learn from.
            cut = groups == sizes.argmax()
            groups[cut] = groups.max() + 1 + _strips(cells[cut])
        if len(members) < _FEW_PIXELS:
            notes.append(
                f"Class {name} has only {counted(len(members), 'training pixel')}, so its "
                "validation score is not independent and says little. Label more of it."
            )
        elif dominant:
            notes.append(
                f"One {unit} holds {sizes.max() / len(members):.0%} of class {name}. It was cut "
                "for validation, so that class's score is not independent. Label it in more places."
            )
    return groups, notes


def _strips(places: np.ndarray) -> np.ndarray:
    """Equal parts along the longer side. A place seen on several dates stays in one part."""
    along, across = places.T if np.ptp(places[:, 0]) >= np.ptp(places[:, 1]) else places.T[::-1]
    distinct, rank = np.unique(np.column_stack([along, across]), axis=0, return_inverse=True)
    return rank.ravel() * _STRIPS // len(distinct)
