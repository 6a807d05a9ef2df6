"""Whole runs through Snakemake: what reruns, what a failure leaves, and the last words."""

import contextlib
import os
import resource
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest

from basecase import ROOT, TRUTH, BaseCase, contents, image, mask, point, snakemake, squares, svmap
from svmap.files import stamp
from svmap.workflow.jobs import PROJECT

ALL = {"sample", "check", "tune", "train", "classify", "report"}


def logs(project):
    return {log.stem: log.stat().st_mtime_ns for log in project.output.glob("logs/*.log")}


def rerun(project, *arguments, **changes):
    """The stages that ran."""
    before = logs(project)
    result = svmap("run", project.save(**changes), *arguments)
    assert result.returncode == 0, result.stderr
    assert result.stderr.splitlines()[-1].startswith("Report")
    return {
        name.split("-")[0] for name, moment in logs(project).items() if before.get(name) != moment
    }


def test_a_changed_setting_reruns_only_its_stages(project):
    assert rerun(project) == ALL
    assert rerun(project) == set()
    assert rerun(project, "--cores", 1, compute={"tile": 8}) == set()
    assert rerun(project, model={"C": 5, "gamma": 0.5}) == ALL - {"sample", "check"}
    assert project.summary["model"]["params"]["C"] == 5

    project.vector("test.gpkg", [(point(0, 0), 1), (point(0, 31), 2)])
    test = [{"scene": "a", "labels": "test.gpkg"}]
    assert rerun(project, test=test) == {"check", "report"}
    assert project.summary["test"]["accuracy"] == 0.5

    assert rerun(project, classes={1: {"color": "#123456"}}) == ALL - {"sample", "check", "tune"}
    assert project.classes("color")[0] == "#123456"
    test[0]["ignore"] = 2
    assert rerun(project, model={"C": 6, "gamma": 0.5}) == ALL - {"sample"}
    assert rerun(project, sampling={"total": 100}) == ALL
    assert sum(project.classes("training_pixels")) == 100


def test_nothing_is_stale_without_snakemakes_own_records(project):
    project.train_on(project.vector("fields.shp", squares()))
    project.vector("swapped.shp", squares((3, 2, 1)))
    rerun(project)
    shutil.rmtree(project.output / ".snakemake")
    assert rerun(project) == set()

    # Only the .dbf changes, to a file of the same size and date.
    table = project.folder / "fields.dbf"
    dated = table.stat().st_mtime_ns
    shutil.copyfile(project.folder / "swapped.dbf", table)
    os.utime(table, ns=(dated, dated))
    shutil.rmtree(project.output / ".snakemake")
    assert rerun(project) == ALL
    np.testing.assert_array_equal(project.map(), 4 - TRUTH)


def test_a_batch_redoes_only_the_maps_that_need_it(project):
    for name in "xy":
        project.raster(f"batch/{name}.tif", image(seed=1))
    project.config["scenes"]["batch"] = {"glob": "batch/*.tif"}
    rerun(project)
    made = {path.name: path.stat().st_mtime_ns for path in project.output.glob("maps/*.tif")}

    (project.output / "maps/x.tif").unlink()
    assert rerun(project) == {"classify", "report"}
    project.raster("batch/z.tif", image(TRUTH[:, ::-1]))
    assert rerun(project) == {"classify", "report"}
    now = {path.name: path.stat().st_mtime_ns for path in project.output.glob("maps/*.tif")}
    assert {name for name in now if now[name] != made.get(name)} == {"x.tif", "z.tif"}
    np.testing.assert_array_equal(project.map("z"), TRUTH[:, ::-1])

    assert rerun(project, "--", "--forcerun", "classify") == {"classify", "report"}
    assert (project.output / "maps/y.tif").stat().st_mtime_ns != now["y.tif"]


