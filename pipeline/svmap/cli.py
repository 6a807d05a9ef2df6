"""The `svmap` command: arguments in, messages out. Each command imports only what it needs."""

import os
import sys
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

import typer

from svmap import __version__
from svmap.errors import InputError, exit_on_mistake

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Cores = Annotated[int | None, typer.Option(min=1, help="Cores to use.  [default: all]")]


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"svmap {__version__}")
        raise typer.Exit


@app.callback()
def _commands(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Land-cover maps from satellite scenes and a few labelled pixels."""


@app.command()
def init(
    image: Annotated[
        list[Path], typer.Argument(help="A raster or product, or several band files.")
    ],
    labels: Annotated[Path, typer.Argument(help="A mask, a vector file, or a CSV of points.")],
    field: Annotated[str | None, typer.Option(help="The attribute that holds the class.")] = None,
    layer: Annotated[str | None, typer.Option(help="The layer, if there are several.")] = None,
) -> None:
    """Print a short config that runs. Save it in this folder: svmap init ... > my.yaml"""
    from svmap.progress import on_screen
    from svmap.workflow.starter import starter

    with on_screen() as watch:
        text = starter(image, labels, field, layer, watch)
    print(text)


@app.command()
def check(config: Annotated[Path, typer.Argument(help="The project's YAML file.")]) -> None:
    """Show what a run would use, and every problem that would stop it. Trains nothing."""
    from svmap.config.reader import load_config
    from svmap.progress import on_screen
    from svmap.workflow.inspection import Inspection

    with on_screen() as watch:
        found = Inspection(load_config(config), watch)
    print(*found.lines(), sep="\n", flush=True)
    if found.problems:
        raise InputError("\n".join(f"Problem: {problem}" for problem in found.problems))
    print("No problem found.")


@app.command()
def run(
    config: Annotated[Path, typer.Argument(help="The project's YAML file.")],
    args: Annotated[
        list[str] | None, typer.Argument(help="After --, these go to Snakemake.")
    ] = None,
    cores: Cores = None,
) -> None:
    """Sample, tune, train, classify, assess and report. Redoes only what has changed."""
    import snakemake.cli

    from svmap.workflow.run import CONFIG_KEY

    args = list(args or [])
    named = f"{CONFIG_KEY}={quote(os.fsencode(config.absolute()))}"
    # Of two --config options Snakemake keeps only the last.
    if given := [k for k, arg in enumerate(args) if arg in ("--config", "-C")]:
        args.insert(given[-1] + 1, named)
    else:
        args += ["--config", named] if args else ["--quiet", "all", "--config", named]
    # This machine's cores are no limit for a cluster's jobs, and a profile has its own say.
    if cores or not any(arg.startswith(("-e", "--executor", "--profile")) for arg in args):
        args = ["--cores", str(cores or _all_cores()), *args]
    snakemake.cli.main(["--snakefile", str(Path(__file__).parent / "workflow/Snakefile"), *args])


@app.command()
def classify(
    model: Annotated[Path, typer.Argument(help="A model.npz from a run.")],
    scenes: Annotated[list[Path], typer.Argument(help="The images to classify.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the maps.")],
    cores: Cores = None,
    scheduler: Annotated[
        str | None, typer.Option(help="A dask.distributed scheduler's address.")
    ] = None,
    majority: Annotated[
        int | None, typer.Option(min=3, max=51, help="A majority filter's window.")
    ] = None,
    allow_drift: Annotated[
        bool, typer.Option("--allow-drift", help="Accept values far from the training scenes'.")
    ] = False,
) -> None:
    """Write OUTPUT/<scene>.tif for each scene, with a saved model."""
    from svmap.config.schema import ComputeSettings
    from svmap.maps.mapping import Job, Outcome, jobs_for_files, make_maps
    from svmap.model.file import load_model
    from svmap.progress import on_screen

    if majority and majority % 2 == 0:
        raise InputError(f"--majority {majority} should be odd, so that the window has a centre.")
    failures = []

    def finished(job: Job, outcome: Outcome) -> None:
        if isinstance(outcome, InputError):
            failures.append(f"No map for '{job.name}': {outcome}")
            return
        for note in outcome.notes:
            print(f"Note: {note}", file=sys.stderr)
        print(job.path)

    jobs, compute = (
        jobs_for_files(scenes, output, allow_drift, majority),
        ComputeSettings(scheduler=scheduler),
    )
    with on_screen() as watch:
        make_maps(load_model(model), jobs, compute, cores or _all_cores(), finished, watch)
    if failures:
        raise InputError("\n".join(failures))


def _all_cores() -> int:
    """Those that this process may use, which a container or a batch system may have limited."""
    from dask.system import CPU_COUNT

    return CPU_COUNT


def main() -> None:
    with exit_on_mistake():
        app()


if __name__ == "__main__":
    main()
