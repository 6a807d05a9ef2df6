"""The public functions. Their keyword arguments are named after the config's sections."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from svmap.analysis.classmap import ClassMap
from svmap.analysis.estimates import Assessment, MapSummary
from svmap.analysis.reference import assess_map
from svmap.catalog.arrays import SceneLike, as_scene
from svmap.errors import InputError
from svmap.features.settings import FeatureSettings
from svmap.labels.arrays import as_labels, as_raster
from svmap.labels.spec import Classes, LabelSpec, SamplingSettings, TestSpec
from svmap.maps.make import MapJob, make_maps
from svmap.maps.settings import ComputeSettings, MapSettings
from svmap.model.model import Model
from svmap.model.prediction import predicted_map
from svmap.notes import as_keywords, mistakes_spelt, warn_of
from svmap.output.geopackage import require_new
from svmap.output.layout import Destination
from svmap.output.ownership import Owner
from svmap.parallel import all_cores
from svmap.progress import show_progress
from svmap.settings import Section, parse_settings
from svmap.training.compatibility import check_compatible
from svmap.training.extract import Extraction
from svmap.training.folding import Folding
from svmap.training.holdout import holdout_reference
from svmap.training.samples import Samples
from svmap.training.settings import ModelSettings, ValidationSettings
from svmap.training.training_set import TrainingSet

if TYPE_CHECKING:
    import pandas

_Keys = Mapping[str, Any] | None


class _Arguments(Section):
    classes: Classes = Field(default_factory=dict)
    features: FeatureSettings = FeatureSettings()
    sampling: SamplingSettings = SamplingSettings()
    model: ModelSettings = ModelSettings()
    validation: ValidationSettings = ValidationSettings()
    maps: MapSettings = MapSettings()
    compute: ComputeSettings = ComputeSettings()
    n: Annotated[int, Field(ge=1, le=1000)] = 20
    cores: Annotated[int, Field(ge=1)] = Field(default_factory=all_cores)


@mistakes_spelt(as_keywords)
def extract(
    scene: SceneLike,
    labels: Any,
    *,
    classes: Mapping[int, Any] | None = None,
    features: _Keys = None,
    sampling: _Keys = None,
    cores: int | None = None,
    **keys: Any,
) -> Samples:
    """Sample the labelled pixels of a scene, as a table that `train` takes.

    `labels` is a path, a GeoDataFrame or an array of class codes. `keys` are those of a `training`
    entry: `field`, `layer`, `where`, `ignore` and `crs`.
    """
    given = _arguments(classes=classes, features=features, sampling=sampling, cores=cores)
    samples = _extraction(scene, labels, keys, given, fewest=1).run(given.cores, show_progress)
    warn_of(samples.notes)
    return samples


@mistakes_spelt(as_keywords)
def train(
    scene: SceneLike | Samples,
    labels: Any = None,
    *,
    classes: Mapping[int, Any] | None = None,
    features: _Keys = None,
    sampling: _Keys = None,
    model: _Keys = None,
    validation: _Keys = None,
    cores: int | None = None,
    **keys: Any,
) -> Model:
    """Search for parameters and fit a model, to a scene's labels or to `extract`'s samples.

    With `validation={"holdout": ...}`, the model's `test` is its accuracy on those regions.
    """
    from svmap.model.train import fit_model  # These load scikit-learn, which takes a second.
    from svmap.training.tune import tune

    of_sample = {"classes": classes, "features": features}
    given = _arguments(
        **of_sample, sampling=sampling, model=model, validation=validation, cores=cores
    )
    holdout, threads = given.validation.holdout, given.cores
    if given.model.file:
        raise InputError("`model.file` is not for training. Open a saved model with `load_model`.")
    if isinstance(scene, Samples):
        if late := [k for k, v in (of_sample | keys | {"labels": labels}).items() if v is not None]:
            raise InputError(f"The samples are already drawn. Give `{late[0]}` to `extract`.")
        if holdout:
            raise InputError("`validation.holdout` tests a map, so it needs the scene and labels.")
        samples, training = scene, TrainingSet.of(scene, given.sampling if sampling else None, None)
    else:
        extraction = _extraction(scene, labels, keys, given, fewest=2)
        samples = extraction.run(threads, show_progress)
        training = TrainingSet.of(samples, given.sampling, holdout)
    folding = Folding(training, given.model, given.validation, samples.scaling)
    found = fit_model(training, tune(folding, threads, show_progress), samples.classes, threads)
    warn_of(found.notes)
    if not holdout:
        return found
    maps = [
        predicted_map(found, *item, given.maps.filters)[0] for item in extraction.scenes.items()
    ]
    reference = holdout_reference(training.held_out, found.legend, maps)
    return replace(found, test=reference.compare({}, threads, show_progress))


@mistakes_spelt(as_keywords)
def write_map(
    model: Model,
    scene: SceneLike,
    path: str | os.PathLike[str],
    *,
    maps: _Keys = None,
    compute: _Keys = None,
    allow_drift: bool = False,
    overwrite: bool = False,
    cores: int | None = None,
) -> MapSummary:
    """Write a scene's map as a styled Cloud-Optimized GeoTIFF, and return its areas.

    Each layer in `maps` goes in a folder of its name, beside the map. Unless `overwrite`, only an
    unedited map of the same scene is replaced.
    """
    given, path = _arguments(maps=maps, compute=compute, cores=cores), Path(path).expanduser()
    _require_model(model)
    if path.suffix.lower() not in (".tif", ".tiff"):
        raise InputError(f"`path` should end in .tif, since {path} will be a GeoTIFF.")
    name, spec = as_scene(scene, allow_drift)
    owner = Owner(file=getattr(spec, "path", None) or "", overwrites=overwrite)
    to = Destination(path, path.parent, given.maps.layers)
    job = MapJob(name, spec, to, owner, given.maps.filters)
    ((_, outcome),) = make_maps(model, [job], given.compute, given.cores, show_progress)
    if isinstance(outcome, InputError):
        raise outcome
    warn_of(outcome.notes)
    return outcome.summary


@mistakes_spelt(as_keywords)
def suggest(
    model: Model,
    scene: SceneLike,
    n: int = 20,
    *,
    output: str | os.PathLike[str] | None = None,
    allow_drift: bool = False,
    cores: int | None = None,
) -> "pandas.DataFrame":
    """Return the places where a label would teach the most, best first, in the scene's CRS.

    With `output`, they are also written to a new GeoPackage, with a `class` to fill in.
    """
    import pandas

    from svmap.model.suggest import suggest_places

    given, path = _arguments(n=n, cores=cores), Path(output).expanduser() if output else None
    _require_model(model)
    if path:
        require_new(path, "`output`")
    reader = check_compatible(model.feature_set, model.ranges, *as_scene(scene, allow_drift))[0]
    found = suggest_places(model, reader, given.maps.filters, given.n, given.cores)
    if path:
        found.write(model, reader.grid, path)
    return pandas.DataFrame(found.columns(model, reader.grid))


@mistakes_spelt(as_keywords)
def assess(class_map: Any, reference: Any, *, cores: int | None = None, **keys: Any) -> Assessment:
    """Measure a class map's accuracy, and from a probability sample its areas.

    The map is a path or a (y, x) array. `reference` and `keys` are as in `extract`, with `design`.
    """
    if isinstance(class_map, str | os.PathLike):
        opened = ClassMap(Path(class_map).expanduser())
    else:
        memory = as_raster("class_map", class_map)
        opened = ClassMap(Path(memory.name), "`class_map`")
    labels = as_labels("reference", reference, opened.scene.name, keys, TestSpec)
    found = assess_map(opened, labels, _arguments(cores=cores).cores, show_progress)
    warn_of(found.notes)
    return found


def _require_model(model: Any) -> None:
    if not isinstance(model, Model):
        raise InputError("`model` takes what `train` or `load_model` returns.")


def _arguments(**given: Any) -> _Arguments:
    return parse_settings(_Arguments, given)


def _extraction(
    scene: SceneLike, labels: Any, keys: Mapping[str, Any], given: _Arguments, fewest: int
) -> Extraction:
    name, spec = as_scene(scene)
    entry, holdout = as_labels("labels", labels, name, keys, LabelSpec), given.validation.holdout
    return Extraction(
        {name: spec}, [entry], given.classes, given.features, given.sampling, holdout, fewest
    )
