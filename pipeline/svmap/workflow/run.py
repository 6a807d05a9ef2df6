"""One run of the workflow, as the Snakefile sees it: prepare the output folder, and sum up."""

import atexit
import fcntl
import os
import shutil
import sys
from pathlib import Path
from typing import Any
from urllib.parse import unquote_to_bytes

from svmap.errors import InputError, exit_on_mistake
from svmap.files import clear_partials, write_text
from svmap.maps.paths import LAYERS
from svmap.project import layout
from svmap.project.reader import load_config
from svmap.report.console import closing_lines, failure_lines
from svmap.report.content import Summary
from svmap.workflow import receipts, settings
from svmap.workflow.plan import Plan

# `svmap run` passes the config's path under this key, percent-encoded. Unlike --configfile, that
# keeps the file away from Snakemake's own YAML reader, whose errors and templating are not ours.
CONFIG_KEY = "svmap_config"
_CLUSTER_THREADS = 8


class Run:
    was_reached = False  # whether Snakemake got as far as the Snakefile

    def __init__(self, workflow: Any, default_config: Path | None) -> None:
        Run.was_reached, self._workflow = True, workflow
        self._started = False
        self._last_words: list[str] = []
        with exit_on_mistake():
            self.plan = _plan(workflow, default_config)
            self._jobs = self.plan.jobs()
            if workflow.is_main_process:  # On a cluster, each job reads the Snakefile again.
                self._prepare()
        self.batches = [job for job in self._jobs if self._orders(job)]

    def threads(self, wildcards: Any) -> int:
        """For a rule that can use many. The executor is not yet known while rules are defined."""
        workflow = self._workflow
        local = workflow.is_main_process and workflow.local_exec
        return (workflow.resource_settings.cores or 1) if local else _CLUSTER_THREADS

    def on_start(self) -> None:
        self._started = True
        dag = self._workflow.dag
        for job in dag.needrun_jobs():
            if job.rule.name == "classify" and dag.reason(job).forced:
                for scene in self._orders(f"classify-{job.wildcards.batch}"):
                    receipts.forget(scene)

    def on_success(self) -> None:
        if not self._conclude():
            sys.exit(1)

    def on_error(self) -> None:
        self._last_words = failure_lines(self.plan.output)

    def _conclude(self) -> bool:
        """Sum up a run that reached the report. False if a scene has no map."""
        if not any(job.rule.name == "report" for job in self._workflow.dag.jobs):
            return True
        summary = Summary.read(self.plan.output / layout.SUMMARY)
        self._last_words = closing_lines(summary, self.plan.output)
        return not summary.failed

    def _sum_up(self) -> None:
        """At exit, so that these lines come after Snakemake's."""
        dag = self._workflow.dag
        if not self._started and dag is not None and not any(dag.needrun_jobs()):
            self._conclude()  # There was nothing to do, and then Snakemake calls no handler.
        elif not self._started and "all" in map(str, self._workflow.output_settings.quiet or ()):
            self._last_words = ["Snakemake stopped before any job. To see why, add: -- --verbose"]
        if self._last_words:
            print("\n" + "\n".join(self._last_words), file=sys.stderr)

    def _orders(self, job: str) -> dict[str, settings.MapOrder]:
        found = self._jobs[job]
        return found.maps if isinstance(found, settings.Classify) else {}

    def _prepare(self) -> None:
        start = Path.cwd()
        (self.plan.output / layout.WORK).mkdir(parents=True, exist_ok=True)
        os.chdir(self.plan.output)
        try:
            self._lock()
            self._clear_leftovers()
            self._write_settings()
        finally:
            os.chdir(start)
        atexit.register(self._sum_up)

    def _lock(self) -> None:
        # Unlike Snakemake's lock, this one ends with the process, however that ends.
        self._held = (layout.WORK / "lock").open("w")
        try:
            fcntl.lockf(self._held, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            raise InputError(
                f"Another run is writing to {self.plan.output}. Wait for it, or change `output`."
            ) from None

    def _clear_leftovers(self) -> None:
        """Of a run that was killed. Stages write atomically, so no output is incomplete."""
        for folder in (".snakemake/locks", ".snakemake/incomplete", layout.ERRORS):
            shutil.rmtree(folder, ignore_errors=True)
        clear_partials([Path(), layout.MAPS, *map(Path, LAYERS), layout.CLAIM.parent])
        clear_partials(layout.WORK.glob("**/"))

    def _write_settings(self) -> None:
        """A settings file is its rule's input, and is touched only when its text changes.

        Unlike `params`, that still works when `.snakemake` has been deleted.
        """
        write_text(layout.COMPUTE, self.plan.config.compute.model_dump_json())
        for job, job_settings in self._jobs.items():
            path, text = layout.settings(job), job_settings.text()
            if not path.exists() or path.read_bytes() != text.encode():
                write_text(path, text)
            if not all(receipts.is_current(*item) for item in self._orders(job).items()):
                (layout.BATCHES / job).unlink(missing_ok=True)


def _plan(workflow: Any, default_config: Path | None) -> Plan:
    overrides = dict(workflow.config_settings.config)
    paths = [Path(path) for path in workflow.configfiles]
    if CONFIG_KEY in overrides:
        paths.append(Path(os.fsdecode(unquote_to_bytes(overrides.pop(CONFIG_KEY)))))
    if not paths and default_config:
        paths.append(default_config)
    if len(paths) != 1:
        raise InputError(f"Give one config file, with --configfile. Found {len(paths)}.")
    plan = Plan(load_config(paths[0], overrides))
    if workflow.overwrite_workdir and Path.cwd() != plan.output:
        raise InputError(
            "The workflow runs in the config's `output` folder, so leave out --directory."
        )
    return plan
