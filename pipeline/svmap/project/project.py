"""A config with its globs expanded, and the library's objects for it."""

import re
from collections.abc import Callable
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Self

from svmap.catalog.globs import Globs
from svmap.catalog.scenes import fingerprint_scene
from svmap.catalog.spec import SceneSpec
from svmap.errors import InputError, suggestion
from svmap.labels.spec import LabelSpec
from svmap.output import layout
from svmap.output.digests import sha256
from svmap.output.layout import LAYERS, Destination
from svmap.output.ownership import Owner, require_replaceable
from svmap.project.schema import Config
from svmap.record import Record
from svmap.settings import file_behind

PICTURED = 4  # maps in the report
_OWN_JOB_BYTES = 64 << 20  # A job takes over a second to start, so smaller scenes share one.


class Project(Record):
    config: Config
    file: Path  # that defines the project: its config, or the Snakefile that imports it
    scenes: dict[str, SceneSpec]
    maps: list[str]
    drawn: dict[str, str] = {}  # noqa: RUF012  (a digest of each layer of `drawn` that is in use)

    @classmethod
    def of(cls, config: Config, file: Path, folder: Path | None = None) -> Self:
        """Expand the config. Its paths start at `folder`, which by default is the file's."""
        file = file.absolute().parent.resolve() / file.name
        entries = Globs(folder or file.parent, _result_test(config)).expand(config.scenes)
        scenes = {name: spec for entry in entries.values() for name, spec in entry.items()}

        def known(name: str, key: str) -> str:
            if name in scenes:
                return name
            advice = suggestion(name, scenes)
            if name in entries:
                advice = "That is a glob. Join its scenes with `mosaic: {glob: ...}`, or name one. "
                advice += suggestion("", entries[name])
            raise InputError(f"{key}: there is no scene '{name}'. {advice}")

        wanted = scenes if config.maps.scenes is None else config.maps.scenes
        maps = [name for key in wanted for name in entries.get(key) or [known(key, "maps.scenes")]]
        maps, drawn = list(dict.fromkeys(maps)), dict[str, str]()
        if config.drawn:
            from svmap.project.drawn import with_drawn

            config, drawn = with_drawn(config, scenes, maps)
        project = cls(config=config, file=file, scenes=scenes, maps=maps, drawn=drawn)
        for key, entry in project.labels.items():
            if known(entry.scene, f"{key}.scene") not in maps and getattr(entry, "design", None):
                raise InputError(
                    f"{key}.design: area estimates need the map of '{entry.scene}'. "
                    "Add it to `maps.scenes`."
                )
        return project

    @cached_property
    def output(self) -> Path:
        return Path(self.config.output).resolve()

    @cached_property
    def labels(self) -> dict[str, LabelSpec]:
        """The training and test entries, by their key in the config."""
        return {
            f"{purpose}[{number}]": entry
            for purpose in ("training", "test")
            for number, entry in enumerate(getattr(self.config, purpose), 1)
        }

    @cached_property
    def in_use(self) -> list[str]:
        return list(dict.fromkeys([*(entry.scene for entry in self.labels.values()), *self.maps]))

    @cached_property
    def owner(self) -> Owner:
        return Owner(file=str(self.file), scenes=tuple(self.in_use))

    @property
    def owner_of_model(self) -> Owner:
        return self.owner.model_copy(update={"copies": bool(self.config.model.file)})

    @cached_property
    def fingerprint(self) -> Callable[[str], tuple[list[Any], int]]:
        """`fingerprint_scene` by name, as each scene was when it was first asked for."""
        return cache(lambda name: fingerprint_scene(self.scenes[name]))

    @cached_property
    def batches(self) -> dict[str, list[str]]:
        """The scenes of each classifying job, by the job's name."""
        batches: dict[str, list[str]] = {}
        for name in self.maps:
            job = "small"
            if self.fingerprint(name)[1] >= _OWN_JOB_BYTES:
                job = re.sub("[^a-zA-Z0-9]", "_", name) + "-" + sha256(name.encode())[:8]
            batches.setdefault(f"classify-{job}", []).append(name)
        return batches

    @cached_property
    def pictured(self) -> list[str]:
        """The maps that the report shows, unless the validation fails to cover others."""
        tested = {entry.scene for entry in self.config.test}
        return sorted(self.maps, key=lambda name: name not in tested)[:PICTURED]

    @property
    def compares(self) -> bool:
        return not self.config.model.file and self.config.validation.compare

    def scene_to_label(self, name: str | None = None) -> str:
        """Check a scene's name. The default is the first that has labels."""
        if name and name not in self.scenes:
            raise InputError(f"There is no scene '{name}'. {suggestion(name, self.scenes)}")
        return name or next(iter([*self.in_use, *self.scenes]))

    def destination(self, scene: str) -> Destination:
        path = self.output / layout.MAPS / f"{scene}.tif"
        return Destination(path, self.output, self.config.maps.layers)

    def named_files(self) -> dict[str, str]:
        """Return the files that the config names outright, each with its key."""
        named = {entry.labels: f"{key}.labels" for key, entry in self.labels.items()}
        named |= {self.config.model.file: "model.file"} if self.config.model.file else {}
        paths = {name: self.scenes[name].path for name in self.in_use}
        return named | {file_behind(path): f"scenes.{n}" for n, path in paths.items() if path}

    def all_files(self) -> dict[str, str]:
        deep = {path: f"scenes.{n}" for n in self.in_use for path, *_ in self.fingerprint(n)[0]}
        return self.named_files() | deep

    def require_files(self) -> None:
        """Refuse missing files. One deep in a scene is looked for only if it is in use."""
        missing = [
            f"{key}: {path} does not exist. Paths are relative to the config file."
            for path, key in self.named_files().items()
            if not Path(path).exists()
        ]
        if missing:
            raise InputError("\n".join(missing[:20]))

    def require_free_output(self) -> None:
        """Refuse, before any work, to write over an input or over a file that is not ours."""
        is_result = _result_test(self.config)
        saved, model = self.config.model.file, self.output / layout.MODEL
        for path, key in self.all_files().items():
            if is_result(Path(path)) and (path != saved or Path(path).resolve() != model):
                raise InputError(
                    f"{key}: {path} lies where this run writes its results, and could be "
                    "overwritten. Move it, or change `output`."
                )
        if not saved:
            for name in (layout.MODEL, layout.PIXELS):
                require_replaceable(self.output / name, self.owner)
        elif Path(saved).is_file():
            require_replaceable(model, self.owner_of_model, Path(saved).read_bytes())
        for name in (layout.TUNING, layout.SUMMARY, layout.REPORT, *layout.TABLES.values()):
            require_replaceable(self.output / name, self.owner)


def _result_test(config: Config) -> Callable[[Path], bool]:
    """Return a test of whether a path lies among the results."""
    output = Path(config.output).resolve()
    results = {(output / own).resolve() for own in (*layout.RESULTS, *config.maps.layers)}

    def is_result(path: Path) -> bool:
        path = path.resolve()
        among_layers = path.parent.name in LAYERS and path.parent.parent == output
        if among_layers and (output / layout.MAPS / path.name).exists():
            return True  # An earlier run asked for that layer.
        return not results.isdisjoint((path, *path.parents))

    return is_result
