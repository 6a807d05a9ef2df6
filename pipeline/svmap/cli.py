"""The `svmap` command: arguments in, messages out. Each command imports only what it needs."""

import os
import shlex
import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from svmap import __version__
from svmap.errors import InputError, counted, exit_on_mistake
from svmap.files import sharing
from svmap.notes import as_options, mistakes_spelt
from svmap.output.layout import LAYERS
from svmap.parallel import all_cores, collect_seldom
from svmap.progress import show_progress

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Cores = Annotated[int | None, typer.Option(min=1, help="Cores to use.  [default: all]")]
ConfigFile = Annotated[Path, typer.Argument(help="The project's YAML file.")]
ModelFile = Annotated[Path, typer.Argument(help="A model.npz from a run.")]
MapFile = Annotated[Path, typer.Argument(metavar="MAP", help="A raster of class codes.")]
FieldOption = Annotated[str | None, typer.Option(help="The attribute that holds the class.")]
LayerOption = Annotated[str | None, typer.Option(help="The layer, if there are several.")]
CrsOption = Annotated[str | None, typer.Option(help="The labels' CRS, such as EPSG:4326.")]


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
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="IMAGE... LABELS...",
            help="A raster or product, or several band files or neighbours. Then a mask, a vector "
            "file or a table of points, or one file for each class.",
        ),
    ],
    field: FieldOption = None,
    layer: LayerOption = None,
    by_name: Annotated[
        bool, typer.Option("--by-name", help="Each file or layer is one class, of that name.")
    ] = False,
    crs: CrsOption = None,
) -> None:
    """Print a short config that runs: svmap init IMAGE LABELS > my.yaml"""
    from svmap.project.init import starting_config

    # Where the system shows which file the output goes to, the config's paths can start there.
    saved = Path("/dev/stdout").resolve()
    folder = saved.parent if saved.suffix.lower() in (".yaml", ".yml") else None
    keys = {"field": field, "layer": layer, "crs": crs}
    with mistakes_spelt(partial(as_options, [*keys, "by_name"])):
        print(starting_config(files, keys, by_name, folder, all_cores(), show_progress))


@app.command()
def check(config: ConfigFile) -> None:
    """Show what a run would use, and every problem that would stop it. Trains nothing."""
    from svmap.project.check import Inspection
    from svmap.project.project import Project
    from svmap.project.reader import load_config

    found = Inspection(Project.of(load_config(config), config), all_cores(), show_progress)
    print(*found.lines(), sep="\n", flush=True)
    if found.problems:
        raise InputError("\n".join(f"Problem: {problem}" for problem in found.problems))
    print("No problem found.")


@app.command()
def run(
    config: ConfigFile,
    args: Annotated[
        list[str] | None, typer.Argument(help="After --, these go to Snakemake.")
    ] = None,
    cores: Cores = None,
) -> None:
    """Sample, tune, train, classify and report. Redoes only what has changed."""
    from svmap.workflow.standalone import launch

    launch(config, list(args or []), cores)


@app.command()
def classify(
    model: ModelFile,
    scenes: Annotated[list[Path], typer.Argument(help="The images to classify.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the maps.")],
    cores: Cores = None,
    scheduler: Annotated[
        str | None, typer.Option(help="A dask.distributed scheduler's address.")
    ] = None,
    smooth: Annotated[
        bool | None,
        typer.Option(help="Let a pixel draw on its neighbours. Default: yes, unless --majority."),
    ] = None,
    majority: Annotated[
        int | None, typer.Option(min=3, max=51, help="A majority filter's window.")
    ] = None,
    layers: Annotated[
        str, typer.Option(help="Any of confidence,probabilities,novelty.", show_default=False)
    ] = "",
    allow_drift: Annotated[
        bool,
        typer.Option("--allow-drift", help="Accept what seems other units or another season."),
    ] = False,
) -> None:
    """Write OUTPUT/<scene>.tif for each scene, with a saved model."""
    from svmap.maps.geotiff import set_aside
    from svmap.maps.make import jobs_for_files, make_maps
    from svmap.maps.settings import ComputeSettings, MapSettings
    from svmap.model.file import load_model
    from svmap.settings import parse_settings

    spell, failures = partial(as_options, ("majority", "layers", "scheduler", "allow_drift")), []
    with mistakes_spelt(spell), sharing(output, LAYERS):
        wanted = {
            "smooth": smooth,
            "majority": majority,
            "layers": layers.replace(",", " ").split(),
        }
        jobs = jobs_for_files(scenes, output, allow_drift, parse_settings(MapSettings, wanted))
        compute = ComputeSettings(scheduler=scheduler)
        for job, outcome in make_maps(
            load_model(model), jobs, compute, cores or all_cores(), show_progress
        ):
            if isinstance(outcome, InputError):
                set_aside(job.to, job.owner)
                failures.append(spell(f"No map for '{job.name}': {outcome}"))
                continue
            for note in outcome.notes:
                print(f"Note: {note}", file=sys.stderr)
            print(*job.to.rasters().values(), sep="\n")
    if any("`" in failure for failure in failures):  # It names a key of the config.
        print("Keys such as `scale` go in a config with `model: {file: ...}`.", file=sys.stderr)
    if failures:
        raise InputError("\n".join(failures))


@app.command()
def label(
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="CONFIG | IMAGE...",
            help="A project's YAML file. Or, to start a project, an image or its band files.",
        ),
    ],
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser.")] = True,
    cores: Cores = None,
) -> None:
    """Draw labels in a browser, and see the map change as you draw."""
    try:
        from svmap.app.server import serve
    except ModuleNotFoundError as missing:
        raise InputError(
            f"`svmap label` needs {missing.name}. Install svmap again with its `label` extra, as "
            'in: pip install "PATH_TO_CHECKOUT[label]"'
        ) from None
    from svmap.project.init import config_to_label

    serve(config_to_label(files), port, browser, cores or all_cores())


