"""Tell whether a job's results are current.

Snakemake cannot: it forgets a job's settings when `.snakemake` is deleted or elsewhere, and sees
neither a shapefile's .dbf, nor a VRT's sources, nor a file that was swapped for an older one.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Self

from pydantic_core import to_json

from svmap import __version__
from svmap.labels.spec import LabelSpec
from svmap.output import layout
from svmap.output.digests import sha256
from svmap.output.ownership import is_intact
from svmap.project.project import Project
from svmap.raster.fingerprint import fingerprint_labels
from svmap.record import Record


class Done(Record):
    """What a job, or one scene of a job, was made from and has written."""

    state: str
    files: list[str]  # relative to the output folder

    @classmethod
    def of(cls, project: Project, state: str, files: Iterable[Path], **more: Any) -> Self:
        return cls(state=state, files=[str(f.relative_to(project.output)) for f in files], **more)

    def holds(self, project: Project, state: str) -> bool:
        """A file that was edited need not be made again, but the report describes the maps."""
        paths = (project.output / file for file in self.files)
        return self.state == state and all(
            is_intact(path) if path.suffix == ".tif" else path.exists() for path in paths
        )


def record_of(project: Project, job: str) -> Path:
    return project.output / layout.WORK / "done" / f"{job}.json"


def failure_of(project: Project, scene: str) -> Path:
    """Return the file that says why a scene has no map, and that exists only if it has none."""
    return project.output / layout.WORK / "failed" / f"{scene}.txt"


def is_current(project: Project, job: str) -> bool:
    done = Done.read_if_whole(record_of(project, job))
    return bool(done and done.holds(project, state_of(project, job)))


def state_of(project: Project, job: str) -> str:
    """Digest the settings and input files that reach a job, through earlier jobs too."""
    config, model = project.config, project.config.model
    if job in project.batches:
        maps = {name: map_state(project, name) for name in project.batches[job]}
        return _digest(state_of(project, "train"), maps, [n for n in project.pictured if n in maps])
    if job == "report":
        earlier = [state_of(project, other) for other in ("check", "train", *project.batches)]
        return _digest(earlier, config.model_dump(exclude={"output", "compute"}))
    if job == "check":
        source = state_of(project, "train" if model.file else "sample")
        return _digest(source, _labelling(project, config.test))
    if model.file:  # By content, since Snakemake touches it if it lies in the output folder.
        return _digest(Path(model.file).is_file() and sha256(Path(model.file).read_bytes()))
    if job == "sample":
        features = config.features.model_dump(exclude={"scaling"})
        labels = _labelling(project, config.training)
        return _digest(labels, features, config.sampling, config.validation.holdout)
    if job == "train":
        colors = {code: spec.color for code, spec in config.classes.items() if spec.color}
        return _digest(state_of(project, "tune"), colors)
    folds = config.validation.model_dump(exclude={"compare"}), config.features.scaling
    classifier = model if job == "tune" else model.class_weight
    return _digest(state_of(project, "sample"), folds, classifier)


def map_state(project: Project, scene: str) -> str:
    maps = project.config.maps
    return _digest(project.scenes[scene], project.fingerprint(scene), maps.filters, maps.layers)


def _labelling(project: Project, entries: Sequence[LabelSpec]) -> list[Any]:
    # A colour has no part in reading labels. Listing 0 at all does: it makes 0 a class.
    classes = [(k, c.name, c.sources) for k, c in project.config.classes.items()]
    # Drawn layers share a file, and a check point must not make the model stale.
    drawn = [
        project.drawn.get(e.layer or "") if e.labels == project.config.drawn else None
        for e in entries
    ]
    files = [
        (project.fingerprint(entry.scene), digest or fingerprint_labels(entry.labels))
        for entry, digest in zip(entries, drawn, strict=True)
    ]
    scenes = [project.scenes[entry.scene] for entry in entries]
    return [[own for own in classes if any(own[1:]) or own[0] == 0], entries, scenes, files]


def _digest(*values: Any) -> str:
    return sha256(to_json([__version__, values], serialize_unknown=True))
