"""Run the workflow by itself, from a YAML file: the start of a run, and its last lines."""

import atexit
import os
import signal
import sys
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote_to_bytes

from svmap.errors import InputError, exit_on_mistake
from svmap.output import layout
from svmap.parallel import all_cores
from svmap.project.project import Project
from svmap.project.reader import load_config
from svmap.project.state import failure_of
from svmap.report.text import closing_lines, shown_path
from svmap.workflow.jobs import ERRORS, Jobs, spelt

# `svmap run` passes the config's path under this key, percent-encoded. Unlike --configfile, that
# keeps the file away from Snakemake's own YAML reader, whose errors and templating are not ours.
_CONFIG_KEY = "svmap_config"


class Run:
    started = False  # whether Snakemake got as far as a job

    def __init__(self, workflow: Any, default_config: Path | None) -> None:
        self._workflow = workflow
        self._last_words: list[str] = []
        overrides = dict(workflow.config_settings.config)
        paths = list(map(Path, workflow.configfiles))
        if launched := overrides.pop(_CONFIG_KEY, None):
            paths.append(Path(os.fsdecode(unquote_to_bytes(launched))))
        paths = paths or [path for path in [default_config] if path]
        with exit_on_mistake():
            if len(paths) != 1:
                raise InputError(f"Give one config file, with --configfile. Found {len(paths)}.")
            self.project = Project.of(load_config(paths[0], overrides), paths[0])
            self.project.require_files()
        # `svmap run` leaves nothing in the user's folder. Snakemake cannot name one with braces.
        inside = launched or "{" in spelt(self.project.output)
        self.workdir = self.project.output if inside else Path.cwd()
        if workflow.is_main_process:
            atexit.register(self._sum_up)

    def on_start(self, jobs: Jobs) -> None:
        def stop(*_: Any) -> None:  # Snakemake would let the running jobs finish.
            jobs.lock.close()
            raise KeyboardInterrupt

        Run.started = True
        (self.project.output / ERRORS).mkdir(exist_ok=True)
        signal.signal(signal.SIGTERM, stop)

    def on_success(self) -> None:
        if not self._conclude():
            sys.exit(1)

    def on_error(self) -> None:
        output = self.project.output
        messages = [path.read_text("utf-8") for path in sorted((output / ERRORS).glob("*"))]
        early = f"The run stopped early; see {shown_path(output / layout.LOGS)}."
        self._last_words = [*dict.fromkeys(messages)] or [f"{early} The same command resumes it."]

    def _conclude(self) -> bool:
        """Sum up a run that reached the report. Return False if a scene has no map."""
        if not any(job.rule.name == "report" for job in self._workflow.dag.jobs):
            return True
        self._last_words = closing_lines(self.project.output)
        return not any(failure_of(self.project, name).exists() for name in self.project.maps)

    def _sum_up(self) -> None:
        """Print at exit, so that these lines come after Snakemake's."""
        dag = self._workflow.dag
        idle = not (Run.started or self._workflow.dryrun)
        if idle and dag is not None and any(dag.jobs) and not any(dag.needrun_jobs()):
            self._conclude()  # There was nothing to do, and then Snakemake calls no handler.
        if self._last_words:
            print("\n" + "\n".join(self._last_words), file=sys.stderr)


def launch(config: Path, args: list[str], cores: int | None) -> None:
    """Run Snakemake on a config in this process, with the user's further `args`."""
    import snakemake.cli

    if any(arg.endswith((".tif", ".npz", ".html", ".json", ".csv")) for arg in args):
        output = Path(load_config(config).output).resolve()  # Targets must start from there.
        inside = [a for a in args if Path(a).resolve().is_relative_to(output) and Path(a).suffix]
        args = [os.path.relpath(arg, output) if arg in inside else arg for arg in args]
    named, quiet = f"{_CONFIG_KEY}={quote(os.fsencode(config.absolute()))}", not args
    # Of two --config options Snakemake keeps only the last.
    if given := [k for k, arg in enumerate(args) if arg in ("--config", "-C")]:
        args.insert(given[-1] + 1, named)
    else:
        args += ["--quiet", "all", "--config", named] if quiet else ["--config", named]
    # This machine's cores are no limit for a cluster's jobs, and a profile has its own say.
    if cores or not any(arg.startswith(("-e", "--executor", "--profile")) for arg in args):
        args = ["--cores", str(cores or all_cores()), *args]
    # svmap locks the output folder itself, and keeps its own record of what each job was made from.
    ours = ["--rerun-triggers", "mtime", "--nolock", "--rerun-incomplete"]
    snakefile = str(Path(__file__).with_name("standalone.smk"))
    try:
        snakemake.cli.main(["--snakefile", snakefile, *ours, *args])
    except SystemExit as stop:
        if stop.code == 1 and quiet and not Run.started:
            raise InputError(
                "Snakemake stopped before any job. It needs a cache folder that it can write: "
                "~/.cache, or one that XDG_CACHE_HOME names. To see more, add: -- --verbose"
            ) from None
        raise