@app.command()
def suggest(
    config: ConfigFile,
    count: Annotated[int, typer.Option("-n", min=1, max=1000, help="How many places.")] = 20,
    output: Annotated[Path, typer.Option("--output", "-o", help="A new GeoPackage.")] = Path(
        "suggested.gpkg"
    ),
    scene: Annotated[
        str | None, typer.Option(help="Where to look.  [default: the first training scene]")
    ] = None,
    cores: Cores = None,
) -> None:
    """Write the places where a label would teach the most, best first."""
    from svmap.model.suggest import suggest_places
    from svmap.output.geopackage import require_new
    from svmap.project.editing import flow_style
    from svmap.project.project import Project
    from svmap.project.reader import load_config
    from svmap.project.steps import Steps
    from svmap.training.compatibility import check_compatible

    require_new(output, "--output")
    project, threads = Project.of(load_config(config), config), cores or all_cores()
    project.require_files()
    name, model = (
        project.scene_to_label(scene),
        Steps(project, threads, show_progress).current_model(),
    )
    reader = check_compatible(model.feature_set, model.ranges, name, project.scenes[name])[0]
    found = suggest_places(model, reader, project.config.maps.filters, count, threads)
    found.write(model, reader.grid, output)
    entry = {"scene": name, "labels": os.path.relpath(output, config.parent), "field": "class"}
    print(f"Wrote {counted(len(found.pixels), 'place')} to {output}, best first. In a GIS, draw a")
    print("small polygon at each in your own labels. Or fill in `class`, and add to `training`:")
    print(f"  - {flow_style(entry)}")


@app.command()
def draw_points(
    class_map: MapFile,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A new GeoPackage.  [default: MAP_points.gpkg]"),
    ] = None,
    error: Annotated[
        float, typer.Option(min=0.001, max=0.5, help="The ± to aim for in the overall accuracy.")
    ] = 0.04,
    per_class: Annotated[int, typer.Option(min=2, help="The fewest points for a class.")] = 50,
    seed: Annotated[int, typer.Option(min=0)] = 0,
) -> None:
    """Draw a stratified random sample of points, to label for `svmap assess`."""
    from svmap.analysis.classmap import ClassMap
    from svmap.analysis.design import CLASS, allocate, write_sample
    from svmap.output.geopackage import require_new
    from svmap.report.text import aligned

    output = output or Path(f"{class_map.stem}_points.gpkg")
    require_new(output, "--output")
    found = ClassMap(class_map)
    counts = allocate(found, error, per_class)
    write_sample(found, counts, seed, output)
    classes = zip(found.legend.classes, counts, strict=True)
    rows = [[entry.name, str(entry.code), f"{count:,}"] for entry, count in classes]
    print(*aligned(["Class", "Code", "Points"], rows), sep="\n")
    print(f"Wrote {counts.sum():,} points to {output}. In a GIS, fill in `{CLASS}` with the true")
    print("class's name or code, in the order of `id` and without looking at the map. Then run:")
    print(shlex.join(["svmap", "assess", str(class_map), str(output)]))


@app.command()
def assess(
    class_map: MapFile,
    reference: Annotated[Path, typer.Argument(help="Points, polygons or a mask of true classes.")],
    field: FieldOption = None,
    class_: Annotated[
        str | None, typer.Option("--class", help="The class, if the whole reference is one.")
    ] = None,
    layer: LayerOption = None,
    where: Annotated[str | None, typer.Option(help="An SQL filter on the attributes.")] = None,
    ignore: Annotated[
        list[str] | None, typer.Option(help="A value that means 'not labelled'. May be repeated.")
    ] = None,
    crs: CrsOption = None,
    design: Annotated[
        Literal["random", "stratified"] | None,
        typer.Option(help="How points were drawn, unless by draw-points. Gives area estimates."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A folder for the tables, as CSV.")
    ] = None,
) -> None:
    """Measure any class map's accuracy, and from a probability sample its areas."""
    from svmap.analysis.classmap import ClassMap
    from svmap.analysis.reference import assess_map
    from svmap.labels.spec import TestSpec
    from svmap.output.ownership import Owner, write_results
    from svmap.report import tables, text
    from svmap.settings import parse_settings

    keys = dict(field=field, layer=layer, where=where, ignore=ignore, crs=crs, design=design)
    keys["class"] = class_
    with mistakes_spelt(spell := partial(as_options, keys)):
        labels = parse_settings(TestSpec, {"scene": class_map.stem, "labels": reference, **keys})
        found = assess_map(ClassMap(class_map), labels, all_cores(), show_progress)
    print(*text.assessment_lines(found), *(f"Note: {spell(n)}" for n in found.notes), sep="\n")
    if output:
        found_tables = tables.of_assessment(found).items()
        files = {output / f"{name}.csv": tables.as_csv(rows) for name, rows in found_tables}
        write_results(files, Owner(file=str(class_map)))


@app.command()
def export(
    model: ModelFile,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the files.")],
) -> None:
    """Write a model, its scaling ranges and its samples in LIBSVM's text formats."""
    from svmap.model import libsvm
    from svmap.model.file import load_model
    from svmap.output.ownership import Owner

    print(*libsvm.export(load_model(model), output, Owner(file=str(model))), sep="\n")


def main() -> None:
    collect_seldom()
    # Whatever the locale: `svmap init` prints a config, and those are UTF-8.
    sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")  # type: ignore[union-attr]
    with exit_on_mistake():
        app()


if __name__ == "__main__":
    main()