def test_one_bad_scene_costs_only_its_own_map(project):
    whole = project.raster("batch/cut.tif", image(np.tile(TRUTH, (8, 8)))).read_bytes()
    (project.folder / "batch/cut.tif").write_bytes(whole[: len(whole) // 2])
    project.raster("batch/good.tif", image())
    project.config["scenes"]["batch"] = {"glob": "batch/*.tif"}
    for _ in range(2):
        result = svmap("run", project.save())
        assert result.returncode == 1
        assert "No map for 'cut'" in result.stderr.splitlines()[-1]
    assert sorted(path.name for path in project.output.glob("maps/*.tif")) == ["a.tif", "good.tif"]
    assert list(project.summary["failed"]) == ["cut"]

    (project.folder / "batch/cut.tif").write_bytes(whole)
    assert rerun(project) == {"classify", "report"}
    np.testing.assert_array_equal(project.map("cut"), np.tile(TRUTH, (8, 8)))


def test_bad_input_is_named_last_and_harms_no_result(project):
    rerun(project)
    earlier = contents(project.output)
    project.raster("one.tif", mask((1, 1, 1)))
    project.vector("test.gpkg", [(point(0, 0), 1)])
    good = dict(project.config)
    for change, words in [
        ({"training": [{"scene": "a", "labels": "one.tif"}]}, "1 class"),
        (
            {"test": [{"scene": "a", "labels": "test.gpkg", "field": "x"}], "model": {"C": 2}},
            "no field 'x'",
        ),
        ({"samplng": {"total": 5}}, "Did you mean 'sampling'?"),
    ]:
        project.config = good | change
        for result in (
            svmap("run", project.save()),
            snakemake("-c1", "--configfile", project.save()),
        ):
            assert result.returncode == 1
            assert words in result.stderr.splitlines()[-1]
            assert "Traceback" not in result.stderr
        assert contents(project.output) == earlier


def test_the_root_snakefile_runs_a_project_in_an_awkward_folder(tmp_path):
    project = BaseCase(tmp_path / "it's my données (v2) {x} [1]")
    project.raster("in/S2A_T33.v1.tif", image())
    project.config["scenes"]["more"] = {"glob": "in/*.tif"}
    result = snakemake("--cores", "all", "--configfile", project.save())
    assert result.returncode == 0, result.stderr
    assert list(project.summary["maps"]) == ["a", "S2A_T33.v1"]  # Nothing of the demo.
    assert project.summary["test"] is None
    np.testing.assert_array_equal(project.map("S2A_T33.v1"), TRUTH)
    assert rerun(project) == set()  # The other command, from another folder.


def test_a_saved_model_and_back(project):
    rerun(project)
    shutil.copyfile(project.output / "model.npz", project.folder / "saved.npz")
    trained = dict(project.config)
    project.raster("mask.tif", mask((3, 2, 1)))
    rerun(project)

    project.config = {"output": "out", "scenes": {"a": "a.tif"}, "model": {"file": "saved.npz"}}
    earlier = contents(project.output)
    assert "model.npz was trained by this project" in svmap("run", project.save()).stderr
    assert contents(project.output) == earlier
    (project.output / "model.npz").unlink()
    assert rerun(project) == {"check", "train", "classify", "report"}
    np.testing.assert_array_equal(project.map(), TRUTH)

    project.config = trained
    shutil.rmtree(project.output / ".snakemake")
    assert "train" in rerun(project)
    np.testing.assert_array_equal(project.map(), 4 - TRUTH)


@contextlib.contextmanager
def paused_in(project, log):
    """A run that has been frozen once that stage began."""
    command = [sys.executable, "-m", "svmap.cli", "run", project.save()]
    with subprocess.Popen(
        command,
        start_new_session=True,
        stderr=subprocess.PIPE,
        text=True,
        # Tests that were started in the background would pass on their deafness to Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as run:
        while not (project.output / "logs" / log).exists():
            assert run.poll() is None
            time.sleep(0.01)
        os.killpg(run.pid, signal.SIGSTOP)
        try:
            yield run
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(run.pid, signal.SIGKILL)


def test_a_second_run_is_refused_until_the_first_has_gone(project):
    with paused_in(project, "tune.log"):
        assert "Another run is writing" in svmap("run", project.save()).stderr
    assert rerun(project) == ALL - {"sample", "check"}
    np.testing.assert_array_equal(project.map(), TRUTH)
    left = sorted(path.name for path in (project.output / "maps").iterdir() if path.is_file())
    assert left == ["a.qml", "a.tif", "a.tif.aux.xml"]


@pytest.mark.parametrize("job", ["sample", "tune", "train", "compare", "classify-small", "report"])
def test_a_full_disk_at_any_stage_spoils_no_file(project, job):
    project.run(validation={"compare": job == "compare"}, maps={"layers": "confidence"})
    for name in ("run.lock", "jobs.lock"):
        (project.output / ".svmap" / name).touch()
    project.load().write(project.output / PROJECT)
    earlier = contents(project.output)
    (project.output / "logs").mkdir()
    result = subprocess.run(
        [sys.executable, "-m", "svmap.workflow", project.output / f"logs/{job}.log", "1"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20, 20)),
    )
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert "Check the free space" in result.stderr.splitlines()[-1]
    assert contents(project.output) == earlier and not list(project.output.rglob("*.partial"))


def stage_of(run, log):
    (stage,) = (
        child
        for child in psutil.Process(run.pid).children(recursive=True)
        if "svmap.workflow" in child.cmdline() and child.cmdline()[-2].endswith(log)
    )
    return stage


@pytest.mark.parametrize("kill", [signal.SIGKILL, signal.SIGTERM])
def test_a_stage_ends_with_its_run(project, kill):
    project.raster("a.tif", image(np.tile(TRUTH, (2, 2)), noise=900))
    project.raster("mask.tif", np.tile(TRUTH, (2, 2)))
    project.config["model"] = {"kernel": "sigmoid"}  # Its search takes many seconds.
    with paused_in(project, "tune.log") as run:
        stage = stage_of(run, "tune.log")
        os.kill(run.pid, kill)
        os.killpg(run.pid, signal.SIGCONT)
        assert run.wait(60)
        while stage.is_running() and stage.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.01)
    assert not (project.output / ".svmap/tuned.json").exists()


def test_an_orphan_cannot_hand_its_model_to_the_next_run(project):
    project.config["model"] = {"kernel": "sigmoid"}
    with paused_in(project, "tune.log") as run:
        orphan = stage_of(run, "tune.log")
        run.kill()
        result = svmap("run", project.save(model={"C": 10, "gamma": 0.5}))
        assert result.returncode == 0 or "Another run is writing" in result.stderr
        orphan.resume()
        while orphan.is_running() and orphan.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.01)
    rerun(project, classes={1: {"color": "#123456"}})
    assert project.summary["model"]["kernel"] == "rbf"


