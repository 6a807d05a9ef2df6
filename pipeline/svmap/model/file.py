"""`model.npz`: plain arrays and a JSON header. The format is set out in docs/outputs.md."""

import io
import json
import re
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import fields
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from svmap import __version__
from svmap.classifiers.discriminant import DiscriminantModel
from svmap.classifiers.expansion import pairs
from svmap.classifiers.forest import Forest
from svmap.classifiers.kinds import Fitted
from svmap.classifiers.svm.machine import SVM, Kernel
from svmap.errors import InputError
from svmap.features.feature_set import FeatureSet, Scaling
from svmap.labels.legend import Class, Legend
from svmap.model.migrate import migrate
from svmap.model.model import Model
from svmap.record import Record
from svmap.settings import MAX_CLASSES, MAX_CODE
from svmap.spatial.smoothing import MARGIN, Smoothing
from svmap.spatial.vote import AXES
from svmap.training.applicability import ApplicabilityDomain
from svmap.training.places import SceneGround, TrainingPlaces, feature_sums
from svmap.training.record import Training
from svmap.training.settings import KernelName, Multiclass

FORMAT = 3
_LARGEST = 1e250  # Training gives nothing larger, and sums of larger numbers overflow.
_UNWRITABLE = re.compile(r"[\x00-\x1f\ufffe\uffff]")  # XML cannot hold these.


class _Class(Record):
    code: Annotated[int, Field(ge=0, le=MAX_CODE)]
    name: str
    color: Annotated[str, Field(pattern="^#[0-9a-f]{6}$")]
    aliases: tuple[int | str, ...]
    numbered: bool


class _SVMForm(Record):
    kind: Literal["svm"]
    kernel: KernelName
    multiclass: Multiclass
    gamma: Annotated[float, Field(gt=0)]
    coef0: float = 0.0
    degree: Annotated[int, Field(ge=1, le=10)] = 1


class _OtherForm(Record):
    kind: Literal["linear", "quadratic", "forest"]


class _Novelty(Record):
    threshold: Annotated[float, Field(ge=1e-6, le=1e12)]
    novel_fraction: Annotated[float, Field(ge=0, le=1)]


class _Header(Record):
    format: int
    written_by: str
    recipe: FeatureSet
    classes: Annotated[list[_Class], Field(min_length=2, max_length=MAX_CLASSES)]
    classifier: _SVMForm | _OtherForm
    novelty: _Novelty | None
    training: Training
    scenes: Annotated[tuple[SceneGround, ...], Field(min_length=1)] | None
    smooths: bool
    winner_first: bool


def model_bytes(model: Model) -> bytes:
    classifier, domain = model.classifier, model.domain
    form: _SVMForm | _OtherForm
    if isinstance(classifier, SVM):
        kernel = vars(classifier.kernel).copy()
        multiclass: Multiclass = "one-vs-one" if classifier.by_vote else "one-vs-all"
        form = _SVMForm(kind="svm", kernel=kernel.pop("name"), multiclass=multiclass, **kernel)
    elif isinstance(classifier, Forest):
        form = _OtherForm(kind="forest")
    else:
        form = _OtherForm(kind="linear" if classifier.whitening is None else "quadratic")
    novelty = None
    if domain:
        novelty = _Novelty(threshold=domain.aoa_threshold, novel_fraction=domain.novel_fraction)
    header = _Header(
        format=FORMAT,
        written_by=f"svmap {__version__}",
        recipe=model.feature_set,
        classes=[_Class(**vars(entry)) for entry in model.legend.classes],
        classifier=form,
        novelty=novelty,
        training=model.training,
        scenes=model.places.scenes if model.places else None,
        smooths=model.smoothing is not None,
        winner_first=model.winner_first,
    )
    arrays: dict[str, Any] = {
        "odds" if field.name == "platt_coef" else field.name: value
        for part in filter(None, (model, model.scaling, classifier, domain, model.smoothing))
        for field in fields(part)
        if isinstance(value := getattr(part, field.name), np.ndarray)
    }
    if places := model.places:
        arrays |= {"places": places.pixels, "spacing": places.spacing}
        probes = slice(places.n_training, None)
        arrays |= {"probe_labels": places.classes[probes], "probe_sums": places.sums[probes]}
    text = np.frombuffer(header.model_dump_json().encode(), np.uint8)
    np.savez_compressed(file := io.BytesIO(), header=text, **arrays)
    return file.getvalue()


def load_model(path: str | PathLike[str]) -> Model:
    """Read a `model.npz`. Nothing in the file is ever run."""
    try:
        with (
            Path(path).expanduser().open("rb") as file,
            np.lib.npyio.NpzFile(file, allow_pickle=False) as archive,
        ):
            header = json.loads(archive["header"].tobytes())
            if header["format"] > FORMAT:
                raise InputError(
                    f"{path} is in model format {header['format']}, and this svmap reads up to "
                    f"{FORMAT}. Upgrade svmap."
                )
            migrate(header)
            return _assemble(_Header.model_validate(header), _Arrays(archive))
    except InputError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot read the model {path}: {error.strerror}.") from None
    except _DAMAGE:
        raise InputError(
            f"{path} is not a whole svmap model. Copy it again from the `model.npz` of a run."
        ) from None


_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, MemoryError),
    *(KeyError, TypeError, ValueError, AttributeError, OverflowError),
)


