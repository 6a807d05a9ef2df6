"""Check that a model still holds on a scene, by the ground that it shares with a training scene.

Novelty cannot see a change of season: a bare wood in April looks like a barren field in November.
But the wood then vanishes from the map, everywhere and at the training places too. A flood, a fire
or a cloud leaves each class as it was in some part of the scene.
"""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from rasterio.windows import Window

from svmap.catalog.spec import SceneSpec
from svmap.errors import InputError
from svmap.features.feature_set import compute
from svmap.labels.ground import Ground
from svmap.model.model import Model
from svmap.notes import SCENE, Note
from svmap.parallel import prefetch_map
from svmap.raster.grid import span
from svmap.raster.source import Patch, SceneReader
from svmap.training.applicability import ONE
from svmap.training.compatibility import check_compatible, patch_windows
from svmap.training.places import TrainingPlaces, feature_sums
from svmap.training.shift import Shift

if TYPE_CHECKING:
    from svmap.raster.arrays import ArrayScene

_MOST_PIXELS = 1 << 23  # that are read for the probes, and again for the training pixels
_FEWEST_WINDOWS = 12
_MOST_TRAINING_PIXELS = 2000
_WATER = re.compile(r"(?!no[nt]?[\W_]|non).*(water|lake|river|\bsea\b|ocean|flood|reservoir)", re.I)
_CURE = "Train on labels of this scene too; the same label file will often do."
_NO_PLACES = (
    "The model was saved by svmap 0.3 or earlier, so it cannot tell whether a scene is from "
    "another season. Train it again for that."
)


class Admitted(NamedTuple):
    scene: SceneReader
    notes: list[Note]
    labelled: bool | None  # whether the model trained on this image; None if it cannot tell
    drifted: bool = False  # whether only `allow_drift` let it pass


def admit(model: Model, name: str, spec: "SceneSpec | ArrayScene", threads: int = 1) -> Admitted:
    """Open a scene for a model. One with other bands or units, or of another season, is refused."""
    scene, notes, patches = check_compatible(model.feature_set, model.ranges, name, spec)
    if patches and patches[0].window == scene.grid.window:
        scene = replace(scene, whole=patches[0].patch)
    if not model.places:
        return Admitted(scene, [*notes, Note(_NO_PLACES, name)], None)
    shared = _SharedGround(model, model.places, scene)
    if not shared.waiting.any():
        return Admitted(scene, notes, False)
    shared.look_at((window, patch) for window, patch, _ in patches)
    if not shared.is_trained_on() and not ((shift := shared.shift()) and shift.is_slight):
        shared.read(~shared.is_training, threads)
        if not (shift := shared.shift()) or shift.is_seasonal:
            shared.read(shared.is_training, threads)
    if (labelled := shared.is_trained_on()) or not (shift := shared.shift()) or shift.is_slight:
        return Admitted(scene, notes, labelled)
    evidence = shift.describe([entry.name for entry in model.legend.classes])
    if not shift.is_seasonal:
        text = (
            f"Where scene {SCENE} overlaps the training scene, {evidence}. Unless the land has "
            f"changed that much, the map is less accurate than the validation says. {_CURE}"
        )
        return Admitted(scene, [*notes, Note(text, name)], False)
    text = (
        f"Scene {SCENE} seems to be from another season than the training scene, so the model "
        f"does not hold there. Where they overlap, {evidence}. {_CURE}"
    )
    if spec.allows_drift:
        return Admitted(scene, [*notes, Note(text, name)], False, drifted=True)
    text += " If the land itself has changed that much, set `allow_drift: true`."
    raise InputError(" ".join(map(str, [Note(text, name), *notes])))  # They may show another cause.