def test_a_dry_run_changes_nothing(project):
    first = svmap("run", project.save(), "--", "-n")
    assert "rule sample" in first.stdout and "Traceback" not in first.stderr
    rerun(project)
    (lock := project.output / ".snakemake/locks/0.input.lock").parent.mkdir(exist_ok=True)
    lock.write_text("somebody's\n")
    before = {path: stamp(path) for path in (project.output / ".svmap").rglob("*")}
    shown = svmap("run", project.save(model={"C": 3, "gamma": 0.5}), "--", "-n").stdout
    assert "rule tune" in shown and "rule sample" not in shown and lock.exists()
    assert {path: stamp(path) for path in (project.output / ".svmap").rglob("*")} == before
    assert rerun(project, model={"C": 10, "gamma": 0.5}) == set()


def test_deleted_results_and_working_files_are_made_again(project):
    rerun(project)
    shutil.rmtree(project.output / "tables")
    assert rerun(project) == {"report"} and (project.output / "tables/areas.csv").exists()
    shutil.rmtree(project.output / ".svmap")
    assert rerun(project) == ALL


def test_ctrl_c_leaves_no_traceback_and_resumes(project):
    with paused_in(project, "tune.log") as run:
        os.killpg(run.pid, signal.SIGINT)
        os.killpg(run.pid, signal.SIGCONT)
        assert "Traceback" not in run.communicate(timeout=60)[1]
        assert run.returncode != 0
    assert rerun(project) == ALL - {"sample", "check"}


@pytest.mark.parametrize("module", ["svmap", "svmap.cli"])
def test_importing_loads_nothing_heavy(module):
    code = f"import sys, {module}; print({{'numpy', 'sklearn', 'numba'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "set()\n"
