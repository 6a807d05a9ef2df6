"""What the Snakefile asks about a project: its paths, and each job's inputs."""

import re
import secrets
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import IO, Any

from svmap.catalog.scenes import scene_paths
from svmap.errors import InputError, exit_on_mistake
from svmap.files import clear_partials
from svmap.output import layout
from svmap.output.layout import LAYERS
from svmap.project.project import Project
from svmap.project.reader import validate_config
from svmap.project.state import failure_of, is_current
from svmap.settings import plain_values
from svmap.workflow.locks import lock_for_run

PROJECT = f"{layout.WORK}/project.json"  # as the jobs of the present run read it
ERRORS = f"{layout.WORK}/errors"  # If this folder exists, jobs leave their messages in it.
_CLUSTER_THREADS = 8
_OWN_LOG = re.compile(rb"[\d :,-]*($|[\w-]+, with \d+ threads)")


class Jobs:
    def __init__(self, workflow: Any, config: Project | Mapping[str, Any]) -> None:
        self._workflow, self._is_module = workflow, not isinstance(config, Project)
        with exit_on_mistake():
            if not isinstance(config, Project):
                checked = validate_config(plain_values(config), Path.cwd(), "svmap's config")
                config = Project.of(checked, Path(workflow.main_snakefile), Path.cwd())
            if "{" in spelt(config.output):
                raise InputError(f"Snakemake takes the braces in {config.output} for a wildcard.")
        self.project, self.trains = config, not config.config.model.file
        self.batches = [self.done(job) for job in config.batches]
        self._batch_of = {name: job for job, names in config.batches.items() for name in names}
        self._trigger = cache(self._make_trigger)

    def path(self, name: str) -> str:
        return spelt(self.project.output / name)

    def log(self, job: str) -> str:
        return self.path(f"{layout.LOGS}/{job}.log")

    def done(self, job: str) -> str:
        return self.path(f"{layout.WORK}/done/{job}.ran")

    def one_of(self, names: Iterable[str]) -> str:
        return "|".join(map(re.escape, names)) or "(?!)"

    def batch_of(self, wildcards: Any) -> str:
        return self.done(self._batch_of[wildcards.scene])

    def failure(self, wildcards: Any) -> str:
        return spelt(failure_of(self.project, wildcards.scene))

    def threads(self, wildcards: Any) -> int:
        """Return the threads of a rule that can use many, once the executor is known."""
        local = self._workflow.is_main_process and self._workflow.local_exec
        return (self._workflow.resource_settings.cores or 1) if local else _CLUSTER_THREADS

    def inputs(self, name: str) -> Callable[[Any], list[str]]:
        """Return an input function: the user's files that a job reads, and the job's trigger."""

        def find(wildcards: Any) -> list[str]:
            job, project = name.format(**wildcards), self.project
            entries = {"sample": project.config.training, "check": project.config.test}.get(job, ())
            scenes = [*(entry.scene for entry in entries), *project.batches.get(job, ())]
            files = [path for scene in scenes for path in scene_paths(project.scenes[scene])]
            files += [e.labels for e in entries if e.labels != project.config.drawn]
            if job in ("check", "train") and project.config.model.file:
                files.append(project.config.model.file)
            declared = map(spelt, filter(self._can_declare, map(Path, files)))
            with exit_on_mistake():
                return [*declared, self._trigger(job)]

        return find

    def _can_declare(self, path: Path) -> bool:
        """Snakemake refuses braces and future dates. Only a module's inputs can come from rules."""
        if "{" in spelt(path) or path.resolve() == self.project.output / layout.MODEL:
            return False
        late = path.exists() and path.stat().st_mtime > time.time()
        return not late and (self._is_module or path.is_file())

    def _make_trigger(self, job: str) -> str:
        """Return a file that is newer than the job's results if they are not current."""
        workflow, path = self._workflow, self.project.output / layout.WORK / "triggers" / job
        if not workflow.is_main_process:  # On a cluster, each job reads the Snakefile again.
            return spelt(path)
        executing = workflow.executor_plugin is not None and not workflow.dryrun
        if executing:
            _ = self.lock
        if not (path.exists() and is_current(self.project, job)):
            _ = self._free_output
            path = path if executing else Path(self._elsewhere.name, job)
            path.parent.mkdir(exist_ok=True)
            path.write_text(secrets.token_hex(8))  # Snakemake overlooks a mere touch.
        return spelt(path)

    @cached_property
    def _elsewhere(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory()

    @cached_property
    def _free_output(self) -> None:
        self.project.require_free_output()
        for job in ("sample", "check", "tune", "train", "compare", "report", *self.project.batches):
            if (log := Path(self.log(job))).exists() and not _OWN_LOG.match(log.read_bytes()):
                raise InputError(f"{log} is not svmap's own. Move it, or change `output`.")

    @cached_property
    def lock(self) -> IO[str]:
        """The lock on the output folder. Taking it clears up after any run that was killed."""
        output = self.project.output
        lock = lock_for_run(output / layout.WORK)
        shutil.rmtree(output / ERRORS, ignore_errors=True)
        clear_partials(output / name for name in ("", "tables", layout.MAPS, *LAYERS))
        clear_partials((output / layout.WORK).glob("**/"))
        self.project.write(output / PROJECT)
        return lock


def spelt(path: Path) -> str:
    """Spell a path as a user's rule would: from the working directory, if it lies within."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