class _SharedGround:
    """Gathers what the model makes of its training places in another scene."""

    def __init__(self, model: Model, places: TrainingPlaces, scene: SceneReader) -> None:
        self._model, self._places, self._scene = model, places, scene
        positions, count = places.on(Ground.of(scene.view)), places.n_training
        self.is_training = np.arange(len(positions)) < count
        self._inside: np.ndarray = np.asarray(
            np.all((positions >= 0) & (positions < scene.grid.shape), 1)
        )
        self._pixels = np.where(self._inside[:, None], positions, 0).astype(np.int64)
        self.waiting = self._inside.copy()
        step = -(-self._inside[:count].sum() // _MOST_TRAINING_PIXELS)
        self.waiting[:count] &= self._inside[:count].cumsum() % max(step, 1) == 0
        self._seen, self._same = np.zeros((2, len(positions)), np.bool_)
        self._before = places.classes.copy()
        self._classes = np.zeros(len(positions), np.int64)
        self._samples = np.zeros((len(positions), len(model.scaling.centre)), np.float32)

    def read(self, wanted: np.ndarray, threads: int) -> None:
        """Read the parts of the scene that hold most of the wanted places, within a budget."""
        if not len(pixels := self._pixels[wanted & self.waiting]):
            return
        first = patch_windows(self._scene)[0]
        _, part, counts = np.unique(pixels // (first.height, first.width), False, True, True, 0)
        most = max(_FEWEST_WINDOWS, _MOST_PIXELS // (first.height * first.width))
        parts = (pixels[part.ravel() == k].T for k in np.argsort(-counts, kind="stable")[:most])
        windows = [span(y.min(), y.max() + 1, x.min(), x.max() + 1) for y, x in parts]
        self.look_at(zip(windows, prefetch_map(self._scene.read, windows, threads), strict=True))

    def look_at(self, patches: Iterable[tuple[Window, Patch]]) -> None:
        model = self._model
        for window, patch in patches:
            within = self._pixels - (window.row_off, window.col_off)
            here = self.waiting & ((within >= 0) & (within < patch.valid.shape)).all(axis=1)
            self.waiting &= ~here
            here = np.flatnonzero(here)[patch.valid[*within[here].T]]
            if not len(here):
                continue
            at = np.ravel_multi_index(tuple(within[here].T), patch.valid.shape)
            samples = model.scaling(compute(model.feature_set, patch, at), len(at))
            finite = np.isfinite(samples).all(axis=1)
            here, samples = here[finite], np.asfortranarray(samples[finite])
            self._seen[here], self._samples[here] = True, samples
            self._classes[here] = model.predictor(samples)
            # A label is no evidence of change where the model never found it in the first place.
            if model.domain and len(trained := here[self.is_training[here]]):
                known = np.asfortranarray(model.domain.samples[trained])
                self._before[trained] = model.predictor(known)
            self._same[here] = np.abs(feature_sums(samples) - self._places.sums[here]) < 1e-4

    def is_trained_on(self) -> bool:
        """Tell whether this is a training scene's own image, with some of its labels on it."""
        scenes = self._places.pixels[:, 0]
        count = partial(np.bincount, scenes, minlength=len(self._places.scenes))
        same, seen, labels = map(count, (self._same, self._seen, self._inside & self.is_training))
        return bool(((same > 0.8 * seen) & (labels > 0)).any())

    def shift(self) -> Shift | None:
        """Compare with the training scene that is most like this one, if any shares enough."""
        places, shifts = self._places, []
        for number, scene in enumerate(places.scenes):
            # With no CRS, equal coordinates need not be the same place.
            if scene.crs and self._scene.grid.crs:
                own = self._seen & (places.pixels[:, 0] == number)
                classes = self._before[own], self._classes[own], places.classes[own]
                about = self._pixels[own], self.is_training[own], _water_classes(self._model)
                shifts.append(Shift.of(*classes, *about, partial(self._is_familiar, own)))
        return min(filter(None, shifts), key=lambda s: (s.is_seasonal, s.changed), default=None)

    def _is_familiar(self, chosen: np.ndarray) -> bool:
        domain = self._model.domain
        assert domain
        novelty = domain.novelty(np.asfortranarray(self._samples[chosen]))
        return domain.covers(float(np.mean(novelty > ONE)))


def _water_classes(model: Model) -> np.ndarray:
    """Mark the classes that are called water, or that reflect more green than near infrared."""
    found = np.array([bool(_WATER.match(entry.name)) for entry in model.legend.classes])
    names = [name.casefold() for name in model.feature_set.names]
    if model.domain and {"green", "nir"} <= set(names):
        bands = [names.index("green"), names.index("nir")]
        values = model.domain.samples[:, bands] * model.scaling.spread[bands]
        green, nir = (values + model.scaling.centre[bands]).T
        labels = model.domain.labels
        found |= np.bincount(labels, green > 1.2 * nir) > np.bincount(labels) / 2
    return found
