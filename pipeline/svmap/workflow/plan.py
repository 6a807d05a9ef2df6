"""From a config to the settings of each job. Reads file headers, and writes nothing."""

import hashlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from svmap.config.globs import Globs
from svmap.config.scenes import SceneSpec
from svmap.config.schema import Config, LabelSpec
from svmap.config.values import file_behind
from svmap.errors import InputError, suggestion
from svmap.files import stamp
from svmap.imagery import sources
from svmap.labels.files import fingerprint_labels
from svmap.workflow import layout, settings
from svmap.workflow.settings import digest

_PREVIEWS = 4
# A job takes over a second to start, so scenes with less data than this share one.
_OWN_JOB_BYTES = 64 << 20


class Plan:
    def __init__(self, config: Config, files_must_exist: bool = True) -> None:
        self.config = config
        self.output = Path(config.output).resolve()
        self._results = [(self.output / own).resolve() for own in layout.RESULTS]
        self._entries = Globs(config.folder, self._is_result).expand(config.scenes)
        self.scenes = {
            name: spec for entry in self._entries.values() for name, spec in entry.items()
        }
        self.maps = self._maps()
        self._files_of = cache(lambda name: sources.survey_files(self.scenes[name]))
        self._check_files(files_must_exist)

    @property
    def trains(self) -> bool:
        return self.config.model.file is None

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
        elif config.model.file and self.adopts:
            file = config.model.file
            jobs["model"] = settings.Adopt(state=digest(stamp(Path(file))), file=file)
        previews, majority = self.maps[:_PREVIEWS], config.maps.majority
        batches: dict[str, dict[str, settings.MapOrder]] = {}
        for name in self.maps:
            spec = self.scenes[name]
            state = digest([spec.model_dump(), majority, self._files_of(name)])
            order = settings.MapOrder(
                state=state, scene=spec, majority=majority, preview=name in previews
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
            previews=previews,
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
            C=config.model.C,
            gamma=config.model.gamma,
            scaling=config.features.scaling,
            validation=config.validation.model_copy(update={"holdout": None}),
            seed=config.sampling.seed,
        )

    def _train(self) -> settings.Train:
        colors = {code: spec.color for code, spec in self.config.classes.items() if spec.color}
        return settings.Train(state=digest(), scaling=self.config.features.scaling, colors=colors)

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
            advice = (
                f"That is a glob; name one of its scenes. {suggestion('', self._entries[name])}"
            )
        else:
            advice = suggestion(name, self.scenes)
        raise InputError(f"{key}: there is no scene '{name}'. {advice}")

    def _check_files(self, must_exist: bool) -> None:
        config, named = self.config, {}
        used = list(self.maps)
        for purpose, entries in (("training", config.training), ("test", config.test)):
            for number, entry in enumerate(entries, 1):
                self._known(entry.scene, f"{purpose}[{number}].scene")
                named[entry.labels] = f"{purpose}[{number}].labels"
                used.append(entry.scene)
        named |= {path: f"scenes.{name}" for name in used for path, *_ in self._files_of(name)[0]}
        if config.model.file and self.adopts:
            named[config.model.file] = "model.file"
        for path, key in named.items():
            if self._is_result(Path(path)):
                raise InputError(
                    f"{key}: {path} lies where this run writes its results, and could be "
                    "overwritten. Move it, or change `output`."
                )
        if not must_exist:
            return
        # A file deep in a scene may not be in use, and is looked for only if it is.
        named = {path: key for path, key in named.items() if not key.startswith("scenes.")}
        named |= {file_behind(own): f"scenes.{n}" for n in used if (own := self.scenes[n].path)}
        if config.model.file:
            named[config.model.file] = "model.file"
        missing = [
            f"{key}: {path} does not exist. Paths are relative to the config file."
            for path, key in named.items()
            if not Path(path).exists()
        ]
        if missing:
            raise InputError("\n".join(missing[:20]))

    def _is_result(self, path: Path) -> bool:
        path = path.resolve()
        return any(path.is_relative_to(own) for own in self._results)
