"""From a config to the settings of each job. Reads file headers, and writes nothing."""

import hashlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from svmap.catalog.globs import Globs
from svmap.catalog.scenes import fingerprint_scene
from svmap.catalog.spec import SceneSpec
from svmap.errors import InputError, listing, suggestion
from svmap.files import stamp
from svmap.labels.files import fingerprint_labels
from svmap.labels.spec import LabelSpec
from svmap.maps.paths import LAYERS
from svmap.project import layout, provenance
from svmap.project.schema import Config
from svmap.settings import file_behind
from svmap.training.settings import ModelSettings
from svmap.workflow import settings
from svmap.workflow.settings import digest

# A job takes over a second to start, so scenes with less data than this share one.
_OWN_JOB_BYTES = 64 << 20


class Plan:
    def __init__(self, config: Config, files_must_exist: bool = True) -> None:
        self.config = config
        self.output = Path(config.output).resolve()
        self._results = {
            (self.output / own).resolve() for own in (*layout.RESULTS, *config.maps.layers)
        }
        self._entries = Globs(config.folder, self._is_result).expand(config.scenes)
        self.scenes = {
            name: spec for entry in self._entries.values() for name, spec in entry.items()
        }
        self.maps = self._maps()
        self._files_of = cache(lambda name: fingerprint_scene(self.scenes[name]))
        self._in_use = self._scenes_in_use()
        self._refuse_to_overwrite()
        if files_must_exist:
            self._require_files()

    @property
    def trains(self) -> bool:
        return self.config.model.file is None

    @property
    def compares(self) -> bool:
        return self.trains and self.config.validation.compare

    @property
    def adopts(self) -> bool:
        """Whether a saved model is copied into the output. It may already be there."""
        file = self.config.model.file
        return file is not None and Path(file).resolve() != self.output / layout.MODEL

    def jobs(self) -> dict[str, settings.Settings]:
        config, test = self.config, self.test()
        saved = digest([test.state, config.model.file and stamp(Path(config.model.file))])
        jobs: dict[str, settings.Settings] = {"check": test.model_copy(update={"state": saved})}
        if self.trains:
            # Both ways to a model share one name, so that a switch between them shows.
            jobs |= {"sample": self.sample(), "tune": self.tune(), "model": self._train()}
            jobs |= {"compare": self._compare()} if self.compares else {}
        elif config.model.file and self.adopts:
            file = config.model.file
            jobs["model"] = settings.Adopt(state=digest(stamp(Path(file))), file=file)
        tested, majority = {entry.scene for entry in config.test}, config.maps.majority
        previews = sorted(self.maps, key=lambda name: name not in tested)[: layout.PICTURED]
        layers = tuple(sorted(set(config.maps.layers)))
        batches: dict[str, dict[str, settings.MapOrder]] = {}
        for name in self.maps:
            spec = self.scenes[name]
            state = digest([spec.model_dump(), majority, layers, self._files_of(name)])
            order = settings.MapOrder(
                state=state, scene=spec, majority=majority, layers=layers, preview=name in previews
            )
            batches.setdefault(self._batch(name), {})[name] = order
        for batch, maps in batches.items():
            jobs[f"classify-{batch}"] = settings.Classify(state=digest(), maps=maps)
        jobs["assess"] = settings.Assess(
            state=digest(),
            test=test,
            held_out_of={
                e.scene: self.scenes[e.scene] for e in config.training if config.validation.holdout
            },
            majority=majority,
            maps=self.maps,
            compared=self.compares,
        )
        jobs["report"] = settings.Report(
            state=digest(),
            previews=previews,
            explained=self.trains,
            config=provenance.as_yaml(config),
            inputs=provenance.inputs(config, self._all_files()),
        )
        return jobs

    def sample(self) -> settings.Sample:
        config = self.config
        return settings.Sample(
            **self._labelling(config.training),
            training=config.training,
            features=config.features.model_copy(update={"scaling": "minmax"}),  # not its concern
            sampling=config.sampling,
            holdout=config.validation.holdout,
        )

    def tune(self) -> settings.Tune:
        config = self.config
        return settings.Tune(
            state=digest(),
            model=config.model,
            scaling=config.features.scaling,
            validation=config.validation.model_copy(update={"holdout": None, "compare": True}),
            seed=config.sampling.seed,
        )

    def _compare(self) -> settings.Tune:
        weighted = ModelSettings(class_weight=self.config.model.class_weight)
        return self.tune().model_copy(update={"model": weighted})

    def _train(self) -> settings.Train:
        colors = {code: spec.color for code, spec in self.config.classes.items() if spec.color}
        return settings.Train(state=digest(), colors=colors)

    def test(self) -> settings.Test:
        config = self.config
        tested = [self.scenes[entry.scene] for entry in config.test]
        training = tuple(
            e for e in config.training if any(map(self.scenes[e.scene].shares_a_file, tested))
        )
        return settings.Test(
            **self._labelling([*config.test, *training]),
            training=training,
            test=config.test,
            model_file=config.model.file,
        )

    def _labelling(self, entries: Iterable[LabelSpec]) -> dict:
        entries = list(entries)
        # A colour has no part in reading labels. Listing 0 at all does: it makes 0 a class.
        classes = [(c, s) for c, s in self.config.classes.items() if s.name or s.sources or c == 0]
        return {
            "state": digest(
                [[self._files_of(e.scene), fingerprint_labels(e.labels)] for e in entries]
            ),
            "scenes": {entry.scene: self.scenes[entry.scene] for entry in entries},
            "classes": {code: spec.model_copy(update={"color": None}) for code, spec in classes},
        }

    def _batch(self, name: str) -> str:
        if self._files_of(name)[1] < _OWN_JOB_BYTES:
            return "small"
        # Snakemake would read braces in a scene's name as a wildcard.
        plain = "".join(c if c.isascii() and c.isalnum() else "_" for c in name)
        return f"{plain}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"

    def _maps(self) -> list[str]:
        if self.config.maps.scenes is None:
            return list(self.scenes)
        names: list[str] = []
        for name in self.config.maps.scenes:
            if name not in self._entries:
                self._known(name, "maps.scenes")
            names += self._entries.get(name, [name])
        return list(dict.fromkeys(names))

    def _known(self, name: str, key: str) -> SceneSpec:
        if name in self.scenes:
            return self.scenes[name]
        if name in self._entries:
            advice = "That is a glob. Join its scenes with `mosaic: {glob: ...}`, or name one. "
            advice += suggestion("", self._entries[name])
        else:
            advice = suggestion(name, self.scenes)
        raise InputError(f"{key}: there is no scene '{name}'. {advice}")

    def _labels(self) -> dict[str, LabelSpec]:
        """By their key in the config."""
        return {
            f"{purpose}[{number}]": entry
            for purpose in ("training", "test")
            for number, entry in enumerate(getattr(self.config, purpose), 1)
        }

    def _scenes_in_use(self) -> list[str]:
        for key, entry in self._labels().items():
            self._known(entry.scene, f"{key}.scene")
            if getattr(entry, "design", None) and entry.scene not in self.maps:
                raise InputError(
                    f"{key}.design: area estimates need the map of '{entry.scene}'. "
                    "Add it to `maps.scenes`."
                )
        return list(
            dict.fromkeys([*(entry.scene for entry in self._labels().values()), *self.maps])
        )

    def _named_files(self) -> dict[str, str]:
        """Those that the config names outright, with their keys."""
        named = {entry.labels: f"{key}.labels" for key, entry in self._labels().items()}
        named |= {self.config.model.file: "model.file"} if self.config.model.file else {}
        paths = {name: self.scenes[name].path for name in self._in_use}
        return named | {file_behind(path): f"scenes.{n}" for n, path in paths.items() if path}

    def _all_files(self) -> dict[str, str]:
        deep = {path: f"scenes.{n}" for n in self._in_use for path, *_ in self._files_of(n)[0]}
        return self._named_files() | deep

    def _refuse_to_overwrite(self) -> None:
        if not (self.output / layout.CLAIM).exists():
            extras = (self.output / own for own in (layout.PIXELS, *layout.TABLES.values()))
            if taken := [path for path in extras if path.exists()]:
                raise InputError(
                    f"svmap did not write {listing(taken)}, and a run would replace that. Move it, "
                    "or change `output`."
                )
        for path, key in self._all_files().items():
            if self._is_result(Path(path)) and (key != "model.file" or self.adopts):
                raise InputError(
                    f"{key}: {path} lies where this run writes its results, and could be "
                    "overwritten. Move it, or change `output`."
                )

    def _require_files(self) -> None:
        """A file deep in a scene may not be in use, and is looked for only if it is."""
        missing = [
            f"{key}: {path} does not exist. Paths are relative to the config file."
            for path, key in self._named_files().items()
            if not Path(path).exists()
        ]
        if missing:
            raise InputError("\n".join(missing[:20]))

    def _is_result(self, path: Path) -> bool:
        path = path.resolve()
        among_layers = path.parent.name in LAYERS and path.parent.parent == self.output
        if among_layers and (self.output / layout.MAPS / path.name).exists():
            return True  # An earlier run asked for that layer.
        return not self._results.isdisjoint((path, *path.parents))
