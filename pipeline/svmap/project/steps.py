"""The steps of a project, each a call into the library.

Most of a short step's time would go on imports, so each imports only what it needs.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from svmap.errors import InputError
from svmap.maps.cluster import connect
from svmap.output import layout
from svmap.output.ownership import is_intact, write_results
from svmap.progress import ProgressFactory
from svmap.project.project import Project
from svmap.project.state import Done, is_current, record_of, state_of
from svmap.training.record import Tuned

if TYPE_CHECKING:
    from svmap.model.model import Model
    from svmap.training.extract import Extraction
    from svmap.training.folding import Folding
    from svmap.training.training_set import TrainingSet


@dataclass(frozen=True)
class Steps:
    """Each step returns the files that it must write again if they go missing."""

    project: Project
    threads: int
    progress: ProgressFactory

    def run(self, job: str) -> None:
        project, state = self.project, state_of(self.project, job)
        forced = is_current(project, job)
        record_of(project, job).unlink(missing_ok=True)
        files = self.classify(job, forced) if job in project.batches else getattr(self, job)()
        Done.of(project, state, files).write(record_of(project, job))

    def extraction(self) -> "Extraction":
        from svmap.training.extract import Extraction

        config, holdout = self.project.config, self.project.config.validation.holdout
        if not config.training:
            raise InputError(f"{config.drawn} has no label yet. Draw some with `svmap label`.")
        scenes = {entry.scene: self.project.scenes[entry.scene] for entry in config.training}
        return Extraction(
            scenes, config.training, config.classes, config.features, config.sampling, holdout
        )

    def draw(self) -> "TrainingSet":
        from svmap.training.training_set import TrainingSet

        wanted = self.extraction()
        samples = wanted.run(self.threads, self.progress)
        return TrainingSet.of(samples, wanted.sampling, wanted.holdout)

    def current_model(self) -> "Model":
        """Return the model of the config as it is now, from its last run or else in memory."""
        project, config = self.project, self.project.config
        if config.model.file or (
            is_current(project, "train") and is_intact(project.output / layout.MODEL)
        ):
            return self._model(config.model.file)
        from svmap.model.train import fit_model
        from svmap.training.tune import tune

        training = self.draw()
        tuned = tune(self.folding(training), self.threads, self.progress)
        return fit_model(training, tuned, config.classes, self.threads)

    def folding(self, training: "TrainingSet | None" = None) -> "Folding":
        from svmap.training.folding import Folding

        config, training = self.project.config, training or self._training()
        return Folding(training, config.model, config.validation, config.features.scaling)

    def sample(self) -> list[Path]:
        project, training = self.project, self.draw()
        if project.drawn:
            from svmap.project.drawn import require_unchanged

            require_unchanged(project.config, project.drawn)
        training.write(project.output / layout.SAMPLES)
        return []

    def check(self) -> list[Path]:
        """Refuse bad test labels, a bad saved model or a silent scheduler, before the long work."""
        config = self.project.config
        if config.compute.scheduler:
            connect(config.compute.scheduler).close()
        known = self._model(config.model.file) if config.model.file else self._training()
        if config.test:
            from svmap.project.testing import open_test

            open_test(self.project, known).count(self.threads, self.progress)
        return []

    def tune(self) -> list[Path]:
        from svmap.training.tune import tune

        tune(self.folding(), self.threads, self.progress).write(self.project.output / layout.TUNED)
        return []

    def compare(self) -> list[Path]:
        from svmap.training.tune import compare

        found = compare(self.folding(), self.threads, self.progress)
        found.write(self.project.output / layout.COMPARISON)
        return []

    def train(self) -> list[Path]:
        """Fit the model, or copy the saved one."""
        config, output = self.project.config, self.project.output
        if saved := config.model.file:
            model, data = self._model(saved), Path(saved).read_bytes()
        else:
            from svmap.model.file import model_bytes
            from svmap.model.train import fit_model

            tuned = Tuned.read(output / layout.TUNED)
            model = fit_model(self._training(), tuned, config.classes, self.threads)
            data = model_bytes(model)
        files = write_results({output / layout.MODEL: data}, self.project.owner_of_model)
        table = model.training.tuning.as_csv().encode()
        return files + write_results({output / layout.TUNING: table}, self.project.owner)

    def classify(self, job: str, forced: bool) -> list[Path]:
        from svmap.project.batch import classify_batch

        return classify_batch(self.project, job, self._model(), forced, self.threads, self.progress)

    def report(self) -> list[Path]:
        from svmap.project.results import write_report

        training = None if self.project.config.model.file else self._training()
        return write_report(self.project, self._model(), training, self.threads, self.progress)

    def _training(self) -> "TrainingSet":
        from svmap.training.training_set import TrainingSet

        return TrainingSet.read(self.project.output / layout.SAMPLES)

    def _model(self, path: str | None = None) -> "Model":
        from svmap.model.file import load_model

        return load_model(path or self.project.output / layout.MODEL)
