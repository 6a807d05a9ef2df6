"""Labelled pixels as they were drawn from their scenes, before any training."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from svmap.errors import InputError, listing
from svmap.features.feature_set import FeatureSet
from svmap.labels.ground import Ground, Places, locate
from svmap.labels.legend import LabelInventory, Legend, build_legend
from svmap.labels.sampling import LabelledPixels
from svmap.labels.spec import ClassSpec

if TYPE_CHECKING:
    import pandas


class SampledScene(NamedTuple):
    """A training scene, with some pixels from all over it."""

    name: str
    ground: Ground
    allows_drift: bool
    bands: np.ndarray  # (n, bands)
    features: np.ndarray  # (m, features), of the probes
    pixels: np.ndarray  # (m, 2): their rows and columns


@dataclass(frozen=True, eq=False, repr=False)
class Samples:
    """A table of labelled pixels, from `svmap.extract`. Two tables add up with `+`."""

    pixels: LabelledPixels
    scenes: tuple[SampledScene, ...]
    feature_set: FeatureSet
    scaling: str
    classes: Mapping[int, ClassSpec]
    inventories: tuple[LabelInventory, ...]
    labelled: np.ndarray  # the usable pixels of each class, before sampling
    seed: int
    notes: list[str]

    @cached_property
    def legend(self) -> Legend:
        return build_legend(self.classes, self.inventories, fewest=1)[0]

    @cached_property
    def places(self) -> Places:
        return locate(self.pixels, [scene.ground for scene in self.scenes], self.labelled)

    def to_pandas(self) -> "pandas.DataFrame":
        """Return a row for each pixel, with x and y in the first scene's CRS, and its features."""
        import pandas

        features = pandas.DataFrame(self.pixels.features, columns=self.feature_set.names)
        names = [scene.name for scene in self.scenes]
        about = describe_pixels(self.pixels, self.places.regions, names, self.legend)
        table = pandas.DataFrame(dict(zip("xy", self.places.xy.T, strict=True)) | about)
        features = features.rename(columns={name: f"{name}_feature" for name in table})
        return table.join(features)

    def __getitem__(self, columns: str | list[str]) -> Any:
        return self.to_pandas()[columns]

    def __len__(self) -> int:
        return len(self.pixels)

    def __repr__(self) -> str:
        return repr(self.to_pandas())

    def __add__(self, other: "Samples") -> "Samples":
        ours, theirs = self.feature_set, other.feature_set
        if set(ours.features) != set(theirs.features):
            raise InputError(
                f"Samples of {listing(ours.names)} cannot be added to samples of "
                f"{listing(theirs.names)}. Extract both with the same `features` and band names."
            )
        if clash := [k for k, own in other.classes.items() if self.classes.get(k, own) != own]:
            raise InputError(f"The two samples have different `classes` for code {listing(clash)}.")
        classes = {**self.classes, **other.classes}
        inventories = self.inventories + other.inventories
        legend = build_legend(classes, inventories, fewest=1)[0]
        features = [theirs.features.index(feature) for feature in ours.features]
        bands = [theirs.bands.index(band) for band in ours.bands]

        def aligned(part: Any) -> dict[str, Any]:
            return {"features": part.features[:, features], "bands": part.bands[:, bands]}

        added = replace(
            other.pixels, **aligned(other.pixels), scenes=other.pixels.scenes + len(self.scenes)
        )
        ours_at, theirs_at = self._positions_in(legend), other._positions_in(legend)
        pixels = replace(self.pixels, classes=ours_at[self.pixels.classes])
        pixels += replace(added, classes=theirs_at[added.classes])
        counts = np.bincount(np.r_[ours_at, theirs_at], np.r_[self.labelled, other.labelled])
        return replace(
            self,
            pixels=pixels,
            scenes=(*self.scenes, *(scene._replace(**aligned(scene)) for scene in other.scenes)),
            classes=classes,
            inventories=inventories,
            labelled=counts.astype(int),
            notes=self.notes + other.notes,
        )

    def __radd__(self, other: object) -> "Samples":
        return self if other == 0 else NotImplemented  # So that `sum` works.

    def _positions_in(self, legend: Legend) -> np.ndarray:
        """Find each of our classes in another legend, by the labels that mean it."""
        keys = (key for inventory in self.inventories for key in inventory.spellings)
        moves = {self.legend.positions[key]: legend.positions[key] for key in keys}
        return np.array([moves[at] for at in range(len(self.legend))])


def describe_pixels(
    pixels: LabelledPixels, regions: np.ndarray, scenes: Sequence[str], legend: Legend
) -> dict[str, np.ndarray]:
    """Return the columns that name each pixel's scene, region and class."""
    return {
        "scene": np.array(scenes, object)[pixels.scenes],
        "region": np.unique(regions, return_inverse=True)[1] + 1,
        "code": np.array([entry.code for entry in legend.classes])[pixels.classes],
        "class": np.array([entry.name for entry in legend.classes], object)[pixels.classes],
    }