class _Arrays:
    """A file's arrays. Every size is checked here, because the compiled loops do not check."""

    def __init__(self, archive: Mapping[str, np.ndarray]) -> None:
        self._archive = archive

    def __call__(self, name: str, *shape: int, dtype: Any = np.float64) -> np.ndarray:
        array = self._archive[name].astype(dtype, order="C", casting="safe")
        _require(array.shape == shape and (np.abs(array, dtype=float) < _LARGEST).all())
        return array

    def length(self, name: str) -> int:
        return len(self._archive[name])

    def indexes(self, name: str, count: int, end: int) -> np.ndarray:
        array = self(name, count, dtype=np.int64)
        _require(((array >= 0) & (array < end)).all())
        return array


def _require(condition: object) -> None:
    if not condition:
        raise ValueError("The arrays do not fit the header.")


def _assemble(header: _Header, array: _Arrays) -> Model:
    feature_set, training, classes = header.recipe, header.training, len(header.classes)
    features, codes = len(feature_set.names), [entry.code for entry in header.classes]
    tuning, validation = training.tuning, training.tuning.validation
    scaling = Scaling(array("centre", features), array("spread", features))
    counts = training.pixels, training.regions
    scores = validation.users, validation.producers, validation.f1
    _require(
        features > 0
        and (scaling.spread > 0).all()
        and codes == sorted(set(codes))
        and not any(map(_UNWRITABLE.search, (entry.name for entry in header.classes)))
        and all(feature.is_sound() for feature in feature_set.features)
        and set(feature_set.bands) <= set(feature_set.source.names)
        and all(len(by_class) == classes for by_class in counts + scores)
        and np.shape(validation.confusion) == (classes, classes)
        and tuning.params in [candidate.params for candidate in tuning.grid]
        and all(set(candidate.params) == set(tuning.params) for candidate in tuning.grid)
    )
    domain, count = None, sum(training.pixels)
    if header.novelty:
        _require(count > 0)
        domain = ApplicabilityDomain(
            array("samples", count, features, dtype=np.float32),
            array.indexes("labels", count, classes),
            header.novelty.threshold,
            header.novelty.novel_fraction,
        )
    return Model(
        feature_set=feature_set,
        scaling=scaling,
        ranges=array("ranges", len(feature_set.bands), 3),
        legend=Legend(Class(**dict(entry)) for entry in header.classes),
        classifier=_classifier(header, array, classes, features),
        training=training,
        platt_coef=array("odds", len(pairs(classes)), 2) if domain else None,
        domain=domain,
        places=_places(header.scenes, array, domain, classes) if header.scenes else None,
        smoothing=_smoothing(array, features, classes) if header.smooths else None,
        winner_first=header.winner_first,
    )


def _smoothing(array: _Arrays, features: int, classes: int) -> Smoothing:
    factors = array("vote_factors", classes, classes, dtype=np.float32)
    _require(((factors > 0) & (factors <= 1)).all() and (factors.diagonal() == 1).all())
    strides = array.indexes("strides", array.length("strides"), MARGIN)
    _require(strides.all() and strides.sum() <= MARGIN)
    return Smoothing(array("guide_axes", features, AXES, dtype=np.float32), factors, strides)


def _places(
    scenes: tuple[SceneGround, ...], array: _Arrays, domain: Any, classes: int
) -> TrainingPlaces:
    count, probes = len(domain.labels), array.length("probe_labels")
    pixels, spacing = array("places", count + probes, 3, dtype=np.int32), array("spacing", classes)
    _require(pixels.min() >= 0 and pixels[:, 0].max() < len(scenes) and spacing.min() > 0)
    labels = np.r_[domain.labels, array.indexes("probe_labels", probes, classes)]
    sums = np.r_[feature_sums(domain.samples), array("probe_sums", probes, dtype=np.float32)]
    return TrainingPlaces(scenes, pixels, labels, sums, spacing, count)


def _classifier(header: _Header, array: _Arrays, classes: int, features: int) -> Fitted:
    form = header.classifier
    if form.kind == "forest":
        nodes = array.length("links")
        forest = Forest(
            array.indexes("roots", array.length("roots"), nodes),
            array("split_features", nodes, dtype=np.int64),
            array("thresholds", nodes, dtype=np.float32),
            array("links", nodes, dtype=np.int64),
            array("leaf_shares", array.length("leaf_shares"), classes),
        )
        _require(forest.is_sound(features))
        return forest
    if isinstance(form, _OtherForm):
        quadratic = form.kind == "quadratic"
        return DiscriminantModel(
            array("coefficients", classes, features),
            array("intercepts", classes),
            array("whitening", classes, features, features) if quadratic else None,
        )
    counts, voting = array.indexes("counts", classes, 1 << 31), form.multiclass == "one-vs-one"
    size, samples = int(counts.sum()), sum(header.training.pixels)
    weights = array("weights", classes - 1 if voting else classes, size)
    _require(weights.any() and max(form.gamma, abs(form.coef0)) < _LARGEST)
    _require(header.training.tuning.params.get("gamma", form.gamma) == form.gamma)
    return SVM(
        Kernel(form.kernel, form.gamma, form.coef0, form.degree),
        array("vectors", size, features),
        counts,
        weights,
        array("intercepts", len(pairs(classes)) if voting else classes),
        array.indexes("support", size, samples) if header.novelty else None,
    )
