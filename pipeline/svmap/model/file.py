"""`model.npz`: plain arrays and a JSON header. The format is set out in docs/outputs.md."""

import json
import zipfile
import zlib
from os import PathLike
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from svmap import __version__
from svmap.config.schema import MAX_CLASSES, MAX_CODE
from svmap.errors import InputError
from svmap.files import atomic
from svmap.imagery.features import Scaling
from svmap.imagery.recipe import Recipe
from svmap.labels.legend import Class, Legend
from svmap.model.model import Model
from svmap.model.record import Record, Training
from svmap.predict.svm import SVM

FORMAT = 1


class _Class(Record):
    code: Annotated[int, Field(ge=0, le=MAX_CODE)]
    name: str
    color: Annotated[str, Field(pattern="^#[0-9a-f]{6}$")]
    aliases: tuple[int | str, ...]
    numbered: bool


class _Classifier(Record):
    kind: Literal["svm"]
    kernel: Literal["rbf"]
    multiclass: Literal["one-vs-one"]
    gamma: Annotated[float, Field(gt=0)]


class _Header(Record):
    format: int
    written_by: str
    recipe: Recipe
    classes: Annotated[list[_Class], Field(min_length=2, max_length=MAX_CLASSES)]
    classifier: _Classifier
    training: Training


def save_model(model: Model, path: Path) -> None:
    header = _Header(
        format=FORMAT,
        written_by=f"svmap {__version__}",
        recipe=model.recipe,
        classes=[_Class(**vars(entry)) for entry in model.legend.classes],
        classifier=_Classifier(
            kind="svm", kernel="rbf", multiclass="one-vs-one", gamma=model.svm.gamma
        ),
        training=model.training,
    )
    with atomic(path) as partial, partial.open("wb") as file:
        np.savez_compressed(
            file,
            header=np.frombuffer(header.model_dump_json().encode(), np.uint8),
            centre=model.scaling.centre,
            spread=model.scaling.spread,
            ranges=model.ranges,
            vectors=model.svm.vectors,
            counts=model.svm.counts,
            weights=model.svm.weights,
            intercepts=model.svm.intercepts,
        )


def load_model(path: str | PathLike[str]) -> Model:
    """Read a `model.npz`. Nothing in the file is ever run."""
    try:
        with (
            Path(path).open("rb") as file,
            np.lib.npyio.NpzFile(file, allow_pickle=False) as archive,
        ):
            header = json.loads(archive["header"].tobytes())
            if header["format"] > FORMAT:
                raise InputError(
                    f"{path} is in model format {header['format']}, and this svmap reads up to "
                    f"{FORMAT}. Upgrade svmap."
                )
            return _assemble(_Header.model_validate(header), dict(archive))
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
    *(KeyError, TypeError, ValueError, AttributeError),
)


def _assemble(header: _Header, arrays: dict[str, np.ndarray]) -> Model:
    """Checks every size, because the prediction kernel does not."""
    recipe, training, classes = header.recipe, header.training, len(header.classes)
    features, counts = len(recipe.names), arrays["counts"].astype(np.int64, casting="safe")
    shapes = {
        "centre": (features,),
        "spread": (features,),
        "ranges": (len(recipe.bands), 3),
        "counts": (classes,),
        "vectors": (counts.sum(), features),
        "weights": (classes - 1, counts.sum()),
        "intercepts": (classes * (classes - 1) // 2,),
    }
    floats = {name: arrays[name].astype(np.float64, casting="safe") for name in shapes}
    codes = [entry.code for entry in header.classes]
    consistent = (
        all(
            floats[n].shape == shape and np.isfinite(floats[n]).all() for n, shape in shapes.items()
        )
        and features > 0
        and (counts >= 0).all()
        and (floats["spread"] > 0).all()
        and floats["weights"].any()
        and codes == sorted(set(codes))
        and all(feature.is_sound() for feature in recipe.features)
        and set(recipe.bands) <= set(recipe.source.names)
        and len(training.pixels) == len(training.regions) == classes
        and np.shape(training.tuning.validation.confusion) == (classes, classes)
    )
    if not consistent:
        raise ValueError("The arrays do not fit the header.")
    return Model(
        recipe=recipe,
        scaling=Scaling(floats["centre"], floats["spread"]),
        ranges=floats["ranges"],
        legend=Legend(Class(**dict(entry)) for entry in header.classes),
        svm=SVM(
            header.classifier.gamma,
            floats["vectors"],
            counts,
            floats["weights"],
            floats["intercepts"],
        ),
        training=training,
    )
